"""A *nudge* is the signal with which the scheduler breaks into a thread that runs a kernel."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tack.codegen.llvm.handwritten.words import Function, Word

# Neither system sends this one on x86-64 or AArch64, so programs have no use for it.
if sys.platform == "linux":
    NUDGE = signal.SIGSTKFLT
else:
    NUDGE = signal.SIGEMT

_SET_WORDS = 16  # Room for a `sigset_t`.


def _change_mask(f: Function, how: int) -> Word:
    """Gives the mask that the thread had."""
    only_nudge, previous = f.stack(_SET_WORDS), f.stack(_SET_WORDS)
    f.call("sigemptyset", only_nudge, returns="i32")
    f.call("sigaddset", only_nudge, NUDGE, returns="i32")
    f.call("pthread_sigmask", how, only_nudge, previous, returns="i32")
    return previous


def accept_nudges(f: Function) -> None:
    _change_mask(f, signal.SIG_UNBLOCK)


@contextmanager
def undisturbed(f: Function) -> Iterator[None]:
    """For kernel code that takes a lock, and so must not be abandoned. A nudge waits."""
    previous = _change_mask(f, signal.SIG_BLOCK)
    yield
    f.call("pthread_sigmask", signal.SIG_SETMASK, previous, 0, returns="i32")
