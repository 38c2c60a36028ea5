"""Quaternions, as 4-vectors (x, y, z, w). One of any length but 0 stands for a rotation."""

from typing import Any

from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import atan2, cos, expect, floats, sin
from tack.lang.internal_matrices import scaling
from tack.lang.roles import Mat, Num, Vec

# Below this angle, an arc and its chord agree to the last bit of an f64.
_STRAIGHT = constant(1e-9)


@func
def _moderate(v: Vec) -> Any:
    """The same direction, at a length that can be squared."""
    return v * scaling.normalizer(abs(v).max())


@func
def quat_from_axis_angle(axis: Vec, angle: Num) -> Any:
    """The rotation by `angle` radians about an axis of any length. A zero axis gives none."""
    given, radians = floats(
        expect("quat_from_axis_angle()", axis, "a 3-vector"),
        expect("quat_from_axis_angle()", angle, "a scalar"),
    )
    x, y, z = _moderate(given).normalized() * sin(0.5 * radians)
    return [0, 0, 0, 1] if all(given == 0) else [x, y, z, cos(0.5 * radians)]


@func
def quat_multiply(p: Vec, q: Vec) -> Any:
    """Hamilton's product, which rotates by `q` and then by `p`."""
    a, b = floats(
        expect("quat_multiply()", p, "a 4-vector"), expect("quat_multiply()", q, "a 4-vector")
    )
    x, y, z = a.w * b.xyz + b.w * a.xyz + a.xyz.cross(b.xyz)
    return [x, y, z, a.w * b.w - a.xyz.dot(b.xyz)]


@func
def quat_rotate(q: Vec, v: Vec) -> Any:
    """The 3-vector `v`, rotated."""
    given, vector = floats(
        expect("quat_rotate()", q, "a 4-vector"), expect("quat_rotate()", v, "a 3-vector")
    )
    return quat_to_matrix(given) @ vector


@func
def quat_to_matrix(q: Vec) -> Any:
    """The 3x3 matrix of the rotation."""
    moderate = _moderate(floats(expect("quat_to_matrix()", q, "a 4-vector")))
    x, y, z, w = moderate
    s = 2 / moderate.norm_sqr()
    return [
        [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
        [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
        [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
    ]


@func
def quat_from_matrix(m: Mat) -> Any:
    """The unit quaternion of a 3x3 rotation matrix, with w >= 0."""
    r = floats(expect("quat_from_matrix()", m, "a 3x3 matrix"))
    xx, yy = 1 + r[0, 0] - r[1, 1] - r[2, 2], 1 - r[0, 0] + r[1, 1] - r[2, 2]
    zz, ww = 1 - r[0, 0] - r[1, 1] + r[2, 2], 1 + r.trace()
    xy, xz, yz = r[0, 1] + r[1, 0], r[0, 2] + r[2, 0], r[1, 2] + r[2, 1]
    xw, yw, zw = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    # Each of these four is a multiple of the answer. The longest has lost the fewest digits.
    by_x_or_y = floats([xx, xy, xz, xw] if xx > yy else [xy, yy, yz, yw])
    by_z_or_w = floats([xz, yz, zz, zw] if zz > ww else [xw, yw, zw, ww])
    q = (by_x_or_y if max(xx, yy) > max(zz, ww) else by_z_or_w).normalized()
    return -q if q.w < 0 else q


@func
def slerp(p: Vec, q: Vec, t: Num) -> Any:
    """The unit quaternion a fraction `t` of the way from `p` to `q`, along the shorter arc."""
    first, second, fraction = floats(
        expect("slerp()", p, "a 4-vector"),
        expect("slerp()", q, "a 4-vector"),
        expect("slerp()", t, "a scalar"),
    )
    start, other = _moderate(first).normalized(), _moderate(second).normalized()
    end = -other if start.dot(other) < 0 else other
    angle = 2 * atan2((end - start).norm(), (end + start).norm())  # acos would lose a small one.
    weights = floats([1 - fraction, fraction])
    a, b = weights if angle < _STRAIGHT else sin(weights * angle)
    return (a * start + b * end).normalized()
