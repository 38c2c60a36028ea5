"""What CUDA and HIP do alike. Their queues are streams, and their drivers launch the same way."""

import ctypes
import math
import os
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.borrowing import Borrower, Driver, Stream, StreamFunctions
from tack.backends.gpu.executable import GpuExecutable
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.queue import GpuQueue
from tack.backends.gpu.shared_words import BorrowerRecord, KernelRecord, QueueRecord, Record
from tack.ir.types import ScalarType
from tack.runtime.backend import Marker
from tack.runtime.borrowed_streams import CaptureWatch, StreamSource
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.plan import Call, Plan, Step
from tack.runtime.pointers import as_address
from tack.runtime.system.locks import LateModule, compiling

if TYPE_CHECKING:
    from tack.backends.gpu import launcher
else:
    launcher = LateModule("tack.backends.gpu.launcher")

_LAUNCH = QueueRecord.LAUNCH.value


class StreamQueue(GpuQueue):
    fill_widths = (4, 2, 1)
    launcher = "tack_gpu_launch", launcher
    stream_functions: ClassVar[StreamFunctions]

    def __init__(self, stream: int, device: int, set_current: int, launch: int) -> None:
        """`stream` is the driver's handle. See `QueueRecord` for the rest."""
        super().__init__()
        self.stream = stream
        self.record = (ctypes.c_int64 * len(QueueRecord))(device, set_current, launch, stream)
        os.register_at_fork(after_in_child=partial(self.record.__setitem__, _LAUNCH, 0))
        self.borrower: Borrower | None = None  # Made for the first call that borrows a stream.
        self._watch = (ctypes.c_int64 * len(CaptureWatch))()
        self.capture_watch = ctypes.addressof(self._watch)
        os.register_at_fork(
            after_in_child=partial(self._watch.__setitem__, CaptureWatch.FUNCTION, 0)
        )
        self._functions: dict[str, Any] = {}
        self._doomed: deque[tuple[tuple[Any, ...], ...]] = deque()

    @property
    def is_usable(self) -> bool:
        return bool(self.record[_LAUNCH])  # Quicker than the guard, which asks for the process id.

    @abstractmethod
    def load(self, image: bytes, names: Sequence[bytes], owner: object) -> list[Any]:
        """The driver's functions of these names in some machine code, while `owner` lives."""

    @abstractmethod
    def launch_function(
        self, function: Any, shape: tuple[int, ...], stream: int, arguments: int
    ) -> None:
        """`shape` is the grid, the block and the shared bytes. `arguments` points to pointers."""

    @abstractmethod
    def fill_on(self, stream: int, target: DeviceBuffer, unit: bytes) -> None: ...

    @abstractmethod
    def copy_on(self, stream: int, target: int, source: int, nbytes: int) -> None:
        """Queue a copy from one address to another."""

    @abstractmethod
    def send(self, target: DeviceBuffer, values: HostArray) -> None:
        """As `upload`, outside a capture."""

    @abstractmethod
    def address_of(self, function: str) -> int:
        """Of one of the driver's C functions."""

    @staticmethod
    @abstractmethod
    def recover(status: int, function: str = "") -> NoReturn:
        """Raise for the status of one of them."""

    @abstractmethod
    def finish_stream(self) -> None:
        """Wait for the work in this stream, and for no other."""

    @abstractmethod
    def finish_device(self) -> None:
        """Wait for the work in every stream."""

    @abstractmethod
    def destroy(self, steps: Sequence[tuple[Any, ...]]) -> None:
        """Destroy driver objects, each by its function, once queued work has finished.

        Finalizers call this on any thread, so it leaves the current device as it was, and it
        raises nothing: after a fault there is nothing left to free.
        """

    def watch_graph(self, stream: int) -> Callable[[], bool]:
        """See `Driver`. Where the driver cannot tell, a graph lasts as long as the process."""
        return lambda: False

    def fill(self, target: DeviceBuffer, unit: bytes) -> None:
        self.fill_on(self.stream_for(target), target, unit)

    def copy(self, target: DeviceBuffer, source: DeviceBuffer, start_byte: int) -> None:
        stream = self.stream_for(target, source)
        self.copy_on(stream, target.address + start_byte, source.address, source.nbytes)

    def upload(self, target: DeviceBuffer, values: HostArray) -> None:
        self.refuse_capture("A copy from the host")
        self.send(target, values)

    def dispose(self, *steps: tuple[Any, ...]) -> None:
        """As `destroy`. In a capture, which its wait would spoil, it is left for a later call."""
        if not self.is_usable:
            return
        if steps:
            self._doomed.append(steps)
        with suppress(RuntimeError, MemoryError):
            if self.capturing_stream() is not None:
                return
        with suppress(IndexError):  # There is none left.
            while True:
                self.destroy(self._doomed.popleft())

    # --- Other libraries' streams ---

    def call_by_name(self, function: str, *words: int) -> None:
        """Call one of the driver's C functions, on whichever device is current."""
        if function not in self._functions:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * len(words))
            self._functions[function] = prototype(self.address_of(function))
        if status := self._functions[function](*words):
            self.recover(status, function)

    @abstractmethod
    def enter(self) -> None:
        """Make the device this thread's current one."""

    def borrow_stream(self, source: StreamSource) -> Stream:
        self.enter()
        borrower = self.borrower or self._first_borrower()
        self._watch[:] = [*source, borrower.record[BorrowerRecord.IS_CAPTURING]]
        return borrower.borrow(source)

    def _first_borrower(self) -> Borrower:
        with compiling():
            if self.borrower is None:
                functions = self.address_of, self.call_by_name, self.watch_graph
                self.borrower = Borrower(self, Driver(self.stream_functions, *functions))
                self.record[QueueRecord.BORROWER] = ctypes.addressof(self.borrower.record)
            return self.borrower

    def capturing_stream(self) -> Stream | None:
        return self.borrower.capturing_stream() if self.borrower and self.is_usable else None

    def stream_for(self, *used: object) -> int:
        """This queue's stream, or one that is being captured, whose graph then keeps `used`."""
        if (stream := self.capturing_stream()) is None:
            return self.stream
        if any(isinstance(each, DeviceBuffer) and each.is_shared for each in used):
            self.refuse_capture("Work on a wrapped, imported or exported array has to wait, so it")
        with stream.capture() as capture:
            capture.keep(*used)
        return stream.handle

    @property
    def has_borrowed(self) -> bool:
        return self.borrower is not None and self.borrower.has_borrowed

    def _finish_borrowed_streams(self) -> None:
        if self.has_borrowed:
            self.finish_device()

    def synchronize(self) -> None:
        super().synchronize()
        self.forget_dead_graphs()

    def forget_dead_graphs(self) -> None:
        if self.borrower is not None:
            self.borrower.forget_dead_graphs()
            if self._doomed:
                self.dispose()

    def marker(self) -> Marker | None:
        self.refuse_capture()
        # No event can stand for every stream, so this also waits for some later work.
        return self.synchronize if self.has_borrowed else super().marker()

    def _clear(self, record: DeviceBuffer) -> None:
        self.fill_on(self.stream, record, bytes(record.dtype.itemsize))
        self.finish_stream()  # The next launch may be on a stream that does not wait for this one.


