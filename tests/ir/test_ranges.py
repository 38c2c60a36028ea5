import itertools
import random

import pytest
from fuzz.writing import values
from support.ir_writing import array, emit_for, emit_if, int32, int64, op, param

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder
from tack.ir.operations import evaluate
from tack.ir.types import i8, i32, i64, u8, u64

ANY_I32, ANY_I64 = (-(2**31), 2**31 - 1), (-(2**63), 2**63 - 1)
BINARY = "add sub mul min max floordiv mod and or xor shift_left shift_right".split()


def between(builder, type, lowest, highest, slot=0):
    above = builder.with_number("max", param(type, slot), lowest)
    return builder.with_number("min", above, highest)


def range_of(builder, value):
    return Ranges(builder.scope.body).of(value)


@pytest.mark.parametrize("type", [i8, u8, i64, u64], ids=repr)
def test_every_result_lies_in_its_interval(type):
    rng = random.Random(0)
    for _ in range(150):
        builder = Builder()
        bounds = [sorted(values.number(rng, type.name, 0.3) for _ in range(2)) for _ in range(2)]
        a, b = (between(builder, type, *each, slot) for slot, each in enumerate(bounds))
        nodes = [op(name, type, a, b) for name in BINARY]
        nodes += [op(name, type, a) for name in ("neg", "abs", "not")]
        nodes += [op("cast", target, a) for target in (i8, u8, i32, u64)]
        ranges = Ranges((*builder.scope.body, *nodes))
        points = [
            {x for x in (low, high, -1, 0, 1, rng.randint(low, high)) if low <= x <= high}
            for low, high in bounds
        ]
        for node, pair in itertools.product(nodes, itertools.product(*points)):
            result = evaluate(node.op, node.type, type, pair[: len(node.operands)])
            lowest, highest = ranges.of(node)
            assert lowest <= result <= highest, (node.op, bounds, pair)


@pytest.mark.parametrize(
    ("name", "number", "expected"),
    [
        ("add", 5, (2, 15)),
        ("mul", -2, (-20, 6)),
        ("floordiv", 4, (-1, 2)),
        ("mod", 4, (0, 3)),
        ("mod", -4, (-3, 0)),
        ("and", 6, (0, 6)),
        ("shift_left", 2, (-12, 40)),
        ("shift_right", 1, (-2, 5)),
        ("add", 2**31 - 11, (2**31 - 14, 2**31 - 1)),
        ("add", 2**31 - 10, ANY_I32),  # It may wrap.
    ],
)
def test_intervals_are_tight(name, number, expected):
    builder = Builder()
    result = builder.with_number(name, between(builder, i32, -3, 10), number)

    assert range_of(builder, result) == expected


def test_extents_and_tables_have_known_ranges():
    builder = Builder()
    table = ir.Buffer(i64, "table", ir.Space.TABLE, size=3, values=(4, -2, 9))

    assert range_of(builder, ir.Param(i32, 0, "n", is_extent=True)) == (0, 2**31 - 1)
    assert range_of(builder, builder.load(table, param(i32))) == (-2, 9)
    assert range_of(builder, builder.load(array(i64), param(i32))) == ANY_I64


def test_a_local_covers_what_its_branches_assign():
    builder = Builder()
    local = builder.declare("x", int64(3))
    emit_if(builder, builder.is_nonzero(param(i32)), lambda: builder.assign(local, int64(-7)))

    assert range_of(builder, builder.read(local)) == (-7, 3)


def test_a_local_that_a_loop_carries_may_hold_anything():
    builder, reads = Builder(), []
    local = builder.declare("x", int64(0))

    def step(_):
        reads.append(builder.read(local))
        builder.assign(local, builder.with_number("add", reads[0], 1))

    emit_for(builder, param(i32), step)

    assert range_of(builder, reads[0]) == range_of(builder, builder.read(local)) == ANY_I64


def test_an_index_stays_below_its_count():
    builder = Builder()
    start, stop = between(builder, i64, -5, 5), between(builder, i64, -9, 9, slot=1)
    count = builder.op("sub", builder.op("max", stop, start), start)

    assert range_of(builder, emit_for(builder, count, lambda _: None).index) == (0, 13)
    assert range_of(builder, emit_for(builder, int32(8), lambda _: None).index) == (0, 7)


def test_a_count_that_may_be_negative_does_not_bound_its_index():
    builder = Builder()
    loop = emit_for(builder, between(builder, i64, -1, 3), lambda _: None)

    assert range_of(builder, loop.index) == (0, 2**63 - 1)
