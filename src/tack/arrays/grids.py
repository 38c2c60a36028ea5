"""The points of structured grids."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.arrays.operands import Operand, Values, home_of, materialize
from tack.arrays.parameters import scalar_or_default
from tack.lang.creation import DeviceLike, array, asarray
from tack.lang.elements import mat3, vec
from tack.lang.func import DeviceCallable, func
from tack.lang.host_data import to_host
from tack.lang.internal import Device, HostArray, ScalarType, f64, like, resolve_device
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Vec
from tack.surface import public


@public("dims", "point_dims", "get_ijk")
class _Grid(ImplicitArray):
    """3-vectors, where value `i + nx * (j + ny * k)` is the subclass's `get_ijk([i, j, k])`."""

    get_ijk: DeviceCallable

    def __init__(self, dims: Sequence[int], dtype: ScalarType, home: Device) -> None:
        super().__init__(math.prod(dims), vec(3, dtype), home)
        self.dims = (*dims, 1, 1)[:3]

    @property
    def point_dims(self) -> tuple[int, ...]:
        """`dims` without the ones at its end. The first size always stays."""
        dims = self.dims
        while len(dims) > 1 and dims[-1] == 1:
            dims = dims[:-1]
        return dims

    @func
    def _value(self, k: Id) -> Any:
        nx, ny, _ = self.dims
        index = like(self.size, k)  # 32 bits divide faster, and all but a huge grid fits them.
        row = index // nx
        layer = row // ny
        return self.get_ijk([index - row * nx, row - layer * ny, layer])


@public("x", "y", "z")
class CartesianProduct(_Grid):
    """The points `(x[i], y[j], z[k])` of a rectilinear grid, with i varying fastest.

    The axes `x`, `y` and `z` are stored as `dtype` on `device`, which is by default that of any
    array among them. One that is stored so already is shared, and the others are copied.
    """

    def __init__(
        self,
        x: Values,
        y: Values = (0.0,),
        z: Values = (0.0,),
        dtype: Any = None,
        device: DeviceLike = None,
    ) -> None:
        type = scalar_or_default(dtype)
        if device is None:
            device = home_of(*[axis for axis in (x, y, z) if isinstance(axis, Operand)])
        home = resolve_device(device)
        self.x, self.y, self.z = (_axis(values, type, home) for values in (x, y, z))
        super().__init__((self.x.size, self.y.size, self.z.size), type, home)

    @func
    def get_ijk(self, v: Vec) -> Any:
        """The point at a 3-vector of indices."""
        return [self.x[v[0]], self.y[v[1]], self.z[v[2]]]


def _axis(values: Values, type: ScalarType, device: Device) -> Array:
    source = materialize(values) if isinstance(values, Operand) else values
    axis = asarray(source, type, device=device)
    if axis.ndim != 1 or axis.dtype is not type:
        raise ValueError(f"an axis lists scalars along one dimension, unlike {axis!r}")
    return axis


class UniformCoordinates(_Grid):
    """The points `origin + direction @ ([i, j, k] * spacing)` of an image, i varying fastest.

    `dims` has one to three sizes. `origin` and `spacing` have that many numbers or three, and
    are padded with 0 and 1. `direction` is 3x3, or 2x2 for a flat image.
    """

    def __init__(
        self,
        dims: Sequence[int],
        origin: Sequence[float] = (0.0, 0.0, 0.0),
        spacing: Sequence[float] = (1.0, 1.0, 1.0),
        direction: Any = None,
        dtype: Any = None,
        device: DeviceLike = None,
    ) -> None:
        type, sizes = scalar_or_default(dtype), _sizes(dims)
        if not type.is_float:
            raise TypeError(f"coordinates are f32 or f64, not {type!r}")
        super().__init__(sizes, type, resolve_device(device))
        rows = [
            padded(origin, "origin", len(sizes), 0.0),
            padded(spacing, "spacing", len(sizes), 1.0),
            *_direction(direction, is_flat=self.dims[2] == 1),
        ]
        self.frame = array(np.array(rows), self._element, device=self.device)

    @func
    def get_ijk(self, v: Vec) -> Any:
        """The point at a 3-vector of indices."""
        return self._point_in(self.frame, v)

    @func
    def _point_in(self, frame: In, v: Vec) -> Any:
        origin, spacing, direction = frame[0], frame[1], mat3(frame[2], frame[3], frame[4])
        offset = direction @ (self.dtype(v) * spacing)
        return origin + offset


def _sizes(dims: Any) -> list[int]:
    sizes = list(dims) if np.iterable(dims) else [dims]
    are_counts = all(isinstance(size, numbers.Integral) and int(size) >= 1 for size in sizes)
    if not (are_counts and 1 <= len(sizes) <= 3):
        raise ValueError(f"dims must be one to three integers of at least 1, not {dims!r}")
    return [int(size) for size in sizes]


def padded(values: Any, name: str, rank: int, filler: float) -> list[float]:
    given = np.atleast_1d(to_host(values, f64))
    if given.shape not in ((rank,), (3,)):
        raise ValueError(f"{name} needs three numbers, or one per size in dims, not {values!r}")
    return [*given, filler, filler][:3]


def _direction(values: Any, *, is_flat: bool) -> HostArray:
    matrix = np.identity(3)
    if values is not None:
        given = to_host(values, f64)
        if given.shape != (3, 3) and not (is_flat and given.shape == (2, 2)):
            raise ValueError(f"direction is 3x3, or 2x2 for a flat image, not {given.shape}")
        matrix[: len(given), : len(given)] = given
    return matrix
