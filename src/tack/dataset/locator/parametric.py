"""From a position to parametric coordinates in one cell, and how far the position is outside it.

A polygon's coordinates are (r, s, k), in the triangle of its corners' mean, corner k and the next
corner. A polyline's are (r, 0, k), on segment k.
"""

import math
from collections.abc import Sequence
from typing import Any

from tack.dataset.authoring.vectors import point
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import HEXAHEDRON, PYRAMID, QUAD, TETRA, TRIANGLE, WEDGE, Line, Triangle
from tack.lang.constant import constant
from tack.lang.elements import mat3, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import intrinsics, is_double, isfinite, like, local_array, sqrt
from tack.lang.roles import At, Domain, Id, In, Mat, Num, Obj, Out, Vec, compiled_in
from tack.math import clamp

# A gap is the distance from a cell over its bounding diagonal, and 0 on its boundary.
NEAR = constant(1e-3)
INTERIOR = constant(-1.0)

_NEWTON_STEPS = constant(16)
_ROUNDINGS = constant(32)


@func
def epsilon(x: Num) -> Any:
    return like(x, 2.0**-52 if is_double(x) else 2.0**-23)


@device_class
class Inverter:
    """Inverts the cells of the first view's shape, and passes any other on to the `rest`."""

    has_rest = compiled_in(False)

    def __init__(self, views: Sequence[Any], types: Any) -> None:
        self.cells, self.has_rest = views[0], len(views) > 1
        if self.has_rest:
            self.types, self.rest = types, Inverter(views[1:], types)
        if not self.cells.IS_REFERENCE:
            self.piece = Triangle() if self.cells.DIMENSION == 2 else Line()

    @func
    def invert(self, cell: Id, p: Vec) -> Any:
        """The parametric coordinates of p, and its gap."""
        if self.has_rest and self.types[cell] != self.cells.ID:
            return self.rest.invert(cell, p)
        if self.cells.IS_REFERENCE:
            return _invert_cell(self.cells, self.cells.from_id(cell), p)
        return _invert_pieces(self.cells, self.piece, self.cells.from_id(cell), p)


@func
def _invert_cell(cells: Domain, c: At, p: Vec) -> Any:
    corners = local_array(cells.real, 3 * cells.NUM_POINTS)
    first = cells.corner_position(c, 0)
    if cells.DIMENSION == 0:
        return like(p, 0), like(p.x, 0.0 if intrinsics.all(p == first) else math.inf)
    low, high = first, first
    for j in range(cells.NUM_POINTS):
        corner = cells.corner_position(c, j)
        low, high = min(low, corner), max(high, corner)
    # In units of the cell, so that neither its place nor its size costs any accuracy.
    scale = 1.0 / (high - low).norm()
    for j in range(cells.NUM_POINTS):
        _put(corners, j, (cells.corner_position(c, j) - first) * scale)
    return _invert(cells, corners, (p - first) * scale, abs(p).max() * scale)


@func
def _invert_pieces(cells: Domain, piece: Obj, c: At, p: Vec) -> Any:
    corners = local_array(cells.real, 3 * piece.NUM_POINTS)
    count, first = cells.num_points(c), cells.corner_position(c, 0)
    low, high, middle = first, first, like(p, 0)
    for j in range(count):
        corner = cells.corner_position(c, j)
        low, high = min(low, corner), max(high, corner)
        middle += corner - first
    scale = 1.0 / (high - low).norm()
    best, least = like(p, 0), like(p.x, math.inf)
    for k in range(count if cells.DIMENSION == 2 else count - 1):
        start = cells.corner_position(c, k) - first
        end = cells.corner_position(c, k + 1 if k + 1 < count else 0) - first
        base = middle / count if cells.DIMENSION == 2 else start
        _put(corners, 0, like(p, 0))
        _put(corners, piece.NUM_POINTS - 2, (start - base) * scale)
        _put(corners, piece.NUM_POINTS - 1, (end - base) * scale)
        pc, gap = _invert(piece, corners, (p - first - base) * scale, abs(p).max() * scale)
        if gap < least:
            best, least = [pc.x, pc.y, like(pc.z, k)], gap
    if cells.DIMENSION == 2 and least <= NEAR:  # The fan of a concave polygon can reach outside it.
        beyond = _beyond_outline(cells, c, p, scale)
        if beyond > 2 * epsilon(beyond) * (_ROUNDINGS + abs(p).max() * scale):
            least = max(least, beyond)
    return best, least


@func
def _beyond_outline(cells: Domain, c: At, p: Vec, scale: Num) -> Any:
    """The distance from p to a polygon's sides, or 0 if they wind about it."""
    count, first = cells.num_points(c), cells.corner_position(c, 0)
    normal = like(p, 0)
    for j in range(2, count):
        a, b = cells.corner_position(c, j - 1) - first, cells.corner_position(c, j) - first
        normal += (a * scale).cross(b * scale)
    # A ray from p, in the plane of the two axes along which the polygon is widest.
    nx, ny, nz = abs(normal)
    axis = 0 if nx >= max(ny, nz) else 1 if ny >= nz else 2
    x, y, is_within, nearest = (axis + 1) % 3, (axis + 2) % 3, 0, like(scale, math.inf)
    for j in range(count):
        a = (cells.corner_position(c, j) - p) * scale
        b = (cells.corner_position(c, next_in_loop(j + 1, count)) - p) * scale
        if (a[y] > 0) != (b[y] > 0):
            is_within ^= (a[x] * b[y] > a[y] * b[x]) == (b[y] > 0)
        side = b - a
        along = clamp(-a.dot(side) / max(side.norm_sqr(), 1e-30), 0.0, 1.0)
        nearest = min(nearest, (a + along * side).norm())
    return like(nearest, 0) if is_within else nearest


