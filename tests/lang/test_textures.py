import gc
import itertools
import math
import re

import numpy as np
import pytest
from support.arrays import ELSEWHERE, sample

import tack
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.lang.array import Texture3D
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("engine")


@tack.kernel
def sample_at(texture, points, out):
    for i in range(len(out)):
        u, v, w = points[i]
        out[i] = texture.sample(u, v, w)


def sampled(texture, points, scalar=tack.f32):
    out = tack.empty(len(points), scalar)
    sample_at(texture, tack.array(points, tack.vec3(scalar)), out)
    return out.numpy()


def trilinear(texels, shape, points):
    """In double precision, as a sum over all texels of tent functions."""
    tents = [
        np.maximum(0, 1 - abs(np.clip(points[:, [axis]], 0, 1) * (n - 1.0) - np.arange(n)))
        for axis, n in enumerate(shape)
    ]
    return np.einsum("zyx,px,py,pz->p", texels.reshape(shape[::-1]).astype(float), *tents)


def tolerance(texels, shape):
    """Texture units keep 8 fractional bits of each of the three weights."""
    is_coarse = backend_of(None).texture_in_hardware(shape)
    return np.ptp(texels) * (3 / 256 if is_coarse else 2e-6)


@pytest.mark.parametrize("shape", [(5, 3, 4), (2, 2, 2), (7, 1, 2), (1, 1, 1)], ids=str)
def test_filtering_is_trilinear_and_clamped(shape):
    texels = sample(math.prod(shape), tack.f32)
    points = np.random.default_rng(1).uniform(-0.3, 1.3, (131, 3)).astype(np.float32)
    points[:2] = [[math.inf, -math.inf, 0.5], [-1e30, 0.25, 1e30]]
    actual = sampled(tack.texture3d(tack.array(texels), shape), points)
    expected = trilinear(texels, shape, points.astype(float))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=tolerance(texels, shape))


def test_texels_lie_exactly_on_the_grid_from_0_to_1_with_x_fastest():
    texels = sample((5, 3, 2), tack.f32)  # Read as (W, H, D), not reversed.
    texture = tack.texture3d(tack.array(texels))
    assert isinstance(texture, Texture3D) and texture.shape == (5, 3, 2)
    points = [(x / 4, y / 2, z) for z, y, x in itertools.product(range(2), range(3), range(5))]
    slack = 1e-3 if backend_of(None).texture_in_hardware(texture.shape) else 0
    np.testing.assert_allclose(sampled(texture, points), texels.reshape(-1), rtol=0, atol=slack)


def test_a_sample_is_f32_even_in_an_f64_kernel():
    texture = tack.texture3d(tack.array([0.1, 0.7]), (2, 1, 1))
    (value,) = sampled(texture, [(1 / 3, 0, 0)], tack.f64)
    assert value == np.float32(value) == pytest.approx(0.3, abs=0.6 / 256)


def test_a_nan_coordinate_counts_as_zero():
    texture = tack.texture3d(tack.arange(1.0, 9.0), (2, 2, 2))
    assert sampled(texture, [(math.nan, 1, 0), (1, math.nan, math.nan)]).tolist() == [3, 2]


def test_software_filtering_keeps_a_texel_exact_beside_an_infinity():
    n = 2**15 + 1  # Wider than texture units go.
    texels = np.ones(n, np.float32)
    texels[1] = math.inf
    assert not backend_of(None).texture_in_hardware((n, 1, 1))
    texture = tack.texture3d(tack.array(texels), (n, 1, 1))
    assert sampled(texture, [(0, 0, 0), (2**-15, 0, 0), (1, 1, 1)]).tolist() == [1, math.inf, 1]


def test_a_texture_is_a_snapshot_until_it_is_updated():
    source = tack.ones((2, 2, 2))
    first = tack.texture3d(source)
    source.fill(2)
    second = tack.texture3d(source)
    source.fill(3)
    del source
    gc.collect()
    assert [sampled(each, [(1, 0, 1)])[0] for each in (first, second)] == [1, 2]
    first.update()
    assert [sampled(each, [(1, 0, 1)])[0] for each in (first, second)] == [3, 2]


