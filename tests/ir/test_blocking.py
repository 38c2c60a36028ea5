"""Nests that share operands: which are blocked, and that each sum keeps its order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.threads import integers, planned, run
from support.engines import DEVICE

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.machine import Machine
from tack.ir.passes.blocking import tiles

on_a_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="too many threads to interpret")

# Rows, columns and rounds: around a block, a vector, a stretch, a thread's share and a GPU's tile.
SHAPES = [
    (67, 70, 35), (4, 8, 8), (3, 8, 8), (7, 65, 17), (520, 9, 17), (49, 33, 1030),
    (1, 1, 1), (0, 20, 20), (20, 0, 20), (20, 20, 0),
]  # fmt: skip


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def in_turn(a, b, start):
    """The distances between a's rows and b's columns. Nothing in them can be fused."""
    for k in range(len(b)):
        start = start + abs(a[:, k, None] - b[k])
    return start


def in_groups(a, b):
    """The same, in the order of `sum`."""
    terms, total = abs(a.T[:, :, None] - b[:, None]), np.zeros((len(a), b.shape[1]), a.dtype)
    grouped = len(b) - len(b) % 32
    for first in range(0, grouped, 512):
        runs = terms[first : min(first + 512, grouped)]
        partials = sum(np.split(runs, len(runs) // 32))
        while len(partials) > 1:
            partials = np.add(*np.split(partials, 2))
        total += partials[0]
    return in_turn(a[:, grouped:], b[grouped:], total)


def result(kernel, *arguments):
    """The last array, after a call."""
    placed = [tack.array(x) if isinstance(x, np.ndarray) else x for x in arguments]
    kernel(*placed)
    return [each for each in placed if isinstance(each, tack.Array)][-1].numpy()


def is_blocked(kernel, *arguments):
    placed = [tack.array(x) if isinstance(x, np.ndarray) else x for x in arguments]
    text = tack.inspect(kernel, *placed, mode="ir")
    return "barrier" in text or "panel" in text


@tack.kernel
def on_a_grid(a, b, c):
    for i, j in tack.ndindex(len(a), b.shape[1]):
        total = c[i, j]
        for k in range(len(b)):
            total += abs(a[i, k] - b[k, j])
        c[i, j] = total


@tack.kernel
def by_rows(a, b, c):
    for i in range(len(a)):
        row = a[i]
        for j in range(b.shape[1]):
            total = c[i, j]
            for k in range(len(b)):
                total += abs(row[k] - b[k, j])
            c[i, j] = total


@tack.kernel
def in_order_ijk(a, b, c):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += abs(a[i, k] - b[k, j])


@tack.kernel
def in_order_ikj(a, b, c):
    for i in range(len(a)):
        for k in range(len(b)):
            x = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += abs(x - b[k, j])


@tack.kernel
def by_a_flat_index(a, b, c):
    for e in range(c.size):
        n, p = b.shape[1], len(b)
        for k in range(p):
            c.flat[e] += abs(a.flat[e // n * p + k] - b.flat[k * n + e % n])


@tack.kernel
def by_a_generator(a, b, c):
    for i, j in tack.ndindex(len(a), b.shape[1]):
        c[i, j] = sum(abs(a[i, k] - b[k, j]) for k in range(len(b)))


@tack.kernel
def both_transposed(a, b, c):
    for i, j in tack.ndindex(a.shape[1], len(b)):
        for k in range(len(a)):
            c[i, j] += abs(a[k, i] - b[j, k])


@tack.kernel
def gathered(a, b, rows, c):
    for i, j in tack.ndindex(len(rows), b.shape[1]):
        total = 0
        for k in range(len(b)):
            total += a[rows[i], k] * b[k, j]
        c[i, j] = total


@pytest.mark.parametrize(
    "kernel", [on_a_grid, by_rows, in_order_ijk, in_order_ikj, by_a_flat_index]
)
def test_each_spelling_is_blocked_and_adds_in_turn(device, kernel):
    for m, n, p in SHAPES:
        a, b, c = normal(m, p), normal(p, n) + 1, normal(m, n)
        assert_array_equal(result(kernel, a, b, c), in_turn(a, b, c))
    assert is_blocked(kernel, *[normal(40, 40)] * 3)


def test_a_generator_keeps_the_order_of_its_sum(device):
    for m, n, p in [*SHAPES, (30, 30, 32), (30, 30, 512), (30, 30, 700)]:
        a, b = normal(m, p), normal(p, n) + 1
        assert_array_equal(result(by_a_generator, a, b, normal(m, n)), in_groups(a, b))
    assert is_blocked(by_a_generator, *[normal(40, 40)] * 3)


@pytest.mark.skipif(DEVICE != "cpu", reason="these are processors")
@pytest.mark.parametrize("bits", [128, 256])
def test_other_registers_give_the_same_bits(bits):
    a, b, c = normal(21, 37, dtype=float), normal(71, 21, dtype=float), normal(37, 71, dtype=float)
    with tack.Device(CpuBackend(machine=Machine(bits, has_masked_memory=False))):
        assert_array_equal(result(both_transposed, a, b, c), in_turn(a.T, b.T, c))


def test_a_batch_with_two_carried_locals_and_an_end(device):
    @tack.func
    def nearest(a, b, i, j):
        best, where = 10**6, -1
        for k in range(len(b)):
            if a[i, k] + b[k, j] < best:
                best, where = a[i, k] + b[k, j], k
        return best, where

    @tack.kernel
    def paths(a, b, bias, c):
        for z in range(len(c)):
            for i in range(c.shape[1]):
                for j in range(c.shape[2]):
                    best, where = nearest(a[z], b, i, j)
                    c[z, i, j] = max(best + bias[j], -150) * 100 + where

    a, b, bias = integers((3, 37, 21)), integers((21, 41)), integers(41)
    sums, c = a[..., None] + b, np.zeros((3, 37, 41), np.int32)
    expected = np.maximum(sums.min(2) + bias, -150) * 100 + sums.argmin(2)
    assert_array_equal(result(paths, a, b, bias, c), expected)
    assert is_blocked(paths, a, b, bias, c)


def test_a_product_of_vectors(device):
    @tack.kernel
    def complex_product(a, b, c):
        for i in range(len(a)):
            for j in range(b.shape[1]):
                c[i, j] = 0
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    x, y = a[i, k], b[k, j]
                    c[i, j] += [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]]

    given = [integers((m, n, 2), dtype=np.float32) for m, n in [(33, 19), (19, 35), (33, 35)]]
    a, b, c = (tack.array(each, tack.vec2()) for each in given)
    x, y, _ = (each.view(np.complex64)[..., 0] for each in given)
    assert_array_equal(result(complex_product, a, b, c).view(np.complex64)[..., 0], x @ y)
    assert is_blocked(complex_product, a, b, c)


def test_constant_sizes_and_a_result_by_columns(device):
    @tack.kernel
    def fixed(a, b, stride, c):
        for i in range(30):
            for j in range(32):
                for k in range(24):
                    c[j * stride + i] += a[i, k] * b[k, j]

    a, b, c = integers((30, 24)), integers((24, 32)), np.zeros(960, np.int32)
    assert_array_equal(result(fixed, a, b, 30, c).reshape(32, 30).T, a @ b)
    assert_array_equal(result(fixed, a, b, 0, c)[:30], (a @ b).sum(1))
    assert is_blocked(fixed, a, b, 30, c)


def test_a_gathered_row_is_still_checked(device):
    a, b, rows, c = integers((9, 20)), integers((20, 40)), integers(33, 0, 9), integers((33, 40))
    assert_array_equal(result(gathered, a, b, rows, c), a[rows] @ b)
    assert is_blocked(gathered, a, b, rows, c)
    rows[-1] = 9
    with pytest.raises(IndexError, match="9"):
        result(gathered, a, b, rows, c)


def test_a_row_that_is_updated_in_place_sees_its_own_stores(device):
    a, b = normal(33, 33), normal(33, 33) + 1
    expected = a.copy()
    for j in range(33):
        expected[:, [j]] = in_turn(expected, b[:, [j]], expected[:, [j]])
    placed = [tack.array(each) for each in (a, b, a)]
    for _ in range(10):  # The native path must tell the two kinds of call apart too.
        by_rows(*placed)
    by_rows(placed[0], placed[1], placed[0])
    assert_array_equal(placed[0].numpy(), expected)


@pytest.mark.parametrize(
    "step",
    [
        "c[i, j] += a[i, k] * b[k, j] + c[i, max(j - 1, 0)]",
        "c[i, j] += a[i, k] * b[k, j]; c[i, j + 1] += 1",
        "c[i, j // 2] += a[i, k] * b[k, j]",
        "c[i, j + k] += a[i, k] * b[k, j]",
        "total += a[i, k] * b[k, j]; c[i, j] = total",
        "c[i, j] += a[i, k] * b[k, j] if a[i, k] > 0 else 0",
    ],
)
def test_columns_that_depend_on_each_other_and_doubtful_loads_are_left_alone(load, step):
    module = load(f"""
        @tack.kernel
        def nest(a, b, c):
            for i in range(len(a)):
                total = 0.0
                for j in range(b.shape[1]):
                    for k in range(len(b)):
                        {step}
    """)
    program = planned(module.nest, normal(40, 40), normal(40, 40), normal(40, 80))
    assert not any(has_barrier(launch.body) for launch in program.launches)


# --- A GPU's threads. On the CPU the interpreter runs them, and refuses any stray access. ---


def test_a_small_tile():
    a, b, c = normal(17, 31), normal(30, 17), normal(31, 30)
    expected = in_turn(a.T, b.T, c)
    run(both_transposed, type(None), a, b, c)
    assert_array_equal(c, expected)


def test_a_tile_of_partial_sums():
    a, b, c = normal(21, 33), normal(33, 23), normal(21, 23)
    run(by_a_generator, type(None), a, b, c)
    assert_array_equal(c, in_groups(a, b))


@on_a_gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_tiles(device, dtype):
    side = 128 * int(tiles._MANY_TILES**0.5)
    a, b = normal(side + 1, 35, dtype=dtype), normal(35, side - 1, dtype=dtype)
    c = normal(side + 1, side - 1, dtype=dtype)
    expected = in_turn(a, b, c)
    assert_array_equal(result(in_order_ikj, a, b, c), expected)
    assert_array_equal(result(both_transposed, a.T.copy(), b.T.copy(), c), expected)
