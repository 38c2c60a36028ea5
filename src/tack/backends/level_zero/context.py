"""One GPU within one Level Zero context: its queue and its memory."""

import ctypes
import weakref
from functools import partial

from tack.backends.gpu.faults import FaultWatch
from tack.backends.gpu.pool import BlockPool
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.devices import Gpu, fork_guard
from tack.backends.level_zero.loader import create, ze
from tack.backends.level_zero.queue import Queue
from tack.backends.level_zero.staging import Downloader, Uploader
from tack.runtime.locks import compiling

_ALIGNMENT = 256

# Devices made from the same handles can use each other's arrays, so they need the same queue.
_open: weakref.WeakValueDictionary[tuple[int, int], "Context"] = weakref.WeakValueDictionary()


class Context:
    def __init__(self, gpu: Gpu, handle: int | None) -> None:
        queue = self.queue = Queue(gpu, handle)
        self.gpu, self.handle, self.faults = gpu, queue.context, FaultWatch()
        self.identity = object()  # Unlike a handle, it cannot recur after the context's end.
        self.uploader, self.downloader = Uploader(queue), Downloader(queue)
        allocate = partial(_allocate, queue)
        self.pool = BlockPool(allocate, queue.retire, queue.synchronize, gpu.memory_bytes // 4)

    @classmethod
    def open(cls, gpu: Gpu, handle: int | None = None) -> "Context":
        """In another library's context, or else in a new one."""
        with compiling():
            context = _open.get((handle or 0, gpu.handle)) or cls(gpu, handle)
            _open[context.handle, gpu.handle] = context
            return context

    def knows(self, address: int) -> bool:
        return self._allocation(address)[0] != types.MemoryType.UNKNOWN

    def check_addressable(self, address: int) -> None:
        kind, device = self._allocation(address)
        if kind == types.MemoryType.UNKNOWN:
            raise ValueError(
                f"{address:#x} is in ordinary host memory, or in another Level Zero context: "
                "to share a library's memory, make the device with its external_context"
            )
        if kind == types.MemoryType.DEVICE and device not in self.gpu.family:
            raise ValueError(f"{address:#x} is in the memory of another GPU")
        # Intel's driver resolves an address from any context, so nothing else would refuse this.
        base = ctypes.c_void_p()
        ze.zeMemGetAddressRange(self.handle, address, base, ctypes.c_size_t())
        for reference in _open.valuerefs():
            other = reference()
            if other and other.handle != self.handle and other.queue.owns(base.value or 0):
                raise ValueError(f"{address:#x} is in another Level Zero context: pass a copy")

    def _allocation(self, address: int) -> tuple[int, int | None]:
        """The type of memory at an address, and its device."""
        fork_guard.check()
        properties, device = types.MemoryAllocationProperties(), ctypes.c_void_p()
        if address:
            ze.zeMemGetAllocProperties(self.handle, address, properties, device)
        return properties.type, device.value


def _allocate(queue: Queue, size: int) -> int:
    gpu, description = queue.gpu, types.DeviceMemAllocDesc()
    if size > gpu.memory_bytes:  # The driver commits memory only when a command uses it.
        raise MemoryError(f"the GPU has {gpu.memory_bytes:,} bytes of memory, not {size:,}")
    relaxed = types.RelaxedAllocationLimitsExpDesc(
        flags=types.RelaxedAllocationLimitsExpFlag.MAX_SIZE
    )
    if size > gpu.general.maxMemAllocSize:  # Under 4 GiB on most GPUs.
        description.pNext = ctypes.addressof(relaxed)
    address = create(ze.zeMemAllocDevice, queue.context, description, size, _ALIGNMENT, gpu.handle)
    return queue.own(address, ze.zeMemFree, queue.context)