class StreamExecutable(GpuExecutable):
    def __init__(self, queue: StreamQueue, plan: Plan, image: bytes) -> None:
        super().__init__(plan)
        self.functions = queue.load(image, [step.entry.encode() for step in plan.steps], self)
        self._records = list(map(_kernel_record, self.functions, plan.steps))

    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        packed = call.pack(self.steps[number])
        base = ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0
        pointers = (ctypes.c_void_p * (len(packed) // 8))(*range(base, base + len(packed), 8))
        shape = groups, 1, 1, threads, 1, 1, 0
        queue, function = backend.commands, self.functions[number]
        stream = queue.stream if call.stream is None else call.stream
        queue.launch_function(function, shape, stream, ctypes.addressof(pointers))

    def native_records(self, backend: Any) -> list[Record]:
        return self._records


def _kernel_record(function: Any, step: Step) -> Record:
    parameters = len(step.buffers) + len(step.params)
    return (ctypes.c_int64 * len(KernelRecord))(int(function), parameters, step.groups is not None)


class StreamBackend(GpuBackend):
    supports_subgroups = True
    commands: StreamQueue
    dlpack_anywhere: tuple[int, ...]  # The DLPack device types that all its GPUs can address.

    def __init__(self, ordinal: int) -> None:
        self.check_ordinal(ordinal)
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> StreamExecutable:
        return self.retrying(StreamExecutable, self.commands, plan, artifact[0])

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> GpuBuffer:
        if (stream := self.commands.capturing_stream()) is None:
            return super().allocate_array(dtype, shape)
        with stream.capture():
            return super().allocate_array(dtype, shape)

    def release_memory(self) -> None:
        queue = self.commands
        queue.forget_dead_graphs()
        if queue.borrower is not None:
            queue.enter()
            queue.borrower.graph_pool.release()
        super().release_memory()

    @abstractmethod
    def locate(self, address: int) -> tuple[str, int | None]:
        """The memory space of an address and, if that is a GPU's own, which GPU's."""

    def can_reach(self, address: int) -> bool:
        """For the host's memory, whether it is pinned or managed."""
        return self.locate(address)[0] != "cpu"

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        return device_type in self.dlpack_anywhere or (device_type, device_id) == self.dlpack_device

    def memory_space(self, ptr: int) -> str:
        return self.locate(as_address(ptr, may_be_null=True))[0]

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> GpuBuffer:
        address = as_address(ptr, may_be_null=0 in shape)
        space, owner = self.locate(address)
        if address and space == "cpu":
            raise ValueError(
                f"{address:#x} is in ordinary host memory, which {self} cannot address"
            )
        if space == self.name and owner != self.ordinal:
            raise ValueError(f"{address:#x} is in the memory of {space}:{owner}, not of {self}")
        address = self.device_address(address, space)
        buffer = self.buffer_class(self.commands, dtype, math.prod(shape), address)
        buffer.is_shared = True
        return buffer

    def device_address(self, address: int, space: str) -> int:
        """Where kernels see the memory that the host sees at `address`."""
        return address
