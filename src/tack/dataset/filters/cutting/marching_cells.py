"""The contour of cells of any shape: each cut cell lists its crossings, and those are welded."""

from typing import Any, NamedTuple

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.expansion import Expansion
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.cases.tables import Table, contour_table, row_of, unpacked
from tack.dataset.filters.cutting.levels import CellArrays, Level, classify
from tack.dataset.filters.cutting.simplices import Simplices
from tack.dataset.filters.cutting.welding import weld
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Int, Obj, Out


@device_class
class _Crossings(NamedTuple):
    ends: Array  # For each corner of each simplex.
    cells: Array  # For each simplex, or else empty.


def marching_cells(
    data: DataSet, level: Level, dimension: int, *, mirrored: bool, with_cells: bool
) -> Simplices:
    """The contour of the cells of `dimension`, whose simplices have that many points."""
    ends, cells = _crossings(data, level, dimension, mirrored, with_cells)
    distinct, connectivity = weld(ends)
    id_type = id_type_for(ends.size, at_least=data.id_dtype)
    if connectivity.dtype is not id_type:
        connectivity = connectivity.astype(id_type)
    return Simplices(distinct, connectivity, cells)


def _crossings(
    data: DataSet, level: Level, dimension: int, mirrored: bool, with_cells: bool
) -> _Crossings:
    device, topology, id_type = data.device, data.topology, data.id_dtype
    cases = classify(data, level, dimension=dimension)
    cutter = _Cutter(
        CellArrays(topology), level, contour_table(topology, mirrored), cases, dimension
    )
    expansion = Expansion(cases, cutter)
    crossings = _Crossings(
        new_array(expansion.total, vec(2, id_type), device),
        new_array(expansion.total // dimension if with_cells else 0, id_type, device),
    )
    expansion.write(crossings)
    return crossings


@device_class
class _Cutter:
    """Makes the crossings of a cut cell, for simplices of `width` points."""

    def __init__(
        self, arrays: CellArrays, level: Level, table: Table, cases: Array, width: int
    ) -> None:
        self.arrays, self.level, self.table = arrays, level, table
        self.cases, self.width = cases, width

    @func
    def row(self, cell: Id) -> Any:
        return row_of(self.arrays.types[cell], self.cases[cell])

    @func
    def count(self, cell: Id) -> Any:
        if self.arrays.is_polyline(cell):
            return self.arrays.count_crossings(cell, self.level)
        return self.table.length(self.row(cell))

    @func
    def write(self, cell: Id, start: Id, count: Int, out: Obj) -> None:
        arrays = self.arrays
        if arrays.is_polyline(cell):
            _write_polyline(arrays, self.level, cell, start, out.ends)
        else:
            first = self.table.starts[self.row(cell)]
            for item in range(count):
                above, below = unpacked(self.table.items[first + item])
                out.ends[start + item] = [arrays.point(cell, above), arrays.point(cell, below)]
        if len(out.cells):
            for simplex in range(start // self.width, (start + count) // self.width):
                out.cells[simplex] = cell


@func
def _write_polyline(arrays: Obj, level: Obj, cell: Id, start: Id, ends: Out) -> None:
    for j in range(arrays.size(cell) - 1):
        a, b = arrays.link(cell, j)
        if level.is_above_at(a) != level.is_above_at(b):
            ends[start] = level.ends(a, b)
            start += 1
