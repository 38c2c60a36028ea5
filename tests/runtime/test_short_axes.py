"""Code that is specialized to a short axis, such as the 3 of an (n, 3) array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.simd import chosen_lanes, source, widths

import tack


def make_kernel():
    @tack.kernel
    def weigh(x, out):
        for i, k in tack.ndindex(x.shape[0], x.shape[1]):
            out[i, k] = x[i, k] * (k + 1) + x.shape[1]

    return weigh


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("widths", [(3, 3, 4, 1, 40, 3), (40, 3), (1, 2), (9, 8)])
def test_any_sequence_of_shapes_is_right_and_compiles_at_most_twice(widths):
    weigh = make_kernel()
    for rows, width in enumerate(widths, 35):
        x = np.arange(rows * width, dtype=np.int32).reshape(rows, width)
        for _ in range(12):  # Until the native call path has taken over.
            out = tack.zeros(x.shape, tack.i32)
            weigh(tack.array(x), out)
            assert_array_equal(out.numpy(), x * np.arange(1, width + 1) + width)
    assert weigh._variants.compilations == (1 if widths[0] == 40 else 2)


def test_rows_of_three_move_as_whole_vectors():
    x = np.zeros((100, 3), np.float32)
    text = source(make_kernel(), x, x)
    for access in ("load", "store"):
        assert 3 * chosen_lanes(text) in widths(text, access)


def test_a_float_sum_has_the_same_bits_whichever_shape_came_first(device):
    def total_after(*shapes):
        @tack.kernel
        def total(x) -> float:
            result = 0.0
            for i, k in tack.ndindex(x.shape[0], x.shape[1]):
                result += x[i, k]
            return result

        return [total(tack.array(np.random.default_rng(0).random(s, "f4"))) for s in shapes][-1]

    assert total_after((9001, 3)) == total_after((5, 50), (9001, 3))


def test_a_bound_that_overflows_with_a_short_extent_is_still_refused(device):
    @tack.kernel
    def too_many(x):
        for _ in range(x.shape[1] * 2**62):
            x[0, 0] = 1

    with pytest.raises(ValueError, match="overflows i64"):
        too_many(tack.zeros((50, 4)))
