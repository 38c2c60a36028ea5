"""Checked calls of the CUDA driver, and the order of one device's work."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from cuda.bindings import driver

from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.queue import Mailbox, words_at
from tack.backends.gpu.streams import StreamQueue
from tack.ir.faults import FaultRecord
from tack.ir.types import u32
from tack.runtime.backend import Marker
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.fault_reports import RECORD_BYTES

_SUCCESS = driver.CUresult.CUDA_SUCCESS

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


class CudaQueue(StreamQueue):
    """A stream in a device's primary context, which PyTorch, CuPy and the CUDA runtime use too.

    That context stays current after each call. Stream 0 is the legacy default stream, so its work
    is also ordered with what those libraries queue by default.
    """

    fork_guard = fork_guard
    recover = staticmethod(raise_for_status)

    def __init__(self, ordinal: int, stream: int) -> None:
        self.ordinal, self.device = ordinal, call(driver.cuDeviceGet, ordinal)
        self._handle = call(driver.cuDevicePrimaryCtxRetain, self.device)
        set_current, launch = [
            int(call(driver.cuGetProcAddress, name, _ABI_VERSION, _LEGACY_STREAM)[0])
            for name in (b"cuCtxSetCurrent", b"cuLaunchKernel")
        ]
        super().__init__(stream, int(self._handle), set_current, launch)
        self.dlpack_stream = stream or 1  # DLPack forbids 0, and calls the legacy stream 1.
        self.enter()

    def enter(self) -> None:
        self.check_usable()
        call(driver.cuCtxSetCurrent, self._handle)

    def call(self, function: Any, *arguments: Any) -> Any:
        self.enter()
        return call(function, *arguments)

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, which, self.device))

    def load(self, image: bytes, names: Sequence[bytes], owner: object) -> list[Any]:
        module = self.call(driver.cuModuleLoadData, image)
        weakref.finalize(owner, self.dispose, (driver.cuModuleUnload, module)).atexit = False
        return [call(driver.cuModuleGetFunction, module, name) for name in names]

    def launch_function(self, function: Any, shape: tuple[int, ...], arguments: int) -> None:
        self.call(driver.cuLaunchKernel, function, *shape, self.stream, arguments, 0)

    # These two copies take no stream. They go through the legacy one, which the driver orders with
    # every other, unless that was made non-blocking.

    def download(self, values: HostArray, source: DeviceBuffer, start_byte: int) -> None:
        start = source.address + start_byte
        self.call(driver.cuMemcpyDtoH, values.ctypes.data, start, values.nbytes)

    def upload(self, target: DeviceBuffer, values: HostArray) -> None:
        # This returns once the source has been read, even if it is pinned memory.
        self.call(driver.cuMemcpyHtoD, target.address, values.ctypes.data, target.nbytes)

    def copy(self, target: DeviceBuffer, source: DeviceBuffer, start_byte: int) -> None:
        start = target.address + start_byte
        self.call(driver.cuMemcpyAsync, start, source.address, source.nbytes, self.stream)

    def fill(self, target: DeviceBuffer, unit: bytes) -> None:
        setter = getattr(driver, f"cuMemsetD{8 * len(unit)}Async")
        value = int.from_bytes(unit, "little")
        self.call(setter, target.address, value, target.nbytes // len(unit), self.stream)

    def finish(self) -> None:
        """For every stream of the context, other libraries' included."""
        self.call(driver.cuCtxSynchronize)

    def mark(self) -> Marker:
        flags = driver.CUevent_flags
        options = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        event = self.call(driver.cuEventCreate, options)
        wait = partial(self.call, driver.cuEventSynchronize, event)
        weakref.finalize(wait, driver.cuEventDestroy, event).atexit = False
        call(driver.cuEventRecord, event, self.stream)
        return wait

    def new_mailbox(self, allocate: Callable[[], Any]) -> Mailbox:
        """The record is in pinned memory, so a look costs no copy. Only a failure is written."""
        flags = driver.CU_MEMHOSTALLOC_DEVICEMAP
        on_host = int(self.call(driver.cuMemHostAlloc, RECORD_BYTES, flags))
        address = int(self.call(driver.cuMemHostGetDevicePointer, on_host, 0))
        return Mailbox(GpuBuffer(self, u32, FaultRecord.SIZE, address), words_at(on_host))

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
