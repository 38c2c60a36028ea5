"""The mean, variance and range over time of each value of a field."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.exact_numbers import Real
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.placement import widest_real
from tack.dataset.temporal.field_series import FieldSeries, components_of, shaped_like
from tack.lang.func import device_class, func
from tack.lang.internal import Device, f32, f64, is_float, isnan, like, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Num, Obj, compiled_in


class RunningStatistics(FieldSeries):
    """Statistics of some `fields`, given by name, over all steps so far. Each step counts once."""

    @property
    def count(self) -> int:
        """The number of steps so far."""
        return self._count

    def update(self, data: Any) -> Any:
        """The step with `<name>_mean`, `_variance`, `_min` and `_max` for each field.

        It must be later than the last, and have the same cells. The variance is the population's.
        The next update reads these arrays, and does not change them.
        """
        return self._step(data)

    def _follow(
        self, data: DataSet, field: Field, state: Any, interval: float
    ) -> tuple[Any, dict[str, Field]]:
        values = components_of(field)
        new = _Moments(values)
        if state is None:
            _start(values, new)
        else:
            _add_step(values, Real(self._count + 1, widest_real(data.device)), state, new)
        return new, {
            "mean": shaped_like(field, new.mean.values, field.unit),
            "variance": shaped_like(field, new.variance.values, None),
            "min": shaped_like(field, new.low, field.unit),
            "max": shaped_like(field, new.high, field.unit),
        }


@device_class
class _Sums:
    """In f64. On a device without it, each is an f32 and a second one with what the first lacks."""

    IS_PAIRED = compiled_in(False)

    def __init__(self, size: int, device: Device) -> None:
        real = widest_real(device)
        self.values, self.IS_PAIRED = new_array(size, real, device), real is f32
        if self.IS_PAIRED:
            self.rests = new_array(size, real, device)

    @func
    def start(self, k: Id, x: Num) -> None:
        self.values[k] = x
        if self.IS_PAIRED:
            self.rests[k] = 0
            if not is_float(x):
                self.rests[k] = self.below(k, x)

    @func
    def below(self, k: Id, x: Num) -> Any:
        """How far sum k is below x."""
        if not self.IS_PAIRED:
            return f64(x) - self.values[k]
        if is_float(x):
            return (x - self.values[k]) - self.rests[k]
        # An integer can have more digits than an f32, and gives up its last ones separately.
        last = x & like(x, 255)
        return (f32(x - last) - self.values[k]) + (f32(last) - self.rests[k])

    @func
    def set(self, k: Id, old: Obj, rise: Num) -> None:
        if self.IS_PAIRED:
            first, second = old.values[k], old.rests[k] + rise
            total = first + second
            taken = total - first  # Knuth's way to the exact error of a sum.
            self.values[k], self.rests[k] = total, (first - (total - taken)) + (second - taken)
        else:
            self.values[k] = old.values[k] + rise


@device_class
class _Moments:
    def __init__(self, values: Array) -> None:
        size, device = values.size, values.device
        self.mean, self.variance = _Sums(size, device), _Sums(size, device)
        self.low, self.high = (new_array(size, values.dtype, device) for _ in range(2))


@kernel
def _start(values: In, new: Obj) -> None:
    for k in range(values.size):
        x = values[k]
        new.mean.start(k, x)
        new.variance.start(k, x - x)  # Zero, unless x is not finite.
        new.low[k], new.high[k] = x, x


@kernel
def _add_step(values: In, count: Obj, old: Obj, new: Obj) -> None:
    """Welford's update, which loses nothing to a mean that is large beside the spread."""
    for k in range(values.size):
        x, n = values[k], count.get()
        deviation = old.mean.below(k, x)
        rise = deviation / n
        new.mean.set(k, old.mean, rise)
        new.variance.set(k, old.variance, old.variance.below(k, deviation * (deviation - rise)) / n)
        low, high = old.low[k], old.high[k]
        if is_float(x):  # A NaN stays in the range, as it does in the mean.
            is_lost = isnan(x) | isnan(low)
            new.low[k] = select(is_lost, x + low, min(low, x))
            new.high[k] = select(is_lost, x + low, max(high, x))
        else:
            new.low[k], new.high[k] = min(low, x), max(high, x)
