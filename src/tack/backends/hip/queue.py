"""Checked calls of the HIP runtime, and the order of one device's work."""

import ctypes
import os
import weakref
from typing import Any, NoReturn

from rocm.bindings import hip
from rocm.bindings.util.paths import get_library_path

from tack.backends.gpu.faults import FaultWatch
from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.records import ContextRecord, context_record
from tack.backends.hip.messages import readable

# The null stream, so that work is also ordered with what PyTorch and CuPy queue by default.
STREAM = 0

_OLDEST_VERSION = 6 * 10**7  # ROCm 6 renumbered the memory types, and changed the properties.

fork_guard = ForkGuard("HIP")


def call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != hip.hipError_t.hipSuccess:
        raise_for_status(status, function.__name__)
    return results[0] if len(results) == 1 else results


def raise_for_status(status: int, function: str = "hipModuleLaunchKernel") -> NoReturn:
    fork_guard.check()
    hip.hipGetLastError()  # Or PyTorch would find it there, and take it for its own.
    if status == hip.hipError_t.hipErrorOutOfMemory:
        raise MemoryError("the GPU is out of memory")
    error = hip.hipError_t(status)
    raise RuntimeError(f"{function} reported {error.name}: {hip.hipGetErrorString(error)[1]}")


def start_runtime() -> None:
    fork_guard.check()
    try:
        version = call(hip.hipRuntimeGetVersion)
    except RuntimeError as error:
        raise RuntimeError(
            "HIP cannot start: install ROCm 6 or later, and set ROCM_PATH unless it is in "
            f"/opt/rocm ({readable(error)})"
        ) from error
    if version < _OLDEST_VERSION:
        raise RuntimeError(f"HIP {version // 10**7} is too old: install ROCm 6 or later")
    try:
        call(hip.hipInit, 0)
    except RuntimeError as error:
        raise RuntimeError(
            "HIP needs an AMD GPU, the amdgpu driver and the right to open /dev/kfd, "
            f"and cannot start: {error}"
        ) from error
    fork_guard.start()


class Queue:
    """The null stream of one device, which stays the thread's current device after each call."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.faults = ordinal, FaultWatch()
        library = ctypes.CDLL(os.fsdecode(get_library_path("amdhip64")))
        set_device, launch = (
            ctypes.cast(function, ctypes.c_void_p).value or 0
            for function in (library.hipSetDevice, library.hipModuleLaunchKernel)
        )
        self.record = context_record(ordinal, set_device, launch)

    @property
    def is_usable(self) -> bool:
        return bool(self.record[ContextRecord.IS_USABLE])

    def check_usable(self) -> None:
        if not self.is_usable:
            fork_guard.check()

    def call(self, function: Any, *arguments: Any) -> Any:
        self.check_usable()
        call(hip.hipSetDevice, self.ordinal)
        return call(function, *arguments)

    def attribute(self, name: str) -> int:
        which = getattr(hip.hipDeviceAttribute_t, f"hipDeviceAttribute{name}")
        return int(self.call(hip.hipDeviceGetAttribute, which, self.ordinal))

    def synchronize(self) -> None:
        # ROCm 7.1 locks a stream while it waits for it, which stops other threads' launches.
        event = self.call(hip.hipEventCreateWithFlags, hip.hipEventDisableTiming)
        try:
            call(hip.hipEventRecord, event, STREAM)
            call(hip.hipEventSynchronize, event)
        finally:
            hip.hipEventDestroy(event)

    def dispose(self, *steps: tuple[Any, ...]) -> None:
        """Destroy runtime objects, each by its function, once queued work has finished.

        Finalizers call this on any thread, so it leaves the current device as it was, and it
        raises nothing: after a fault there is nothing left to free.
        """
        if not self.is_usable:
            return
        _, current = hip.hipGetDevice()
        try:
            self.synchronize()
            for function, *arguments in steps:
                call(function, *arguments)
        except (RuntimeError, MemoryError):
            pass
        finally:
            hip.hipSetDevice(current)


class Event:
    """An event after the work queued so far. Waiting sleeps, and leaves the GIL free."""

    def __init__(self, queue: Queue) -> None:
        flags = hip.hipEventDisableTiming | hip.hipEventBlockingSync
        self._queue, self._event = queue, queue.call(hip.hipEventCreateWithFlags, flags)
        weakref.finalize(self, _destroy_event, queue, self._event).atexit = False
        call(hip.hipEventRecord, self._event, STREAM)

    def wait(self) -> None:
        self._queue.check_usable()
        call(hip.hipEventSynchronize, self._event)


def _destroy_event(queue: Queue, event: Any) -> None:
    if queue.is_usable:
        hip.hipEventDestroy(event)
