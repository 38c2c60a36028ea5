"""A stable radix sort, one byte at a time from the lowest.

Each pass counts the digits in each tile of keys, scans the counts digit by digit to find where
each tile's keys go, and moves them there. Digits come from a key's distance above the least key,
which orders signed keys, and leaves out the passes that a narrow range does not need.
"""

from typing import Any

from tack.algorithms.operands import backend_for, index_type_for, new_array
from tack.algorithms.prefix_sums import prefix_sums
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand, dtype_of
from tack.frontend.intrinsics import local_array, local_array_like
from tack.ir.types import ScalarType, i32
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.backend import Backend
from tack.runtime.dispatch import Device

_BITS = constant(8)
_DIGITS = constant(1 << _BITS)

CHUNK = 65536  # Keys to an iteration, on a few fast cores.
_GPU_CHUNK = 2048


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

    tiling = _Tiling(n, backend_for(device))
    count_type = index_type_for(n)
    starts = new_array(_DIGITS * tiling.tiles, count_type, device)
    pairs = [(new_array(n, key_type, device), new_array(n, index_type, device)) for _ in shifts[:2]]
    source: tuple[Operand, Operand] = keys, CountingArray(n, dtype=index_type)
    for number, shift in enumerate(shifts):
        target, moves_keys = pairs[number % 2], keeps_keys or shift != shifts[-1]
        _count_in_chunks(tiling, source[0], extremes, shift, starts)
        prefix_sums(starts, starts, starts.size, count_type, device)
        _move_in_chunks(tiling, *source, extremes, shift, starts, *target, moves_keys)
        source = target
    return target


@device_class
class _Tiling:
    size = 0  # An object's own value is compiled in.

    def __init__(self, n: int, backend: Backend) -> None:
        self.n = n
        self.size = _GPU_CHUNK if backend.supports_workgroups else CHUNK
        self.tiles = -(-n // self.size)


@func
def _digit(key: Any, least: Any, shift: Any) -> Any:
    return i32((key - least) >> shift) & (_DIGITS - 1)


@kernel
def _find_extremes(keys: Any, n: Any, extremes: Any) -> None:
    least, greatest = keys[0], keys[0]
    for k in range(n):
        least = min(least, keys[k])
        greatest = max(greatest, keys[k])
    extremes[0], extremes[1] = least, greatest


# --- One iteration to a tile ---


@kernel
def _count_in_chunks(tiling: Any, keys: Any, extremes: Any, shift: Any, counts: Any) -> None:
    for tile in range(tiling.tiles):
        own = local_array(i32, _DIGITS)
        for digit in range(_DIGITS):
            own[digit] = 0
        least = extremes[0]
        for k in range(tile * tiling.size, min((tile + 1) * tiling.size, tiling.n)):
            own[_digit(keys[k], least, shift)] += 1
        for digit in range(_DIGITS):
            counts[digit * tiling.tiles + tile] = own[digit]


@kernel
def _move_in_chunks(
    tiling: Any,
    keys: Any,
    ids: Any,
    extremes: Any,
    shift: Any,
    starts: Any,
    new_keys: Any,
    new_ids: Any,
    moves_keys: Any,
) -> None:
    for tile in range(tiling.tiles):
        places = local_array_like(starts, _DIGITS)
        for digit in range(_DIGITS):
            places[digit] = starts[digit * tiling.tiles + tile]
        least = extremes[0]
        for k in range(tile * tiling.size, min((tile + 1) * tiling.size, tiling.n)):
            key = keys[k]
            own = _digit(key, least, shift)
            place = places[own]
            places[own] = place + 1
            new_ids[place] = ids[k]
            if moves_keys:
                new_keys[place] = key
