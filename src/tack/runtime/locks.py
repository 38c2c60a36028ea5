"""One compilation at a time, so that threads that call a new kernel together compile it once."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The compiler recurses over nested calls and branches. Those frames are Python's own and take
# no C stack, so this limit is safe; the front end's limits come first.
_RECURSION_LIMIT = 100_000

_lock = threading.RLock()

# A fork waits for the compiler, or the child would inherit LLVM in the middle of something.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def compiling() -> Iterator[None]:
    with _lock:
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        gc.disable()  # It would scan the growing IR again and again, and find nothing.
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()
