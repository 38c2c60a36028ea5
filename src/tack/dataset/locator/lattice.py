"""Searching images and rectilinear grids, whose coordinates say which cell holds a point."""

from typing import Any

import numpy as np

from tack.arrays import CartesianProduct, UniformCoordinates
from tack.dataset.dataset import DataSet
from tack.dataset.locator.parametric import NEAR, epsilon
from tack.dataset.topology import StructuredTopology
from tack.lang.creation import array
from tack.lang.elements import mat3, vec3
from tack.lang.func import DeviceCallable, device_class, func
from tack.lang.internal import ScalarType, ceil, like
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Num, Vec


def lattice_search(data: DataSet) -> "_Lattice | None":
    """None unless the mesh is such a grid, and one that never stalls or doubles back."""
    topology, points = data.topology, data.geometry.values
    if not isinstance(points, (UniformCoordinates, CartesianProduct)):
        return None
    spanned = tuple(count for count in points.dims if count > 1)
    if not isinstance(topology, StructuredTopology) or tuple(topology.point_dims) != spanned:
        return None
    if isinstance(points, CartesianProduct):
        are_ordered = all(map(_is_ordered, (points.x, points.y, points.z)))
        return _Rectilinear(points, data.id_dtype) if are_ordered else None
    origin, spacing, *direction = points.frame.numpy().astype(np.float64)
    steps = np.array(direction) * np.where(np.array(points.dims) > 1, spacing, 1.0)
    if not np.isfinite(steps).all() or np.linalg.det(steps) == 0:
        return None
    return _Image(points, data.id_dtype, origin, steps)


def _is_ordered(ticks: Array) -> bool:
    return abs(int(_net_rises(ticks))) == ticks.size - 1


@kernel
def _net_rises(ticks: In) -> int:
    rises = 0
    for k in range(1, len(ticks)):
        rises += (ticks[k] > ticks[k - 1]) - (ticks[k] < ticks[k - 1])
    return rises


@device_class
class _Lattice:
    """A subclass's `place(p)` gives, for each axis, the layer of cells, the fraction of the way
    through it and its width. On an axis with one point, the product of those two is the distance.
    """

    place: DeviceCallable

    def __init__(self, dims: tuple[int, ...], id_type: ScalarType) -> None:
        self.id_type = id_type
        self.layers = tuple(max(count - 1, 1) for count in dims)
        self.spans = tuple(int(count > 1) for count in dims)
        self.order = tuple(sorted(range(3), key=lambda axis: dims[axis] == 1))

    @func
    def find(self, p: Vec, hint: Id) -> Any:
        index, fraction, width = self.place(p)
        spans = like(p, [self.spans[0], self.spans[1], self.spans[2]])
        excess = (fraction - min(max(fraction, 0.0), spans)) * width
        if not excess.norm() <= NEAR * (width * spans).norm():
            return self.id_type(-1), like(p, 0)
        pc = fraction * spans
        cell = index.x + self.layers[0] * (index.y + self.layers[1] * index.z)
        return self.id_type(cell), [pc[self.order[0]], pc[self.order[1]], pc[self.order[2]]]


class _Image(_Lattice):
    def __init__(
        self, points: UniformCoordinates, id_type: ScalarType, origin: Any, steps: Any
    ) -> None:
        super().__init__(points.dims, id_type)
        inverse = np.linalg.inv(steps)
        rows = [origin, np.linalg.norm(steps, axis=0), np.abs(inverse) @ np.abs(origin), *inverse]
        self.frame = array(np.array(rows), points.frame.dtype, device=points.device)

    @func
    def place(self, p: Vec) -> Any:
        frame = self.frame
        origin, width, remoteness = frame[0], frame[1], frame[2]
        steps = mat3(frame[3], frame[4], frame[5]) @ (p - origin)
        # A point within rounding of a plane between two cells belongs to the lower.
        rounding = min(2 * epsilon(p.x) * (abs(steps) + remoteness), NEAR)
        last = vec3(self.layers[0], self.layers[1], self.layers[2]) - 1
        index = min(max(self.id_type(ceil(steps - rounding) - 1.0), 0), last)
        return index, steps - like(p, index), width


class _Rectilinear(_Lattice):
    def __init__(self, points: CartesianProduct, id_type: ScalarType) -> None:
        super().__init__(points.dims, id_type)
        self.x, self.y, self.z = points.x, points.y, points.z

    @func
    def place(self, p: Vec) -> Any:
        i, r, dx = self.place_along(self.x, p.x)
        j, s, dy = self.place_along(self.y, p.y)
        k, t, dz = self.place_along(self.z, p.z)
        return [i, j, k], [r, s, t], [dx, dy, dz]

    @func
    def place_along(self, ticks: In, x: Num) -> Any:
        layer, last = self.id_type(0), self.id_type(len(ticks) - 2)
        if last < 0:
            return layer, x - ticks[0], like(x, 1)
        is_rising = ticks[1] > ticks[0]
        while layer < last:
            middle = (layer + last + 1) >> 1
            if ticks[middle] < x if is_rising else ticks[middle] > x:
                layer = middle
            else:
                last = middle - 1
        width = ticks[layer + 1] - ticks[layer]
        return layer, (x - ticks[layer]) / width, abs(width)
