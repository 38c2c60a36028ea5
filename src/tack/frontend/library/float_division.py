"""`//` and `%` of floats: as CPython in the operands' type, and as NumPy for a zero divisor."""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import copysign, floor
from tack.frontend.library.floats import flip_sign, typed
from tack.frontend.primitives import like, to_bits
from tack.frontend.source.definition import DeviceFunction, cold_routine, routine

# Below this quotient, the roundings in CPython's method cannot move it off the true floor.
_SMALL_QUOTIENT = constant((2.0**21, 2.0**50))


@DeviceFunction
def _opposes(rest: Any, divisor: Any) -> Any:
    return flip_sign(rest, to_bits(divisor)) < 0.0


@DeviceFunction
def _small_divmod(a: Any, b: Any) -> Any:
    """The true floor of a / b, and the remainder rounded once, if `_is_small`."""
    guess = floor(a / b)
    rest = a - guess * b
    is_over = _opposes(rest, b)  # The division rounded up to a whole number.
    return (guess - 1.0 if is_over else guess), (rest + b if is_over else rest)


@DeviceFunction
def _is_small(a: Any, b: Any) -> Any:
    return abs(a / b) < typed(a, _SMALL_QUOTIENT) and abs(b) < math.inf


@routine
def floordiv(a: Any, b: Any) -> Any:
    quotient, _ = _small_divmod(a, b)
    if not _is_small(a, b):
        quotient = _any_floordiv(a, b)
    return quotient


@routine
def mod(a: Any, b: Any) -> Any:
    _, rest = _small_divmod(a, b)
    if not _is_small(a, b):
        rest = _truncated_remainder(a, b)
        if _opposes(rest, b):
            rest += b
    return copysign(rest, b)


@cold_routine
def _any_floordiv(a: Any, b: Any) -> Any:
    rest = _truncated_remainder(a, b)
    nearly_whole = (a - rest) / b - like(a, _opposes(rest, b))
    below = floor(nearly_whole)
    nearest = below + 1.0 if nearly_whole - below > 0.5 else below
    return a / b if b == 0.0 else copysign(nearest, a / b)


@cold_routine
def _truncated_remainder(a: Any, b: Any) -> Any:
    """C's fmod, by long division with digits as large as `_small_divmod` allows. It is exact."""
    rest, divisor, base = abs(a), abs(b), typed(a, _SMALL_QUOTIENT)
    if not (rest < math.inf and divisor > 0.0):
        return like(a, math.nan)
    digits, multiple = divisor <= rest, divisor
    while multiple * base <= rest:
        digits, multiple = digits + 1, multiple * base
    for _digit in range(digits):
        _, rest = _small_divmod(rest, multiple)
        multiple /= base
    return copysign(rest, a)
