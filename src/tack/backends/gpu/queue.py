"""The base of every GPU's queue, which raises at the next wait for a check that failed in it."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tack.backends.gpu import printing
from tack.backends.gpu.forks import ForkGuard
from tack.backends.gpu.shared_words import Record
from tack.backends.gpu.staging import Stager
from tack.ir.faults import FaultRecord
from tack.runtime.backend import Backend, Marker, Queue
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.fault_reports import RECORD_BYTES, raise_if_reported
from tack.runtime.plan import Call


class Mailbox(NamedTuple):
    """A device's fault record, and how the host looks at it without a wait of its own."""

    record: DeviceBuffer
    mirror: HostArray  # The record's words, in the host's memory.
    # Queues a copy of the record into the mirror. None if the two are the same memory.
    refresh: Callable[[], object] | None = None


def words_at(address: int) -> HostArray:
    """A mirror in host memory that a driver has just allocated."""
    ctypes.memset(address, 0, RECORD_BYTES)
    return np.ctypeslib.as_array((ctypes.c_uint32 * FaultRecord.SIZE).from_address(address))


class GpuQueue(Queue, ABC):
    """The one way by which launches, transfers and waits reach a GPU.

    A subclass supplies the driver's operations. None is ever asked to move no bytes, and none
    raises for a failed check, so pools and finalizers can use them. Users' waits go through `wait`.
    """

    fork_guard: ClassVar[ForkGuard]
    fill_widths: ClassVar[tuple[int, ...]]  # The bytes that `fill` can repeat, the best first.

    # For the native call path: the name of a launcher and the module that writes it, and the words
    # from which that code reads the driver's handle of this queue.
    launcher: ClassVar[tuple[str, Any]]
    record: Record

    stager: Stager | None = None  # Only where a buffer's address is all that a transfer needs.

    def __init__(self) -> None:
        self._mailbox: Mailbox | None = None
        self._mailbox_lock = threading.RLock()

    @abstractmethod
    def download(self, values: HostArray, source: Any, start_byte: int) -> None:
        """Fill `values` from a buffer, once the queued work has finished."""

    @abstractmethod
    def upload(self, target: Any, values: HostArray) -> None:
        """Queue an overwrite of a whole buffer, and return once `values` may change."""

    @abstractmethod
    def copy(self, target: Any, source: Any, start_byte: int) -> None:
        """Queue a copy of all of `source` to `start_byte` in `target`."""

    @abstractmethod
    def fill(self, target: Any, unit: bytes) -> None:
        """Queue an overwrite of a whole buffer with `unit`, repeated."""

    def can_fill(self, target: Any, pattern: bytes) -> bool:
        """False if the driver would fail at this fill, whatever its width."""
        return True

    @abstractmethod
    def finish(self) -> None:
        """Wait for the queued work."""

    @abstractmethod
    def mark(self) -> Marker:
        """The point after the queued work. A wait for it leaves the GIL free."""

    @abstractmethod
    def new_mailbox(self, allocate: Callable[[], Any]) -> Mailbox:
        """`allocate` gives a buffer that can serve as the record, which need not be zeroed."""

    def recover(self, status: int) -> None:
        """Raise for a status of the native launcher, or return to have the launch tried again."""
        raise NotImplementedError

    @property
    def is_usable(self) -> bool:
        return self.fork_guard.is_usable

    def check_usable(self) -> None:
        if not self.is_usable:
            self.fork_guard.check()

    def refuse_capture(self, subject: str = "A wait for the GPU") -> None:
        """For what would take effect now, while the work around it joins a library's graph."""
        if self.capturing_stream() is not None:
            raise RuntimeError(
                f"{subject} cannot join the graph that is being captured: move it out of that"
            )

    def launch(self, executable: Any, backend: Backend, call: Call) -> None:
        executable.run(backend, call)
        if executable.prints:
            self._finish_borrowed_streams()  # A read follows only the launches in this queue.
            printing.write_transcript(executable.transcript, call)
        if executable.prints or any(buffer.must_be_awaited for buffer in call.buffers):
            self.synchronize()

    def synchronize(self) -> None:
        if self.is_usable:  # A forked child has queued nothing.
            self.refuse_capture()
            self._finish_borrowed_streams()
            self.wait(self.finish)

    def settle(self) -> None:
        self.check_usable()
        self._finish_borrowed_streams()
        self.finish()

    def _finish_borrowed_streams(self) -> None:
        """Wait for the launches that went to other libraries' streams."""

    def fault_record(self, make: Callable[[], Mailbox]) -> DeviceBuffer:
        """It is made when the first kernel needs it. Until then, waits cost nothing more."""
        if self._mailbox is None:
            with self._mailbox_lock:
                if self._mailbox is None:
                    mailbox = make()
                    self._clear(mailbox.record)
                    self._mailbox = mailbox
        return self._mailbox.record

    def wait(self, wait: Callable[..., object], *arguments: Any) -> None:
        """Call a function that waits for all the work queued so far, and raise for that work."""
        self.refuse_capture()
        self._refresh()
        wait(*arguments)
        self._raise_if_failed()

    def marker(self) -> Marker | None:
        if not self.is_usable:
            return None
        self._refresh()
        marker = self.mark()

        def wait() -> None:
            marker()
            self._raise_if_failed()

        return wait

    def _refresh(self) -> None:
        if self._mailbox is not None and self._mailbox.refresh is not None:
            self._mailbox.refresh()

    def _raise_if_failed(self) -> None:
        if self._mailbox is None or not self._mailbox.mirror[FaultRecord.IS_TAKEN]:
            return
        # Another thread's launch may still be filling the record, or another thread may have
        # raised for it already. So the mirror is only a hint, and this read is in the queue.
        words = np.empty(FaultRecord.SIZE, np.uint32)
        with self._mailbox_lock:
            self._finish_borrowed_streams()
            self._mailbox.record.read_into(words)
            if words[FaultRecord.IS_TAKEN]:
                self._clear(self._mailbox.record)
        raise_if_reported(words.tobytes())

    def _clear(self, record: DeviceBuffer) -> None:
        """In the queue, so that it comes before every later launch."""
        if not record.fill_bytes(bytes(record.dtype.itemsize)):
            record.write(np.zeros(record.size, record.dtype.numpy_dtype))
