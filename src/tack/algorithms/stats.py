"""Statistics of the first `n` scalars of an array, where each component of a vector is one.

Floats add pairwise in their own precision, and integers exactly. None stores a value per element.
"""

import itertools
import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import backend_for, new_array, scratch_on
from tack.algorithms.binning import count_in_bins
from tack.algorithms.validation import checked_count, device_of
from tack.arrays.base import Flattened, ImplicitArray
from tack.arrays.exact_numbers import Real
from tack.arrays.operands import Operand, dtype_of, flat, home_of, width_of
from tack.arrays.parameters import as_integer, as_real
from tack.arrays.views import Transform, View
from tack.lang.constant import constant
from tack.lang.elements import vec2
from tack.lang.func import device_class, func
from tack.lang.internal import (
    UNSIGNED,
    Device,
    HostArray,
    ScalarType,
    f32,
    f64,
    i32,
    i64,
    like,
    u32,
    u64,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.reductions import float_sum, high_half, integer_sum, low_half
from tack.lang.roles import Id, In, InOut, Int, Num, Obj, Out
from tack.surface import showing

__all__ = ["absmax", "count_nonzero", "dot", "histogram", "norm", "std", "var"]
__dir__ = showing(__all__)

_SAMPLES = constant(256)


def var(data: Operand, n: int | None = None) -> float:
    """The population variance, Σ(x - mean)² / n. It is NaN for no data."""
    values, count, device = _first_scalars(data, n)
    if not count:
        return math.nan
    type = dtype_of(values)
    if type.is_integer:
        total = integer_sum(values, count, type.bits, scratch_on(device))
        return (count * _integer_dot(values, values, count, device) - total * total) / count**2
    # Squares about any centre give the variance, but accurately only if it is near the mean.
    # A sample's mean nearly always is, which saves a pass. If not, the first pass has found it.
    centre = new_array(1, type, device)
    _mean_of_sample(values, count, centre)
    bias, mean_square = _moments(values, count, centre)
    if not 2 * bias * bias <= mean_square < math.inf:
        _shift(centre, Real(bias, type))
        bias, mean_square = _moments(values, count, centre)
    return max(mean_square - bias * bias, 0.0)


def std(data: Operand, n: int | None = None) -> float:
    """The population standard deviation. It is NaN for no data."""
    return math.sqrt(var(data, n))


def norm(data: Operand, ord: float = 2, n: int | None = None) -> float:
    """Σ|x| for `ord` 1, the Euclidean length for 2, and max |x| for infinity; 0.0 for no data."""
    if ord not in (1, 2, math.inf):
        raise ValueError(f"ord must be 1, 2 or inf, not {ord!r}")
    if ord == math.inf:
        return float(absmax(data, n))
    values, count, _ = _first_scalars(data, n)
    if ord == 1:
        return float(_magnitudes(values, count).sum())
    return math.sqrt(dot(values, values, count))


def absmax(data: Operand, n: int | None = None) -> float:
    """The greatest magnitude: an `int` for integers, NaN if there is one, and 0 for no data."""
    values, count, _ = _first_scalars(data, n)
    if not count:
        return 0.0 if dtype_of(values).is_float else 0
    return _magnitudes(values, count).max()


def count_nonzero(data: Operand, n: int | None = None) -> int:
    """How many values are not zero. A NaN counts, and -0.0 does not."""
    values, count, device = _first_scalars(data, n)
    result = new_array(1, i64, device)
    _count_nonzero(values, count, result)
    return int(result[0])


def dot(a: Operand, b: Operand, n: int | None = None) -> float:
    """Σ a[k] * b[k], by default over all of `a`. For integers it is an exact `int`."""
    device = device_of(a=a, b=b)
    a, b = _scalars(a), _scalars(b)
    count = checked_count(n, a=a, b=b)
    types = {dtype_of(a), dtype_of(b)}
    if not any(type.is_float for type in types):
        return _integer_dot(a, b, count, device)
    # An f32 would round the larger integers.
    is_wide = f64 in types or (types != {f32} and backend_for(device).supports_f64)
    type = f64 if is_wide else f32
    return float(float_sum(_Products(a, b, type), count, type, scratch_on(device)))


def _integer_dot(a: Operand, b: Operand, count: int, device: Device) -> int:
    exact = 0
    for (ours, our_shift), (theirs, their_shift) in itertools.product(_halves(a), _halves(b)):
        first, second = dtype_of(ours), dtype_of(theirs)
        products = _Products(ours, theirs, i64 if first.is_signed or second.is_signed else u64)
        part = integer_sum(products, count, first.bits + second.bits, scratch_on(device))
        exact += part << (our_shift + their_shift)
    return exact


def histogram(
    data: Operand, bins: int = 10, range: tuple[float, float] | None = None, n: int | None = None
) -> tuple[Array, HostArray]:
    """The counts in `bins` equal bins, and their edges, as NumPy's float64.

    Bin b counts the values with `edges[b] <= x < edges[b + 1]`. `range` is by default from the
    least value to the greatest. Values outside it count in the first or the last bin, and a NaN in
    the first. The counts are i32, or i64 if `n` needs that.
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
        high = low + max(1, 2 * bins * math.ulp(low))  # Far from zero, 1 would be rounded away.
    width = (high - low) / bins
    if width == math.inf or (width and 1 / width == math.inf):
        raise ValueError(f"bins over ({low}, {high}) are too wide or too narrow for an f64")
    return count_in_bins(values, count, bins, low, high, device)


def _first_scalars(data: Operand, n: int | None) -> tuple[Operand, int, Device]:
    device = device_of(data=data)
    values = _scalars(data)
    return values, checked_count(n, data=values), device


def _scalars(data: Operand) -> Operand:
    """As kernels load them."""
    if (type := dtype_of(data)).is_complex:
        raise TypeError(f"the data must be real numbers, not {type!r}")
    values = _stored_scalars(data)
    return Transform(_loaded, values, type.loaded) if type.is_storage_only else values


@func
def _loaded(x: Num) -> Any:
    return x


def _stored_scalars(data: Operand) -> Operand:
    if width_of(data) is None:
        return flat(data)
    if isinstance(data, Array) and data.layout == "aos":
        return data._dense()._as_scalars()
    return _Components(data)


class _Components(ImplicitArray):
    """The scalars of an array that is not one run of them."""

    def __init__(self, data: Operand) -> None:
        self.base = Flattened(View(data, 0, data.size))
        super().__init__(self.base.size, dtype_of(data), home_of(data))

    @func
    def _value(self, k: Id) -> Any:
        return self.base[k]


@device_class
class _Products:
    def __init__(self, a: Operand, b: Operand, type: ScalarType) -> None:
        self.a, self.b, self.type = a, b, type

    @func
    def __getitem__(self, k: Id) -> Any:
        return self.type(self.a[k]) * self.type(self.b[k])


@device_class
class _Deviations:
    """Each value's deviation from a centre, and the square of that."""

    def __init__(self, values: Operand, centre: Array) -> None:
        self.values, self.centre = values, centre

    @func
    def __getitem__(self, k: Id) -> Any:
        centre = self.centre[0]
        deviation = like(centre, self.values[k]) - centre
        return [deviation, deviation * deviation]


def _moments(values: Operand, count: int, centre: Array) -> tuple[float, float]:
    """The means of the deviations from the centre, and of their squares."""
    pair, scratch = vec2(centre.dtype), scratch_on(centre.device)
    first, second = float_sum(_Deviations(values, centre), count, pair, scratch)
    return first / count, second / count


def _halves(integers: Operand) -> list[tuple[Operand, int]]:
    """Arrays of at most 32 bits, whose products cannot wrap, and how far left each belongs."""
    type = dtype_of(integers)
    if type.bits <= 32:
        return [(integers, 0)]
    high = Transform(high_half, integers, i32 if type.is_signed else u32)
    return [(high, 32), (Transform(low_half, integers, u32), 0)]


def _magnitudes(values: Operand, count: int) -> ImplicitArray:
    """Those of integers are unsigned, since the lowest integer has none in its own type."""
    type = dtype_of(values)
    return Transform(
        _magnitude, View(values, 0, count), type if type.is_float else UNSIGNED[type.bits]
    )


@func
def _magnitude(x: Num) -> Any:
    return abs(x)


@kernel
def _mean_of_sample(values: In, n: Int, centre: Out) -> None:
    samples, mean = min(n, _SAMPLES), like(centre[0], 0)
    for k in range(samples):
        mean += like(centre[0], values[k * (n // samples)]) / samples
    centre[0] = mean


@kernel
def _shift(centre: InOut, distance: Obj) -> None:
    for k in range(centre.size):
        centre[k] += distance.get()


@kernel
def _count_nonzero(values: In, n: Int, result: Out) -> None:
    count = i64(0)
    for k in range(n):
        count += 1 if values[k] else 0
    result[0] = count
