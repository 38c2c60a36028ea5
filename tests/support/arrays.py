"""Data, comparisons and a second memory, for the tests of arrays and devices."""

import numpy as np

import tack
from support.engines import DEVICE
from tack.backends.cpu.backend import CpuBackend
from tack.runtime.buffers import HostBuffer
from tack.runtime.dispatch import backend_of

INTEGERS = (tack.i8, tack.i16, tack.i32, tack.i64, tack.u8, tack.u16, tack.u32, tack.u64)
FLOATS = (tack.f32, tack.f64)
SCALARS = INTEGERS + FLOATS
LAYOUTS = ("aos", "soa")


def sample(shape, scalar, seed=0):
    """Integers from the type's whole range, or floats of both signs."""
    generator = np.random.default_rng(seed)
    if scalar in FLOATS:
        return np.asarray(generator.normal(0, 100, shape), scalar.numpy_dtype)
    limits = np.iinfo(scalar.numpy_dtype)
    return generator.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)


def assert_holds(array, expected):
    """The array downloads with the shape, the dtype and the bits of `expected`."""
    actual, expected = array.numpy(), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


class _KernelFilledBuffer(HostBuffer):
    def fill_bytes(self, pattern):
        return False


class ElsewhereBackend(CpuBackend):
    """The CPU posing as a small GPU: its own memory, no f64, fills by kernel, short launches."""

    name = label = "elsewhere"
    memory_domain = ("elsewhere",)
    supported_dtypes = frozenset(SCALARS) - {tack.f64}
    supported_atomic_dtypes = frozenset({tack.i32, tack.u32, tack.f32})
    max_iterations = 1000

    def allocate_array(self, dtype, shape, exportable=False):
        return _KernelFilledBuffer.allocate(dtype, shape)


ELSEWHERE = tack.Device(ElsewhereBackend())


def is_a_real_gpu():
    """Whether the device under test is one. An OpenCL device may be the CPU, or a simulator."""
    backend = backend_of(DEVICE)
    if backend.name == "opencl":
        return backend.context.devices[0].type == 4  # CL_DEVICE_TYPE_GPU
    return backend.name != "cpu"
