"""Device functions for the operations of expressions that the kernel language lacks."""

import math
from typing import Any

from tack.lang.func import func
from tack.lang.internal import copysign, isfinite, like, select, sqrt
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
