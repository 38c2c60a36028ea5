"""gamma and lgamma. Both come from the logarithm of gamma's magnitude, as the sum of two floats.

The error of a logarithm of up to 710 becomes gamma's relative error, so one float is too few.
"""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import copysign, floor, fma
from tack.frontend.library import coefficients as c
from tack.frontend.library.exponential import exp_of_sum
from tack.frontend.library.floats import exact_product, exact_sum, fitted, typed
from tack.frontend.library.logarithm import log_as_sum
from tack.frontend.primitives import like
from tack.frontend.source.definition import DeviceFunction, routine

_LARGE = constant(8)  # Stirling's series serves from here on.


@DeviceFunction
def _add(a: Any, b: Any) -> Any:
    """The sum of two pairs, whichever is larger."""
    high = a[0] + b[0]
    share = high - a[0]
    return high, ((a[0] - (high - share)) + (b[0] - share)) + (a[1] + b[1])


@DeviceFunction
def _times(pair: Any, factor: Any) -> Any:
    high, lost = exact_product(pair[0], factor)
    return high, fma(pair[1], factor, lost)


@DeviceFunction
def _log(pair: Any) -> Any:
    """Of a pair's magnitude."""
    high, low = log_as_sum(abs(pair[0]))
    return high, low + pair[1] / pair[0]


@DeviceFunction
def _negated(pair: Any) -> Any:
    return -pair[0], -pair[1]


@DeviceFunction
def _steps_from_two(x: Any, n: Any) -> Any:
    """The product that takes gamma(2 + x - n) up to gamma(x), or for n below 2 divides it down."""
    one, zero = like(x, 1.0), like(x, 0.0)
    product = _times(exact_sum(one, x if n == 0.0 else zero), x if n < 2.0 else one)
    for k in range(1, _LARGE - 1):
        product = _times(product, x - like(x, k) if n >= like(x, k + 2) else one)
    return product


@DeviceFunction
def _stirling(x: Any, log: Any) -> Any:
    """x * (log(x) - 1) - log(x) / 2 + log(2 * pi) / 2, and a series in 1 / x."""
    inverse = 1.0 / x
    series = inverse * fitted(inverse * inverse, c.STIRLING_F32, c.STIRLING_F64)
    fixed = typed(x, c.HALF_LOG_TAU), typed(x, c.HALF_LOG_TAU_LOW) + series
    return _add(_times((log[0] - 1.0, log[1]), x), _add(fixed, (-0.5 * log[0], -0.5 * log[1])))


@DeviceFunction
def _near_two(z: Any) -> Any:
    """At 2 + z, for |z| up to 1/2."""
    rest = z * fitted(z, c.LGAMMA_F32, c.LGAMMA_F64) + typed(z, c.LGAMMA_SLOPE_LOW)
    return _times((typed(z, c.LGAMMA_SLOPE), rest), z)


@DeviceFunction
def _log_gamma(x: Any) -> Any:
    """For an x that is no pole. The first part is infinite if the sum is."""
    is_reflected = x < -0.5
    a = -x if is_reflected else x
    n, is_large = round(a), a >= _LARGE
    log = _log((a, like(x, 0.0)) if is_large else _steps_from_two(a, n))
    if is_large:
        total = _stirling(a, log)
    else:
        total = _add(_near_two(a - n), _negated(log) if n < 2.0 else log)
    if is_reflected:  # gamma(x) * gamma(-x) is -pi / (x * sin(pi * x)).
        square, lost = exact_product(a - n, a - n)
        first = typed(x, c.SINC_BEND)
        rest = square * fitted(square, c.SINC_F32, c.SINC_F64) + typed(x, c.SINC_BEND_LOW)
        bend = _times((first, rest), square)
        sinc = _add(exact_sum(like(x, 1.0), bend[0]), (fma(first, lost, bend[1]), like(x, 0.0)))
        total = _negated(_add(total, _log(_times(_times(sinc, a - n), a))))
    high, low = total
    overflows = is_large and not a * (log[0] - 1.0) < math.inf
    return (like(x, math.inf), low) if overflows else _add((high, 0.0), (low, 0.0))


@DeviceFunction
def _is_pole(x: Any) -> Any:
    return x <= 0.0 and floor(x) == x


@routine
def lgamma(x: Any) -> Any:
    high, _ = _log_gamma(x)
    return math.inf if _is_pole(x) else high


@routine
def gamma(x: Any) -> Any:
    high, low = _log_gamma(x)
    magnitude, half = exp_of_sum(high, low), 0.5 * floor(x)
    at_pole = copysign(math.inf, x) if x == 0.0 else math.nan
    return at_pole if _is_pole(x) else -magnitude if x < 0.0 and floor(half) != half else magnitude
