"""The floating-point mode in which Tack's arithmetic is defined.

A thread's mode says how results round, whether denormals count as zero, and which exceptions trap.
Any library may change it, and it governs Python's floats and every compiler's too.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_C = ctypes.PyDLL(None)  # The calls are too short to give up the GIL for.
_Environment = ctypes.c_int64 * 8  # Room for a `fenv_t`, which has at most 32 bytes.

# C's `FE_DFL_ENV`. It is a macro, which glibc and musl define as -1.
if sys.platform == "darwin":
    _DEFAULT = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(_C, "_FE_DFL_ENV")))
else:
    _DEFAULT = ctypes.c_void_p(-1)


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Round to nearest, keep denormals and trap nothing. Afterwards the thread is as it was."""
    saved = _Environment()
    _C.fegetenv(saved)
    try:
        _C.fesetenv(_DEFAULT)
        yield
    finally:
        _C.fesetenv(saved)
