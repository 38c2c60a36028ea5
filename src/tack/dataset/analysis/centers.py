"""Positions and values at the parametric centres of cells."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import element_of
from tack.dataset.analysis.measures import corner_mean, middle_segment
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.field_types import field_within_cells, real_of, with_scalar
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Values
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.roles import At, Domain, FieldView, Out


def cell_centers(data: DataSet) -> Field:
    """The position of each cell's parametric centre, relative to the dataset's origin."""
    check_dataset(data)
    return Field(Values(data, "cells"), values_at_centers(data, data.geometry).values, data.unit)


def values_at_centers(data: DataSet, field: Any) -> Field:
    """The field at each cell's parametric centre.

    That of a polygon is the mean of its corners, and that of a polyline halves its middle segment.
    Text and ids come from the cell's first corner, or from that of the segment.
    """
    found, space = field_within_cells(data, field, "values_at_centers"), Values(data, "cells")
    if found.space.on == "cells":
        return found.like(space, found.values)
    if found.is_discrete:
        values = new_array(data.num_cells, element_of(found.values), data.device)
        launch(_pick, data, found, values)
    else:
        element = with_scalar(found.values, real_of(data, found.values))
        values = new_array(data.num_cells, element, data.device)
        launch(_evaluate, data, found, values)
    return found.like(space, values)


@kernel
def _pick(cells: Domain, u: FieldView, out: Out) -> None:
    for c in cells:
        corner = middle_segment(cells, c) if cells.DIMENSION == 1 else 0
        out[cells.entity_id(c)] = u.corner_value(c, corner)


@kernel
def _evaluate(cells: Domain, u: FieldView, out: Out) -> None:
    for c in cells:
        out[cells.entity_id(c)] = centre_value(cells, u, c)


@func
def centre_value(cells: Domain, u: FieldView, c: At) -> Any:
    if cells.IS_REFERENCE:
        return u.value(c, u.real(cells.shape.parametric_center()))
    if cells.DIMENSION == 2:
        return corner_mean(cells, u, c)
    k = middle_segment(cells, c)
    return 0.5 * (u.real(u.corner_value(c, k)) + u.real(u.corner_value(c, k + 1)))
