"""The pieces of the cells that a clip cuts."""

from itertools import pairwise
from typing import Any, NamedTuple

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.algorithms.scan import exclusive_scan
from tack.arrays.generated import CountingArray
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.cases.tables import (
    CASES,
    FIRST_CENTER,
    FIRST_CROSSING,
    ROWS,
    VERTICES,
    Clipping,
    clip_table,
    row_of,
    sparse_clip_table,
    unpacked,
)
from tack.dataset.filters.cutting.cut_polylines import Rehearsal, walk_polyline
from tack.dataset.filters.cutting.levels import CellArrays, Level
from tack.dataset.filters.cutting.snapping import keep_corners_on_level, mark_corners_on_level
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.internal import i32, i64, isnan, local_array_like, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, InOut, Int, Obj, Out, Vec

# What a cut cell makes, in the order of its row in the table.
_PIECES, _CORNERS, _CROSSINGS, _CENTERS, _MEMBERS, _KINDS = map(constant, range(6))
_USED = constant(5)  # In a row, the bits of the corners that its pieces use follow the counts.


class Made(NamedTuple):
    cells: Array  # The input's cell for each piece.
    is_above: Array  # For each piece, if both sides are kept.
    ends: Array  # Of each cell's own crossings, which are still to be welded.
    member_offsets: Array  # Of each centre.
    members: Array


@device_class
class CutCells:
    """Counts what the cells `ids` make, and then writes it. `is_kept` has the points to keep."""

    def __init__(
        self, data: DataSet, level: Level, cases: Array, ids: Array, how: Clipping
    ) -> None:
        device, table = data.device, clip_table(data.topology, how)
        self.arrays, self.level, self.cases, self.ids = CellArrays(data.topology), level, cases, ids
        self.sides = sum(1 << above for above in how.sides)
        self.rows, self.items = table.starts, table.items
        self.is_kept, self._how = new_array(data.num_points, u8, device), how
        # Once `snap` fills them: a flag for each point, and a bit for each corner of each cut cell.
        self.is_on = self.corners_on = new_array(0, u8, device)
        # One scan serves all the counts, which lie end to end, kind after kind.
        self.starts = new_array(_KINDS * ids.size + 1, i64, device)
        _mark_kept(level, self.sides, self.is_kept)
        self._count()

    def snap(self, topology: Topology, suspects: Array) -> None:
        """Count again, with the near corners of the flagged cells taken to be on the level."""
        device = topology.device
        self.is_on = zeros(topology.num_points, u8, device=device)
        self.corners_on = new_array(self.ids.size, u8, device)
        is_needed = zeros(ROWS * CASES, u8, device=device)
        _find_rows(self, suspects, is_needed)
        self.rows, self.items = sparse_clip_table(flagged(is_needed), self._how)
        self._count()
        keep_corners_on_level(topology, self.cases, self.is_on, self.is_kept)

    def _count(self) -> None:
        _count(self, Rehearsal(self.is_kept))
        exclusive_scan(self.starts, self.starts, self.starts.size - 1, total=False, close=True)
        bounds = take(self.starts, CountingArray(_KINDS + 1, 0, self.ids.size)).numpy().tolist()
        self._totals = [stop - start for start, stop in pairwise(bounds)]

    num_pieces = property(lambda self: self._totals[_PIECES])
    num_corners = property(lambda self: self._totals[_CORNERS])
    num_crossings = property(lambda self: self._totals[_CROSSINGS])
    num_centers = property(lambda self: self._totals[_CENTERS])

    def write(
        self, new_ids: Array, num_kept: int, types: Array, offsets: Array, connectivity: Array
    ) -> Made:
        """Fill the ends of the last three arrays. Each cell's crossings are points of its own."""
        device, id_type = self.ids.device, self.ids.dtype
        made = Made(
            cells=new_array(self.num_pieces, id_type, device),
            is_above=new_array(self.num_pieces if self.sides == 3 else 0, u8, device),
            ends=new_array(self.num_crossings, vec(2, self.ids.scalar_dtype), device),
            member_offsets=new_array(self.num_centers + 1, i64, device),
            members=new_array(self._totals[_MEMBERS], connectivity.dtype, device),
        )
        out = _Output(made, new_ids, num_kept, types, offsets, connectivity, self.num_corners)
        _write(self, out)
        return made

    @func
    def place(self, kind: Id, k: Id) -> Any:
        return kind * len(self.ids) + k

    @func
    def start(self, kind: Id, k: Id) -> Any:
        return self.starts[self.place(kind, k)] - self.starts[self.place(kind, 0)]

    @func
    def row_number(self, k: Id) -> Any:
        cell, on = self.ids[k], i32(self.corners_on[k]) if len(self.corners_on) else 0
        return row_of(self.arrays.types[cell], self.cases[cell]) + ROWS * on

    @func
    def keeps(self, is_above: Flag) -> Any:
        return self.sides >> is_above & 1

    @func
    def sign(self, p: Id) -> Any:
        return 0 if len(self.is_on) and self.is_on[p] else 2 * self.level.is_above_at(p) - 1


