"""Checked driver calls, in a device's primary context."""

import weakref
from typing import Any, NoReturn

from cuda.bindings import driver

from tack.backends.gpu.faults import FaultWatch
from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.records import ContextRecord, context_record

_SUCCESS = driver.CUresult.CUDA_SUCCESS
_IS_USABLE = ContextRecord.IS_USABLE.value

_ABI_VERSION = 12000  # The native launcher calls the driver's functions as CUDA 12.0 has them.
_LEGACY_STREAM = driver.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM

fork_guard = ForkGuard("CUDA")


def call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != _SUCCESS:
        raise_for_status(status, function.__name__)
    return results[0] if len(results) == 1 else results


def raise_for_status(status: int, function: str = "cuLaunchKernel") -> NoReturn:
    fork_guard.check()
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    text = driver.cuGetErrorString(status)[1] or b"unknown error"
    raise RuntimeError(f"{function} reported {driver.CUresult(status).name}: {text.decode()}")


def start_driver() -> None:
    fork_guard.check()
    try:
        call(driver.cuInit, 0)
    except (RuntimeError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise RuntimeError(
            f"CUDA needs an NVIDIA GPU and its driver, and cannot start: {cause}"
        ) from error
    fork_guard.start()


class Context:
    """The primary context, which PyTorch, CuPy and the CUDA runtime use too.

    It stays current after each call. Work goes to the legacy default stream, so it is also
    ordered with what those libraries queue by default.
    """

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.device = ordinal, call(driver.cuDeviceGet, ordinal)
        self._handle = call(driver.cuDevicePrimaryCtxRetain, self.device)
        functions = [
            call(driver.cuGetProcAddress, name, _ABI_VERSION, _LEGACY_STREAM)[0]
            for name in (b"cuCtxSetCurrent", b"cuLaunchKernel")
        ]
        self.record = context_record(int(self._handle), *map(int, functions))
        self.faults = FaultWatch()
        self.enter()

    @property
    def is_usable(self) -> bool:
        return bool(self.record[_IS_USABLE])

    def check_usable(self) -> None:
        if not self.record[_IS_USABLE]:
            fork_guard.check()

    def enter(self) -> None:
        self.check_usable()
        call(driver.cuCtxSetCurrent, self._handle)

    def call(self, function: Any, *arguments: Any) -> Any:
        self.enter()
        return call(function, *arguments)

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, which, self.device))

    def synchronize(self) -> None:
        self.call(driver.cuCtxSynchronize)

    def dispose(self, *steps: tuple[Any, ...]) -> None:
        """Destroy driver objects, each by its function, once queued work has finished.

        Finalizers call this on any thread, so it leaves the current context as it was, and it
        raises nothing: after a fault there is nothing left to free.
        """
        if self.is_usable and driver.cuCtxPushCurrent(self._handle)[0] == _SUCCESS:
            driver.cuCtxSynchronize()
            for function, *arguments in steps:
                function(*arguments)
            driver.cuCtxPopCurrent()


class Event:
    """An event after the work queued so far. Waiting sleeps, and leaves the GIL free."""

    def __init__(self, context: Context) -> None:
        flags = driver.CUevent_flags
        options = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        self._context, self._event = context, context.call(driver.cuEventCreate, options)
        weakref.finalize(self, driver.cuEventDestroy, self._event).atexit = False
        call(driver.cuEventRecord, self._event, 0)

    def wait(self) -> None:
        self._context.call(driver.cuEventSynchronize, self._event)
