"""Vectors and matrices that Python makes."""

import copy
import pickle

import numpy as np
from support.engines import DEVICE
from support.native_path import go_native

import tack

GRAVITY = tack.vec3(0, 0, -9.8)


@tack.struct
class Body:
    position: tack.vec3
    spin: tack.mat2


@tack.device_class
class Scene:
    def __init__(self):
        self.camera = tack.vec3(0.1)


def test_they_hold_what_they_are_given():
    m = np.arange(9).reshape(3, 3)
    for made in (tack.mat3(*range(9)), tack.mat3(*m), tack.mat3(m), tack.mat(*m), tack.mat(m)):
        np.testing.assert_array_equal(made, m, strict=True)
    np.testing.assert_array_equal(tack.mat2(0.5), np.full((2, 2), 0.5), strict=True)
    np.testing.assert_array_equal(tack.mat(*m[:2]), m[:2], strict=True)
    np.testing.assert_array_equal(tack.vec3(m[1]), m[1], strict=True)
    assert tack.vec4(1, 2, 3, 4).w == 4


def test_their_operators_are_numpys():
    a, m = np.array([1, 2, 3]), np.arange(9.0).reshape(3, 3)
    v, rotation = tack.vec3(a), tack.mat3(m)
    made = rotation @ (2 * v + v * 2 - [1, 0, 0]) / 3
    np.testing.assert_array_equal(made, m @ (4 * a - [1, 0, 0]) / 3)
    assert type(made) is type(v)
    assert type(m + v) is np.ndarray
    assert (v == tack.vec3(1, 0, 3)).tolist() == [True, False, True]
    v += 0.5
    for each in (v, copy.deepcopy(v), pickle.loads(pickle.dumps(v))):
        np.testing.assert_array_equal(each * 2, 2 * a + 1)


def test_kernels_take_them_in_their_own_precision(device):
    @tack.kernel
    def gather(out, v, m, scene, body):
        for i in range(len(out)):
            out[i, 0] = (v + 1) - 1  # In f64, the small component would survive.
            out[i, 1] = m @ GRAVITY
            out[i, 2] = scene.camera + body.position * body.spin[1, 0]

    out, body = tack.zeros((2, 3, 3), tack.f32), Body(tack.vec3(1, 2, 3), tack.mat2(1, 2, 4, 8))
    args = out, tack.vec3(1e-9, 0.1, 2), tack.mat3(2), Scene(), body
    (go_native(gather, *args) if DEVICE in ("cpu", "cuda") else gather)(*args)
    v, g, position = np.float32([[1e-9, 0.1, 2], [0, 0, -9.8], [1, 2, 3]])
    expected = [(v + 1) - 1, np.full((3, 3), 2) @ g, np.float32(0.1) + position * 4]
    np.testing.assert_array_equal(out.numpy()[1], expected)


def test_an_f64_kernel_gets_every_digit():
    @tack.func
    def last(v):
        return v.z + GRAVITY.z

    assert last(tack.vec3(0.1)) == 0.1 - 9.8
