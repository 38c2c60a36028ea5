"""Selecting cells, or points, by the side of an implicit function that they are on."""

import math
from typing import Any

from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.threshold import threshold, threshold_points


def extract_geometry(
    data: DataSet, function: Any, inside: bool = True, boundary: bool = False, fields: Any = None
) -> DataSet:
    """The whole cells at all of whose corners `function` is at most 0, or at least 0 if not
    `inside`. With `boundary`, one such corner is enough.
    """
    values = implicit_values(data, function)
    return threshold(data, values, *_side(inside), all_points=not boundary, fields=fields)


def extract_points(
    data: DataSet, function: Any, inside: bool = True, fields: Any = None
) -> DataSet:
    """A vertex cell on each point where `function` is at most 0, or at least 0 if not `inside`."""
    return threshold_points(data, implicit_values(data, function), *_side(inside), fields=fields)


def _side(inside: bool) -> tuple[float, float]:
    return (-math.inf, 0.0) if inside else (0.0, math.inf)
