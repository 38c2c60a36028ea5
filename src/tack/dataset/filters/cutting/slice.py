"""Cutting a dataset with an implicit function."""

from collections.abc import Sequence
from typing import Any

from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.contour import contour
from tack.dataset.sources.implicit import Plane


def slice(
    data: DataSet,
    function: Any,
    merge_points: bool = True,
    fields: Any = None,
    value: float | Sequence[float] = 0.0,
) -> DataSet:
    """The `contour` of an implicit function, such as a `Sphere`, as sampled at the points."""
    return contour(data, implicit_values(data, function), value, merge_points, fields)


def slice_plane(
    data: DataSet,
    origin: Any,
    normal: Any,
    merge_points: bool = True,
    fields: Any = None,
    value: float | Sequence[float] = 0.0,
) -> DataSet:
    """The `slice` by a plane. `value` is a distance, or several, along the normal."""
    return slice(data, Plane(origin, normal), merge_points, fields, value)
