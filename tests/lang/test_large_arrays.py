"""Arrays so large that all threads fill and copy them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack

COUNT = 2**20 + 4_321


@pytest.fixture(autouse=True)
def _three_threads():
    with tack.device("cpu", num_threads=3):
        yield


@pytest.mark.parametrize(("dtype", "value"), [(tack.f32, -0.5), (tack.vec3(tack.i16), [1, -2, 3])])
def test_a_fill_reaches_every_element(dtype, value):
    filled = tack.full(COUNT, value, dtype).numpy()
    assert_array_equal(filled, np.broadcast_to(value, filled.shape))


def test_uploads_copies_and_joins_keep_every_element():
    host = np.random.default_rng(0).integers(0, 2**31, 2 * COUNT, np.int32)
    whole, strided = tack.array(host), tack.array(host[::-2])
    joined = tack.concat([tack.array(host[:5]), whole.copy(), tack.zeros(0, tack.i32), strided])
    assert_array_equal(joined.numpy(), np.r_[host[:5], host, host[::-2]])
