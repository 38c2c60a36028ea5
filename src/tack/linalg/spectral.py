"""Singular values and eigenvalues, by Jacobi's method.

Each step rotates two rows and two columns, so that the 2x2 block where they cross is diagonal. The
factors are products of rotations, so they are orthogonal whatever the matrix's rank. Only a
block's entries are ever squared, after scaling by their own size, so small values survive beside
huge ones.
"""

from typing import Any

from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import (
    copysign,
    corner,
    diagonal,
    expect,
    floats,
    fma,
    identity,
    is_double,
    like,
    local_copy,
    sqrt,
)
from tack.lang.internal_matrices import scaling
from tack.lang.roles import Flag, Id, In, InOut, Mat, Num

# Convergence is quadratic, and takes a handful of sweeps. This only makes sure of an end.
_MOST_SWEEPS = constant(40)
_TINY = constant(1e-30)


@func
def svd(m: Mat) -> Any:
    """`(u, s, v)` with `m = u @ diag(s) @ v.transpose()`, for a 2x2 or 3x3 matrix.

    `u` and `v` are rotations. `s` falls in magnitude, and only its last entry can be negative.
    """
    return _svd(floats(expect("svd()", m, "a 2x2 matrix", "a 3x3 matrix")))


@func
def polar(m: Mat) -> Any:
    """`(r, s)` with `m = r @ s`, for a 2x2 or 3x3 matrix.

    `r` is the nearest rotation. `s` is symmetric, with a negative eigenvalue if `m` reflects.
    """
    u, values, v = _svd(floats(expect("polar()", m, "a 2x2 matrix", "a 3x3 matrix")))
    stretch = local_copy(v)
    for i in range(len(v)):
        for j in range(len(v)):
            stretch[i, j] = (v[max(i, j)] * values).dot(v[min(i, j)])
    return u @ v.transpose(), corner(stretch)


@func
def eigh(m: Mat) -> Any:
    """`(values, vectors)` of a symmetric matrix, of which only the lower triangle is read.

    The values rise. The vectors are the columns of a rotation.
    """
    lower = local_copy(floats(expect("eigh()", m, "a square matrix")))
    for i in range(len(lower)):
        for j in range(i):
            lower[j, i] = lower[i, j]
    raised, exponent, taint = _prepared(corner(lower))
    a = local_copy(raised)
    v = local_copy(like(taint, identity(len(a))))
    sweeps = 0
    while sweeps < _MOST_SWEEPS and not _is_diagonal(a):
        sweeps += 1
        for p in range(len(a) - 1):
            for q in range(p + 1, len(a)):
                if _is_coupled(a, p, q):
                    _symmetric_step(a, v, p, q)
    for p in range(len(a) - 1):
        for q in range(p + 1, len(a)):
            is_falling = a[p, p] > a[q, q]
            _swap_values_if(is_falling, a, p, q)
            _swap_columns_if(is_falling, v, p, q)
    return scaling.scaled(diagonal(corner(a)), taint, exponent) + taint, corner(v) + taint


@func
def _svd(m: Mat) -> Any:
    raised, exponent, taint = _prepared(m)
    a = local_copy(raised)
    u = local_copy(like(taint, identity(len(m))))
    v = local_copy(like(taint, identity(len(m))))
    last, sweeps = len(m) - 1, 0
    while sweeps < _MOST_SWEEPS and not _is_diagonal(a):
        sweeps += 1
        for p in range(last):
            for q in range(p + 1, len(m)):
                if _is_coupled(a, p, q):
                    _two_sided_step(a, u, v, p, q)
    for p in range(last):
        for q in range(p + 1, len(m)):
            is_rising = abs(a[p, p]) < abs(a[q, q])
            _swap_values_if(is_rising, a, p, q)
            _swap_columns_if(is_rising, u, p, q)
            _swap_columns_if(is_rising, v, p, q)
        sign = copysign(1, a[p, p])  # It moves to the last value, so that u stays a rotation.
        a[p, p] *= sign
        a[last, last] *= sign
        for i in range(len(m)):
            u[i, p] *= sign
            u[i, last] *= sign
    values = scaling.scaled(diagonal(corner(a)), taint, exponent)
    return corner(u) + taint, values + taint, corner(v) + taint


