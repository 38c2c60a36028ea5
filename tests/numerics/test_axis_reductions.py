"""Reductions, running sums and sorting along axes, against NumPy."""

import random
import warnings
from functools import partial

import numpy as np
import pytest
from support.numerics import assert_same, outcome, rounds, scattered, some, twin_views, twins
from support.strides import random_shape

import tack
from tack import algorithms

pytestmark = pytest.mark.usefixtures("device")

NAMES = ("sum", "mean", "min", "max", "any", "all", "argmin", "argmax")


def _compare(name, x, a, **options):
    with warnings.catch_warnings(action="ignore"):  # NumPy's, for the mean of nothing.
        expected = outcome(partial(getattr(np, name), x, **options))
    found = outcome(partial(getattr(np, name), a, **options))
    if isinstance(found, (int, float)):
        assert options["axis"] is None
        np.testing.assert_allclose(found, expected, 1e-6)
    else:
        assert_same(found, expected, (name, x.shape, options))


def test_reductions_of_views_are_numpys():
    dice = random.Random(1)
    for _ in rounds(500):
        x, a, *_ = twin_views(dice, random_shape(dice), "f4")
        pair = tuple(dice.choices(range(-x.ndim, x.ndim), k=2)) if x.ndim else ()
        axis = dice.choice([None, (), pair, pair, *range(-x.ndim, x.ndim + 1)])
        _compare(dice.choice(NAMES), x, a, axis=axis, keepdims=dice.random() < 0.3)


@pytest.mark.parametrize("shape", [(2, 40001), (5003, 3), (70, 130)])
def test_long_axes_with_ties_and_nans(shape):
    values = scattered(random.Random(2), shape, "f4")
    values[-1, -1] = values[1, -1] = np.nan
    for name in NAMES:
        for axis in (0, 1):
            _compare(name, *twins(values), axis=axis)


@pytest.mark.parametrize("dtype", some(["u1", "i8"]))
def test_integers_add_in_64_bits(dtype):
    for name in ("sum", "mean", "min", "argmax"):
        _compare(name, *twins(scattered(random.Random(3), (60, 3), dtype)), axis=0)


def test_a_long_sum_is_accurate_along_either_axis():
    tenths = tack.full((2**19, 2), 0.1)
    for sums in (tenths.sum(axis=0), tenths.reshape(2, -1).sum(axis=1)):
        np.testing.assert_allclose(sums.numpy(), 2**19 * 0.1, 1e-6)


def test_the_axes_of_components_come_last():
    x = scattered(random.Random(4), (5, 3), "f4")
    p = tack.array(x, tack.vec3, layout="soa")
    assert p.sum(axis=0).dtype is p.dtype and p.sum(axis=-1).dtype is tack.f32
    for axis in (0, 1, None):
        _compare("argmax", x, p, axis=axis)


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 4, 5), (2, 70000)])
def test_cumsum_is_numpys(shape):
    x, a = twins(scattered(random.Random(5), shape))
    for axis in (None, 0, -1, 3):
        assert_same(outcome(tack.cumsum, a, axis), outcome(np.cumsum, x, axis), axis)


def test_sorting_puts_nan_last_and_keeps_ties_in_order():
    values = [3, np.nan, 0, -0.0, -np.inf, -np.nan, 0, -2.5, np.inf, 3, -0.0, 1]
    x, a = twins(np.array(values, "f4"))
    assert algorithms.argsort(a).tolist() == np.argsort(x, kind="stable").tolist()
    assert tack.sort(a).numpy().tobytes() == np.sort(x, kind="stable").tobytes()
    for axis in (None, 0, 1, 2):
        expected = outcome(np.sort, x.reshape(3, 4), axis)
        assert_same(outcome(tack.sort, a.reshape(3, 4), axis), expected, axis)
