"""The real functions that complex division, `sqrt` and `log` are made of."""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import hypot, log, sqrt
from tack.frontend.library.floats import exact_product, exact_sum, typed
from tack.frontend.primitives import like
from tack.frontend.source.definition import DeviceFunction, routine

# Between `_SAFE` and its reciprocal a square keeps its digits. `_SCALE` takes the rest there.
_SAFE, _SCALE = constant((2.0**50, 2.0**450)), constant((2.0**90, 2.0**600))
_LOG_OF_SCALE = constant((90 * math.log(2), 600 * math.log(2)))
# Above `_HUGE` a sum may overflow. Below `_TINY` a product may lose digits, until it is lifted.
_HUGE, _TINY = constant((2.0**125, 2.0**1021)), constant((2.0**-100, 2.0**-960))
_ROOT_OF_LIFT = constant((2.0**25, 2.0**57))
_NEGLIGIBLE_SQUARE = constant((2.0**-13, 2.0**-28))


@DeviceFunction
def _room(x: Any, y: Any) -> Any:
    """A power of 2 whose square takes x + yj away from the ends of the range, and its inverse."""
    size, lift = max(abs(x), abs(y)), typed(x, _ROOT_OF_LIFT)
    factor, inverse = like(x, 1.0), like(x, 1.0)
    if size > typed(x, _HUGE):
        factor, inverse = like(x, 0.5), like(x, 2.0)
    if size < typed(x, _TINY):
        factor, inverse = lift, 1.0 / lift
    return factor, inverse


@routine
def real_of_quotient(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Of (a + bj) / (c + dj), by Smith's method. Nothing is fused, so the bits are CPython's."""
    above, undo = _room(a, b)
    below, _ = _room(c, d)
    top, bottom, back = above * above, below * below, undo * below
    first, second, large, small = (a, b, c, d) if abs(c) >= abs(d) else (b, a, d, c)
    ratio = small / large
    over, under = second * top * ratio, small * bottom * ratio
    quotient = (first * top + over) / (large * bottom + under) * (back * back)
    return a * math.inf if c == 0 and d == 0 else quotient


@routine
def larger_part_of_root(x: Any, y: Any) -> Any:
    """The magnitude of the real part of sqrt(x + yj), or for negative x of the imaginary part."""
    factor, inverse = _room(x, y)
    a, b = abs(x) * (factor * factor), y * (factor * factor)
    return math.inf if abs(y) == math.inf else sqrt(0.5 * (a + hypot(a, b))) * inverse


@DeviceFunction
def _any_exact_sum(x: Any, y: Any) -> Any:
    large, small = (x, y) if abs(x) > abs(y) else (y, x)
    return exact_sum(large, small)


@routine
def log_of_magnitude(x: Any, y: Any) -> Any:
    """Near the unit circle, all of it may lie in what the squares lose by rounding."""
    size, scale, offset = max(abs(x), abs(y)), like(x, 1.0), like(x, 0.0)
    if size > typed(x, _SAFE):
        scale, offset = 1.0 / typed(x, _SCALE), typed(x, _LOG_OF_SCALE)
    if size < 1.0 / typed(x, _SAFE):
        scale, offset = typed(x, _SCALE), -typed(x, _LOG_OF_SCALE)
    first, lost_by_first = exact_product(x * scale, x * scale)
    second, lost_by_second = exact_product(y * scale, y * scale)
    square, lost_by_sum = _any_exact_sum(first, second)
    lost, lost_again = _any_exact_sum(lost_by_first, lost_by_second)
    gap, lost_by_gap = exact_sum(square - 1.0, lost_by_sum)
    excess = (gap + lost) + (lost_again + lost_by_gap)
    near = excess - 0.5 * excess * excess
    far = log(square) + (0.0 if square == 0 else (lost_by_sum + lost) / square)
    doubled = near if abs(gap) < typed(x, _NEGLIGIBLE_SQUARE) else far
    return math.inf if size == math.inf else 0.5 * doubled + offset
