"""Overlap, and values at the ends of their types."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack
from tack import algorithms

pytestmark = pytest.mark.usefixtures("device")


def test_an_overlapping_source_is_read_no_further_than_n():
    ids = tack.array([1, 0, 2**31 - 1, 2**31 - 1])
    for call, expected in [(algorithms.copy, [20, 10]), (algorithms.inclusive_scan, [20, 30])]:
        a = tack.array([10, 20, 30, 40])
        call(tack.arrays.Permutation(ids, a), a, 2)
        assert_array_equal(a.numpy(), [*expected, 30, 40])


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        (np.arange(100, dtype=np.int32) + 10**9, None),
        (np.arange(1000) + 1_700_000_000, None),
        (np.array([-3e38, -1e38, 1e38, 3e38], np.float32), None),
        (np.array([0, 1.1e-39, 2.1e-39, 4e-39], np.float32), None),
        (np.array([1, 2], np.float32), (-1e39, 1e39)),
    ],
)
def test_a_histogram_whose_range_is_beyond_f32(values, bounds):
    counts, _ = algorithms.histogram(tack.array(values), 4, bounds)
    assert_array_equal(counts.numpy(), np.histogram(values.astype(np.float64), 4, bounds)[0])


def test_what_no_type_can_hold_is_refused():
    values, offsets = tack.array([1, 2, 3, 4]), tack.array([0, 2, 2, 4])
    with pytest.raises(ValueError, match="too wide or too narrow"):
        algorithms.histogram(tack.array(np.array([-1e308, 1e308])), 4)
    for empty in (np.inf, np.nan, 2**31):
        with pytest.raises(ValueError, match="does not fit the values' type"):
            algorithms.segment_reduce(values, offsets, "min", empty=empty)
    with pytest.raises(TypeError, match="cannot hold the -1"):
        algorithms.segment_ids(offsets, 5, tack.u8)


def test_a_scan_of_negative_zeros_keeps_its_sign_across_tiles():
    x = np.full(3 * 4096 + 5, -0.0, np.float32)
    out = tack.ones(len(x))
    algorithms.inclusive_scan(tack.array(x), out, len(x))
    assert out.numpy().tobytes() == np.cumsum(x).tobytes()
    algorithms.exclusive_scan(tack.array(x), out, len(x))
    assert out.numpy().tobytes() == np.cumsum(np.r_[np.float32(0), x[1:]]).tobytes()