@device_class
class _Output:
    """Its methods number pieces, corners and crossings from the first that a cut cell makes."""

    def __init__(
        self,
        made: Made,
        new_ids: Array,
        num_kept: int,
        types: Array,
        offsets: Array,
        connectivity: Array,
        num_corners: int,
    ) -> None:
        self.cells, self.is_above, self.ends, self.member_offsets, self.members = made
        self.new_ids, self.first_center = new_ids, num_kept
        self.first_crossing = num_kept + made.member_offsets.size - 1
        self.types, self.offsets, self.connectivity = types, offsets, connectivity
        self.first_piece = types.size - made.cells.size
        self.first_corner = connectivity.size - num_corners

    @func
    def new_id(self, p: Id) -> Any:
        return self.new_ids[p]

    @func
    def begin_piece(self, piece: Id, type: Int, is_above: Flag, corner: Id, cell: Id) -> None:
        self.types[self.first_piece + piece] = type
        self.offsets[self.first_piece + piece] = self.first_corner + corner
        self.cells[piece] = cell
        if len(self.is_above):
            self.is_above[piece] = is_above

    @func
    def set_corner(self, corner: Id, point: Id) -> None:
        self.connectivity[self.first_corner + corner] = point

    @func
    def add_crossing(self, crossing: Id, ends: Vec) -> Any:
        self.ends[crossing] = ends
        return self.first_crossing + crossing


@kernel
def _mark_kept(level: Obj, sides: Int, is_kept: Out) -> None:
    for p in range(len(is_kept)):
        is_kept[p] = sides >> level.is_above_at(p) & (not isnan(level.values[p]))


@kernel
def _find_rows(cut: Obj, suspects: In, is_needed: InOut) -> None:
    """A point on the level is no longer kept, until some cell turns out to use it."""
    for k in range(len(cut.ids)):
        if suspects[cut.ids[k]]:
            mark_corners_on_level(cut.arrays, cut.level, cut.ids[k], cut.is_on)
    for k in range(len(cut.ids)):
        cell, on = cut.ids[k], 0
        for j in range(cut.arrays.size(cell)):
            if cut.is_on[cut.arrays.point(cell, j)]:
                cut.is_kept[cut.arrays.point(cell, j)] = 0
                on |= 1 << j
        cut.corners_on[k] = on
        if not cut.arrays.is_polyline(cell) and not is_needed[cut.row_number(k)]:
            is_needed[cut.row_number(k)] = 1


@kernel
def _count(cut: Obj, rehearsal: Obj) -> None:
    for k in range(len(cut.ids)):
        cell = cut.ids[k]
        if cut.arrays.has_polylines and cut.arrays.is_polyline(cell):
            pieces, corners, crossings = walk_polyline(cut, cell, 0, 0, 0, rehearsal)
            for kind in range(_KINDS):
                cut.starts[cut.place(kind, k)] = [pieces, corners, crossings, 0, 0][kind]
        else:
            row = cut.rows[cut.row_number(k)]
            for kind in range(_KINDS):
                cut.starts[cut.place(kind, k)] = cut.items[row + kind]
            if len(cut.corners_on) and cut.corners_on[k]:
                for j in range(cut.arrays.size(cell)):
                    if cut.items[row + _USED] >> j & 1:
                        cut.is_kept[cut.arrays.point(cell, j)] = 1


@kernel
def _write(cut: Obj, out: Obj) -> None:
    for k in range(len(cut.ids)):
        cell = cut.ids[k]
        if cut.arrays.has_polylines and cut.arrays.is_polyline(cell):
            piece, corner = cut.start(_PIECES, k), cut.start(_CORNERS, k)
            walk_polyline(cut, cell, piece, corner, cut.start(_CROSSINGS, k), out)
        else:
            _write_case(cut, k, out)
    out.offsets[len(out.types)] = len(out.connectivity)
    out.member_offsets[len(out.member_offsets) - 1] = len(out.members)


@func
def _write_case(cut: Obj, k: Id, out: Obj) -> None:
    cell, items = cut.ids[k], cut.items
    row = cut.rows[cut.row_number(k)]
    item = row + _USED + 1
    points = local_array_like(out.connectivity, FIRST_CROSSING)
    ids = local_array_like(out.connectivity, VERTICES)
    for j in range(cut.arrays.size(cell)):
        points[j] = cut.arrays.point(cell, j)
        ids[j] = out.new_ids[points[j]]

    crossing = cut.start(_CROSSINGS, k)
    for j in range(items[row + _CROSSINGS]):
        above, below = unpacked(items[item])
        ids[FIRST_CROSSING + j] = out.add_crossing(crossing + j, [points[above], points[below]])
        item += 1

    center, member = cut.start(_CENTERS, k), cut.start(_MEMBERS, k)
    for j in range(items[row + _CENTERS]):
        ids[FIRST_CENTER + j] = out.first_center + center + j
        out.member_offsets[center + j] = member
        size = items[item]
        for m in range(size):
            out.members[member + m] = ids[items[item + 1 + m]]
        item, member = item + 1 + size, member + size

    piece, corner = cut.start(_PIECES, k), cut.start(_CORNERS, k)
    for j in range(items[row + _PIECES]):
        out.begin_piece(piece + j, items[item], items[item + 1], corner, cell)
        size = items[item + 2]
        for m in range(size):
            out.set_corner(corner + m, ids[items[item + 3 + m]])
        item, corner = item + 3 + size, corner + size
