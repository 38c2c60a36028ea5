"""Copying and filling the first elements of an array. As in a kernel, `n` is not checked."""

from typing import Any

from tack.algorithms.operands import check_storable, detached, device_of
from tack.arrays.operands import Operand, element_of
from tack.arrays.parameters import as_integer
from tack.lang.creation import full
from tack.lang.kernel import kernel

__all__ = ["copy", "copy_with_offset", "fill_value"]


def copy(src: Operand, dst: Operand, n: int) -> None:
    """Set `dst[k] = src[k]` for k below `n`, converting as a kernel's store does."""
    copy_with_offset(src, dst, 0, n)


def copy_with_offset(src: Operand, dst: Operand, dst_offset: int, n: int) -> None:
    """Set `dst[dst_offset + k] = src[k]` for k below `n`. The arrays may overlap."""
    device = device_of(src=src, dst=dst)
    check_storable(src, dst)
    offset, count = as_integer(dst_offset, "dst_offset"), as_integer(n, "n")
    _copy(detached(src, dst, device, count), dst, offset, count)


def fill_value(dst: Operand, value: Any, n: int) -> None:
    """Set the first `n` elements to a scalar, or to one vector or matrix."""
    device = device_of(dst=dst)
    # As a scalar argument, the value would be rounded to the kernel's precision.
    _fill(dst, full(1, value, element_of(dst), device=device), as_integer(n, "n"))


@kernel
def _copy(src: Any, dst: Any, offset: Any, n: Any) -> None:
    for k in range(n):
        dst[offset + k] = src[k]


@kernel
def _fill(dst: Any, value: Any, n: Any) -> None:
    for k in range(n):
        dst[k] = value[0]
