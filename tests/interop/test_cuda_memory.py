"""Exported and wrapped memory, against CUDA's driver API. Run with `TACK_TEST_DEVICE=cuda`."""

import contextlib
import ctypes
import gc
import mmap
import os

import numpy as np
import pytest
from support.arrays import assert_holds, sample
from support.dlpack import add
from support.engines import DEVICE

import tack

pytestmark = [
    pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs TACK_TEST_DEVICE=cuda"),
    pytest.mark.usefixtures("device"),
]
driver = pytest.importorskip("cuda.bindings.driver")


def call(name, *arguments):
    status, *results = getattr(driver, name)(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, name
    return results[0] if results else None


@contextlib.contextmanager
def imported(exported):
    """Maps the memory at another address, and yields a function that reads it, and that address."""
    assert exported.handle_type == "posix_fd"
    kind = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    handle = call("cuMemImportFromShareableHandle", exported.handle, kind)
    os.close(exported.handle)
    size, access = exported.allocation_size, driver.CUmemAccessDesc()
    access.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.location.id = tack.get_default_device().index
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    address = int(call("cuMemAddressReserve", size, 0, 0, 0))
    call("cuMemMap", address, size, 0, handle, 0)
    call("cuMemSetAccess", address, size, [access], 1)

    def read():
        values = np.empty(exported.size // 4, np.int32)
        call("cuMemcpyDtoH", values.ctypes.data, address, exported.size)
        return values.tolist()

    try:
        yield read, address
    finally:
        call("cuMemUnmap", address, size)
        call("cuMemAddressFree", address, size)
        call("cuMemRelease", handle)


@pytest.mark.parametrize("exportable", [True, False])
def test_an_importer_shares_the_memory_with_every_view(exportable, device):
    a = tack.empty((3, 2), tack.i32, exportable=exportable)
    tack.copyto(a, np.arange(6).reshape(3, 2))
    flat = a.reshape(6)
    start = flat._buffers[0].address
    for _ in range(20):  # Onto the native path, which has the address at hand.
        add(flat, flat, 0)
    exported = a.export_memory()
    assert isinstance(exported, tack.ExportedMemory)
    assert (exported.backend, exported.size) == ("cuda", 24)
    assert exported.device_uuid == call("cuDeviceGetUuid", call("cuDeviceGet", device.index)).bytes
    assert (flat._buffers[0].address == start) == exportable
    with imported(exported) as (read, address), imported(flat.export_memory()) as (read_again, _):
        assert read() == [0, 1, 2, 3, 4, 5]
        add(flat, flat, 10)
        assert read() == read_again() == [10, 11, 12, 13, 14, 15]
        call("cuMemsetD32", address, 9, 2)
        assert a.numpy().tolist() == [[9, 9], [12, 13], [14, 15]]
        del a, flat
        gc.collect()
        assert read() == [9, 9, 12, 13, 14, 15]


def test_memory_that_cannot_move_is_exported_as_a_copy_that_each_call_renews():
    a = tack.arange(3)
    alias = tack.from_dlpack(a)
    with imported(a.export_memory()) as (read, _), imported(alias.export_memory()) as (other, _):
        add(alias, alias, 1)
        assert (a.sum(), read(), other()) == (6, [0, 1, 2], [0, 1, 2])
        os.close(a.export_memory().handle)
        assert read() == [1, 2, 3]


def test_empty_arrays_and_components_export():
    for a in (tack.empty(0, exportable=True), tack.zeros((2, 0))):
        exported = a.export_memory()
        os.close(exported.handle)
        assert exported.size == 0 < exported.allocation_size
    points = tack.empty(2, tack.vec2(tack.i32), exportable=True, layout="soa")
    points.fill([4, 5])
    with imported(points.components[1].export_memory()) as (read, _):
        assert read() == [5, 5]


def test_exportable_memory_is_freed_and_can_run_out(device):
    tack.sync()
    total = driver.cuMemGetInfo()[2]
    for _ in range(12):
        os.close(tack.empty(total // 10, tack.u8, exportable=True).export_memory().handle)
    with pytest.raises(MemoryError, match=f"cannot allocate .* on {device}"):
        tack.empty(2 * total, tack.u8, exportable=True)
    assert tack.ones(3).sum() == 3


@contextlib.contextmanager
def allocation(kind, nbytes):
    tack.sync()  # Makes the context current.
    if kind == "registered":
        host = np.frombuffer(mmap.mmap(-1, nbytes), np.uint8)  # Whole pages of its own.
        call("cuMemHostRegister", host.ctypes.data, nbytes, 0)
        address, free = host.ctypes.data, "cuMemHostUnregister"
    elif kind == "pinned":
        address, free = int(call("cuMemAllocHost", nbytes)), "cuMemFreeHost"
    elif kind == "managed":
        anywhere = driver.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL
        address, free = int(call("cuMemAllocManaged", nbytes, anywhere)), "cuMemFree"
    else:
        address, free = int(call("cuMemAlloc", nbytes)), "cuMemFree"
    try:
        yield address
    finally:
        call(free, address)


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        ("device", "cuda"),
        ("pinned", "cuda_pinned"),
        ("registered", "cuda_pinned"),
        ("managed", "cuda_managed"),
    ],
)
def test_every_operation_works_on_every_kind_of_wrapped_memory(kind, space):
    host = sample(100, tack.i32) // 256
    with allocation(kind, 4096) as start:
        address = start + 12
        assert tack.memory_space(address) == space
        a = tack.array_from_ptr(address, 100, tack.i32, writable=True)
        a.fill(3)
        assert (a.sum(), a[99]) == (300, 3)
        tack.copyto(a, host)
        assert_holds(a.copy(), host)
        tack.copyto(a, tack.array(-host))
        add(a, a, 5)
        if kind != "device":
            assert (ctypes.c_int32 * 100).from_address(address)[:] == (5 - host).tolist()
        assert_holds(tack.from_dlpack(a), 5 - host)
        with imported(a.export_memory()) as (read, _):
            assert read() == (5 - host).tolist()
