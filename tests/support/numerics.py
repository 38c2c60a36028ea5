"""Comparing what Tack's arrays and NumPy's give for the same expression."""

import numpy as np
import pytest

import tack
from support.engines import DEVICE
from support.strides import random_view

needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2.1", reason="the oracle is NumPy 2.1's rules")


def rounds(count):
    """Fewer on PoCL, where each new form of a kernel takes long to compile."""
    return range(max(count // 16, 1) if DEVICE == "opencl" else count)


def some(cases):
    """Every third on PoCL, likewise."""
    return cases[::3] if DEVICE == "opencl" else cases


def outcome(action, *arguments):
    """The result, or the kind of error. NumPy has subclasses of its own for some."""
    try:
        with np.errstate(all="ignore"):
            return action(*arguments)
    except (OverflowError, IndexError, TypeError, ValueError) as error:
        kinds = (OverflowError, IndexError, TypeError, ValueError)
        return next(kind for kind in kinds if isinstance(error, kind))


def assert_same(found, expected, note="", rtol=0):
    """In values, shape and type; or in the kind of error."""
    if isinstance(expected, type) or isinstance(found, type):
        assert found is expected, note
        return
    assert isinstance(found, tack.Array), note
    found, expected = found.numpy(), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
    if rtol:
        np.testing.assert_allclose(found, expected, rtol, err_msg=str(note))
    else:
        np.testing.assert_array_equal(found, expected, err_msg=str(note))


def twins(values, dtype=None):
    return values.copy(), tack.array(values, dtype)


def scattered(dice, shape, dtype=np.int32):
    """Small whole numbers with repeats, whose sums are exact in any order."""
    return np.random.default_rng(dice.getrandbits(32)).integers(-9, 10, shape).astype(dtype)


def twin_views(dice, shape, dtype=np.int32):
    """One random view of a NumPy array and of its twin, and then the two whole arrays."""
    wholes, view = twins(scattered(dice, shape, dtype)), random_view(dice, shape)
    return view(wholes[0]), view(wholes[1]), *wholes
