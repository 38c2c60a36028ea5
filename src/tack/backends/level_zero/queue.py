"""One GPU within one Level Zero context: the order of its work, and its memory."""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.queue import GpuQueue, Mailbox, words_at
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.command_list import CommandList
from tack.backends.level_zero.gpus import Gpu, fork_guard
from tack.backends.level_zero.loader import create, raise_for_status, ze
from tack.backends.level_zero.shared_words import CLOSED
from tack.backends.level_zero.staging import Downloader, Uploader, allocate_pinned
from tack.runtime.backend import Marker
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.fault_reports import RECORD_BYTES
from tack.runtime.system.locks import LateModule, compiling

if TYPE_CHECKING:
    from tack.backends.level_zero import launcher
else:
    launcher = LateModule("tack.backends.level_zero.launcher")

_ALIGNMENT = 256
_WIDEST_FILL = 8

# Devices made from the same handles can use each other's arrays, so they need the same queue.
_open: weakref.WeakValueDictionary[tuple[int, int], "LevelZeroQueue"] = (
    weakref.WeakValueDictionary()
)


class LevelZeroQueue(GpuQueue):
    """Nothing that it holds may refer back to it. In a cycle it would wait for the collector, and
    could then outlive the context of another library.
    """

    fork_guard = fork_guard
    fill_widths = (1, 2, 4, _WIDEST_FILL)
    launcher = "tack_level_zero_launch", launcher

    def __init__(self, gpu: Gpu, context: int | None) -> None:
        super().__init__()
        commands = self.list = CommandList(gpu, context)
        self.gpu, self.context, self.record = gpu, commands.context, commands.record
        self.identity = object()  # Unlike a handle, it cannot recur after the context's end.
        self._uploader, self._downloader = Uploader(commands), Downloader(commands)
        allocate = partial(_allocate, commands)
        self.pool = BlockPool(
            allocate, commands.retire, commands.synchronize, gpu.memory_bytes // 4
        )

    @classmethod
    def open(cls, gpu: Gpu, context: int | None = None) -> "LevelZeroQueue":
        """In another library's context, or else in a new one."""
        with compiling():
            queue = _open.get((context or 0, gpu.handle)) or cls(gpu, context)
            _open[queue.context, gpu.handle] = queue
            return queue

    def recover(self, status: int) -> None:
        if status != CLOSED:
            raise_for_status(status, "the launch")
        self.list.open_to_launcher()

    def download(self, values: HostArray, source: DeviceBuffer, start_byte: int) -> None:
        self._downloader.download(values, source.address + start_byte)

    def upload(self, target: DeviceBuffer, values: HostArray) -> None:
        self._uploader.upload(target.address, values)

    def copy(self, target: DeviceBuffer, source: DeviceBuffer, start_byte: int) -> None:
        start = target.address + start_byte
        self.list.append(ze.zeCommandListAppendMemoryCopy, start, source.address, source.nbytes)

    def can_fill(self, target: DeviceBuffer, pattern: bytes) -> bool:
        return self.gpu.max_fill_pattern >= _WIDEST_FILL

    def fill(self, target: DeviceBuffer, unit: bytes) -> None:
        fill = ze.zeCommandListAppendMemoryFill
        self.list.append(fill, target.address, unit, len(unit), target.nbytes)

    def finish(self) -> None:
        self.list.synchronize()

    def mark(self) -> Marker:
        return self.list.marker()

    def new_mailbox(self, allocate: Callable[[], Any]) -> Mailbox:
        record, mirror = allocate(), allocate_pinned(self.list, RECORD_BYTES)
        record.queue = weakref.proxy(self)
        copy = ze.zeCommandListAppendMemoryCopy, mirror, record.address, RECORD_BYTES
        return Mailbox(record, words_at(mirror), partial(self.list.append, *copy))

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
        ze.zeMemGetAddressRange(self.context, address, base, ctypes.c_size_t())
        for reference in _open.valuerefs():
            other = reference()
            if other and other.context != self.context and other.list.owns(base.value or 0):
                raise ValueError(f"{address:#x} is in another Level Zero context: pass a copy")

    def _allocation(self, address: int) -> tuple[int, int | None]:
        """The type of memory at an address, and its device."""
        fork_guard.check()
        properties, device = types.MemoryAllocationProperties(), ctypes.c_void_p()
        if address:
            ze.zeMemGetAllocProperties(self.context, address, properties, device)
        return properties.type, device.value


def _allocate(commands: CommandList, size: int) -> int:
    gpu, description = commands.gpu, types.DeviceMemAllocDesc()
    if size > gpu.memory_bytes:  # The driver commits memory only when a command uses it.
        raise MemoryError(f"the GPU has {gpu.memory_bytes:,} bytes of memory, not {size:,}")
    relaxed = types.RelaxedAllocationLimitsExpDesc(
        flags=types.RelaxedAllocationLimitsExpFlag.MAX_SIZE
    )
    if size > gpu.general.maxMemAllocSize:  # Under 4 GiB on most GPUs.
        description.pNext = ctypes.addressof(relaxed)
    address = create(
        ze.zeMemAllocDevice, commands.context, description, size, _ALIGNMENT, gpu.handle
    )
    return commands.own(address, ze.zeMemFree, commands.context)
