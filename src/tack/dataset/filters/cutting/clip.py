"""Keeping one side of a level.

The output has the whole cells and then the pieces of the cut ones. Its points are the kept ones,
then the centres that some cases need, then the crossings.
"""

from typing import Any

from tack.algorithms.compaction import flagged, id_type_for
from tack.algorithms.moves import take
from tack.algorithms.operands import new_array
from tack.algorithms.scan import exclusive_scan
from tack.arrays.operands import Operand, element_of
from tack.arrays.views import Transform
from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.authoring.arguments import point_values
from tack.dataset.authoring.carry import Interpolate, Mapping, Pieces, derive
from tack.dataset.authoring.handedness import is_mirrored
from tack.dataset.authoring.launch import launch
from tack.dataset.authoring.ownership import OF_ITS_CELL
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.filters.cutting.cut_cells import CutCells
from tack.dataset.filters.cutting.fans import with_fans
from tack.dataset.filters.cutting.levels import NOTHING, WHOLE, Level, classify, weights_of
from tack.dataset.filters.cutting.welding import weld
from tack.dataset.placement import stored
from tack.dataset.shapes import HEXAHEDRON, PIXEL, QUAD, VOXEL
from tack.dataset.topology import PolygonalTopology, PolylineTopology, Topology, mixed_topology
from tack.frontend.intrinsics import isnan
from tack.frontend.library.primitives import unchecked
from tack.ir.types import i64, u8
from tack.lang.creation import concat, full
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


def clip(
    data: DataSet, by: Any, value: float = 0.0, inside: bool = False, fields: Any = None
) -> DataSet:
    """The part where `by`, a point field or an implicit function, is at least `value`.

    `inside=True` gives the rest, where it is less. Uncut cells keep their shape, but voxels become
    hexahedra and pixels quads. Cut ones give linear cells, which meet face to face. A topology of
    polygons or of polylines stays one. A cell with a NaN is on neither side.
    """
    is_field = isinstance(by, (str, tuple, Field))
    values = point_values(data, by, role="clip") if is_field else implicit_values(data, by).values
    model, above, mirrored = data.topology, not inside, is_mirrored(data)
    data, [level], fields = with_fans(data, [Level(values, value, data.dtype)], fields)
    device, id_type = data.device, data.id_dtype

    cases = classify(data, level, keep_above=above)
    whole = flagged(Transform(_is_whole, cases), id_type)
    cut = CutCells(data, level, cases, flagged(Transform(_is_cut, cases), id_type), above, mirrored)
    is_kept = new_array(data.num_points, u8, device)
    _mark_kept(level, above, is_kept)
    kept = flagged(is_kept, id_type)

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
    crossings = Interpolate(ends, weights_of(level, ends))
    return derive(
        data,
        _topology_like(model, types, offsets, connectivity, first_crossing + ends.size),
        points=_Points(kept, made.member_offsets, made.members, crossings),
        cells=Pieces(lambda: concat([whole, made.cells])),
        fields=fields,
    )


def _topology_like(
    model: Topology, types: Array, offsets: Array, connectivity: Array, num_points: int
) -> Topology:
    if isinstance(model, (PolygonalTopology, PolylineTopology)):
        return type(model)(offsets, connectivity, num_points)
    return mixed_topology(types, offsets, connectivity, num_points)


@func
def _is_whole(case: Any) -> Any:
    return case == WHOLE


@func
def _is_cut(case: Any) -> Any:
    return (case != WHOLE) & (case != NOTHING)


@kernel
def _mark_kept(level: Any, above: Any, is_kept: Any) -> None:
    for p in range(len(is_kept)):
        is_kept[p] = (level.is_above_at(p) == above) & (not isnan(level.values[p]))


@kernel
def _prepare(kept: Any, new_ids: Any, offsets: Any, whole: Any, sizes: Any) -> None:
    for k in range(len(kept)):
        unchecked(new_ids)[kept[k]] = k  # `flagged` made these ids.
    for k in range(len(whole)):
        sizes[k] = offsets[whole[k] + 1] - offsets[whole[k]]


@kernel
def _copy_whole(
    cells: Any, new_ids: Any, mirrored: Any, types: Any, offsets: Any, connectivity: Any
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
def _renumber(ids: Any, start: Any, first_crossing: Any, ranks: Any) -> None:
    for k in range(start, len(ids)):
        if ids[k] >= first_crossing:
            ids[k] = first_crossing + ranks[ids[k] - first_crossing]


class _Points(Mapping):
    """Centre k is the mean of the output's points `members[offsets[k] : offsets[k + 1]]`."""

    blends = True

    def __init__(self, kept: Array, offsets: Array, members: Array, crossings: Mapping) -> None:
        self._kept, self._offsets, self._members = kept, offsets, members
        self._crossings = crossings

    def apply(self, values: Operand) -> Operand:
        crossed = self._crossings.apply(values)
        size = self._kept.size + self._offsets.size - 1 + crossed.size
        result = new_array(size, element_of(values), self._kept.device)
        _assemble(values, self._kept, self._offsets, self._members, crossed, result)
        return result

    def ghost_marks(self, marks: Array) -> Operand:
        centres = full(self._offsets.size - 1, OF_ITS_CELL, u8, device=marks.device)
        crossed = stored(self._crossings.ghost_marks(marks), marks.device)
        return concat([take(marks, self._kept), centres, crossed])


@kernel
def _assemble(values: Any, kept: Any, offsets: Any, members: Any, crossed: Any, out: Any) -> None:
    for k in range(len(kept)):
        out[k] = values[kept[k]]
    for k in range(len(crossed)):
        out[len(out) - len(crossed) + k] = crossed[k]
    for k in range(len(offsets) - 1):
        # As differences, so that a constant stays exact and a large one costs no digits.
        first = out[members[offsets[k]]]
        spread = 0 * first
        for member in range(offsets[k] + 1, offsets[k + 1]):
            spread += out[members[member]] - first
        out[len(kept) + k] = first + spread / (offsets[k + 1] - offsets[k])
