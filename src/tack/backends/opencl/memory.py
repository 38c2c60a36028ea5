"""Buffers and textures in OpenCL's memory objects."""

import ctypes
import threading
import weakref
from typing import Any

import numpy as np
import pyopencl as cl

from tack.backends.gpu.buffer import GpuBuffer
from tack.backends.gpu.faults import FaultWatch, Mailbox
from tack.backends.gpu.pool import BlockPool
from tack.backends.opencl.commands import Commands
from tack.backends.opencl.driver import checked, function_address, keep_in_forks, status_error
from tack.backends.opencl.records import OFFSET_BITS
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.cpython import keep_forever

TEXEL_FORMAT = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)

_STAGED_BYTES = 2**20  # A larger upload would rather wait for the queue than be copied twice.
_MOST_FILLED = 2**30  # NVIDIA's driver 580 never returns from a fill of over 2^31 single bytes.

# The queue, the buffer, whether to wait, the offset, the size, the target, and three for events.
_POINTER, _SIZE, _UINT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32
_READ_BUFFER = ctypes.CFUNCTYPE(
    ctypes.c_int32, _POINTER, _POINTER, _UINT, _SIZE, _SIZE, _POINTER, _UINT, _POINTER, _POINTER
)


class Region:
    """A memory object, with an address that stands in for the one that OpenCL keeps to itself.

    Tack compares addresses to learn whether two arrays overlap. No kernel sees these.
    """

    def __init__(self, memory: Any, address: int, parent: "Region | None") -> None:
        self.memory, self.address, self._parent = memory, address, parent
        keep_in_forks(self)


class AddressSpace:
    """Gives each memory object of a context one region for as long as Tack uses it."""

    def __init__(self) -> None:
        # By the upper bits of an address. The system commits only the pages in use.
        self.handles = np.zeros(2 ** (63 - OFFSET_BITS), np.uint64)
        self._regions: weakref.WeakValueDictionary[int, Region] = weakref.WeakValueDictionary()
        self._unused, self._vacated = iter(range(1, len(self.handles))), list[int]()
        self._lock = threading.RLock()

    def region_of(self, memory: Any) -> Region:
        with self._lock:
            region = self._regions.get(memory.int_ptr)
            if region is None:
                region = self._regions[memory.int_ptr] = self._place(memory)
            return region

    def _place(self, memory: Any) -> Region:
        # A reference of our own, as the memory's owner may `release` theirs.
        memory = cl.Buffer.from_int_ptr(memory.int_ptr)
        if (whole := memory.associated_memobject) is not None:
            parent = self.region_of(whole)
            return Region(memory, parent.address + memory.offset, parent)
        slot = self._vacated.pop() if self._vacated else next(self._unused, None)
        if slot is None:
            raise MemoryError(f"OpenCL arrays are limited to {len(self.handles) - 1:,} at a time")
        self.handles[slot] = memory.int_ptr
        region = Region(memory, slot << OFFSET_BITS, None)
        weakref.finalize(region, self._vacated.append, slot).atexit = False
        return region


class OpenclBuffer(GpuBuffer):
    fill_widths = (4, 8, 16, 32, 2, 1)

    def __init__(
        self, commands: Commands, place: Region | BlockPool[Region], dtype: ScalarType, size: int
    ) -> None:
        super().__init__(dtype, size)
        self._commands = commands
        self._region = place if isinstance(place, Region) else self.borrow(place)
        self.memory, self.address = self._region.memory, self._region.address

    @property
    def exported_address(self) -> int:
        """DLPack carries OpenCL's memory as its `cl_mem` handle."""
        return int(self.memory.int_ptr)

    def _download(self, values: HostArray, start_byte: int) -> None:
        self._commands.submit(cl.enqueue_copy, values, self.memory, src_offset=start_byte)

    def _upload(self, values: HostArray) -> None:
        if self.nbytes > _STAGED_BYTES:
            self._commands.submit(cl.enqueue_copy, self.memory, values)
            return
        # The driver copies the values at once, and keeps its buffer until the queue has read it.
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        staged = checked(cl.Buffer, self._commands.queue.context, flags, hostbuf=values)
        self._commands.submit(cl.enqueue_copy, self.memory, staged, byte_count=self.nbytes)

    def _copy(self, source: "OpenclBuffer", start_byte: int) -> None:
        extent = {"byte_count": source.nbytes, "dst_offset": start_byte}
        self._commands.submit(cl.enqueue_copy, self.memory, source.memory, **extent)

    def fill_bytes(self, pattern: bytes) -> bool:
        return self.nbytes <= _MOST_FILLED and super().fill_bytes(pattern)

    def _fill(self, unit: bytes) -> None:
        pattern = np.frombuffer(unit, np.uint8)
        self._commands.submit(cl.enqueue_fill_buffer, self.memory, pattern, 0, self.nbytes)

    @property
    def _faults(self) -> FaultWatch:
        return self._commands.faults

    def _wait(self) -> None:
        self._commands.finish()


def new_mailbox(commands: Commands, record: OpenclBuffer) -> Mailbox:
    """Not through pyopencl, whose event for such a read waits when it is dropped, with the GIL."""
    mirror = np.zeros(record.size, record.dtype.numpy_dtype)
    keep_forever(mirror)  # A read into it may outlast the device.
    read = _READ_BUFFER(function_address("clEnqueueReadBuffer"))
    handles = commands.queue.int_ptr, record.memory.int_ptr
    arguments = *handles, False, 0, mirror.nbytes, mirror.ctypes.data, 0, None, None

    def refresh() -> None:
        if status := checked(read, *arguments):
            raise status_error(status)

    return record.as_mailbox(mirror, refresh)


class OpenclTexture:
    def __init__(self, commands: Commands, shape: tuple[int, ...]) -> None:
        self._commands, self._shape = commands, shape
        context, flags = commands.queue.context, cl.mem_flags.READ_ONLY
        self.image = checked(cl.create_image, context, flags, TEXEL_FORMAT, shape)
        self.handle = int(self.image.int_ptr)
        keep_in_forks(self)

    def upload(self, buffer: DeviceBuffer) -> None:
        assert isinstance(buffer, OpenclBuffer)
        extent = {"offset": 0, "origin": (0, 0, 0), "region": self._shape}
        self._commands.submit(cl.enqueue_copy, self.image, buffer.memory, **extent)
