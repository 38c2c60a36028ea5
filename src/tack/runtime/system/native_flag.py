"""A flag that a driver's thread can set through a C callback, with no GIL and no Python code."""

import ctypes

from tack.runtime.system.cpython import python_function

_new_lock = python_function("PyThread_allocate_lock", ctypes.c_void_p)
_acquire = python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_free_lock = python_function("PyThread_free_lock", None, ctypes.c_void_p)


class NativeFlag:
    """`setter(argument)` sets it, once. It is a held lock, which that function releases."""

    setter = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, ctypes.c_void_p).value or 0

    def __init__(self) -> None:
        self.argument, self._is_set = _new_lock(), False
        if not self.argument:
            raise MemoryError("the system has no lock left")
        _acquire(self.argument, False)

    def is_set(self) -> bool:
        if not self._is_set and _acquire(self.argument, False):
            self._is_set = True
        return self._is_set

    def __del__(self) -> None:
        if self._is_set:  # Until then, the driver may still call the setter.
            _free_lock(self.argument)
