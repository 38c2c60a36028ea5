"""Gaussian elimination with partial pivoting, for square matrices of any size.

Rows and columns are first scaled by powers of two. So the units of an equation do not decide the
pivots, and no multiplier underflows between a huge row and a tiny one.
"""

from typing import Any

from tack.frontend.intrinsics import identity, local_array
from tack.frontend.library.scaling import EXPONENT_OF_ZERO, exponent_of, high_exponent, scaled
from tack.frontend.primitives import corner, floats, like, local_copy
from tack.frontend.source.definition import DeviceFunction
from tack.ir.types import i32


@DeviceFunction
def _shift(a: Any, i: Any, j: Any, exponent: Any) -> None:
    a[i, j] = scaled(a[i, j], a[i, j], exponent)


@DeviceFunction
def _balance(a: Any, rows: Any, columns: Any) -> None:
    """Divide a[i, j] by 2**(rows[i] + columns[j]), so that each row and column peaks near 1."""
    for i in range(len(a)):
        highest = EXPONENT_OF_ZERO
        for j in range(len(a)):
            highest = max(highest, exponent_of(a[i, j]))
        rows[i] = highest
    for j in range(len(a)):
        highest = EXPONENT_OF_ZERO
        for i in range(len(a)):
            highest = max(highest, exponent_of(a[i, j]) - rows[i])
        columns[j] = highest
        for i in range(len(a)):
            _shift(a, i, j, -rows[i] - highest)


@DeviceFunction
def _balance_right_side(b: Any, j: Any, rows: Any) -> Any:
    """Scale a column as the rows were, and centre it on 1. Gives the exponent that it lost."""
    highest, lowest = EXPONENT_OF_ZERO, -EXPONENT_OF_ZERO
    for i in range(len(b)):
        exponent = exponent_of(b[i, j]) - rows[i]
        highest = max(highest, exponent)
        lowest = lowest if b[i, j] == 0 else min(lowest, exponent)
    centre = max((highest + lowest) >> 1, highest - high_exponent(b[0, 0]))
    for i in range(len(b)):
        _shift(b, i, j, -rows[i] - centre)
    return centre


@DeviceFunction
def _swap_if(is_wanted: Any, a: Any, k: Any, i: Any, j: Any) -> None:
    upper, lower = a[k, j], a[i, j]
    a[k, j], a[i, j] = (lower, upper) if is_wanted else (upper, lower)


@DeviceFunction
def _eliminate(a: Any, b: Any, width: Any) -> Any:
    """Make `a` upper triangular, and do the same to the first `width` columns of `b`.

    It gives the sign of the rows' permutation. No index depends on the data, which would keep a
    small matrix out of registers, and make SIMD lanes gather.
    """
    sign = like(a[0, 0], 1)
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            is_larger = abs(a[i, k]) > abs(a[k, k])
            sign = -sign if is_larger else sign
            for j in range(k, len(a)):
                _swap_if(is_larger, a, k, i, j)
            for j in range(width):
                _swap_if(is_larger, b, k, i, j)
        pivot = 1 if a[k, k] == 0 else a[k, k]  # Below a zero, nothing is left to eliminate.
        for i in range(k + 1, len(a)):
            factor = a[i, k] / pivot
            for j in range(k + 1, len(a)):
                a[i, j] -= factor * a[k, j]
            for j in range(width):
                b[i, j] -= factor * b[k, j]
    return sign


@DeviceFunction
def solution(m: Any, right: Any) -> Any:
    """The x of `m @ x = right`, for two matrices of one float type."""
    a = local_copy(m)
    b = local_copy(right)
    rows = local_array(i32, len(m))
    columns = local_array(i32, len(m))
    centres = local_array(i32, right.shape[1])
    n, width = right.shape
    _balance(a, rows, columns)
    for j in range(width):
        centres[j] = _balance_right_side(b, j, rows)
    _eliminate(a, b, width)
    for j in range(width):
        for i in range(n - 1, -1, -1):
            rest = b[i, j]
            for k in range(i + 1, n):
                rest -= a[i, k] * b[k, j]
            b[i, j] = rest / a[i, i]
        for i in range(n):
            _shift(b, i, j, centres[j] - columns[i])
    return corner(b)


@DeviceFunction
def inverse(m: Any) -> Any:
    matrix, right = floats(m, identity(len(m)))
    return solution(matrix, right)


@DeviceFunction
def determinant(m: Any) -> Any:
    """The pivots' exponents are added apart, so it overflows only if the result does."""
    a = local_copy(floats(m))
    rows = local_array(i32, len(m))
    columns = local_array(i32, len(m))
    _balance(a, rows, columns)
    product, exponent = _eliminate(a, a, 0), i32(0)
    for k in range(len(m)):
        own = exponent_of(a[k, k])
        product *= scaled(a[k, k], product, -own)
        exponent += own + rows[k] + columns[k]
    return scaled(product, product, exponent) + 0  # Adding turns -0 into 0.
