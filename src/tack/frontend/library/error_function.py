"""erf and erfc. Away from zero, erfc(x) is exp(-x**2) times a function that changes slowly."""

from typing import Any

from tack.frontend.intrinsics import copysign, exp, fma
from tack.frontend.library import coefficients as c
from tack.frontend.library.exponential import exp_of_sum
from tack.frontend.library.floats import exact_product, fitted, typed
from tack.frontend.source.definition import DeviceFunction, routine


@DeviceFunction
def _excess(x: Any) -> Any:
    """erf(x) / x - 1, for |x| up to 1."""
    return fitted(x * x, c.ERF_F32, c.ERF_F64)


@routine
def erf(x: Any) -> Any:
    a, limit = abs(x), typed(x, c.ERF_LIMIT)
    result = a * _excess(a) + a
    if a > 1.0:
        a = min(a, limit)
        tail = fitted(a - 1.0, c.ERF_TAIL_F32, c.ERF_TAIL_F64)
        result = fma(-exp(-(a * a)), tail if a < limit else 0.0, 1.0)
    return copysign(result, x)


@DeviceFunction
def _far_erfc(a: Any) -> Any:
    """For a from 1/2 on. Each quotient is corrected by its residual."""
    pivot = typed(a, c.ERFC_PIVOT)
    inverse = 1.0 / (a + pivot)
    t = (a - pivot) * inverse
    t = fma(fma(-t, a, fma(t + 1.0, -pivot, a)), inverse, t)
    p = fitted(t, c.ERFC_F32, c.ERFC_F64)

    twice = a + a
    inverse = 1.0 / (twice + 1.0)
    quotient = p * inverse + inverse
    correction = (fma(-quotient, twice, 1.0) - quotient + p) * inverse

    square, lost = exact_product(a, a)
    bell = exp_of_sum(-square, -lost)
    return fma(bell, quotient, bell * correction)


@routine
def erfc(x: Any) -> Any:
    result = fma(-x, _excess(x), 1.0 - x)
    if abs(x) >= 0.5:
        tail = _far_erfc(min(abs(x), typed(x, c.ERFC_LIMIT)))
        result = 2.0 - tail if x < 0.0 else tail
    return result
