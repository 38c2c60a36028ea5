"""The moments of a scalar field."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, dtype_of
from tack.dataset.algorithms.field_types import check_width, wider_real
from tack.dataset.algorithms.measures import cell_means
from tack.dataset.algorithms.summation import accurate_sums
from tack.dataset.arguments import field_of
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.placement import stored
from tack.frontend.library.primitives import is_float, like
from tack.ir.types import f64, u64
from tack.lang.creation import array
from tack.lang.elements import vec
from tack.lang.func import func


@dataclass(frozen=True)
class Statistics:
    """Of `n` values whose weights add up to `weight`, which without weights is `n`.

    `sum` and the sums of central powers, `m2`, `m3` and `m4`, are weighted. `kurtosis` is not the
    excess. It and `skewness` are 0 for a constant field, as is the sample variance of one value.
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


def statistics(data: DataSet, field: Any, weights: Any = None) -> Statistics:
    """The range and moments of a scalar field's values. A NaN among them makes all of those NaN.

    `weights` is a field in the same place, or for a cell field "volume": each cell's measure.
    """
    found = field_of(data, field)
    check_width(found.values, None, "statistics")
    if not (n := found.values.size):
        raise ValueError("statistics needs at least one value, but the field has none")
    values = stored(found.values, data.device)
    low, high = values.min(), values.max()
    powers = _Powers(data, values, _weights(data, found, weights), low, high)
    unit, weight_unit = powers._units

    # Powers are accurate only about a centre near the mean, which the first pass finds.
    centre, (weight, first, *_) = powers.about(low / 2 + high / 2)
    centre, (weight, *sums) = powers.about(centre + first / weight * unit)
    shift, second, third, fourth = (each / weight for each in sums)
    spread = max(second - shift * shift, 0.0)
    skew = third - shift * (3 * second - 2 * shift * shift)
    tails = fourth - shift * (4 * third - shift * (6 * second - 3 * shift * shift))
    mean = centre + shift * unit if math.isfinite(low) and math.isfinite(high) else low + high

    weight *= weight_unit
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
        unit=found.unit,
    )


def _weights(data: DataSet, field: Field, weights: Any) -> Operand:
    if weights is None:
        return ConstantArray(1, field.values.size, device=data.device)
    if isinstance(weights, str) and weights == "volume" and weights not in data.fields:
        on, values = "cells", cell_means(data, data.geometry, data.topology.dimension)[0]
    else:
        found = field_of(data, weights)
        check_width(found.values, None, "weights")
        on, values = found.space.on, stored(found.values, data.device)
    if on != field.space.on:
        raise ValueError(f"the weights are on the {on}, but the field is on the {field.space.on}")
    if not (values.min() >= 0 and 0 < values.max() < math.inf):
        raise ValueError("weights must be finite and not negative, and some must be positive")
    return values


class _Powers(ImplicitArray):
    """A weight times the powers 0 to 4 of a deviation. Both are in units near their greatest
    values, since f32 cannot hold the fourth power of even a pressure in pascals.
    """

    centre: Any
    values: Any
    weights: Any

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
    def get(self, k: Any) -> Any:
        value, centre, scale = self.values[k], self.centre[0], self.scales[0]
        if is_float(value):
            deviation = like(scale, value) * scale - like(scale, centre) * scale
        else:  # Integers would lose digits as floats, and their difference may not fit their type.
            distance = like(scale, u64(max(value, centre)) - u64(min(value, centre))) * scale
            deviation = distance if value >= centre else -distance
        weight, square = like(scale, self.weights[k]) * self.scales[1], deviation * deviation
        return weight * [1.0, deviation, square, square * deviation, square * square]
