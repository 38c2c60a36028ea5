"""Keeping some of a mesh's cells, with only the points that they use."""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import take
from tack.arrays.operands import Operand
from tack.dataset.authoring.carry import Take, derive
from tack.dataset.authoring.ghosts import clear_hidden, hidden_cells, mark_vertices, negated
from tack.dataset.authoring.launch import cell_views
from tack.dataset.dataset import DataSet
from tack.dataset.sources.grids_and_clouds import vertices
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    Topology,
    mixed_topology,
    uniform_topology,
)
from tack.lang.creation import zeros
from tack.lang.internal import i32, i64, local_array_like, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, In, InOut, Out


def keep_cells(data: DataSet, ids: Operand, fields: Any, points: Array | None = None) -> DataSet:
    """The cells with these ids, which ascend. `points` lists theirs and any others to keep."""
    source, device = data.topology, data.device
    views = cell_views(data, ids)
    if len(views) == 1 and views[0].IS_REFERENCE:
        offsets, total = None, ids.size * views[0].NUM_POINTS
    else:
        sizes = new_array(ids.size, i32, device)
        for cells in views:
            _count_corners(cells, sizes)
        offsets, total = offsets_from(sizes, data.id_dtype)
    connectivity = new_array(total, id_type_for(total, at_least=data.id_dtype), device)
    for cells in views:
        if offsets is None:
            _copy_equal_cells(cells, connectivity)
        else:
            _copy_cells(cells, offsets, connectivity)
    keeps_owners = points is not None
    points = renumber_points(data.num_points, connectivity, points)

    topology: Topology
    if offsets is None:
        topology = uniform_topology(type(views[0].shape), connectivity, points.size)
    elif isinstance(source, (PolygonalTopology, PolylineTopology)):
        topology = type(source)(offsets, connectivity, points.size)
    else:
        topology = mixed_topology(take(source.types, ids), offsets, connectivity, points.size)
    return derive(
        data,
        topology,
        points=Take(points),
        cells=Take(ids),
        fields=fields,
        keeps_owners=keeps_owners,
    )


def visible(data: DataSet) -> DataSet:
    """The dataset itself, unless it has hidden cells to leave out."""
    hidden = hidden_cells(data)
    if hidden is None:
        return data
    return keep_cells(data, flagged(negated(hidden), data.id_dtype), None)


def keep_points(data: DataSet, flags: Array, fields: Any) -> DataSet:
    """A vertex cell on each flagged point that is not hidden."""
    clear_hidden(data, flags, "points")
    ids = flagged(flags, data.id_dtype)
    topology = vertices(ids.size, data.device, data.id_dtype)
    return mark_vertices(derive(data, topology, points=Take(ids), cells=None, fields=fields))


def renumber_points(count: int, connectivity: Array, points: Array | None = None) -> Array:
    """Closes the gaps between the ids in `connectivity`, or in `points` if those are given.

    The result has the old id of each.
    """
    if points is None:
        is_used = zeros(count, u8, device=connectivity.device)
        _mark_used(connectivity, is_used)
        points = flagged(is_used, id_type_for(count, at_least=connectivity.scalar_dtype))
    if points.size < count:
        _renumber(points, new_array(count, points.dtype, connectivity.device), connectivity)
    return points


@kernel
def _count_corners(cells: Domain, sizes: Out) -> None:
    for c in cells:
        sizes[cells.slot(c)] = cells.num_points(c)


@kernel
def _copy_equal_cells(cells: Domain, connectivity: Out) -> None:
    for c in cells:
        ids = local_array_like(connectivity, cells.NUM_POINTS)
        for j in range(cells.NUM_POINTS):
            ids[j] = cells.point_id(c, j)
        for j in range(cells.NUM_POINTS):  # With no checked load between them, the stores join.
            connectivity[i64(cells.slot(c)) * cells.NUM_POINTS + j] = ids[j]


@kernel
def _copy_cells(cells: Domain, offsets: In, connectivity: Out) -> None:
    for c in cells:
        start = offsets[cells.slot(c)]
        for j in range(cells.num_points(c)):
            connectivity[start + j] = cells.point_id(c, j)


@kernel
def _mark_used(connectivity: In, is_used: Out) -> None:
    for k in range(connectivity.size):
        is_used[connectivity[k]] = 1


@kernel
def _renumber(points: In, new_ids: InOut, connectivity: InOut) -> None:
    for k in range(points.size):
        new_ids[points[k]] = k
    for k in range(connectivity.size):
        connectivity[k] = new_ids[connectivity[k]]
