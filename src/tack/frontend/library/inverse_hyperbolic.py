"""asinh, acosh and atanh. Each is `log1p` of a sum in which nothing cancels."""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import copysign, log1p, sqrt
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import typed
from tack.frontend.source.definition import DeviceFunction, routine

_HUGE = constant(2.0**60)  # From here on a 1 does not count, and soon a square would overflow.


@DeviceFunction
def _log1p_or_of_twice(excess: Any, x: Any) -> Any:
    """log(1 + excess), where for a huge x that is log(2 * x)."""
    return log1p(x if x > _HUGE else excess) + (typed(x, c.LN2) if x > _HUGE else 0.0)


@routine
def asinh(x: Any) -> Any:
    a = abs(x)
    return copysign(_log1p_or_of_twice(a * (a / (sqrt(a * a + 1.0) + 1.0)) + a, a), x)


@routine
def acosh(x: Any) -> Any:
    d = x - 1.0
    result = _log1p_or_of_twice(sqrt(d * d + (d + d)) + d, x)
    return math.nan if x < 1.0 else result


@routine
def atanh(x: Any) -> Any:
    a = abs(x)
    twice = a + a
    result = 0.5 * log1p(twice * (a / (1.0 - a)) + twice)
    return math.nan if a > 1.0 else copysign(result, x)
