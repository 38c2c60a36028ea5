"""GPU memory that other APIs and processes can import."""

import weakref
from typing import Any

from cuda.bindings import driver

from tack.backends.cuda.queue import CudaQueue
from tack.runtime.exported import ExportedMemory

_HANDLE_TYPE = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


class ExportableBlock:
    """An allocation of its own, mapped at `address`. An importer's mapping outlives it."""

    def __init__(self, queue: CudaQueue, nbytes: int) -> None:
        self._queue = queue
        wanted, access = driver.CUmemAllocationProp(), driver.CUmemAccessDesc()
        wanted.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        wanted.requestedHandleTypes = _HANDLE_TYPE
        access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (wanted.location, access.location):
            location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            location.id = queue.ordinal
        least = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        granule = queue.call(driver.cuMemGetAllocationGranularity, wanted, least)
        self._size = size = max(-(-nbytes // granule), 1) * granule

        undo: list[tuple[Any, ...]] = []
        try:
            self._handle = queue.call(driver.cuMemCreate, size, wanted, 0)
            undo.append((driver.cuMemRelease, self._handle))
            self.address = int(queue.call(driver.cuMemAddressReserve, size, 0, 0, 0))
            undo.append((driver.cuMemAddressFree, self.address, size))
            queue.call(driver.cuMemMap, self.address, size, 0, self._handle, 0)
            undo.append((driver.cuMemUnmap, self.address, size))
            queue.call(driver.cuMemSetAccess, self.address, size, [access], 1)
        except BaseException:
            queue.dispose(*reversed(undo))
            raise
        weakref.finalize(self, queue.dispose, *reversed(undo)).atexit = False

    def export(self, nbytes: int) -> ExportedMemory:
        """Each call makes a new handle, since importing one can consume it."""
        queue = self._queue
        uuid = bytes(queue.call(driver.cuDeviceGetUuid, queue.device).bytes)
        handle = queue.call(driver.cuMemExportToShareableHandle, self._handle, _HANDLE_TYPE, 0)
        return ExportedMemory("cuda", nbytes, self._size, int(handle), "posix_fd", uuid)
