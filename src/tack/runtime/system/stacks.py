"""Room on the C stack, for a compiler that is called from a thread which may have little."""

import ctypes
import functools
import operator
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_STACK_BYTES = 8 * 2**20  # What a main thread usually has.
_C = ctypes.CDLL(None)
_Attributes = ctypes.c_int64 * 16  # Room for a `pthread_attr_t`.
_start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(operator.call)


def on_large_stack(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Unless the main thread calls it, `function` runs on a new thread while its caller waits.

    So it must not need a lock that its caller holds.
    """

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if threading.get_ident() == threading.main_thread().ident:
            return function(*args, **kwargs)
        results: list[Result] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                results.append(function(*args, **kwargs))
            except BaseException as error:
                errors.append(error)

        _run_in_thread(work)
        if errors:
            raise errors.pop()
        return results[0]

    return call


def _run_in_thread(work: Callable[[], None]) -> None:
    """Python's own threads all have one stack size, which is the program's to set."""
    attributes, thread = _Attributes(), ctypes.c_void_p()
    _C.pthread_attr_init(attributes)
    _C.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
    status = _C.pthread_create(ctypes.byref(thread), attributes, _start, ctypes.py_object(work))
    _C.pthread_attr_destroy(attributes)
    if status:
        raise RuntimeError(f"cannot start a thread for the compiler: {os.strerror(status)}")
    _C.pthread_join(thread, None)
