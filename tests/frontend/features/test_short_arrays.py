"""Short arrays as vectors and matrices, and rows of two axes as matrices."""

import numpy as np
import pytest
from support.engines import DEVICE
from support.native_path import go_native

import tack

pytestmark = pytest.mark.usefixtures("device")


def whole_numbers(*shape):
    """Sums and products of these are exact."""
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float32)


def fastest(kernel, *args):
    return go_native(kernel, *args) if DEVICE in ("cpu", "cuda") else kernel


@tack.device_class
class Scene:
    def __init__(self, camera):
        self.camera = camera


def test_arguments_outer_names_and_attributes():
    p, r, g, c = whole_numbers(20, 3), whole_numbers(3, 3), whole_numbers(3), whole_numbers(4)[1:]
    gravity = tack.array(g)

    @tack.kernel
    def move(out, p, rotation, scene):
        for i in range(len(p)):
            x, y, z = scene.camera
            out[i, 0] = rotation @ (p[i] - scene.camera) + gravity * 2
            out[i, 1] = [z, y + scene.camera.x, x + gravity.dot(p[i])]
            out[i, 2] = rotation.T @ gravity + abs(gravity) + [2 * k for k in gravity]
            out[i, 3] = gravity

    out = tack.zeros((20, 4, 3), tack.f32)
    args = out, tack.array(p), tack.array(r), Scene(tack.array(c))
    fastest(move, *args)(*args)
    result = out.numpy()
    np.testing.assert_array_equal(result[:, 0], (p - c) @ r.T + g * 2)
    np.testing.assert_array_equal(result[:, 1], [[c[2], c[1] + c[0], c[0] + g @ v] for v in p])
    np.testing.assert_array_equal(result[-1, 2:], [r.T @ g + abs(g) + 2 * g, g])


def test_each_length_has_its_own_code_and_a_long_array_is_refused():
    @tack.kernel(parallel=False)
    def square(a) -> float:
        return a.dot(a)

    for n in (3, 16, 3, 1):
        a = whole_numbers(n)
        assert square(a) == a @ a
    with pytest.raises(tack.UnsupportedSyntaxError, match="the array 'a' has no attribute"):
        square(whole_numbers(17))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_rows_of_two_axes_are_matrices(axes):
    @tack.kernel
    def deform(f, wide, solved, total):
        for i in range(len(f)):
            solved[i] = tack.linalg.solve(f[i], wide[i].T)
            wide[i] = wide[i] @ f[i]
            total[0] += f[i]
            f[i] = f[i].T
            first, _ = wide[i]
            first[1] = f[i].trace()

    f, wide = whole_numbers(5, 3, 3) + 30 * np.eye(3, dtype=np.float32), whole_numbers(5, 2, 3)
    arrays = [tack.array(f).transpose(axes), tack.array(wide)]
    arrays += [tack.zeros((5, 3, 2), tack.f32), tack.zeros((1, 3, 3), tack.f32)]
    deform(*arrays)
    f = f.transpose(axes)
    product = wide @ f
    product[:, 0, 1] = np.trace(f, axis1=1, axis2=2)
    np.testing.assert_array_equal(arrays[0].numpy(), f.transpose(0, 2, 1))
    np.testing.assert_array_equal(arrays[1].numpy(), product)
    solved = np.linalg.solve(f, wide.transpose(0, 2, 1))
    np.testing.assert_allclose(arrays[2].numpy(), solved, atol=1e-6)
    np.testing.assert_array_equal(arrays[3].numpy()[0], f.sum(axis=0))


@pytest.mark.parametrize("shape", [(4,), (40,), (3, 3)])
def test_a_forgotten_index_is_refused(shape):
    @tack.kernel
    def double(out, a):
        for i in range(len(out)):
            out[i] = a * 2

    with pytest.raises(tack.UnsupportedSyntaxError, match="index the array"):
        double(whole_numbers(4), whole_numbers(*shape))


def test_a_flat_index_is_refused():
    @tack.kernel
    def double(out, a):
        for i in range(len(out)):
            out[i] = a[i] * 2

    with pytest.raises(tack.UnsupportedSyntaxError, match=r"a\.flat\[k\]"):
        double(whole_numbers(27), whole_numbers(3, 3, 3))


def test_python_passes_a_short_array_to_a_function_that_assigns_it():
    @tack.func
    def doubled(v):
        v = v * 2
        return v

    np.testing.assert_array_equal(doubled(np.array([1.0, 2.0])), [2.0, 4.0])
