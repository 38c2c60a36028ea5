"""The types in which fields are computed, and the places on which they may be."""

import math
from typing import Any

from tack.arrays.operands import Operand, dtype_of, element_of, width_of
from tack.dataset.authoring.arguments import field_of
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.placement import stored
from tack.ir.types import ScalarType, f64
from tack.lang.creation import array
from tack.lang.elements import DType, element_type, parts_of, vec
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device

WITHIN_CELLS = ("points", "cells", "corners")


def field_within_cells(data: DataSet, field: Any, role: str) -> Field:
    """A field that has a value throughout each cell, which the algorithm `role` needs."""
    found = field_of(data, field)
    if found.space.on not in WITHIN_CELLS:
        raise ValueError(
            f"{role} needs a field on the points, cells or corners, not on the {found.space.on}"
        )
    return found


def check_width(values: Operand, width: int | None, role: str) -> None:
    if width_of(values) != width:
        wanted = "scalars" if width is None else f"{width}-vectors"
        raise TypeError(f"{role} needs a field of {wanted}, not of {element_of(values)!r}")


def real_of(data: DataSet, values: Operand) -> ScalarType:
    """Floats keep their precision, and integers take that of the geometry."""
    return dtype_of(values) if dtype_of(values).is_float else data.dtype


def wider_real(data: DataSet, values: Operand) -> ScalarType:
    """For a result that mixes the values with the geometry."""
    return f64 if dtype_of(values) is f64 else data.dtype


def with_scalar(values: Operand, scalar: ScalarType) -> DType:
    """The type of one of the values, had it these components."""
    return element_type(scalar, parts_of(element_of(values))[1])


def without_rows(values: Operand, device: Device) -> Operand:
    """Matrices as vectors, row after row. Anything else stays as it is."""
    scalar, shape = parts_of(element_of(values))
    if len(shape) < 2:
        return values
    source = stored(values, device)
    source = source if source.layout == "aos" else array(source, layout="aos")
    return Array(vec(math.prod(shape), scalar), source.shape, source._buffers[0], False, device)
