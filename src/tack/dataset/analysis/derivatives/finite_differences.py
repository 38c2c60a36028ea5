"""Finite differences along the axes of a structured grid."""

import functools
import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.analysis.derivatives.field_access import Samples
from tack.dataset.analysis.derivatives.separable import boxes_of
from tack.dataset.analysis.derivatives.stencils import (
    Axis,
    Lattice,
    StraightAxes,
    Weights,
    differentiate,
    unchanged,
)
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.authoring.field_types import numeric_field, wider_real, without_rows
from tack.dataset.authoring.ghosts import hidden_cells
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Values
from tack.dataset.topology import StructuredTopology
from tack.dataset.views.cells import inverse_of_axes
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.internal import HostArray, ScalarType, isfinite
from tack.lang.roles import Obj, Vec, compiled_in


def finite_differences(data: DataSet, field: Any, order: int = 2, derivative: int = 1) -> Field:
    """The first or second derivatives of a grid's point or cell field, in the same place.

    The field and the positions, which for cells are their centres, are differenced along the
    grid's axes to `order` 2, 4 or 6. At its edges the differences are one-sided, and those of
    order 2 fall to first order. Component 3i + j is the derivative of the field's component i
    along axis j, and 9i + 3j + k is that along j and k. They are zero where the grid is singular.
    """
    check_dataset(data)
    if not isinstance(topology := data.topology, StructuredTopology):
        raise TypeError(
            f"finite_differences needs a structured grid, not a {type(topology).__name__}: "
            "use gradients"
        )
    if order not in (2, 4, 6):
        raise ValueError(f"order must be 2, 4 or 6, not {order!r}")
    if derivative not in (1, 2):
        raise ValueError(f"derivative must be 1 or 2, not {derivative!r}")
    found = numeric_field(data, field, "finite_differences")
    if (on := found.space.on) not in ("points", "cells"):
        raise ValueError(f"finite_differences needs a field on the points or cells, not the {on}")
    if hidden_cells(data) is not None:
        raise NotImplementedError(
            "finite_differences cannot step over hidden cells or points: use gradients"
        )
    real, device, order = wider_real(data, found.values), data.device, int(order)
    u = Samples(without_rows(found.values, device), real)
    out = new_array(found.space.size, vec(u.WIDTH * 3 ** int(derivative), real), device)
    if not out.size:
        return Field(Values(data, on), out)
    in_space: StraightAxes | _CurvedAxes
    if boxes := boxes_of(data, on):
        axes = [_along_ticks(ticks, order, derivative) for ticks in boxes.ticks]
        in_space = StraightAxes(boxes.inverse(), real, device)
    else:
        counts = topology.point_dims if on == "points" else topology.cell_dims
        axes = [_along_indices(count, order, derivative) for count in counts if count > 1]
        positions = positions_of(data) if on == "points" else cell_centers(data).values
        in_space = _CurvedAxes(positions, len(axes), real)
    differentiate(Lattice(axes, real, device), in_space, u, out, derivative)
    return Field(Values(data, on), out)


@device_class
class _CurvedAxes:
    IS_CURVED = True
    DIMENSION = compiled_in(0)

    def __init__(self, positions: Operand, dimension: int, real: ScalarType) -> None:
        self.positions, self.DIMENSION, self.real = Samples(positions, real), dimension, real

    @func
    def inverse(self, lattice: Obj, p: Vec) -> Any:
        r, s, t = lattice.first(self.positions, p)
        inverse = inverse_of_axes(self, r, s, t)
        return isfinite(inverse[0, 0]), inverse


def _along_indices(count: int, order: int, derivative: int) -> Axis:
    bend = _weights(count, order, 2) if derivative == 2 else None
    return Axis(count, unchanged(count), _weights(count, order, 1), bend)


def _along_ticks(ticks: HostArray, order: int, derivative: int) -> Axis:
    """The chain rule takes the weights from the index to the coordinate."""
    count = len(ticks)
    axis = _along_indices(count, order, derivative)
    if count == 1:
        return axis

    def of_ticks(weights: Weights) -> Any:
        runs = weights.starts(count)[:, None] + np.arange(weights.table.shape[1])
        return (weights.table * (ticks[runs] - ticks[:, None])).sum(axis=1, keepdims=True)

    stretch = of_ticks(axis.slope)
    scale = np.divide(1, stretch, out=np.zeros_like(stretch), where=stretch != 0)
    slope = axis.slope._replace(table=axis.slope.table * scale)
    if axis.bend is None:
        return axis._replace(slope=slope)
    table, shifts = axis.bend.table.copy(), slope.starts(count) - axis.bend.starts(count)
    columns = shifts[:, None] + np.arange(slope.table.shape[1])
    table[np.arange(count)[:, None], columns] -= of_ticks(axis.bend) * slope.table
    return axis._replace(slope=slope, bend=axis.bend._replace(table=table * scale**2))


def _weights(count: int, order: int, derivative: int) -> Weights:
    """Centred where that fits, and otherwise over the samples at the end, or all that there are."""
    half, at_ends = order // 2, min(derivative + (order if order > 2 else 1), count)
    width = min(max(order + 1, at_ends), count)
    weights = Weights(np.zeros((count, width)), half)
    if width > order:
        weights.table[:, : order + 1] = _at_zero(range(-half, half + 1), derivative)
    starts = weights.starts(count)
    for i in {*range(min(half, count)), *range(max(count - half - 1, 0), count)}:
        used = order + 1 if half <= i < count - half else at_ends
        first = min(max(i - half, 0), count - used)
        weights.table[i] = 0
        row = weights.table[i, first - starts[i] :]
        row[:used] = _at_zero(range(first - i, first - i + used), derivative)
    return weights


@functools.cache
def _at_zero(places: range, derivative: int) -> tuple[float, ...]:
    """The derivative of each polynomial that is 1 at one of the places, and 0 at the others."""

    def weight(place: int) -> float:
        others = [x for x in places if x != place]
        polynomial = np.polyder(np.poly1d(others, r=True), derivative)
        return float(polynomial(0) / math.prod(place - x for x in others))

    return tuple(map(weight, places))
