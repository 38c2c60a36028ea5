"""Checked calls into the Level Zero loader, which passes them on to a driver."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NoReturn

from tack.backends.level_zero import structures as types
from tack.backends.level_zero.structures import Result

_LIBRARY = "libze_loader.so.1"
_MISSING = "level_zero needs its loader: install libze1, which some systems call level-zero"

_HANDLE = _ADDRESS = c_void_p
_HANDLES, _COUNT, _SIZE = POINTER(c_void_p), POINTER(c_uint32), POINTER(c_size_t)
_EVENTS = (_HANDLE, c_uint32, _HANDLES)  # One to signal, and some to wait for.

# All are in version 1.0 of the API.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "zeInit": (c_uint32,),
    "zeDriverGet": (_COUNT, _HANDLES),
    "zeDriverGetProperties": (_HANDLE, POINTER(types.DriverProperties)),
    "zeDeviceGet": (_HANDLE, _COUNT, _HANDLES),
    "zeDeviceGetSubDevices": (_HANDLE, _COUNT, _HANDLES),
    "zeDeviceGetProperties": (_HANDLE, POINTER(types.DeviceProperties)),
    "zeDeviceGetComputeProperties": (_HANDLE, POINTER(types.DeviceComputeProperties)),
    "zeDeviceGetModuleProperties": (_HANDLE, POINTER(types.DeviceModuleProperties)),
    "zeDeviceGetImageProperties": (_HANDLE, POINTER(types.DeviceImageProperties)),
    "zeDeviceGetMemoryProperties": (_HANDLE, _COUNT, POINTER(types.DeviceMemoryProperties)),
    "zeDeviceGetCommandQueueGroupProperties": (
        _HANDLE, _COUNT, POINTER(types.CommandQueueGroupProperties),
    ),
    "zeContextCreate": (_HANDLE, POINTER(types.ContextDesc), _HANDLES),
    "zeContextDestroy": (_HANDLE,),
    "zeCommandListCreateImmediate": (_HANDLE, _HANDLE, POINTER(types.CommandQueueDesc), _HANDLES),
    "zeCommandListDestroy": (_HANDLE,),
    "zeCommandListAppendBarrier": (_HANDLE, *_EVENTS),
    "zeCommandListAppendMemoryCopy": (_HANDLE, _ADDRESS, _ADDRESS, c_size_t, *_EVENTS),
    "zeCommandListAppendMemoryFill": (_HANDLE, _ADDRESS, _ADDRESS, c_size_t, c_size_t, *_EVENTS),
    "zeCommandListAppendImageCopyFromMemory": (_HANDLE, _HANDLE, _ADDRESS, _ADDRESS, *_EVENTS),
    "zeCommandListAppendLaunchKernel": (_HANDLE, _HANDLE, POINTER(types.GroupCount), *_EVENTS),
    "zeEventPoolCreate": (_HANDLE, POINTER(types.EventPoolDesc), c_uint32, _HANDLES, _HANDLES),
    "zeEventPoolDestroy": (_HANDLE,),
    "zeEventCreate": (_HANDLE, POINTER(types.EventDesc), _HANDLES),
    "zeEventDestroy": (_HANDLE,),
    "zeEventHostSynchronize": (_HANDLE, c_uint64),
    "zeEventQueryStatus": (_HANDLE,),
    "zeEventHostReset": (_HANDLE,),
    "zeMemAllocDevice": (
        _HANDLE, POINTER(types.DeviceMemAllocDesc), c_size_t, c_size_t, _HANDLE, _HANDLES,
    ),
    "zeMemAllocHost": (_HANDLE, POINTER(types.HostMemAllocDesc), c_size_t, c_size_t, _HANDLES),
    "zeMemFree": (_HANDLE, _ADDRESS),
    "zeMemGetAllocProperties": (
        _HANDLE, _ADDRESS, POINTER(types.MemoryAllocationProperties), _HANDLES,
    ),
    "zeMemGetAddressRange": (_HANDLE, _ADDRESS, _HANDLES, _SIZE),
    "zeImageGetProperties": (_HANDLE, POINTER(types.ImageDesc), POINTER(types.ImageProperties)),
    "zeImageCreate": (_HANDLE, _HANDLE, POINTER(types.ImageDesc), _HANDLES),
    "zeImageDestroy": (_HANDLE,),
    "zeModuleCreate": (_HANDLE, _HANDLE, POINTER(types.ModuleDesc), _HANDLES, _HANDLES),
    "zeModuleDestroy": (_HANDLE,),
    "zeModuleGetNativeBinary": (_HANDLE, _SIZE, _ADDRESS),
    "zeModuleBuildLogGetString": (_HANDLE, _SIZE, _ADDRESS),
    "zeModuleBuildLogDestroy": (_HANDLE,),
    "zeKernelCreate": (_HANDLE, POINTER(types.KernelDesc), _HANDLES),
    "zeKernelDestroy": (_HANDLE,),
    "zeKernelSetGroupSize": (_HANDLE, c_uint32, c_uint32, c_uint32),
    "zeKernelSetArgumentValue": (_HANDLE, c_uint32, c_size_t, _ADDRESS),
}  # fmt: skip

_NAMES = {result.value: f"ZE_RESULT_{result.name}" for result in Result}
_NO_ROOM: dict[int, str] = {
    Result.ERROR_OUT_OF_DEVICE_MEMORY: "the GPU is out of memory",
    Result.ERROR_OUT_OF_HOST_MEMORY: "the Level Zero driver is out of host memory",
    Result.ERROR_UNSUPPORTED_SIZE: "the GPU cannot allocate so much memory at once",
}


class _Functions:
    """The loader's functions as attributes. Each raises for an error, and gives any other status.

    The library loads with the first of them.
    """

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in SIGNATURES:
            raise AttributeError(name)
        function = open_library(_LIBRARY, _MISSING)[name]
        function.argtypes, function.errcheck = SIGNATURES[name], _check
        setattr(self, name, function)
        return function


ze = _Functions()


@functools.cache
def open_library(name: str, remedy: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise RuntimeError(f"{remedy} ({error})") from error


def _check(status: Any, function: Any, _: Any) -> Any:
    if status > Result.NOT_READY:
        raise_for_status(status, function.__name__)
    return status


def raise_for_status(status: int, function: str) -> NoReturn:
    if status in _NO_ROOM:
        raise MemoryError(_NO_ROOM[status])
    raise RuntimeError(f"{function} reported {_NAMES.get(status, hex(status))}")


def address_of(name: str) -> int:
    return ctypes.cast(open_library(_LIBRARY, _MISSING)[name], c_void_p).value or 0


def create(function: Callable[..., int], *arguments: Any) -> int:
    """The handle or address that a function stores through its last parameter."""
    result = c_void_p()
    function(*arguments, result)
    return result.value or 0


def listed(function: Callable[..., int], element: Any, *arguments: Any) -> list[Any]:
    """The items of a function that gives their count, and fills an array when called again."""
    count = c_uint32()
    function(*arguments, count, None)
    items = (element * count.value)(*[element() for _ in range(count.value)])
    function(*arguments, count, items)
    return list(items[: count.value])


def read_bytes(function: Callable[..., int], handle: int) -> bytes:
    """As `listed`, for a function that gives bytes."""
    size = c_size_t()
    function(handle, size, None)
    data = ctypes.create_string_buffer(size.value)
    function(handle, size, data)
    return data.raw
