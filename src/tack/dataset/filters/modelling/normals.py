"""The fields that hold normals, which go stale when a filter reshapes a surface."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import dtype_of, element_of, width_of
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.authoring.field_types import holds_normals
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.connectivity.incidence import point_corners
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import Key
from tack.dataset.filters.surfaces.sheets import area_vectors
from tack.lang.func import func
from tack.lang.internal import like, select
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out, Vec


def are_normals(name: str, field: Field) -> bool:
    """Those that can be computed afresh: float 3-vectors on the points or the cells."""
    is_float = width_of(field.values) == 3 and dtype_of(field.values).is_float
    return holds_normals(name, field) and is_float and field.space.on in ("points", "cells")


def all_but_normals(data: DataSet, fields: Any) -> list[Key]:
    """The keys of the chosen fields, for an output that the input's normals do not describe."""
    chosen = selected_fields(data, fields)
    return [(name, field.space) for name, field in chosen if not are_normals(name, field)]


def renew_normals(data: DataSet) -> DataSet:
    """Replaces its normals by those of the present positions, each on the side that it was."""
    stale = [(name, field) for name, field in data.fields.pairs() if are_normals(name, field)]
    if not stale or not data.num_cells:
        return data
    areas = area_vectors(data)
    for name, field in stale:
        fresh = new_array(field.space.size, element_of(field.values), data.device)
        if field.space.on == "cells":
            _renew_on_cells(areas, field.values, fresh)
        else:
            offsets, cells, _ = point_corners(data.topology)
            _renew_on_points(offsets, cells, areas, field.values, fresh)
        data.fields[name, field.space] = field.like(field.space, fresh)
    return data


@func
def _renewed(old: Vec, direction: Vec) -> Any:
    """Lines, and cells with no area, give no direction and keep what they had."""
    new = like(old, direction_of(direction))
    return select(new.norm_sqr() > 0, select(new.dot(old) < 0, -new, new), old)


@kernel
def _renew_on_cells(areas: In, old: In, out: Out) -> None:
    for cell in range(out.size):
        out[cell] = _renewed(old[cell], areas[cell])


@kernel
def _renew_on_points(offsets: In, cells: In, areas: In, old: In, out: Out) -> None:
    for p in range(out.size):
        total = like(areas[0], [0, 0, 0])
        for k in range(offsets[p], offsets[p + 1]):
            total += direction_of(areas[cells[k]])
        out[p] = _renewed(old[p], total)
