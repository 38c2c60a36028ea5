"""Sorting, permuting, and working on runs of equal keys."""

import math
from typing import Any, overload

from tack.algorithms.allocation import detached, id_type_for, new_array
from tack.algorithms.compaction import measure_segments
from tack.algorithms.moves import put, take
from tack.algorithms.prefix_sums import prefix_sums
from tack.algorithms.radix import radix_sort
from tack.algorithms.segments import check_operation, segment_reduce
from tack.algorithms.stats import count_nonzero
from tack.algorithms.validation import (
    check_storable,
    checked_count,
    device_of,
    scalar_type_of,
    unless_none,
)
from tack.arrays.base import ImplicitArray
from tack.arrays.id_checks import bad_id_error, check_ids
from tack.arrays.operands import Operand, element_of, flat, home_of
from tack.arrays.parameters import as_scalar_type
from tack.lang.func import device_class, func
from tack.lang.internal import (
    ARRAY_TYPES,
    SCALAR_TYPES,
    Device,
    f64,
    i32,
    i64,
    intrinsics,
    is_float,
    is_scalar,
    like,
    select,
    to_bits,
    u32,
    u64,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Out
from tack.surface import showing

__all__ = ["argsort", "gather", "reduce_by_key", "scatter", "sort_by_key", "unique"]
__dir__ = showing(__all__)

_KEY_TYPES = tuple(type for type in ARRAY_TYPES if not type.is_complex)
_RADIX_TYPES = (i32, u32, i64, u64)
_INTEGERS = tuple(type for type in SCALAR_TYPES if type.is_integer)


def argsort(keys: Operand, n: int | None = None, index_dtype: Any = None) -> Array:
    """The indices that put the first `n` keys in ascending order, with equal keys as they were.

    Keys are integers or floats, with NaN last. The result is i32, or i64 if `index_dtype` or `n`
    needs that.
    """
    device = device_of(keys=keys)
    scalar_type_of(keys, "keys", _KEY_TYPES)
    count = checked_count(n, keys=keys)
    index_type = id_type_for(count) if index_dtype is None else as_scalar_type(index_dtype)
    if index_type not in (i32, i64):
        raise TypeError(f"index_dtype must be i32 or i64, not {index_type!r}")
    if not index_type.holds(count):
        raise ValueError(f"{index_type!r} cannot index {count:,} keys")
    return radix_sort(_as_integers(keys), count, index_type, device, keeps_keys=False)[1]


@overload
def sort_by_key(keys: Operand, values: None = None, n: int | None = None) -> tuple[Array, None]: ...
@overload
def sort_by_key(keys: Operand, values: Operand, n: int | None = None) -> tuple[Array, Array]: ...
def sort_by_key(
    keys: Operand, values: Operand | None = None, n: int | None = None
) -> tuple[Array, Array | None]:
    """New arrays of the first `n` keys and their values, in the order that `argsort` gives."""
    operands = {"keys": keys, **unless_none(values=values)}
    device = device_of(**operands)
    scalar_type_of(keys, "keys", _KEY_TYPES)
    count = checked_count(n, **operands)
    are_own = element_of(keys) in _RADIX_TYPES
    integers, index_type = _as_integers(keys), id_type_for(count)
    ordered, origins = radix_sort(integers, count, index_type, device, keeps_keys=are_own)
    ordered = ordered if are_own else take(keys, origins)
    return ordered, None if values is None else take(values, origins)


def gather(src: Operand, indices: Operand, n: int | None = None) -> Array:
    """A new array of `src[indices[k]]`, for k below `n`."""
    device = device_of(src=src, indices=indices)
    scalar_type_of(indices, "indices", _INTEGERS)
    count = checked_count(n, indices=indices)
    result, indices = new_array(count, element_of(src), device), flat(indices)
    if (k := _gather(flat(src), indices, result)) < count:
        raise bad_id_error(indices, k, "indices", src, "src")
    return result


def scatter(values: Operand, indices: Operand, out: Operand) -> None:
    """Set `out[indices[k]] = values[k]` for every index. Repeated indices race."""
    device = device_of(values=values, indices=indices, out=out)
    scalar_type_of(indices, "indices", _INTEGERS)
    check_storable(values, out, "out")
    count = checked_count(None, indices=indices, values=values)
    indices = detached(indices, out, device)
    check_ids(indices, count, "indices", out, "out")
    put(detached(values, out, device, count), indices, out)


def unique(sorted_keys: Operand, n: int | None = None) -> tuple[Array, Array]:
    """The first key of each run of equal keys, and the lengths of the runs."""
    device = device_of(sorted_keys=sorted_keys)
    offsets = run_offsets(sorted_keys, checked_count(n, sorted_keys=sorted_keys), device)
    lengths = new_array(offsets.size - 1, offsets.dtype, device)
    measure_segments(offsets, lengths)
    return take(sorted_keys, offsets, lengths.size), lengths


def reduce_by_key(
    sorted_keys: Operand, values: Operand, n: int | None = None, op: str = "sum"
) -> tuple[Array, Array]:
    """The first key of each run of equal keys, and the "sum", "min" or "max" of the run's values.

    Floats add as in `segment_reduce`, and integers wrap at their own width.
    """
    device = device_of(sorted_keys=sorted_keys, values=values)
    check_operation(op, ("sum", "min", "max"))
    count = checked_count(n, sorted_keys=sorted_keys, values=values)
    offsets = run_offsets(sorted_keys, count, device)
    reduced = new_array(offsets.size - 1, element_of(values), device)
    segment_reduce(values, offsets, op, reduced)
    return take(sorted_keys, offsets, reduced.size), reduced


def run_offsets(keys: Operand, n: int, device: Device) -> Array:
    """Where each run starts, and then `n`."""
    heads, type = _Heads(flat(keys), n), id_type_for(n)
    offsets = new_array(count_nonzero(heads) + 1, type, device)
    prefix_sums(heads, _RunNumbers(heads, offsets), n, type, device, close=True)
    return offsets


def _as_integers(keys: Operand) -> Operand:
    return flat(keys) if element_of(keys) in _RADIX_TYPES else _Ranks(flat(keys))


class _Ranks(ImplicitArray):
    """Integers in the order of the keys. The two zeros share one, and all NaNs the highest."""

    def __init__(self, keys: Operand) -> None:
        super().__init__(keys.size, i64 if element_of(keys) is f64 else i32, home_of(keys))
        self.keys = keys

    @func
    def _value(self, k: Id) -> Any:
        key = self.keys[k]
        if not is_float(key):
            return i32(key)
        magnitude, infinity = to_bits(abs(key)), to_bits(like(key, math.inf))
        signed = select(to_bits(key) < 0, -magnitude, magnitude)
        return select(magnitude > infinity, infinity + 1, signed)


class _Heads(ImplicitArray):
    """1 where a run starts, and 0 elsewhere."""

    def __init__(self, keys: Operand, n: int) -> None:
        element_of(keys)  # It refuses structs, which have no `!=`.
        super().__init__(n, i32, home_of(keys))
        self.keys = keys

    @func
    def _value(self, k: Id) -> Any:
        differs = self.keys[k] != self.keys[max(k - 1, 0)]
        return (k == 0) | (differs if is_scalar(differs) else intrinsics.any(differs))


@device_class
class _RunNumbers:
    """Takes the scan of the heads, and keeps only where each number first appears."""

    def __init__(self, heads: _Heads, offsets: Array) -> None:
        self.heads, self.offsets = heads, offsets

    @func
    def __setitem__(self, k: Id, run: Id) -> None:
        if k == self.heads.size or self.heads[k]:
            self.offsets[run] = k


@kernel
def _gather(src: In, indices: In, out: Out) -> i64:  # type: ignore[valid-type]
    """Gives the position of the first bad index, or else the size of `out`."""
    first_bad = i64(out.size)
    for k in range(out.size):
        index = i64(indices[k])
        if 0 <= index < src.size:
            out[k] = src[index]
        else:
            first_bad = min(first_bad, k)
    return first_bad  # type: ignore[no-any-return]
