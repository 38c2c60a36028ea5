"""Buffers and textures in an AMD GPU's memory."""

import ctypes
import weakref
from functools import partial
from typing import Any

from rocm.bindings import hip

from tack.backends.gpu.buffer import GpuBuffer
from tack.backends.gpu.faults import FaultWatch, Mailbox, words_at
from tack.backends.hip.queue import STREAM, Queue
from tack.ir.types import ScalarType, f32
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.faults import RECORD_BYTES

# A wrapped buffer may be pinned or managed, so the runtime works out each copy's direction.
_BY_ADDRESS = hip.hipMemcpyKind.hipMemcpyDefault


class HipBuffer(GpuBuffer):
    fill_widths = (4, 2, 1)

    def __init__(self, queue: Queue, dtype: ScalarType, size: int) -> None:
        super().__init__(dtype, size)
        self._queue = queue

    def _download(self, values: HostArray, start_byte: int) -> None:
        self._transfer(values.ctypes.data, self.address + start_byte, values.nbytes)

    def _upload(self, values: HostArray) -> None:
        self._transfer(self.address, values.ctypes.data, self.nbytes)

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        self._wait()  # hipMemcpy would wait too, but on the stream: see `Queue.synchronize`.
        self._queue.call(hip.hipMemcpy, target, source, nbytes, _BY_ADDRESS)

    def _copy(self, source: DeviceBuffer, start_byte: int) -> None:
        target, nbytes = self.address + start_byte, source.nbytes
        self._queue.call(hip.hipMemcpyAsync, target, source.address, nbytes, _BY_ADDRESS, STREAM)

    def _fill(self, unit: bytes) -> None:
        setter = getattr(hip, f"hipMemsetD{8 * len(unit)}Async")
        value = int.from_bytes(unit, "little", signed=len(unit) == 4)  # Only that takes an `int`.
        self._queue.call(setter, self.address, value, self.nbytes // len(unit), STREAM)

    @property
    def _faults(self) -> FaultWatch:
        return self._queue.faults

    def _wait(self) -> None:
        self._queue.synchronize()


def new_mailbox(queue: Queue, record: HipBuffer) -> Mailbox:
    """The record stays in the GPU's memory, as PCIe has no atomic maximum to pinned memory."""
    mirror = int(queue.call(hip.hipHostMalloc, RECORD_BYTES, 0))
    copy = hip.hipMemcpyAsync, mirror, record.address, RECORD_BYTES, _BY_ADDRESS, STREAM
    return record.as_mailbox(words_at(mirror), partial(queue.call, *copy))


class HipTexture:
    """Linear filtering, unnormalized coordinates, clamped at the edges."""

    def __init__(self, queue: Queue, shape: tuple[int, ...]) -> None:
        self._queue, self._shape = queue, shape
        texel = hip.hipChannelFormatDesc()
        texel.x, texel.f = f32.bits, hip.hipChannelFormatKind.hipChannelFormatKindFloat
        extent = hip.hipExtent()
        extent.width, extent.height, extent.depth = shape
        self._array = queue.call(hip.hipMalloc3DArray, texel, extent, hip.hipArrayDefault)
        free_array = hip.hipFreeArray, self._array

        resource = hip.hipResourceDesc()
        resource.resType = hip.hipResourceType.hipResourceTypeArray
        resource.res.array.array = self._array
        try:
            texture = queue.call(hip.hipCreateTextureObject, resource, _sampling(), None)
        except BaseException:
            queue.dispose(free_array)
            raise
        self.handle = int(texture)
        steps = (hip.hipDestroyTextureObject, texture), free_array
        weakref.finalize(self, queue.dispose, *steps).atexit = False

    def upload(self, buffer: DeviceBuffer) -> None:
        width, height, _ = self._shape
        copy = hip.hipMemcpy3DParms()
        rows, extent = copy.srcPtr, copy.extent  # Views.
        rows.ptr, rows.pitch = buffer.address, width * f32.itemsize
        rows.xsize, rows.ysize = width, height
        extent.width, extent.height, extent.depth = self._shape
        copy.dstArray, copy.kind = self._array, _BY_ADDRESS
        self._queue.call(hip.hipMemcpy3DAsync, copy, STREAM)


def _sampling() -> Any:
    sampling = hip.hipTextureDesc()
    sampling.filterMode = hip.hipTextureFilterMode.hipFilterModeLinear
    # The bindings leave out `addressMode`, the first member.
    address_modes = (ctypes.c_int * 3).from_address(int(sampling))
    address_modes[:] = [hip.hipTextureAddressMode.hipAddressModeClamp] * 3
    return sampling