@func
def _put(corners: Out, j: Id, position: Vec) -> None:
    corners[3 * j], corners[3 * j + 1], corners[3 * j + 2] = position


@func
def _position(shape: Obj, corners: In, pc: Vec) -> Any:
    position = like(pc, 0)
    for j in range(1, shape.NUM_POINTS):  # Corner 0 is the origin.
        position += point(corners, j) * shape.shape_function(j, pc)
    return position


@func
def _inverse_jacobian(shape: Obj, corners: In, pc: Vec) -> Any:
    """Row i is the gradient of coordinate i, within the cell's own line or plane."""
    a, b, c = like(pc, 0), like(pc, 0), like(pc, 0)
    for j in range(1, shape.NUM_POINTS):
        corner, slope = point(corners, j), shape.shape_gradient(j, pc)
        a += corner * slope.x
        b += corner * slope.y
        c += corner * slope.z
    if shape.DIMENSION == 1:
        return mat3(a / a.norm_sqr(), like(a, 0), like(a, 0))
    normal = a.cross(b)
    if shape.DIMENSION == 2:
        return mat3(b.cross(normal), normal.cross(a), like(a, 0)) * (1.0 / normal.norm_sqr())
    return mat3(b.cross(c), c.cross(a), normal) * (1.0 / normal.dot(c))


@func
def _invert(shape: Obj, corners: In, target: Vec, magnitude: Num) -> Any:
    """Newton's method. `magnitude` is that of the target's coordinates before it was shifted."""
    is_curved = shape.ID == QUAD or shape.ID == HEXAHEDRON or shape.ID == WEDGE
    is_curved = is_curved or shape.ID == PYRAMID
    rounding = _ROUNDINGS * epsilon(target.x)
    settled = 4 * epsilon(target.x)  # The step after one with this square would be mere rounding.
    pc, has_converged, is_singular = like(target, shape.parametric_center()), 0, 0
    inverse = mat3(like(pc, 0), like(pc, 0), like(pc, 0))
    for _ in range(_NEWTON_STEPS):
        inverse = _inverse_jacobian(shape, corners, pc)
        step = inverse @ (target - _position(shape, corners, pc))
        is_singular = not isfinite(step.sum())
        if is_singular:
            break
        has_converged = not is_curved or step.norm_sqr() < settled
        # Far outside a curved cell, the map folds over.
        before, pc = pc, pc + step if has_converged else clamp(pc + step, -1.0, 2.0)
        if has_converged or (pc - before).norm_sqr() < settled:
            break

    nearest = _clamped(shape, pc)
    distance = (target - _position(shape, corners, nearest)).norm()
    # A point of a line or a surface leaves it when its coordinates are rounded.
    slack = 2 * rounding + (2 * epsilon(magnitude) * magnitude if shape.DIMENSION < 3 else 0.0)
    if not has_converged:  # It cannot where many coordinates give one position, as at an apex.
        is_singular = is_singular or (shape.ID == PYRAMID and abs(pc.z - 1.0) <= rounding)
        is_on = is_singular and distance <= slack
        return nearest, like(distance, 0.0) if is_on else max(distance, epsilon(distance))
    if distance <= slack and shape.is_inside(pc, rounding):
        return pc, like(distance, INTERIOR if shape.is_inside(pc, -rounding) else 0.0)
    beyond = _beyond_sides(shape, pc, inverse)
    aside = (target - _position(shape, corners, pc)).norm_sqr()
    return pc, max(min(sqrt(beyond * beyond + aside), distance), epsilon(distance))


@func
def _clamped(shape: Obj, pc: Vec) -> Any:
    r, s, t = clamp(pc, 0.0, 1.0)
    if shape.ID == TETRA:
        return vec3(r, s, t) / max(r + s + t, 1.0)
    if shape.ID == TRIANGLE or shape.ID == WEDGE:
        return [r / max(r + s, 1.0), s / max(r + s, 1.0), t]
    return [r, s, t]


@func
def _beyond_sides(shape: Obj, pc: Vec, inverse: Mat) -> Any:
    """The greatest distance past the plane of a side. In a skewed cell, clamping overstates it."""
    distance, slant, total = like(pc.x, 0), like(pc, 0), like(pc.x, 0)
    for axis in range(shape.DIMENSION):
        slope = vec3(inverse[axis, 0], inverse[axis, 1], inverse[axis, 2])
        distance = max(distance, max(-pc[axis], pc[axis] - 1.0) / slope.norm())
        if shape.ID == TETRA or ((shape.ID == TRIANGLE or shape.ID == WEDGE) and axis < 2):
            slant += slope
            total += pc[axis]
    return max(distance, (total - 1.0) / slant.norm())
