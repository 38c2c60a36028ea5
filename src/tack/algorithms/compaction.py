"""From a flag or a count for each entity to the layout of an output."""

from typing import Any

from tack.algorithms.allocation import backend_for, id_type_for, new_array
from tack.algorithms.prefix_sums import prefix_sums
from tack.algorithms.spans import Spans
from tack.arrays.operands import Operand, flat
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import Device, ScalarType, f32, i32, i64, to_bits, unchecked
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Int, Out

_BLOCK = constant(1024)  # The flags that one iteration takes, where there are no workgroups.


def flagged(flags: Operand, id_dtype: ScalarType = i32, device: Device | None = None) -> Array:
    """The positions of the nonzero flags, ascending."""
    flags, device = flat(flags), device or flags.device
    type = id_type_for(flags.size, at_least=id_dtype)
    if flags.size and backend_for(device).prefers_workgroups:
        spans = Spans(flags, device, are_flags=True)
        ids = new_array(spans.total, type, device)
        if spans.total:
            spans.list_flagged(ids)
        return ids
    counts = new_array(-(-flags.size // _BLOCK), i32, device)
    _count_blocks(flags, counts)
    starts, total = offsets_from(counts, type)
    ids = new_array(total, type, device)
    _list_blocks(flags, starts, ids)
    return ids


def offsets_from(counts: Operand, id_dtype: ScalarType = i32) -> tuple[Array, int]:
    """The n + 1 offsets of segments with these lengths, and the last. They widen if they must."""
    size, device = counts.size, counts.device
    if size and backend_for(device).prefers_workgroups:
        spans = Spans(counts, device, are_flags=False)
        offsets = new_array(size + 1, id_type_for(spans.total, at_least=id_dtype), device)
        spans.write_offsets(offsets)
        return offsets, spans.total
    offsets = new_array(size + 1, id_dtype, device)
    ends = prefix_sums(counts, offsets, size, id_dtype, device, close=True)
    # No tile adds 2**31 by itself, so a sum that wraps is negative at the end of some tile.
    totals = ends.numpy()
    if id_dtype is i32 and totals[1:].min() < 0:
        return offsets_from(counts, i64)
    return offsets, int(totals[-1])


@kernel
def _count_blocks(flags: In, counts: Out) -> None:
    for b in range(counts.size):
        count = 0
        for k in range(i32(min(_BLOCK, flags.size - b * _BLOCK))):
            count += flags[b * _BLOCK + k] != 0
        counts[b] = count


@kernel
def _list_blocks(flags: In, starts: In, ids: Out) -> None:
    """A block stops at its last flag, which `starts` counted, and so stays within both arrays."""
    for b in range(starts.size - 1):
        rank, end = starts[b], starts[b + 1]
        for k in range(_BLOCK):
            if rank == end:
                break
            # Each position is written, and stays if flagged: there is no branch to guess.
            unchecked(ids)[rank] = b * _BLOCK + k
            rank += unchecked(flags)[b * _BLOCK + k] != 0


@kernel
def measure_segments(offsets: In, lengths: Out) -> None:
    for k in range(lengths.size):
        lengths[k] = offsets[k + 1] - offsets[k]


@func
def lowest_bit(bits: Int) -> Any:
    """The position of the lowest set bit, which is the exponent of that bit as a float."""
    return ((to_bits(f32(i32(bits & -bits))) >> 23) - 127) & 31
