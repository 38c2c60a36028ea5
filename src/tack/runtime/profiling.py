"""Timing launches and compilations for the profiles that are open, in any thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from tack.frontend.source.definition import Definition

_UNTIMED = nullcontext()


class Interval(NamedTuple):
    device: str | None  # None for a compilation.
    start: float
    seconds: float
    thread: int


class Listener(Protocol):
    def _add(self, kernel: Definition, interval: Interval) -> None: ...


listeners: list[Listener] = []  # The open profiles.
_turns: dict[object, threading.RLock] = {}  # By a GPU's memory domain.
os.register_at_fork(after_in_child=_turns.clear)


def timed_compilation(kernel: Definition) -> AbstractContextManager[None]:
    return _timed(kernel, None) if listeners else _UNTIMED


def timed_launch(kernel: Definition, backend: Any) -> AbstractContextManager[None]:
    if not listeners:
        return _UNTIMED
    return _alone(kernel, backend) if backend.target.is_gpu else _timed(kernel, str(backend))


@contextmanager
def _alone(kernel: Definition, backend: Any) -> Iterator[None]:
    """A GPU queues its work. So the clock runs from an idle device to an idle device."""
    with _turns.setdefault(backend.memory_domain, threading.RLock()):
        backend.commands.settle()
        with _timed(kernel, str(backend)):
            yield
            backend.commands.settle()


@contextmanager
def _timed(kernel: Definition, device: str | None) -> Iterator[None]:
    at_start, start = tuple(listeners), perf_counter()
    try:
        yield
    finally:
        interval = Interval(device, start, perf_counter() - start, threading.get_native_id())
        for listener in at_start:
            if listener in listeners:
                listener._add(kernel, interval)
