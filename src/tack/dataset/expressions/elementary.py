"""Device functions for the operations of expressions that the kernel language lacks."""

import math
from typing import Any

from tack.lang.func import func
from tack.lang.internal import copysign, exp, isfinite, like, log, select, sqrt, tanh
from tack.lang.roles import Num, Vec


@func
def power(x: Num, y: Num) -> Any:
    """Exponents arrive at run time, so the common ones are picked out there."""
    if y == 2:
        return x * x
    if y == 1:
        return x
    if y == 3:
        return x * x * x
    return x**y


@func
def fmod(x: Num, y: Num) -> Any:
    return copysign(abs(x) % abs(y), x)


@func
def log1p(x: Num) -> Any:
    """The quotient makes up for the digits of x that the sum loses."""
    total = 1.0 + x
    return select((total == 1) | (x == math.inf), x, log(total) * (x / (total - 1.0)))


@func
def expm1(x: Num) -> Any:
    half = tanh(0.5 * x)
    return select(abs(x) < 1, 2.0 * half / (1.0 - half), exp(x) - 1.0)


@func
def asinh(x: Num) -> Any:
    a = abs(x)
    near = log1p(a + a * a / (1.0 + sqrt(1.0 + a * a)))
    return copysign(select(a < 1e9, near, log(a) + log(2.0)), x)


@func
def acosh(x: Num) -> Any:
    near = log1p(x - 1.0 + sqrt(x - 1.0) * sqrt(x + 1.0))
    return select(x < 1e9, near, log(x) + log(2.0))


@func
def atanh(x: Num) -> Any:
    return copysign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)


@func
def _error_functions(a: Num) -> Any:
    """erf and erfc of a >= 0: by a series, or further out by a continued fraction."""
    bell = exp(-a * a) * (1.0 / sqrt(math.pi))
    if a < 1.5:
        term, total = a, a
        for n in range(1, 28):
            term *= 2.0 * a * a / like(a, 2 * n + 1)
            total += term
        return 2.0 * bell * total, 1.0 - 2.0 * bell * total
    fraction = a
    for n in range(100):
        fraction = a + 0.5 * like(a, 100 - n) / fraction
    return 1.0 - bell / fraction, bell / fraction


@func
def erf(x: Num) -> Any:
    inner, _ = _error_functions(abs(x))
    return copysign(inner, x)


@func
def erfc(x: Num) -> Any:
    _, outer = _error_functions(abs(x))
    return select(x < 0, 2.0 - outer, outer)


@func
def spectrum(tensor: Vec) -> Any:
    """The eigenvalues of XX YY ZZ XY YZ XZ, descending, by Jacobi's rotations.

    The cubic's closed form would lose half the digits of equal ones, as under uniaxial stress.
    """
    xx, yy, zz, xy, yz, xz = tensor
    for _ in range(18):
        ratio = (yy - xx) / (2.0 * xy)
        tangent = select(xy == 0, 0.0, copysign(1.0 / (abs(ratio) + sqrt(ratio**2 + 1.0)), ratio))
        cosine = 1.0 / sqrt(tangent**2 + 1.0)
        # This clears XY and renames the axes, so that the next round clears another entry.
        xx, yy, zz = yy + tangent * xy, zz, xx - tangent * xy
        xy, yz, xz = cosine * (yz + tangent * xz), cosine * (xz - tangent * yz), like(xy, 0)
    middle = max(min(xx, yy), min(max(xx, yy), zz))
    return select(isfinite(xx + yy + zz), [max(xx, yy, zz), middle, min(xx, yy, zz)], math.nan)
