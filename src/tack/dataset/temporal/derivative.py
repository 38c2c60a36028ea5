"""How fast fields change."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.exact_numbers import Real
from tack.dataset.authoring.blending import difference
from tack.dataset.authoring.field_types import real_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.temporal.field_series import FieldSeries, components_of, shaped_like
from tack.lang.internal import is_float
from tack.lang.kernel import kernel
from tack.lang.roles import In, Obj, Out


class TimeDerivative(FieldSeries):
    """The backward differences in time of some `fields`, given by name.

    Without `copy`, a step's arrays must keep their values until the next `update` has returned.
    """

    def __init__(self, fields: Any, copy: bool = True) -> None:
        super().__init__(fields)
        self._copies = bool(copy)

    def update(self, data: Any) -> Any:
        """The step with `<name>_dt` for each field, or None if it is the first.

        It must be later than the last, and have the same cells.
        """
        result = self._step(data)
        return result if self._count > 1 else None

    def _follow(
        self, data: DataSet, field: Field, state: Any, interval: float
    ) -> tuple[Any, dict[str, Field]]:
        values, made = components_of(field), {}
        if state is not None:
            real = real_of(data, values)
            rates = new_array(values.size, real, data.device)
            _differences(values, state, Real(interval, real), rates)
            made["dt"] = shaped_like(field, rates, None)
        return values.copy() if self._copies else values, made


@kernel
def _differences(now: In, before: In, interval: Obj, rates: Out) -> None:
    for k in range(rates.size):
        a, b, span = now[k], before[k], interval.get()
        rates[k] = (a - b if is_float(a) else difference(a, b, span)) / span
