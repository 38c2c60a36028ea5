"""From flags and counts to the layout of an output, in plain loops and in workgroups."""

import numpy as np
import pytest

import tack
from tack.algorithms import spans
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.expansion import Expansion
from tack.arrays import ConstantArray, CountingArray

pytestmark = pytest.mark.usefixtures("device")

# Around a lane's run, a block of the CPU's and a step of a workgroup's.
SIZES = [0, 1, 7, 9, 1024, 2047, 2048, 2049, 70_001]
SHARES = [0, 0.01, 0.6, 1]


def sparse_counts(size, share):
    random = np.random.default_rng(size)
    return (random.integers(1, 6, size) * (random.random(size) < share)).astype(np.uint8)


@tack.device_class
class Repeater:
    """Makes k, `times[k] - 1` times over, so that some flagged entities make nothing."""

    def __init__(self, times):
        self.times = times

    @tack.func
    def count(self, k):
        return self.times[k] - 1

    @tack.func
    def write(self, k, start, count, out):
        for j in range(count):
            out[start + j] = k


def check_all_three(counts):
    stored = tack.array(counts)
    np.testing.assert_array_equal(flagged(stored).numpy(), np.flatnonzero(counts))

    offsets, total = offsets_from(stored)
    assert (offsets.dtype, total) == (tack.i32, counts.sum())
    np.testing.assert_array_equal(offsets.numpy(), np.cumsum(np.append(0, counts)))

    expected = np.repeat(np.arange(counts.size), np.maximum(counts, 1) - 1)
    expansion = Expansion(stored, Repeater(stored))
    assert expansion.total == expected.size
    out = tack.full(expected.size + 1, -1)
    expansion.write(out)
    np.testing.assert_array_equal(out.numpy(), np.append(expected, -1))


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("size", SIZES)
def test_layouts_are_numpys(size, share):
    check_all_three(sparse_counts(size, share))


@pytest.mark.parametrize("share", SHARES)
def test_spans_of_several_steps(share, monkeypatch):
    monkeypatch.setattr(spans, "_MOST_SPANS", 3)
    check_all_three(sparse_counts(6 * 2048 + 5, share))


def test_no_entity_is_counted_more_than_twice():
    @tack.device_class
    class Tallying(Repeater):
        @tack.func
        def count(self, k):
            tack.atomic_add(self.times, k, 1)
            return 1

    asked = tack.zeros(3, tack.i32)
    Expansion(tack.ones(3, tack.u8), Tallying(asked)).write(tack.zeros(3, tack.i32))
    assert set(asked.numpy().tolist()) <= {1, 2}


@pytest.mark.parametrize("size", [1024 * 2048, 1024 * 2048 + 1])
def test_millions_of_entities(size):
    check_all_three(sparse_counts(size, 0.1))


@pytest.mark.parametrize(
    "flags",
    [
        np.array([0.0, 0.25, -0.0, np.nan, -1], np.float32),
        np.array([2**32, 0, -(2**63), 1], np.int64),
        np.array([[0, 256], [-1, 0]], np.int16),
    ],
)
def test_any_number_but_zero_is_a_flag(flags):
    ids = flagged(tack.array(flags), tack.i64)
    assert (ids.dtype, ids.numpy().tolist()) == (tack.i64, np.flatnonzero(flags).tolist())


def test_flags_and_counts_may_be_implicit():
    assert flagged(CountingArray(5, -2)).numpy().tolist() == [0, 1, 3, 4]
    assert offsets_from(ConstantArray(3, 4))[0].numpy().tolist() == [0, 3, 6, 9, 12]


@pytest.mark.parametrize(("last", "type"), [(2**18 - 1, tack.i32), (2**18, tack.i64)])
def test_offsets_widen_just_when_they_must(last, type):
    counts = np.append(np.full(2**13 - 1, 2**18), last).astype(np.int32)
    offsets, total = offsets_from(tack.array(counts))
    assert (offsets.dtype, total) == (type, counts.sum(dtype=np.int64))
    np.testing.assert_array_equal(offsets.numpy()[1:], np.cumsum(counts, dtype=np.int64))
