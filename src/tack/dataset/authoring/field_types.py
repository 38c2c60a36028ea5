"""The types in which fields are computed, the places on which they may be, and their roles."""

import math
import numbers
from typing import Any

from tack.arrays.operands import Operand, dtype_of, element_of, width_of
from tack.arrays.parameters import as_real
from tack.dataset.authoring.common_arguments import field_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.placement import interleaved
from tack.dataset.spaces import Space
from tack.lang.elements import DType, element_type, parts_of, vec, vec3
from tack.lang.internal import Device, ScalarType, convert, f32, f64
from tack.lang.ndarray import Array

WITHIN_CELLS = ("points", "cells", "corners")


def field_within_cells(data: DataSet, field: Any, role: str) -> Field:
    """A field that has a value throughout each cell, which the algorithm `role` needs."""
    found = field_of(data, field)
    if found.space.on not in WITHIN_CELLS:
        raise ValueError(
            f"{role} needs a field on the points, cells or corners, not on the {found.space.on}"
        )
    return found


def numeric_field(data: DataSet, field: Any, role: str) -> Field:
    """A field with which the algorithm `role` can compute."""
    found = field_of(data, field)
    if found.strings is not None:
        raise TypeError(f"{role} needs numbers, but {described_field(data, found)} holds text")
    return found


def described_field(data: DataSet, field: Field) -> str:
    """For a message: by its name, if it has one."""
    names = (f"the field {name!r}" for name, each in data.fields.pairs() if each is field)
    return next(names, "the field")


def holds_normals(name: str, field: Field) -> bool:
    """By its role, or by one of the two names that `surface_normals` gives."""
    return "normals" in field.roles or (
        name in ("normals", "cell_normals")
        and field.space.on in WITHIN_CELLS
        and element_of(field.values) in (vec3(f32), vec3(f64))
    )


def give_role(data: DataSet, name: str, space: Space, role: str) -> None:
    """Gives the role to one field, and takes it from the others in the same place."""
    for other, field in data.fields.pairs():
        is_chosen = other == name and field.space is space
        if field.space.on == space.on and is_chosen != (role in field.roles):
            changed = field.like(field.space, field.values)  # Other datasets may share the field.
            changed.roles = field.roles ^ {role}
            data.fields[other, field.space] = changed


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
    source = interleaved(values, device)
    return Array(vec(math.prod(shape), scalar), source.shape, source._buffers[0], False, device)


def limit_for(type: ScalarType, number: Any, role: str) -> int | float:
    """What every filter compares values of `type` with, for a limit or a level.

    For floats, the number is rounded to the field's type. Integers meet it exactly.
    """
    if math.isnan(real := as_real(number, role)):
        raise ValueError(f"{role} cannot be NaN")
    exact = int(number) if isinstance(number, numbers.Integral) else real
    return float(convert(exact, type)) if type.is_float else exact
