"""Images with a known field, to try filters on."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.arrays.parameters import as_integer, as_real
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.positions import real_type
from tack.dataset.sources.grids_and_clouds import image_points
from tack.dataset.spaces import H1
from tack.dataset.topology import grid_counts, grid_topology
from tack.lang.creation import DeviceLike, array, empty
from tack.lang.elements import vec3
from tack.lang.internal import HostArray, cos, exp, i32, ndindex, sin
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out


def wavelet(
    extent: int | Sequence[int] = 10,
    spacing: float | Sequence[float] = 1.0,
    center: Sequence[float] = (0.0, 0.0, 0.0),
    maximum: float = 255.0,
    frequency: Sequence[float] = (60.0, 30.0, 40.0),
    magnitude: Sequence[float] = (10.0, 18.0, 5.0),
    standard_deviation: float = 0.5,
    dtype: Any = None,
    device: DeviceLike = None,
) -> DataSet:
    """VTK's wavelet: an image whose point field "RTData" is a Gaussian with waves along each axis.

    Its indices run from -`extent` to `extent`, or between six bounds, and a point lies at its
    indices times `spacing`. The field depends on the distance from `center`, over the number of
    cells along each axis.
    """
    low, high = _bounds(extent)
    steps, deviation = _triple(spacing, "spacing"), as_real(standard_deviation, "the deviation")
    if not (steps > 0).all() or not deviation > 0:
        raise ValueError(
            f"spacing and standard_deviation must be positive, not {spacing} and {deviation}"
        )
    data, values = _image((high - low + 1).tolist(), low, steps, "RTData", dtype, device)
    widths = np.maximum(high - low, 1)
    rows = [
        (_triple(center, "center") - low * steps) / widths,
        steps / widths,
        _triple(frequency, "frequency"),
        _triple(magnitude, "magnitude"),
        [as_real(maximum, "maximum"), -1 / (2 * deviation**2), 0],
    ]
    _wavelet(array(np.array(rows), vec3(data.dtype), device=data.device), values)
    return data


def tangle(
    dims: Sequence[int] = (16, 16, 16), dtype: Any = None, device: DeviceLike = None
) -> DataSet:
    """The unit cube with `dims` points, and a quartic with eight lobes as the field "tangle"."""
    counts = grid_counts(dims)
    if len(counts) != 3 or min(counts) < 2:
        raise ValueError(f"dims must be three counts of at least 2, not {dims}")
    steps = 1 / (np.array(counts) - 1)
    data, values = _image(counts, np.zeros(3, int), steps, "tangle", dtype, device)
    _tangle(data.geometry.values, values)
    return data


def _bounds(extent: Any) -> tuple[HostArray, HostArray]:
    given = [-extent, extent] * 3 if isinstance(extent, numbers.Real) else np.ravel(extent)
    bounds = np.array([as_integer(bound, "a bound of the extent") for bound in given])
    if len(bounds) != 6 or (bounds[::2] > bounds[1::2]).any():
        raise ValueError(f"extent is a count, or a low and a high index per axis, not {extent}")
    return bounds[::2], bounds[1::2]


def _triple(values: Any, name: str) -> HostArray:
    given = np.asarray(values, np.float64)
    if given.shape not in ((), (3,)):
        raise ValueError(f"{name} needs one number or three, not {values!r}")
    return np.broadcast_to(given, 3)


def _image(
    dims: Sequence[int], start: HostArray, steps: HostArray, name: str, dtype: Any, device: Any
) -> tuple[DataSet, Any]:
    """With one point field, whose values are also returned by (k, j, i) to be filled in."""
    topology, type = grid_topology(dims, start.tolist(), device), real_type(dtype)
    data = DataSet(topology, image_points(dims, start * steps, steps, None, type, topology.device))
    values = empty(tuple(dims[::-1]), type, device=data.device)
    data.fields[name] = Field(H1(data), values)
    return data, values


@kernel
def _wavelet(rows: In, out: Out) -> None:
    for k, j, i in ndindex(out.shape[0], out.shape[1], out.shape[2]):
        first, step, frequency, magnitude, bell = rows[0], rows[1], rows[2], rows[3], rows[4]
        a = first - step * i32([i, j, k])
        x, y, z = frequency * a
        out[k, j, i] = bell.x * exp(bell.y * a.dot(a)) + magnitude.dot([sin(x), sin(y), cos(z)])


@kernel
def _tangle(positions: In, out: Out) -> None:
    for k, j, i in ndindex(out.shape[0], out.shape[1], out.shape[2]):
        q = 6.0 * positions.get_ijk([i, j, k]) - 3.0
        out[k, j, i] = 0.5 + (11.8 + (q * q * (q * q - 5.0)).sum()) / 5.0
