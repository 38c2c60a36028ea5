"""From VTK's cells to those that Tack has, and back."""

from dataclasses import dataclass

import numpy as np

from tack.dataset.connectivity.validation import check_point_ids, checked_sizes, first_true
from tack.dataset.exchange.library import model
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.shapes import HEXAHEDRON, LINE, POLY_LINE, POLYGON, QUAD, SHAPES, TRIANGLE, VERTEX
from tack.lang.internal import HostArray

POLY_VERTEX, TRIANGLE_STRIP = 2, 6


@dataclass(frozen=True)
class HostCells:
    types: HostArray
    offsets: HostArray
    connectivity: HostArray
    parents: HostArray | None = None  # VTK's cell for each, if any was split.
    runs: bytes = b""  # For each cell that was split, its first part and their number, as i64.


def cells_of(mesh: Mesh, num_points: int) -> HostCells:
    if mesh.kind == "PolyData":
        return _supported(_cells_of_polydata(mesh.cell_lists), num_points)
    (offsets, connectivity), types = mesh.cell_lists[0], mesh.cell_types
    if types is None:  # A vtkExplicitStructuredGrid lists only hexahedra.
        types = np.full(len(offsets) - 1, HEXAHEDRON, np.uint8)
    if len(types) != len(offsets) - 1:
        raise ValueError(f"the grid has {len(offsets) - 1} cells, but not as many cell types")
    return _supported(HostCells(types, offsets, connectivity), num_points)


def _cells_of_polydata(parts: list[tuple[HostArray, HostArray]]) -> HostCells:
    """Loops are all polygons if any has over four points, and chains likewise polylines."""
    sizes = [checked_sizes(offsets, len(offsets) - 1, len(ids)) for offsets, ids in parts]
    _, lines, loops, _ = sizes
    types = [
        np.where(sizes[0] == 1, VERTEX, POLY_VERTEX),
        np.full(len(lines), POLY_LINE if (lines != 2).any() else LINE),
        np.where((loops > 4).any() | (loops < 3), POLYGON, np.where(loops == 3, TRIANGLE, QUAD)),
        np.full(len(sizes[3]), TRIANGLE_STRIP),
    ]
    filled = [part for part in parts if len(part[0]) > 1]
    if len(filled) == 1:
        offsets, connectivity = filled[0]
    else:
        offsets = offsets_of(np.concatenate(sizes))
        connectivity = np.concatenate([ids for _, ids in parts])
    return HostCells(np.concatenate(types).astype(np.uint8), offsets, connectivity)


def offsets_of(sizes: HostArray) -> HostArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _supported(cells: HostCells, num_points: int) -> HostCells:
    """With strips and lists of vertices split, and short chains as the shapes that they are."""
    types = cells.types
    is_uniform = not len(types) or types.min() == types.max()
    present = set(np.flatnonzero(np.bincount(types[:1] if is_uniform else types)).tolist())
    if lacking := sorted(present - {*SHAPES, POLY_VERTEX, TRIANGLE_STRIP}):
        found = " and ".join(
            f"cell {first_true(types == number)} has the unsupported cell type {number} "
            f"({model.vtkCellTypeUtilities.GetClassNameFromTypeId(number)})"
            for number in lacking[:4]
        )
        raise UnsupportedError(
            f"{found}: Tack has linear cells, polygons and polylines, "
            "but no cells of higher order and no polyhedra"
        )
    if not present & {POLY_VERTEX, TRIANGLE_STRIP, POLY_LINE, POLYGON}:
        return cells
    sizes = checked_sizes(cells.offsets, len(types), len(cells.connectivity))
    check_point_ids(cells.offsets, cells.connectivity, num_points)
    if (cell := first_true(sizes == 0)) is not None:
        raise ValueError(f"cell {cell} has no points")
    is_loop = (types == POLYGON) | (types == TRIANGLE_STRIP)
    types = np.where(is_loop & (sizes == 2), LINE, types)
    types = np.where((is_loop | (types == POLY_LINE)) & (sizes == 1), VERTEX, types)
    cells = HostCells(types.astype(np.uint8), cells.offsets, cells.connectivity)
    return _split(cells) if present & {POLY_VERTEX, TRIANGLE_STRIP} else cells


def _split(cells: HostCells) -> HostCells:
    sizes = np.diff(cells.offsets)
    is_list, is_strip = cells.types == POLY_VERTEX, cells.types == TRIANGLE_STRIP
    pieces = np.select([is_list, is_strip], [sizes, sizes - 2], 1)
    parents, ranks = _spread(pieces)
    types = np.select([is_list, is_strip], [VERTEX, TRIANGLE], cells.types)[parents]
    new_sizes = np.select([is_list, is_strip], [1, 3], sizes)[parents]
    owners, corners = _spread(new_sizes)
    # Every other triangle of a strip runs backwards.
    is_swapped = (is_strip[parents] & (ranks % 2 == 1))[owners] & (corners < 2)
    places = (cells.offsets[parents] + ranks)[owners] + (corners ^ is_swapped)
    ids = cells.connectivity[places]
    runs = np.stack([offsets_of(pieces)[:-1], pieces], axis=1)[is_list | is_strip]
    noted = runs.astype("<i8").tobytes()
    return HostCells(types.astype(np.uint8), offsets_of(new_sizes), ids, parents, noted)


def rejoined(cells: HostCells, runs: bytes) -> HostCells | None:
    """The strips and lists of vertices that were split, with the `parents` of `cells` among them.

    A filter may have changed the cells since, so this is None unless a split gives them back.
    """
    firsts, counts = np.frombuffer(runs, "<i8").reshape(-1, 2).T
    if not len(firsts) or firsts[-1] + counts[-1] > len(cells.types):
        return None
    run, rank = _spread(counts)
    is_first = np.ones(len(cells.types), bool)
    is_first[firsts[run] + rank] = rank == 0
    # Each later part adds one point, which is its last.
    is_kept = np.repeat(is_first, np.diff(cells.offsets))
    is_kept[cells.offsets[1:] - 1] = True
    types = cells.types.copy()
    types[firsts] = np.where(types[firsts] == TRIANGLE, TRIANGLE_STRIP, POLY_VERTEX)
    offsets = offsets_of(is_kept)[cells.offsets[np.append(is_first, True)]]
    whole = HostCells(types[is_first], offsets, cells.connectivity[is_kept])
    again = _split(whole)
    parts = "types", "offsets", "connectivity"
    if not all(np.array_equal(getattr(again, part), getattr(cells, part)) for part in parts):
        return None
    return HostCells(whole.types, whole.offsets, whole.connectivity, again.parents)


def _spread(counts: HostArray) -> tuple[HostArray, HostArray]:
    """For each element of segments with these lengths, its segment and its place in that."""
    segments = np.repeat(np.arange(len(counts)), counts)
    return segments, np.arange(len(segments)) - offsets_of(counts)[segments]
