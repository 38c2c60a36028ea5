"""Lanes along a sequential loop must not change what it computes. CPython is the oracle."""

import math
import random
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.devices.simd import REGISTER_BITS, cpu, source, widths

import tack

ROWS, WIDTH, MARGIN = 2, 700, 200
HAS_INNER_LANES = "SIMD in the inner loop"


def assert_runs_as_python(function, arguments, device, aliases=()):
    """`aliases` are pairs of positions that hold one array."""

    def copied():
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        for first, second in aliases:
            copies[second] = copies[first]
        return copies

    expected, actual = copied(), copied()
    function(*expected)
    with device:
        tack.kernel(function)(*actual)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_array_equal(ours, theirs)


class Nest:
    """A loop over rows, around one whose rounds may or may not depend on each other."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.stride = rng.choice(["j", "j", "j", "2 * j", "3 * j", "-j"])
        self.near = [rng.choice([0, 1, 2, 7, 8, 31, 32, 33, 64, 96, 97]) for _ in range(2)]
        self.is_tame = rng.random() < 0.5  # Then only the distances decide.

    def index(self, extras):
        rng = self.rng
        if not self.is_tame and rng.random() < 0.25:
            return rng.choice(["5", "j // 2", "j % 3", "(j + 1) % n", "x[i, j] % 9", "j", *extras])
        offset = rng.choice(["0", "0", "0", "1", "-1", "40", "p", "-p", "q", "kept", *extras])
        return f"{MARGIN} + {self.stride} + {offset}"

    def value(self, extras):
        rng = self.rng
        terms = ["j", "kept", "x[i, j]", "x[i, (j - 1) % n]", "x[i, min(j + 1, n - 1)]"]
        terms += [f"{name}[i, {self.index(extras)}]" for name in "aab"]
        return f"({rng.choice(terms)} * 3 + {rng.choice(terms)} + 1) % 1009"

    def statement(self, depth, extras=()):
        rng = self.rng
        kind = rng.randrange(5 if self.is_tame else 9) if depth else 0
        if kind in (3, 4, 5):
            headers = {3: "if x[i, j] % 3:", 4: "if j > 0 and j < n - 1:", 5: "for k in range(r):"}
            inner = self.statement(depth - 1, ("k",) if kind == 5 else extras)
            return [headers[kind], *(f"    {line}" for line in inner)]
        if kind == 6:
            return [f"kept = {self.value(extras)} % 5"]
        if kind == 7:
            return [f"if x[i, j] % 23 == 0: {rng.choice(['break', 'continue'])}"]
        return [f"{rng.choice('aab')}[i, {self.index(extras)}] = {self.value(extras)}"]

    def source(self):
        rng = self.rng
        rounds = rng.choice(["n", "n", "1, n", "n - 1, -1, -1", "i, n", "x[i, 0] % 4, n"])
        body = [line for _ in range(rng.randint(1, 3)) for line in self.statement(2)]
        return "\n".join(
            [
                "def nest(x, a, b, n, p, q, r):",
                "    for i in range(len(x)):",
                "        kept = 0",
                "        if i:",
                "            kept = x[i, 1] % 3",
                f"        for j in range({rounds}):",
                *(f"            {line}" for line in body),
            ]
        )


@pytest.mark.parametrize("seed", range(120))
def test_random_nests_compute_what_python_does(load, seed):
    nest, rng = Nest(seed), np.random.default_rng(seed)
    function = load(nest.source()).nest
    arrays = [rng.integers(0, 1000, (ROWS, WIDTH), np.int32) for _ in range(3)]
    device = cpu(REGISTER_BITS[seed % 3], "inner")
    count = nest.rng.choice([3, 16, 37, 70, 100])

    aliases = [(1, 2)] if seed % 10 == 0 else []
    assert_runs_as_python(function, [*arrays, count, *nest.near, 2], device, aliases)


def atomic_add(array, index, value):
    old = array[index]
    array[index] += value
    return old


PYTHON_TACK = SimpleNamespace(
    **dict.fromkeys(["i8", "i32", "u32", "u64"], int),
    u8=lambda value: value % 256,
    local_array=lambda _, size: [0] * size,
    atomic_add=atomic_add,
)


def run_rows(load, rows, distances=(1,), bits=512):
    """Compare with CPython a loop whose body is `rows`, and say whether a loop in it has lanes."""
    text = "def nest(x, a, b, n, p) -> int:\n    total = 0\n    for i in range(len(x)):\n"
    text += textwrap.indent(rows, " " * 8) + "\n    return total"
    kernel, python = tack.kernel(load(text).nest), load(text)
    python.tack = PYTHON_TACK
    arrays = np.random.default_rng(0).integers(0, 1000, (3, ROWS, WIDTH), np.int32)
    with cpu(bits, "inner"):
        for distance in distances:
            expected, actual = arrays.copy(), arrays.copy()
            assert kernel(*actual, 75, distance) == python.nest(*expected, 75, distance)
            assert_array_equal(actual, expected)
        return HAS_INNER_LANES in tack.inspect(kernel, *actual, 75, 1)


def columns(*lines, rounds="n"):
    return f"for j in range({rounds}):\n" + "".join(f"    {line}\n" for line in lines)


# Each is ruled out by one rule of the proof alone.
DEPENDENT = {
    "carried local": "kept = 0\n" + columns("kept += x[i, j]", "a[i, j] = kept"),
    "local used afterwards": "last = 0\n" + columns("last = x[i, j]") + "b[i, 0] = last",
    "break": columns("if x[i, j] % 7 == 0: break", "a[i, j] = 1"),
    "local array": "t = tack.local_array(tack.i32, 80)\n"
    + columns("t[j] = x[i, j]")
    + "a[i, 0] = t[p]",
    "atomic": columns("tack.atomic_add(a, (i, j + 1), a[i, j])"),
    "reduction": columns("total += x[i, j]"),
    "two stores": columns("a[i, j] = 1", "a[i, j + 1] = x[i, j]"),
    "repeated store": columns("for k in range(min(p, 3) + 1): a[i, j + k] = x[i, j]"),
    "repeated update": columns("for k in range(min(p, 3) + 1): a[i, j + k] = a[i, j + k] // 2 + j"),
    "unequal strides": columns("a[i, 2 * j] = a[i, j] + 1"),
    "no stride": columns("a[i, j // 2] += x[i, j]"),
    "index that wraps": columns("a[i, tack.u8(j * 64)] += x[i, j]"),
    "close ahead": columns("a[i, j] = 1", "b[i, j] = a[i, j + 1]"),
    "close behind": columns("a[i, j + 15] = a[i, j] + 1"),
    "close behind, going down": columns("a[i, 300 - 3 * j] = a[i, 345 - 3 * j] + 1"),
    "distance loaded in the loop": columns("a[i, j + x[i, 0] % 3 + 1] = a[i, j] + 1"),
}

INDEPENDENT = {
    "update, with a short last vector": columns("a[i, j] += x[i, j]"),
    "update before an edge": columns("a[i, j] += 1", "if j < 41: b[i, j] = 1"),
    "edge before an update": columns("a[i, j] += x[i, (j + 30) % n]"),
    "edge between two stores": columns("a[i, j] = j", "if j < 70: a[i, j + 32] = -j"),
    "rounds that share an element": columns("if x[i, j] % 3: a[i, j // 5] = x[i, j]"),
    "all in one element": columns("if x[i, j] % 3: a[i, 5] = x[i, j]"),
    "one store that wraps": columns("a[i, tack.u8(j + 250)] = x[i, j]"),
    "fields of a record": columns("a[i, 2 * j + 1] += a[i, 2 * j]", "a[i, 2 * j] = j"),
    "continue": columns("if x[i, j] % 3: continue", "a[i, j] += 1"),
    "integer sum": "kept = 0\n" + columns("kept += x[i, j]") + "b[i, 0] = kept",
    "beside a reduction": columns("a[i, j] += x[i, j]") + "total += a[i, 70]",
    "i8 rounds": columns("a[i, j + 100] += j", rounds="tack.i8(-n), tack.i8(n)"),
    "u32 rounds": columns("a[i, j] += x[i, j]", rounds="tack.u32(n)"),
    "u64 rounds": columns("a[i, j] += x[i, j]", rounds="tack.u64(n)"),
    "unrolled copies": "for k in range(2):\n"
    + textwrap.indent(columns("a[i, j + k] += (j - 20 * k) // 8", rounds="20 + 50 * k"), "    "),
}

GUARDED = {
    "long stride": columns("a[i, 3 * j + 100 + p] = a[i, 3 * j + 100] + 1"),
    "going down": columns("a[i, 400 - 3 * j + p] = a[i, 400 - 3 * j] + 1"),
    "difference": columns("a[i, j + 100 - p] = a[i, j + 100 + p] + 1"),
    "multiples": columns("a[i, j + 200 + 3 * p] = a[i, j + 200 + 2 * p] + 1"),
    "select": columns("a[i, j + 1 if p > 0 else j] = a[i, j] + 1"),
    "one pair of several": columns(
        "a[i, j + 100] = a[i, j + 300 + p] + a[i, j + 100 + p] + a[i, j + 500 + p]"
    ),
    "division in a branch": columns("if p: a[i, j + 100 + 45 // p] = a[i, j + 100] + 1"),
}


@pytest.mark.parametrize("case", DEPENDENT)
def test_rounds_that_depend_on_each_other_stay_scalar(load, case):
    assert not run_rows(load, DEPENDENT[case])


@pytest.mark.parametrize("case", INDEPENDENT)
def test_independent_rounds_get_lanes(load, case):
    assert run_rows(load, INDEPENDENT[case], bits=REGISTER_BITS[len(case) % 3])


@pytest.mark.parametrize("case", GUARDED)
def test_a_guard_finds_the_distances_that_are_too_short(load, case):
    assert run_rows(load, GUARDED[case], distances=range(-50, 51))


def test_a_stride_that_wraps_within_a_vector_is_no_stride():
    @tack.kernel
    def count_fourths(out, n):
        for i in range(len(out)):
            for j in range(n):
                if j % 4 == 0:
                    out[i + tack.i32(j) * 2**30] += 1

    out = np.zeros(2, np.int32)
    with cpu(256, "inner"):
        count_fourths(out, 64)
    assert out.tolist() == [16, 16]


def test_rounds_print_in_order(capfd):
    @tack.kernel
    def recite(n):
        for _ in range(n // 20):
            for j in range(n):
                print(j)

    with cpu(256, "inner"):
        recite(20)
    assert capfd.readouterr().out.split() == [str(j) for j in range(20)]


@pytest.mark.parametrize("layout", ["aos", "soa"])
@pytest.mark.parametrize("distance", [0, 1, 40])
def test_vector_elements(layout, distance):
    @tack.kernel
    def rotate(a, distance):
        for i in range(a.shape[0]):
            for j in range(a.shape[1] - distance):
                v = a[i, j]
                a[i, j + distance] = [v[1], v[2], v[0] + 1]

    expected = np.arange(600, dtype=np.int32).reshape(2, 100, 3)
    with cpu(256, "inner"):
        a = tack.array(expected, tack.vec3(tack.i32), layout=layout)
        rotate(a, distance)
    for j in range(100 - distance):
        expected[:, j + distance] = expected[:, j, [1, 2, 0]] + [0, 0, 1]
    assert_array_equal(a.numpy(), expected)


def test_tables_and_slow_paths_serve_both_forms_of_a_loop():
    squares = tack.constant([k * k for k in range(50)])

    @tack.kernel
    def waves(x, out):
        for i in range(len(x)):
            for j in range(x.shape[1]):
                out[i, j] = math.sin(x[i, j]) + squares[j * j % 50]

    x, out = 10.0 ** np.arange(90).reshape(2, 45), np.zeros((2, 45))
    with cpu(256, "inner"):
        assert HAS_INNER_LANES in tack.inspect(waves, x, out)
        waves(x, out)
    assert_allclose(out, np.sin(x) + (np.arange(45) ** 2 % 50) ** 2, rtol=1e-14)


def test_serial_code_between_parallel_loops():
    @tack.func
    def add_next(a, b):
        for j in range(len(a) - 1):
            b[j] += a[j + 1]

    @tack.kernel
    def stages(a, b):
        for i in range(len(a)):
            a[i] = i * i
        add_next(a, b)
        for i in range(len(a)):
            a[i] -= b[i]

    a, b = np.zeros(45, np.int32), np.ones(45, np.int32)
    assert HAS_INNER_LANES in source(stages, a, b)
    with cpu(256, "auto"):
        stages(a, b)
    assert a.tolist() == [i * i - (i + 1) ** 2 - 1 for i in range(44)] + [44**2 - 1]


def test_distances_up_to_the_widest_vector():
    def known(a, _):
        for i in range(len(a)):
            for j in range(a.shape[1] - 31):
                a[i, j + 31] = a[i, j] + 1

    a = np.zeros((2, 400), np.uint8)
    assert max(widths(source(tack.kernel(shift_add), a, 0, bits=512), "store")) == 32
    for function in (known, shift_add):
        assert_runs_as_python(function, [a, -31], cpu(512, "auto"))


def shift_add(a, distance):
    for i in range(a.shape[0]):
        for j in range(200):
            a[i, j + 100] = a[i, j + 100 + distance] + 1


@pytest.mark.parametrize("bits", REGISTER_BITS)
def test_a_distance_known_only_at_run_time_is_checked(bits):
    kernel, a = tack.kernel(shift_add), np.arange(800, dtype=np.int32).reshape(2, 400) ** 2
    assert HAS_INNER_LANES in source(kernel, a, 0, bits=bits)

    for distance in range(-40, 41):
        expected, actual = a.copy(), a.copy()
        shift_add(expected, distance)
        with cpu(bits, "auto"):
            kernel(actual, distance)
        assert_array_equal(actual, expected)


def product(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def life(cells, _, out):
    for i in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            count = 0
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    count += cells[(i + di) % cells.shape[0], (j + dj) % cells.shape[1]] & 1
            if count == 3:
                out[i, j] = 1
            else:
                out[i, j] = 0


def two_planes(a, b, out):
    half = out.shape[0] // 2
    for i in range(half):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j] * b[i, j]
            out[half + i, j] = a[i, j] - b[i, j]


def running_sum(a, _, out):
    for i in range(out.shape[0]):
        for j in range(1, out.shape[1]):
            out[i, j] = out[i, j - 1] + a[i, j]


def every_round_in_one_place(a, _, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, 0] = out[i, 0] // 2 + a[i, j]


@pytest.mark.parametrize("bits", REGISTER_BITS)
@pytest.mark.parametrize(
    ("function", "is_independent"),
    [
        (product, True),
        (life, True),
        (two_planes, True),
        (running_sum, False),
        (every_round_in_one_place, False),
    ],
)
def test_loops_over_columns_get_the_lanes_if_they_can(function, is_independent, bits):
    rng = np.random.default_rng(0)
    arguments = [rng.integers(0, 100, (45, 45), np.int32) for _ in range(3)]

    assert (
        HAS_INNER_LANES in source(tack.kernel(function), *arguments, bits=bits)
    ) == is_independent
    assert_runs_as_python(function, arguments, cpu(bits, "auto"))


def test_overlapping_arguments_keep_the_order_of_the_rounds():
    def spread(a, out):
        for i in range(len(out)):
            for j in range(1, out.shape[1]):
                out[i, j] = a[i, j - 1] + 1

    a = np.zeros((3, 50), np.int32)
    assert_runs_as_python(spread, [a, a], cpu(256, "inner"), aliases=[(0, 1)])


def test_overlapping_arguments_keep_that_order_beside_a_reduction():
    @tack.kernel
    def spread(a, out) -> int:
        total = 0
        for i in range(len(out)):
            for j in range(1, out.shape[1]):
                out[i, j] = a[i, j - 1] + 1
            total += out[i, 49]
        return total

    a = np.zeros((3, 50), np.int32)
    with cpu(256, "inner"):
        assert spread(a, a) == 3 * 49
    assert a.tolist() == [list(range(50))] * 3
