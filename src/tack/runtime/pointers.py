"""Pointers as other libraries hand them over."""

import ctypes
import numbers
from typing import Any

import numpy as np


def as_integer(ptr: Any) -> int:
    """An integer, a `c_void_p`, or a handle that converts to an integer, as `CUdeviceptr` does."""
    if isinstance(ptr, ctypes.c_void_p):
        return ptr.value or 0
    # These convert too, but to their value and not to where they are.
    is_data = hasattr(ptr, "__len__") or isinstance(ptr, (bool, np.bool_))
    is_data |= isinstance(ptr, numbers.Number) and not isinstance(ptr, numbers.Integral)
    if is_data or not (hasattr(ptr, "__index__") or hasattr(ptr, "__int__")):
        raise TypeError(f"a pointer must be an integer address, not {type(ptr).__name__}")
    return int(ptr)


def as_address(ptr: Any, *, may_be_null: bool, bits: int = 63) -> int:
    address = as_integer(ptr)
    if not (0 if may_be_null else 1) <= address < 2**bits:
        raise ValueError(f"{address} is not an address")
    return address
