"""Moving a mesh's points by a matrix."""

from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand
from tack.dataset.analysis.interpolate import nodes_of
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.field_types import check_width, holds_normals, real_of
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.reshaping.warp import finite_numbers, with_positions
from tack.dataset.origins import FAR
from tack.lang.creation import array
from tack.lang.elements import mat4, vec3, vec4
from tack.lang.internal import HostArray, like, select
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out


def transform(data: DataSet, matrix: Any, fields: Any = None) -> DataSet:
    """Move each point, in world coordinates, by a 4x4 or a 3x4 matrix.

    Fields with the role "vectors" turn and stretch with the mesh. Those with the role "normals",
    or named "normals" or "cell_normals", stay normal to it, as unit vectors. No others change.
    A dataset with an origin keeps it, unless the points end up too far from it for their type.
    """
    check_dataset(data)
    given = finite_numbers(matrix, [(4, 4), (3, 4)], "matrix must be 4x4 or 3x4, and finite")
    relative = world = given if len(given) == 4 else np.vstack([given, [0, 0, 0, 1]])
    new_origin = None
    if any(data.origin):
        origin = np.array(data.origin)
        new_origin = _origin_after(data, world) if data.num_points else origin
        relative = _shift(-new_origin) @ world @ _shift(origin)
    moved = new_array(data.geometry.space.size, vec3(data.dtype), data.device)
    _transform(
        data.geometry.values, array(relative[None], mat4(data.dtype), device=data.device), moved
    )
    result = with_positions(data, moved, fields)
    result.origin = new_origin
    for name, field in result.fields.pairs():
        if (are_normals := holds_normals(name, field)) or "vectors" in field.roles:
            check_width(field.values, 3, f"to turn {name!r}, transform")
            turned = _turned(field, data, relative, are_normals=are_normals)
            result.fields[name, field.space] = turned
    return result


def _turned(field: Field, data: DataSet, matrix: HostArray, *, are_normals: bool) -> Field:
    places: Operand
    if not matrix[3, :3].any():  # Without perspective, all points turn a vector alike.
        places = ConstantArray(0, field.space.size, vec3(data.dtype), data.device)
    else:
        places = nodes_of(data, field.space)
    if are_normals:
        # A normal moves as its tangent plane does: by the inverse of the transpose. Cofactors
        # serve a matrix that flattens the mesh too, which has no inverse.
        turn = _cofactors(matrix)[:3] * (-1 if np.linalg.det(matrix) < 0 else 1)
        matrix = np.vstack([turn / (np.abs(turn).max() or 1), matrix[3]])
    real = real_of(data, field.values)
    turned = new_array(places.size, vec3(real), data.device)
    rows = array(matrix, vec4(real), device=data.device)
    (_turn_normals if are_normals else _turn_vectors)(field.values, places, rows, turned)
    return field.like(field.space, turned)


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
def _transform(positions: In, matrix: In, out: Out) -> None:
    for p in range(out.size):
        x, y, z = positions[p]
        moved = matrix[0] @ [x, y, z, 1.0]
        out[p] = moved.xyz / moved.w


@kernel
def _turn_vectors(vectors: In, places: In, rows: In, out: Out) -> None:
    """By the derivative of a point's move. Only with perspective does the divisor change too."""
    for k in range(out.size):
        x, y, z = like(rows[0].x, vectors[k])
        place, matrix = like(x, places[k]), mat4(rows[0], rows[1], rows[2], rows[3])
        moved, change = matrix @ [place.x, place.y, place.z, 1.0], matrix @ [x, y, z, 0.0]
        out[k] = (change.xyz - change.w * (moved.xyz / moved.w)) / moved.w


@kernel
def _turn_normals(normals: In, places: In, rows: In, out: Out) -> None:
    for k in range(out.size):
        normal, place = like(rows[0].x, normals[k]), places[k]
        plane = vec4(normal.x, normal.y, normal.z, -normal.dot(place))
        turned = vec3(rows[0].dot(plane), rows[1].dot(plane), rows[2].dot(plane))
        divisor = rows[3].xyz.dot(place) + rows[3].w  # A negative one swaps the plane's sides.
        out[k] = direction_of(select(divisor < 0, -turned, turned))
