"""Surfaces around lines: a ring of points about each point, and triangles between the rings."""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import offsets_from
from tack.algorithms.moves import repeated
from tack.arrays.parameters import as_integer, as_positive
from tack.arrays.views import ExtractComponent
from tack.dataset.authoring.carry import Pieces, derive
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.authoring.launch import launch
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.modelling.normals import all_but_normals
from tack.dataset.filters.modelling.separate_cells import with_owners_from_cells
from tack.dataset.filters.selection.subset import visible
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import Triangle
from tack.dataset.spaces import H1
from tack.dataset.topology import uniform_topology
from tack.lang.creation import array, zeros
from tack.lang.elements import vec2, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import atan2, cos, floor, i32, i64, intrinsics, isfinite, like, ndindex, sin
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, Id, In, Int, Obj, Out, Vec


def tubes(data: DataSet, radius: float, sides: int = 8, fields: Any = None) -> DataSet:
    """An open tube of triangles around each line and polyline, with the point field "normals".

    A ring of `sides` points has the values of the point that it surrounds. A point that repeats
    the one before, or is not finite, is skipped. The ends of a closed line meet.
    """
    check_dataset(data)
    as_positive(radius, "radius")
    if (sides := as_integer(sides, "sides")) < 3:
        raise ValueError(f"sides must be at least 3, not {sides}")
    if data.topology.dimension > 1 and all(shape.DIMENSION != 1 for shape in data.topology.shapes):
        raise ValueError("tubes needs lines, and these cells are not: use extract_edges first")
    data = visible(data)
    real, device = data.dtype, data.device
    rings = _Rings(data, sides)
    angles = np.arange(sides) * (2 * math.pi / sides)
    circle = array(np.stack([np.cos(angles), np.sin(angles)], axis=1), vec2(real), device=device)
    count, triangles = rings.points.size * sides, 2 * sides * rings.segments.size
    positions, normals = (new_array(count, vec3(real), device) for _ in range(2))
    points = new_array(count, data.id_dtype, device)
    _make_points(rings, circle, array([radius], real, device=device), positions, normals, points)
    id_type = id_type_for(3 * triangles, at_least=data.id_dtype)
    connectivity = new_array(3 * triangles, id_type, device)
    _make_triangles(rings.segments, sides, connectivity)

    result = derive(
        data,
        uniform_topology(Triangle, connectivity, count),
        points=Pieces(points),
        cells=Pieces(lambda: repeated(ExtractComponent(rings.segments, 1), 2 * sides, device)),
        fields=all_but_normals(data, fields),
        positions=positions,
    )
    result.fields["normals"] = Field(H1(result), normals, roles="normals")
    return with_owners_from_cells(result)


@device_class
class _Rings:
    """Ring r surrounds `points[r]`, in the plane of the unit vectors `across[r]` and `up[r]`.

    Each of the `segments` has its first ring and its cell.
    """

    def __init__(self, data: DataSet, sides: int) -> None:
        device, self.positions = data.device, positions_of(data)
        rings, segments = (zeros(data.num_cells, i32, device=device) for _ in range(2))
        launch(_count_rings, data, rings, segments, dimension=1)
        starts, count = offsets_from(rings, data.id_dtype)
        first_segments, total = offsets_from(segments, data.id_dtype)
        self.points = new_array(count, data.id_dtype, device)
        self.segments = new_array(total, vec2(starts.scalar_dtype), device)
        self.across, self.up = (new_array(count, vec3(data.dtype), device) for _ in range(2))
        launch(_list_rings, data, starts, first_segments, self.points, self.segments, dimension=1)
        _orient_rings(self, starts, sides)

    @func
    def center(self, r: Id) -> Any:
        return self.positions[self.points[r]]

    @func
    def heading(self, r: Id) -> Any:
        """From a ring to the next."""
        return direction_of(self.center(r + 1) - self.center(r))


@func
def _is_new(position: Vec, last: Vec) -> Any:
    return intrinsics.all(isfinite(position)) and intrinsics.any(position != last)


@kernel
def _count_rings(cells: Domain, rings: Out, segments: Out) -> None:
    for c in cells:
        count, last = 0, cells.real(vec3(math.inf))
        for j in range(cells.num_points(c)):
            if _is_new(cells.corner_position(c, j), last):
                count, last = count + 1, cells.corner_position(c, j)
        if count > 1:
            rings[cells.entity_id(c)], segments[cells.entity_id(c)] = count, count - 1


