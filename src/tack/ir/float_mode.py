"""The floating-point mode in which Tack's arithmetic is defined.

A thread's mode says how results round, whether denormals count as zero, and which exceptions trap.
Any library may change it, and it governs Python's floats and every compiler's too.
"""

import ctypes
import sys

_C = ctypes.PyDLL(None)  # The calls are too short to give up the GIL for.
_get, _set = _C.fegetenv, _C.fesetenv
_Environment = ctypes.c_int64 * 8  # Room for a `fenv_t`, which has at most 32 bytes.

# C's `FE_DFL_ENV`. It is a macro, which glibc and musl define as -1.
if sys.platform == "darwin":
    _DEFAULT = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(_C, "_FE_DFL_ENV")))
else:
    _DEFAULT = ctypes.c_void_p(-1)


class default_float_mode:  # Every call enters one, which is too often for a `contextmanager`.
    """Round to nearest, keep denormals and trap nothing. Afterwards the thread is as it was."""

    __slots__ = ("_saved",)

    def __enter__(self) -> None:
        self._saved = _Environment()
        _get(self._saved)
        _set(_DEFAULT)

    def __exit__(self, *_: object) -> None:
        _set(self._saved)
