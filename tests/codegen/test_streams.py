"""Which accesses the CPU fetches ahead of."""

import itertools

import numpy as np
import pytest
from support.devices.simd import calls, source
from support.ir_writing import array, param

import tack
from tack.ir import nodes as ir
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.simd.streams import prefetches
from tack.ir.builder import Builder
from tack.ir.types import f32, i32, i64

STAR = [step for step in itertools.product((-1, 0, 1), repeat=3) if sum(map(abs, step)) < 2]
ROWS = tack.constant(list(range(40))[::-1])
BOX = list(itertools.product((2, -2, 0), repeat=3))


@pytest.mark.parametrize(
    "steps", [STAR, BOX, [(0, 1, -20), (0, 0, 20)]], ids=["star", "box", "skew"]
)
def test_a_stencil_is_led_by_its_highest_address(steps):
    builder, column = Builder(), ir.Index(i64, "x")
    z, y, height, width = (param(i32, slot) for slot in range(4))
    u, loads = array(f32, 0), {}
    for dz, dy, dx in steps:
        plane = builder.op("mul", builder.with_number("add", z, dz), height)
        row = builder.op("mul", builder.op("add", plane, builder.with_number("add", y, dy)), width)
        x = builder.with_number("add", builder.cast(column, i32), dx)
        loads[(dz * 100 + dy) * 100 + dx] = builder.load(u, builder.op("add", row, x))
    body = builder.scope.body
    assert list(prefetches(body, Lanes(body, (), column))) == [loads[max(loads)]]


def in_place(a, b):
    for y, x in tack.ndindex(a.shape[1], a.shape[2]):
        b[0, y, x] += a[0, y, x]


def copy(a, b):
    for y, x in tack.ndindex(a.shape[1], a.shape[2]):
        b[0, y, x] = a[0, y, x]


def three_fields(a, b):
    for y, x in tack.ndindex(a.shape[1], a.shape[2]):
        b[0, y, x] = a[0, y, x] + a[1, y, x] * a[2, y, x]


def nested_stencil(a, b):
    for y in range(1, a.shape[1] - 1):
        for x in range(1, a.shape[2] - 1):
            b[0, y, x] = a[0, y - 1, x] + a[0, y, x - 1] + a[0, y, x + 1] + a[0, y + 1, x]


def seldom_stores(a, b):
    for y, x in tack.ndindex(a.shape[1], a.shape[2]):
        if a[0, y, x] > 1:
            b[0, y, x] = 1


def listed_rows(a, b):
    for y, x in tack.ndindex(a.shape[1], a.shape[2]):
        b[0, ROWS[y], x] = a[0, y, x]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (in_place, ""),
        (copy, "w"),
        (three_fields, "rrrw"),
        (nested_stencil, "rw"),
        (seldom_stores, ""),
        (listed_rows, ""),
    ],
)
def test_streams_get_one_prefetch_each_unless_they_are_plain_loads(function, expected):
    text = source(tack.kernel(function), *np.zeros((2, 30, 40, 50), np.float32))
    kinds = [arguments[1].get_constant_value() for arguments in calls(text, "prefetch")]
    assert "SIMD" in text.splitlines()[0]
    assert "".join("rw"[kind] for kind in kinds) == expected
