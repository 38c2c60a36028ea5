"""Which collapses would spoil the surface."""

from typing import Any

from tack.dataset.authoring.vectors import direction_of
from tack.dataset.filters.modelling.decimation.working_surface import ON_BORDER
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.roles import Flag, Id, Obj, Vec

# A triangle's fullness is twice its area over the sum of its squared sides, and at most 0.29.
_THIN = constant(0.01)
_FLAT = constant(1e-4)  # Below this, a normal is mostly rounding.
_COSINE_OF_A_TURN = constant(0.25)


@func
def triangles_freed(surface: Obj, u: Id, v: Id, place: Vec, is_strict: Flag) -> Any:
    """How many triangles vanish if u and v meet at `place`.

    That is 0 if the triangles around them forbid it, and -1 if the topology does.
    """
    fans = surface.fans
    count = fans.uses(u, v).sum()
    joins_borders = count == 2 and min(surface.kinds[u], surface.kinds[v]) >= ON_BORDER
    if joins_borders or fans.size(u) + fans.size(v) == 2 * count or pinch_of(fans, u, v) >= 0:
        return -1
    facing = surface.facings[u] + surface.facings[v]
    for side in range(2):
        p, other = (v if side else u), (u if side else v)
        for k in range(fans.starts[p], fans.stops[p]):
            a, b = fans.corners[k].xy
            if a != other and b != other and _spoils(surface, p, a, b, place, facing, is_strict):
                return 0
    return count


@func
def pinch_of(fans: Obj, u: Id, v: Id) -> Any:
    """A neighbour of both at which two triangles, or two edges with none between them, would
    become one. Without any, -1.
    """
    for k in range(fans.starts[u], fans.stops[u]):
        a, b = fans.corners[k].xy
        if a == v or b == v:
            continue
        for m in range(fans.starts[v], fans.stops[v]):
            c, d = fans.corners[m].xy
            shares_a, shares_b = (a == c) | (a == d), (b == c) | (b == d)
            if (shares_a | shares_b) & (c != u) & (d != u):
                w = a if shares_a else b
                if (shares_a & shares_b) or not is_triangle(fans, u, v, w):
                    return w
    return -1


@func
def is_triangle(fans: Obj, u: Id, v: Id, w: Id) -> Any:
    for k in range(fans.starts[u], fans.stops[u]):
        a, b = fans.corners[k].xy
        if ((a == v) & (b == w)) | ((a == w) & (b == v)):
            return 1
    return 0


@func
def _normal_and_fullness(apex: Vec, a: Vec, b: Vec) -> Any:
    area = (a - apex).cross(b - apex)
    normal = direction_of(area)
    sides = (a - apex).norm_sqr() + (b - apex).norm_sqr() + (a - b).norm_sqr()
    return normal, normal.dot(area) / max(sides, 1e-37)


@func
def _spoils(surface: Obj, p: Id, a: Id, b: Id, place: Vec, facing: Vec, is_strict: Flag) -> Any:
    """Whether the triangle p, a, b would turn over or become a sliver as p moves to `place`."""
    first, second = surface.positions[a], surface.positions[b]
    before, was_full = _normal_and_fullness(surface.positions[p], first, second)
    after, fullness = _normal_and_fullness(place, first, second)
    if was_full > _FLAT and not before.dot(after) > (_COSINE_OF_A_TURN if is_strict else 0.0):
        return 1
    if fullness < min(_THIN if is_strict else _FLAT, 0.5 * was_full):
        return 1
    # Small turns could add up to a flip, so the input's own triangles have a say as well.
    original = direction_of(facing + surface.facings[a] + surface.facings[b])
    return is_strict and after.dot(original) < min(_COSINE_OF_A_TURN, before.dot(original) - 0.01)
