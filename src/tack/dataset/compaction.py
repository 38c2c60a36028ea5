"""From a flag or a count for each entity to the layout of an output."""

from typing import Any

from tack.algorithms.operands import new_array
from tack.algorithms.prefix_sums import prefix_sums
from tack.algorithms.stats import count_nonzero
from tack.arrays.base import ImplicitArray
from tack.arrays.operands import Operand, home_of
from tack.ir.types import ScalarType, i32, i64
from tack.lang.func import device_class, func
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device


def id_type_for(*counts: int, at_least: ScalarType = i32) -> ScalarType:
    return at_least if max(counts, default=0) <= i32.highest else i64


def flagged(flags: Operand, id_dtype: ScalarType = i32, device: Device | None = None) -> Array:
    """The positions of the nonzero flags, ascending."""
    device = device or flags.device
    ones, type = _Ones(flags), id_type_for(flags.size, at_least=id_dtype)
    ids = new_array(count_nonzero(flags), type, device)
    if ids.size:
        prefix_sums(ones, _Positions(ones, ids), flags.size, type, device)
    return ids


def offsets_from(counts: Operand, id_dtype: ScalarType = i32) -> tuple[Array, int]:
    """The n + 1 offsets of segments with these lengths, and the last. They widen if they must."""
    offsets = new_array(counts.size + 1, id_dtype, counts.device)
    ends = prefix_sums(counts, offsets, counts.size, id_dtype, counts.device, close=True)
    # No tile adds 2**31 by itself, so a sum that wraps is negative at the end of some tile.
    totals = ends.numpy()
    if id_dtype is i32 and totals[1:].min() < 0:
        return offsets_from(counts, i64)
    return offsets, int(totals[-1])


class _Ones(ImplicitArray):
    """1 for each nonzero flag."""

    flags: Any

    def __init__(self, flags: Operand) -> None:
        super().__init__(flags.size, i32, home_of(flags))
        self.flags = flags

    @func
    def get(self, k: Any) -> Any:
        return self.flags[k] != 0


@device_class
class _Positions:
    """Takes the scan of the ones, and keeps only where each of them is."""

    ones: Any
    ids: Any

    def __init__(self, ones: _Ones, ids: Array) -> None:
        self.ones, self.ids = ones, ids

    @func
    def __setitem__(self, k: Any, rank: Any) -> None:
        if self.ones[k]:
            self.ids[rank] = k
