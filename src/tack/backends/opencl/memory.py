"""Buffers and textures in OpenCL's memory objects."""

import threading
import weakref
from typing import Any

import numpy as np
import pyopencl as cl

from tack.backends.gpu import GpuBuffer
from tack.backends.opencl.driver import checked
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.pool import BlockPool

TEXEL_FORMAT = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)

_STAGED_BYTES = 2**20  # A larger upload would rather wait for the queue than be copied twice.
_ALIGNMENT = 128  # Of the addresses, and the longest pattern that OpenCL fills with.


class Region:
    """A memory object, with an address that stands in for the one that OpenCL keeps to itself.

    Tack compares addresses to learn whether two arrays overlap. No kernel sees these.
    """

    def __init__(self, memory: Any, address: int, parent: "Region | None") -> None:
        self.memory, self.address, self._parent = memory, address, parent


class AddressSpace:
    """Gives each memory object of a context the same region for as long as Tack uses it."""

    def __init__(self) -> None:
        self._regions: weakref.WeakValueDictionary[int, Region] = weakref.WeakValueDictionary()
        self._end = _ALIGNMENT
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
        address = self._end
        self._end += -(-memory.size // _ALIGNMENT) * _ALIGNMENT
        return Region(memory, address, None)


class OpenclBuffer(GpuBuffer):
    fill_widths = (4, 8, 16, 32, 2, 1)

    def __init__(
        self, queue: Any, place: Region | BlockPool[Region], dtype: ScalarType, size: int
    ) -> None:
        super().__init__(dtype, size)
        self._queue = queue
        self._region = place if isinstance(place, Region) else self.borrow(place)
        self.memory, self.address = self._region.memory, self._region.address

    @property
    def exported_address(self) -> int:
        """DLPack carries OpenCL's memory as its `cl_mem` handle."""
        return int(self.memory.int_ptr)

    def _download(self, values: HostArray, start_byte: int) -> None:
        checked(cl.enqueue_copy, self._queue, values, self.memory, src_offset=start_byte)

    def _upload(self, values: HostArray) -> None:
        if self.nbytes > _STAGED_BYTES:
            checked(cl.enqueue_copy, self._queue, self.memory, values)
            return
        # The driver copies the values at once, and keeps its buffer until the queue has read it.
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        staged = checked(cl.Buffer, self._queue.context, flags, hostbuf=values)
        checked(cl.enqueue_copy, self._queue, self.memory, staged, byte_count=self.nbytes)

    def _copy(self, source: "OpenclBuffer", start_byte: int) -> None:
        extent = {"byte_count": source.nbytes, "dst_offset": start_byte}
        checked(cl.enqueue_copy, self._queue, self.memory, source.memory, **extent)

    def _fill(self, unit: bytes) -> None:
        pattern = np.frombuffer(unit, np.uint8)
        checked(cl.enqueue_fill_buffer, self._queue, self.memory, pattern, 0, self.nbytes)

    def synchronize(self) -> None:
        checked(self._queue.finish)


class OpenclTexture:
    """An image. Its `handle` is the number by which a launch finds it."""

    def __init__(self, queue: Any, shape: tuple[int, ...], handle: int) -> None:
        self._queue, self._shape, self.handle = queue, shape, handle
        flags = cl.mem_flags.READ_ONLY
        self.image = checked(cl.create_image, queue.context, flags, TEXEL_FORMAT, shape)

    def upload(self, buffer: DeviceBuffer) -> None:
        assert isinstance(buffer, OpenclBuffer)
        extent = {"offset": 0, "origin": (0, 0, 0), "region": self._shape}
        checked(cl.enqueue_copy, self._queue, self.image, buffer.memory, **extent)
        if buffer.is_shared:
            buffer.synchronize()
