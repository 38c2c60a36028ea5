"""Vectors that cross an edge, and those that are assumed not to. NumPy is the oracle."""

import operator
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.simd import (
    REGISTER_BITS,
    chosen_lanes,
    cpu,
    gives_vector_of,
    instructions,
    source,
    width_of,
)

import tack

COUNT = 150
TYPES = {"i32": np.int32, "u32": np.uint32, "i64": np.int64, "u64": np.uint64}
OPERATORS = {
    "+": operator.add, "-": operator.sub, "//": operator.floordiv, "%": operator.mod,
    "&": operator.and_, ">>": operator.rshift, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
COMPARISONS = list(OPERATORS)[6:]


class Formulas:
    """Random arithmetic on the index. A formula is its text, and its value in each iteration."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.type = self.rng.choice(["i32", "i32", "i64", "i64", "u32", "u64"])
        self.scalars, self.lines = {}, []

    def number(self, value):
        values = np.full(COUNT, value % 2**64, np.uint64).astype(TYPES[self.type])
        if self.rng.random() < 0.3:
            return f"tack.{self.type}({values[0]})", values
        name = f"k{len(self.scalars)}"
        self.scalars[name] = int(values[0])
        return f"tack.{self.type}({name})", values

    def near(self, formula):
        return self.number(int(self.rng.choice(formula[1])) + self.rng.randint(-1, 1))

    def apply(self, symbol, a, b):
        return f"({a[0]} {symbol} {b[0]})", OPERATORS[symbol](a[1], b[1])

    def counting(self, depth):
        rng, dtype = self.rng, TYPES[self.type]
        if not depth:
            index = f"tack.{self.type}(i)", np.arange(COUNT).astype(dtype)
            cliff = rng.choice([0] * 6 + [2**28, -(2**28), 2**31, 2**32, 2**63])
            return self.apply(
                "+", index, self.number(cliff - rng.randrange(COUNT) * rng.randrange(2))
            )
        a = self.counting(depth - 1)
        match rng.randrange(9):
            case 0:
                return self.apply(rng.choice("+-"), a, self.number(rng.randint(-40, 40)))
            case 1:
                period = self.number(
                    rng.choice([0, -1, -50, 3, 33, 50, 64, 149, 2**28 + 1, 2**31 - 1])
                )
                return self.apply(
                    "%", self.apply("+", a, period) if rng.random() < 0.4 else a, period
                )
            case 2:
                return self.apply("&", a, self.number(rng.choice([31, 63, 62, 2**31 - 1])))
            case 3:
                b, name = self.near(a), rng.choice(["min", "max"])
                return f"{name}({a[0]}, {b[0]})", getattr(np, f"{name}imum")(a[1], b[1])
            case 4:
                via = rng.choice([*TYPES, "i32"])
                return f"tack.{self.type}(tack.{via}({a[0]}))", a[1].astype(TYPES[via]).astype(
                    dtype
                )
            case 5:
                return self.apply("+", a, self.stepping(depth - 1))
            case _:
                return self.merged(a, depth - 1)

    def stepping(self, depth):
        a, rng = self.counting(depth), self.rng
        if rng.random() < 0.3:
            return self.apply(">>", a, self.number(rng.choice([4, 5, 6])))
        return self.apply("//", a, self.number(rng.choice([0, -1, -40, 5, 33, 40, 64])))

    def condition(self, depth):
        a, rng = self.counting(depth), self.rng
        b = rng.choice([self.near, self.near, self.near, lambda _: self.counting(0)])(a)
        if rng.random() < 0.15:
            return "(flags[i] != 0)", FLAGS != 0
        return self.apply(rng.choice(COMPARISONS), *rng.sample([a, b], 2))

    def merged(self, a, depth):
        """A load keeps the branch from becoming a select."""
        test, name = self.condition(depth), f"v{len(self.lines)}"
        b = self.rng.choice([self.near, lambda _: self.counting(0)])(a)
        self.lines += [f"{name} = {a[0]}", f"if {test[0]}:"]
        self.lines.append(f"    {name} = {b[0]} + tack.{self.type}(flags[0])")
        return name, np.where(test[1], b[1], a[1])


FLAGS = (np.arange(COUNT) // 50 * np.arange(COUNT) % 3).astype(np.int32)


def check_formulas(load, seed):
    formulas = Formulas(seed)
    rng = formulas.rng
    with np.errstate(all="ignore"):
        value = rng.choice([formulas.counting, formulas.counting, formulas.stepping])(
            rng.randint(1, 3)
        )
        test = formulas.condition(rng.randint(0, 1))
    # Each iteration must leave one mark, however often its vector is started.
    mark = rng.choice(["marks[i] += 1", "tack.atomic_add(marks, i, 1)", "marks[i] = 1"])
    lines = [*formulas.lines, f"out[i] = {value[0]}", f"if {test[0]}:", "    taken[i] = 1"]
    lines.insert(
        rng.choice([k for k, x in enumerate(lines) if x[0] != " "] + [len(lines)] * 6), mark
    )
    names = ", ".join(["flags", "out", "taken", "marks", *formulas.scalars])
    text = f"@tack.kernel\ndef kernel({names}):\n    for i in range(len(out)):\n"
    text += "".join(f"        {line}\n" for line in lines)
    out, taken, marks = (
        np.zeros_like(value[1]),
        np.zeros(COUNT, np.int32),
        np.zeros(COUNT, np.int32),
    )

    with cpu(REGISTER_BITS[seed % 3]):
        load(text).kernel(FLAGS, out, taken, marks, **formulas.scalars)

    for actual, expected in ((out, value[1]), (taken, test[1]), (marks, 1)):
        assert_array_equal(actual, expected, f"seed {seed}, {formulas.scalars}\n{text}")


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_arithmetic_on_the_index_is_right_on_both_sides_of_every_edge(load, first):
    for seed in range(first, first + 30):
        check_formulas(load, seed)


@pytest.mark.parametrize("bits", REGISTER_BITS)
@pytest.mark.parametrize(
    "index",
    [
        "(i - i % width) // width * width + i % width + 1",
        "i + u[i - i % width]",
        "i + (i - (i & 63)) * width // 99",
        "i + max(i + width - min(i, 120), width + 3)",
        "i + u[(2 * i + width) - (i + i)]",
    ],
)
def test_a_difference_of_counting_values_is_one_value_for_all_lanes(load, index, bits):
    function = load(f"""
        def shifted(u, width, out):
            for i in range(len(out)):
                if {index} < len(u):
                    out[i] = u[{index}]
        """).shifted
    u = np.random.default_rng(0).integers(1, 40, COUNT, np.int32)
    actual, expected = np.zeros_like(u), np.zeros_like(u)
    function(u, 50, expected)

    with cpu(bits):
        tack.kernel(function)(u, 50, actual)

    assert_array_equal(actual, expected)


@tack.kernel
def periodic(u, width, shift, out):
    for i in range(len(out)):
        x, y = i % width, i // width
        out[i] = u[y * width + (x + shift + width) % width]


@tack.kernel
def clamped(u, width, shift, out):
    for y, x in tack.ndindex(len(out) // width, width):
        out[y * width + x] = u[y * width + min(max(x + shift, 0), width - 1)]


@tack.kernel
def bounded(u, width, shift, out):
    for y, x in tack.ndindex(len(out) // width, width):
        if 0 <= x + shift < width:
            out[y * width + x] = u[y * width + x + shift]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("width", [1, 7, 16, 33, 70])
@pytest.mark.parametrize("shift", [-(2**31), -71, -1, 0, 9, 2**31 - 1])
def test_each_kind_of_boundary(width, shift):
    u, columns = np.arange(1, 3 * width + 1, dtype=np.int32), np.arange(width) + shift
    rows, inside = u.reshape(3, width), np.clip(columns, 0, width - 1)
    for kernel, expected in (
        (periodic, rows[:, columns % width]),
        (clamped, rows[:, inside]),
        (bounded, rows[:, inside] * (inside == columns)),
    ):
        out = tack.zeros(u.size, tack.i32)
        kernel(tack.array(u), width, shift, out)
        assert_array_equal(out.numpy(), expected.ravel())


@pytest.mark.parametrize("kernel", [periodic, clamped, bounded])
def test_interior_vectors_need_no_mask_and_no_vector_of_indices(kernel):
    u = np.zeros(64, np.float32)
    text = source(kernel, u, 8, 1, u)
    code, lanes = list(instructions(text)), chosen_lanes(text)
    # The interior form comes first, and ends with its store.
    interior = code[: [each.opcode for each in code].index("store") + 1]
    accesses = [
        (each.opcode, width_of(each)) for each in interior if each.opcode in ("load", "store")
    ]
    assert accesses == [("load", lanes), ("store", lanes)]
    assert not any(gives_vector_of(each, "integer") for each in interior)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("sites", [1, 10])
def test_a_periodic_index_is_right_for_any_operands(load, dtype, sites):
    stores = "".join(
        f"        out[{k}, i] = (x[i] - d[i] + n[i] + {k}) % n[i]\n" for k in range(sites)
    )
    kernel = load(
        f"@tack.kernel\ndef wrap(x, d, n, out):\n    for i in range(len(x)):\n{stores}"
    ).wrap
    top = np.iinfo(dtype).max
    edges = np.array([0, 1, -1, 5, 2**28, 2**28 + 1, -(2**28), 2**31 - 1, -(2**31), top, -top - 1])
    edges = np.r_[edges, 2**32 + 3].astype(dtype)
    x, d, n = (each.ravel() for each in np.meshgrid(edges, edges, edges[:9]))
    out = tack.zeros((sites, len(x)), dtype)
    kernel(tack.array(x), tack.array(d), tack.array(n.astype(np.int32)), out)
    with np.errstate(all="ignore"):
        assert_array_equal(out.numpy(), [(x - d + n + dtype(k)) % n for k in range(sites)])
