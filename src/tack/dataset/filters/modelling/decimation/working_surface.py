"""The triangles between two rounds, held as the fan of each point."""

import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import take
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.filters.modelling.decimation import quadrics
from tack.dataset.filters.modelling.point_fans import Fans, fans_of
from tack.dataset.shapes import Triangle
from tack.dataset.topology import uniform_topology
from tack.lang.constant import constant
from tack.lang.creation import full
from tack.lang.elements import vec, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import i32, like, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Obj, Out

# The kinds of point. A border is an edge with one triangle or with over two. A point with two
# borders is ON_BORDER, and one with any other number but 0 is PINNED.
INNER, MISWOUND, ON_BORDER, PINNED = (constant(kind) for kind in range(4))
# Costs are below DEAREST, apart from these marks and infinity. BLOCKED is by the topology.
UNPRICED, DEAREST, BLOCKED = constant(-1.0), constant(2.0**125), constant(2.0**126)
_BORDER_WEIGHT = constant(4.0)


@device_class
class Surface:
    """Each point has a position, a quadric, a kind, and the id of a point of the input near it.

    Its `facing` sums the area vectors of the input's triangles that it stands for. Each corner
    of the fans has the cost of collapsing the edge to its next point, or infinity if it may not.
    Triangle t comes from the input's cell `cells[t]`, and `size` of the triangles are left.
    """

    def __init__(self, fans: Fans, positions: Array, cells: Array, size: int) -> None:
        count, real, device = positions.size, positions.scalar_dtype, positions.device
        self.fans, self.positions, self.cells, self.size = fans, positions, cells, size
        self.quadrics = new_array(count, vec(10, real), device)
        self.facings = new_array(count, vec3(real), device)
        self.kinds, self.sources = new_array(count, u8, device), new_array(count, i32, device)
        self.costs = full(fans.corners.size, math.inf, real, device=device)

    @func
    def collapse(self, u: Id, v: Id) -> Any:
        """Where the ends of an edge would meet, and the cost of that."""
        start, end = self.positions[u], self.positions[v]
        edge = end - start
        q = self.quadrics[u] + quadrics.moved(self.quadrics[v], -edge)
        at_start, at_end = q[9], quadrics.error_at(q, edge)
        rounding, kind, other = quadrics.rounding_over(q, edge), self.kinds[u], self.kinds[v]
        is_on_border = max(kind, other) >= ON_BORDER
        takes_end = other > kind if is_on_border and kind != other else at_end < at_start
        place, error = (end if takes_end else start), (at_end if takes_end else at_start)
        if not is_on_border:
            # A tie goes to the middle, which makes the best triangles, and then to an end, which
            # keeps a sharp corner exactly.
            at_middle = quadrics.error_at(q, 0.5 * edge)
            if at_middle <= error + rounding:
                place, error = start + 0.5 * edge, at_middle
            best = quadrics.least_near(q, 0.5 * edge)
            at_best = quadrics.error_at(q, best)
            if at_best < error - rounding:
                place, error = start + best, at_best
        # Where the surface is flat, the second term lets the short edges go first.
        return place, abs(error) + 4 * rounding


def surface_of(corners: Array, cells: Array, positions: Array) -> Surface:
    """From three point ids for each of the input's `cells`."""
    kept, connectivity = compacted(corners, i32)
    fans = fans_of(uniform_topology(Triangle, connectivity, positions.size))
    surface = Surface(fans, positions, take(cells, kept), kept.size)
    _describe_points(surface)
    return surface


def corners_of(surface: Surface, count: int) -> Array:
    """The point ids of so many triangles, with -1 for those that are gone or yet to come."""
    corners = full(3 * count, -1, i32, device=surface.kinds.device)
    _write_corners(surface.fans, corners)
    return corners


