"""Selecting cells, or points, by the values of a field."""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.arrays.operands import dtype_of
from tack.dataset.authoring.common_arguments import point_field
from tack.dataset.authoring.field_types import check_width, field_within_cells, limit_for
from tack.dataset.authoring.ghosts import clear_hidden
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.subset import keep_cells, keep_points
from tack.lang.creation import array
from tack.lang.func import func
from tack.lang.internal import Device, ScalarType, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, FieldView, Flag, In, Num, Out


def threshold(
    data: DataSet,
    field: Any,
    lower: float,
    upper: float,
    all_points: bool = True,
    fields: Any = None,
) -> DataSet:
    """The cells where a scalar field is from `lower` to `upper`, both included.

    A point field must be so at every corner, or with `all_points=False` at any. Cells and points
    keep their order, and unused points go. For floats, the limits are rounded to the field's type.
    """
    found = field_within_cells(data, field, "threshold")
    check_width(found.values, None, "threshold")
    limits = _limits(lower, upper, dtype_of(found.values), data.device)
    flags = new_array(data.num_cells, u8, data.device)
    if found.space.on == "cells":
        _flag_values(found.values, limits, flags)
    else:
        launch(_flag_cells, data, found, limits, bool(all_points), flags)
    clear_hidden(data, flags)
    return keep_cells(data, flagged(flags, data.id_dtype), fields)


def threshold_points(
    data: DataSet, field: Any, lower: float, upper: float, fields: Any = None
) -> DataSet:
    """A vertex cell on each point where a scalar field is from `lower` to `upper`."""
    values = point_field(data, field, "threshold_points").values
    flags = new_array(data.num_points, u8, data.device)
    _flag_values(values, _limits(lower, upper, dtype_of(values), data.device), flags)
    return keep_points(data, flags, fields)


def _limits(lower: Any, upper: Any, type: ScalarType, device: Device) -> Array:
    """The least and greatest numbers of `type` in the range."""
    low, high = limit_for(type, lower, "lower"), limit_for(type, upper, "upper")
    if type.is_float:
        ends = [low, high]
    elif low > type.highest or high < type.lowest:
        ends = [1, 0]
    else:
        ends = [math.ceil(max(low, type.lowest)), math.floor(min(high, type.highest))]
    return array(np.array(ends, type.numpy_dtype), device=device)


@func
def _is_within(value: Num, limits: In) -> Any:
    return (limits[0] <= value) & (value <= limits[1])


@kernel
def _flag_values(values: In, limits: In, flags: Out) -> None:
    for k in range(flags.size):
        flags[k] = _is_within(values[k], limits)


@kernel
def _flag_cells(cells: Domain, u: FieldView, limits: In, needs_all: Flag, flags: Out) -> None:
    for c in cells:
        within = 0
        for j in range(cells.num_points(c)):
            within += _is_within(u.corner_value(c, j), limits)
        flags[cells.entity_id(c)] = within >= (cells.num_points(c) if needs_all else 1)
