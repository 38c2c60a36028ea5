"""asin, acos, atan and atan2. None of them branches.

Each finds a small angle by a polynomial, and adds it to or takes it from 0, pi / 2 or pi.
"""

from typing import Any

from tack.frontend.intrinsics import copysign, sqrt
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import flip_sign, odd_series, typed
from tack.frontend.primitives import to_bits
from tack.frontend.source.definition import DeviceFunction, routine


@DeviceFunction
def _turned(angle: Any, quarter_turns: Any) -> Any:
    corrected = quarter_turns * typed(angle, c.HALF_PI_LOW) + angle
    return quarter_turns * typed(angle, c.HALF_PI) + corrected


@DeviceFunction
def _small_arcsine(magnitude: Any) -> Any:
    """asin(magnitude) up to 1/2. Above that it is too steep, so half of acos(magnitude)."""
    is_steep = magnitude > 0.5
    square = 0.5 - 0.5 * magnitude if is_steep else magnitude * magnitude
    sine = sqrt(square) if is_steep else magnitude
    return is_steep, odd_series(sine, square, c.ASIN_F32, c.ASIN_F64)


@routine
def asin(x: Any) -> Any:
    is_steep, angle = _small_arcsine(abs(x))
    return copysign(_turned(-2.0 * angle, 1.0) if is_steep else angle, x)


@routine
def acos(x: Any) -> Any:
    is_steep, angle = _small_arcsine(abs(x))
    signed = copysign(angle, x) * (2.0 if is_steep else -1.0)
    return _turned(signed, 1.0 - copysign(1.0, x) if is_steep else 1.0)


@DeviceFunction
def _small_arctangent(ratio: Any) -> Any:
    return odd_series(ratio, ratio * ratio, c.ATAN_F32, c.ATAN_F64)


@routine
def atan(x: Any) -> Any:
    magnitude = abs(x)
    is_steep = magnitude > 1.0
    angle = _small_arctangent(1.0 / magnitude if is_steep else magnitude)
    return copysign(_turned(-angle, 1.0) if is_steep else angle, x)


@routine
def atan2(y: Any, x: Any) -> Any:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = (run if is_steep else rise) / (rise if is_steep else run)
    # Two zeros lie along the axis, and two infinities along the diagonal.
    angle = _small_arctangent((1.0 if run > 0.0 else 0.0) if rise == run else ratio)
    signed = flip_sign(-angle if is_steep else angle, to_bits(x))
    return copysign(_turned(signed, 1.0 if is_steep else 1.0 - copysign(1.0, x)), y)
