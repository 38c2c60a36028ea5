"""Buffers and textures in a GPU's memory."""

import weakref

from cuda.bindings import driver

from tack.backends.cuda.exportable import ExportableBlock
from tack.backends.cuda.queue import CudaQueue
from tack.backends.gpu.memory import GpuBuffer
from tack.runtime.buffers import DeviceBuffer


class CudaBuffer(GpuBuffer):
    exportable: ExportableBlock | None = None  # Its memory, or else a copy of it.


class CudaTexture:
    """Linear filtering, unnormalized coordinates, clamped at the edges."""

    def __init__(self, queue: CudaQueue, shape: tuple[int, ...]) -> None:
        self._queue, self._shape = queue, shape
        layout = driver.CUDA_ARRAY3D_DESCRIPTOR()
        layout.Width, layout.Height, layout.Depth = shape
        layout.Format, layout.NumChannels = driver.CUarray_format.CU_AD_FORMAT_FLOAT, 1
        self._array = queue.call(driver.cuArray3DCreate, layout)

        resource = driver.CUDA_RESOURCE_DESC()
        resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        resource.res.array.hArray = self._array
        sampling = driver.CUDA_TEXTURE_DESC()
        sampling.addressMode = [driver.CUaddress_mode.CU_TR_ADDRESS_MODE_CLAMP] * 3
        sampling.filterMode = driver.CUfilter_mode.CU_TR_FILTER_MODE_LINEAR
        texture = queue.call(driver.cuTexObjectCreate, resource, sampling, None)
        self.handle = int(texture)
        steps = (driver.cuTexObjectDestroy, texture), (driver.cuArrayDestroy, self._array)
        weakref.finalize(self, queue.dispose, *steps).atexit = False

    def upload(self, buffer: DeviceBuffer) -> None:
        width, height, depth = self._shape
        copy = driver.CUDA_MEMCPY3D()
        copy.srcMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        copy.srcDevice = buffer.address
        copy.srcPitch, copy.srcHeight = width * buffer.dtype.itemsize, height
        copy.dstMemoryType, copy.dstArray = driver.CUmemorytype.CU_MEMORYTYPE_ARRAY, self._array
        copy.WidthInBytes, copy.Height, copy.Depth = copy.srcPitch, height, depth
        self._queue.call(driver.cuMemcpy3DAsync, copy, self._queue.stream_for(self, buffer))
