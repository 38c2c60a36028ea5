"""Textures in an AMD GPU's memory."""

import ctypes
import weakref
from typing import Any

from rocm.bindings import hip

from tack.backends.hip.queue import BY_ADDRESS, HipQueue
from tack.ir.types import f32
from tack.runtime.buffers import DeviceBuffer


class HipTexture:
    """Linear filtering, unnormalized coordinates, clamped at the edges."""

    def __init__(self, queue: HipQueue, shape: tuple[int, ...]) -> None:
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
        copy.dstArray, copy.kind = self._array, BY_ADDRESS
        self._queue.call(hip.hipMemcpy3DAsync, copy, self._queue.stream_for(self, buffer))


def _sampling() -> Any:
    sampling = hip.hipTextureDesc()
    sampling.filterMode = hip.hipTextureFilterMode.hipFilterModeLinear
    # The bindings leave out `addressMode`, the first member.
    address_modes = (ctypes.c_int * 3).from_address(int(sampling))
    address_modes[:] = [hip.hipTextureAddressMode.hipAddressModeClamp] * 3
    return sampling
