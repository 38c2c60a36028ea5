"""Views on the host: slicing, transposing, reshaping and assignment, with NumPy as the oracle."""

import copy
import gc
import operator
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engines import DEVICE
from support.strides import (
    numbered,
    outcome,
    random_index,
    random_shape,
    random_view,
    wrong_index,
)

import tack
from tack.lang.creation import broadcast_to

pytestmark = pytest.mark.usefixtures("device")

KINDS = [((), "aos"), ((2,), "aos"), ((2,), "soa")]


def rounds(count):
    """For assignments and copies. A GPU compiles a kernel for each kind of strides."""
    return range(count if DEVICE == "cpu" else count // 30)


def pair(shape, element_shape=(), layout="aos"):
    values = numbered(shape + element_shape)
    dtype = tack.vec(*element_shape, tack.i32) if element_shape else tack.i32
    return values, tack.array(values, dtype, layout=layout)


def assert_same(array, expected):
    assert_array_equal(array.numpy(), expected, strict=True)


@pytest.mark.parametrize(("element_shape", "layout"), KINDS)
def test_views_have_numpys_elements(element_shape, layout):
    dice = random.Random(1)
    for _ in range(200):
        shape = random_shape(dice)
        (values, array), view = pair(shape, element_shape, layout), random_view(dice, shape)
        assert_same(view(array), view(values))
        assert view(array).layout == layout
        if view(array).size:
            index = tuple(dice.randrange(-n, n) for n in view(array).shape)
            assert_array_equal(view(array)[index], view(values)[index])


def test_wrong_indices_raise_numpys_errors():
    dice = random.Random(2)
    for _ in range(300):
        values, array = pair(shape := random_shape(dice))
        index = wrong_index(dice, shape)
        if isinstance(expected := outcome(operator.getitem, values, index), type):
            assert outcome(operator.getitem, array, index) is expected, index
            assert outcome(operator.setitem, array, index, 0) is expected, index


@pytest.mark.parametrize(
    "axes", [(), (None,), (1, 0, 2), ((-1, 0, 1),), (0, 1), (0, 0, 1), (0, 1, 3), (0, 1, 2.0)]
)
def test_transpose_takes_numpys_arguments(axes):
    values, array = pair((2, 3, 4))
    if isinstance(expected := outcome(values.transpose, *axes), type):
        assert outcome(array.transpose, *axes) is expected
    else:
        assert_same(array.transpose(*axes), expected)


def test_reshape_copies_only_where_numpy_does():
    dice = random.Random(3)
    for _ in rounds(150):
        values, array = pair(shape := dice.choice([(4, 6), (2, 4, 6), (12,)]))
        view, new = random_view(dice, shape), []
        left = view(values).size
        while left > 1:
            new.append(dice.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= new[-1]
        if left:
            expected, found = view(values).reshape(new), view(array).reshape(new)
            assert_same(found, expected)
            assert found._overlaps(array) == np.shares_memory(expected, values)


@pytest.mark.parametrize(("element_shape", "layout"), KINDS)
def test_assignment_is_numpys(element_shape, layout):
    dice = random.Random(4)
    for _ in rounds(60 if element_shape else 250):
        shape = random_shape(dice, 2 if element_shape else 3)
        values, array = pair(shape, element_shape, layout)
        index = random_index(dice, shape)
        whole = index + (slice(None),) * len(element_shape)
        wanted = values[whole].shape[dice.choice((0, 0, 1, 2)) :]
        wanted = tuple(dice.choice((n, n, n, n, n, n, 1, n + 1)) for n in wanted)
        source = -1 - numbered((1,) * (dice.random() < 0.1) + wanted)
        given = dice.choice((np.asarray, tack.array))(source)
        if not values[whole].ndim and source.size != 1:
            continue
        expected = outcome(operator.setitem, values, whole, source)
        assert outcome(operator.setitem, array, index, given) is expected
        assert_same(array, values)


def test_an_overlapping_source_acts_as_if_read_first():
    dice, tried = random.Random(5), 0
    while tried in rounds(120):
        values, array = pair(shape := dice.choice([(9,), (4, 4)]))
        target, source = random_view(dice, shape), random_view(dice, shape)
        if target(values).shape == source(values).shape and target(values).size > 1:
            tried += 1
            target(values)[...] = source(values).copy()
            target(array)[...] = source(array)
            assert_same(array, values)


def test_overlap_is_judged_by_elements():
    dice = random.Random(6)
    values, array = pair(shape := (6, 7))
    for _ in range(300):
        first, second = random_view(dice, shape), random_view(dice, shape)
        expected = not set(first(values).flat).isdisjoint(second(values).flat)
        assert first(array)._overlaps(second(array)) == expected


def test_assigned_numbers_convert_as_numpys_do():
    array = tack.zeros(4, tack.u8)
    array[0], array[-1], array[1:3] = 2.9, True, tack.array([7.5, 8.5])
    assert array.numpy().tolist() == [2, 7, 8, 1]
    with pytest.raises(OverflowError):
        array[0] = 256
    with pytest.raises(ValueError, match="nan"):
        array[0] = float("nan")


@pytest.mark.parametrize(("element_shape", "layout"), KINDS if DEVICE == "cpu" else KINDS[2:])
def test_every_method_sees_the_views_elements(element_shape, layout):
    values, array = pair((5, 6), element_shape, layout)
    expected, view = values[::-2, 1:], array[::-2, 1:]
    for made in (view.copy(), copy.deepcopy(view), pickle.loads(pickle.dumps(view))):
        assert_same(made, expected)
        assert not made._overlaps(array)
    assert_array_equal(np.asarray(view), expected)
    assert_same(view.to_device("cpu"), expected)
    assert_same(view.astype(tack.f32), expected.astype(np.float32))
    flat = expected.reshape(-1, *element_shape)
    assert_same(tack.concat([view, view]), np.concatenate([flat, flat]))
    assert (view.sum(), view.min(), view.max()) == (expected.sum(), expected.min(), expected.max())
    view.fill(3)
    tack.copyto(array[1], array[0].copy())
    expected[...] = 3
    values[1] = values[0]
    assert_same(array, values)


@pytest.mark.parametrize("scalar", [tack.bool, tack.bf16])
def test_views_of_types_that_are_only_stored(scalar):
    array, expected = tack.zeros((3, 5), scalar), np.zeros((3, 5))
    for each in (array, expected):
        each[1, 1:4] = [1, 0, 1]
        each[::-2, 1] = 1
    assert_array_equal(array[::-1, 1:].numpy(), expected[::-1, 1:])
    assert array.T[1, 2] == 1


def test_a_sparse_view_of_a_large_array_is_read():
    values, array = pair((400, 400))
    assert_same(array[::-1, 7], values[::-1, 7])


def test_a_view_keeps_its_parent_alive():
    view = tack.arange(1000)[::-100]
    gc.collect()
    others = [tack.zeros(1000, tack.i32) for _ in range(3)]
    assert view.numpy().tolist() == list(range(1000))[::-100] and others


def test_views_of_a_broadcast_array_are_read_only():
    repeated = broadcast_to(tack.arange(3), (2, 3))
    assert repeated.numpy().tolist() == [[0, 1, 2]] * 2
    for view in (repeated, repeated[0], repeated.T[::2]):
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 1
    with pytest.raises(ValueError, match="broadcast"):
        broadcast_to(repeated, (3, 2))


def test_a_view_has_no_memory_to_export():
    array = tack.zeros((4, 4))
    for view in (array[1:], array.T, array[0]):
        with pytest.raises(BufferError, match="view"):
            view.export_memory()


def test_dlpack_carries_strides_both_ways():
    dice = random.Random(7)
    values, array = pair(shape := (4, 5, 3))
    for _ in range(40):
        view = random_view(dice, shape)
        there = tack.from_dlpack(view(array))
        assert_same(there, view(values))
        assert there._overlaps(tack.from_dlpack(array)) == bool(there.size)
        assert_same(tack.from_dlpack(view(values)), view(values))
        on_host = view(tack.from_dlpack(values))
        assert_array_equal(np.from_dlpack(on_host), view(values), strict=True)


def test_imported_components_may_be_apart():
    values = np.asfortranarray(numbered((4, 3)))
    vectors = tack.from_dlpack(values, dtype=tack.vec3(tack.i32))
    vectors[1] = [7, 8, 9]
    assert values[1].tolist() == [7, 8, 9]
    assert_same(vectors, values)


def test_a_graph_replays_work_on_views():
    values, array = pair((4, 4))
    with tack.Graph() as graph:
        array[1:] = array[:-1]
        array[0, ::2] = [-1, -2]
        array[:, 1].fill(-3)
    assert_same(array, values)
    for _ in range(2):
        graph.launch()
        values[1:], values[0, ::2], values[:, 1] = values[:-1].copy(), [-1, -2], -3
    assert_same(array, values)
