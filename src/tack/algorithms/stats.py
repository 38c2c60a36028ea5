"""Statistics of the first `n` scalars of an array, where each component of a vector is one.

They compute in f64 for f64 data, and otherwise in f32. None stores a value per element.
"""

import math
from typing import Any

import numpy as np

from tack.algorithms.binning import count_in_bins
from tack.algorithms.operands import checked_count, device_of, new_array
from tack.algorithms.reals import Real, real_type_of, to_real
from tack.arrays.base import Flattened, ImplicitArray
from tack.arrays.operands import Operand, dtype_of, home_of, width_of
from tack.arrays.parameters import as_integer, as_real
from tack.arrays.views import Transform, View
from tack.frontend.library.primitives import like
from tack.ir.types import UNSIGNED, f32, f64, i32, i64
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import Device
from tack.surface import showing

__all__ = ["absmax", "count_nonzero", "dot", "histogram", "norm", "std", "var"]
__dir__ = showing(__all__)

_SAMPLES = constant(256)
_DISTANCE_UNIT = constant(2.0**32)  # In it, the squares of 1 and of 2**64 both fit an f32.


def var(data: Operand, n: int | None = None) -> float:
    """The population variance, Σ(x - mean)² / n. It is NaN for no data."""
    values, count, device = _first_scalars(data, n)
    if not count:
        return math.nan
    unit = 1.0
    if dtype_of(values).is_integer and dtype_of(values).bits > 16:  # An f32 would round these.
        values, unit = _Distances(values), _DISTANCE_UNIT
    type = real_type_of(values)
    sums = new_array(3, type, device)
    # Squares about any centre give the variance, but accurately only if it is near the mean.
    # A sample's mean nearly always is, which saves a pass. If not, the first pass has found it.
    _moments_about_sample(values, count, sums)
    centre, bias, mean_square = _means(sums, count)
    if not 2 * bias * bias <= mean_square < math.inf:
        _moments_about(values, count, Real(centre + bias, type), sums)
        centre, bias, mean_square = _means(sums, count)
    return max(mean_square - bias * bias, 0.0) * unit * unit


def std(data: Operand, n: int | None = None) -> float:
    """The population standard deviation. It is NaN for no data."""
    return math.sqrt(var(data, n))


def norm(data: Operand, ord: float = 2, n: int | None = None) -> float:
    """Σ|x| for `ord` 1, the Euclidean length for 2, and max |x| for infinity; 0.0 for no data."""
    if ord not in (1, 2, math.inf):
        raise ValueError(f"ord must be 1, 2 or inf, not {ord!r}")
    if ord == math.inf:
        return absmax(data, n)
    values, count, _ = _first_scalars(data, n)
    return math.sqrt(dot(values, values, count)) if ord == 2 else _magnitudes(values, count).sum()


def absmax(data: Operand, n: int | None = None) -> float:
    """The greatest magnitude: NaN if there is one, and 0.0 for no data."""
    values, count, _ = _first_scalars(data, n)
    return _magnitudes(values, count).max() if count else 0.0


def count_nonzero(data: Operand, n: int | None = None) -> int:
    """How many values are not zero. A NaN counts, and -0.0 does not."""
    values, count, device = _first_scalars(data, n)
    result = new_array(1, i64, device)
    _count_nonzero(values, count, result)
    return int(result[0])


def dot(a: Operand, b: Operand, n: int | None = None) -> float:
    """Σ a[k] * b[k], by default over all of `a`. It is formed in f64 if either holds f64."""
    device = device_of(a=a, b=b)
    a, b = _scalars(a), _scalars(b)
    count = checked_count(n, a=a, b=b)
    result = new_array(1, real_type_of(a, b), device)
    _dot(a, b, count, result)
    return float(result[0])


