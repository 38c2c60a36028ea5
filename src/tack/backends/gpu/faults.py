"""Raising, at the next wait, for a check that failed in a queued launch."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tack.ir.faults import FaultRecord
from tack.runtime.backend import Marker
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.faults import RECORD_BYTES, raise_if_reported


class Mailbox(NamedTuple):
    """A device's fault record, and how the host looks at it without a wait of its own."""

    record: DeviceBuffer
    download: Callable[[HostArray, int], None]  # Of the record. It raises for no failed check.
    mirror: HostArray  # Its words, in the host's memory.
    # Queues a copy of the record into the mirror. None if the two are the same memory.
    refresh: Callable[[], object] | None


def words_at(address: int) -> HostArray:
    """A mirror in host memory that a driver has just allocated."""
    ctypes.memset(address, 0, RECORD_BYTES)
    return np.ctypeslib.as_array((ctypes.c_uint32 * FaultRecord.SIZE).from_address(address))


class FaultWatch:
    """Every wait that a user can see goes through this.

    Those of pools and finalizers do not, so they raise nothing and leave the record as it is.
    """

    def __init__(self) -> None:
        self._mailbox: Mailbox | None = None
        self._lock = threading.RLock()

    def record(self, make: Callable[[], Mailbox]) -> DeviceBuffer:
        """It is made when the first kernel needs it. Until then, waits cost nothing more."""
        if self._mailbox is None:
            with self._lock:
                if self._mailbox is None:
                    mailbox = make()
                    _clear(mailbox.record)
                    self._mailbox = mailbox
        return self._mailbox.record

    def wait(self, wait: Callable[..., object], *arguments: Any) -> None:
        """Call a function that waits for all the work queued so far, and raise for that work."""
        self._refresh()
        wait(*arguments)
        self.check()

    def marker(self, make: Callable[[], Marker]) -> Marker:
        self._refresh()
        return _WatchedMarker(make(), self)

    def _refresh(self) -> None:
        if self._mailbox is not None and self._mailbox.refresh is not None:
            self._mailbox.refresh()

    def check(self) -> None:
        if self._mailbox is None or not self._mailbox.mirror[FaultRecord.IS_TAKEN]:
            return
        # Another thread's launch may still be filling the record, or another thread may have
        # raised for it already. So the mirror is only a hint, and this read is in the queue.
        words = np.empty(FaultRecord.SIZE, np.uint32)
        with self._lock:
            self._mailbox.download(words, 0)
            if words[FaultRecord.IS_TAKEN]:
                _clear(self._mailbox.record)
        raise_if_reported(words.tobytes())


def _clear(record: DeviceBuffer) -> None:
    """In the queue, so that it comes before every later launch."""
    if not record.fill_bytes(bytes(record.dtype.itemsize)):
        record.write(np.zeros(record.size, record.dtype.numpy_dtype))


class _WatchedMarker(NamedTuple):
    marker: Marker
    watch: FaultWatch

    def wait(self) -> None:
        self.marker.wait()
        self.watch.check()
