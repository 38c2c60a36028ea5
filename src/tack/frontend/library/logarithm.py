"""Logarithms. Each writes x as 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from typing import Any

from tack.frontend.intrinsics import copysign, fma
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import exact_product, exact_sum, fitted, typed
from tack.frontend.primitives import from_bits, is_double, like, polynomial, to_bits
from tack.frontend.source.definition import DeviceFunction, routine
from tack.ir.types import i32


@DeviceFunction
def _split_normal(x: Any) -> Any:
    shift = c.FRACTION_BITS[is_double(x)]
    k = (to_bits(x) - to_bits(typed(x, c.SQRT_HALF))) >> shift
    # Through i32, because AVX2 cannot convert 64-bit integers.
    return like(x, i32(k)), from_bits(to_bits(x) - (k << shift)) - 1.0


@DeviceFunction
def _split(x: Any) -> Any:
    """k and f. Where the logarithm is not finite, k is the logarithm and f is finite."""
    k, f = _split_normal(x)
    if not typed(x, c.SMALLEST_NORMAL) <= x < math.inf:
        k, f = _split_normal(x * typed(x, c.WHOLE_FROM))
        k -= c.FRACTION_BITS[is_double(x)]
        if not 0.0 < x < math.inf:
            k = -math.inf if x == 0.0 else x if x > 0.0 else math.nan
    return k, f


@DeviceFunction
def _log_near_one(f: Any) -> Any:
    """log(1 + f). In f64, a division is cheaper than the 14 further terms that it saves."""
    if is_double(f):
        s = f / (f + 2.0)
        square = s * s
        # The series starts with 2 * s, which is f - s * f: so its largest term is exact.
        return s * (square * polynomial(square, c.LOG_RATIO_F64) - f) + f
    else:
        return f * polynomial(f, c.LOG_F32) * f + f


@DeviceFunction
def _leading_terms(k: Any, f: Any) -> Any:
    """k * log(2) + f, rounded, and what that lost."""
    head = k * typed(f, c.LN2) + f
    return head, k * typed(f, c.LN2_LOW) + ((k * typed(f, c.LN2) - head) + f)


@DeviceFunction
def _double_log(x: Any) -> Any:
    """The series of `_log_near_one`, in the order that gives its result soonest.

    The quotient takes longest, so it starts from x and 2**k, which need no integer arithmetic.
    """
    root, exponent_bits = typed(x, c.SQRT_HALF), to_bits(like(x, math.inf))
    power = from_bits(to_bits(x * (2.0 * root)) & exponent_bits)
    # From a product of its own, or LLVM would move the one above to an integer register too.
    exponent = (to_bits(x * root) & exponent_bits) - to_bits(like(x, 0.5))
    f, below, above = from_bits(to_bits(x) - exponent) - 1.0, x - power, x + power
    head, lost = _leading_terms(like(x, i32(exponent >> c.FRACTION_BITS[1])), f)
    if not 2.0 * typed(x, c.SMALLEST_NORMAL) <= x < 1.0 / typed(x, c.SMALLEST_NORMAL):
        k, f = _split(x)
        head, lost = _leading_terms(k, f)
        below, above, lost = f, f + 2.0, lost if abs(k) < math.inf else 0.0
    s, p = below / above, c.LOG_RATIO_F64
    s2 = s * s
    s4 = s2 * s2
    lower = fma(s4, p[3] * s2 + p[2], p[1] * s2 + p[0])
    upper = fma(s4, p[6], p[5] * s2 + p[4])
    return head + fma(s * s2, fma(s4 * s4, upper, lower), fma(-s, f, lost))


@routine
def log(x: Any) -> Any:
    if is_double(x):
        return _double_log(x)
    else:  # The nearest f32 to log(2) is within a thirtieth of a place.
        k, f = _split(x)
        return k * typed(x, c.LN2) + _log_near_one(f)


@routine
def log2(x: Any) -> Any:
    k, f = _split(x)
    return _log_near_one(f) * typed(x, c.LOG2_E) + k


@routine
def log10(x: Any) -> Any:
    k, f = _split(x)
    low = k * typed(x, c.LOG10_2_LOW)
    return k * typed(x, c.LOG10_2) + (_log_near_one(f) * typed(x, c.LOG10_E) + low)


@routine
def log1p(x: Any) -> Any:
    """The quotient makes up for the digits of x that the sum loses."""
    total = 1.0 + x
    correction = (x - (total - 1.0)) / total
    return copysign(log(total) + (correction if 0.0 < total < math.inf else 0.0), x)


@DeviceFunction
def log_as_sum(x: Any) -> Any:
    """log(x) as two floats, for a finite x above 0.

    A power multiplies this error by up to `EXP_LIMIT`, so it needs 7 more bits than an f32 has,
    or 10 more than an f64. With u = 2 * f / (2 + f), log(1 + f) is u + u**3 / 12 + ..., and it is
    enough to keep the rounding errors of those two terms.
    """
    k, f = _split(x)
    u = f / (0.5 * f + 1.0)
    residual = (f - u) - 0.5 * f * u
    square, square_lost = exact_product(u, u)
    cube, cube_lost = exact_product(square, u)
    twelfth = typed(x, c.TWELFTH)
    head = cube * twelfth + u
    tail = cube * twelfth + (u - head)
    tail += (square_lost * u + cube_lost) * twelfth
    tail += residual * fitted(u, c.POW_SLOPE_F32, c.POW_SLOPE_F64)

    ln2 = typed(x, c.LN2)
    total = k * ln2 + head
    tail += (k * ln2 - total) + head
    tail += k * typed(x, c.LN2_LOW)
    return exact_sum(total, cube * fitted(square, c.POW_LOG_F32, c.POW_LOG_F64) + tail)