@kernel
def _list_rings(cells: Domain, starts: In, first_segments: In, points: Out, segments: Out) -> None:
    for c in cells:
        cell, last = cells.entity_id(c), cells.real(vec3(math.inf))
        r, stop = starts[cell], starts[cell + 1]
        for k in range(stop - r - 1):
            segments[first_segments[cell] + k] = [r + k, cell]
        for j in range(cells.num_points(c)):
            if r < stop and _is_new(cells.corner_position(c, j), last):
                points[r], last = cells.point_id(c, j), cells.corner_position(c, j)
                r += 1


@func
def _any_normal(heading: Vec) -> Any:
    x, y, z = heading
    if x != 0:
        return direction_of(vec3(-y, x, 0) * (1.0 if x > 0 else -1.0))
    if y != 0:
        return direction_of(vec3(0, -z, y) * (1.0 if y > 0 else -1.0))
    return like(x, [1, 0, 0])


@func
def _first_normal(rings: Obj, start: Id, last: Id) -> Any:
    """That of the plane of the first bend, and the ring at that bend."""
    heading = rings.heading(start)
    for r in range(start + 1, last):
        normal = heading.cross(rings.heading(r))
        if normal.norm() > 1e-3:
            return normal.normalized(), r
    return _any_normal(heading), i64(last)


@func
def _slid(normal: Vec, before: Vec, after: Vec) -> Any:
    """The normal past a bend. It keeps its angle to the bend's axis, so the tube does not twist."""
    axis = direction_of((after - before).cross(before))  # The difference keeps a slight bend exact.
    outward = direction_of((before + after).cross(axis))
    if outward.norm_sqr() == 0:
        return normal
    along = axis.dot(normal)
    rest = (normal - along * axis).norm()
    return along * axis + (-rest if normal.dot(before.cross(axis)) < 0 else rest) * outward


@func
def _set_ring(rings: Obj, r: Id, before: Vec, after: Vec, normal: Vec) -> None:
    """It lies halfway between the planes across its two segments."""
    tangent = before + after
    if tangent.norm_sqr() < 1e-10:  # The line doubles back.
        tangent = before.cross(normal)
    tangent = direction_of(tangent)
    across = tangent.cross(normal)
    across = across.normalized() if across.norm_sqr() > 1e-10 else _any_normal(tangent)
    rings.across[r], rings.up[r] = across, across.cross(tangent)


@kernel
def _orient_rings(rings: Obj, starts: In, sides: Int) -> None:
    for cell in range(starts.size - 1):
        start, last = starts[cell], starts[cell + 1] - 1
        if last < start:
            continue
        is_closed = last - start > 2 and intrinsics.all(rings.center(start) == rings.center(last))
        normal, first_bend = _first_normal(rings, start, last)
        after = rings.heading(last - 1 if is_closed else start)
        for r in range(start, last + 1):
            before = after
            if r < last or is_closed:
                after = rings.heading(r if r < last else start)
            if r > first_bend:
                normal = _slid(normal, before, after)
            _set_ring(rings, r, before, after, normal)
        if is_closed:
            _close(rings, start, last, sides)


@func
def _close(rings: Obj, start: Id, last: Id, sides: Int) -> None:
    """Spreads over the line the least twist that puts the last ring's points on the first's."""
    wanted = rings.across[start]
    gap = atan2(wanted.dot(rings.up[last]), wanted.dot(rings.across[last]))
    step = math.tau / like(gap, sides)
    gap -= step * floor(gap / step + 0.5)
    for r in range(start + 1, last + 1):
        angle = gap * like(gap, r - start) / like(gap, last - start)
        across, up = rings.across[r], rings.up[r]
        rings.across[r] = cos(angle) * across + sin(angle) * up
        rings.up[r] = cos(angle) * up - sin(angle) * across


@kernel
def _make_points(
    rings: Obj, circle: In, radius: In, positions: Out, normals: Out, points: Out
) -> None:
    for r in range(rings.points.size):
        center, across, up = rings.center(r), rings.across[r], rings.up[r]
        for k in range(circle.size):
            normal, p = circle[k].x * across + circle[k].y * up, r * circle.size + k
            positions[p], normals[p] = center + radius[0] * normal, normal
            points[p] = rings.points[r]


@kernel
def _make_triangles(segments: In, sides: Int, connectivity: Out) -> None:
    for s, k in ndindex(segments.size, sides):
        first = i64(segments[s].x) * sides
        a, b = first + k, first + next_in_loop(k + 1, sides)
        at = 6 * (s * sides + k)
        connectivity[at], connectivity[at + 1], connectivity[at + 2] = b, a, b + sides
        connectivity[at + 3], connectivity[at + 4], connectivity[at + 5] = b + sides, a, a + sides
