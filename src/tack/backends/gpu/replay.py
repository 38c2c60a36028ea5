"""Queueing a graph's operations on a GPU, with their arguments packed beforehand."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tack.runtime.backend import NativeLaunches
from tack.runtime.operations import DeviceOperation, KernelCall, Replay, chained, in_turn

# It is entered with the GIL, as it is from the native call path.
_POINTER = ctypes.c_void_p
_Launcher = ctypes.PYFUNCTYPE(ctypes.c_int64, _POINTER, _POINTER, ctypes.c_char_p, ctypes.c_int64)


class GpuReplay:
    """Exporting an array can move its memory, and makes work on it wait. So each launch looks."""

    def __init__(self, backend: Any, operations: Sequence[DeviceOperation]) -> None:
        self._backend, self._operations = backend, operations
        self._buffers = list({b for each in operations for b in (*each.read, *each.written)})
        self._prepare()

    def _places(self) -> list[tuple[int, bool]]:
        return [(buffer.address, buffer.is_shared) for buffer in self._buffers]

    def _prepare(self) -> None:
        places = self._places()
        self._is_shared = any(is_shared for _, is_shared in places)
        backend, replays = self._backend, []
        for prints, stretch in itertools.groupby(self._operations, _prints):
            if prints:  # The host writes out each call's text before the next call starts.
                replays.append(in_turn([call.run for call in stretch]))
            else:
                replays.append(backend.retrying(backend.prepare_replay, list(stretch)))
        self._replay, self._prepared_for = chained(replays), places

    def __call__(self, count: int) -> None:
        queue = self._backend.commands
        queue.check_usable()
        queue.refuse_capture("The launch of a tack.Graph")
        if self._places() != self._prepared_for:
            self._prepare()
        if self._is_shared:  # Another library may have work on the memory, in a queue of its own.
            self._backend.pool.wait_for_device()
        self._replay(count)
        if self._is_shared:
            queue.synchronize()


def _prints(operation: DeviceOperation) -> bool:
    return isinstance(operation, KernelCall) and operation.executable.prints


def through_the_launcher(operations: Sequence[DeviceOperation]) -> Replay:
    return in_turn([action for operation in operations for action in _actions(operation)])


def _actions(operation: DeviceOperation) -> list[Callable[[], object]]:
    if not isinstance(operation, KernelCall):
        return [operation.run]
    native: NativeLaunches | None = operation.executable.native(operation.backend)
    if native is None or not all(each.whole.suits_launchers for each in operation.read):
        return [operation.run]
    launcher = _Launcher(native.launcher)
    return [
        partial(_launch, native.recover, launcher, native.records[number], native.device, *rest)
        for number, *rest in operation.launches()
    ]


def _launch(recover: Any, launcher: Callable[..., int], *arguments: object) -> None:
    while status := launcher(*arguments):
        recover(status)
