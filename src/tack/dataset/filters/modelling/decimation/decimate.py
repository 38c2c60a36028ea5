"""From a dataset to the triangles that the rounds work on, and back."""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import put, take
from tack.arrays.operands import dtype_of
from tack.arrays.parameters import as_real
from tack.arrays.views import Transform
from tack.dataset.authoring.carry import Pieces, derive
from tack.dataset.authoring.common_arguments import positions_of, selected_fields
from tack.dataset.authoring.ghosts import unowned_cells
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.filters.modelling.decimation.resampling import Footprints
from tack.dataset.filters.modelling.decimation.rounds import TETRAHEDRON, simplified
from tack.dataset.filters.modelling.decimation.working_surface import (
    ON_BORDER,
    Surface,
    compacted,
    corners_of,
    surface_of,
)
from tack.dataset.filters.modelling.normals import renew_normals
from tack.dataset.filters.reshaping.merge_points import lowest_coincident
from tack.dataset.filters.reshaping.tetrahedralize import triangulate
from tack.dataset.filters.selection.subset import renumber_points
from tack.dataset.filters.surfaces.sheets import check_not_solid
from tack.dataset.shapes import Triangle
from tack.dataset.topology import uniform_topology
from tack.lang.creation import arange, array, full, zeros
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import i32, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, In, InOut, Int, Out

_MOST_POINTS = 2**29  # Twice an id, and a key with an id in it, must fit an i32.


def decimate(
    data: DataSet,
    reduction: float,
    fields: Any = None,
    *,
    merge_points: bool = True,
    preserve_topology: bool | None = None,
) -> DataSet:
    """The surface with the share `reduction` of its triangles removed, by least quadric error.

    Quads and polygons are first divided, and with `merge_points` equal points on boundaries are
    joined. No triangle turns over. Small parts, holes and handles go only if the reduction cannot
    be reached with them; with `preserve_topology` true they never do, and with it false whenever
    that is cheap. A point has the values of the input where it lies, and a triangle those of the
    cell that it began as.
    """
    check_not_solid(data, "decimate")
    if not 0 <= as_real(reduction, "reduction") < 1:
        raise ValueError(f"reduction must be at least 0 and below 1, not {reduction}")
    if data.num_cells and data.topology.dimension < 2:
        raise ValueError("decimate needs a surface, not lines or vertices")
    if data.topology.shapes != (Triangle,):
        data, fields = triangulate(data, fields), None
    if max(data.num_points, data.num_cells) > _MOST_POINTS:
        raise NotImplementedError("decimate takes at most 2**29 points, and as many triangles")
    data.topology.check_ids()
    unit = _unit_of(data)
    positions = _scaled(positions_of(data), 1 / unit, data)
    corners = _corners_of_triangles(data)
    wanted = math.floor(round(_count_triangles(corners) * (1 - reduction), 6))

    cells = arange(data.num_cells, dtype=i32, device=data.device)
    first = surface_of(corners, cells, positions)
    if merge_points and _join_borders(first, corners):
        first = surface_of(corners, cells, positions)
    last = simplified(first, wanted, keeps_topology=preserve_topology is not False)
    if preserve_topology is None and last.size > max(wanted, TETRAHEDRON):
        last = simplified(first, wanted, keeps_topology=False)

    kept, connectivity = compacted(corners_of(last, last.cells.size), data.id_dtype)
    points = renumber_points(last.positions.size, connectivity)
    places = take(last.positions, points)
    found = Footprints(first.fans, positions, places, take(last.sources, points))
    result = derive(
        data,
        uniform_topology(Triangle, connectivity, points.size),
        points=Pieces(found.nearest),
        cells=Pieces(take(last.cells, kept)),
        fields=fields,
        positions=_scaled(places, unit, data),
    )
    result.ghosts = None
    for name, field in selected_fields(data, fields):
        is_smooth = dtype_of(field.values).is_float and not field.is_discrete
        if field.space.on == "points" and is_smooth:
            space = field.space.like(result.topology)
            result.fields[name, space] = field.like(space, found.blend(field.values))
    return renew_normals(result)


def _unit_of(data: DataSet) -> float:
    """A power of two, so that scaling rounds nothing. In it, a fourth power stays within f32."""
    low, high = np.reshape(data.bounds, (3, 2)).T
    if not math.isfinite(width := max((high - low).max(), 0)):
        raise ValueError("decimate needs finite positions, and some are infinite")
    return math.ldexp(1, max(math.frexp(width)[1] - 10, -120 if data.dtype.bits == 32 else -1000))


def _scaled(positions: Any, factor: float, data: DataSet) -> Array:
    result = new_array(positions.size, vec3(data.dtype), data.device)
    _scale(positions, array([factor], data.dtype, device=data.device), result)
    return result


def _corners_of_triangles(data: DataSet) -> Array:
    """Three ids for each cell, which are -1 unless it is a triangle that is shown and owned."""
    corners = full(3 * data.num_cells, -1, i32, device=data.device)
    skipped = unowned_cells(data)
    if skipped is None:
        skipped = zeros(data.num_cells, u8, device=data.device)
    launch(_copy_triangles, data, skipped, corners, dimension=2)
    return corners


def _join_borders(surface: Surface, corners: Array) -> bool:
    """Whether any were. Closed sheets that touch stay apart, or they would not be manifold."""
    count, device = surface.kinds.size, corners.device
    ids = flagged(Transform(_is_on_border, surface.kinds))
    if not ids.size:
        return False
    new_ids = arange(count, dtype=i32, device=device)
    put(take(ids, lowest_coincident(take(surface.positions, ids), 0, device)), ids, new_ids)
    return bool(_renumber(new_ids, corners))


@kernel
def _scale(positions: In, factor: In, out: Out) -> None:
    for p in range(out.size):
        out[p] = positions[p] * factor[0]


@kernel
def _copy_triangles(cells: Domain, skipped: In, corners: Out) -> None:
    for c in cells:
        if not skipped[cells.entity_id(c)]:
            for j in range(3):
                corners[3 * cells.entity_id(c) + j] = cells.point_id(c, j)


@kernel
def _count_triangles(corners: In) -> int:
    count = 0
    for t in range(corners.size // 3):
        count += corners[3 * t] >= 0
    return count


@func
def _is_on_border(kind: Int) -> Any:
    return kind >= ON_BORDER


@kernel
def _renumber(new_ids: In, corners: InOut) -> int:
    has_changed = i32(0)
    for k in range(corners.size):
        if corners[k] >= 0:
            has_changed = max(has_changed, new_ids[corners[k]] != corners[k])
            corners[k] = new_ids[corners[k]]
    return int(has_changed)
