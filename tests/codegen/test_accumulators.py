"""Atomics whose results nobody uses: in threads' own copies, and with lanes combined."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.simd import REGISTER_BITS, cpu

import tack

UFUNCS = {"add": np.add, "min": np.fmin, "max": np.fmax}
DEVICES = [*((bits, "simd") for bits in REGISTER_BITS), (256, "scalar")]


@pytest.mark.parametrize("op", UFUNCS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64, np.float32, np.float64])
def test_scattered_records_and_single_totals_match_numpy(load, op, dtype):
    kernel = load(f"""
        @tack.kernel
        def deposit(values, places, grid, total):
            for i in range(len(values)):
                if places[i] >= 0:
                    for k in range(3):
                        tack.atomic_{op}(grid, places[i] + k, values[i, k])
                    tack.atomic_{op}(grid, places[i] + 9, values[i, 0])
                    tack.atomic_{op}(total, 0, values[i, 1])
        """).deposit
    rng = np.random.default_rng(0)
    device = cpu(*DEVICES[(np.dtype(dtype).num + len(op) + ord(op[1])) % 4], threads=3)
    for count in (7, 60_001):  # Too few updates for a copy, and plenty.
        values = rng.integers(-100, 100, (count, 3)).astype(dtype)
        places = rng.integers(-20, 90, count, np.int32)
        grid, total = rng.integers(-9, 9, 110).astype(dtype), np.ones(1, dtype)
        expected, expected_total, on = grid.copy(), total.copy(), places >= 0
        for offset, column in ((0, 0), (1, 1), (2, 2), (9, 0)):
            UFUNCS[op].at(expected, places[on] + offset, values[on, column])
        UFUNCS[op].at(expected_total, np.zeros(on.sum(), int), values[on, 1])

        with device:
            kernel(values, places, grid, total)

        assert_array_equal(grid, expected)
        assert_array_equal(total, expected_total)


@tack.kernel
def add_at(values, places, out):
    for i in range(len(values)):
        tack.atomic_add(out, places[i], values[i])


@pytest.mark.parametrize(("bits", "policy"), DEVICES)
def test_many_updates_go_to_a_copy_that_leaves_other_elements_alone(bits, policy):
    """In place, each 1 would be rounded away."""
    out = np.array([2**24, -0.0, np.nan, -0.0], np.float32)
    values, places = np.ones(10_001, np.float32), np.zeros(10_001, np.int32)
    values[-1], places[-1] = 0.0, 3

    with cpu(bits, policy, threads=1):
        add_at(values, places, out)

    assert out.tobytes() == np.array([2**24 + 10_000, -0.0, np.nan, 0.0], np.float32).tobytes()


@pytest.mark.parametrize(("updates", "is_copied"), [(10_000, False), (12_000, True)])
def test_a_copy_takes_more_updates_than_it_has_elements(updates, is_copied):
    out = np.full(10_000, 2**24, np.float32)  # In place, each 1 would be rounded away.
    with cpu(256, "auto", threads=1):
        add_at(np.ones(updates, np.float32), np.zeros(updates, np.int32), out)

    assert out[0] == 2**24 + updates * is_copied


def test_the_rounds_of_inner_loops_count_towards_a_copy():
    @tack.kernel
    def add_rows(values, out):
        for i in range(values.shape[0]):
            for j in range(1, values.shape[1] - 1):
                tack.atomic_add(out, j % 2, values[i, j])

    out = np.full(2, 2**24, np.float32)  # In place, each 1 would be rounded away.
    with cpu(256, "auto", threads=1):
        add_rows(np.ones((2, 5002), np.float32), out)

    assert out.tolist() == [2**24 + 5000] * 2


@pytest.mark.parametrize("step", [0, -1, 3])
def test_rounds_are_counted_safely_for_loops_that_may_not_run(step):
    @tack.kernel
    def tally(lengths, n, step, fixed, ragged):
        for i in range(len(lengths)):
            if step:
                for j in range(n // step):
                    tack.atomic_add(fixed, j % 2, 1)
                    for _ in range(lengths[i]):
                        tack.atomic_add(ragged, 0, 1)

    lengths, fixed, ragged = np.arange(5), np.zeros(2, np.int32), np.zeros(1, np.int32)
    with cpu(256, "auto", threads=1):
        tally(lengths, 6000, step, fixed, ragged)

    rounds = len(range(6000 // step)) if step else 0
    assert fixed.tolist() == [5 * rounds // 2] * 2
    assert ragged.tolist() == [rounds * lengths.sum()]


def test_an_iteration_sees_its_update_through_an_alias():
    @tack.kernel
    def bump(counts, alias, seen):
        for i in range(len(seen)):
            for _ in range(1000):
                tack.atomic_add(counts, i, 1)
            seen[i] = alias[i]

    counts, seen = np.zeros(50, np.int32), np.zeros(50, np.int32)
    bump(counts, counts, seen)
    assert_array_equal(seen, 1000)


def test_more_accumulators_than_a_thread_has_copies(load):
    names = [f"a{k}" for k in range(11)]
    body = "".join(f"        tack.atomic_add({name}, i % 3, {k})\n" for k, name in enumerate(names))
    module = load(
        f"@tack.kernel\ndef tally({', '.join(names)}):\n    for i in range(90_000):\n{body}"
    )
    arrays = [np.zeros(3, np.int32) for _ in names]
    module.tally(*arrays)
    assert_array_equal(arrays, np.outer(range(11), [30_000] * 3))


@pytest.mark.parametrize("bits", REGISTER_BITS)
def test_lanes_that_share_a_counter_get_places_of_their_own(bits):
    @tack.kernel
    def reserve(sizes, used, starts):
        for i in range(len(sizes)):
            if sizes[i]:
                starts[i] = tack.atomic_add(used, 0, sizes[i])

    sizes = np.random.default_rng(0).integers(0, 4, 20_003, np.int32)
    used, starts = np.array([5], np.int32), np.zeros_like(sizes)
    with cpu(bits, threads=2):
        reserve(sizes, used, starts)

    order = np.argsort(starts[sizes > 0])
    ends = 5 + np.cumsum(sizes[sizes > 0][order])
    assert_array_equal((starts + sizes)[sizes > 0][order], ends)
    assert used[0] == ends[-1]
