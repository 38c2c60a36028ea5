"""Triangles for simple polygons, convex or not, on their own corners."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import i32, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import At, Id, In, Obj, Out, Vec


def clip_ears(polygons: Any, starts: Array, connectivity: Array) -> None:
    """Write each polygon's n - 2 triangles from `starts[cell]` on."""
    _clip_ears(_Rings(polygons, connectivity), starts, connectivity)


@device_class
class _Rings:
    """For each corner that is left, the next one. A polygon's 3n - 6 ids have room for its n."""

    def __init__(self, polygons: Any, connectivity: Array) -> None:
        self.polygons = polygons
        self.following = new_array(connectivity.size, i32, connectivity.device)

    @func
    def position(self, c: At, j: Id) -> Any:
        return self.polygons.corner_position(c, j)

    @func
    def normal(self, c: At) -> Any:
        first = self.position(c, 0)
        total = 0 * first
        for j in range(2, self.polygons.num_points(c)):
            total += (self.position(c, j - 1) - first).cross(self.position(c, j) - first)
        return total / abs(total).max()

    @func
    def is_convex(self, c: At, normal: Vec) -> Any:
        size = self.polygons.num_points(c)
        for j in range(size):
            p, q = self.position(c, j), self.position(c, (j + 1) % size)
            if not _turn(p, q, self.position(c, (j + 2) % size), normal) > 0:
                return False
        return True

    @func
    def is_ear(self, c: At, start: Id, corners: Vec, normal: Vec) -> Any:
        """It turns left, and no other corner lies in it or on the edge that would close it."""
        p, q = self.position(c, corners.x), self.position(c, corners.y)
        r = self.position(c, corners.z)
        if not _turn(p, q, r, normal) > 0:
            return False
        other = self.following[start + corners.z]
        while other != corners.x:
            x = self.position(c, other)
            turns = vec3(_turn(p, q, x, normal), _turn(q, r, x, normal), _turn(r, p, x, normal))
            if all(turns >= 0) and any(x != p) and any(x != q) and any(x != r):
                return False
            other = self.following[start + other]
        return True


@func
def _turn(p: Vec, q: Vec, r: Vec, normal: Vec) -> Any:
    """Positive to the left. What rounding could explain counts as straight."""
    along, towards = q - p, r - p
    turn = along.cross(towards).dot(normal)
    rounding = 1e-6 * abs(along).max() * abs(towards).max()
    return select(abs(turn) <= rounding, 0 * turn, turn)


@kernel
def _clip_ears(rings: Obj, starts: In, connectivity: Out) -> None:
    for c in rings.polygons:
        polygons, following = rings.polygons, rings.following
        start, size = starts[polygons.entity_id(c)], i32(polygons.num_points(c))
        normal = rings.normal(c)
        for j in range(size):
            following[start + j] = (j + 1) % size
        # A ring that has no ear, as one that crosses itself may not, is finished without asking.
        takes_any, first, left, refusals = rings.is_convex(c, normal), 0, size, 0
        while left > 2:
            second = following[start + first]
            corners = vec3(first, second, following[start + second])
            if takes_any or rings.is_ear(c, start, corners, normal):
                for j in range(3):
                    connectivity[start + 3 * (size - left) + j] = polygons.point_id(c, corners[j])
                following[start + first] = corners.z
                first, left, refusals = corners.z, left - 1, 0
            else:
                first, refusals = second, refusals + 1
                takes_any = refusals == left
