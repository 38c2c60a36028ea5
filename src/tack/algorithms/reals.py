"""The precision of a statistic: f64 for f64 data, and otherwise f32."""

from typing import Any

from tack.arrays.operands import Operand, dtype_of
from tack.arrays.words import as_words, from_words
from tack.frontend.library.primitives import from_bits, is_double
from tack.ir.types import ScalarType, f32, f64
from tack.lang.func import device_class, func


def real_type_of(*operands: Operand) -> ScalarType:
    return f64 if any(dtype_of(operand) is f64 for operand in operands) else f32


@func
def to_real(x: Any) -> Any:
    return x if is_double(x) else f32(x)


@device_class
class Real:
    """A float argument of a given type. A plain one would be f32 beside an implicit f64 array."""

    def __init__(self, value: float, type: ScalarType) -> None:
        self.words = as_words(value, type)

    @func
    def get(self) -> Any:
        return from_bits(from_words(self.words))
