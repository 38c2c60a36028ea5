"""`array_from_ptr` over host memory, and read-only arrays."""

import ctypes
import gc
import importlib
import weakref

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.toolchains import require_module

import tack


@pytest.fixture(autouse=True)
def on_the_cpu():
    with tack.device("cpu"):
        yield


@tack.kernel
def double(source, target):
    for i in range(source.size):
        target[i] = source[i] * 2


def wrap(host, dtype=None, **options):
    return tack.array_from_ptr(host.ctypes.data, len(host), dtype or host.dtype, **options)


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_a_wrapped_array_is_the_same_memory(scalar):
    host = sample((5, 3), scalar)
    a = wrap(host, tack.vec3(scalar), writable=True)
    host[2] = 1
    assert_holds(a, host)
    a.fill([1, 2, 3])
    del a
    assert host.tolist() == [[1, 2, 3]] * 5


def test_kernels_use_wrapped_memory_even_off_its_alignment():
    source, raw = np.arange(37, dtype=np.float32), np.zeros(4 * 37 + 1, np.uint8)
    target = tack.array_from_ptr(raw.ctypes.data + 1, 37, tack.f32, writable=True)
    double(wrap(source), target)
    np.testing.assert_array_equal(raw[1:].view(np.float32), source * 2)
    assert (target.sum(), target.max()) == (37 * 36, 72)


def test_a_numpy_array_as_the_pointer_is_kept_alive():
    host = np.arange(6.0)
    owner, a = weakref.ref(host), tack.array_from_ptr(host, (2, 2), tack.f64)
    del host
    gc.collect()
    assert owner() is not None
    assert_holds(a, np.arange(4.0).reshape(2, 2))


def test_an_empty_array_may_have_a_null_pointer():
    assert_holds(tack.array_from_ptr(0, (0, 3), tack.i8), np.empty((0, 3), np.int8))


@pytest.mark.parametrize(("start", "scalar"), [(1, tack.i32), (9, tack.i32), (9, tack.u32)])
def test_copyto_between_shifted_views_moves_the_values(start, scalar):
    host = np.arange(210, dtype=np.int32)
    tack.copyto(wrap(host[5:205], writable=True), wrap(host[start : start + 200], scalar))
    assert host[5:205].tolist() == list(range(start, start + 200))


@pytest.mark.parametrize("part", [np.s_[0:8], np.s_[2:10], np.s_[8:0:-1], np.s_[0:16:2]], ids=str)
def test_copyto_from_a_numpy_view_of_the_target(part):
    host = np.arange(16.0)
    expected = host[part].tolist()
    tack.copyto(wrap(host[1:9], writable=True), host[part])
    assert host[1:9].tolist() == expected


def test_copyto_from_a_numpy_view_of_the_components():
    host = np.arange(4.0).reshape(2, 2)
    tack.copyto(tack.soa([wrap(row, writable=True) for row in host]), host)
    assert host.tolist() == [[0, 2], [1, 3]]


READ_ONLY = [
    lambda host: wrap(host),
    lambda host: wrap(host).reshape(2, -1),
    lambda host: tack.soa(wrap(host[:2], writable=True), wrap(host[2:])),
    lambda host: tack.soa(wrap(host[:2]), wrap(host[2:])).reshape(1, 2),
]


@pytest.mark.parametrize("view", READ_ONLY)
def test_a_read_only_array_refuses_every_write(view):
    host = np.arange(4, dtype=np.float32)
    a = view(host)
    for write in (a.fill, lambda x: tack.copyto(a, x), lambda x: tack.copyto(a, tack.ones_like(a))):
        with pytest.raises(RuntimeError, match="read-only"):
            write(1)
    with pytest.raises(ValueError, match=r"writes to 'target.*', which is read-only"):
        double(tack.ones_like(a).reshape(-1), a.reshape(-1))
    assert host.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("view", READ_ONLY)
def test_a_read_only_array_can_be_read_and_its_copies_written(view):
    host = np.arange(4, dtype=np.float32)
    a = view(host)
    for duplicate in (a.copy(), a.astype(tack.f32), tack.array(a), tack.empty_like(a)):
        double(a.reshape(-1), duplicate.reshape(-1))
        assert_holds(duplicate, a.numpy() * 2)
    assert (a.sum(), a.min(), a.max()) == (6, 0, 3)


@pytest.mark.parametrize(
    ("pointer", "shape", "error", "message"),
    [
        ("0x1000", 2, TypeError, "integer address, not str"),
        (4096.0, 2, TypeError, "integer address, not float"),
        (None, 2, TypeError, "integer address, not NoneType"),
        (True, 2, TypeError, "integer address, not bool"),
        (np.float32(4096), 2, TypeError, "integer address, not float32"),
        (np.True_, 2, TypeError, "integer address, not bool"),
        (ctypes.c_void_p(), 2, ValueError, "not an address"),
        (0, 2, ValueError, "not an address"),
        (-8, 2, ValueError, "not an address"),
        (np.zeros(2), -1, ValueError, "negative extent"),
        (np.zeros(2), 3, ValueError, "hold 24 bytes"),
        (np.zeros(4)[::2], 2, ValueError, "C-contiguous"),
        (np.frombuffer(bytes(16)), 2, ValueError, "read-only"),
    ],
)
def test_array_from_ptr_refuses(pointer, shape, error, message):
    with pytest.raises(error, match=message):
        tack.array_from_ptr(pointer, shape, tack.f64, writable=True)


class Handle:
    def __init__(self, address):
        self.address = address

    def __int__(self):
        return self.address


def cuda_pointer(address):
    require_module("cuda")
    return importlib.import_module("cuda.bindings.driver").CUdeviceptr(address)


@pytest.mark.parametrize("pointer_to", [np.uint64, ctypes.c_void_p, Handle, cuda_pointer])
def test_a_pointer_may_be_another_librarys_handle(pointer_to):
    host = np.array([3.0, 5.0])
    pointer = pointer_to(host.ctypes.data)
    assert tack.memory_space(pointer) == "cpu"
    assert_holds(tack.array_from_ptr(pointer, 2, tack.f64), host)


def test_the_cpu_finds_every_address_in_host_memory():
    host = np.zeros(1)
    assert tack.memory_space(host.ctypes.data) == "cpu"
    with pytest.raises(TypeError, match="integer"):
        tack.memory_space("here")
