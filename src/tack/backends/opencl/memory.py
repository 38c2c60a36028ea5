"""Buffers and textures in OpenCL's memory objects."""

import threading
import weakref
from typing import Any

import numpy as np
import pyopencl as cl

from tack.backends.gpu.memory import GpuBuffer
from tack.backends.opencl.driver import checked, keep_in_forks
from tack.backends.opencl.queue import OpenclQueue
from tack.backends.opencl.shared_words import OFFSET_BITS
from tack.runtime.buffers import DeviceBuffer

TEXEL_FORMAT = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)


class Region:
    """A memory object, with an address that stands in for the one that OpenCL keeps to itself.

    Tack compares addresses to learn whether two arrays overlap. No kernel sees these.
    """

    def __init__(self, memory: Any, address: int, parent: "Region | None") -> None:
        self.memory, self.address, self.parent = memory, address, parent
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
    has_inner_addresses = False  # A kernel takes a memory object, from its start.

    def place(self, block: Region) -> None:
        self._region, self.memory, self.address = block, block.memory, block.address
        self.suits_launchers = block.parent is None  # A sub-buffer's address names its parent.

    @property
    def exported_address(self) -> int:
        """DLPack carries OpenCL's memory as its `cl_mem` handle."""
        return int(self.memory.int_ptr)


class OpenclTexture:
    def __init__(self, commands: OpenclQueue, shape: tuple[int, ...]) -> None:
        self._commands, self._shape = commands, shape
        context, flags = commands.native.context, cl.mem_flags.READ_ONLY
        self.image = checked(cl.create_image, context, flags, TEXEL_FORMAT, shape)
        self.handle = int(self.image.int_ptr)
        keep_in_forks(self)

    def upload(self, buffer: DeviceBuffer) -> None:
        assert isinstance(buffer, OpenclBuffer)
        extent = {"offset": 0, "origin": (0, 0, 0), "region": self._shape}
        self._commands.submit(cl.enqueue_copy, self.image, buffer.memory, **extent)
