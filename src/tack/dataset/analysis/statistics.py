"""The moments of a scalar field."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.algorithms.summation import accurate_sums
from tack.arrays.base import ImplicitArray
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, dtype_of
from tack.arrays.views import Transform
from tack.dataset.analysis.measures import cell_means
from tack.dataset.authoring.blending import difference
from tack.dataset.authoring.field_types import check_width, numeric_field, wider_real
from tack.dataset.authoring.ghosts import owned_ids
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.placement import stored
from tack.lang.creation import array, zeros
from tack.lang.elements import vec
from tack.lang.func import func
from tack.lang.internal import f64, is_float, isnan, like, u8
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Num

_BAD_WEIGHTS = "weights must be finite and not negative, and some must be positive"


@dataclass(frozen=True)
class Statistics:
    """Of `n` values whose weights add up to `weight`, which without weights is `n`.

    `sum` and the sums of central powers, `m2`, `m3` and `m4`, are weighted. `kurtosis` is not the
    excess. It and `skewness` are 0 for a constant field, as is the sample variance of one value.
    `nans` counts the values that were left out for being NaN. If all were, the sums are 0 and the
    rest is NaN.
    """

    n: int
    min: float
    max: float
    sum: float
    mean: float
    m2: float
    m3: float
    m4: float
    sample_variance: float
    population_variance: float
    sample_stddev: float
    population_stddev: float
    skewness: float
    kurtosis: float
    weight: float
    unit: Any
    nans: int = 0


class Moments(NamedTuple):
    """`means` are those of the powers 1 to 4 of the deviations from `centre`, over `scale`."""

    n: int
    low: float
    high: float
    weight: float
    centre: float
    scale: float
    means: list[float]
    unit: Any
    nans: int


def statistics(data: DataSet, field: Any, weights: Any = None) -> Statistics:
    """The range and moments of a scalar field's values, less those that are NaN.

    `weights` is a field in the same place, or for a cell field "volume": each cell's measure.
    Duplicate and hidden points or cells do not count.
    """
    return described(moments_of(data, field, weights))


def moments_of(
    data: DataSet, field: Any, weights: Any, dimension: int | None = None
) -> Moments | None:
    """None for no values. Cells of `dimension`, by default the highest, have a "volume"."""
    found = numeric_field(data, field, "statistics")
    check_width(found.values, None, "statistics")
    values, owned = stored(found.values, data.device), owned_ids(data, found.space.on)
    values = values if owned is None else take(values, owned)
    if not values.size:
        return None
    factors = None if weights is None else _weights(data, found, weights, dimension)
    factors = factors if factors is None or owned is None else take(factors, owned)
    low, nans = values.min(), 0
    if math.isnan(low):
        ids = flagged(Transform(_is_number, values, u8), data.id_dtype)
        values, nans = take(values, ids), values.size - ids.size
        factors = None if factors is None else take(factors, ids)
        if not values.size:
            return Moments(0, math.nan, math.nan, 0.0, math.nan, 0.0, [], found.unit, nans)
        low = values.min()
    n, high = values.size, values.max()
    if factors is not None:
        if not (factors.min() >= 0 and factors.max() < math.inf):
            raise ValueError(_BAD_WEIGHTS)
        if not factors.max():
            return Moments(n, low, high, 0.0, low, 0.0, [], found.unit, nans)
    each_weight = ConstantArray(1, n, device=data.device) if factors is None else factors
    powers = _Powers(data, values, each_weight, low, high)
    unit, weight_unit = powers._units

    # Powers are accurate only about a centre near the mean, which the first pass finds.
    centre, (weight, first, *_) = powers.about(low / 2 + high / 2)
    centre, (weight, *sums) = powers.about(centre + first / weight * unit)
    means = [each / weight for each in sums]
    return Moments(n, low, high, weight * weight_unit, centre, unit, means, found.unit, nans)


def combined(moments: Iterable[Moments | None]) -> Moments | None:
    """Those of the union. Each part's sums move to one centre by the binomial theorem, in order."""
    given = [each for each in moments if each is not None]
    if not given:
        return None
    if len(units := {str(x.unit) for x in given if x.unit is not None}) > 1:
        raise ValueError(f"the parts' fields differ in their unit: {' and '.join(sorted(units))}")
    parts, nans = [x for x in given if x.n] or given[:1], sum(x.nans for x in given)
    if len(parts) == 1:
        return parts[0]._replace(nans=nans)
    low, high = min(x.low for x in parts), max(x.high for x in parts)
    scale = max(high / 2 - low / 2, *(x.scale for x in parts if x.low < x.high), math.ulp(0.0))
    heavy = [part for part in parts if part.weight]
    weight, centre, means = math.fsum(part.weight for part in heavy), 0.0, [0.0] * 4
    if heavy:
        centre = heavy[0].centre
        centre += sum(x.weight / weight * (x.centre / 2 - centre / 2) for x in heavy) * 2
    for part in heavy:
        ratio = part.scale / scale if part.low < part.high else 0.0
        shift = (part.centre / 2 - centre / 2) / scale * 2 if part.centre != centre else 0.0
        own = [1.0, *(mean * ratio**power for power, mean in enumerate(part.means, 1))]
        for power in range(1, 5):
            terms = (math.comb(power, k) * own[k] * shift ** (power - k) for k in range(power + 1))
            means[power - 1] += part.weight / weight * sum(terms)
    n = sum(x.n for x in parts)
    return Moments(n, low, high, weight, centre, scale, means, parts[0].unit, nans)


