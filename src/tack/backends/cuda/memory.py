"""Buffers and textures in a GPU's memory."""

import weakref

import numpy as np
from cuda.bindings import driver

from tack.backends.cuda.context import Context
from tack.backends.cuda.exportable import ExportableBlock
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray, QueuedBuffer
from tack.runtime.pool import BlockPool

_STREAM = 0


class CudaBuffer(QueuedBuffer):
    exportable: ExportableBlock | None = None  # Its memory, or else a copy of it.

    def __init__(self, context: Context, address: int, dtype: ScalarType, size: int) -> None:
        super().__init__(dtype, size)
        self._context, self.address = context, address

    def read_range(self, start: int, count: int) -> HostArray:
        values = np.empty(count, self.dtype.numpy_dtype)
        if count:
            source = self.address + start * self.dtype.itemsize
            self._context.call(driver.cuMemcpyDtoH, values.ctypes.data, source, values.nbytes)
        return values

    def write(self, values: HostArray) -> None:
        if self.nbytes:
            values = np.ascontiguousarray(values)
            # This returns once the source has been read, even if it is pinned memory.
            self._context.call(driver.cuMemcpyHtoD, self.address, values.ctypes.data, self.nbytes)
            self._finish_if_shared()

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        if source.nbytes:
            target = self.address + offset * self.dtype.itemsize
            self._context.call(driver.cuMemcpyAsync, target, source.address, source.nbytes, _STREAM)
            if self.is_shared or source.is_shared:
                self.synchronize()

    def fill_bytes(self, pattern: bytes) -> bool:
        setters = {
            4: driver.cuMemsetD32Async,
            2: driver.cuMemsetD16Async,
            1: driver.cuMemsetD8Async,
        }
        for width, setter in setters.items():
            unit = pattern[:width]
            if pattern == unit * (len(pattern) // width) and self.address % width == 0:
                if self.nbytes:
                    value = int.from_bytes(unit, "little")
                    self._context.call(setter, self.address, value, self.nbytes // width, _STREAM)
                    self._finish_if_shared()
                return True
        return False

    def synchronize(self) -> None:
        self._context.synchronize()

    def _finish_if_shared(self) -> None:
        if self.is_shared:
            self.synchronize()


class PooledBuffer(CudaBuffer):
    def __init__(self, context: Context, pool: BlockPool, dtype: ScalarType, size: int) -> None:
        address, block_size = pool.take(size * dtype.itemsize)
        super().__init__(context, address, dtype, size)
        self._pool = pool
        self._give_back = weakref.finalize(self, pool.give_back, address, block_size)
        self._give_back.atexit = False

    def share(self) -> None:
        if self._give_back.alive:
            self._pool.note_shared(self.address)
        super().share()

    def move_to(self, block: ExportableBlock) -> None:
        """For a block that has the contents already. `share` must follow, to tell the views."""
        self.address, self.owner = block.address, block
        self._give_back()


class CudaTexture:
    """Linear filtering, unnormalized coordinates, clamped at the edges."""

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self._context, self._shape = context, shape
        layout = driver.CUDA_ARRAY3D_DESCRIPTOR()
        layout.Width, layout.Height, layout.Depth = shape
        layout.Format, layout.NumChannels = driver.CUarray_format.CU_AD_FORMAT_FLOAT, 1
        self._array = context.call(driver.cuArray3DCreate, layout)

        resource = driver.CUDA_RESOURCE_DESC()
        resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        resource.res.array.hArray = self._array
        sampling = driver.CUDA_TEXTURE_DESC()
        sampling.addressMode = [driver.CUaddress_mode.CU_TR_ADDRESS_MODE_CLAMP] * 3
        sampling.filterMode = driver.CUfilter_mode.CU_TR_FILTER_MODE_LINEAR
        texture = context.call(driver.cuTexObjectCreate, resource, sampling, None)
        self.handle = int(texture)
        steps = (driver.cuTexObjectDestroy, texture), (driver.cuArrayDestroy, self._array)
        weakref.finalize(self, context.dispose, *steps).atexit = False

    def upload(self, buffer: DeviceBuffer) -> None:
        width, height, depth = self._shape
        copy = driver.CUDA_MEMCPY3D()
        copy.srcMemoryType, copy.srcDevice = (
            driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED,
            buffer.address,
        )
        copy.srcPitch, copy.srcHeight = width * buffer.dtype.itemsize, height
        copy.dstMemoryType, copy.dstArray = driver.CUmemorytype.CU_MEMORYTYPE_ARRAY, self._array
        copy.WidthInBytes, copy.Height, copy.Depth = copy.srcPitch, height, depth
        self._context.call(driver.cuMemcpy3DAsync, copy, _STREAM)
        if buffer.is_shared:
            buffer.synchronize()
