"""Conversions between scalar types, and the arithmetic that Python has no total operator for."""

import math
import struct
from collections.abc import Callable
from typing import Any

from tack.ir.types import ScalarType, boolean, f32

STRUCT_CODES = {
    "i8": "b", "i16": "h", "i32": "i", "i64": "q",
    "u8": "B", "u16": "H", "u32": "I", "u64": "Q",
    "f32": "f", "f64": "d",
}  # fmt: skip

_SINGLE = struct.Struct("=f")


def convert(value: Any, type: ScalarType) -> Any:
    """A cast: integers wrap, floats round to nearest, and a float saturates to an integer.

    To a float type, the value may also be an exact ratio, as a pair of integers.
    """
    if type is boolean:
        return value & 1
    if type.is_float:
        if isinstance(value, float):
            return _to_single(value) if type is f32 else value
        numerator, denominator = value if isinstance(value, tuple) else (value, 1)
        return _round_ratio(numerator, denominator, type)
    if isinstance(value, float):
        return 0 if value != value else int(max(type.lowest, min(type.highest, value)))
    return (value - type.lowest) % (1 << type.bits) + type.lowest


def reinterpret(type: ScalarType, source: ScalarType, value: Any) -> Any:
    bits = struct.pack("=" + STRUCT_CODES[source.name], value)
    return struct.unpack("=" + STRUCT_CODES[type.name], bits)[0]


def _to_single(value: float) -> float:
    try:
        return float(_SINGLE.unpack(_SINGLE.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _round_ratio(numerator: int, denominator: int, type: ScalarType) -> float:
    """Round an exact ratio once. `denominator` is a power of two."""
    if type is f32 and (excess := abs(numerator).bit_length() - 53) > 0:
        # Round to odd at 53 bits, so that the second rounding cannot see a false tie.
        kept, lost = divmod(abs(numerator), 1 << excess)
        numerator = ((kept | bool(lost)) << excess) * (1 if numerator > 0 else -1)
    try:
        nearest = numerator / denominator
    except OverflowError:
        nearest = math.inf if numerator > 0 else -math.inf
    return _to_single(nearest) if type is f32 else nearest


def exact_multiply_add(a: float, b: float, c: float) -> float | tuple[int, int]:
    """`a * b + c` with no rounding, in a form that `convert` takes."""
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c  # The product is exact.
    if not math.isfinite(c):
        return c
    (an, ad), (bn, bd), (cn, cd) = (x.as_integer_ratio() for x in (a, b, c))
    return an * bn * cd + cn * ad * bd, ad * bd * cd


def divide(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def to_whole(rounding: Callable[[float], int], x: float) -> float:
    """A zero keeps the sign of x, and what is not finite stays as it is."""
    return math.copysign(rounding(x), x) if math.isfinite(x) else x


def quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def shift_left(a: int, count: int) -> int:
    return a << count if 0 <= count < 64 else 0


def shift_right(a: int, count: int) -> int:
    return a >> (count if 0 <= count < 64 else 64)