def compacted(corners: Array, id_type: Any) -> tuple[Array, Array]:
    """The triangles that have three different points, and their connectivity."""
    flags = new_array(corners.size // 3, u8, corners.device)
    _flag_sound(corners, flags)
    cells = flagged(flags)
    connectivity = new_array(3 * cells.size, id_type, corners.device)
    _take_triangles(corners, cells, connectivity)
    return cells, connectivity


def collapsed(surface: Surface, partners: Array, places: Array, freed: int) -> Surface:
    """Each point has become one with its partner, if that is not itself, at the lower's place."""
    count, real, device = partners.size, places.scalar_dtype, partners.device
    stays, sizes = new_array(count, i32, device), new_array(count, i32, device)
    _count_corners(surface.fans, partners, stays, sizes)
    (ranks, points), (starts, corners) = offsets_from(stays), offsets_from(sizes)
    new_starts, new_stops = new_array(points, i32, device), new_array(points, i32, device)
    fans = Fans(new_starts, new_stops, new_array(corners, vec3(i32), device))
    positions = new_array(points, vec3(real), device)
    result = Surface(fans, positions, surface.cells, surface.size - freed)
    _merge(surface, partners, places, ranks, starts, sizes, result)
    return result


@kernel
def _flag_sound(corners: In, flags: Out) -> None:
    for t in range(flags.size):
        a, b, c = corners[3 * t], corners[3 * t + 1], corners[3 * t + 2]
        flags[t] = (a != b) & (b != c) & (c != a)


@kernel
def _take_triangles(corners: In, cells: In, out: Out) -> None:
    for t in range(cells.size):
        for j in range(3):
            out[3 * t + j] = corners[3 * cells[t] + j]


@kernel
def _write_corners(fans: Obj, corners: Out) -> None:
    for p in range(fans.starts.size):
        for k in range(fans.starts[p], fans.stops[p]):
            corners[fans.corners[k].z] = p


@kernel
def _describe_points(surface: Obj) -> None:
    for p in range(surface.kinds.size):
        fans, own = surface.fans, surface.positions[p]
        facing = like(own, [0, 0, 0])
        q, borders, is_miswound = quadrics.of_line(facing), like(own.x, 0), 0
        for k in range(fans.starts[p], fans.stops[p]):
            a, b = fans.corners[k].xy
            area = 0.5 * (surface.positions[a] - own).cross(surface.positions[b] - own)
            normal = direction_of(area)
            facing += area
            q += quadrics.of_plane(normal, normal.dot(area))
            for side in range(2):
                other = b if side else a
                leaving, arriving = fans.uses(p, other)
                is_miswound |= leaving != arriving
                if leaving + arriving != 2:
                    share = 1.0 / like(own.x, leaving + arriving)  # Each use comes by here.
                    borders += share
                    q += _BORDER_WEIGHT * share * quadrics.of_line(surface.positions[other] - own)
        surface.quadrics[p], surface.facings[p], surface.sources[p] = q, facing, p
        if borders == 0:
            surface.kinds[p] = MISWOUND if is_miswound else INNER
        else:
            surface.kinds[p] = ON_BORDER if abs(borders - 2) < 0.5 else PINNED


@kernel
def _count_corners(fans: Obj, partners: In, stays: Out, sizes: Out) -> None:
    """The sizes still count the corners of the triangles that vanish, which will leave gaps."""
    for p in range(partners.size):
        other = partners[p]
        stays[p] = p <= other
        sizes[p] = (
            fans.size(p) if p == other else fans.size(p) + fans.size(other) if p < other else 0
        )


@kernel
def _merge(
    old: Obj, partners: In, places: In, ranks: In, starts: In, labels: InOut, new: Obj
) -> None:
    for p in range(partners.size):  # A label is twice the new id, plus 1 if the point has merged.
        labels[p] = 2 * ranks[min(p, partners[p])] + (partners[p] != p)
    for p in range(partners.size):
        other, n = partners[p], ranks[p]
        if other < p:
            continue
        stop = _copy_corners(old, p, labels, new, starts[p])
        position, q, facing = old.positions[p], old.quadrics[p], old.facings[p]
        kind, source = old.kinds[p], old.sources[p]
        if other != p:
            stop = _copy_corners(old, other, labels, new, stop)
            move, other_move = places[p] - position, places[p] - old.positions[other]
            q = quadrics.moved(q, move) + quadrics.moved(old.quadrics[other], other_move)
            position, facing = places[p], facing + old.facings[other]
            kind = max(kind, old.kinds[other])
            if other_move.norm_sqr() < move.norm_sqr():
                source = old.sources[other]
        new.fans.starts[n], new.fans.stops[n] = starts[p], stop
        new.positions[n], new.quadrics[n], new.facings[n] = position, q, facing
        new.kinds[n], new.sources[n] = kind, source


@func
def _copy_corners(old: Obj, p: Id, labels: In, new: Obj, start: Id) -> Any:
    at, own = start, labels[p]
    for k in range(old.fans.starts[p], old.fans.stops[p]):
        corner, cost = old.fans.corners[k], old.costs[k]
        a, b = labels[corner.x], labels[corner.y]
        # An edge that was refused gets another chance when the rest of its triangle changes.
        is_stale = (own | a | (b & (cost > DEAREST))) & 1
        if (a != b) & (a != own) & (b != own):
            new.fans.corners[at] = [a >> 1, b >> 1, corner.z]
            new.costs[at] = UNPRICED if is_stale else cost
            at += 1
    return at
