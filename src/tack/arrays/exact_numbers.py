"""Passing a number to a kernel exactly, as a tuple of i32 words.

As a plain scalar, a float would be rounded to the kernel's precision, and an integer's type, and so
the compiled code, would depend on its value.
"""

from typing import Any

import numpy as np

from tack.lang.func import device_class, func
from tack.lang.internal import ScalarType, convert, f32, from_bits, i32, i64, u32
from tack.lang.roles import Pack


def as_words(number: int | float, dtype: ScalarType) -> tuple[int, ...]:
    """The bits of an f32, or the low and high halves of an i64 or f64."""
    if dtype is f32:  # Some devices have no f64 to narrow.
        return (int(np.float32(convert(number, f32)).view(np.int32)),)
    bits = int(np.float64(number).view(np.int64)) if dtype.is_float else int(number)
    return int(convert(bits, i32)), int(convert(bits >> 32, i32))


@func
def from_words(words: Pack) -> Any:
    """The integer, or the float's bits."""
    if len(words) == 1:
        return words[0]
    return i64(words[1]) << 32 | i64(u32(words[0]))


@device_class
class Real:
    """A float argument of a given type. A plain one would be f32 beside an implicit f64 array."""

    def __init__(self, value: float, type: ScalarType) -> None:
        self.words = as_words(value, type)

    @func
    def get(self) -> Any:
        return from_bits(from_words(self.words))
