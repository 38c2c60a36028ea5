"""The constants and structures of `ze_api.h` that Tack uses.

Each has the header's name: `DeviceProperties` is `ze_device_properties_t`, and `MemoryType.HOST`
is `ZE_MEMORY_TYPE_HOST`. The tests find them in the header by that rule.
"""

import ctypes
from ctypes import c_char, c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any, ClassVar


class Result(IntEnum):
    SUCCESS = 0
    NOT_READY = 1
    ERROR_DEVICE_LOST = 0x70000001
    ERROR_OUT_OF_HOST_MEMORY = 0x70000002
    ERROR_OUT_OF_DEVICE_MEMORY = 0x70000003
    ERROR_MODULE_BUILD_FAILURE = 0x70000004
    ERROR_MODULE_LINK_FAILURE = 0x70000005
    ERROR_DEVICE_REQUIRES_RESET = 0x70000006
    ERROR_DEVICE_IN_LOW_POWER_STATE = 0x70000007
    ERROR_INSUFFICIENT_PERMISSIONS = 0x70010000
    ERROR_NOT_AVAILABLE = 0x70010001
    ERROR_DEPENDENCY_UNAVAILABLE = 0x70020000
    ERROR_UNINITIALIZED = 0x78000001
    ERROR_UNSUPPORTED_VERSION = 0x78000002
    ERROR_UNSUPPORTED_FEATURE = 0x78000003
    ERROR_INVALID_ARGUMENT = 0x78000004
    ERROR_INVALID_NULL_HANDLE = 0x78000005
    ERROR_HANDLE_OBJECT_IN_USE = 0x78000006
    ERROR_INVALID_NULL_POINTER = 0x78000007
    ERROR_INVALID_SIZE = 0x78000008
    ERROR_UNSUPPORTED_SIZE = 0x78000009
    ERROR_UNSUPPORTED_ALIGNMENT = 0x7800000A
    ERROR_INVALID_SYNCHRONIZATION_OBJECT = 0x7800000B
    ERROR_INVALID_ENUMERATION = 0x7800000C
    ERROR_UNSUPPORTED_ENUMERATION = 0x7800000D
    ERROR_UNSUPPORTED_IMAGE_FORMAT = 0x7800000E
    ERROR_INVALID_NATIVE_BINARY = 0x7800000F
    ERROR_INVALID_KERNEL_NAME = 0x78000011
    ERROR_INVALID_GROUP_SIZE_DIMENSION = 0x78000013
    ERROR_INVALID_GLOBAL_WIDTH_DIMENSION = 0x78000014
    ERROR_INVALID_KERNEL_ARGUMENT_INDEX = 0x78000015
    ERROR_INVALID_KERNEL_ARGUMENT_SIZE = 0x78000016
    ERROR_INVALID_MODULE_UNLINKED = 0x78000018
    ERROR_OVERLAPPING_REGIONS = 0x7800001A
    ERROR_UNKNOWN = 0x7FFFFFFE


class InitFlag(IntEnum):
    GPU_ONLY = 1


class DeviceType(IntEnum):
    GPU = 1


class DeviceModuleFlag(IntEnum):
    FP64 = 2


class DeviceFpFlag(IntEnum):
    DENORM = 1
    ROUNDED_DIVIDE_SQRT = 64


class CommandQueueGroupPropertyFlag(IntEnum):
    COMPUTE = 1


class CommandQueueMode(IntEnum):
    ASYNCHRONOUS = 2


class EventPoolFlag(IntEnum):
    HOST_VISIBLE = 1


class EventScopeFlag(IntEnum):
    HOST = 4


class MemoryType(IntEnum):
    UNKNOWN = 0
    HOST = 1
    DEVICE = 2
    SHARED = 3


class RelaxedAllocationLimitsExpFlag(IntEnum):
    MAX_SIZE = 1


class ModuleFormat(IntEnum):
    IL_SPIRV = 0
    NATIVE = 1


class ImageType(IntEnum):
    _3D = 4


class ImageFormatLayout(IntEnum):
    _32 = 2


class ImageFormatType(IntEnum):
    FLOAT = 4


class ImageFormatSwizzle(IntEnum):
    R = 0
    _0 = 4
    _1 = 5


class ImageSamplerFilterFlag(IntEnum):
    LINEAR = 2


def _words(names: str) -> list[tuple[str, Any]]:
    """Fields of 32 bits, which enumerations and flags are too."""
    return [(name, c_uint32) for name in names.split()]


class Tagged(ctypes.Structure):
    """A structure that starts with its own type number, and a pointer to an extension."""

    STRUCTURE_TYPE: ClassVar[int]
    _fields_: ClassVar[Any] = (("stype", c_uint32), ("pNext", c_void_p))

    def __init__(self, **fields: Any) -> None:
        super().__init__(stype=self.STRUCTURE_TYPE, **fields)


