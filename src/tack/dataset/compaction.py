"""From a flag or a count for each entity to the layout of an output."""

from typing import Any

from tack.algorithms.operands import backend_for, new_array
from tack.algorithms.prefix_sums import prefix_sums
from tack.arrays.operands import Operand
from tack.ir.types import ScalarType, i32, i64
from tack.lang.func import device_class
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device


def id_type_for(*counts: int, at_least: ScalarType = i32) -> ScalarType:
    return at_least if max(counts, default=0) <= i32.highest else i64


def flagged(flags: Operand, id_dtype: ScalarType = i32, device: Device | None = None) -> Array:
    """The positions of the nonzero flags, ascending."""
    device = device or flags.device
    blocks = _Blocks(flags, device)
    counts = new_array(-(-flags.size // blocks.LENGTH), i32, device)
    blocks.count(counts)
    starts, total = offsets_from(counts, id_type_for(flags.size, at_least=id_dtype))
    ids = new_array(total, starts.dtype, device)
    blocks.list(starts, ids)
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


@device_class
class _Blocks:
    """Flags, of which each iteration takes a block."""

    LENGTH = 1024

    flags: Any

    def __init__(self, flags: Operand, device: Device) -> None:
        self.flags = flags
        if backend_for(device).supports_workgroups:
            self.LENGTH = 16  # Neighbouring threads must read neighbouring memory.

    @kernel
    def count(self, counts: Any) -> None:
        for b in range(counts.size):
            count = 0
            for k in range(i32(min(self.LENGTH, self.flags.size - b * self.LENGTH))):
                count += self.flags[b * self.LENGTH + k] != 0
            counts[b] = count

    @kernel
    def list(self, starts: Any, ids: Any) -> None:
        for b in range(starts.size - 1):
            rank, end = starts[b], starts[b + 1]
            for k in range(self.LENGTH):
                if rank == end:
                    break
                # Each position is written, and stays if flagged: there is no branch to guess.
                ids[rank] = b * self.LENGTH + k
                rank += self.flags[b * self.LENGTH + k] != 0
