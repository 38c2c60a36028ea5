"""Exponentials and hyperbolic functions.

Each splits its argument so that the result is 2**k times a polynomial near 1. Adding
`EXPONENT_ROUNDER` rounds to the whole number k and leaves k plus twice the bias in the low bits of
the sum, which is called `tagged` here. That saves converting k to an integer.
"""

import math
from typing import Any

from tack.frontend.intrinsics import copysign, fma
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import clamp_magnitude, exact_sum, fitted, odd_series, typed
from tack.frontend.primitives import from_bits, is_double, like, to_bits
from tack.frontend.source.definition import DeviceFunction, routine, with_shortcut


@DeviceFunction
def _scale(x: Any, tagged: Any) -> Any:
    """x * 2**k in two steps, so that the last one overflows or rounds to a denormal by itself."""
    exponents, shift = to_bits(tagged), c.FRACTION_BITS[is_double(x)]
    half = exponents >> 1
    return x * from_bits(half << shift) * from_bits((exponents - half) << shift)


@DeviceFunction
def _reduce(x: Any, rounder: Any) -> Any:
    """The tag of k, k itself, and x - k * LN2, which is exact."""
    tagged = x * typed(x, c.LOG2_E) + rounder
    k = tagged - rounder
    return tagged, k, k * -typed(x, c.LN2) + x


@DeviceFunction
def _remainder(x: Any) -> Any:
    """The tag of k, and x - k * log(2)."""
    tagged, k, rough = _reduce(x, typed(x, c.EXPONENT_ROUNDER))
    return tagged, k * -typed(x, c.LN2_LOW) + rough


@DeviceFunction
def _near_zero(r: Any) -> Any:
    return (fitted(r, c.EXP_F32, c.EXP_F64) * r + 1.0) * r + 1.0


@DeviceFunction
def _excess(rough: Any, low: Any) -> Any:
    """exp(rough + low) - 1 in f64, by Estrin's scheme, whose steps seldom wait for each other."""
    r, p = rough + low, c.EXP_F64
    r2 = r * r
    r4 = r2 * r2
    first = fma(r2, p[1] * r + p[0], low)
    second = fma(r2, p[5] * r + p[4], p[3] * r + p[2])
    third = fma(r2, p[9] * r + p[8], p[7] * r + p[6])
    return rough + fma(r4 * r4, third, fma(r4, second, first))


@DeviceFunction
def _unclamped(x: Any) -> Any:
    """k, the polynomial, and exp(x) if that is a normal number, so that k can join its exponent."""
    rounded, k, rough = _reduce(x, typed(x, c.ROUNDER))
    exponent, low = to_bits(rounded) << c.FRACTION_BITS[is_double(x)], -typed(x, c.LN2_LOW)
    if is_double(x):
        excess, power = _excess(rough, k * low), from_bits(exponent + to_bits(like(x, 1.0)))
        return k, excess + 1.0, excess * power + power
    else:
        near_one = _near_zero(k * low + rough)
        return k, near_one, from_bits(exponent + to_bits(near_one))


@routine
def _has_normal_exp(x: Any) -> Any:
    return abs(x) < typed(x, c.EXP_NORMAL_LIMIT)


@routine
def _normal_exp(x: Any) -> Any:
    _, _, result = _unclamped(x)
    return result


@routine
def _far_exp(x: Any, k: Any, near_one: Any) -> Any:
    """As a routine it stays behind a branch, so that ordinary arguments do not wait for it."""
    beyond = 0.0 if x < 0.0 else x * math.inf
    tagged = k + typed(x, c.EXPONENT_ROUNDER)
    return _scale(near_one, tagged) if abs(x) < typed(x, c.EXP_LIMIT) else beyond


@with_shortcut(_normal_exp, applies=_has_normal_exp)
def exp(x: Any) -> Any:
    if is_double(x):
        k, near_one, result = _unclamped(x)
        return result if _has_normal_exp(x) else _far_exp(x, k, near_one)
    else:  # The tail of a bell curve often underflows in f32, so a branch would be taken often.
        tagged, r = _remainder(clamp_magnitude(x, typed(x, c.EXP_LIMIT)))
        return _scale(_near_zero(r), tagged)


@routine
def exp2(x: Any) -> Any:
    bounded, rounder = clamp_magnitude(x, typed(x, c.EXP2_LIMIT)), typed(x, c.EXPONENT_ROUNDER)
    tagged = bounded + rounder
    r = bounded - (tagged - rounder)
    return _scale(fitted(r, c.EXP2_F32, c.EXP2_F64) * r + 1.0, tagged)


@routine
def expm1(x: Any) -> Any:
    """2**k * (exp(r) - 1) + (2**k - 1). It works in halves, as the last 2**k is too large."""
    limit = typed(x, c.EXPM1_LIMIT)
    tagged, r = _remainder(-40.0 if x < -40.0 else limit if limit < x else x)
    half = from_bits((to_bits(tagged) << c.FRACTION_BITS[is_double(x)]) - to_bits(like(x, 2.0)))
    excess = r * r * fitted(r, c.EXP_F32, c.EXP_F64) + r
    return copysign(excess if half == 0.5 else 2.0 * (half * excess + (half - 0.5)), x)


@DeviceFunction
def exp_of_sum(high: Any, low: Any) -> Any:
    """exp(high + low), for a `low` near the last place of `high`.

    The error before the last rounding is under half a place, so a result that the type can
    hold comes out exactly.
    """
    limit = typed(high, c.EXP_LIMIT)
    tagged, k, r = _reduce(clamp_magnitude(high, limit), typed(high, c.EXPONENT_ROUNDER))
    correction = k * -typed(r, c.LN2_LOW) + (low if abs(high) < limit else 0.0)
    head, lost = exact_sum(1.0, r)
    tail = r * r * fitted(r, c.EXP_F32, c.EXP_F64) + lost
    return _scale(head + (correction * (head + tail) + tail), tagged)


@DeviceFunction
def _half_exp(magnitude: Any) -> Any:
    """exp(magnitude) / 2, which stays finite a little longer than the exponential."""
    limit = typed(magnitude, c.EXP_LIMIT)
    tagged, r = _remainder(limit if limit < magnitude else magnitude)
    return _scale(_near_zero(r), tagged - 1.0)


@routine
def cosh(x: Any) -> Any:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@routine
def sinh(x: Any) -> Any:
    magnitude = abs(x)
    half = _half_exp(magnitude)
    large = half - 0.25 / half
    small = odd_series(magnitude, x * x, c.SINH_F32, c.SINH_F64)
    return copysign(small if magnitude < 1.0 else large, x)


@routine
def tanh(x: Any) -> Any:
    """With m = exp(-2 * |x|) - 1, the magnitude is -m / (m + 2), and nothing cancels."""
    exponent = -2.0 * abs(x)
    tagged, r = _remainder(-40.0 if exponent < -40.0 else exponent)  # From there on, m is -1.
    power = from_bits((to_bits(tagged) << c.FRACTION_BITS[is_double(x)]) - to_bits(like(x, 1.0)))
    m = power * (r * r * fitted(r, c.EXP_F32, c.EXP_F64) + r) + (power - 1.0)
    return copysign(m / (m + 2.0), x)