@func
def _prepared(m: Mat) -> Any:
    """m scaled to near the top of the range, the exponent that undoes that, and a *taint*.

    The taint is 0, or NaN unless m is finite. The sweeps pass over a NaN, so results must add it.
    """
    largest = abs(m).max()
    exponent = scaling.exponent_of(largest) - scaling.high_exponent(largest)
    return scaling.scaled(m, largest, -exponent), exponent, (m - m).sum()


@func
def _is_coupled(a: In, p: Id, q: Id) -> Any:
    """Whether the block's off-diagonal entries matter, even to the smaller of its two values."""
    precision = 2.0**-53 if is_double(a[p, p]) else 2.0**-24
    negligible = precision * scaling.rough_geometric_mean(a[p, p], a[q, q])
    return (abs(a[p, q]) > negligible) | (abs(a[q, p]) > negligible)


@func
def _is_diagonal(a: In) -> Any:
    is_coupled = False
    for p in range(len(a) - 1):
        for q in range(p + 1, len(a)):
            is_coupled |= _is_coupled(a, p, q)
    return not is_coupled


@func
def _tangent(gap: Num, coupling: Num) -> Any:
    """Of the smaller angle that makes [[x, y], [y, z]] diagonal, from x - z and 2y, scaled."""
    length = max(sqrt(gap * gap + coupling * coupling), abs(coupling), _TINY)
    return coupling / (gap + copysign(length, gap))


@func
def _symmetric_step(a: InOut, v: InOut, p: Id, q: Id) -> None:
    x, y, z = a[p, p], a[p, q], a[q, q]
    scale = scaling.normalizer(max(abs(x - z), abs(y)))
    tangent = _tangent((x - z) * scale, 2 * y * scale)
    cosine = 1 / sqrt(tangent * tangent + 1)
    _rotate_columns(v, p, q, cosine, tangent * cosine)
    _rotate_columns(a, p, q, cosine, tangent * cosine)
    for j in range(len(a)):
        a[p, j], a[q, j] = a[j, p], a[j, q]
    a[p, p], a[q, q] = x + tangent * y, z - tangent * y
    a[p, q], a[q, p] = 0, 0


@func
def _two_sided_step(a: InOut, u: InOut, v: InOut, p: Id, q: Id) -> None:
    """Make the block's columns orthogonal, and then turn the longer one onto its axis."""
    scale = scaling.normalizer(max(abs(a[p, p]), abs(a[p, q]), abs(a[q, p]), abs(a[q, q])))
    first, second = scale * [a[p, p], a[q, p]], scale * [a[p, q], a[q, q]]
    gap = first.norm_sqr() - second.norm_sqr()
    tangent = _tangent(gap, 2 * first.dot(second))
    cosine = 1 / sqrt(tangent * tangent + 1)
    _rotate_columns(a, p, q, cosine, tangent * cosine)
    _rotate_columns(v, p, q, cosine, tangent * cosine)

    new_first, new_second = first + tangent * second, second - tangent * first
    turn = new_first if gap >= 0 else new_second.yx * [1, -1]
    cosine, sine = turn / copysign(turn.norm(), turn.x)
    _rotate_columns(u, p, q, cosine, sine)
    for j in range(len(a)):
        a[p, j], a[q, j] = _rotated(a[p, j], a[q, j], cosine, sine)
    a[p, q], a[q, p] = 0, 0


@func
def _rotated(x: Num, y: Num, cosine: Num, sine: Num) -> Any:
    return fma(cosine, x, sine * y), fma(cosine, y, -sine * x)


@func
def _rotate_columns(a: InOut, p: Id, q: Id, cosine: Num, sine: Num) -> None:
    for i in range(len(a)):
        a[i, p], a[i, q] = _rotated(a[i, p], a[i, q], cosine, sine)


@func
def _swap_values_if(is_wanted: Flag, a: InOut, p: Id, q: Id) -> None:
    first, second = a[p, p], a[q, q]
    a[p, p], a[q, q] = (second, first) if is_wanted else (first, second)


@func
def _swap_columns_if(is_wanted: Flag, a: InOut, p: Id, q: Id) -> None:
    """One of them changes sign, so that a rotation stays one."""
    for i in range(len(a)):
        first, second = a[i, p], a[i, q]
        a[i, p], a[i, q] = (second, -first) if is_wanted else (first, second)
