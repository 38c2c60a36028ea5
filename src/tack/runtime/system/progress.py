"""A note on the terminal while the compiler keeps a program waiting.

A *run* is compilations that follow each other closely, as a filter's do. Once one has taken two
seconds, the note stands after the cursor for as long as the compiler works, and no longer. So the
program's own output never meets it.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import TextIO

QUIET_SECONDS = 2.0
_LONGEST_GAP = 1.0  # In seconds, within a run.
_TICK_SECONDS = 0.5
# These keep the cursor where it is, and a long note on its line.
_BEFORE, _AFTER, _ERASE = "\x1b7\x1b[?7l", "\x1b[?7h\x1b8", "\x1b[K"


@dataclass
class _Run:
    seconds: float = 0.0
    ended: float = 0.0


_run = _Run()


@contextlib.contextmanager
def shown(kernel: str) -> Iterator[None]:
    """For work on a kernel, under the compiler's lock."""
    if (terminal := _terminal()) is None:
        yield
        return
    started, is_over = monotonic(), threading.Event()
    earlier = _run.seconds if started - _run.ended < _LONGEST_GAP else 0.0

    def keep_up() -> None:
        if is_over.wait(max(QUIET_SECONDS - earlier, 0)):
            return
        while not is_over.is_set():
            note = f"tack: compiling {kernel} ({earlier + monotonic() - started:.0f} s so far)"
            _write(terminal, f"{_BEFORE}{note}{_ERASE}{_AFTER}")
            is_over.wait(_TICK_SECONDS)
        _write(terminal, _ERASE)

    thread = threading.Thread(target=keep_up, name="tack progress", daemon=True)
    try:
        with contextlib.suppress(RuntimeError):  # The system has no thread to give.
            thread.start()
        yield
    finally:
        is_over.set()
        if thread.is_alive():
            thread.join()
        _run.ended = monotonic()
        _run.seconds = earlier + _run.ended - started


def _terminal() -> TextIO | None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # It may be None, or closed.
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr
    return None


def _write(terminal: TextIO, text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        if not _is_in_background(terminal):
            terminal.write(text)
            terminal.flush()


def _is_in_background(terminal: TextIO) -> bool:
    """After `python script.py &`, the cursor is the shell's, or an editor's."""
    try:
        return os.tcgetpgrp(terminal.fileno()) != os.getpgrp()
    except OSError:  # No shell controls the program through this terminal.
        return False