class DriverProperties(Tagged):
    STRUCTURE_TYPE = 0x1
    _fields_ = (("uuid", c_uint8 * 16), ("driverVersion", c_uint32))


class DeviceProperties(Tagged):
    STRUCTURE_TYPE = 0x3
    _fields_ = (
        *_words("type vendorId deviceId flags subdeviceId coreClockRate"),
        ("maxMemAllocSize", c_uint64),
        *_words("maxHardwareContexts maxCommandQueuePriority numThreadsPerEU"),
        *_words("physicalEUSimdWidth numEUsPerSubslice numSubslicesPerSlice numSlices"),
        ("timerResolution", c_uint64),
        *_words("timestampValidBits kernelTimestampValidBits"),
        ("uuid", c_uint8 * 16),
        ("name", c_char * 256),
    )


class DeviceComputeProperties(Tagged):
    STRUCTURE_TYPE = 0x4
    _fields_ = (
        *_words("maxTotalGroupSize maxGroupSizeX maxGroupSizeY maxGroupSizeZ"),
        *_words("maxGroupCountX maxGroupCountY maxGroupCountZ"),
        *_words("maxSharedLocalMemory numSubGroupSizes"),
        ("subGroupSizes", c_uint32 * 8),
    )


class DeviceModuleProperties(Tagged):
    STRUCTURE_TYPE = 0x5
    _fields_ = (
        *_words("spirvVersionSupported flags fp16flags fp32flags fp64flags"),
        *_words("maxArgumentsSize printfBufferSize"),
        ("nativeKernelSupported", c_uint8 * 16),
    )


class CommandQueueGroupProperties(Tagged):
    STRUCTURE_TYPE = 0x6
    _fields_ = (*_words("flags"), ("maxMemoryFillPatternSize", c_size_t), *_words("numQueues"))


class DeviceMemoryProperties(Tagged):
    STRUCTURE_TYPE = 0x7
    _fields_ = (
        *_words("flags maxClockRate maxBusWidth"),
        ("totalSize", c_uint64),
        ("name", c_char * 256),
    )


class DeviceImageProperties(Tagged):
    STRUCTURE_TYPE = 0xA
    _fields_ = (
        *_words("maxImageDims1D maxImageDims2D maxImageDims3D"),
        ("maxImageBufferSize", c_uint64),
        *_words("maxImageArraySlices maxSamplers maxReadImageArgs maxWriteImageArgs"),
    )


class ContextDesc(Tagged):
    STRUCTURE_TYPE = 0xD
    _fields_ = _words("flags")


class CommandQueueDesc(Tagged):
    STRUCTURE_TYPE = 0xE
    _fields_ = _words("ordinal index flags mode priority")


class EventPoolDesc(Tagged):
    STRUCTURE_TYPE = 0x10
    _fields_ = _words("flags count")


class EventDesc(Tagged):
    STRUCTURE_TYPE = 0x11
    _fields_ = _words("index signal wait")


class ImageFormat(ctypes.Structure):
    _fields_ = _words("layout type x y z w")


class ImageDesc(Tagged):
    STRUCTURE_TYPE = 0x13
    _fields_ = (
        *_words("flags type"),
        ("format", ImageFormat),
        ("width", c_uint64),
        *_words("height depth arraylevels miplevels"),
    )


class ImageProperties(Tagged):
    STRUCTURE_TYPE = 0x14
    _fields_ = _words("samplerFilterFlags")


class DeviceMemAllocDesc(Tagged):
    STRUCTURE_TYPE = 0x15
    _fields_ = _words("flags ordinal")


class HostMemAllocDesc(Tagged):
    STRUCTURE_TYPE = 0x16
    _fields_ = _words("flags")


class MemoryAllocationProperties(Tagged):
    STRUCTURE_TYPE = 0x17
    _fields_ = (*_words("type"), ("id", c_uint64), ("pageSize", c_uint64))


class ModuleDesc(Tagged):
    STRUCTURE_TYPE = 0x1B
    _fields_ = (
        *_words("format"),
        ("inputSize", c_size_t),
        ("pInputModule", c_char_p),
        ("pBuildFlags", c_char_p),
        ("pConstants", c_void_p),
    )


class KernelDesc(Tagged):
    STRUCTURE_TYPE = 0x1D
    _fields_ = (*_words("flags"), ("pKernelName", c_char_p))


class RelaxedAllocationLimitsExpDesc(Tagged):
    STRUCTURE_TYPE = 0x20001
    _fields_ = _words("flags")


class GroupCount(ctypes.Structure):
    _fields_ = _words("groupCountX groupCountY groupCountZ")
