"""Threads that make better code, while calls go on with the code that they have.

Whoever wants the result asks for it now and then, so no call waits, and nothing changes under one.
"""

import atexit
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tack.runtime.background import assistants

Result = TypeVar("Result")

_MOST_THREADS = 4
_IDLE_SECONDS = 10.0  # A thread ends, with its assistant, after this long without work.


class Task(Generic[Result]):
    """Starts `work` on another thread. `purpose` completes the sentence "Tack could not ...".

    `work` must hold `compiling()` while it uses the compiler, and first calls, a fork and the
    program's exit all wait for that. So long work belongs in `assistants.call`.
    """

    def __init__(self, purpose: str, work: Callable[[], Result]) -> None:
        self._purpose = purpose
        self._work: Callable[[], Result] | None = work
        self._result: Result | None = None
        self._crew = _crew
        _crew.add(self)

    @property
    def is_done(self) -> bool:
        if self._work is not None and self._crew is not _crew:  # Its thread was lost in a fork.
            self._crew = _crew
            _crew.add(self)
        return self._work is None

    def result(self) -> Result | None:
        """None until it is done, and if it failed. A failure is given as a warning, once."""
        if not self.is_done:
            return None
        if problem := self._crew.problems.pop(self, None):
            warnings.warn(problem, RuntimeWarning, stacklevel=1)
        return self._result

    def _run(self) -> None:
        assert self._work is not None
        try:
            self._result = self._work()
        except assistants.DismissedError:
            pass
        except Exception as error:
            self._fail(error)
        self._work = None

    def _fail(self, error: Exception) -> None:
        cause = f"{type(error).__name__}: {error}"
        self._crew.problems[self] = f"Tack could not {self._purpose}, so it stays slower: {cause}"
        self._work = None


class _Crew:
    """The threads of one process."""

    def __init__(self) -> None:
        self.problems: dict[Task[Any], str] = {}  # Those that nobody has been told of.
        self._changed = threading.Condition()
        self._waiting: deque[Task[Any]] = deque()
        self._threads: set[threading.Thread] = set()
        self._unfinished = 0
        self._is_closed = False

    def add(self, task: Task[Any]) -> None:
        with self._changed:
            if self._is_closed:
                return
            if len(self._threads) < min(self._unfinished + 1, _most_threads()):
                thread = threading.Thread(target=self._serve, name="tack compiler", daemon=True)
                try:
                    thread.start()
                    self._threads.add(thread)
                except RuntimeError as error:
                    if not self._threads:
                        task._fail(error)
                        return
            self._waiting.append(task)
            self._unfinished += 1
            self._changed.notify_all()

    def _serve(self) -> None:
        try:
            while (task := self._next()) is not None:
                task._run()
                del task  # Its result must not outlive its owner.
                with self._changed:
                    self._unfinished -= 1
                    self._changed.notify_all()
        finally:
            assistants.release()

    def _next(self) -> Task[Any] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed, _IDLE_SECONDS)
            if self._waiting and not self._is_closed:
                return self._waiting.popleft()
            self._threads.discard(threading.current_thread())
            return None

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished or self._is_closed)

    def close(self) -> None:
        """A thread that was still inside a compiler would crash when its library is unloaded."""
        with self._changed:
            self._is_closed = True
            threads = list(self._threads)
            self._changed.notify_all()
        assistants.dismiss_all()
        for thread in threads:
            thread.join()
        for problem in self.problems.values():
            print(problem, file=sys.stderr)


def _most_threads() -> int:
    """One core is left to the program, if there are several."""
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    return max(1, min(cores - 1, _MOST_THREADS))


def wait() -> None:
    """Until every task so far is done. With this, a test need not depend on timing."""
    _crew.wait()


def _start_afresh() -> None:
    global _crew
    _crew = _Crew()


_crew = _Crew()
os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _crew.close())
