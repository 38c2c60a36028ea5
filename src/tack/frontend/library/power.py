"""The float power."""

import math
from typing import Any

from tack.frontend.definition import cold_routine, routine
from tack.frontend.library.exponential import exp_of_sum
from tack.frontend.library.floats import exact_product
from tack.frontend.library.logarithm import log_as_sum
from tack.frontend.library.primitives import copysign, trunc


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
