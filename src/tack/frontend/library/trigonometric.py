"""sin, cos and tan. Each writes |x| as k * pi / 2 + r, with |r| up to about pi / 4."""

from typing import Any

from tack.frontend.constants import constant
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import fitted, flip_sign, odd_series, typed
from tack.frontend.library.huge_angles import reduce_huge
from tack.frontend.primitives import is_double, to_bits
from tack.frontend.source.definition import DeviceFunction, cold_routine, routine

# Up to here, three floats hold enough of pi / 2, and the third is too small to add much rounding.
_HUGE = constant((2.0**17, 2.0**26))


@DeviceFunction
def _reduce(angle: Any) -> Any:
    """An integer that ends in the bits of k, and r."""
    rounder = typed(angle, c.ROUNDER)
    tagged = angle * typed(angle, c.TWO_OVER_PI) + rounder
    k = tagged - rounder
    r = k * -typed(angle, c.HALF_PI) + angle  # Exact.
    r += k * -typed(angle, c.HALF_PI_LOW)
    r += k * -typed(angle, c.HALF_PI_LOWEST)
    return to_bits(tagged), r


@DeviceFunction
def _sine_and_cosine(r: Any) -> Any:
    square = r * r
    sine = odd_series(r, square, c.SIN_F32, c.SIN_F64)
    return sine, square * fitted(square, c.COS_F32, c.COS_F64) + 1.0


@DeviceFunction
def _sine(k: Any, r: Any) -> Any:
    sine, cosine = _sine_and_cosine(r)
    top = 63 if is_double(r) else 31
    return flip_sign(cosine if k << top < 0 else sine, k << (top - 1))


@DeviceFunction
def _tangent(k: Any, r: Any) -> Any:
    sine, cosine = _sine_and_cosine(r)
    is_odd = k << (63 if is_double(r) else 31) < 0
    return (-cosine if is_odd else sine) / (sine if is_odd else cosine)


@cold_routine
def _huge_sine(angle: Any, quarter_turns: Any) -> Any:
    k, r = reduce_huge(angle)
    return _sine(k + quarter_turns, r)


@cold_routine
def _huge_tangent(angle: Any) -> Any:
    k, r = reduce_huge(angle)
    return _tangent(k, r)


@DeviceFunction
def _turned_sine(angle: Any, quarter_turns: Any) -> Any:
    # The usual path comes before the branch, so that sin(x) and cos(x) can share its work.
    k, r = _reduce(angle)
    result = _sine(k + quarter_turns, r)
    if angle > typed(angle, _HUGE):
        result = _huge_sine(angle, quarter_turns)
    return result


@routine
def sin(x: Any) -> Any:
    return flip_sign(_turned_sine(abs(x), 0), to_bits(x))


@routine
def cos(x: Any) -> Any:
    return _turned_sine(abs(x), 1)


@routine
def tan(x: Any) -> Any:
    angle = abs(x)
    k, r = _reduce(angle)
    result = _tangent(k, r)
    if angle > typed(x, _HUGE):
        result = _huge_tangent(angle)
    return flip_sign(result, to_bits(x))
