"""The spatial gradient of a field."""

from typing import Any

from tack.algorithms.operands import new_array
from tack.algorithms.stats import count_nonzero
from tack.arrays.operands import width_of
from tack.dataset.analysis.measures import corner_mean, fan_of, fan_triangle
from tack.dataset.analysis.project import divide_by_counts
from tack.dataset.authoring.around import cells_around_points
from tack.dataset.authoring.field_types import field_within_cells, wider_real, without_rows
from tack.dataset.authoring.launch import cell_views_by_id, launch, view_of
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import PYRAMID
from tack.dataset.spaces import Values
from tack.dataset.views.cells import inverse_jacobian
from tack.frontend.intrinsics import isfinite, select
from tack.frontend.library.primitives import is_scalar
from tack.ir.types import i32, i64
from tack.lang.creation import zeros
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


def gradients(data: DataSet, field: Any, at: str = "cells") -> Field:
    """The gradient at each cell's parametric centre, or at the "points".

    A point gets the mean of the gradients that the cells around it have there, leaving out those
    that are singular. Component 3i + j is the derivative of the field's component i along axis j.
    The gradient lies in the plane of a 2D cell, is zero on lines and for cell data, and is NaN in
    a flat cell.
    """
    found = field_within_cells(data, field, "gradients")
    if at not in ("cells", "points"):
        raise ValueError(f"at must be 'cells' or 'points', not {at!r}")
    found, space = Field(found.space, without_rows(found.values, data.device)), Values(data, at)
    element = vec(3 * (width_of(found.values) or 1), wider_real(data, found.values))
    if found.space.on == "cells":
        return Field(space, zeros(space.size, element, device=data.device))
    if at == "points":
        return Field(space, _at_points(data, found, zeros(space.size, element, device=data.device)))
    values = new_array(space.size, element, data.device)
    launch(_at_centres, data, found, _Gradients(values))
    return Field(space, values)


def _at_points(data: DataSet, field: Field, sums: Array) -> Array:
    around, views = cells_around_points(data.topology), cell_views_by_id(data)
    counts, out = zeros(sums.size, i32, device=data.device), _Gradients(sums)
    # Every cell is singular at a point on the axis of a polar grid, but not at its own centre.
    for uses_centres in (False, True):
        if count_nonzero(counts) < counts.size:
            settled = counts.copy()
            for cells in views:
                _add_cells(around, cells, view_of(field, cells), uses_centres, settled, out, counts)
    divide_by_counts(sums, counts)
    return sums


@device_class
class _Gradients:
    """Stores three derivatives, each in the shape of the field's values, interleaved."""

    WIDTH = 1  # An object's own value is compiled in.
    scalars: Any

    def __init__(self, values: Array) -> None:
        self.WIDTH = (width_of(values) or 3) // 3
        self.scalars = values._as_scalars()

    @func
    def put(self, id: Any, dx: Any, dy: Any, dz: Any, adds: Any) -> None:
        for i in range(self.WIDTH):
            k = 3 * (i64(id) * self.WIDTH + i)
            row = [dx, dy, dz] if is_scalar(dx) else [dx[i], dy[i], dz[i]]
            if adds:
                row += [self.scalars[k], self.scalars[k + 1], self.scalars[k + 2]]
            self.scalars[k], self.scalars[k + 1], self.scalars[k + 2] = row


@func
def _in_reference(cells: Any, u: Any, c: Any, pc: Any) -> Any:
    """Whether the cell is regular there, and the derivatives along x, y and z."""
    inverse = inverse_jacobian(cells, c, pc)
    r, s, t = u.derivatives(c, pc)
    dx = r * inverse[0, 0] + s * inverse[1, 0] + t * inverse[2, 0]
    dy = r * inverse[0, 1] + s * inverse[1, 1] + t * inverse[2, 1]
    dz = r * inverse[0, 2] + s * inverse[1, 2] + t * inverse[2, 2]
    return isfinite(inverse[0, 0]), dx, dy, dz


@func
def _in_polygon(cells: Any, u: Any, c: Any) -> Any:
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
def _gradient(cells: Any, u: Any, c: Any, corner: Any) -> Any:
    """At a corner, or for -1 at the centre."""
    if cells.DIMENSION < 2:
        return 1, u.zero(c), u.zero(c), u.zero(c)
    if not cells.IS_REFERENCE:
        return _in_polygon(cells, u, c)
    pc = select(corner < 0, cells.parametric_center(), cells.parametric_point(max(corner, 0)))
    if cells.ID == PYRAMID:  # The gradient is constant along each ray from the apex. Take the axis.
        pc = select(corner == 4, 0.5, pc)
    return _in_reference(cells, u, c, pc)


@kernel
def _at_centres(cells: Any, u: Any, out: Any) -> None:
    for c in cells:
        _, dx, dy, dz = _gradient(cells, u, c, -1)
        out.put(cells.entity_id(c), dx, dy, dz, False)


@kernel
def _add_cells(
    around: Any, cells: Any, u: Any, uses_centres: Any, settled: Any, out: Any, counts: Any
) -> None:
    for p in around:
        id = around.point_id(p)
        if settled[id]:
            continue
        for n in range(around.count(p)):
            is_there, c, j = around.entry(cells, p, n)
            if is_there:
                is_regular, dx, dy, dz = _gradient(cells, u, c, -1 if uses_centres else j)
                if is_regular:
                    out.put(id, dx, dy, dz, True)
                    counts[id] += 1
