"""Buffers and textures, in memory that the CPU and the GPU share."""

import weakref
from typing import Any

import numpy as np

from tack.backends.gpu.buffer import GpuBuffer
from tack.backends.gpu.faults import FaultWatch
from tack.backends.gpu.pool import BlockPool
from tack.backends.metal.framework import Framework
from tack.backends.metal.queue import Queue, Resource
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray

_WORD = 4  # On macOS, the offsets and sizes of transfers are multiples of this.
_MOST_STAGED = 256 * 2**20  # Bytes of uploads that may wait in the queue.


def _padded(nbytes: int) -> int:
    return -(-nbytes // _WORD) * _WORD


class Block(Resource):
    """An MTLBuffer with shared storage: at `address` for kernels, and in `contents` for the CPU."""

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.address = int(native.gpuAddress())
        self.contents = np.frombuffer(native.contents().as_buffer(native.length()), np.uint8)


class Memory:
    """One GPU's allocations. The pool knows each by its address."""

    def __init__(self, framework: Framework, queue: Queue) -> None:
        self.framework, self.queue, self.faults = framework, queue, FaultWatch()
        self.pooled: dict[int, Block] = {}
        self.textures: weakref.WeakValueDictionary[int, MetalTexture]
        self.textures = weakref.WeakValueDictionary()  # By handle.
        self._staged: weakref.WeakSet[Block] = weakref.WeakSet()
        self._staged_bytes = 0
        self._largest = framework.device.maxBufferLength()
        self.pool = BlockPool(
            self._allocate_pooled,
            self.pooled.__delitem__,
            wait=queue.synchronize,
            limit=framework.device.recommendedMaxWorkingSetSize() // 4,
        )

    def allocate(self, nbytes: int) -> Block:
        if nbytes > self._largest:
            raise MemoryError(
                f"{nbytes:,} bytes are more than a Metal buffer holds here: {self._largest:,}"
            )
        options = self.framework.metal.MTLResourceStorageModeShared
        make = self.framework.device.newBufferWithLength_options_
        return Block(self.obtain(make, _padded(nbytes), options))

    def obtain(self, make: Any, *arguments: Any) -> Any:
        """Call a method that gives nil when memory is short."""
        with self.framework.calls():
            if (native := make(*arguments)) is None:
                self.queue.synchronize()  # Queued work holds on to what has been dropped.
                native = make(*arguments)
        if native is None:
            raise MemoryError("the GPU is out of memory")
        return native

    def _allocate_pooled(self, nbytes: int) -> int:
        block = self.allocate(nbytes)
        self.pooled[block.address] = block
        return block.address

    def stage(self, data: HostArray) -> Block | None:
        """A copy for the queue to read later. None if the caller had better wait than use more."""
        self._staged_bytes = data.nbytes + (self._staged_bytes if self._staged else 0)
        if self._staged_bytes > _MOST_STAGED:
            return None
        try:
            block = self.allocate(data.nbytes)
        except MemoryError:
            return None
        block.contents[: data.nbytes] = data
        self._staged.add(block)
        return block


class MetalBuffer(GpuBuffer):
    fill_widths = (1,)

    def __init__(
        self, memory: Memory, dtype: ScalarType, size: int, foreign: Block | None = None
    ) -> None:
        super().__init__(dtype, size)
        self._memory, self._queue = memory, memory.queue
        self.block = foreign or memory.pooled[self.borrow(memory.pool)]
        self.address, self.is_shared = self.block.address, foreign is not None
        # Transfers may run on into the padding of our own blocks.
        self._extent = self.nbytes if foreign else _padded(self.nbytes)

    @property
    def exported_address(self) -> int:
        return int(self.block.contents.ctypes.data)

    def leave_pool(self) -> None:
        """Whoever has the MTLBuffer may retain it for ever, so no other array may get it."""
        if self.end_loan():
            del self._memory.pooled[self.address]

    @property
    def _faults(self) -> FaultWatch:
        return self._memory.faults

    def _wait(self) -> None:
        self._queue.synchronize()

    def _download(self, values: HostArray, start_byte: int) -> None:
        self._wait()
        values.view(np.uint8)[:] = self.block.contents[start_byte : start_byte + values.nbytes]

    def _upload(self, values: HostArray) -> None:
        data = values.reshape(-1).view(np.uint8)
        # Queued work may still use the block, also on behalf of an array that has been dropped.
        if self._queue.is_using(self.block):
            if not self.is_shared and (staged := self._memory.stage(data)) is not None:
                self._transfer(staged, 0, self._extent)
                return
            self._wait()
        self.block.contents[: self.nbytes] = data

    def _copy(self, source: "MetalBuffer", start_byte: int) -> None:
        end = start_byte + source.nbytes
        size = min(source._extent, (self._extent if end == self.nbytes else end) - start_byte)
        if start_byte % _WORD or size % _WORD:
            self._wait()
            self.block.contents[start_byte:end] = source.block.contents[: source.nbytes]
        else:
            self._transfer(source.block, start_byte, size)

    def _transfer(self, source: Block, start_byte: int, size: int) -> None:
        with self._queue.submit("a copy", (source, self.block)) as encoder:
            encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                source.native, 0, self.block.native, start_byte, size
            )

    def fill_bytes(self, pattern: bytes) -> bool:
        # pyobjc describes the value as a signed char, and Metal takes it as an unsigned one.
        return pattern[0] < 128 and not self._extent % _WORD and super().fill_bytes(pattern)

    def _fill(self, unit: bytes) -> None:
        with self._queue.submit("a fill", (self.block,)) as encoder:
            encoder.fillBuffer_range_value_(self.block.native, (0, self._extent), unit[0])


class MetalTexture(Resource):
    """Its `handle` is what an argument buffer holds for it."""

    def __init__(self, memory: Memory, shape: tuple[int, ...]) -> None:
        self._queue, self._shape = memory.queue, shape
        framework, metal = memory.framework, memory.framework.metal
        with framework.calls():
            layout = metal.MTLTextureDescriptor.alloc().init()
            layout.setTextureType_(metal.MTLTextureType3D)
            layout.setPixelFormat_(metal.MTLPixelFormatR32Float)
            layout.setWidth_(shape[0])
            layout.setHeight_(shape[1])
            layout.setDepth_(shape[2])
            layout.setUsage_(metal.MTLTextureUsageShaderRead)
            layout.setStorageMode_(metal.MTLStorageModePrivate)
        super().__init__(memory.obtain(framework.device.newTextureWithDescriptor_, layout))
        self.handle = int(self.native.gpuResourceID()._impl)
        memory.textures[self.handle] = self

    def upload(self, buffer: DeviceBuffer) -> None:
        assert isinstance(buffer, MetalBuffer)
        row = self._shape[0] * buffer.dtype.itemsize
        source = buffer.block.native, 0, row, row * self._shape[1], self._shape
        with self._queue.submit("a texture's upload", (buffer.block, self)) as encoder:
            encoder.copyFromBuffer_sourceOffset_sourceBytesPerRow_sourceBytesPerImage_sourceSize_toTexture_destinationSlice_destinationLevel_destinationOrigin_(
                *source, self.native, 0, 0, (0, 0, 0)
            )
