"""The pieces of the cells that a clip cuts."""

from itertools import pairwise
from typing import Any, NamedTuple

from tack.algorithms.moves import take
from tack.algorithms.operands import new_array
from tack.algorithms.scan import exclusive_scan
from tack.arrays.generated import CountingArray
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.cases.tables import (
    FIRST_CENTER,
    FIRST_CROSSING,
    VERTICES,
    clip_table,
    row_of,
    unpacked,
)
from tack.dataset.filters.cutting.levels import CellArrays, Level
from tack.dataset.shapes import POLY_LINE
from tack.frontend.intrinsics import local_array_like
from tack.ir.types import i64
from tack.lang.constant import constant
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array

# What a cut cell makes, in the order of its row in the table.
_PIECES, _CORNERS, _CROSSINGS, _CENTERS, _MEMBERS, _KINDS = map(constant, range(6))


class Made(NamedTuple):
    cells: Array  # The input's cell for each piece.
    ends: Array  # Of each cell's own crossings, which are still to be welded.
    member_offsets: Array  # Of each centre.
    members: Array


@device_class
class CutCells:
    """Counts what the cells `ids` make, and then writes it."""

    def __init__(
        self, data: DataSet, level: Level, cases: Array, ids: Array, above: bool, mirrored: bool
    ) -> None:
        self.arrays, self.level, self.above = CellArrays(data.topology), level, int(above)
        self.table = clip_table(data.topology, above, mirrored)
        self.cases, self.ids = cases, ids
        # One scan serves all the counts, which lie end to end, kind after kind.
        self.starts = new_array(_KINDS * ids.size + 1, i64, data.device)
        _count(self)
        exclusive_scan(self.starts, self.starts, _KINDS * ids.size, total=False, close=True)
        bounds = take(self.starts, CountingArray(_KINDS + 1, 0, ids.size)).numpy().tolist()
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
            ends=new_array(self.num_crossings, vec(2, self.ids.scalar_dtype), device),
            member_offsets=new_array(self.num_centers + 1, i64, device),
            members=new_array(self._totals[_MEMBERS], connectivity.dtype, device),
        )
        out = _Output(made, new_ids, num_kept, types, offsets, connectivity, self.num_corners)
        _write(self, out)
        return made

    @func
    def place(self, kind: Any, k: Any) -> Any:
        return kind * len(self.ids) + k

    @func
    def start(self, kind: Any, k: Any) -> Any:
        return self.starts[self.place(kind, k)] - self.starts[self.place(kind, 0)]

    @func
    def row(self, cell: Any) -> Any:
        return self.table.starts[row_of(self.arrays.types[cell], self.cases[cell])]

    @func
    def is_kept(self, p: Any) -> Any:
        return self.level.is_above_at(p) == self.above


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
        self.cells, self.ends, self.member_offsets, self.members = made
        self.new_ids, self.first_center = new_ids, num_kept
        self.first_crossing = num_kept + made.member_offsets.size - 1
        self.types, self.offsets, self.connectivity = types, offsets, connectivity
        self.first_piece = types.size - made.cells.size
        self.first_corner = connectivity.size - num_corners

    @func
    def begin_piece(self, piece: Any, type: Any, corner: Any, cell: Any) -> None:
        self.types[self.first_piece + piece] = type
        self.offsets[self.first_piece + piece] = self.first_corner + corner
        self.cells[piece] = cell

    @func
    def set_corner(self, corner: Any, point: Any) -> None:
        self.connectivity[self.first_corner + corner] = point

    @func
    def add_crossing(self, crossing: Any, ends: Any) -> Any:
        self.ends[crossing] = ends
        return self.first_crossing + crossing


@kernel
def _count(cut: Any) -> None:
    for k in range(len(cut.ids)):
        cell = cut.ids[k]
        if cut.arrays.is_polyline(cell):
            counts = _count_polyline(cut, cell)
            for kind in range(_KINDS):
                cut.starts[cut.place(kind, k)] = counts[kind]
        else:
            row = cut.row(cell)
            for kind in range(_KINDS):
                cut.starts[cut.place(kind, k)] = cut.table.items[row + kind]


@kernel
def _write(cut: Any, out: Any) -> None:
    for k in range(len(cut.ids)):
        cell = cut.ids[k]
        if cut.arrays.is_polyline(cell):
            _write_polyline(cut, k, out)
        else:
            _write_case(cut, k, out)
    out.offsets[len(out.types)] = len(out.connectivity)
    out.member_offsets[len(out.member_offsets) - 1] = len(out.members)


@func
def _write_case(cut: Any, k: Any, out: Any) -> None:
    cell, items = cut.ids[k], cut.table.items
    row = cut.row(cell)
    item = row + _KINDS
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
        out.begin_piece(piece + j, items[item], corner, cell)
        size = items[item + 1]
        for m in range(size):
            out.set_corner(corner + m, ids[items[item + 2 + m]])
        item, corner = item + 2 + size, corner + size


@func
def _count_polyline(cut: Any, cell: Any) -> Any:
    crossings, kept, runs = cut.arrays.count_crossings(cell, cut.level), 0, 0
    follows_kept = 0
    for j in range(cut.arrays.size(cell)):
        is_kept = cut.is_kept(cut.arrays.point(cell, j))
        kept, runs = kept + is_kept, runs + (is_kept > follows_kept)
        follows_kept = is_kept
    return [runs, kept + crossings, crossings, 0, 0]


@func
def _write_polyline(cut: Any, k: Any, out: Any) -> None:
    cell, arrays = cut.ids[k], cut.arrays
    piece, corner = cut.start(_PIECES, k), cut.start(_CORNERS, k)
    crossing = cut.start(_CROSSINGS, k)
    if cut.is_kept(arrays.point(cell, 0)):
        out.begin_piece(piece, POLY_LINE, corner, cell)
        out.set_corner(corner, out.new_ids[arrays.point(cell, 0)])
        piece, corner = piece + 1, corner + 1
    for j in range(arrays.size(cell) - 1):
        a, b = arrays.link(cell, j)
        keeps_b = cut.is_kept(b)
        if cut.is_kept(a) != keeps_b:
            if keeps_b:
                out.begin_piece(piece, POLY_LINE, corner, cell)
                piece += 1
            out.set_corner(corner, out.add_crossing(crossing, cut.level.ends(a, b)))
            corner, crossing = corner + 1, crossing + 1
        if keeps_b:
            out.set_corner(corner, out.new_ids[b])
            corner += 1
