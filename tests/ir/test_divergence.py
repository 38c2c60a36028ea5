import pytest
from support.ir_writing import array, emit_block, emit_for, emit_if, int32, int64, param

from tack.ir import nodes as ir
from tack.ir.analysis.divergence import Divergence
from tack.ir.builder import Builder
from tack.ir.diagnostics import NOWHERE
from tack.ir.types import i32, i64

LANE, SCALAR = ir.Index(i64, "i"), param(i64)

# Each test runs with a value that differs between iterations, and with one that does not.
pytestmark = pytest.mark.parametrize(
    ("source", "is_varying"), [(LANE, True), (SCALAR, False)], ids=["varying", "uniform"]
)


def analysed(builder):
    return Divergence(builder.scope.body, [LANE], lambda load: False)


def test_arithmetic_and_loads_follow_their_operands(source, is_varying):
    builder = Builder()
    loaded = builder.load(array(i32), builder.with_number("add", source, 1))
    old = builder.emit(ir.Atomic("add", array(i32), int32(0), int32(1), NOWHERE))
    agreed = builder.emit(ir.Intrinsic("uniform", i64, (source,), NOWHERE))

    facts = analysed(builder)

    assert facts.varies(loaded) == is_varying
    assert facts.varies(old)
    assert not facts.varies(agreed)


def test_a_branch_taints_the_locals_that_outlive_it(source, is_varying):
    builder, inner = Builder(), []
    outer = builder.declare("outer", int32(0))

    def arm():
        inner.append(builder.declare("inner", int32(0)))
        builder.assign(inner[0], int32(1))
        builder.assign(outer, int32(1))

    branch = emit_if(builder, builder.is_nonzero(source), arm)
    after = builder.read(outer)

    facts = analysed(builder)

    assert facts.diverges(branch) == facts.varies(after) == is_varying
    assert not facts.varies(inner[0])


def test_an_uneven_loop_keeps_its_index_uniform_but_not_its_result(source, is_varying):
    builder = Builder()
    last = builder.declare("last", int64(0))
    loop = emit_for(builder, source, lambda j: builder.assign(last, j))

    facts = analysed(builder)

    assert facts.diverges(loop) == facts.varies(last) == is_varying
    assert not facts.varies(loop.index)


def test_an_early_exit_taints_what_is_assigned_after_it(source, is_varying):
    builder, counters = Builder(), []
    result = builder.declare("result", int64(0))

    def loop(label):
        counters.append(builder.declare("counter", int64(0)))

        def step(j):
            emit_if(builder, builder.op("lt", source, j), lambda: builder.exit(label))
            builder.assign(counters[0], j)
            builder.assign(result, j)

        emit_for(builder, int64(9), step)

    block = emit_block(builder, loop)

    facts = analysed(builder)

    assert facts.diverges(block) == facts.varies(result) == is_varying
    assert not facts.varies(counters[0])  # Those who leave never read it again.


def test_varying_flows_backward_around_a_loop(source, is_varying):
    builder = Builder()
    first, second = builder.declare("first", int64(0)), builder.declare("second", int64(0))

    def step(_):
        builder.assign(first, builder.read(second))
        builder.assign(second, source)

    emit_for(builder, int64(9), step)

    assert analysed(builder).varies(first) == is_varying


def test_a_uniform_exit_diverges_if_some_have_skipped_it(source, is_varying):
    builder, flag = Builder(), param(i32, 1)

    def inner(outer_label, inner_label):
        emit_if(builder, builder.is_nonzero(source), lambda: builder.exit(inner_label))
        emit_if(builder, builder.is_nonzero(flag), lambda: builder.exit(outer_label))

    outer = emit_block(builder, lambda a: emit_block(builder, lambda b: inner(a, b)))

    assert analysed(builder).diverges(outer) == is_varying
