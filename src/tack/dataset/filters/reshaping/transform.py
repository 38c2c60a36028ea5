"""Moving a mesh's points by a matrix."""

from typing import Any

import numpy as np

from tack.algorithms.operands import new_array
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, element_of
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.analysis.measures import direction_of
from tack.dataset.authoring.arguments import check_dataset, positions_of
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.filters.reshaping.warp import finite_numbers, with_positions
from tack.dataset.origins import FAR
from tack.frontend.intrinsics import select
from tack.ir.types import f32, f64
from tack.lang.creation import array
from tack.lang.elements import mat4, vec3, vec4
from tack.lang.kernel import kernel
from tack.runtime.buffers import HostArray


def transform(data: DataSet, matrix: Any, fields: Any = None) -> DataSet:
    """Move each point, in world coordinates, by a 4x4 or a 3x4 matrix.

    The fields "normals" and "cell_normals" turn with the surface. Other vector fields do not.
    A dataset with an origin keeps it, unless the points end up too far from it for their type.
    """
    check_dataset(data)
    given = finite_numbers(matrix, [(4, 4), (3, 4)], "matrix must be 4x4 or 3x4, and finite")
    world = np.vstack([given, [0, 0, 0, 1]])[:4]
    origin = np.array(data.origin)
    new_origin = _origin_after(data, world) if origin.any() and data.num_points else origin
    relative = _shift(-new_origin) @ world @ _shift(origin)
    moved = new_array(data.geometry.space.size, vec3(data.dtype), data.device)
    _transform(data.geometry.values, array([relative], mat4(data.dtype), device=data.device), moved)
    result = with_positions(data, moved, fields)
    result.origin = new_origin
    for name, field in result.fields._pairs():
        if _are_normals(name, field):
            result.fields[name, field.space] = _turned(field, data, relative)
    return result


def _are_normals(name: str, field: Field) -> bool:
    return (
        name in ("normals", "cell_normals")
        and field.space.on in ("points", "cells")
        and element_of(field.values) in (vec3(f32), vec3(f64))
    )


def _turned(normals: Field, data: DataSet, matrix: HostArray) -> Field:
    """A normal moves as its tangent plane does: by the inverse of the transpose."""
    places: Operand
    if not matrix[3, :3].any():  # Without perspective, all points turn a normal alike.
        places = ConstantArray(0, normals.space.size, vec3(data.dtype), data.device)
    else:
        places = positions_of(data) if normals.space.on == "points" else cell_centers(data).values
    # Cofactors serve a matrix that flattens the mesh too, which has no inverse.
    turn = _cofactors(matrix)[:3] * (-1 if np.linalg.det(matrix) < 0 else 1)
    rows = np.vstack([turn / (np.abs(turn).max() or 1), matrix[3]])
    turned = new_array(places.size, element_of(normals.values), data.device)
    on_device = array(rows, vec4(turned.scalar_dtype), device=data.device)
    _turn(normals.values, places, on_device, turned)
    return Field(normals.space, turned, normals.unit)


def _cofactors(matrix: HostArray) -> HostArray:
    cofactors = np.empty((4, 4))
    for row, column in np.ndindex(4, 4):
        minor = np.delete(np.delete(matrix, row, axis=0), column, axis=1)
        cofactors[row, column] = (-1) ** (row + column) * np.linalg.det(minor)
    return cofactors


def _origin_after(data: DataSet, world: HostArray) -> HostArray:
    origin, ranges = np.array(data.origin), np.reshape(data.bounds, (3, 2))
    corners = np.stack(np.meshgrid(*ranges, [1.0]), axis=-1).reshape(-1, 4) @ world.T
    with np.errstate(all="ignore"):
        corners = corners[:, :3] / corners[:, 3:]
        middle, width = corners.mean(axis=0), np.ptp(corners, axis=0).max()
    is_remote = np.isfinite(middle).all() and np.abs(middle - origin).max() > FAR * width
    return middle if is_remote else origin


def _shift(by: HostArray) -> HostArray:
    matrix = np.identity(4)
    matrix[:3, 3] = by
    return matrix


@kernel
def _transform(positions: Any, matrix: Any, out: Any) -> None:
    for p in range(out.size):
        x, y, z = positions[p]
        moved = matrix[0] @ [x, y, z, 1.0]
        out[p] = moved.xyz / moved.w


@kernel
def _turn(normals: Any, places: Any, rows: Any, out: Any) -> None:
    for k in range(out.size):
        normal, place = normals[k], places[k]
        plane = vec4(normal.x, normal.y, normal.z, -normal.dot(place))
        turned = vec3(rows[0].dot(plane), rows[1].dot(plane), rows[2].dot(plane))
        divisor = rows[3].xyz.dot(place) + rows[3].w  # A negative one swaps the plane's sides.
        out[k] = direction_of(select(divisor < 0, -turned, turned))
