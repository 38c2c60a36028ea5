"""Moving a mesh's points along vectors."""

from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_finite
from tack.dataset.authoring.carry import Same, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.field_types import check_width, numeric_field
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import is_qualified
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.internal import HostArray, like
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Out


def warp(
    data: DataSet, direction: Any, scale: float = 1.0, scale_by: Any = None, fields: Any = None
) -> DataSet:
    """Move each point by `scale` times `direction`, which is three numbers or a point field.

    `scale_by` is a scalar point field, by which each move is multiplied too.
    """
    check_dataset(data)
    count, real, device = data.geometry.space.size, data.dtype, data.device
    if isinstance(direction, (str, Field)) or is_qualified(direction):
        directions = _beside_geometry(data, direction, 3, "direction")
    else:
        vector = finite_numbers(direction, [(3,)], "direction must be a field or 3 finite numbers")
        directions = ConstantArray(vector, count, vec3(real), device)
    if scale_by is None:
        factors: Operand = ConstantArray(1.0, count, real, device)
    else:
        factors = _beside_geometry(data, scale_by, None, "scale_by")
    as_finite(scale, "scale")
    moved = new_array(count, vec3(real), device)
    _warp(data.geometry.values, directions, factors, array([scale], real, device=device), moved)
    return with_positions(data, moved, fields)


def finite_numbers(given: Any, shapes: list[tuple[int, ...]], demand: str) -> HostArray:
    numbers = np.asarray(given)
    if numbers.dtype.kind not in "fiu":
        raise TypeError(f"{demand}, not {given!r}")
    if numbers.shape not in shapes or not np.isfinite(numbers).all():
        raise ValueError(f"{demand}, not {given!r}")
    return numbers.astype(np.float64)


def _beside_geometry(data: DataSet, field: Any, width: int | None, role: str) -> Operand:
    found, on = numeric_field(data, field, role), data.geometry.space.on
    if found.space.on != on:
        raise ValueError(
            f"{role} must be on the {on}, not on the {found.space.on}: move it with project"
        )
    check_width(found.values, width, role)
    return found.values


def with_positions(data: DataSet, positions: Array, fields: Any) -> DataSet:
    geometry = data.geometry.like(data.geometry.space, positions)
    return derive(
        data, data.topology, points=Same(), cells=Same(), fields=fields, positions=geometry
    )


@kernel
def _warp(positions: In, directions: In, factors: In, scale: In, out: Out) -> None:
    for p in range(out.size):
        out[p] = positions[p] + scale[0] * like(scale[0], factors[p]) * directions[p]