def test_textures_pass_through_functions_and_objects():
    @tack.func
    def far_corner(texture):
        return texture.sample(1, 1, 1)

    @tack.device_class
    class Volume:
        def __init__(self, texture):
            self.density = texture

    @tack.kernel
    def difference(volume, other, out):
        for i in range(len(out)):
            out[i] = far_corner(volume.density) - other.sample(0.0, i, 0.0)

    large, small = (tack.texture3d(tack.arange(n**3, dtype=tack.f32), (n, n, n)) for n in (3, 2))
    out = tack.zeros(2)
    difference(Volume(large), small, out)
    assert out.numpy().tolist() == [26, 24]


def test_a_texture_lives_on_the_device_of_its_array():
    texture = tack.texture3d(tack.ones((1, 1, 1), device=ELSEWHERE))
    with pytest.raises(ValueError, match="different devices"):
        sampled(texture, [(0, 0, 0)])
    with ELSEWHERE:
        assert sampled(texture, [(0, 0, 0)]).tolist() == [1]


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("out[i] = texture.sample(0.0, 0.0)", TypeError),
        ("out[i] = texture.sample(0.0, 0.0, 0.0, 0.0)", TypeError),
        ("out[i] = texture.sample([0.0, 0.0, 0.0])", TypeError),
        ("tack.atomic_add(texture, 0, 1.0)", TypeError),
        ("texture[i] = 1.0", TypeError),
        ("out[i] = texture.sample([0.0, 1.0], 0.0, 0.0)", (TypeError, NotImplementedError)),
    ],
)
def test_misuse_in_a_kernel_is_reported_at_the_users_line(statement, error, load):
    module = load(f"""
        @tack.kernel
        def misuse(texture, out):
            for i in range(len(out)):
                {statement}
    """)
    with pytest.raises(error, match=r"^\S*generated_\d+\.py:7: "):
        module.misuse(tack.texture3d(tack.ones((1, 1, 1))), tack.zeros(1))


def test_a_sample_is_not_uniform():
    @tack.kernel
    def waits(texture, out):
        for _ in range(len(out)):
            if texture.sample(0.0, 0.0, 0.0) > 0.0:
                tack.barrier()

    with pytest.raises(ValueError, match="not uniform"):
        waits(tack.texture3d(tack.ones((1, 1, 1))), tack.zeros(256))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: tack.texture3d(np.ones((2, 2, 2), "f4")), TypeError, "Tack array, not ndarray"),
        (lambda: tack.texture3d(tack.ones((2, 2, 2), tack.f64)), ValueError, "array of f32"),
        (lambda: tack.texture3d(tack.ones((2, 2, 2), tack.vec2())), ValueError, "array of f32"),
        (lambda: tack.texture3d(tack.ones(8)), ValueError, "three positive extents"),
        (lambda: tack.texture3d(tack.ones(8), (4, 2)), ValueError, "three positive extents"),
        (lambda: tack.texture3d(tack.ones(8), (2, 2, 3)), ValueError, "the array's 8 elements"),
        (lambda: tack.texture3d(tack.ones(8), (-2, -2, 2)), ValueError, "three positive extents"),
        (lambda: tack.texture3d(tack.ones((2, 0, 2))), ValueError, "three positive extents"),
        (lambda: tack.texture3d(tack.ones((1, 1, 1)), interp="nearest"), ValueError, "'linear'"),
        (lambda: tack.texture3d(tack.ones((1, 1, 1))).sample(0, 0, 0), RuntimeError, "inside a"),
    ],
)
def test_bad_textures_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


class WithTextureUnits(InterpreterBackend):
    """Takes the hardware path as far as the corpus's compilers. Only a GPU can run the result."""

    code_key = "texture units"
    handle = 1

    def texture_in_hardware(self, shape_3d):
        return True

    def create_texture_image(self, shape_3d):
        return self

    def upload(self, buffer):
        pass

    def source(self, plan, *, is_disjoint):
        return emit_source(plan.program, CUDA, is_disjoint=is_disjoint)


def test_the_hardware_path_compiles_to_a_texture_fetch():
    with tack.Device(WithTextureUnits()):
        texture = tack.texture3d(tack.ones((2, 2, 2)))
        source = tack.inspect(sample_at, texture, tack.ones(1, tack.vec3()), tack.ones(1))
    kernel = source.partition("__global__")[2]
    assert kernel.count("tack_sample(") == len(re.findall(r"_out\[", kernel)) > 0
