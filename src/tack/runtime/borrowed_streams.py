"""The contract for launching on another library's stream, as a call with its tensors does."""

import ctypes
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import NamedTuple, Protocol

from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer

_INT, _POINTER = ctypes.c_int32, ctypes.c_void_p
_GetStream = ctypes.PYFUNCTYPE(ctypes.c_int, _INT, _INT, ctypes.POINTER(_POINTER))


class StreamSource(NamedTuple):
    """A library's function that tells on which stream this thread works, and its arguments."""

    function: int
    device_type: int
    device_id: int

    def current(self) -> int:
        stream = _POINTER()
        if _GetStream(self.function)(self.device_type, self.device_id, stream):
            raise RuntimeError("the tensor's library did not tell its current stream")
        return stream.value or 0


class CaptureWatch(IntEnum):
    """The words by which a native call that has no tensor notices a library's capture."""

    FUNCTION = 0  # The latest `StreamSource`. Its function is 0 until there is one.
    DEVICE_TYPE = 1
    DEVICE_ID = 2
    IS_CAPTURING = 3  # The driver's function, which takes a stream and fills in an `int`.


class NativeBorrowing(NamedTuple):
    """How the native call path borrows a stream.

    `borrow(device, stream, room)` gives what the launcher is to take as its device, for which it
    may fill `room_words` at `room`. It gives 0 to leave the call to Python. `hand_over` is called
    as a launcher is, with the record `before` the call's launches, and with the one `after` them.
    """

    borrow: int
    room_words: int
    hand_over: int
    before: int
    after: int


class Capture(Protocol):
    """One call's part in a graph that another library is capturing."""

    def scratch(self, nbytes: int) -> DeviceBuffer:
        """Memory that no queued work uses, which lasts as long as the graph."""

    def keep(self, *objects: object) -> None:
        """Keep these alive for as long as the graph can run."""


class BorrowedStream(Protocol):
    """The stream on which a library is queueing its work, at the time of one call."""

    handle: int  # The driver's.
    source: StreamSource

    def wrap(self, address: int, dtype: ScalarType, size: int) -> DeviceBuffer:
        """A buffer over the memory of a tensor whose work is on this stream."""

    def in_turn(self) -> AbstractContextManager[None]:
        """Launches inside it follow the work in the device's own queue, and precede its next."""

    def capture(self) -> AbstractContextManager[Capture]:
        """Inside it, loading code and allocating memory do not spoil the capture."""

    def native(self) -> NativeBorrowing: ...
