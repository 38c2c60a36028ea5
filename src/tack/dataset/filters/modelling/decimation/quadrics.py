"""Garland and Heckbert's quadrics: weighted sums of squared distances from planes.

The error at an offset d is d.Ad + 2 b.d + c, and the ten numbers are xx, xy, xz, yy, yz and zz
of A, then b and c. The offset counts from the point that has the quadric. From a common origin,
the three terms would be large and nearly cancel, which f32 could not bear.
"""

from typing import Any

from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import is_double
from tack.lang.roles import Num, Vec


@func
def of_plane(normal: Vec, weight: Num) -> Any:
    """For a plane through the point, with this unit normal."""
    x, y, z = normal
    return weight * [x * x, x * y, x * z, y * y, y * z, z * z, 0.0, 0.0, 0.0, 0.0]


@func
def of_line(edge: Vec) -> Any:
    """For a line through the point, weighted by the squared length of this stretch of it."""
    x, y, z = edge
    return [y * y + z * z, -x * y, -x * z, x * x + z * z, -y * z, x * x + y * y, 0.0, 0.0, 0.0, 0.0]


@func
def _half_slope(q: Vec, d: Vec) -> Any:
    x = vec3(q[0], q[1], q[2]).dot(d) + q[6]
    return vec3(x, vec3(q[1], q[3], q[4]).dot(d) + q[7], vec3(q[2], q[4], q[5]).dot(d) + q[8])


@func
def error_at(q: Vec, d: Vec) -> Any:
    return q[9] + d.dot(_half_slope(q, d) + vec3(q[6], q[7], q[8]))


@func
def moved(q: Vec, d: Vec) -> Any:
    """The same errors, with offsets that count from d."""
    x, y, z = _half_slope(q, d)
    return [q[0], q[1], q[2], q[3], q[4], q[5], x, y, z, error_at(q, d)]


@func
def rounding_over(q: Vec, d: Vec) -> Any:
    """Errors up to d away that differ by less than this cannot be told apart."""
    return (1e-13 if is_double(d.x) else 3e-7) * (q[0] + q[3] + q[5]) * d.norm_sqr()


@func
def least_near(q: Vec, start: Vec) -> Any:
    """The offset of least error. Along a direction that hardly matters, it stays near `start`."""
    damping = 1e-3 * (q[0] + q[3] + q[5])
    # The factors L D L' of the damped A. Its cofactors would lose twice as many digits.
    over_x = 1.0 / (q[0] + damping)
    yx, zx = q[1] * over_x, q[2] * over_x
    over_y, mixed = 1.0 / (q[3] + damping - yx * q[1]), q[4] - zx * q[1]
    zy = mixed * over_y
    over_z = 1.0 / (q[5] + damping - zx * q[2] - zy * mixed)
    d = start
    for _ in range(2):
        x, y, z = _half_slope(q, d)
        y -= yx * x
        z = (z - zx * x - zy * y) * over_z
        y = y * over_y - zy * z
        d -= [x * over_x - yx * y - zx * z, y, z]
    return d
