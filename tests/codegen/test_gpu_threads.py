"""How a GPU's threads share iterations: on the device under test, and as IR on the interpreter."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.threads import Threads, integers, run, threads_device
from support.engines import DEVICE

import tack
from tack.ir import nodes as ir
from tack.ir.target import GPU

on_a_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="too many threads to interpret")


# --- Several iterations in a thread ---


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_interleaved_iterations_each_run_once(dtype):
    @tack.kernel
    def step(x):
        for i in range(len(x)):
            x[i] += i % 7 + 1

    for n in (1, 255, 257, 769, 1023, 1024, 1025, 2047, 2049, 2817):
        x = integers(n, 0, dtype=dtype)
        expected = x + np.arange(n) % 7 + 1
        run(step, ir.Interleaved, x)
        assert_array_equal(x, expected)


def test_interleaved_iterations_of_a_grid_each_run_once():
    @tack.kernel
    def number(x):
        for i, j, k in tack.ndindex(x.shape[0], x.shape[1], x.shape[2]):
            x[i, j, k] += 10_000 * i + 100 * j + k

    for shape in [(1, 1, 1), (3, 19, 21), (37, 1, 33), (2, 90, 17)]:
        x, (i, j, k) = np.ones(shape, np.int32), np.indices(shape)
        run(number, ir.Interleaved, x)
        assert_array_equal(x, 1 + 10_000 * i + 100 * j + k)


def test_interleaved_branches_touch_only_what_each_iteration_would():
    @tack.kernel
    def follow(links, values, out, hits):
        for i in range(len(out)):
            found = -1
            if links[i] >= 0:
                found = values[links[i]]
                if found % 2:
                    out[i] = tack.atomic_add(hits, i, 5)
            else:
                hits[i] = 0
            out[i] += found

    links, values = integers(1300, -(10**6), 10**6) // 10 % 90 - 40, integers(50)
    links[links < 0] = -(10**9)
    out, hits = np.zeros(1300, np.int32), np.full(1300, 3, np.int32)
    run(follow, ir.Interleaved, links, values, out, hits)
    found = np.where(links >= 0, values[np.maximum(links, 0)], -1)
    is_hit = (links >= 0) & (found % 2 == 1)
    assert_array_equal(out, found + 3 * is_hit)
    assert_array_equal(hits, np.where(links >= 0, 3 + 5 * is_hit, 0))


def test_an_interleaved_iteration_sees_its_own_store_under_another_name():
    @tack.kernel
    def twice(a, b):
        for i in range(len(a)):
            a[i] = b[i] + 1
            a[i] = b[i] * 2

    x = integers(1100)
    expected = (x + 1) * 2
    run(twice, ir.Interleaved, x, x)
    assert_array_equal(x, expected)


def test_patches_cover_an_image_once():
    @tack.kernel
    def digits(out):
        for row, column in tack.ndindex(out.shape[0], out.shape[1]):
            left, total = 37 * row + column, 0
            while left:
                left, total = left // 10, total + left % 10
            out[row, column] += total

    for shape in itertools.product((1, 3, 4, 5, 11), (1, 7, 33, 70)):
        out = np.ones(shape, np.int32)
        run(digits, ir.Patches, out)
        sums = [sum(map(int, str(37 * row + column))) for row, column in np.ndindex(shape)]
        assert_array_equal(out, 1 + np.reshape(sums, shape))


def test_a_loop_that_asks_for_its_thread_keeps_its_order():
    @tack.kernel
    def places(out):
        for i in range(len(out)):
            out[i] = tack.thread_id()

    out = np.zeros(1500, np.int32)
    run(places, type(None), out)
    assert_array_equal(out, np.arange(1500) % 256)


# --- Atomics ---

ATOMIC_TYPES = [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]
UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


def scatter_by(op):
    update = {"add": tack.atomic_add, "min": tack.atomic_min, "max": tack.atomic_max}[op]

    @tack.kernel
    def scatter(bins, values, out):
        for i in range(len(bins)):
            if bins[i] >= 0:
                update(out, bins[i], values[i])

    return scatter


@pytest.mark.parametrize("op", UFUNCS)
@pytest.mark.parametrize("dtype", ATOMIC_TYPES)
def test_an_array_is_accumulated_whether_or_not_a_copy_fits(op, dtype):
    scatter, capacity = scatter_by(op), 16 * 1024 // np.dtype(dtype).itemsize
    for length in (1, 257, capacity, capacity + 1):
        bins, values = integers(300, -1 - length // 4, length), integers(300, 0, dtype=dtype)
        bins[0] = length - 1
        out = np.full(length, 50, dtype)
        expected = out.copy()
        UFUNCS[op].at(expected, bins[bins >= 0], values[bins >= 0])
        run(scatter, ir.Rounds, bins, values, out)
        assert_array_equal(out, expected)


@on_a_gpu
@pytest.mark.parametrize("dtype", ATOMIC_TYPES)
@pytest.mark.parametrize("length", [200, 50_000])
def test_runs_of_equal_indices_with_gaps_add_up(dtype, length):
    scatter, random = scatter_by("add"), np.random.default_rng(1)
    for longest, gaps in itertools.product((1, 3, 70), (0, 0.3, 0.9)):
        bins = np.repeat(
            random.integers(0, length, 40_000), random.integers(1, longest + 1, 40_000)
        )
        bins = np.where(random.random(len(bins)) < gaps, -1, bins).astype(np.int32)
        values, out = integers(len(bins), 0, dtype=dtype), np.zeros(length, dtype)
        run(scatter, ir.Rounds, bins, values, out)
        assert_array_equal(out, np.bincount(bins[bins >= 0], values[bins >= 0], length))


def test_a_threads_totals_reach_their_elements_only_if_it_updated_them(monkeypatch):
    monkeypatch.setattr("tack.ir.passes.gpu.tiling._MOST_GATHERING_GROUPS", 2)

    @tack.kernel
    def summary(x, sums, least, at):
        for row, column in tack.ndindex(x.shape[0], x.shape[1]):
            tack.atomic_add(sums, 0, x[row, column])
            tack.atomic_add(sums, 1 + column % 2, 1)
            if at < len(least):
                tack.atomic_min(least, at + 0 * at, x[row, column])

    for shape, at in itertools.product([(1, 1), (3, 170), (16, 32), (19, 81)], (1, 10**9)):
        x, sums, least = integers(shape), np.zeros(3, np.int32), np.full(2, 500, np.int32)
        run(summary, ir.Rounds, x, sums, least, at)
        assert sums.tolist() == [x.sum(), x[:, ::2].size, x[:, 1::2].size]
        assert least.tolist() == [500, x.min() if at == 1 else 500]


def test_a_loop_that_may_wait_for_another_iteration_keeps_its_order():
    @tack.kernel
    def wait(flags, total):
        for i in range(len(flags)):
            while tack.atomic_add(flags, i, 1) < 2:
                tack.atomic_add(total, 0, 1)

    flags, total = np.zeros(300, np.int32), np.zeros(1, np.int32)
    run(wait, type(None), flags, total)
    assert total[0] == 600 and (flags == 3).all()


def test_gathering_keeps_the_sign_of_a_zero_sum():
    @tack.kernel
    def add(x, out):
        for i in range(len(x)):
            tack.atomic_add(out, i, x[i])
            tack.atomic_add(out, 3, x[0])

    out = np.full(5, -0.0, np.float32)
    run(add, ir.Rounds, np.array([0.0, -0.0], np.float32), out)
    assert np.signbit(out).tolist() == [False, True, True, False, True]


def test_an_iteration_sees_its_own_atomic_among_its_neighbours():
    @tack.kernel
    def count(cells, seen):
        for i in range(len(seen)):
            tack.atomic_add(cells, i // 5, 1)
            seen[i] = tack.atomic_add(cells, i // 5, 0)

    cells, seen = np.zeros(300, np.int32), np.zeros(1500, np.int32)
    run(count, object, cells, seen)
    assert (cells == 5).all() and seen.min() >= 1


def test_an_iteration_sees_its_own_atomic_under_another_name():
    @tack.kernel
    def bump(a, b, seen):
        for i in range(len(a)):
            tack.atomic_add(a, i ^ 1, 1)
            seen[i ^ 1] = b[i ^ 1]

    x, seen = integers(300), np.zeros(300, np.int32)
    expected = x + 1
    run(bump, ir.Rounds, x, x, seen)
    assert_array_equal(seen, expected)


# --- Reductions ---


def halved(totals):
    while totals.shape[-1] > 1:
        totals = np.add(*np.split(totals, 2, axis=-1))
    return totals[..., 0]


@pytest.mark.parametrize("count", [1, 255, 257, 700, 1700])
def test_a_float_sum_adds_by_thread_then_in_halves_then_by_workgroup(count):
    @tack.kernel
    def total(x) -> tack.f32:
        result = 0.0
        for i in range(len(x)):
            result += x[i]
        return result

    class FewGroups(Threads):
        target = replace(GPU, most_reduction_groups=3)

    x = np.random.default_rng(0).lognormal(0, 3, count).astype(np.float32)
    groups = min(-(-count // 256), 3 if DEVICE == "cpu" else GPU.most_reduction_groups)
    rounds = np.pad(x, (0, -count % (groups * 256))).reshape(-1, groups, 256)
    with tack.Device(FewGroups()) if DEVICE == "cpu" else threads_device():
        actual = total(tack.array(x))
    assert actual == functools.reduce(np.add, halved(functools.reduce(np.add, rounds)))


def test_reductions_of_different_types_in_one_loop_keep_their_bits():
    @tack.kernel
    def summary(x, out):
        total, least, most, wide = 0.0, tack.i8(99), tack.u32(0), tack.i64(0)
        for i in range(len(x)):
            total += x[i] / 2
            least = min(least, tack.i8(x[i]))
            most = max(most, tack.u32(x[i]))
            wide += tack.i64(x[i]) << 33
        out[0], out[1], out[2], out[3] = int(2 * total), least, most, wide

    x, out = integers(600, high=9), np.zeros(4, np.int64)
    run(summary, type(None), x, out)
    assert out.tolist() == [x.sum(), x.min(), x.astype(np.uint32).max(), int(x.sum()) << 33]


# --- Arithmetic ---

EDGES = [0, 1, 2, 3, 7, 200, 2**16, 2**30 + 1, 2**31 - 2, 2**31 - 1]
EDGES += [-(2**31), *(-each for each in EDGES[1:])]


def test_remainders_of_sums_are_pythons():
    @tack.kernel
    def wrap(a, b, n, out):
        for i in range(len(a)):
            x, y = tack.i64(a[i]), tack.i64(b[i])
            out[0, i], out[1, i], out[2, i] = x % n[i], (x + y) % n[i], (x - y) % n[i]
            out[3, i], out[4, i] = (i - x - y + 5) % n[i], (x - y) % len(a)
            out[5, i], out[6, i] = (x + y) % 1000, (a[i] + b[i]) % n[i]

    triples = list(itertools.product(EDGES, EDGES[::3], EDGES))
    a, b, n = np.array(triples, np.int32).T.copy()
    out = np.zeros((7, len(a)), np.int64)
    run(wrap, object, a, b, n, out)
    for i, (x, y, n) in enumerate(triples):
        sums = [x, x + y, x - y, i - x - y + 5, x - y, x + y, (x + y + 2**31) % 2**32 - 2**31]
        periods = [n, n, n, n, len(a), 1000, n]
        assert out[:, i].tolist() == [s % p if p else 0 for s, p in zip(sums, periods, strict=True)]


def test_divisions_by_an_argument_are_pythons():
    @tack.kernel
    def divide(a, n, out):
        for i in range(len(a)):
            wide, natural = tack.i64(a[i]), a[i] & 0x7FFFFFFF
            out[0, i], out[1, i], out[2, i] = a[i] // n, a[i] % n, wide // n
            out[3, i], out[4, i] = natural // n, natural % n
            out[5, i], out[6, i] = wide // len(a), (wide % n - 3) % len(a)
            out[7, i], out[8, i] = (wide % n + 1) % n, (wide % n - 5) % n
            out[9, i], out[10, i] = (7 - wide % n) % n, (tack.i8(wide % n) + i) % n

    def divided(a, n):
        return divmod(a, n) if n else (0, 0)

    def wrapped(a, bits):
        return (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    values = EDGES + integers(20, -(2**31), 2**31).tolist()
    for n in [*EDGES, 46341, -65537]:
        out = np.ones((11, len(values)), np.int64)
        run(divide, object, np.array(values, np.int32), n, out)
        for i, a in enumerate(values):
            quotient, rest = divided(a, n)
            expected = [wrapped(quotient, 32), rest, quotient, *divided(a & 0x7FFFFFFF, n)]
            expected += [a // len(values), (rest - 3) % len(values)]
            sums = rest + 1, rest - 5, 7 - rest, wrapped(rest, 8) + i
            assert out[:, i].tolist() == expected + [divided(each, n)[1] for each in sums]


@pytest.mark.parametrize("first", [0, 1])
def test_an_indexs_neighbours_round_a_period_are_pythons(first):
    start = tack.constant(first)

    @tack.kernel
    def neighbours(out, n, other):
        for i in range(start, n):
            for step in range(-4, 5):
                out[0, step + 4, i] = (i + step) % n
                out[1, step + 4, i] = (n + i + step) % n
                out[2, step + 4, i] = (step - i) % n
                out[3, step + 4, i] = (i + step + n) % other

    for n, other in itertools.product((-3, 0, 1, 2, 3, 4, 19), (-2, 5)):
        out = np.full((4, 9, max(n, 1)), 99, np.int32)
        expected = out.copy()
        for i, step in itertools.product(range(first, n), range(-4, 5)):
            sums = (i + step) % n, (n + i + step) % n, (step - i) % n, (i + step + n) % other
            expected[:, step + 4, i] = sums
        run(neighbours, object, out, n, other)
        assert_array_equal(out, expected)


def test_guarded_roots_and_quotients():
    @tack.kernel
    def safe(x, out):
        for i in range(len(x)):
            v = x[i]
            out[i] = tack.sqrt(v * 4) + 1 if v > 0 else (2 / v if v != 0 else 9.0)

    @tack.kernel
    def positive(x, out):
        for i in range(len(x)):
            if x[i] > 0:
                out[i] = 4 / tack.sqrt(x[i])

    x, out = np.tile(np.float32([-4, 0, 1, 4, -0.5]), 220), np.zeros(1100, np.float32)
    run(safe, ir.Interleaved, x, out)
    assert out.tolist() == [-0.5, 9, 3, 5, -4] * 220
    run(positive, ir.Interleaved, x, out)
    assert out.tolist() == [-0.5, 9, 4, 2, -4] * 220


# --- Records ---


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
@pytest.mark.parametrize("is_output", [False, True])
def test_a_long_table_is_read_twice(dtype, is_output):
    @tack.kernel
    def twice(table, out):
        for i in range(1):
            own = tack.local_array(tack.i32, 15)
            for k in range(15):
                own[k] = int(table[k])
                out[k + i] = k
            for k in range(15):
                out[15 + k] = own[k] * 100 + table[k]

    table = integers(30, dtype=dtype)
    before, out = table[:15].copy(), table if is_output else np.zeros_like(table)
    run(twice, object, table, out)
    assert_array_equal(out[15:], before * 100 + (np.arange(15) if is_output else before))


def shifted(values, by, element):
    """An array of records whose address is `by` scalars past an aligned one."""
    whole = tack.array(np.r_[np.zeros(by, values.dtype), values.ravel()])
    address = whole._buffers[0].address + by * values.itemsize
    return whole, tack.array_from_ptr(address, len(values), element, writable=True)


@pytest.mark.skipif(DEVICE not in ("cpu", "cuda"), reason="only CUDA's code has records")
@pytest.mark.parametrize("dtype", [tack.f32, tack.i32, tack.f64, tack.u64])
@pytest.mark.parametrize("width", [2, 4, 6])
def test_records_are_read_written_and_added_at_any_address(dtype, width):
    @tack.kernel
    def move(x, where, doubled, sums):
        for i in range(len(x)):
            doubled[i] = x[i] + x[i]
            if where[i] >= 0:
                tack.atomic_add(sums, where[i], x[i])

    count = 30 if DEVICE == "cpu" else 3000
    values = integers((count, width), 0, dtype=dtype.numpy_dtype)
    where = np.repeat(integers(count // 3, -count // 6, count * 5 // 6), 3)
    expected = np.zeros_like(values)
    np.add.at(expected, where[where >= 0], values[where >= 0])
    place = functools.partial(shifted, element=tack.vec(width, dtype))
    for shifts in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (2, 2, 2)]:
        with threads_device():
            owners = list(map(place, [values, 0 * values, 0 * values], shifts))
            x, doubled, sums = (array for _, array in owners)
            move(x, tack.array(where), doubled, sums)
        assert_array_equal(doubled.numpy(), 2 * values)
        assert_array_equal(sums.numpy(), expected)
