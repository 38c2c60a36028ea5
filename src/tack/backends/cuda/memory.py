"""Buffers and textures in a GPU's memory."""

import weakref

from cuda.bindings import driver

from tack.backends.cuda.context import Context
from tack.backends.cuda.exportable import ExportableBlock
from tack.backends.gpu.buffer import GpuBuffer
from tack.backends.gpu.faults import FaultWatch, Mailbox, words_at
from tack.ir.faults import FaultRecord
from tack.ir.types import ScalarType, u32
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.faults import RECORD_BYTES

_STREAM = 0


class CudaBuffer(GpuBuffer):
    fill_widths = (4, 2, 1)
    exportable: ExportableBlock | None = None  # Its memory, or else a copy of it.

    def __init__(self, context: Context, address: int, dtype: ScalarType, size: int) -> None:
        super().__init__(dtype, size)
        self._context, self.address = context, address

    def _download(self, values: HostArray, start_byte: int) -> None:
        source = self.address + start_byte
        self._context.call(driver.cuMemcpyDtoH, values.ctypes.data, source, values.nbytes)

    def _upload(self, values: HostArray) -> None:
        # This returns once the source has been read, even if it is pinned memory.
        self._context.call(driver.cuMemcpyHtoD, self.address, values.ctypes.data, self.nbytes)

    def _copy(self, source: DeviceBuffer, start_byte: int) -> None:
        target = self.address + start_byte
        self._context.call(driver.cuMemcpyAsync, target, source.address, source.nbytes, _STREAM)

    def _fill(self, unit: bytes) -> None:
        setter = getattr(driver, f"cuMemsetD{8 * len(unit)}Async")
        value = int.from_bytes(unit, "little")
        self._context.call(setter, self.address, value, self.nbytes // len(unit), _STREAM)

    @property
    def _faults(self) -> FaultWatch:
        return self._context.faults

    def _wait(self) -> None:
        self._context.synchronize()

    def move_to(self, block: ExportableBlock) -> None:
        """For a block that has the contents already. `share` must follow, to tell the views."""
        self.address, self.owner = block.address, block
        self.give_back()


def new_mailbox(context: Context) -> Mailbox:
    """The record is in pinned memory, so a look costs no copy. Only a failed check goes there."""
    flags = driver.CU_MEMHOSTALLOC_DEVICEMAP
    on_host = int(context.call(driver.cuMemHostAlloc, RECORD_BYTES, flags))
    address = int(context.call(driver.cuMemHostGetDevicePointer, on_host, 0))
    return CudaBuffer(context, address, u32, FaultRecord.SIZE).as_mailbox(words_at(on_host))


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
        copy.srcMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        copy.srcDevice = buffer.address
        copy.srcPitch, copy.srcHeight = width * buffer.dtype.itemsize, height
        copy.dstMemoryType, copy.dstArray = driver.CUmemorytype.CU_MEMORYTYPE_ARRAY, self._array
        copy.WidthInBytes, copy.Height, copy.Depth = copy.srcPitch, height, depth
        self._context.call(driver.cuMemcpy3DAsync, copy, _STREAM)
