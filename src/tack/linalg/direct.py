"""The methods that take a fixed number of steps."""

from typing import Any

from tack.lang.func import func
from tack.lang.internal import (
    copysign,
    corner,
    diagonal,
    expect,
    expect_rows,
    floats,
    identity,
    like,
    local_copy,
    sqrt,
)
from tack.lang.internal_matrices import elimination, scaling
from tack.lang.roles import Id, In, InOut, Mat, Num, Val


@func
def diag(x: Val) -> Any:
    """The diagonal matrix of a vector, or the diagonal of a matrix."""
    return diagonal(expect("diag()", x, "a vector", "a matrix"))


@func
def determinant(m: Mat) -> Any:
    """The determinant, as a float. It overflows or underflows only if the result does."""
    return elimination.determinant(expect("determinant()", m, "a square matrix"))


@func
def inverse(m: Mat) -> Any:
    """The inverse, by elimination with pivoting. A zero pivot gives infinities or NaN."""
    return elimination.inverse(expect("inverse()", m, "a square matrix"))


@func
def solve(m: Mat, b: Val) -> Any:
    """The x of `m @ x = b`, for a vector or a matrix `b`. A zero pivot gives infinities or NaN."""
    square = expect("solve()", m, "a square matrix")
    given = expect_rows("solve()", square, expect("solve()", b, "a vector", "a matrix"))
    matrix, right = floats(square, given)
    if len(right.shape) == 2:
        return elimination.solution(matrix, right)
    return elimination.solution(matrix, floats([right]).transpose()).transpose()[0]


@func
def cholesky(m: Mat) -> Any:
    """The lower triangular `l` with `l @ l.transpose() = m`, from the lower triangle of `m`.

    Unless `m` is positive definite, the last entry is NaN.
    """
    a = local_copy(floats(expect("cholesky()", m, "a square matrix")))
    for j in range(len(a)):
        square = _remainder(a, j, j)
        a[j, j] = sqrt(square if square > 0 else -1)
        for i in range(j + 1, len(a)):
            a[i, j] = _remainder(a, i, j) / a[j, j]
            a[j, i] = 0
    return corner(a)


@func
def _remainder(a: In, i: Id, j: Id) -> Any:
    """What the factor's first j columns leave of a[i, j]."""
    rest = a[i, j]
    for k in range(j):
        rest -= a[i, k] * a[j, k]
    return rest


@func
def qr(m: Mat) -> Any:
    """`(q, r)` with `m = q @ r`, orthonormal columns in `q`, and `r` upper triangular.

    The shapes and signs are those of `numpy.linalg.qr`.
    """
    given = floats(expect("qr()", m, "a matrix"))
    rows, columns = given.shape
    r = local_copy(given)
    q_transposed = local_copy(like(given[0, 0], identity(rows)))
    for k in range(min(rows - 1, columns)):
        weight = _make_reflection(r, k)
        for j in range(k + 1, columns):
            _reflect(r, k, weight, r, j)
        for j in range(rows):
            _reflect(r, k, weight, q_transposed, j)
        for i in range(k + 1, rows):
            r[i, k] = 0
    rank = min(rows, columns)
    return corner(q_transposed, rank, rows).transpose(), corner(r, rank, columns)


@func
def _make_reflection(a: InOut, k: Id) -> Any:
    """Householder's `I - weight * v vᵀ`, which clears column k below the diagonal.

    It gives the weight, stores the new a[k, k], and leaves v below that, less its leading 1.
    """
    largest, has_tail = abs(a[k, k]), False
    for i in range(k + 1, len(a)):
        largest = max(largest, abs(a[i, k]))
        has_tail = has_tail or a[i, k] != 0
    scale = scaling.normalizer(largest)
    head = a[k, k] * scale
    squares = head * head
    for i in range(k + 1, len(a)):
        a[i, k] *= scale
        squares += a[i, k] * a[i, k]
    length = copysign(sqrt(squares), head)
    leading = head + length if has_tail else 1
    for i in range(k + 1, len(a)):
        a[i, k] /= leading
    a[k, k] = -length / scale if has_tail else a[k, k]
    return leading / length if has_tail else 0


@func
def _reflect(vectors: In, k: Id, weight: Num, a: InOut, j: Id) -> None:
    """Apply the reflection in column k of `vectors` to column j of `a`."""
    along = a[k, j]
    for i in range(k + 1, len(a)):
        along += vectors[i, k] * a[i, j]
    along *= weight
    a[k, j] -= along
    for i in range(k + 1, len(a)):
        a[i, j] -= along * vectors[i, k]
