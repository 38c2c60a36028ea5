"""Passing a float to a kernel in a type of the caller's choice."""

from typing import Any

from tack.arrays.words import as_words, from_words
from tack.lang.func import device_class, func
from tack.lang.internal import ScalarType, from_bits


@device_class
class Real:
    """A float argument of a given type. A plain one would be f32 beside an implicit f64 array."""

    def __init__(self, value: float, type: ScalarType) -> None:
        self.words = as_words(value, type)

    @func
    def get(self) -> Any:
        return from_bits(from_words(self.words))
