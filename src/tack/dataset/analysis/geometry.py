"""The sizes, centroids and normals of cells and faces."""

from typing import Any, NamedTuple

from tack.algorithms.allocation import new_array
from tack.arrays.operands import materialize
from tack.arrays.views import ExtractComponent
from tack.dataset.analysis.measures import cell_means, facing_of, is_inverted
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Values
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import select
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, In, Out, Vec


class CellGeometry(NamedTuple):
    """Two fields on the cells."""

    measure: Field
    centroid: Field


class FaceGeometry(NamedTuple):
    """Two fields on the faces."""

    normal: Field
    area: Field


def cell_geometry(data: DataSet) -> CellGeometry:
    """Each cell's length, area or volume, which is never negative, and its centre of mass."""
    check_dataset(data)
    measures, centroids = cell_means(data, data.geometry)
    space = Values(data, "cells")
    return CellGeometry(Field(space, measures), Field(space, centroids, data.unit))


def face_geometry(data: DataSet) -> FaceGeometry:
    """Each face's unit normal, which leaves its first cell, and its area, or in 2D its length.

    A warped face gets those of its vector area, so that a cell's faces always add up to zero.
    """
    check_dataset(data)
    sides = data.topology.faces().sides
    normals = new_array(sides.size, vec3(data.dtype), data.device)
    areas = new_array(sides.size, data.dtype, data.device)
    launch(_measure_faces, data, sides, normals, areas, ids=materialize(ExtractComponent(sides, 0)))
    return FaceGeometry(
        Field(Values(data, "faces", oriented=True), normals), Field(Values(data, "faces"), areas)
    )


@func
def _unit_and_length(v: Vec) -> Any:
    scale = abs(v).max()
    length = (v / scale).norm()
    return select(scale == 0, 0.0, v / scale / length), select(scale == 0, 0.0, scale * length)


@kernel
def _measure_faces(cells: Domain, sides: In, normals: Out, areas: Out) -> None:
    for c in cells:
        face = cells.slot(c)
        k = sides[face].y
        start, end = cells.side_position(c, k, 0), cells.side_position(c, k, 1)
        if cells.DIMENSION == 3:
            last = cells.side_position(c, k, cells.side_num_points(c, k) - 1)
            diagonals = cells.side_position(c, k, 2) - start, last - end
            vector = diagonals[0].cross(diagonals[1]) * (-0.5 if is_inverted(cells, c) else 0.5)
            normal, area = _unit_and_length(vector)
        else:
            along, area = _unit_and_length(end - start)
            normal, _ = _unit_and_length(along.cross(facing_of(cells, c)))
        normals[face], areas[face] = normal, area
