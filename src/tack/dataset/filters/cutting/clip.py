"""Keeping what is on one side of a level, between two levels, or within several planes."""

from typing import Any

from tack.algorithms.compaction import flagged
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_real
from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import point_field
from tack.dataset.authoring.ghosts import with_bit
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.cutting.levels import Level
from tack.dataset.filters.cutting.sides import keep_sides
from tack.dataset.filters.selection.subset import keep_cells
from tack.dataset.placement import stored
from tack.dataset.sources.implicit import Plane, bounding_planes
from tack.dataset.spaces import H1, Constant

_NOTE = "\0note"  # The name of a field that one cut leaves for the next.


def clip(
    data: DataSet, by: Any, value: float = 0.0, inside: bool = False, fields: Any = None
) -> DataSet:
    """The part where `by`, a point field or an implicit function, is at least `value`.

    `inside=True` gives the rest, where it is less. Uncut cells keep their shape, but voxels become
    hexahedra and pixels quads. Cut ones give linear cells, which meet face to face. A corner that
    is off the level by less than 1e-6 times its cell's range counts as on it. A `Box` or `Planes`
    cuts exactly, plane by plane. A topology of polygons or of polylines stays one. A cell with a
    NaN is on neither side.
    """
    planes = bounding_planes(by, as_real(value, "a level"))
    if len(planes) > 1 and not inside:
        return _outside(data, planes, value, fields)
    for each in planes or [by]:
        level = _level(data, each, value)
        data, _ = keep_sides(data, level, (not inside,), fields, planar=len(planes) > 1)
        fields = None
    return data


def isovolume(data: DataSet, by: Any, lower: float, upper: float, fields: Any = None) -> DataSet:
    """The part where `by`, a point field or an implicit function, is from `lower` up to `upper`.

    It is the inside of a `clip` at `upper`, taken from a `clip` at `lower`. So a stretch where `by`
    equals `upper` throughout is left out, and ranges that meet share nothing.
    """
    if not _is_field(by):
        return clip(clip(data, by, lower, fields=fields), by, upper, inside=True)
    bottom, top = _level(data, by, lower), _level(data, by, upper)
    # Integers would be rounded by the first cut, which would move the second.
    values, upper = (top.heights(data.device), 0) if top.is_integer else (top.values, upper)
    noted = shallow_copy(data, fields)
    noted.fields[_NOTE] = Field(H1(noted), values)
    part, _ = keep_sides(noted, bottom, (True,), None)
    return clip(part, part.fields.pop(_NOTE), upper, inside=True)


def _is_field(by: Any) -> bool:
    return isinstance(by, (str, tuple, Field))


def _level(data: DataSet, by: Any, value: float) -> Level:
    values: Operand = (
        point_field(data, by, "clip").values if _is_field(by) else implicit_values(data, by).values
    )
    return Level(values, value, data.dtype)


def _outside(data: DataSet, planes: list[Plane], value: float, fields: Any) -> DataSet:
    """What is beyond any of the planes. Each divides the whole mesh, so that it still conforms."""
    for plane in planes:
        level = _level(data, plane, value)
        data, is_beyond = keep_sides(data, level, (False, True), fields, planar=True)
        if _NOTE in data.fields:
            is_beyond = with_bit(stored(data.fields[_NOTE].values, data.device), is_beyond)
        data.fields[_NOTE], fields = Field(Constant(data), is_beyond), None
    return keep_cells(data, flagged(data.fields.pop(_NOTE).values, data.id_dtype), None)
