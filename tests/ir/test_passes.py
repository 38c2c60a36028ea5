"""What each pass achieves. That they keep a kernel's meaning is the fuzzer's business."""

import itertools
import math

import numpy as np
import pytest
from support.ir_writing import (
    array,
    decided,
    emit_for,
    emit_if,
    int32,
    int64,
    nodes_in,
    op,
    optimized,
    param,
)

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import NOWHERE
from tack.ir.interpreter import interpret
from tack.ir.passes import build_program
from tack.ir.target import CPU
from tack.ir.types import SCALAR_TYPES, f32, f64, i32, i64

OUT = array(i64)


def operations(body):
    return [(node.op, node.type) for node in nodes_in(body, ir.Op)]


def stored(body, *scalars, buffer=OUT):
    cells = [None]
    interpret(body, scalars, {buffer: cells})
    return cells[0]


def emit_parallel(builder, body):
    """A loop over an i32 extent."""
    index, count = ir.Index(i64, "i"), builder.cast(ir.Param(i32, 0, "n", is_extent=True), i64)
    with builder.inside() as scope:
        body(index)
    builder.emit(ir.Parallel((index,), (count,), scope.body, NOWHERE))


# --- The builder ---


def test_equal_operations_are_shared_only_while_in_scope():
    builder, x = Builder(), param(i32)
    with builder.inside():
        inner = builder.op("mul", x, x)
    outer = builder.op("mul", x, x)
    with builder.inside():
        assert builder.op("mul", x, x) is outer is not inner


def test_identities_apply_to_integers_but_not_to_floats():
    builder, n, x = Builder(), param(i32), param(f32)

    assert builder.with_number("add", n, 0) is builder.with_number("mul", n, 1) is n
    assert builder.op("sub", builder.with_number("add", n, 3), n) is int32(3)
    builder = Builder()
    builder.with_number("add", x, 0.0)  # It turns -0.0 into 0.0.
    builder.with_number("mul", x, 0.0)
    builder.op("sub", x, x)
    assert operations(builder.scope.body) == [("add", f32), ("mul", f32), ("sub", f32)]


def test_constants_fold_in_their_own_type():
    builder = Builder()

    assert builder.with_number("add", int32(2**31 - 1), 1) is int32(-(2**31))
    assert builder.with_number("add", ir.const(f32, 2**24), 1).value == 2**24
    assert ir.const(f32, 0.0) is not ir.const(f32, -0.0)


# --- Simplification ---


def sum_of_squares(rounds):
    builder = Builder()
    total = builder.declare("total", int64(0))

    def step(j):
        builder.assign(total, builder.op("add", builder.read(total), builder.op("mul", j, j)))

    emit_for(builder, int64(rounds), step)
    builder.store(OUT, int32(0), builder.read(total))
    return optimized(builder.scope.body)


def test_a_short_loop_folds_away():
    [store] = sum_of_squares(10)

    assert store.value is int64(sum(j * j for j in range(10)))


def test_a_long_loop_stays_and_counts_in_32_bits():
    body = sum_of_squares(1000)

    assert [loop.index.type for loop in nodes_in(body, ir.For)] == [i32]
    assert stored(body) == sum(j * j for j in range(1000))


def test_unrolling_gives_a_local_array_constant_indices():
    builder, scratch = Builder(), ir.Buffer(i64, "t", ir.Space.PRIVATE, size=32)

    def fill(j):
        builder.store(scratch, j, builder.op("mul", builder.op("add", j, param(i64)), j))

    emit_for(builder, int64(32), fill)

    stores = nodes_in(optimized(builder.scope.body), ir.Store)

    assert [store.index for store in stores] == [int32(j) for j in range(32)]


def test_nested_unrolling_stops_before_it_explodes():
    builder, scratch = Builder(), ir.Buffer(i64, "t", ir.Space.PRIVATE, size=8)

    def nest(depth, j=None):
        if depth:
            emit_for(builder, int64(8), lambda j: nest(depth - 1, j))
        else:
            builder.store(scratch, j, j)

    nest(10)

    assert len(list(ir.walk(optimized(builder.scope.body)))) < 5_000


@pytest.mark.parametrize(("name", "branches"), [("mul", 0), ("floordiv", 1)])
def test_a_cheap_branch_becomes_a_select(name, branches):
    builder, x = Builder(), param(i64)
    local = builder.declare("y", int64(-1))
    emit_if(builder, builder.is_nonzero(x), lambda: builder.assign(local, builder.op(name, x, x)))
    builder.store(OUT, int32(0), builder.read(local))

    body = optimized(builder.scope.body)

    assert len(nodes_in(body, ir.If)) == branches
    assert [stored(body, 0), stored(body, 7)] == [-1, 49 if name == "mul" else 1]


