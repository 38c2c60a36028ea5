"""Buffers and textures, in memory that the CPU and the GPU share."""

import weakref
from typing import Any

import numpy as np

from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.pool import BlockPool
from tack.backends.metal.command_buffers import CommandBuffers, Resource
from tack.backends.metal.framework import Framework
from tack.runtime.buffers import DeviceBuffer, HostArray

WORD = 4  # On macOS, the offsets and sizes of transfers are multiples of this.
_MOST_STAGED = 256 * 2**20  # Bytes of uploads that may wait in the queue.


def _padded(nbytes: int) -> int:
    return -(-nbytes // WORD) * WORD


class Block(Resource):
    """An MTLBuffer with shared storage: at `address` for kernels, and in `contents` for the CPU."""

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.address = int(native.gpuAddress())
        self.contents = np.frombuffer(native.contents().as_buffer(native.length()), np.uint8)


class Memory:
    """One GPU's allocations. The pool knows each by its address."""

    def __init__(self, framework: Framework, command_buffers: CommandBuffers) -> None:
        self.framework, self.command_buffers = framework, command_buffers
        self.pooled: dict[int, Block] = {}
        self.textures: weakref.WeakValueDictionary[int, MetalTexture]
        self.textures = weakref.WeakValueDictionary()  # By handle.
        self._staged: weakref.WeakSet[Block] = weakref.WeakSet()
        self._staged_bytes = 0
        self._largest = framework.device.maxBufferLength()
        self.pool = BlockPool(
            self._allocate_pooled,
            self.pooled.__delitem__,
            wait=command_buffers.synchronize,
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
                self.command_buffers.synchronize()  # Queued work holds on to what has been dropped.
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
    """Transfers may touch `extent` bytes: in a block of our own, they run on into its padding."""

    queue: Any  # A `MetalQueue`.

    def place(self, block: int) -> None:
        self.block: Block = self.queue.memory.pooled[block]
        self.address, self.extent = block, _padded(self.nbytes)

    def wrap(self, block: Block) -> None:
        """Use another library's memory."""
        self.block, self.address, self.extent = block, block.address, self.nbytes
        self.is_shared = True

    @property
    def exported_address(self) -> int:
        return int(self.block.contents.ctypes.data)

    def leave_pool(self) -> None:
        """Whoever has the MTLBuffer may retain it for ever, so no other array may get it."""
        if self.end_loan():
            del self.queue.memory.pooled[self.address]


class MetalTexture(Resource):
    """Its `handle` is what an argument buffer holds for it."""

    def __init__(self, queue: Any, shape: tuple[int, ...]) -> None:
        memory: Memory = queue.memory
        self._command_buffers, self._shape = memory.command_buffers, shape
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
        with self._command_buffers.submit("a texture's upload", (buffer.block, self)) as encoder:
            encoder.copyFromBuffer_sourceOffset_sourceBytesPerRow_sourceBytesPerImage_sourceSize_toTexture_destinationSlice_destinationLevel_destinationOrigin_(
                *source, self.native, 0, 0, (0, 0, 0)
            )
