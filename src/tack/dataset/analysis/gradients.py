"""The spatial gradient of a field."""

from functools import partial
from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.analysis.derivatives.cell_data import cell_data_gradients
from tack.dataset.analysis.derivatives.field_access import Gradients, Samples, mixed
from tack.dataset.analysis.derivatives.separable import box_gradients, boxes_of
from tack.dataset.analysis.measures import corner_mean, fan_of, fan_triangle, middle_segment
from tack.dataset.analysis.project import mean_around_points
from tack.dataset.authoring.field_types import (
    field_within_cells,
    numeric_field,
    wider_real,
    without_rows,
)
from tack.dataset.authoring.ghosts import hidden_cells
from tack.dataset.authoring.launch import launch, view_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import PYRAMID
from tack.dataset.spaces import Values
from tack.dataset.views.cells import inverse_jacobian, reciprocal_of
from tack.lang.creation import zeros
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.internal import isfinite, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import At, Domain, FieldView, Id, Obj, Vec


def gradients(data: DataSet, field: Any, at: str = "cells") -> Field:
    """The gradient at each cell's parametric centre, or at the "points".

    Component 3i + j is the derivative of the field's component i along axis j. The gradient lies in
    the plane of a 2D cell or along a line, and is NaN in a flat cell. A point gets the mean of the
    gradients that its cells of the highest dimension have there, less those that are singular.
    Cell data counts as the values at the centres, and is fitted with linear functions.
    """
    found = field_within_cells(data, numeric_field(data, field, "gradients"), "gradients")
    if at not in ("cells", "points"):
        raise ValueError(f"at must be 'cells' or 'points', not {at!r}")
    found, space = Field(found.space, without_rows(found.values, data.device)), Values(data, at)
    u, on = Samples(found.values, wider_real(data, found.values)), found.space.on
    element = vec(3 * u.WIDTH, u.real)
    is_plain = on == "points" or (on == "cells" and hidden_cells(data) is None)
    if is_plain and data.num_cells and (boxes := boxes_of(data, on)):
        values = new_array(space.size, element, data.device)
        box_gradients(boxes, u, on, at, values)
    elif on == "cells":
        values = zeros(space.size, element, device=data.device)
        cell_data_gradients(data, u, at, Gradients(values))
    elif at == "points":
        values = zeros(space.size, element, device=data.device)
        mean_around_points(data, partial(_AtPoints, found, values), [values], has_derivative=True)
    else:
        values = new_array(space.size, element, data.device)
        launch(_at_centres, data, found, Gradients(values))
    return Field(space, values)


@func
def _in_reference(cells: Domain, u: FieldView, c: At, pc: Vec) -> Any:
    """Whether the cell is regular there, and the derivatives along x, y and z."""
    inverse = inverse_jacobian(cells, c, pc)
    r, s, t = u.derivatives(c, pc)
    dx, dy, dz = mixed(inverse, r, s, t)
    return isfinite(inverse[0, 0]), dx, dy, dz


@func
def _in_polyline(cells: Domain, u: FieldView, c: At, corner: Id) -> Any:
    """That of the middle segment, or the mean over the segments at a corner that have a length."""
    last = middle_segment(cells, c) if corner < 0 else min(corner, cells.num_points(c) - 2)
    dx, dy, dz, count = u.zero(c), u.zero(c), u.zero(c), cells.real(0)
    for k in range(last if corner < 0 else max(corner - 1, 0), last + 1):
        along = reciprocal_of(cells.corner_position(c, k + 1) - cells.corner_position(c, k))
        if isfinite(along.x):
            rise = u.real(u.corner_value(c, k + 1)) - u.real(u.corner_value(c, k))
            dx, dy, dz = dx + rise * along.x, dy + rise * along.y, dz + rise * along.z
            count += 1.0
    return count > 0, dx / count, dy / count, dz / count


@func
def _in_polygon(cells: Domain, u: FieldView, c: At) -> Any:
    """The mean over the fan, by area. A triangle's area cancels that in its gradient."""
    middle, facing = fan_of(cells, c)
    count, hub = cells.num_points(c), corner_mean(cells, u, c)
    dx, dy, dz, total = u.zero(c), u.zero(c), u.zero(c), cells.real(0)
    for k in range(count):
        a, b, area = fan_triangle(cells, c, k, middle, facing)
        normal = select(area == 0, facing / abs(facing).max(), a.cross(b) / area).normalized()
        rise_a = u.real(u.corner_value(c, k)) - hub
        rise_b = u.real(u.corner_value(c, next_in_loop(k + 1, count))) - hub
        towards_a, towards_b = b.cross(normal), normal.cross(a)
        dx += rise_a * towards_a.x + rise_b * towards_b.x
        dy += rise_a * towards_a.y + rise_b * towards_b.y
        dz += rise_a * towards_a.z + rise_b * towards_b.z
        total += 2.0 * area
    return abs(facing).max() > 0, dx / total, dy / total, dz / total


@func
def cell_gradient(cells: Domain, u: FieldView, c: At, corner: Id) -> Any:
    """Whether the cell is regular, and the derivatives at a corner, or for -1 at the centre."""
    if cells.DIMENSION == 0:
        return 1, u.zero(c), u.zero(c), u.zero(c)
    if cells.DIMENSION == 1 and not cells.IS_REFERENCE:
        return _in_polyline(cells, u, c, corner)
    if not cells.IS_REFERENCE:
        return _in_polygon(cells, u, c)
    pc = select(corner < 0, cells.parametric_center(), cells.parametric_point(max(corner, 0)))
    if cells.ID == PYRAMID:  # The gradient is constant along each ray from the apex. Take the axis.
        pc = select(corner == 4, 0.5, pc)
    return _in_reference(cells, u, c, pc)


@kernel
def _at_centres(cells: Domain, u: FieldView, out: Obj) -> None:
    for c in cells:
        _, dx, dy, dz = cell_gradient(cells, u, c, -1)
        out.put(cells.entity_id(c), dx, dy, dz)


@device_class
class _AtPoints:
    def __init__(self, field: Field, sums: Array, cells: Any) -> None:
        self.step, self.u, self.out = _add_cell, view_of(field, cells), Gradients(sums)


@func
def _add_cell(program: Obj, cells: Domain, c: At, j: Id, corner: Id, point: Id) -> Any:
    is_regular, dx, dy, dz = cell_gradient(cells, program.u, c, corner)
    if is_regular:
        program.out.put(point, dx, dy, dz, True)
    return is_regular
