"""More elements than an i32 can count."""

import numpy as np
import pytest
from support.arrays import is_a_real_gpu

import tack
from tack.algorithms import count_nonzero, exclusive_scan, gather, histogram, unique
from tack.arrays import CountingArray, Function

pytestmark = pytest.mark.skipif(not is_a_real_gpu(), reason="needs a GPU's speed and 20 GiB")

N = 2**31 + 4099


def test_a_count(device):
    ones = tack.ones(N, tack.u8)
    assert (count_nonzero(ones), count_nonzero(ones, N - 2)) == (N, N - 2)


def test_a_scan(device):
    @tack.kernel
    def mismatches(sums) -> tack.i64:
        count = tack.i64(0)
        for k in range(len(sums)):
            count += sums[k] != 3 * k
        return count

    sums = tack.empty(N + 1, tack.i64)
    assert exclusive_scan(tack.full(N, 3, tack.u8), sums, N, close=True) == 3 * N
    assert mismatches(sums) == 0
    positions = np.array([0, 2**31 - 1, 2**31, N])
    assert gather(sums, tack.array(positions)).numpy().tolist() == (3 * positions).tolist()


def test_runs_and_a_histogram(device):
    @tack.func
    def quarter(k):
        return k >> 30

    keys = Function(quarter, N, tack.i32)
    lengths = unique(keys)[1]
    assert (lengths.dtype, lengths.numpy().tolist()) == (tack.i64, [2**30, 2**30, 4099])
    assert histogram(keys, 3, (0, 3))[0].numpy().tolist() == [2**30, 2**30, 4099]
    assert count_nonzero(CountingArray(N)) == N - 1
