"""Keeping one side of a level, or both.

The output has the whole cells and then the pieces of the cut ones. Its points are the kept ones,
then the centres that some cases need, then the crossings.
"""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.algorithms.scan import exclusive_scan
from tack.arrays.operands import Operand, element_of
from tack.arrays.views import Transform
from tack.dataset.authoring.blending import mean_of, spread_from
from tack.dataset.authoring.carry import Blend, Interpolate, Pieces, derive
from tack.dataset.authoring.corners import Corners, Crossings
from tack.dataset.authoring.ghosts import OF_ITS_CELL
from tack.dataset.authoring.handedness import is_mirrored
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.cases.tables import Clipping
from tack.dataset.filters.cutting.cut_cells import CutCells
from tack.dataset.filters.cutting.levels import NOTHING, WHOLE, Alarm, Level, classify, weights_of
from tack.dataset.filters.cutting.polygon_fans import with_fans
from tack.dataset.filters.cutting.welding import weld
from tack.dataset.placement import stored
from tack.dataset.shapes import HEXAHEDRON, PIXEL, QUAD, VOXEL
from tack.dataset.topology import PolygonalTopology, PolylineTopology, Topology, mixed_topology
from tack.lang.creation import concat, full
from tack.lang.func import device_class, func
from tack.lang.internal import i64, u8, unchecked
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Flag, Id, In, InOut, Int, Obj, Out


def keep_sides(
    data: DataSet, level: Level, sides: tuple[bool, ...], fields: Any, *, planar: bool = False
) -> tuple[DataSet, Array]:
    """What is on these sides, where True is above. If they are both, the array has each cell's.

    `planar` is for one of several planes.
    """
    model, mirrored = data.topology, is_mirrored(data)
    data, [level], fields = with_fans(data, [level], fields)
    device, id_type = data.device, data.id_dtype

    alarm = Alarm(data)
    cases = classify(data, level, keeps=sides, alarm=alarm)
    whole = flagged(Transform(_is_whole, cases), id_type)
    cut_ids = flagged(Transform(_is_cut, cases), id_type)
    cut = CutCells(data, level, cases, cut_ids, Clipping(sides, mirrored, planar))
    if alarm.has_rung[0]:
        cut.snap(data.topology, alarm.cells)
    kept = flagged(cut.is_kept, id_type)

    most_corners = data.topology.connectivity.size + cut.num_corners
    most_points = kept.size + cut.num_centers + cut.num_crossings
    id_type = id_type_for(most_corners, most_points, at_least=id_type)
    new_ids = new_array(data.num_points, id_type, device)
    types = new_array(whole.size + cut.num_pieces, u8, device)
    offsets = new_array(types.size + 1, id_type, device)
    _prepare(kept, new_ids, data.topology.offsets, whole, offsets)
    whole_corners = exclusive_scan(offsets, offsets, whole.size, close=True)
    connectivity = new_array(whole_corners + cut.num_corners, id_type, device)
    launch(_copy_whole, data, new_ids, mirrored, types, offsets, connectivity, ids=whole)

    made = cut.write(new_ids, kept.size, types, offsets, connectivity)
    ends, ranks = weld(made.ends)
    first_crossing = kept.size + cut.num_centers
    _renumber(connectivity, whole_corners, first_crossing, ranks)
    _renumber(made.members, 0, first_crossing, ranks)
    topology = _topology_like(model, types, offsets, connectivity, first_crossing + ends.size)
    crossings = Crossings(ends, weights_of(level, ends))
    points = _Points(kept, made.member_offsets, made.members, crossings)
    cells = Pieces(lambda: concat([whole, made.cells]))
    corners = Corners(data.topology, topology, cells, points)
    result = derive(data, topology, points=points, cells=cells, corners=corners, fields=fields)
    if len(sides) == 1:
        return result, made.is_above
    is_above = new_array(whole.size, u8, device)
    _find_sides(cut.arrays, level, whole, is_above)
    return result, concat([is_above, made.is_above])


def _topology_like(
    model: Topology, types: Array, offsets: Array, connectivity: Array, num_points: int
) -> Topology:
    if isinstance(model, (PolygonalTopology, PolylineTopology)):
        return type(model)(offsets, connectivity, num_points)
    return mixed_topology(types, offsets, connectivity, num_points)


