"""Lanes along a sequential loop must not change what it computes. CPython is the oracle."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from simd_support import REGISTER_BITS, cpu, source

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
            out[i, 0] += a[i, j]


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
