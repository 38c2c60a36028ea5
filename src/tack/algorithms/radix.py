"""A stable radix sort, one byte at a time from the lowest.

Each pass counts the digits in each tile of keys, scans the counts digit by digit to find where
each tile's keys go, and moves them there. Digits come from a key's distance above the least key,
which orders signed keys, and leaves out the passes that a narrow range does not need.

The unchecked indices are digits, and places that come from counting them.
"""

from typing import Any

from tack.algorithms.allocation import backend_for, id_type_for, new_array
from tack.algorithms.prefix_sums import LANES, prefix_sums, workgroup_prefix
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand, dtype_of
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.internal import (
    SUBGROUP_SIZE,
    Device,
    ScalarType,
    ballot,
    barrier,
    i32,
    i64,
    like,
    local_array,
    local_array_like,
    popcount,
    select,
    shared,
    shared_add,
    shared_like,
    shuffle,
    thread_id,
    u32,
    unchecked,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, InOut, Int, Obj, Out, compiled_in

_BITS = constant(8)
_DIGITS = constant(1 << _BITS)  # One for each lane of a workgroup.
_MEMBERS = constant(SUBGROUP_SIZE)
_SUBGROUPS = constant(LANES // SUBGROUP_SIZE)

_CPU_CHUNK, _GPU_CHUNK = 65536, 2048  # Keys to an iteration, without subgroups.
LONG = 2**18  # Fewer keys than this need small tiles to occupy a GPU.
_LANE_BYTES = 64


def radix_sort(
    keys: Operand, n: int, index_type: ScalarType, device: Device, *, keeps_keys: bool
) -> tuple[Array, Array]:
    """The first `n` keys in order, which are unset unless kept, and where each came from."""
    key_type = dtype_of(keys)
    if not n:
        return new_array(0, key_type, device), new_array(0, index_type, device)
    extremes = new_array(2, key_type, device)
    _find_extremes(keys, n, extremes)
    least, greatest = extremes.numpy().tolist()
    shifts = range(0, max((greatest - least).bit_length(), 1), _BITS)

    backend = backend_for(device)
    if backend.supports_subgroups and backend.supports_shared_atomics:
        # A tile's keys and indices have to fit in shared memory.
        per_lane = 2 if n < LONG else _LANE_BYTES // max(key_type.itemsize, index_type.itemsize)
        tiling = _Tiling(n, per_lane * LANES)
        count, move = _count_in_workgroups, _move_in_workgroups
    else:
        tiling = _Tiling(n, _GPU_CHUNK if backend.target.is_gpu else _CPU_CHUNK)
        count, move = _count_in_chunks, _move_in_chunks
    count_type = id_type_for(n)
    starts = new_array(_DIGITS * tiling.tiles, count_type, device)
    # The passes write to two pairs of arrays in turn. A single pass needs only one.
    pairs = [(new_array(n, key_type, device), new_array(n, index_type, device)) for _ in shifts[:2]]
    source: tuple[Operand, Operand] = keys, CountingArray(n, dtype=index_type)
    for number, shift in enumerate(shifts):
        target, moves_keys = pairs[number % 2], keeps_keys or shift != shifts[-1]
        count(tiling, source[0], extremes, shift, starts)
        prefix_sums(starts, starts, starts.size, count_type, device)
        move(tiling, *source, extremes, shift, starts, *target, moves_keys)
        source = target
    return target


@device_class
class _Tiling:
    size = compiled_in(0)

    def __init__(self, n: int, size: int) -> None:
        self.n, self.size, self.tiles = n, size, -(-n // size)

    @func
    def extent(self, tile: Id) -> Any:
        """Where a tile starts, and how many keys it has."""
        return tile * self.size, i32(min(self.n - tile * self.size, self.size))


@func
def _digit(key: Int, least: Int, shift: Int) -> Any:
    return i32((key - least) >> shift) & (_DIGITS - 1)


@kernel
def _find_extremes(keys: In, n: Int, extremes: Out) -> None:
    least, greatest = keys[0], keys[0]
    for k in range(n):
        least = min(least, keys[k])
        greatest = max(greatest, keys[k])
    extremes[0], extremes[1] = least, greatest


# --- One iteration to a tile ---


@kernel
def _count_in_chunks(tiling: Obj, keys: In, extremes: In, shift: Int, counts: Out) -> None:
    for tile in range(tiling.tiles):
        own = local_array(i32, _DIGITS)
        for digit in range(_DIGITS):
            own[digit] = 0
        least = extremes[0]
        start, size = tiling.extent(tile)
        for k in range(start, start + size):
            own[_digit(keys[k], least, shift)] += 1
        for digit in range(_DIGITS):
            counts[digit * tiling.tiles + tile] = own[digit]


@kernel
def _move_in_chunks(
    tiling: Obj,
    keys: In,
    ids: In,
    extremes: In,
    shift: Int,
    starts: In,
    new_keys: Out,
    new_ids: Out,
    moves_keys: Flag,
) -> None:
    for tile in range(tiling.tiles):
        places = local_array_like(starts, _DIGITS)
        for digit in range(_DIGITS):
            places[digit] = starts[digit * tiling.tiles + tile]
        least = extremes[0]
        start, size = tiling.extent(tile)
        for k in range(start, start + size):
            key = keys[k]
            own = _digit(key, least, shift)
            place = places[own]
            places[own] = place + 1
            unchecked(new_ids)[place] = ids[k]
            if moves_keys:
                unchecked(new_keys)[place] = key


# --- One workgroup to a tile ---


@kernel
def _count_in_workgroups(tiling: Obj, keys: In, extremes: In, shift: Int, counts: Out) -> None:
    for i in range(LANES * i64(tiling.tiles)):
        own = shared(i32, _DIGITS)
        digits = local_array(i32, tiling.size // LANES)
        tile, lane, least = i // LANES, thread_id(), extremes[0]
        start, size = tiling.extent(tile)
        own[lane] = 0
        for k in range(len(digits)):
            digits[k] = _digit(keys[start + min(i32(k) * LANES + lane, size - 1)], least, shift)
        barrier()
        for k in range(len(digits)):
            if i32(k) * LANES + lane < size:
                shared_add(unchecked(own), digits[k], 1)
        barrier()
        counts[lane * i64(tiling.tiles) + tile] = own[lane]


@func
def _rank(digit: Id, counts: InOut, row: Id) -> Any:
    """Count the subgroup's digits in its row. Gives how many of this one came earlier."""
    peers = ~u32(0)
    for bit in range(_BITS):
        is_set = digit & (1 << bit) != 0
        votes = ballot(is_set)
        peers &= select(is_set, votes, ~votes)
    earlier = popcount(peers & ((u32(1) << thread_id() % _MEMBERS) - u32(1)))
    before = shared_add(counts, row + digit, popcount(peers)) if earlier == 0 else 0
    return shuffle(before, popcount(~peers & (peers - u32(1)))) + earlier


@func
def _counts_to_starts(counts: InOut) -> Any:
    """Order the tile by digit, then by subgroup. Gives where this lane's digit starts."""
    digit, total = thread_id(), 0
    for subgroup in range(_SUBGROUPS):
        total += counts[subgroup * _DIGITS + digit]
    first = workgroup_prefix(0, total, counts)
    start = first
    for subgroup in range(_SUBGROUPS):
        count = counts[subgroup * _DIGITS + digit]
        counts[subgroup * _DIGITS + digit] = start
        start += count
    return first


@kernel
def _move_in_workgroups(
    tiling: Obj,
    keys: In,
    ids: In,
    extremes: In,
    shift: Int,
    starts: In,
    new_keys: Out,
    new_ids: Out,
    moves_keys: Flag,
) -> None:
    """The tile is sorted in shared memory first, so that neighbours store to neighbours."""
    for i in range(LANES * i64(tiling.tiles)):
        counts = shared(i32, _SUBGROUPS * _DIGITS)
        distances = shared_like(starts, _DIGITS)  # From a place in the tile to that in the result.
        sorted_keys = shared_like(new_keys, tiling.size)
        sorted_ids = shared_like(new_ids, tiling.size)
        own = local_array_like(new_keys, tiling.size // LANES)
        ranks = local_array(i32, len(own))
        tile, lane, least = i // LANES, thread_id(), extremes[0]
        start, size = tiling.extent(tile)
        destination = starts[lane * i64(tiling.tiles) + tile]

        # A subgroup takes a stretch of the tile, 32 keys at a time. Padding sorts last.
        first = lane // _MEMBERS * _MEMBERS * len(own) + lane % _MEMBERS
        row = lane // _MEMBERS * _DIGITS
        padding = least + (like(least, _DIGITS - 1) << shift)
        for k in range(len(own)):
            position = first + i32(k) * _MEMBERS
            own[k] = select(position < size, keys[start + min(position, size - 1)], padding)
        for subgroup in range(_SUBGROUPS):
            counts[subgroup * _DIGITS + lane] = 0
        barrier()
        for k in range(len(own)):
            ranks[k] = _rank(_digit(own[k], least, shift), counts, row)
        barrier()
        distances[lane] = destination - _counts_to_starts(counts)
        barrier()

        for k in range(len(own)):
            place = counts[row + _digit(own[k], least, shift)] + ranks[k]
            unchecked(sorted_keys)[place] = own[k]
            unchecked(sorted_ids)[place] = ids[start + min(first + i32(k) * _MEMBERS, size - 1)]
        barrier()
        for k in range(len(own)):
            place = i32(k) * LANES + lane
            key = sorted_keys[place]
            target = distances[_digit(key, least, shift)] + place
            if place < size:
                unchecked(new_ids)[target] = sorted_ids[place]
                if moves_keys:
                    unchecked(new_keys)[target] = key
