"""Moving a mesh's points by a matrix."""

from typing import Any

import numpy as np

from tack.algorithms.operands import new_array
from tack.dataset.algorithms.warp import finite_numbers, with_positions
from tack.dataset.arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.lang.creation import array
from tack.lang.elements import mat4, vec3
from tack.lang.kernel import kernel
from tack.runtime.buffers import HostArray

_REMOTE = 100  # So many widths from its origin, a mesh in f32 has lost two of its seven digits.


def transform(data: DataSet, matrix: Any, fields: Any = None) -> DataSet:
    """Move each point, in world coordinates, by a 4x4 or a 3x4 matrix. Vector fields do not turn.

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
    return result


def _origin_after(data: DataSet, world: HostArray) -> HostArray:
    origin, ranges = np.array(data.origin), np.reshape(data.bounds, (3, 2))
    corners = np.stack(np.meshgrid(*ranges, [1.0]), axis=-1).reshape(-1, 4) @ world.T
    with np.errstate(all="ignore"):
        corners = corners[:, :3] / corners[:, 3:]
        middle, width = corners.mean(axis=0), np.ptp(corners, axis=0).max()
    is_remote = np.isfinite(middle).all() and np.abs(middle - origin).max() > _REMOTE * width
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
