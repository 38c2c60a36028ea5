"""The slopes that best fit some samples, which may spread along fewer than three directions."""

from typing import Any

from tack.dataset.analysis.derivatives.field_access import mixed
from tack.lang.elements import mat3, vec3
from tack.lang.func import func
from tack.lang.internal import identity, is_double, like, select, sqrt
from tack.lang.roles import Mat, Num, Obj, Pack, Val, Vec


@func
def principal_slopes(samples: Obj, which: Pack) -> Any:
    """Three orthogonal unit rows, the sum of squares along each, and the slope along each.

    `samples.moments(which, axes)` gives the sums of d dᵀ, and of each component of d times the
    rise over it, where d is a sample's offset in the frame of the rows `axes`. A slope means
    nothing where the squares are too small, which is for the caller to judge.
    """
    axes, squares, zero = samples.u.real(identity(3)), samples.u.real(vec3(0)), samples.u.zero()
    r, s, t = zero, zero, zero
    # In a skew frame, the squares of a long direction drown those of a short one. The first round
    # then only finds a better frame.
    for _ in range(2):
        products, r, s, t = samples.moments(which, axes)
        turn, squares = _diagonalized(products)
        r, s, t = mixed(turn.transpose(), r, s, t)
        axes = turn @ axes
        if squares.min() > 0.03 * squares.max():
            break
    return axes, squares, r / squares.x, s / squares.y, t / squares.z


@func
def spreads_all_ways(products: Mat, least: Num) -> Any:
    """Whether the squares along every direction are sure to pass `least`, and to be so even that
    a plain inverse serves, which is much quicker than finding the principal axes.
    """
    total = products.trace()
    return 4.0 * products.determinant() > total * total * max(least, 0.01 * total)


@func
def gradient_along(axes: Mat, is_kept: Vec, r: Val, s: Val, t: Val) -> Any:
    """From the slopes along some of the rows `axes`. It has no part along the others."""
    r, s, t = select(is_kept.x, r, 0.0), select(is_kept.y, s, 0.0), select(is_kept.z, t, 0.0)
    return mixed(axes, r, s, t)


@func
def _diagonalized(matrix: Mat) -> Any:
    """The eigenvectors, as rows, and eigenvalues of a symmetric matrix, by Jacobi's rotations."""
    a, b, c = matrix[0, 0], matrix[1, 1], matrix[2, 2]
    ab, bc, ca = matrix[0, 1], matrix[1, 2], matrix[2, 0]
    u, v, w = like(a, [1, 0, 0]), like(a, [0, 1, 0]), like(a, [0, 0, 1])
    rounding = 1e-15 if is_double(a) else 5e-7
    for _ in range(15):  # Each round clears `ab`, and then renames the axes in a cycle.
        if ab * ab > rounding**2 * abs(a * b):
            ratio = (b - a) / (2.0 * ab)
            tangent = select(ratio < 0, -1.0, 1.0) / (abs(ratio) + sqrt(ratio * ratio + 1.0))
            cosine = 1.0 / sqrt(tangent * tangent + 1.0)
            sine = tangent * cosine
            a, b, ab = a - tangent * ab, b + tangent * ab, 0.0
            ca, bc = cosine * ca - sine * bc, sine * ca + cosine * bc
            u, v = cosine * u - sine * v, sine * u + cosine * v
        a, b, c, ab, bc, ca, u, v, w = b, c, a, bc, ca, ab, v, w, u
    return mat3(u, v, w), [a, b, c]
