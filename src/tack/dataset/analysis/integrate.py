"""Integrals over a mesh."""

import math
from collections import Counter
from typing import Any, NamedTuple

from tack.algorithms.moves import take
from tack.algorithms.summation import accurate_sums
from tack.arrays.base import ImplicitArray
from tack.arrays.operands import width_of
from tack.dataset.analysis.measures import cell_means
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.authoring.field_types import WITHIN_CELLS, field_within_cells, numeric_field
from tack.dataset.authoring.ghosts import owned_ids
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import Key
from tack.lang.creation import array
from tack.lang.func import func
from tack.lang.ndarray import Array
from tack.lang.roles import Id


class Integrals(NamedTuple):
    """A mesh's length, area or volume, and by name each field's integral and the unit of that."""

    measure: float
    measure_unit: str | None
    values: dict[Key, float | tuple[float, ...]]
    units: dict[Key, str | None]


def integrate(data: DataSet, fields: Any = None) -> Integrals:
    """Over the cells of the highest dimension, exactly for each field's interpolant.

    By default the fields are all but text, ids and those on faces and edges. One with several
    components gives a tuple. A name that is in several spaces is keyed as `data.fields` iterates
    it. Duplicate and hidden cells do not count.
    """
    chosen = selected_fields(data, fields)
    if fields is None:
        chosen = [
            (name, x) for name, x in chosen if x.space.on in WITHIN_CELLS and not x.is_discrete
        ]
    for _, field in chosen:
        field_within_cells(data, numeric_field(data, field, "integrate"), "integrate")
    dimension, owned = data.topology.dimension, owned_ids(data, "cells")

    def counted(field: Field) -> list[Array]:
        of_cells = cell_means(data, field, dimension)
        return [each if owned is None else take(each, owned) for each in of_cells]

    measure_unit = _power(data.unit, dimension)
    values: dict[Key, float | tuple[float, ...]] = {}
    units: dict[Key, str | None] = {}
    uses, measures = Counter(name for name, _ in chosen), None
    for name, field in chosen:
        key = name if uses[name] == 1 else (name, field.space)
        measures, means = counted(field)
        sums = _Products(measures, means).sums()
        values[key] = tuple(sums) if width_of(field.values) else sums[0]
        units[key] = _product_unit(field, measure_unit)
    if measures is None:
        measures, _ = counted(data.geometry)
    return Integrals(accurate_sums(measures, data.device)[0], measure_unit, values, units)


def _power(unit: Any, exponent: int) -> str | None:
    if unit is None or not exponent:
        return None
    return str(unit) if exponent == 1 else f"{_grouped(unit)}^{exponent}"


def _product_unit(field: Field, measure_unit: str | None) -> str | None:
    if field.unit is None or measure_unit is None:
        return None
    return f"{_grouped(field.unit)}*{measure_unit}"


def _grouped(unit: Any) -> str:
    return str(unit) if str(unit).isalpha() else f"({unit})"


class _Products(ImplicitArray):
    """In units near the greatest measure, or f32 could not hold those of very small cells."""

    def __init__(self, measures: Array, means: Array) -> None:
        super().__init__(means.size, means.dtype, means.device)
        self.measures, self.means = measures, means
        _, exponent = math.frexp(measures.max() if measures.size else 1)
        self._unit = 2.0 ** min(max(exponent, -126), 126)
        self.scale = array([1 / self._unit], measures.dtype, device=measures.device)

    def sums(self) -> list[float]:
        return [each * self._unit for each in accurate_sums(self, self.device)]

    @func
    def _value(self, k: Id) -> Any:
        return self.measures[k] * self.scale[0] * self.means[k]
