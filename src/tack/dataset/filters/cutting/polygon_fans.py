"""Dividing the polygons that a level cuts into the triangles on which their fields are linear.

Those are the fan about the mean of the corners, the *hub*. Where that cannot see every side, the
fan would reach outside its polygon, which is then divided on its own corners.
"""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.segments import segment_ids
from tack.arrays.operands import Operand, element_of
from tack.dataset.analysis.measures import fan_of, fan_triangle
from tack.dataset.authoring.blending import mean_of, spread_from
from tack.dataset.authoring.carry import Blend, Pieces, derive
from tack.dataset.authoring.corners import Corners
from tack.dataset.authoring.ghosts import OF_ITS_CELL
from tack.dataset.authoring.launch import cell_views, launch
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.levels import CellArrays, Level, classify
from tack.dataset.filters.reshaping.ear_clipping import clip_ears
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import POLYGON, TRIANGLE, Polygon
from tack.dataset.topology import Topology, mixed_topology
from tack.lang.creation import concat, full, zeros
from tack.lang.func import device_class, func
from tack.lang.internal import i32, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Flag, Id, In, Obj, Out


def with_fans(data: DataSet, levels: list[Level], fields: Any) -> tuple[DataSet, list[Level], Any]:
    """The same three, for a dataset in which no level cuts a polygon. Hubs are its last points."""
    if Polygon not in data.topology.shapes:
        return data, levels, fields
    has_hub, has_ears = (zeros(data.num_cells, u8, device=data.device) for _ in range(2))
    for level in levels:
        launch(_choose, data, classify(data, level, dimension=2), has_hub, has_ears, dimension=2)
    hubs = _Hubs(data.topology, flagged(has_hub, data.id_dtype))
    topology, starts = _divided(data, has_hub, has_ears, hubs.cells)
    cells = Pieces(lambda: segment_ids(starts, topology.num_cells))
    corners = Corners(data.topology, topology, cells, _HubCorners(data.num_points))
    result = derive(data, topology, points=hubs, cells=cells, corners=corners, fields=fields)
    # A mean of integers would be rounded, so the hubs get the mean height over each level.
    levels = [Level(hubs.apply(each.heights(data.device)), 0, each.real) for each in levels]
    return result, levels, None


def _divided(data: DataSet, has_hub: Array, has_ears: Array, hubs: Array) -> tuple[Topology, Array]:
    """The new cells, and where those of each old one start."""
    device, arrays, num_points = data.device, CellArrays(data.topology), data.num_points + hubs.size
    counts, sizes = (new_array(data.num_cells, i32, device) for _ in range(2))
    _count(arrays, has_hub, has_ears, counts, sizes)
    corner_starts, size = offsets_from(sizes, id_type_for(num_points, at_least=data.id_dtype))
    id_type = corner_starts.scalar_dtype
    starts, count = offsets_from(counts, id_type)
    types, offsets = new_array(count, u8, device), new_array(count + 1, id_type, device)
    connectivity = new_array(size, id_type, device)
    _describe(arrays, has_hub, has_ears, starts, corner_starts, types, offsets, connectivity)
    _write_fans(arrays, hubs, data.num_points, corner_starts, connectivity)
    for polygons in cell_views(data, flagged(has_ears, data.id_dtype)):
        clip_ears(polygons, corner_starts, connectivity)
    return mixed_topology(types, offsets, connectivity, num_points), starts


@kernel
def _choose(cells: Domain, cases: In, has_hub: Out, has_ears: Out) -> None:
    for c in cells:
        cell = cells.entity_id(c)
        if cells.ID == POLYGON and cases[cell]:
            middle, facing = fan_of(cells, c)
            can_fan = cells.num_points(c) > 3  # A triangle is linear as it is, and its own ear.
            for k in range(cells.num_points(c)):
                _, _, area = fan_triangle(cells, c, k, middle, facing)
                can_fan &= area >= 0
            has_hub[cell], has_ears[cell] = can_fan, not can_fan


@kernel
def _count(arrays: Obj, has_hub: In, has_ears: In, counts: Out, sizes: Out) -> None:
    for cell in range(len(counts)):
        size = arrays.size(cell)
        triangles = size if has_hub[cell] else size - 2 if has_ears[cell] else 0
        counts[cell], sizes[cell] = max(triangles, 1), 3 * triangles if triangles else size


@kernel
def _describe(
    arrays: Obj,
    has_hub: In,
    has_ears: In,
    starts: In,
    corner_starts: In,
    types: Out,
    offsets: Out,
    connectivity: Out,
) -> None:
    """The types and offsets of all cells, and the corners of those that stay whole."""
    for cell in range(len(has_hub)):
        first, start = starts[cell], corner_starts[cell]
        for k in range(starts[cell + 1] - first):
            types[first + k], offsets[first + k] = TRIANGLE, start + 3 * k
        if not (has_hub[cell] or has_ears[cell]):
            types[first] = arrays.types[cell]
            for j in range(arrays.size(cell)):
                connectivity[start + j] = arrays.point(cell, j)
    offsets[len(types)] = len(connectivity)


@kernel
def _write_fans(arrays: Obj, hubs: In, first_hub: Id, starts: In, connectivity: Out) -> None:
    for k in range(len(hubs)):
        cell, size = hubs[k], arrays.size(hubs[k])
        for j in range(size):
            start = starts[cell] + 3 * j
            connectivity[start] = first_hub + k
            connectivity[start + 1] = arrays.point(cell, j)
            connectivity[start + 2] = arrays.point(cell, next_in_loop(j + 1, size))


class _Hubs(Blend):
    """The input's points, and then the hub of each of `cells`."""

    def __init__(self, topology: Topology, cells: Array) -> None:
        self._arrays, self.cells = CellArrays(topology), cells

    def ghost_marks(self, marks: Array) -> Operand:
        return concat([marks, full(self.cells.size, OF_ITS_CELL, u8, device=marks.device)])

    def _mix(self, values: Operand, picks: bool) -> Operand:
        result = new_array(values.size + self.cells.size, element_of(values), self.cells.device)
        _append_means(self._arrays, self.cells, values, picks, result)
        return result


@kernel
def _append_means(arrays: Obj, cells: In, values: In, picks: Flag, out: Out) -> None:
    for p in range(values.size):
        out[p] = values[p]
    for k in range(len(cells)):
        first = values[arrays.point(cells[k], 0)]
        spread = spread_from(first, first)
        for j in range(1, arrays.size(cells[k])):
            spread += spread_from(first, values[arrays.point(cells[k], j)])
        out[values.size + k] = mean_of(first, spread, arrays.size(cells[k]), picks)


@device_class
class _HubCorners:
    """The recipe for `Corners`."""

    def __init__(self, first_hub: int) -> None:
        self.first_hub = first_hub

    @func
    def corner_value(self, parents: Obj, cell: Id, j: Id, p: Id) -> Any:
        if p < self.first_hub:
            return parents.at(cell, j, p)
        start, stop = parents.offsets[cell], parents.offsets[cell + 1]
        first = parents.values[start]
        spread = spread_from(first, first)
        for corner in range(start + 1, stop):
            spread += spread_from(first, parents.values[corner])
        return mean_of(first, spread, stop - start, parents.picks)
