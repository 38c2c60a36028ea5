"""The point from which a dataset's positions count, which lets f32 serve far from zero."""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, dtype_of
from tack.dataset.placement import widest_real
from tack.dataset.windows import image_window, whole_image
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.internal import Device, HostArray
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out

FAR = 100  # So many widths from its origin, a mesh in f32 has lost two of its seven digits.


def as_origin(origin: Any) -> tuple[float, float, float]:
    if origin is None:
        return 0.0, 0.0, 0.0
    given = np.asarray(origin, np.float64)
    if given.shape != (3,) or not all(map(math.isfinite, given.tolist())):
        raise ValueError(f"origin must be three finite numbers, not {origin!r}")
    x, y, z = given.tolist()
    return x, y, z


def box_of(points: HostArray) -> tuple[HostArray, HostArray]:
    """The lower and upper corners in f64, without the NaNs. With no points they are infinite."""
    columns = [points[:, axis] for axis in range(3)]  # NumPy is slow along a short row.
    if not len(points):
        return np.full(3, math.inf), np.full(3, -math.inf)
    low, high = (np.array([f.reduce(x) for x in columns], np.float64) for f in (np.fmin, np.fmax))
    return low, high


def image_box(first: Any, steps: HostArray, dims: Any) -> tuple[HostArray, HostArray]:
    """The corners of an image, where column k of `steps` leads to the next point along axis k."""
    spans = steps * np.maximum(np.array(dims) - 1, 0)
    return first + spans.clip(max=0).sum(1), first + spans.clip(min=0).sum(1)


def middle_if_far(low: HostArray, high: HostArray) -> HostArray | None:
    """The origin for f32 positions in this box, or None if zero will do."""
    if not np.isfinite([low, high]).all():
        return None
    middle: HostArray = (low.astype(np.float64) + high) / 2
    return middle if np.abs(middle).max() > FAR * (high - low).max() > 0 else None


def shifted(positions: Operand, shift: HostArray, device: Device) -> Operand:
    """Each sum is formed in double precision. The points of a grid stay implicit."""
    type = dtype_of(positions)
    if not positions.size or not shift.any():
        return positions
    if isinstance(positions, UniformCoordinates):
        frame, start = whole_image(positions)
        frame = frame.astype(np.float64)
        frame[0] += shift
        return image_window(frame, start, positions.dims, type, device)
    if isinstance(positions, CartesianProduct):
        axes = positions.x, positions.y, positions.z
        x, y, z = (a.numpy().astype(np.float64) + by for a, by in zip(axes, shift, strict=True))
        return CartesianProduct(x, y, z, type, device)
    # A device without f64 gets the shift in two parts: its nearest f32, and the rest.
    wide = widest_real(device)
    nearest = shift.astype(wide.numpy_dtype)
    result = new_array(positions.size, vec3(type), device)
    parts = array(np.array([nearest, shift - nearest]), vec3(wide), device=device)
    shift_points(positions, parts, result)
    return result


@kernel
def shift_points(positions: In, parts: In, out: Out) -> None:
    for p in range(out.size):
        out[p] = positions[p] + parts[0] + parts[1]
