"""Checked calls of the CUDA driver, and the order of one device's work."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from cuda.bindings import driver

from tack.backends.gpu.borrowing import StreamFunctions
from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.queue import Mailbox, words_at
from tack.backends.gpu.streams import StreamQueue
from tack.ir.faults import FaultRecord
from tack.ir.types import ScalarType, u32
from tack.runtime.backend import Marker
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.fault_reports import RECORD_BYTES
from tack.runtime.system.native_flag import NativeFlag

_SUCCESS = driver.CUresult.CUDA_SUCCESS

_ABI_VERSION = 12000  # The native launcher calls the driver's functions as CUDA 12.0 has them.
_LEGACY_STREAM = driver.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM

_NO_DESTRUCTOR_SYNC = driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.value
_MOVE_REFERENCE = driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE.value
_RESULT_PAGE_BYTES = 4096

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
    stream_functions = StreamFunctions(
        get_current="cuCtxGetCurrent",
        is_capturing="cuStreamIsCapturing",
        swap_capture_mode="cuThreadExchangeStreamCaptureMode",
        create_event="cuEventCreate",
        record_event="cuEventRecord",
        await_event="cuStreamWaitEvent",
        allocate="cuMemAlloc",
        free="cuMemFree",
    )

    def __init__(self, ordinal: int, stream: int) -> None:
        self.ordinal, self.device = ordinal, call(driver.cuDeviceGet, ordinal)
        self._handle = call(driver.cuDevicePrimaryCtxRetain, self.device)
        set_current, launch = map(self.address_of, ("cuCtxSetCurrent", "cuLaunchKernel"))
        super().__init__(stream, int(self._handle), set_current, launch)
        self.dlpack_stream = stream or 1  # DLPack forbids 0, and calls the legacy stream 1.
        self._result_words: list[tuple[int, int]] = []  # Unused: as the host and the GPU see them.
        self.enter()

    def address_of(self, function: str) -> int:
        name = function.encode()
        return int(call(driver.cuGetProcAddress, name, _ABI_VERSION, _LEGACY_STREAM)[0])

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

    def launch_function(
        self, function: Any, shape: tuple[int, ...], stream: int, arguments: int
    ) -> None:
        self.call(driver.cuLaunchKernel, function, *shape, stream, arguments, 0)

    # These two copies take no stream. They go through the legacy one, which the driver orders with
    # every other, unless that was made non-blocking.

    def download(self, values: HostArray, source: DeviceBuffer, start_byte: int) -> None:
        start = source.address + start_byte
        self.call(driver.cuMemcpyDtoH, values.ctypes.data, start, values.nbytes)

    def send(self, target: DeviceBuffer, values: HostArray) -> None:
        # This returns once the source has been read, even if it is pinned memory.
        self.call(driver.cuMemcpyHtoD, target.address, values.ctypes.data, target.nbytes)

    def copy_on(self, stream: int, target: int, source: int, nbytes: int) -> None:
        self.call(driver.cuMemcpyAsync, target, source, nbytes, stream)

    def fill_on(self, stream: int, target: DeviceBuffer, unit: bytes) -> None:
        setter = getattr(driver, f"cuMemsetD{8 * len(unit)}Async")
        value = int.from_bytes(unit, "little")
        self.call(setter, target.address, value, target.nbytes // len(unit), stream)

    def finish(self) -> None:
        """For every stream of the context, other libraries' included."""
        self.call(driver.cuCtxSynchronize)

    finish_device = finish

    def finish_stream(self) -> None:
        self.call(driver.cuStreamSynchronize, self.stream)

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
        on_host, address = self._allocate_mapped(RECORD_BYTES)
        return Mailbox(GpuBuffer(self, u32, FaultRecord.SIZE, address), words_at(on_host))

    def _allocate_mapped(self, nbytes: int) -> tuple[int, int]:
        """Pinned memory that is never freed, at its addresses for the host and for kernels."""
        on_host = int(self.call(driver.cuMemHostAlloc, nbytes, driver.CU_MEMHOSTALLOC_DEVICEMAP))
        return on_host, int(self.call(driver.cuMemHostGetDevicePointer, on_host, 0))

    def result_in_host_memory(self, type: ScalarType) -> tuple[int, Callable[[], object]]:
        if not self._result_words:  # Only one thread at a time makes a native form.
            on_host, address = self._allocate_mapped(_RESULT_PAGE_BYTES)
            offsets = range(0, _RESULT_PAGE_BYTES, 8)
            self._result_words += [(on_host + at, address + at) for at in offsets]
        on_host, address = word = self._result_words.pop()
        number = np.ctypeslib.as_ctypes_type(type.numpy_dtype).from_address(on_host)

        def read() -> object:
            # The launcher has just made the context current.
            self.call_by_name("cuStreamSynchronize", self.stream)
            self._raise_if_failed()
            return number.value

        weakref.finalize(read, self._result_words.append, word).atexit = False
        return address, read

    def watch_graph(self, stream: int) -> Callable[[], bool]:
        """A user object is destroyed once the graph and all its instances are, and have run."""
        state, graph, user_object = words = [ctypes.c_int64() for _ in range(3)]
        to_state, to_graph, to_object = map(ctypes.addressof, words)
        self.call_by_name("cuStreamGetCaptureInfo", stream, to_state, 0, to_graph, 0, 0)
        if state.value != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
            raise RuntimeError("an earlier error has spoiled the graph that is being captured")
        flag = NativeFlag()
        destructor = flag.argument, flag.setter
        self.call_by_name("cuUserObjectCreate", to_object, *destructor, 1, _NO_DESTRUCTOR_SYNC)
        handles = graph.value, user_object.value
        self.call_by_name("cuGraphRetainUserObject", *handles, 1, _MOVE_REFERENCE)
        return flag.is_set

    def destroy(self, steps: Sequence[tuple[Any, ...]]) -> None:
        if driver.cuCtxPushCurrent(self._handle)[0] == _SUCCESS:
            driver.cuCtxSynchronize()
            for function, *arguments in steps:
                function(*arguments)
            driver.cuCtxPopCurrent()
