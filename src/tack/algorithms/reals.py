"""The precision of a statistic: f64 for f64 data, and otherwise f32."""

from typing import Any

import numpy as np

from tack.arrays.operands import Operand, dtype_of
from tack.frontend.library.primitives import from_bits, is_double
from tack.ir.arithmetic import convert
from tack.ir.types import ScalarType, f32, f64, i64, u32
from tack.lang.func import device_class, func


def real_type_of(*operands: Operand) -> ScalarType:
    return f64 if any(dtype_of(operand) is f64 for operand in operands) else f32


@func
def as_real(x: Any) -> Any:
    return x if is_double(x) else f32(x)


@device_class
class Real:
    """A float argument of a given type. A plain one would be f32 beside an implicit f64 array."""

    def __init__(self, value: float, type: ScalarType) -> None:
        self.words = tuple(np.array([convert(value, type)], type.numpy_dtype).view("i4").tolist())

    @func
    def get(self) -> Any:
        if len(self.words) == 1:
            return from_bits(self.words[0])
        return from_bits(i64(self.words[1]) << 32 | i64(u32(self.words[0])))
