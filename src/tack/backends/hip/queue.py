"""Checked calls of the HIP runtime, and the order of one device's work."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from rocm.bindings import hip
from rocm.bindings.util.paths import get_library_path

from tack.backends.gpu.borrowing import StreamFunctions
from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.queue import Mailbox, words_at
from tack.backends.gpu.streams import StreamQueue
from tack.backends.hip.hiprtc import readable
from tack.runtime.backend import Marker
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.fault_reports import RECORD_BYTES

# A wrapped buffer may be pinned or managed, so the runtime works out each copy's direction.
BY_ADDRESS = hip.hipMemcpyKind.hipMemcpyDefault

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


class HipQueue(StreamQueue):
    """A stream of one device, which stays the thread's current device after each call.

    Stream 0 is the null stream, whose work is also ordered with what PyTorch and CuPy queue there.
    """

    fork_guard = fork_guard
    recover = staticmethod(raise_for_status)
    stream_functions = StreamFunctions(
        get_current="hipGetDevice",
        is_capturing="hipStreamIsCapturing",
        swap_capture_mode="hipThreadExchangeStreamCaptureMode",
        create_event="hipEventCreateWithFlags",
        record_event="hipEventRecord",
        await_event="hipStreamWaitEvent",
        allocate="hipMalloc",
        free="hipFree",
    )

    def __init__(self, ordinal: int, stream: int) -> None:
        self.ordinal, self.dlpack_stream = ordinal, stream
        self._library = ctypes.CDLL(os.fsdecode(get_library_path("amdhip64")))
        set_device, launch = map(self.address_of, ("hipSetDevice", "hipModuleLaunchKernel"))
        super().__init__(stream, ordinal, set_device, launch)

    def address_of(self, function: str) -> int:
        return ctypes.cast(getattr(self._library, function), ctypes.c_void_p).value or 0

    def enter(self) -> None:
        self.check_usable()
        call(hip.hipSetDevice, self.ordinal)

    def call(self, function: Any, *arguments: Any) -> Any:
        self.enter()
        return call(function, *arguments)

    def attribute(self, name: str) -> int:
        which = getattr(hip.hipDeviceAttribute_t, f"hipDeviceAttribute{name}")
        return int(self.call(hip.hipDeviceGetAttribute, which, self.ordinal))

    def load(self, image: bytes, names: Sequence[bytes], owner: object) -> list[Any]:
        module = self.call(hip.hipModuleLoadData, image)
        unload = hip.hipModuleUnload, module
        # The finalizer holds `image`, as HIP does not promise to copy it.
        weakref.finalize(owner, lambda _: self.dispose(unload), image).atexit = False
        return [call(hip.hipModuleGetFunction, module, name) for name in names]

    def launch_function(
        self, function: Any, shape: tuple[int, ...], stream: int, arguments: int
    ) -> None:
        self.call(hip.hipModuleLaunchKernel, function, *shape, stream, arguments, None)

    def download(self, values: HostArray, source: DeviceBuffer, start_byte: int) -> None:
        self._transfer(values.ctypes.data, source.address + start_byte, values.nbytes)

    def send(self, target: DeviceBuffer, values: HostArray) -> None:
        self._transfer(target.address, values.ctypes.data, target.nbytes)

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        self.finish()  # hipMemcpy would wait too, but with the stream locked: see `finish`.
        self.call(hip.hipMemcpy, target, source, nbytes, BY_ADDRESS)

    def copy_on(self, stream: int, target: int, source: int, nbytes: int) -> None:
        self.call(hip.hipMemcpyAsync, target, source, nbytes, BY_ADDRESS, stream)

    def fill_on(self, stream: int, target: DeviceBuffer, unit: bytes) -> None:
        setter = getattr(hip, f"hipMemsetD{8 * len(unit)}Async")
        value = int.from_bytes(unit, "little", signed=len(unit) == 4)  # Only that takes an `int`.
        self.call(setter, target.address, value, target.nbytes // len(unit), stream)

    def new_mailbox(self, allocate: Callable[[], Any]) -> Mailbox:
        """The record stays in the GPU's memory, as PCIe has no atomic maximum to pinned memory."""
        record, mirror = allocate(), int(self.call(hip.hipHostMalloc, RECORD_BYTES, 0))
        refresh = partial(self.copy_on, self.stream, mirror, record.address, RECORD_BYTES)
        return Mailbox(record, words_at(mirror), refresh)

    def mark(self) -> Marker:
        flags = hip.hipEventDisableTiming | hip.hipEventBlockingSync
        event = self.call(hip.hipEventCreateWithFlags, flags)
        wait = partial(self.call, hip.hipEventSynchronize, event)
        weakref.finalize(wait, lambda: self.is_usable and hip.hipEventDestroy(event)).atexit = False
        call(hip.hipEventRecord, event, self.stream)
        return wait

    def finish(self) -> None:
        # ROCm 7.1 locks a stream while it waits for it, which stops other threads' launches.
        event = self.call(hip.hipEventCreateWithFlags, hip.hipEventDisableTiming)
        try:
            call(hip.hipEventRecord, event, self.stream)
            call(hip.hipEventSynchronize, event)
        finally:
            hip.hipEventDestroy(event)

    finish_stream = finish

    def finish_device(self) -> None:
        self.call(hip.hipDeviceSynchronize)

    def destroy(self, steps: Sequence[tuple[Any, ...]]) -> None:
        _, current = hip.hipGetDevice()
        try:
            self._finish_borrowed_streams()
            self.finish()
            for function, *arguments in steps:
                call(function, *arguments)
        except (RuntimeError, MemoryError):
            pass
        finally:
            hip.hipSetDevice(current)
