"""Where a DLPack tensor's memory is."""

from enum import IntEnum


class DeviceType(IntEnum):
    """The values of `DLDeviceType` that some type of Tack device can address."""

    CPU = 1
    CUDA = 2
    CUDA_HOST = 3  # Pinned.
    OPENCL = 4
    ROCM = 10
    ROCM_HOST = 11
    CUDA_MANAGED = 13
    ONE_API = 14


HOST_TYPES = frozenset({DeviceType.CPU, DeviceType.CUDA_HOST, DeviceType.ROCM_HOST})
