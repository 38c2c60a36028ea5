"""Copying and filling the first elements of an array."""

from typing import Any

from tack.algorithms.allocation import detached
from tack.algorithms.validation import check_storable, check_stretch, check_writable, device_of
from tack.arrays.operands import Operand, element_of, flat
from tack.arrays.parameters import as_integer
from tack.lang import array_kernels
from tack.lang.creation import full
from tack.surface import showing

__all__ = ["copy", "copy_with_offset", "fill_value"]
__dir__ = showing(__all__)


def copy(src: Operand, dst: Operand, n: int) -> None:
    """Set `dst[k] = src[k]` for k below `n`, converting as a kernel's store does."""
    copy_with_offset(src, dst, 0, n)


def copy_with_offset(src: Operand, dst: Operand, dst_offset: int, n: int) -> None:
    """Set `dst[dst_offset + k] = src[k]` for k below `n`. The arrays may overlap."""
    device = device_of(src=src, dst=dst)
    check_storable(src, dst, "dst")
    offset, count = as_integer(dst_offset, "dst_offset"), as_integer(n, "n")
    check_stretch(src, "src", 0, count)
    check_stretch(dst, "dst", offset, count)
    array_kernels.copy(detached(src, dst, device, count), flat(dst), count, 0, offset)


def fill_value(dst: Operand, value: Any, n: int) -> None:
    """Set the first `n` elements to a scalar, or to one vector or matrix."""
    device = device_of(dst=dst)
    check_writable(dst, "dst")
    count = as_integer(n, "n")
    check_stretch(dst, "dst", 0, count)
    # As a scalar argument, the value would be rounded to the kernel's precision.
    array_kernels.fill(flat(dst), full(1, value, element_of(dst), device=device), count)