@func
def _is_whole(case: Int) -> Any:
    return case == WHOLE


@func
def _is_cut(case: Int) -> Any:
    return (case != WHOLE) & (case != NOTHING)


@kernel
def _find_sides(arrays: Obj, level: Obj, whole: In, is_above: Out) -> None:
    for k in range(len(whole)):
        is_above[k] = level.is_above_at(arrays.point(whole[k], 0))


@kernel
def _prepare(kept: In, new_ids: Out, offsets: In, whole: In, sizes: Out) -> None:
    for k in range(len(kept)):
        unchecked(new_ids)[kept[k]] = k  # `flagged` made these ids.
    for k in range(len(whole)):
        sizes[k] = offsets[whole[k] + 1] - offsets[whole[k]]


@kernel
def _copy_whole(
    cells: Domain, new_ids: In, mirrored: Flag, types: Out, offsets: In, connectivity: Out
) -> None:
    for c in cells:
        slot = cells.slot(c)
        start = i64(slot) * cells.links.SIZE if cells.links.SIZE else offsets[slot]
        types[slot] = HEXAHEDRON if cells.ID == VOXEL else QUAD if cells.ID == PIXEL else cells.ID
        for j in range(cells.num_points(c)):
            place = j ^ (j >> 1 & 1) if cells.ID == VOXEL or cells.ID == PIXEL else j
            if cells.links.IS_GRID:
                place ^= 4 * mirrored
            connectivity[start + place] = new_ids[cells.links.known_point_id(cells.key(c), j)]


@kernel
def _renumber(ids: InOut, start: Id, first_crossing: Id, ranks: In) -> None:
    for k in range(start, len(ids)):
        if ids[k] >= first_crossing:
            ids[k] = first_crossing + ranks[ids[k] - first_crossing]


@device_class
class _Points(Blend):
    """Centre k is the mean of the output's points `members[offsets[k] : offsets[k + 1]]`."""

    def __init__(self, kept: Array, offsets: Array, members: Array, crossings: Crossings) -> None:
        self.kept, self.offsets, self.members, self.crossings = kept, offsets, members, crossings
        self.first_crossing = kept.size + offsets.size - 1
        self._between = Interpolate(crossings.ends, crossings.weights)

    def _mix(self, values: Operand, picks: bool) -> Operand:
        crossed = self._between._mix(values, picks)
        result = new_array(self.first_crossing + crossed.size, element_of(values), self.kept.device)
        _assemble(values, self.kept, self.offsets, self.members, crossed, picks, result)
        return result

    def ghost_marks(self, marks: Array) -> Operand:
        centres = full(self.offsets.size - 1, OF_ITS_CELL, u8, device=marks.device)
        crossed = stored(self._between.ghost_marks(marks), marks.device)
        return concat([take(marks, self.kept), centres, crossed])

    @func
    def corner_value(self, parents: Obj, cell: Id, j: Id, p: Id) -> Any:
        """The recipe for `Corners`."""
        if not len(self.kept) <= p < self.first_crossing:
            return self.edge_value(parents, cell, j, p)
        start, stop = self.offsets[p - len(self.kept)], self.offsets[p - len(self.kept) + 1]
        first = self.edge_value(parents, cell, j, self.members[start])
        spread = spread_from(first, first)
        for member in range(start + 1, stop):
            spread += spread_from(first, self.edge_value(parents, cell, j, self.members[member]))
        return mean_of(first, spread, stop - start, parents.picks)

    @func
    def edge_value(self, parents: Obj, cell: Id, j: Id, p: Id) -> Any:
        if p < len(self.kept):
            return parents.at(cell, j, self.kept[p])
        return self.crossings.corner_value(parents, cell, j, p - self.first_crossing)


@kernel
def _assemble(
    values: In, kept: In, offsets: In, members: In, crossed: In, picks: Flag, out: InOut
) -> None:
    for k in range(len(kept)):
        out[k] = values[kept[k]]
    for k in range(len(crossed)):
        out[len(out) - len(crossed) + k] = crossed[k]
    for k in range(len(offsets) - 1):
        first = out[members[offsets[k]]]
        spread = spread_from(first, first)
        for member in range(offsets[k] + 1, offsets[k + 1]):
            spread += spread_from(first, out[members[member]])
        out[len(kept) + k] = mean_of(first, spread, offsets[k + 1] - offsets[k], picks)
