"""Filters, derived fields and summaries. Each is also in `tack.dataset`."""

from tack.dataset.algorithms.clip import clip
from tack.dataset.algorithms.contour import contour
from tack.dataset.algorithms.implicit_values import implicit_values
from tack.dataset.algorithms.slice import slice, slice_plane
from tack.dataset.algorithms.tetrahedralize import tetrahedralize, triangulate

__all__ = [
    "clip",
    "contour",
    "implicit_values",
    "slice",
    "slice_plane",
    "tetrahedralize",
    "triangulate",
]
