"""A contour before it becomes a dataset."""

from typing import NamedTuple

from tack.lang.ndarray import Array


class Simplices(NamedTuple):
    ends: Array  # Of each point's edge: the input's point above the level, then the one below.
    connectivity: Array
    cells: Array  # Each simplex's cell in the input, or empty if that was not asked for.