def test_dead_code_goes_but_an_unused_atomic_stays():
    builder = Builder()
    total = builder.declare("total", int64(0))

    def step(j):
        builder.assign(total, builder.op("add", builder.read(total), builder.load(OUT, j)))

    emit_for(builder, param(i64), step)
    builder.emit(ir.Atomic("add", OUT, int32(0), int64(1), NOWHERE))

    assert [type(node) for node in ir.walk(optimized(builder.scope.body))] == [ir.Atomic]


# --- Narrowing ---


@pytest.mark.parametrize(("is_small", "type"), [(True, i32), (False, i64)])
def test_an_index_narrows_only_into_a_small_array(is_small, type):
    builder, out = Builder(), array(f32, is_small=is_small)

    def body(i):
        index = builder.op("add", builder.op("mul", i, param(i64, 1)), param(i64, 2))
        builder.store(out, index, ir.const(f32, 1))

    emit_parallel(builder, body)

    arithmetic = [each for each in operations(optimized(builder.scope.body)) if each[0] != "cast"]
    assert arithmetic == [("mul", type), ("add", type)]


@pytest.mark.parametrize(("offset", "type"), [(1, i32), (2, i64)])
def test_a_division_narrows_only_if_its_operands_fit(offset, type):
    builder = Builder()

    def body(i):  # At most 2**31 - 2.
        builder.store(OUT, i, builder.with_number("mod", builder.with_number("add", i, offset), 7))

    emit_parallel(builder, body)

    assert [t for name, t in operations(optimized(builder.scope.body)) if name == "quot"] == [type]


# --- Expansion ---


def expanded(name, type, *sources):
    """A function that runs one optimized operation."""
    node, out = op(name, type, *map(param, sources, itertools.count())), array(type)
    body = optimized((node, ir.Store(out, int32(0), node, NOWHERE)))
    assert (name, type) not in operations(body) or name == "cast"
    return lambda *scalars: stored(body, *scalars, buffer=out)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("type", [t for t in SCALAR_TYPES if t.is_integer], ids=repr)
def test_expanded_integer_operations_are_numpys(type):
    edges = [type.lowest, -7, -1, 0, 1, 3, type.bits - 1, type.bits, type.highest]
    pairs = list(itertools.product(filter(type.holds, edges), repeat=2))
    ufuncs = {"floordiv": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum}
    ufuncs |= {"shift_left": np.left_shift, "shift_right": np.right_shift}
    for name, ufunc in ufuncs.items():
        expected = ufunc(*np.array(pairs, type.numpy_dtype).T.copy()).tolist()

        assert list(itertools.starmap(expanded(name, type, type, type), pairs)) == expected, name


@pytest.mark.parametrize("source", [f32, f64], ids=repr)
@pytest.mark.parametrize("type", [t for t in SCALAR_TYPES if t.is_integer], ids=repr)
def test_an_expanded_cast_saturates(source, type):
    limits, cast = np.iinfo(type.numpy_dtype), expanded("cast", type, source)
    ends = np.array([float(limits.min), float(limits.max)], source.numpy_dtype)
    near = np.concatenate([ends, *(np.nextafter(ends, ends + d) for d in (-np.inf, np.inf))])

    for x in near.tolist():
        assert cast(x) == min(max(int(x), limits.min), limits.max)
    assert [cast(x) for x in (math.nan, -math.inf, math.inf)] == [0, limits.min, limits.max]


@pytest.mark.parametrize(("name", "expected"), [("min", 0), ("max", 5)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_extremum_that_the_ranges_decide_is_dropped(name, expected, order):
    builder, out = Builder(), array(i32)
    operands = (ir.Param(i32, 0, "n", is_extent=True), int32(0))[::order]
    builder.store(out, int32(0), builder.op(name, *operands))

    body = optimized(builder.scope.body)

    assert operations(body) == []
    assert stored(body, 5, buffer=out) == expected


def test_division_by_a_power_of_two_is_a_shift():
    builder = Builder()
    builder.store(OUT, int32(0), builder.with_number("floordiv", param(i64), 8))

    body = optimized(builder.scope.body)

    assert operations(body) == [("shr", i64)]
    assert stored(body, -9) == -9 // 8


# --- Launches ---


def test_a_load_crosses_launches_in_scratch_memory_but_a_scalar_is_recomputed():
    builder = Builder()
    loaded, square = builder.load(OUT, int32(0)), builder.op("mul", param(i64, 1), param(i64, 1))
    emit_parallel(builder, lambda i: builder.store(OUT, i, builder.op("add", loaded, square)))

    serial, parallel = build_program(
        "k", decided(builder.scope.body), CPU, fast_math=False, slots=(1, 2)
    ).launches

    [store], [load] = nodes_in(serial.body, ir.Store), nodes_in(parallel.body, ir.Load)
    assert store.buffer is load.buffer and load.buffer.space is ir.Space.SCRATCH
    assert ("mul", i64) in operations(parallel.setup)
    assert operations(serial.body) == []
