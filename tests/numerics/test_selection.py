"""Indexing with masks and ids, against NumPy."""

import operator
import random

import numpy as np
import pytest
from support.numerics import (
    assert_same,
    needs_numpy_2,
    outcome,
    rounds,
    scattered,
    twin_views,
    twins,
)
from support.strides import random_shape, random_slice

import tack

pytestmark = pytest.mark.usefixtures("device")


def _index(dice, shape):
    """At least one array, among slices, integers, `None` and `...`. Some are wrong."""
    numbers, parts, axis = np.random.default_rng(dice.getrandbits(32)), [], 0
    while axis < len(shape) and (not parts or dice.random() < 0.7):
        n, kind = shape[axis], dice.random()
        if kind < 0.25:
            taken = shape[axis : axis + dice.randint(1, 2)]
            parts.append(numbers.random([k + (dice.random() < 0.05) for k in taken]) < 0.5)
            axis += len(taken) - 1
        elif kind < 0.65:
            size = dice.choice([(3,), (3,), (1,), (2, 1), (0,), (2, 3)])
            parts.append(numbers.integers(-n, max(n, 1) + (dice.random() < 0.1), size))
        else:
            parts.append(random_slice(dice, n) if kind < 0.9 else dice.randint(-1, 1))
        axis += 1
    if not any(isinstance(part, np.ndarray) for part in parts):
        parts.append(np.array(dice.random() < 0.8))
    for extra in (None, ...):
        if dice.random() < 0.2:
            parts.insert(dice.randint(0, len(parts)), extra)
    forms = (tack.array, np.asarray, lambda x: x.tolist() if x.size else x)
    ours = [dice.choice(forms)(x) if isinstance(x, np.ndarray) else x for x in parts]
    return tuple(parts), tuple(ours)


@needs_numpy_2
def test_selection_and_assignment_are_numpys():
    dice = random.Random(1)
    for _ in rounds(300):
        x, a, whole, our_whole = twin_views(dice, random_shape(dice, 3))
        index, ours = _index(dice, x.shape)
        expected, note = outcome(operator.getitem, x, index), (x.shape, index)
        assert_same(outcome(operator.getitem, a, ours), expected, note)
        if not isinstance(expected, type):
            value = scattered(dice, expected.shape[dice.choice([0, 0, 1, 9]) :])
            x[index], a[ours] = value, dice.choice([tack.array, np.asarray])(value)
            assert_same(our_whole, whole, note)


def test_a_bad_index_raises_and_changes_nothing():
    a = tack.arange(4)
    for ids in ([1, 4], tack.array([1, -5]), tack.array([1, 2**64 - 1]), [1.0], [True], "x"):
        with pytest.raises(IndexError):
            a[ids] = 9
    with pytest.raises(ValueError, match="broadcast"):
        a[a > 0] = [1, 2]
    assert a.tolist() == [0, 1, 2, 3]


def test_the_value_and_the_index_are_read_first():
    x, a = twins(np.array([2, 0, 3, 1], "i4"))
    x[x.copy()] = x.copy()[::-1]
    a[a] = a[::-1]
    for each in (x, a):
        each[[0, 0, -1]] += 1
    assert_same(a, x)


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_vectors_are_selected_whole_or_by_a_mask_of_components(layout):
    x = scattered(random.Random(2), (4, 2))
    p = tack.array(x, tack.vec2(tack.i32), layout=layout)
    assert p[[3, 0]].dtype is p.dtype
    for each in (x, p):
        each[[3, 0]] = [7, -8]
        each[each < 0] = 0
    assert_same(p[[3, 2, 1, 0]], x[::-1])


@needs_numpy_2
def test_where_and_nonzero_are_numpys():
    x, a = twins(np.array([[0, 0.5, np.nan], [-0.0, 2, 0]], "f4"))
    assert_same(tack.where(a, a[0], 7), np.where(x, x[0], 7))
    assert_same(tack.where(a > 1, 1, 0), np.where(x > 1, 1, 0))
    for found, expected in zip(tack.where(a), np.nonzero(x), strict=True):
        assert_same(found, expected)
    assert [each.shape for each in tack.nonzero(a[:, :0])] == [(0,), (0,)]
