"""Recording calls, fills and copies once, to launch them many times."""

import itertools
import operator
import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NoReturn, Self

from tack.runtime.devices import is_debugging, set_recording
from tack.runtime.operations import HostAction, Operation, Replay, chained, in_turn
from tack.runtime.profiling import listeners
from tack.runtime.recording import Recording, this_thread
from tack.surface import public

_MOST_LAUNCHES = 2**63 - 1
# A graph that is repeated within another becomes part of it, up to this many operations. A longer
# stretch takes so long that a call from Python adds little.
_MOST_UNROLLED = 4096


class _OpenRecordings(threading.local):
    """The innermost one is last, and gets the thread's work."""

    def __init__(self) -> None:
        self.all: list[Recording] = []

    def change_to(self, recordings: list[Recording]) -> None:
        self.all = recordings
        set_recording(recordings[-1] if recordings else None)


def _start_child() -> None:
    """A process that is forked inside the block runs its calls, as another thread does."""
    _open.change_to([])
    for graph in _graphs:
        graph._lock = threading.RLock()  # The thread that held it may be gone.


_open = _OpenRecordings()
_graphs: "weakref.WeakSet[Graph]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_start_child)


@public("launch")
class Graph:
    """Kernel calls, fills and copies that are recorded once, and then launched as one.

    Inside `with tack.Graph() as graph:`, this thread's work is checked and compiled, but not run.
    The graph keeps its arrays alive, and each launch sees what they hold by then. Scalars and host
    data are fixed when recorded. A call that has to wait, such as `.numpy()`, raises
    `RuntimeError`.
    """

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._replay: Replay | None = None
        self._obstacle = "it has recorded nothing yet: use `with tack.Graph() as graph:`"
        self._lock = threading.RLock()  # Its launches share scratch memory.
        _graphs.add(self)

    def __enter__(self) -> Self:
        if self._recording is not None:
            raise RuntimeError("a graph records only once: make a new tack.Graph()")
        self._recording = Recording()
        self._obstacle = "it is still recording: launch it after its `with` block"
        _open.change_to([*_open.all, self._recording])
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        recording = self._recording
        if recording is None or recording not in _open.all:
            raise RuntimeError("a graph's block must end in the thread and process that began it")
        _open.change_to([each for each in _open.all if each is not recording])
        recording.close()
        # Half a recording must not run, nor keep its arrays.
        self._recording = Recording()
        self._obstacle = "its recording ended with an exception: record a new tack.Graph()"
        if error_type is None:
            self._replay, self._recording = _replay_of(recording.operations), recording

    def launch(self, count: int = 1) -> None:
        """Run all that was recorded, in order, `count` times over.

        As with a kernel's call, the CPU has finished on return, and a GPU has the work queued.
        Inside another graph's `with` block, the launch is recorded.
        """
        if type(count) is not int or not 0 <= count <= _MOST_LAUNCHES:
            count = _checked(count)
        if self._replay is None or self._recording is None:
            raise RuntimeError(f"this graph cannot be launched, because {self._obstacle}")
        operations, written = self._recording.operations, self._recording.written
        if not (count and operations):
            return
        self._recording.check_memory()
        if (outer := this_thread.recording) is not None:
            if count == 1 or count * len(operations) <= _MOST_UNROLLED:
                outer.add(*operations * count)
            else:
                outer.add(HostAction(partial(self.launch, count)))
                outer.written |= written
            outer.kept.append(self._recording.kept)
            return
        with self._lock:
            for buffer in written:
                if buffer.on_write is not None:
                    buffer.on_write()
            # A profile times each call, which a back end's own replay would hide.
            (in_turn([each.run for each in operations]) if listeners else self._replay)(count)
        if is_debugging():
            for backend in {x.backend for x in operations if not isinstance(x, HostAction)}:
                backend.synchronize()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a graph holds addresses in one process, and cannot be pickled or copied")

    def __repr__(self) -> str:
        if self._replay is None or self._recording is None:
            return "<tack.Graph, not recorded>"
        count = len(self._recording.operations)
        return f"<tack.Graph of {count} operation{'s' * (count != 1)}>"


def _checked(count: Any) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"a graph's count must be an integer, not {count!r}")
    if not 0 <= operator.index(count) <= _MOST_LAUNCHES:
        raise ValueError(f"a graph's count must be from 0 to 2**63 - 1, not {count}")
    return operator.index(count)


def _replay_of(operations: Sequence[Operation]) -> Replay:
    """Each stretch of operations on one device is left to its back end."""
    replays: list[Replay] = []
    for place, group in itertools.groupby(operations, _place_of):
        stretch: list[Any] = list(group)
        if place is None:
            replays.append(in_turn([action.run for action in stretch]))
        else:
            replays.append(stretch[0].backend.replay(stretch))
    return chained(replays)


def _place_of(operation: Operation) -> Hashable:
    if isinstance(operation, HostAction):
        return None
    return operation.backend.name, operation.backend.memory_domain
