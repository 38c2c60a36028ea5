"""Operators that no machine has as one instruction."""

from typing import Any

from tack.frontend.definition import routine
from tack.frontend.library.primitives import is_signed, like


@routine
def integer_power(base: Any, exponent: Any) -> Any:
    """Exact modulo the base's width. A negative exponent gives the truncated real result."""
    one, zero = like(base, 1), like(exponent, 0)
    if exponent < zero:
        if is_signed(base):
            if base == -one:
                return base if exponent & like(exponent, 1) else one
        return like(base, base == one)
    result = one
    while exponent != zero:
        if exponent & like(exponent, 1):
            result *= base
        base *= base
        exponent >>= 1
    return result
