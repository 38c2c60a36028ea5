"""A thread's work on arrays while it records a graph: kept for later, or refused."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.operations import Copy, Fill, Operation

# These libraries keep what they compute, such as a mesh's faces, for their later calls. Those would
# find it unwritten if the work had only been recorded.
_KEEPING_RESULTS = ("tack.dataset.", "tack.communication.")
_SPECIAL_METHODS = {
    "__getitem__": "indexing an array",
    "__setitem__": "assigning to an array",
    "__array__": "converting an array to NumPy",
    "__reduce__": "pickling an array",
    "__bool__": "testing an array",
    "operate": "an operator on arrays",
}


class Recording:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.written: set[DeviceBuffer] = set()
        self.kept: list[object] = []  # What has to live as long as the operations do.
        self._whereabouts: dict[Callable[[], object], object] = {}  # See `DeviceBuffer`.
        self._host_data: list[HostArray] = []  # What has been read from the host so far.
        # The latest call of the program's into Tack, and where that call's operations start.
        self._entry: FrameType | None = None
        self._entry_start = 0

    def add(self, *operations: Operation) -> None:
        frames = _own_frames()
        if any(_module_of(frame).startswith(_KEEPING_RESULTS) for frame in frames):
            self.refuse("meshes and blocks keep their results for later calls, and need them now")
        if frames[-1] is not self._entry:
            self._entry, self._entry_start = frames[-1], len(self.operations)
        written = {buffer for each in operations for buffer in each.written} - self.written
        if _share_memory(written, self._host_data):
            self.refuse("it writes host memory whose values were fixed by an earlier copy from it")
        self.operations += operations
        self.written |= written
        for each in operations:
            for buffer in *each.read, *each.written:
                if (locate := buffer.whole.whereabouts) is not None:
                    self._whereabouts.setdefault(locate, locate())

    def check_memory(self) -> None:
        """The operations have addresses, which are of no use once a tensor has moved."""
        for locate, recorded in self._whereabouts.items():
            if locate() != recorded:
                raise RuntimeError(
                    "this graph cannot be launched, because one of its tensors has been given "
                    "other memory, as by `tensor.data = ...` or `resize_()`: change it in place "
                    "with `copy_()`, or record a new tack.Graph()"
                )

    def refuse(self, reason: str, subject: str = "") -> NoReturn:
        """The refused call leaves nothing behind, even if it had recorded some of its work."""
        frames = _own_frames()
        if frames[-1] is self._entry:
            del self.operations[self._entry_start :]
        raise RuntimeError(
            f"{subject or _name_of_call(frames)} cannot be recorded in a graph: {reason}. "
            "Move it out of the `with tack.Graph()` block"
        )

    def close(self) -> None:
        self._entry = None  # A frame holds its callers, with all their variables.
        self._host_data.clear()

    # --- As the methods of a buffer, for memory of `backend` ---

    def fill_bytes(self, backend: Any, target: DeviceBuffer, pattern: bytes) -> bool:
        if target.fill_unit(pattern) is None:
            return False
        if target.nbytes:
            self.add(Fill(backend, target, pattern))
        return True

    def copy_from(
        self, backend: Any, target: DeviceBuffer, source: DeviceBuffer, offset: int = 0
    ) -> None:
        if source.nbytes:
            self.add(Copy(backend, target, source, offset))

    def write(self, backend: Any, target: DeviceBuffer, values: HostArray) -> None:
        """The values go to the device now, and each replay copies them from there."""
        snapshot = backend.allocate_array(target.dtype, (target.size,))
        snapshot.write(values)
        self.copy_from(backend, target, snapshot)

    def check_settled(self, values: object) -> None:
        """Host data is read now, which would be too early if recorded work writes it."""
        arrays = list(_arrays_in(values))
        if _share_memory(self.written, arrays):
            self.refuse("it has to wait for recorded work that writes this NumPy array or tensor")
        self._host_data += arrays


def _arrays_in(values: object) -> Iterator[HostArray]:
    if isinstance(values, (list, tuple)):
        for each in values:
            yield from _arrays_in(each)
    elif not isinstance(values, (int, float, np.generic)):
        yield np.asarray(values)


def _share_memory(buffers: Iterable[DeviceBuffer], arrays: list[HostArray]) -> bool:
    spans = (each.spanned() for each in buffers if arrays and isinstance(each.whole, HostBuffer))
    return any(
        isinstance(span, HostBuffer) and np.may_share_memory(span.values, array)
        for span in spans
        for array in arrays
    )


class _ThreadState(threading.local):
    recording: Recording | None = None


this_thread = _ThreadState()


def refuse_wait() -> None:
    """Whatever reads an array on the host or waits for a device calls this first."""
    if (recording := this_thread.recording) is not None:
        recording.refuse("it has to wait for work that will not run until the graph is launched")


def now_and_in_replays(initialize: Callable[[Any], object], value: object) -> None:
    """A new array has its first contents at once, even if the graph is never launched."""
    initialize(value)
    if (recording := this_thread.recording) is not None:
        this_thread.recording = None
        try:
            initialize(value)
        finally:
            this_thread.recording = recording


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _own_frames() -> list[FrameType]:
    """Tack's calls in progress, from the innermost to the one that the program made."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(2)  # The caller's own would make a cycle with the list.
    while frame is not None and _module_of(frame).startswith("tack."):
        frames.append(frame)
        frame = frame.f_back
    return frames


def _name_of_call(frames: list[FrameType]) -> str:
    # A function within a function is a decorator's wrapper.
    code = next(each.f_code for each in frames[::-1] if "<" not in each.f_code.co_qualname)
    name = re.sub(r"^Array\w+\.", "Array.", code.co_qualname)  # Users know none of its bases.
    return _SPECIAL_METHODS.get(code.co_name, f"{name}()")
