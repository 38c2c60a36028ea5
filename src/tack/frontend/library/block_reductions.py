"""Reductions over a workgroup, in one fixed order, so that every device gives the same bits."""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import barrier, shared, thread_id
from tack.frontend.primitives import from_bits, to_bits, uniform
from tack.frontend.source.definition import DeviceFunction
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import f32

_LANES = constant(WORKGROUP_SIZE)
_SIDE = constant(math.isqrt(WORKGROUP_SIZE))


def _over_workgroup(combine: DeviceFunction) -> DeviceFunction:
    @DeviceFunction
    def block_reduction(value: Any) -> Any:
        """Lay the values out as a square; reduce its columns, then the row of their results."""
        values = shared(f32, _LANES)
        columns = shared(f32, _SIDE)
        lane = thread_id()
        values[lane] = value
        barrier()
        if lane < _SIDE:
            column = values[lane]
            for row in range(1, _SIDE):
                column = combine(column, values[row * _SIDE + lane])
            columns[lane] = column
        # In a loop, the next round's first barrier keeps `columns` whole until all have read it.
        barrier()
        total = columns[0]
        for k in range(1, _SIDE):
            total = combine(total, columns[k])
        return uniform(total)

    return block_reduction


@DeviceFunction
def _add(a: Any, b: Any) -> Any:
    return a + b


@DeviceFunction
def _minimum(a: Any, b: Any) -> Any:
    """A NaN wins, and -0.0 is below 0.0."""
    if a == b:
        return from_bits(to_bits(a) | to_bits(b))
    return a if a < b or a != a else b


@DeviceFunction
def _maximum(a: Any, b: Any) -> Any:
    return -_minimum(-a, -b)


block_sum = _over_workgroup(_add)
block_min = _over_workgroup(_minimum)
block_max = _over_workgroup(_maximum)
