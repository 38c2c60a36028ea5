"""Tack's libraries give for a view what NumPy does, or what they give for a copy of it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack
from tack import algorithms, arrays, communication, dataset

pytestmark = pytest.mark.usefixtures("device")

INNER = np.s_[5:0:-1, 1:7:2]  # No one stride steps through it.


def grid(dtype=np.int32):
    values = np.random.default_rng(1).permutation(56).astype(dtype).reshape(7, 8)
    return values, tack.array(values)


def test_algorithms_read_and_write_views():
    (values, array), (expected, out) = grid(), grid()
    algorithms.inclusive_scan(array[INNER], out[INNER], 15)
    expected[INNER] = values[INNER].cumsum().reshape(5, 3)
    algorithms.copy(out[1:, 0], out[:-1, 0], 6)
    expected[:-1, 0] = expected[1:, 0].copy()
    assert_array_equal(out.numpy(), expected)
    assert_array_equal(algorithms.argsort(array[:, 3]).numpy(), values[:, 3].argsort())


def test_an_implicit_array_over_a_view_is_pickled():
    values, array = grid()
    part = pickle.loads(pickle.dumps(arrays.View(array[INNER], 2, 9)))
    assert_array_equal(part.numpy(), values[INNER].ravel()[2:11])


def test_a_texture_is_made_of_a_view():
    @tack.kernel
    def corners(texture, out):
        for k in range(8):
            out[k] = texture.sample(k % 2, k // 2 % 2, k // 4)

    values, array = grid(np.float32)
    corners(tack.texture3d(array[::-4, ::2], (2, 2, 2)), out := tack.zeros(8))
    assert_array_equal(out.numpy(), values[::-4, ::2].ravel())


def test_blocks_exchange_the_elements_of_views():
    (values, array), blocks = grid(), communication.Blocks([tack.get_default_device()] * 2)
    plan = communication.Plan(blocks, {0: {1: [0, 4]}}, {1: {0: [6, 2]}})
    plan.run({0: array[INNER], 1: array[::-1, 0]})
    values[::-1, 0][[6, 2]] = values[INNER].ravel()[[0, 4]]
    assert_array_equal(array.numpy(), values)


def test_a_field_over_a_view_is_filtered_as_its_copy_is():
    def results(field):
        mesh = dataset.uniform_grid((3, 5, 1))
        mesh.fields["u"] = dataset.Field(dataset.H1(mesh), field)
        joined = dataset.Collection({"a": mesh, "b": mesh}).merged()
        return [each.values.numpy() for each in (joined.fields["u"], dataset.gradients(mesh, "u"))]

    _, array = grid(np.float32)
    for view in (array[INNER], array.reshape(-1)[44::-3]):
        for found, expected in zip(results(view), results(view.copy()), strict=True):
            assert_array_equal(found, expected)
