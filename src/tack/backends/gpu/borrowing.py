"""Launching on other libraries' streams, for CUDA and HIP.

Tack's arrays, its pool and its scratch memory rely on the order of the device's own stream. So a
call that uses any of them takes its turn there: the borrowed stream waits for the device's own, and
then the other way round. The host waits for neither. A call with only tensors needs none of this.

While a library captures its stream as a graph, that thread's launches, fills and copies all join
the graph. Any that ran at once would be missing from the replays.
"""

import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.queue import GpuQueue
from tack.backends.gpu.shared_words import BorrowerRecord, QueueRecord
from tack.ir.types import ScalarType, u8
from tack.runtime.borrowed_streams import NativeBorrowing, StreamSource
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.backends.gpu import launcher_streams
    from tack.runtime import jit
else:
    launcher_streams = LateModule("tack.backends.gpu.launcher_streams")
    jit = LateModule("tack.runtime.jit")

# Both drivers have these values.
_EVENT_WITHOUT_TIMING = 2
_RELAXED_CAPTURE = 2

_HAS_BORROWED = BorrowerRecord.HAS_BORROWED.value


class StreamFunctions(NamedTuple):
    """A driver's names for C functions that have the same parameters in CUDA and in HIP."""

    get_current: str
    is_capturing: str
    swap_capture_mode: str
    create_event: str
    record_event: str
    await_event: str
    allocate: str
    free: str


class Driver(NamedTuple):
    """What borrowing needs of a driver."""

    names: StreamFunctions
    address_of: Callable[[str], int]
    call: Callable[..., None]  # Takes a name and words, and raises if the function fails.
    # For a stream that is capturing, gives a function that tells when its graph is gone for good.
    watch_graph: Callable[[int], Callable[[], bool]]


class Borrower:
    """What one queue keeps in order to use other streams than its own."""

    def __init__(self, queue: GpuQueue, driver: Driver) -> None:
        self.queue, self.own_stream = queue, queue.record[QueueRecord.STREAM]
        self._driver, self._call, self._names = driver, driver.call, driver.names
        self._sources: set[StreamSource] = set()
        self._captures: set[Capture] = set()
        self._event, self._event_lock = self._new_event(), threading.RLock()
        # A block comes back only once its graph can run no more, so there is nothing to wait for.
        free = functools.partial(self._call, self._names.free)
        self.graph_pool = BlockPool(self._allocate, free, lambda: None, limit=sys.maxsize)
        fields = {
            BorrowerRecord.OWN_STREAM: self.own_stream,
            BorrowerRecord.HAS_BORROWED: 0,
            BorrowerRecord.EVENT: self._new_event(),
            BorrowerRecord.GET_CURRENT: driver.address_of(self._names.get_current),
            BorrowerRecord.IS_CAPTURING: driver.address_of(self._names.is_capturing),
            BorrowerRecord.RECORD_EVENT: driver.address_of(self._names.record_event),
            BorrowerRecord.AWAIT_EVENT: driver.address_of(self._names.await_event),
        }
        self.record = (ctypes.c_int64 * len(fields))(*[fields[each] for each in BorrowerRecord])
        with suppress(RuntimeError):  # Without LLVM, calls stay in Python.
            _native_functions()  # Now, so that no later call stalls while it compiles.

    def _new_event(self) -> int:
        event = ctypes.c_int64()
        self._call(self._names.create_event, ctypes.addressof(event), _EVENT_WITHOUT_TIMING)
        return event.value

    def _allocate(self, nbytes: int) -> int:
        address = ctypes.c_int64()
        self._call(self._names.allocate, ctypes.addressof(address), nbytes)
        return address.value

    @property
    def has_borrowed(self) -> bool:
        """Whether work of Tack's may be on another stream. A graph can put it there at any time."""
        return bool(self.record[_HAS_BORROWED])

    def borrow(self, source: StreamSource) -> "Stream":
        self._sources.add(source)
        handle = source.current()
        self.record[_HAS_BORROWED] |= handle != self.own_stream
        return Stream(self, source, handle)

    def capturing_stream(self) -> "Stream | None":
        for source in self._sources.copy():
            if (handle := source.current()) != self.own_stream:
                state = ctypes.c_int()
                self._call(self._names.is_capturing, handle, ctypes.addressof(state))
                if state.value:
                    return self.borrow(source)
        return None

    def hand_over(self, earlier: int, later: int) -> None:
        """Have the stream `later` wait for what is now in `earlier`."""
        if earlier != later:
            with self._event_lock:
                self._call(self._names.record_event, self._event, earlier)
                self._call(self._names.await_event, later, self._event, 0)

    @contextmanager
    def capture(self, stream: int) -> Iterator["Capture"]:
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        self._call(self._names.swap_capture_mode, ctypes.addressof(mode))
        try:
            # Looking through them at every call would make a long capture quadratic.
            if len(self._captures).bit_count() == 1:
                self.forget_dead_graphs()
            capture = Capture(self, self._driver.watch_graph(stream))
            self._captures.add(capture)
            yield capture
        finally:
            self._call(self._names.swap_capture_mode, ctypes.addressof(mode))

    def forget_dead_graphs(self) -> None:
        self._captures -= {each for each in self._captures.copy() if each.is_over()}


class Capture:
    """See the protocol of this name."""

    def __init__(self, borrower: Borrower, is_over: Callable[[], bool]) -> None:
        self._borrower, self.is_over = borrower, is_over
        self._kept: list[object] = []

    def scratch(self, nbytes: int) -> GpuBuffer:
        buffer = GpuBuffer(self._borrower.queue, u8, nbytes)
        buffer.borrow(self._borrower.graph_pool)
        self.keep(buffer)
        return buffer

    def keep(self, *objects: object) -> None:
        self._kept += objects


class Stream:
    """See `BorrowedStream`."""

    def __init__(self, borrower: Borrower, source: StreamSource, handle: int) -> None:
        self._borrower, self.source, self.handle = borrower, source, handle

    def wrap(self, address: int, dtype: ScalarType, size: int) -> GpuBuffer:
        buffer = GpuBuffer(self._borrower.queue, dtype, size, address)
        buffer.is_shared = buffer.is_borrowed = True
        return buffer

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        borrower = self._borrower
        borrower.hand_over(borrower.own_stream, self.handle)
        try:
            yield
        finally:
            borrower.hand_over(self.handle, borrower.own_stream)

    def capture(self) -> AbstractContextManager[Capture]:
        return self._borrower.capture(self.handle)

    def native(self) -> NativeBorrowing:
        borrow, hand_over = _native_functions()
        return NativeBorrowing(borrow, len(QueueRecord), hand_over, before=False, after=True)


@functools.cache
def _native_functions() -> list[int]:
    addresses = (ctypes.c_int64 * 2)()
    write_addresses = jit.load_helper("tack_gpu_streams", launcher_streams)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(write_addresses)(addresses)
    return list(addresses)
