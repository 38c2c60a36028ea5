"""CPython's stable ABI, through ctypes."""

import ctypes
from typing import Any


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A private prototype, so that no other user of `ctypes.pythonapi` is disturbed."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


add_reference = python_function("Py_IncRef", None, ctypes.py_object)


def keep_forever(value: object) -> None:
    """For code and memory that native threads may still use while the interpreter shuts down."""
    add_reference(value)
