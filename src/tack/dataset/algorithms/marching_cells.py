"""The contour of cells of any shape: each cut cell lists its crossings, and those are welded."""

from typing import Any

from tack.algorithms.operands import new_array
from tack.dataset.algorithms.levels import CellArrays, Level, classify
from tack.dataset.algorithms.simplices import Simplices
from tack.dataset.algorithms.welding import weld
from tack.dataset.cases.tables import contour_table, row_of, unpacked
from tack.dataset.compaction import flagged, id_type_for, offsets_from
from tack.dataset.dataset import DataSet
from tack.ir.types import i32, i64
from tack.lang.elements import vec
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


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
) -> tuple[Array, Array]:
    """The ends of each corner of each simplex, and the cell of each simplex if that is wanted."""
    device, topology = data.device, data.topology
    cases = classify(data, level, dimension=dimension)
    arrays, table = CellArrays(topology), contour_table(topology, mirrored)
    cut = flagged(cases)
    counts = new_array(cut.size, i32, device)
    _count(arrays, level, table, cases, cut, counts)
    starts, total = offsets_from(counts, i64)
    ends = new_array(total, vec(2, data.id_dtype), device)
    cells = new_array(total // dimension if with_cells else 0, data.id_dtype, device)
    _write(arrays, level, table, cases, cut, starts, dimension, ends, cells)
    return ends, cells


@kernel
def _count(arrays: Any, level: Any, table: Any, cases: Any, cut: Any, counts: Any) -> None:
    for k in range(len(cut)):
        cell = cut[k]
        type = arrays.types[cell]
        if arrays.is_polyline(cell):
            counts[k] = arrays.count_crossings(cell, level)
        else:
            counts[k] = table.length(row_of(type, cases[cell]))


@kernel
def _write(
    arrays: Any,
    level: Any,
    table: Any,
    cases: Any,
    cut: Any,
    starts: Any,
    width: Any,
    ends: Any,
    cells: Any,
) -> None:
    for k in range(len(cut)):
        cell, start, count = cut[k], starts[k], i32(starts[k + 1] - starts[k])
        type = arrays.types[cell]
        if arrays.is_polyline(cell):
            _write_polyline(arrays, level, cell, start, ends)
        else:
            first = table.starts[row_of(type, cases[cell])]
            for item in range(count):
                above, below = unpacked(table.items[first + item])
                ends[start + item] = [arrays.point(cell, above), arrays.point(cell, below)]
        if len(cells):
            for simplex in range(start // width, (start + count) // width):
                cells[simplex] = cell


@func
def _write_polyline(arrays: Any, level: Any, cell: Any, start: Any, ends: Any) -> None:
    for j in range(arrays.size(cell) - 1):
        a, b = arrays.link(cell, j)
        if level.is_above_at(a) != level.is_above_at(b):
            ends[start] = level.ends(a, b)
            start += 1
