"""Isosurfaces, isolines and isopoints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import take
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_integer
from tack.dataset.authoring.carry import Interpolate, Pieces, derive, needs
from tack.dataset.authoring.common_arguments import point_field
from tack.dataset.authoring.corners import Corners, Crossings
from tack.dataset.authoring.ghosts import hidden_cells
from tack.dataset.authoring.handedness import is_mirrored
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.cutting.flying_edges import flying_edges
from tack.dataset.filters.cutting.levels import Level, weights_of
from tack.dataset.filters.cutting.marching_cells import marching_cells
from tack.dataset.filters.cutting.polygon_fans import with_fans
from tack.dataset.filters.cutting.simplices import Simplices
from tack.dataset.filters.cutting.welding import first_occurrences, weld, weld_and_prune
from tack.dataset.placement import stored
from tack.dataset.shapes import Line, Triangle, Vertex
from tack.dataset.spaces import Constant
from tack.dataset.topology import StructuredTopology, Topology, mixed_topology, uniform_topology
from tack.lang.creation import concat, full
from tack.lang.elements import vec
from tack.lang.internal import i32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Obj, Out

_SIMPLICES = {1: Vertex, 2: Line, 3: Triangle}


class _Contour(NamedTuple):
    ends: Array
    connectivity: Array
    cells: Array
    weights: Array


class _Run(NamedTuple):
    """Simplices in a row, of `width` points each."""

    size: int
    width: int
    level: Any


def contour(
    data: DataSet,
    field: Any,
    value: float | Sequence[float],
    merge_points: bool = True,
    fields: Any = None,
    dimension: int | None = None,
) -> DataSet:
    """Where a scalar point field, of floats or integers, equals `value`.

    Solids give triangles that face lower values, faces give lines, and lines give vertices. Only
    the cells of `dimension`, by default the highest, count. A corner that equals the level is above
    it: its crossings become one point, and what collapses there is dropped. A cell with a NaN gives
    nothing. Several values add the cell field `contour_value`. With `merge_points=False`, no two
    cells share a point.
    """
    found, dimensions = point_field(data, field, "contour"), [_checked_dimension(data, dimension)]
    return level_sets(data, found.values, value, dimensions, merge_points, fields, unit=found.unit)


def level_sets(
    data: DataSet,
    values: Operand,
    value: Any,
    dimensions: list[int],
    merge_points: bool,
    fields: Any,
    *,
    unit: Any = None,
    faces_up: bool = False,
) -> DataSet:
    """The cells come level by level, and within a level in the order of `dimensions`."""
    numbers, is_sequence = _listed(value)
    levels = [Level(values, number, data.dtype) for number in numbers]
    if 2 in dimensions:
        data, levels, fields = with_fans(data, levels, fields)
    with_cells, turned = needs(data, fields, "cells"), is_mirrored(data) != faces_up

    parts, runs = [], []
    for level, number in zip(levels, numbers, strict=True):
        found = [_contour(data, level, d, turned and d == 3, with_cells) for d in dimensions]
        parts.append(found[0] if len(found) == 1 else _welded(_joined(data, found), level))
        for each, dimension in zip(found, dimensions, strict=True):
            width = max(dimension, 1)
            runs.append(_Run(each.connectivity.size // width, width, number))
    ends, connectivity, parents, weights = _joined(data, parts)
    if not merge_points:
        ends, weights = take(ends, connectivity), take(weights, connectivity)
        connectivity = stored(CountingArray(ends.size, dtype=connectivity.dtype), data.device)
    topology, cells = _topology(runs, connectivity, ends.size), Pieces(parents)
    result = derive(
        data,
        topology,
        points=Interpolate(ends, weights, are_shared=merge_points),
        cells=cells,
        corners=Corners(data.topology, topology, cells, Crossings(ends, weights)),
        fields=fields,
    )
    if is_sequence:
        labels = [full(run.size, run.level, weights.dtype, device=data.device) for run in runs]
        empty = new_array(0, weights.dtype, data.device)
        result.fields["contour_value"] = Field(Constant(result), concat([empty, *labels]), unit)
    return result


def _topology(runs: list[_Run], connectivity: Array, num_points: int) -> Topology:
    widths, device = {run.width for run in runs if run.size}, connectivity.device
    if len(widths) < 2:
        return uniform_topology(_SIMPLICES[max(widths, default=1)], connectivity, num_points)
    types = concat([full(run.size, _SIMPLICES[run.width].ID, u8, device=device) for run in runs])
    sizes = concat([full(run.size, run.width, i32, device=device) for run in runs])
    offsets, _ = offsets_from(sizes, connectivity.scalar_dtype)
    return mixed_topology(types, offsets, connectivity, num_points)


def _listed(value: Any) -> tuple[list[Any], bool]:
    """The levels, and whether they came as a sequence."""
    if isinstance(value, (Operand, np.ndarray)):
        value = np.asarray(value).tolist()
    if np.iterable(value) and not isinstance(value, str):
        return list(value), True
    return [value], False


def _checked_dimension(data: DataSet, dimension: int | None) -> int:
    if dimension is None:
        return data.topology.dimension
    if not 1 <= as_integer(dimension, "dimension") <= 3:
        raise ValueError(f"dimension is that of the cells to contour, 1, 2 or 3, not {dimension}")
    return int(dimension)


def _contour(
    data: DataSet, level: Level, dimension: int, mirrored: bool, with_cells: bool
) -> _Contour:
    topology, found = data.topology, None
    if not dimension or all(dimension != shape.DIMENSION for shape in topology.shapes):
        return _nothing(data, level.real)
    if isinstance(topology, StructuredTopology) and dimension > 1 and hidden_cells(data) is None:
        found = flying_edges(topology, level, mirrored=mirrored, with_cells=with_cells)
    if found is None:
        found = marching_cells(data, level, dimension, mirrored=mirrored, with_cells=with_cells)
    return _fused(found, level, dimension)


def _nothing(data: DataSet, real: Any) -> _Contour:
    types = vec(2, data.id_dtype), data.id_dtype, data.id_dtype, real
    return _Contour(*(new_array(0, type, data.device) for type in types))


def _fused(found: Simplices, level: Level, width: int) -> _Contour:
    """Give one point to all the crossings that fall on a corner."""
    ends, connectivity, cells = found
    weights = new_array(ends.size, level.real, ends.device)
    is_on_corner = new_array(ends.size, u8, ends.device)
    _weigh_and_snap(level, ends, weights, is_on_corner)
    if (on_corners := flagged(is_on_corner)).size:
        firsts = first_occurrences(ends, on_corners)
        if _is_any_repeated(firsts, on_corners):  # None is, where a plane meets a layer of a grid.
            points, connectivity, survivors = weld_and_prune(firsts, connectivity, width)
            ends, weights = take(ends, points), take(weights, points)
            cells = take(cells, survivors) if cells.size else cells
    return _Contour(ends, connectivity, cells, weights)


@kernel
def _is_any_repeated(firsts: In, among: In) -> int:
    found = i32(0)
    for k in range(len(among)):
        found = max(found, firsts[among[k]] != among[k])
    return int(found)


def _welded(joined: _Contour, level: Level) -> _Contour:
    """Cells of different dimensions share the crossings of the edges that they share."""
    ends, ranks = weld(joined.ends)
    connectivity = take(ranks, joined.connectivity).astype(joined.connectivity.dtype)
    return _Contour(ends, connectivity, joined.cells, weights_of(level, ends))


@kernel
def _weigh_and_snap(level: Obj, ends: InOut, weights: InOut, is_on_corner: Out) -> None:
    for k in range(len(weights)):
        weights[k] = level.weight(ends[k].x, ends[k].y)
        is_on_corner[k] = weights[k] == 0
        if weights[k] == 0:
            ends[k].y = ends[k].x


def _joined(data: DataSet, parts: list[_Contour]) -> _Contour:
    if len(parts) < 2:
        return parts[0] if parts else _nothing(data, data.dtype)
    ends, pieces, cells, weights = zip(*parts, strict=True)
    size = sum(piece.size for piece in pieces)
    connectivity = new_array(size, id_type_for(size, at_least=data.id_dtype), data.device)
    start = first_point = 0
    for part in parts:
        _append(part.connectivity, first_point, start, connectivity)
        start, first_point = start + part.connectivity.size, first_point + part.ends.size
    return _Contour(concat(ends), connectivity, concat(cells), concat(weights))


@kernel
def _append(ids: In, first_point: Id, start: Id, connectivity: Out) -> None:
    for k in range(len(ids)):
        connectivity[start + k] = i64(ids[k]) + first_point
