"""Powers of floats and of integers."""

import math
from typing import Any

from tack.frontend.intrinsics import copysign, trunc
from tack.frontend.library.exponential import exp_of_sum
from tack.frontend.library.floats import exact_product
from tack.frontend.library.logarithm import log_as_sum
from tack.frontend.primitives import is_signed, like
from tack.frontend.source.definition import cold_routine, routine


@routine
def pow(x: Any, y: Any) -> Any:
    high, low = log_as_sum(abs(x))
    product, lost = exact_product(y, high)
    result = exp_of_sum(product, y * low + lost)
    if not (0.0 < x < math.inf and abs(y) < math.inf):
        result = _special_power(x, y, result)
    return result


@cold_routine
def _special_power(x: Any, y: Any, ordinary: Any) -> Any:
    """C's rules. `ordinary` is |x|**y, provided that both are finite and x is not 0."""
    base = abs(x)
    is_limit = base == 0.0 or base == math.inf or abs(y) == math.inf
    limit = math.inf if (base > 1.0) == (y > 0.0) else 0.0
    magnitude = 1.0 if base == 1.0 else limit if is_limit else ordinary
    is_whole = trunc(y) == y
    is_odd = is_whole and 2.0 * trunc(0.5 * y) != y
    is_undefined = x != x or y != y or (-math.inf < x < 0.0 and not is_whole)
    signed = copysign(magnitude, x) if is_odd else magnitude
    return 1.0 if y == 0.0 or x == 1.0 else math.nan if is_undefined else signed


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
