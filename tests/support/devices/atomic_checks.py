"""Atomics that a GPU may have to build from compare-and-swap. Each check takes a scalar type."""

import numpy as np

import tack
from support.arrays import assert_holds, sample

NARROW = (tack.i8, tack.u8, tack.i16, tack.u16)


def summable(count, scalar):
    """Their sums are the same in any order: integers wrap, and these floats are whole."""
    return np.round(sample(count, scalar))


@tack.kernel
def tally(keys, values, sums, lows, highs):
    for i in range(len(keys)):
        tack.atomic_add(sums, keys[i], values[i])
        tack.atomic_min(lows, keys[i], values[i])
        tack.atomic_max(highs, keys[i], values[i])


def check_colliding_updates(scalar):
    """Few elements are gathered in shared memory, and many are not. Both end within a word."""
    for size in (7, 20_001):
        keys = np.random.default_rng(1).integers(max(size - 301, 0), size, 3000, np.int32)
        values, start = summable(3000, scalar), summable(size, scalar)
        results = [tack.array(start) for _ in range(3)]
        tally(tack.array(keys), tack.array(values), *results)
        for result, combine in zip(results, (np.add, np.minimum, np.maximum), strict=True):
            expected = start.copy()
            combine.at(expected, keys, values)
            np.testing.assert_array_equal(result.numpy(), expected)


@tack.kernel
def draw_tickets(counters, tickets):
    for i in range(len(tickets)):
        tickets[i] = tack.atomic_add(counters, i % 3, -1)


def check_previous_values(scalar):
    """Each counter wraps past zero, which must not borrow from its neighbour."""
    counters, tickets = tack.full(4, 100, scalar), tack.zeros(3 * 200, scalar)
    draw_tickets(counters, tickets)
    drawn = np.arange(100, -100, -1).astype(scalar.numpy_dtype)
    for column in tickets.numpy().reshape(200, 3).T:
        np.testing.assert_array_equal(np.sort(column), np.sort(drawn))
    assert_holds(counters, np.array([-100, -100, -100, 100]).astype(scalar.numpy_dtype))


@tack.kernel
def sum_in_workgroups(keys, values, sums):
    for i in range(len(keys)):
        bins = tack.shared_like(sums, 7)
        if tack.thread_id() < 7:
            bins[tack.thread_id()] = 0
        tack.barrier()
        bins[keys[i]] += values[i]
        tack.barrier()
        if tack.thread_id() < 7:
            sums[i // 256, tack.thread_id()] = bins[tack.thread_id()]


def check_shared_sums(scalar):
    keys, values = np.random.default_rng(2).integers(0, 7, 512, np.int32), summable(512, scalar)
    sums, expected = tack.ones((2, 7), scalar), np.zeros((2, 7), scalar.numpy_dtype)
    sum_in_workgroups(tack.array(keys), tack.array(values), sums)
    np.add.at(expected, (np.arange(512) // 256, keys), values)
    assert_holds(sums, expected)
