"""A plane's values on an image or a rectilinear grid, computed only where they are read."""

import math
from typing import Any

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.dataset.dataset import DataSet
from tack.dataset.sources.implicit import Plane, placed
from tack.dataset.topology import StructuredTopology
from tack.dataset.windows import whole_image
from tack.lang.func import func
from tack.lang.roles import Id, Vec

_ROUNDINGS = 32  # More than there are on the way from a point's indices to its distance.


def plane_distances(data: DataSet, function: Any) -> "PlaneDistances | None":
    """None unless these are a plane and a solid grid with finite coordinates of that kind."""
    topology, points = data.topology, data.geometry.values
    if not (
        type(function) is Plane
        and isinstance(topology, StructuredTopology)
        and isinstance(points, (UniformCoordinates, CartesianProduct))
        and points.dims == topology.point_dims
        and data.num_cells
    ):
        return None
    distances = PlaneDistances(placed(function, data.origin, data.dtype, data.device), points)
    return distances if distances.is_finite else None


class PlaneDistances(ImplicitArray):
    """They have the bits of `implicit_values`. But for rounding, each is a sum of three terms, one
    for each of the point's indices, from which the host can tell where a level may be.
    """

    def __init__(self, plane: Plane, points: UniformCoordinates | CartesianProduct) -> None:
        super().__init__(points.size, points.dtype, points.device)
        self.plane: Any = plane
        self.points: Any = points
        if isinstance(points, UniformCoordinates):
            frame, start = whole_image(points)
            origin, spacing, *rows = frame.astype(np.float64)
            axes = np.array(rows) * spacing
            ticks = [np.arange(s, s + n, 1.0) for s, n in zip(start, points.dims, strict=True)]
        else:
            origin, axes = np.zeros(3), np.identity(3)
            ticks = [each.numpy().astype(np.float64) for each in (points.x, points.y, points.z)]
        normal, limits = np.array(plane.normal), np.finfo(self.dtype.numpy_dtype)
        with np.errstate(all="ignore"):
            sizes = abs(origin) + np.abs(plane.origin) + abs(axes) @ [abs(t).max() for t in ticks]
            self.is_finite = bool(sizes.sum() < limits.max / 8)
            normal /= np.sqrt(normal @ normal)
            self._terms = [slope * each for slope, each in zip(normal @ axes, ticks, strict=True)]
            self._terms[0] += normal @ (origin - plane.origin)
            self._error = float(_ROUNDINGS * limits.eps * (abs(normal) @ sizes) + limits.tiny)
        # If two points of a column are this far to one side of a level, so are all between them.
        steps = np.diff(ticks[1])
        self.clearance = 2 * self._error if steps.min() >= 0 or steps.max() <= 0 else math.inf

    def block_near(self, level: float) -> list[range]:
        """The indices of points along each axis, which take in every cell that the level cuts."""
        lows, highs = [each.min() for each in self._terms], [each.max() for each in self._terms]
        block = []
        for terms, low, high in zip(self._terms, lows, highs, strict=True):
            may_be_below = terms <= level + self._error - (sum(lows) - low)
            may_be_above = terms >= level - self._error - (sum(highs) - high)
            may_be_cut = (may_be_below[1:] | may_be_below[:-1]) & (
                may_be_above[1:] | may_be_above[:-1]
            )
            [layers] = may_be_cut.nonzero()
            block.append(range(layers[0], layers[-1] + 2) if layers.size else range(2))
        return block

    @func
    def get_ijk(self, indices: Vec) -> Any:
        return self.dtype(self.plane.value(self.points.get_ijk(indices)))

    @func
    def _value(self, k: Id) -> Any:
        return self.dtype(self.plane.value(self.points[k]))
