"""From VTK's cells to a topology."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tack.dataset.connectivity.validation import check_point_ids, checked_sizes, first_true
from tack.dataset.exchange.arrays import host_values
from tack.dataset.exchange.library import model
from tack.dataset.shapes import HEXAHEDRON, LINE, POLY_LINE, POLYGON, QUAD, SHAPES, TRIANGLE, VERTEX
from tack.runtime.buffers import HostArray

_POLY_VERTEX, _TRIANGLE_STRIP = 2, 6


class UnsupportedCellError(ValueError, NotImplementedError):
    """A type of cell that is valid in VTK, but that Tack lacks."""


@dataclass(frozen=True)
class HostCells:
    types: HostArray
    offsets: HostArray
    connectivity: HostArray
    parents: HostArray | None = None  # VTK's cell for each, if any was split.


def no_cells() -> HostCells:
    return HostCells(np.empty(0, np.uint8), *_arrays_of(None))


def cells_of_grid(grid: Any) -> HostCells:
    offsets, connectivity = _arrays_of(grid.GetCells())
    types = grid.GetCellTypes() if len(offsets) > 1 else None
    if len(offsets) > 1 and (types is None or types.GetNumberOfTuples() != len(offsets) - 1):
        raise ValueError(f"the grid has {len(offsets) - 1} cells, but not as many cell types")
    numbers = np.empty(0, np.uint8) if types is None else host_values(types)
    return _supported(HostCells(numbers, offsets, connectivity), grid.GetNumberOfPoints())


def cells_of_blocks(grid: Any) -> HostCells:
    """A vtkExplicitStructuredGrid lists its hexahedra, which need not share their points."""
    offsets, connectivity = _arrays_of(grid.GetCells())
    return HostCells(np.full(len(offsets) - 1, HEXAHEDRON, np.uint8), offsets, connectivity)


def cells_of_polydata(data: Any) -> HostCells:
    """Loops are all polygons if any has over four points, and chains likewise polylines."""
    lists = data.GetVerts(), data.GetLines(), data.GetPolys(), data.GetStrips()
    parts = [_arrays_of(cells) for cells in lists]
    sizes = [checked_sizes(offsets, len(offsets) - 1, len(ids)) for offsets, ids in parts]
    _, lines, loops, _ = sizes
    types = [
        np.where(sizes[0] == 1, VERTEX, _POLY_VERTEX),
        np.full(len(lines), POLY_LINE if (lines != 2).any() else LINE),
        np.where((loops > 4).any() | (loops < 3), POLYGON, np.where(loops == 3, TRIANGLE, QUAD)),
        np.full(len(sizes[3]), _TRIANGLE_STRIP),
    ]
    filled = [part for part in parts if len(part[0]) > 1]
    if len(filled) == 1:
        offsets, connectivity = filled[0]
    else:
        offsets = _offsets_of(np.concatenate(sizes))
        connectivity = np.concatenate([ids for _, ids in parts])
    cells = HostCells(np.concatenate(types).astype(np.uint8), offsets, connectivity)
    return _supported(cells, data.GetNumberOfPoints())


def _arrays_of(cells: Any) -> tuple[HostArray, HostArray]:
    if cells is None or cells.GetNumberOfCells() <= 0:
        return np.zeros(1, np.int32), np.empty(0, np.int32)
    return host_values(cells.GetOffsetsArray()), host_values(cells.GetConnectivityArray())


def _offsets_of(sizes: HostArray) -> HostArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _supported(cells: HostCells, num_points: int) -> HostCells:
    """With strips and lists of vertices split, and short chains as the shapes that they are."""
    types = cells.types
    present = set(np.flatnonzero(np.bincount(types)).tolist())
    for number in sorted(present - {*SHAPES, _POLY_VERTEX, _TRIANGLE_STRIP}):
        name = model.vtkCellTypeUtilities.GetClassNameFromTypeId(number)
        raise UnsupportedCellError(
            f"cell {first_true(types == number)} has the unsupported cell type {number} ({name}): "
            "Tack has linear cells, polygons and polylines"
        )
    if not present & {_POLY_VERTEX, _TRIANGLE_STRIP, POLY_LINE, POLYGON}:
        return cells
    sizes = checked_sizes(cells.offsets, len(types), len(cells.connectivity))
    check_point_ids(cells.offsets, cells.connectivity, num_points)
    if (cell := first_true(sizes == 0)) is not None:
        raise ValueError(f"cell {cell} has no points")
    is_loop = (types == POLYGON) | (types == _TRIANGLE_STRIP)
    types = np.where(is_loop & (sizes == 2), LINE, types)
    types = np.where((is_loop | (types == POLY_LINE)) & (sizes == 1), VERTEX, types)
    cells = HostCells(types.astype(np.uint8), cells.offsets, cells.connectivity)
    return _split(cells, sizes) if present & {_POLY_VERTEX, _TRIANGLE_STRIP} else cells


def _split(cells: HostCells, sizes: HostArray) -> HostCells:
    is_list, is_strip = cells.types == _POLY_VERTEX, cells.types == _TRIANGLE_STRIP
    pieces = np.select([is_list, is_strip], [sizes, sizes - 2], 1)
    parents, ranks = _spread(pieces)
    types = np.select([is_list, is_strip], [VERTEX, TRIANGLE], cells.types)[parents]
    new_sizes = np.select([is_list, is_strip], [1, 3], sizes)[parents]
    owners, corners = _spread(new_sizes)
    # Every other triangle of a strip runs backwards.
    is_swapped = (is_strip[parents] & (ranks % 2 == 1))[owners] & (corners < 2)
    places = (cells.offsets[parents] + ranks)[owners] + (corners ^ is_swapped)
    ids = cells.connectivity[places]
    return HostCells(types.astype(np.uint8), _offsets_of(new_sizes), ids, parents)


def _spread(counts: HostArray) -> tuple[HostArray, HostArray]:
    """For each element of segments with these lengths, its segment and its place in that."""
    segments = np.repeat(np.arange(len(counts)), counts)
    return segments, np.arange(len(segments)) - _offsets_of(counts)[segments]
