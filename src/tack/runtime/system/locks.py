"""The compiler's lock, and the late imports that take it.

With one compilation at a time, threads that call a new kernel together compile it once.
"""

import functools
import gc
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tack.ir.float_mode import default_float_mode

Result = TypeVar("Result")

# The compiler recurses over nested calls and branches. Those frames are Python's own and take
# no C stack; the front end's limits come long before this one.
_RECURSION_LIMIT = 100_000

_lock = threading.RLock()

# A fork waits for the compiler, or the child would inherit LLVM in the middle of something.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def compiling() -> Iterator[None]:
    """Threads that start meanwhile, such as a driver's, inherit the default floating-point mode."""
    with _lock, default_float_mode():
        was_collecting = gc.isenabled()
        gc.disable()  # It would scan the growing IR again and again, and find nothing.
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def import_late(name: str) -> Any:
    """Import a module that not every process needs. No fork can split the import in two."""
    with _lock, default_float_mode():
        return importlib.import_module(name)


# For frequent calls, which must not wait while another thread compiles.
import_once = functools.cache(import_late)


class LateModule:
    """Stands for a module of Tack's own, and imports it when an attribute is first read.

    Make one in the `else` of an `if TYPE_CHECKING:` that imports the module under the same name,
    so that mypy and the import check see it.
    """

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools that probe a module's globals must not load it.
            raise AttributeError(attribute)
        return getattr(import_once(self.__name__), attribute)


@contextmanager
def deep_stack() -> Iterator[None]:
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def however_deep(work: Callable[[], Result]) -> Result:
    """Raise the recursion limit only if need be: it is also what protects the other threads."""
    try:
        return work()
    except RecursionError:
        pass
    with deep_stack():
        return work()
