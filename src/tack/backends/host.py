"""Host memory, for the back ends that compute in it."""

import ctypes
import math
from abc import ABC
from typing import Any

import numpy as np

from tack.ir.types import ScalarType
from tack.runtime.backend import HOST_MEMORY, Backend
from tack.runtime.buffers import HostBuffer
from tack.runtime.dlpack.device_types import HOST_TYPES, DeviceType
from tack.runtime.pointers import as_address


class HostBackend(Backend, ABC):
    supports_unaligned_access = True
    dlpack_device = (DeviceType.CPU.value, 0)

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> HostBuffer:
        return HostBuffer.allocate(dtype, shape)

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        return self.memory_domain == HOST_MEMORY and device_type in HOST_TYPES

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> HostBuffer:
        nbytes = math.prod(shape) * dtype.itemsize
        if isinstance(ptr, np.ndarray):
            if not ptr.flags.c_contiguous or ptr.nbytes < nbytes:
                raise ValueError(f"the NumPy array must be C-contiguous and hold {nbytes:,} bytes")
            raw = np.asarray(ptr).reshape(-1).view(np.uint8)[:nbytes]
        else:
            address = as_address(ptr, may_be_null=not nbytes)
            memory = (ctypes.c_uint8 * nbytes).from_address(address) if nbytes else bytearray()
            raw = np.asarray(memoryview(memory))
        return HostBuffer(dtype, raw.view(dtype.numpy_dtype))
