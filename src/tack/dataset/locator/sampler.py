"""The value of a field in a cell of any shape, at the coordinates that a search gives."""

from collections.abc import Sequence
from typing import Any

from tack.arrays.operands import dtype_of
from tack.dataset.authoring.blending import difference
from tack.dataset.authoring.launch import cell_views_by_id, view_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.links import next_in_loop
from tack.lang.func import device_class, func
from tack.lang.internal import i32, i64, like
from tack.lang.roles import At, Domain, Id, Val, Vec, compiled_in


def sampler_of(data: DataSet, field: Field) -> "_PerCell | _Interpolated":
    """In a kernel, `sampler.value(cell, pc)` has the type of the field's values.

    Text and ids are those of the corner with the greatest weight, or of the first such.
    """
    if field.space.on == "cells" or not data.num_cells:
        return _PerCell(field)
    return _Interpolated(field, cell_views_by_id(data), data.topology.types)


@device_class
class _PerCell:
    def __init__(self, field: Field) -> None:
        self.values = field.values

    @func
    def value(self, cell: Id, pc: Vec) -> Any:
        return self.values[cell]


@device_class
class _Interpolated:
    """Samples the cells of the first view's shape, and passes any other on to the `rest`."""

    HAS_REST = IS_FLOAT = IS_DISCRETE = compiled_in(False)
    u: Any

    def __init__(self, field: Field, views: Sequence[Any], types: Any) -> None:
        self.u, self.IS_FLOAT = view_of(field, views[0]), dtype_of(field.values).is_float
        self.HAS_REST, self.IS_DISCRETE = len(views) > 1, field.is_discrete
        if self.HAS_REST:
            self.types, self.rest = types, _Interpolated(field, views[1:], types)

    @func
    def value(self, cell: Id, pc: Vec) -> Any:
        u, cells = self.u, self.u.domain
        if self.HAS_REST and self.types[cell] != cells.ID:
            return self.rest.value(cell, pc)
        c = cells.from_id(cell)
        if self.IS_DISCRETE:
            return u.corner_value(c, _nearest_corner(cells, c, pc))
        first = u.corner_value(c, 0)
        if self.IS_FLOAT and cells.IS_REFERENCE:
            return like(first, u.value(c, pc))
        rise, low, high = u.zero(c), first, first
        for j in range(cells.num_points(c)):
            value = u.corner_value(c, j)
            low, high = min(low, value), max(high, value)
            rise += _weight(cells, c, j, pc) * self.difference(value, first)
        if self.IS_FLOAT:
            return like(first, first + rise)
        # Just outside a cell the result could leave the range of the corners, and of its type.
        rise = min(max(round(rise), self.difference(low, first)), self.difference(high, first))
        return like(first, i64(first) + i64(rise))

    @func
    def difference(self, a: Val, b: Val) -> Any:
        return a - b if self.IS_FLOAT else difference(a, b, self.u.real(0))


@func
def _nearest_corner(cells: Domain, c: At, pc: Vec) -> Any:
    nearest, greatest = 0, _weight(cells, c, 0, pc)
    for j in range(1, cells.num_points(c)):
        weight = _weight(cells, c, j, pc)
        if weight > greatest:
            nearest, greatest = j, weight
    return nearest


@func
def _weight(cells: Domain, c: At, j: Id, pc: Vec) -> Any:
    if cells.IS_REFERENCE:
        return cells.shape_function(j, pc)
    k, count = i32(pc.z), cells.num_points(c)
    if cells.DIMENSION == 1:
        return 1.0 - pc.x if j == k else pc.x if j == k + 1 else 0.0
    own = pc.x if j == k else pc.y if j == next_in_loop(k + 1, count) else 0.0
    return own + (1.0 - pc.x - pc.y) / like(pc.x, count)