def described(moments: Moments | None) -> Statistics:
    if moments is None:
        raise ValueError("statistics needs at least one value, but the field has none")
    if not moments.n:
        sums = dict.fromkeys(("sum", "m2", "m3", "m4", "weight"), 0.0)
        unknown: dict[str, Any] = dict.fromkeys(Statistics.__annotations__, math.nan)
        unknown.update(sums, n=0, unit=moments.unit, nans=moments.nans)
        return Statistics(**unknown)
    if not moments.weight:
        raise ValueError(_BAD_WEIGHTS)
    n, low, high, weight, centre, unit, (shift, second, third, fourth), *_ = moments
    spread = max(second - shift * shift, 0.0)
    skew = third - shift * (3 * second - 2 * shift * shift)
    tails = fourth - shift * (4 * third - shift * (6 * second - 3 * shift * shift))
    mean = centre + shift * unit if math.isfinite(low) and math.isfinite(high) else low + high

    variance, correction = spread * unit * unit, n / (n - 1) if n > 1 else 0.0
    return Statistics(
        n=n,
        min=low,
        max=high,
        sum=centre * weight + shift * unit * weight if math.isfinite(mean) else mean,
        mean=mean,
        m2=weight * variance,
        m3=weight * skew * unit * unit * unit,
        m4=weight * tails * unit * unit * unit * unit,
        sample_variance=variance * correction,
        population_variance=variance,
        sample_stddev=math.sqrt(spread * correction) * unit,
        population_stddev=math.sqrt(spread) * unit,
        skewness=skew / spread / math.sqrt(spread) if spread else 0.0,
        kurtosis=tails / spread / spread if spread else 0.0,
        weight=weight,
        unit=moments.unit,
        nans=moments.nans,
    )


def _weights(data: DataSet, field: Field, weights: Any, dimension: int | None) -> Array:
    if isinstance(weights, str) and weights == "volume" and weights not in data.fields:
        top = data.topology.dimension if dimension is None else dimension
        on, values = "cells", cell_means(data, data.geometry, top)[0]
        if top != data.topology.dimension:
            values = zeros(values.size, values.dtype, device=data.device)
    else:
        found = numeric_field(data, weights, "weights")
        check_width(found.values, None, "weights")
        on, values = found.space.on, stored(found.values, data.device)
    if on != field.space.on:
        raise ValueError(f"the weights are on the {on}, but the field is on the {field.space.on}")
    return values


@func
def _is_number(value: Num) -> Any:
    return not isnan(value)


class _Powers(ImplicitArray):
    """A weight times the powers 0 to 4 of a deviation. Both are in units near their greatest
    values, since f32 cannot hold the fourth power of even a pressure in pascals.
    """

    centre: Any

    def __init__(
        self, data: DataSet, values: Operand, weights: Operand, low: float, high: float
    ) -> None:
        real = f64 if dtype_of(weights) is f64 else wider_real(data, values)
        super().__init__(values.size, vec(5, real), data.device)
        self.values, self.weights, self._range = values, weights, (low, high)
        heaviest = 1.0 if isinstance(weights, ConstantArray) else weights.max()
        limit = np.finfo(real.numpy_dtype).maxexp - 2
        self._units = [
            math.ldexp(1.0, min(max(math.frexp(size)[1], -limit), limit))
            for size in (high / 2 - low / 2, heaviest)
        ]
        self.scales = array([1 / unit for unit in self._units], real, device=data.device)

    def about(self, wanted: float) -> tuple[float, list[float]]:
        """A centre of the values' own type near the one wanted, and the five sums about that."""
        type = dtype_of(self.values)
        near = min(max(wanted, self._range[0]), self._range[1])
        near = near if type.is_float else min(round(near), type.highest)
        centre = np.array([near], type.numpy_dtype)
        self.centre = array(centre, device=self.device)
        return float(centre[0]), accurate_sums(self, self.device)

    @func
    def _value(self, k: Id) -> Any:
        value, centre, scale = self.values[k], self.centre[0], self.scales[0]
        if is_float(value):
            deviation = like(scale, value) * scale - like(scale, centre) * scale
        else:
            deviation = difference(value, centre, scale) * scale
        weight, square = like(scale, self.weights[k]) * self.scales[1], deviation * deviation
        return weight * [1.0, deviation, square, square * deviation, square * square]