def histogram(
    data: Operand, bins: int = 10, range: tuple[float, float] | None = None, n: int | None = None
) -> tuple[Array, HostArray]:
    """The counts in `bins` equal bins, as an i32 array, and their edges, as NumPy's float64.

    `range` is by default from the least value to the greatest. Values outside it count in the
    first or the last bin, and a NaN in the first.
    """
    values, count, device = _first_scalars(data, n)
    bins = as_integer(bins, "bins")
    if not 1 <= bins <= i32.highest:
        raise ValueError(f"bins must be from 1 to 2**31 - 1, not {bins}")
    if range is None:
        if not count:
            raise ValueError("a histogram of no data needs a range")
        first = View(values, 0, count)
        range = first.min(), first.max()
    if np.shape(range) != (2,):
        raise ValueError(f"range must be a pair, (lowest, highest), not {range!r}")
    low, high = (as_real(end, "each end of the range") for end in range)
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"a histogram needs a finite, ascending range, not ({low}, {high})")
    if high == low:
        high = low + 1
    width = (high - low) / bins
    if width == math.inf or (width and 1 / width == math.inf):
        raise ValueError(f"bins over ({low}, {high}) are too wide or too narrow for an f64")
    # An f32 holds neither every large integer, nor every distance within the range.
    largest = 2**24 if dtype_of(values).is_integer else 2.0**126
    in_f64 = dtype_of(values) is not f64 and (max(-low, high) > largest or 0 < width < 2.0**-126)
    counts = count_in_bins(values, count, bins, low, width, device, in_f64=in_f64)
    return counts, np.linspace(low, high, bins + 1)


def _first_scalars(data: Operand, n: int | None) -> tuple[Operand, int, Device]:
    device = device_of(data=data)
    values = _scalars(data)
    return values, checked_count(n, data=values), device


def _scalars(data: Operand) -> Operand:
    if width_of(data) is None:
        return data
    if isinstance(data, Array) and data.layout == "aos":
        return data._as_scalars()
    return _Components(data)


class _Components(ImplicitArray):
    """The scalars of an array that is not one run of them."""

    def __init__(self, data: Operand) -> None:
        self.base = Flattened(View(data, 0, data.size))
        super().__init__(self.base.size, dtype_of(data), home_of(data))

    @func
    def get(self, k: Any) -> Any:
        return self.base[k]


class _Distances(ImplicitArray):
    """How far each integer is from the first, in `_DISTANCE_UNIT`s. Only the difference rounds."""

    values: Any

    def __init__(self, values: Operand) -> None:
        super().__init__(values.size, f32, home_of(values))
        self.values, self.unsigned = values, UNSIGNED[dtype_of(values).bits]

    @func
    def get(self, k: Any) -> Any:
        value, first = self.values[k], self.values[0]
        distance = f32(self.unsigned(max(value, first) - min(value, first))) / _DISTANCE_UNIT
        return -distance if value < first else distance


def _means(sums: Array, count: int) -> tuple[float, float, float]:
    """The centre, and the means of the deviations from it and of their squares."""
    centre, first, second = sums.numpy().tolist()
    return centre, first / count, second / count


def _magnitudes(values: Operand, count: int) -> ImplicitArray:
    return Transform(_magnitude, View(values, 0, count), real_type_of(values))


@func
def _magnitude(x: Any) -> Any:
    return abs(to_real(x))


@func
def _store_moments(sums: Any, centre: Any, first: Any, second: Any) -> None:
    sums[0], sums[1], sums[2] = centre, first, second


@kernel
def _moments_about_sample(values: Any, n: Any, sums: Any) -> None:
    samples, centre = min(n, _SAMPLES), like(sums[0], 0)
    for k in range(samples):
        centre += to_real(values[k * (n // samples)]) / samples
    first, second = like(centre, 0), like(centre, 0)
    for k in range(n):
        deviation = to_real(values[k]) - centre
        first += deviation
        second += deviation * deviation
    _store_moments(sums, centre, first, second)


@kernel
def _moments_about(values: Any, n: Any, centre: Any, sums: Any) -> None:
    first, second = like(sums[0], 0), like(sums[0], 0)
    for k in range(n):
        deviation = to_real(values[k]) - centre.get()
        first += deviation
        second += deviation * deviation
    _store_moments(sums, centre.get(), first, second)


@kernel
def _count_nonzero(values: Any, n: Any, result: Any) -> None:
    count = i64(0)
    for k in range(n):
        count += 1 if values[k] else 0
    result[0] = count


@kernel
def _dot(a: Any, b: Any, n: Any, result: Any) -> None:
    total = like(result[0], 0)
    for k in range(n):
        total += like(result[0], a[k]) * like(result[0], b[k])
    result[0] = total
