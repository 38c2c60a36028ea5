"""Cutting a dataset with an implicit function."""

from collections.abc import Sequence
from typing import Any

from tack.arrays.operands import Operand
from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.contour import level_sets
from tack.dataset.filters.cutting.plane_distances import plane_distances
from tack.dataset.sources.implicit import Plane


def slice(
    data: DataSet,
    function: Any,
    merge_points: bool = True,
    fields: Any = None,
    value: float | Sequence[float] = 0.0,
) -> DataSet:
    """Where an implicit function, such as a `Sphere`, as sampled at the points, equals `value`.

    Unlike `contour`, it cuts the cells of every dimension, and its triangles face higher values:
    along a plane's normal, and out of a sphere.
    """
    check_dataset(data)
    values: Operand | None = plane_distances(data, function)
    if values is None:
        values = implicit_values(data, function).values
    dimensions = sorted({shape.DIMENSION for shape in data.topology.shapes} - {0}) or [0]
    return level_sets(data, values, value, dimensions, merge_points, fields, faces_up=True)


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
