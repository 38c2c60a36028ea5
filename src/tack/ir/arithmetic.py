"""What every `Op` computes, on Python numbers.

This is the definition: the constant folder and the interpreter run it, and each back end has
to match it bit for bit. Every operation is total.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from tack.ir.types import ScalarType, boolean, f32

COMPARISONS = frozenset({"eq", "ne", "lt", "le"})

STRUCT_CODES = {
    "i8": "b", "i16": "h", "i32": "i", "i64": "q",
    "u8": "B", "u16": "H", "u32": "I", "u64": "Q",
    "f32": "f", "f64": "d",
}  # fmt: skip

_SINGLE = struct.Struct("=f")


def evaluate(op: str, type: ScalarType, source: ScalarType, operands: Sequence[Any]) -> Any:
    """Apply `op` for a result of `type`. `source` is the type of the first operand."""
    if op == "cast" or op == "truncate":
        return convert(operands[0], type)
    if op == "bitcast":
        bits = struct.pack("=" + STRUCT_CODES[source.name], operands[0])
        return struct.unpack("=" + STRUCT_CODES[type.name], bits)[0]
    if op == "fma":
        return _fused_multiply_add(type, *operands)
    if type.is_float:
        return convert(FLOAT_OPS[op](*operands), type)
    return convert(INTEGER_OPS[op](*operands), type)


def convert(value: Any, type: ScalarType) -> Any:
    """A cast: integers wrap, floats round to nearest, and a float saturates to an integer."""
    if type is boolean:
        return value & 1
    if type.is_float:
        if isinstance(value, float):
            return _to_single(value) if type is f32 else value
        return _round_ratio(value, 1, type)
    if isinstance(value, float):
        return 0 if value != value else int(max(type.lowest, min(type.highest, value)))
    return (value - type.lowest) % (1 << type.bits) + type.lowest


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


def _fused_multiply_add(type: ScalarType, a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c  # The product is exact.
    if not math.isfinite(c):
        return c
    (an, ad), (bn, bd), (cn, cd) = (x.as_integer_ratio() for x in (a, b, c))
    return _round_ratio(an * bn * cd + cn * ad * bd, ad * bd * cd, type)


def _divide(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def _to_integral(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift_left(a: int, count: int) -> int:
    return a << count if 0 <= count < 64 else 0


def _shift_right(a: int, count: int) -> int:
    return a >> (count if 0 <= count < 64 else 64)


_COMMON_OPS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    # A NaN loses, and a tie gives the second operand, which fixes the sign of a zero.
    "min": lambda a, b: a if a < b or b != b else b,
    "max": lambda a, b: a if a > b or b != b else b,
    "select": lambda condition, a, b: a if condition else b,
}

# A double holds the f32 result of + - * / sqrt closely enough that rounding twice is harmless.
FLOAT_OPS: dict[str, Callable[..., Any]] = {
    **_COMMON_OPS,
    "div": _divide,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "floor": _to_integral(math.floor),
    "ceil": _to_integral(math.ceil),
    "trunc": _to_integral(math.trunc),
    "rint": _to_integral(round),
    "copysign": math.copysign,
}

INTEGER_OPS: dict[str, Callable[..., Any]] = {
    **_COMMON_OPS,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "shift_left": _shift_left,  # The count has any integer type.
    "shift_right": _shift_right,
    # The machine's forms of those four. `expand_arithmetic` makes them, and `truncate`
    # from a float's `cast`, with operands that cannot trap or overflow.
    "quot": _quotient,
    "shl": _shift_left,
    "shr": _shift_right,
}
