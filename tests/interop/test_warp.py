"""Exchange with NVIDIA Warp, on the device under test."""

import gc
import importlib
import weakref

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.dlpack import add
from support.engines import DEVICE

import tack

if not DEVICE.startswith(("cpu", "cuda")):
    pytest.skip("Warp runs only on the CPU and on CUDA", allow_module_level=True)

wp = pytest.importorskip("warp")
interop = importlib.import_module("tack.interop.warp")
from_warp, to_warp = interop.from_warp, interop.to_warp


@pytest.fixture(autouse=True)
def warp_device(device, tmp_path_factory):
    wp.config.kernel_cache_dir = str(tmp_path_factory.getbasetemp() / "warp")
    with wp.ScopedDevice(str(device)):
        yield


@wp.kernel
def transform(points: wp.array(dtype=wp.vec3), matrices: wp.array(dtype=wp.mat33)):
    i = wp.tid()
    points[i] = matrices[i] * points[i]


@wp.struct
class Particle:
    mass: float


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_every_type_and_shape_goes_both_ways(scalar, device):
    component = getattr(wp, scalar.numpy_dtype.name)
    for ours, theirs, inner in [
        (scalar, component, ()),
        (tack.vec(1, scalar), wp.types.vector(1, component), (1,)),
        (tack.vec(5, scalar), wp.types.vector(5, component), (5,)),
        (tack.mat(2, 3, scalar), wp.types.matrix((2, 3), component), (2, 3)),
    ]:
        for shape in [(0,), (1,), (3, 2), (2, 1, 3, 2)]:
            host = sample(shape + inner, scalar)
            lent = to_warp(tack.array(host, ours))
            assert (lent.shape, str(lent.device)) == (shape, str(device))
            assert wp.types.types_equal(lent.dtype, theirs)
            np.testing.assert_array_equal(lent.numpy(), host, strict=True)
            borrowed = from_warp(wp.array(host, dtype=theirs, shape=shape))
            assert (borrowed.shape, borrowed.dtype, borrowed.device) == (shape, ours, device)
            assert_holds(borrowed, host)


def test_the_types_that_warp_has_names_for_come_back_as_those():
    named = [wp.vec2, wp.vec3, wp.vec4d, wp.mat22, wp.mat33, wp.mat44d]
    named += [getattr(wp, f"vec3{suffix}") for suffix in "b ub s us i ui l ul".split()]
    assert [to_warp(from_warp(wp.zeros(2, each))).dtype for each in named] == named


def test_kernels_of_both_work_on_the_same_memory():
    host, factors = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(36).reshape(4, 3, 3)
    points, matrices = wp.array(host, dtype=wp.vec3), tack.array(factors, tack.mat3())
    shared = from_warp(points)
    add(shared, shared, 1.0)
    wp.launch(transform, dim=4, inputs=[points, to_warp(matrices)])
    wp.synchronize()
    np.testing.assert_array_equal(shared.numpy(), np.einsum("nij,nj->ni", factors, host + 1))


def test_quaternions_and_transforms_are_vectors():
    assert from_warp(wp.zeros(2, wp.quat)).dtype is tack.vec4()
    assert from_warp(wp.zeros(2, wp.transformd)).dtype is tack.vec(7, tack.f64)


def test_an_array_with_no_dimensions_gets_one():
    assert to_warp(tack.full((), 3)).numpy().tolist() == [3]
    assert to_warp(tack.full((), [1, 2], tack.vec2())).numpy().tolist() == [[1, 2]]


def test_a_warp_array_passes_straight_to_a_kernel():
    x, out = wp.array([1, 2, 3, 4], dtype=wp.int32), wp.zeros(4, wp.int32)
    add(out, x, 5)
    add(out[2:], x[::2], 0)
    assert out.numpy().tolist() == [6, 7, 1, 3]


def test_each_side_keeps_the_others_memory_alive():
    theirs, ours = wp.full(1000, 2.0), tack.full(1000, 3.0)
    sources = [weakref.ref(theirs), weakref.ref(ours._buffers[0])]
    borrowed, lent = from_warp(theirs), to_warp(ours)
    del theirs, ours
    gc.collect()
    assert all(source() is not None for source in sources)
    assert (borrowed.sum(), lent.numpy().sum()) == (2000, 3000)
    del borrowed, lent
    gc.collect()
    assert all(source() is None for source in sources)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: from_warp(np.zeros(2)), TypeError, "warp.array, not ndarray"),
        (lambda: from_warp(wp.zeros(2, Particle)), TypeError, "no struct elements"),
        (lambda: from_warp(wp.zeros(2, wp.types.matrix((13, 2), float))), TypeError, "not 13x2"),
        (lambda: to_warp(np.zeros(2)), TypeError, "Tack array, not ndarray"),
        (lambda: to_warp(tack.zeros((1,) * 5)), ValueError, "at most 4 dimensions"),
        (lambda: to_warp(tack.zeros(2, tack.vec2(), layout="soa")), BufferError, "components"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
