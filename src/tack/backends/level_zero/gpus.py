"""Finding the GPUs, and what each can do."""

import functools
import operator
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import Any, TypeVar

from tack.backends.gpu.forks import ForkGuard
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.loader import listed, ze

Properties = TypeVar("Properties", bound=types.Tagged)

fork_guard = ForkGuard("Level Zero")

_NO_GPU = (
    "level_zero found no GPU: it needs an Intel one, access to /dev/dri, and the driver "
    "libze-intel-gpu1, which on Debian 12 is part of intel-opencl-icd"
)
_HANDLE_NAMES = ("driver", "device", "context")


class Gpu:
    """A device, or one tile of a device, with the properties that its driver reports."""

    def __init__(self, driver: int, handle: int, ordinal: int, family: set[int]) -> None:
        self.driver, self.handle, self.ordinal = driver, handle, ordinal
        self.family = family  # The whole device and its tiles, which share their memory.
        self.general = _query(ze.zeDeviceGetProperties, handle, types.DeviceProperties())
        self.compute = _query(
            ze.zeDeviceGetComputeProperties, handle, types.DeviceComputeProperties()
        )
        self.module = _query(ze.zeDeviceGetModuleProperties, handle, types.DeviceModuleProperties())
        self.image = _query(ze.zeDeviceGetImageProperties, handle, types.DeviceImageProperties())
        self.driver_version: int = _query(
            ze.zeDriverGetProperties, driver, types.DriverProperties()
        ).driverVersion
        memories = listed(ze.zeDeviceGetMemoryProperties, types.DeviceMemoryProperties, handle)
        self.memory_bytes: int = sum(memory.totalSize for memory in memories)
        groups = listed(
            ze.zeDeviceGetCommandQueueGroupProperties, types.CommandQueueGroupProperties, handle
        )
        computes = [group.flags & types.CommandQueueGroupPropertyFlag.COMPUTE for group in groups]
        self.compute_group = computes.index(types.CommandQueueGroupPropertyFlag.COMPUTE)
        self.max_fill_pattern: int = groups[self.compute_group].maxMemoryFillPatternSize


def gpu_count() -> int:
    return len(_gpus_by_driver()[_first_driver()])


def numbered_gpu(ordinal: int) -> Gpu:
    driver = _first_driver()
    handle = _gpus_by_driver()[driver][ordinal]
    return Gpu(driver, handle, ordinal, _family(handle))


def external_gpu(handles: object) -> tuple[Gpu, int]:
    """The GPU and the context that another library's handles name."""
    driver, device, context = _parse(handles)
    fork_guard.check()
    if driver not in _gpus_by_driver():
        raise ValueError(f"external_context's driver, {driver:#x}, is no Level Zero GPU driver")
    for ordinal, root in enumerate(_gpus_by_driver()[driver]):
        if device in (family := _family(root)):
            return Gpu(driver, device, ordinal, family), context
    raise ValueError(f"external_context's device, {device:#x}, is not a GPU of its driver")


def _parse(handles: object) -> list[int]:
    if isinstance(handles, (tuple, list)) and len(handles) == len(_HANDLE_NAMES):
        handles = dict(zip(_HANDLE_NAMES, handles, strict=True))
    if not isinstance(handles, Mapping):
        raise ValueError(
            "external_context is a dict with the handles 'driver', 'device' and 'context', "
            f"or those three in a tuple, not {handles!r}"
        )
    return [_handle(name, handles.get(name)) for name in _HANDLE_NAMES]


def _handle(name: str, given: Any) -> int:
    handle: Any = given.value if isinstance(given, c_void_p) else given
    is_integer = hasattr(handle, "__index__") and not isinstance(handle, bool)
    if not is_integer or not 0 < handle < 2**64:
        raise ValueError(f"external_context needs a {name!r} handle, as an address, not {given!r}")
    return operator.index(handle)


def _first_driver() -> int:
    fork_guard.check()
    return next(iter(_gpus_by_driver()))


@functools.cache
def _gpus_by_driver() -> dict[int, list[int]]:
    """A driver of another kind of device is listed too, if some other library has started it."""
    initialize = ze.zeInit  # A missing loader has its own message.
    try:
        initialize(types.InitFlag.GPU_ONLY)
    except RuntimeError as error:
        raise RuntimeError(f"{_NO_GPU} ({error})") from error
    fork_guard.start()
    found = {
        driver: gpus
        for driver in listed(ze.zeDriverGet, c_void_p)
        if (gpus := list(filter(_is_gpu, listed(ze.zeDeviceGet, c_void_p, driver))))
    }
    if not found:
        raise RuntimeError(_NO_GPU)
    return found


def _is_gpu(device: int) -> bool:
    properties = _query(ze.zeDeviceGetProperties, device, types.DeviceProperties())
    return bool(properties.type == types.DeviceType.GPU)


def _family(device: int) -> set[int]:
    return {device}.union(*map(_family, listed(ze.zeDeviceGetSubDevices, c_void_p, device)))


def _query(function: Callable[..., int], handle: int, properties: Properties) -> Properties:
    function(handle, properties)
    return properties
