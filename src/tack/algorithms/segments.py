"""Reductions, scans and broadcasts over segments: segment s is `offsets[s]` to `offsets[s + 1]`."""

import math
from typing import Any

import numpy as np

from tack.algorithms import segment_kernels
from tack.algorithms.allocation import detached, new_array
from tack.algorithms.segment_kernels import Segments
from tack.algorithms.validation import (
    check_offsets,
    check_plain,
    check_storable,
    device_of,
    scalar_type_of,
    unless_none,
)
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand, dtype_of, element_of, flat
from tack.arrays.parameters import as_count, as_scalar_type
from tack.arrays.views import check_reachable
from tack.lang.creation import full, zeros
from tack.lang.elements import element_type, parts_of
from tack.lang.internal import ScalarType, f64, i32, i64
from tack.lang.ndarray import Array


def segment_reduce(
    values: Operand,
    offsets: Operand,
    op: str = "sum",
    out: Operand | None = None,
    empty: Any = None,
    ordered: bool = False,
) -> Operand:
    """The "sum", "min", "max" or "mean" of each segment, by default in the type of the values.

    A sum accumulates in the type of `out`, unless that would round or truncate floats.

    An empty segment gets `empty`: by default 0, NaN for the mean of floats, and the type's top for
    "min" and bottom for "max". With `empty="keep"` its element of `out` stays as it is.

    Floats add in the order of the elements if the segment has at most 256, or with `ordered=True`.
    """
    device = device_of(values=values, offsets=offsets, **unless_none(out=out))
    check_plain(values=values, **unless_none(out=out))
    check_operation(op, ("sum", "min", "max", "mean"))
    count = _count_segments(offsets, values.size)
    type = _result_type(op, values, out)
    element = element_type(type, parts_of(element_of(values))[1])
    keeps = isinstance(empty, str)
    if keeps and empty != "keep":
        raise ValueError(f'empty must be a value, None or "keep", not {empty!r}')
    if keeps or empty is None:
        empty = _identity(op, type)
    elif type.is_integer and not all(_fits(each, type) for each in np.asarray(empty, object).flat):
        whose = "the values' type" if type is dtype_of(values) else "the type of out"
        raise ValueError(f"empty={empty!r} does not fit {whose}, {type!r}")
    filler = full(1, empty, element, device=device)
    if out is None:
        out = zeros(count, element, device=device) if keeps else new_array(count, element, device)
    _check_out(values, out, count)
    check_reachable(values, values.size)
    values, offsets = detached(values, out, device), detached(offsets, out, device)
    # Only a float sum can show the order in which it was formed.
    in_order = bool(ordered) and type.is_float and op in ("sum", "mean")
    segments = Segments(offsets, values.size, is_cut=not in_order)
    if op == "mean" and type.is_integer:
        segment_kernels.integer_means(segments, values, flat(out), filler, keeps, device)
    else:
        segment_kernels.reduce(segments, values, op, flat(out), filler, keeps, device)
    return out


def segment_scan(
    values: Operand,
    offsets: Operand,
    op: str = "sum",
    inclusive: bool = True,
    out: Operand | None = None,
) -> Operand:
    """The running "sum", "min" or "max" within each segment. Only a sum can be exclusive.

    `out` may be `values`. Its elements outside all segments stay, and are 0 in a new array.
    """
    device = device_of(values=values, offsets=offsets, **unless_none(out=out))
    check_plain(values=values, **unless_none(out=out))
    check_operation(op, ("sum", "min", "max"))
    if not inclusive and op != "sum":
        raise ValueError(f'only a sum can be exclusive, not op="{op}"')
    _count_segments(offsets, values.size)
    if out is None:
        out = zeros(values.size, element_of(values), device=device)
    _check_out(values, out, values.size)
    check_reachable(values, values.size)
    values = flat(values) if values is out else detached(values, out, device)
    segments = Segments(detached(offsets, out, device), values.size)
    type = _result_type(op, values, out)
    segment_kernels.scan(segments, values, op, type, bool(inclusive), flat(out), device)
    return out


def segment_broadcast(
    segment_values: Operand, offsets: Operand, n: int, out: Operand | None = None
) -> Operand:
    """`n` elements, each with the value of its segment.

    The elements of `out` outside all segments stay, and are 0 in a new array.
    """
    device = device_of(segment_values=segment_values, offsets=offsets, **unless_none(out=out))
    n = as_count(n, "n")
    count = _count_segments(offsets, n)
    if segment_values.size < count:
        raise ValueError(f"segment_values has {segment_values.size} values for {count} segments")
    if out is None:
        out = zeros(n, element_of(segment_values), device=device)
    _check_out(segment_values, out, n)
    check_reachable(segment_values, count)
    segments = Segments(detached(offsets, out, device), n)
    segment_kernels.broadcast(segments, detached(segment_values, out, device, count), flat(out))
    return out


def segment_ids(offsets: Operand, n: int, dtype: Any = None) -> Array:
    """The number of each of `n` elements' segment, or -1, by default in the type of `offsets`."""
    device = device_of(offsets=offsets)
    n = as_count(n, "n")
    count = _count_segments(offsets, n)
    type = dtype_of(offsets) if dtype is None else as_scalar_type(dtype)
    if type.is_integer and not type.is_signed:
        raise TypeError(f"{type!r} cannot hold the -1 of an element outside all segments")
    if type.is_integer and not type.holds(max(count - 1, 0)):
        raise ValueError(f"{type!r} cannot number {count:,} segments")
    ids = full(n, -1, type, device=device)
    segment_kernels.broadcast(Segments(flat(offsets), n), CountingArray(count, dtype=i64), ids)
    return ids


def check_operation(op: str, known: tuple[str, ...]) -> None:
    if op not in known:
        raise ValueError(f"op must be one of {', '.join(map(repr, known))}, not {op!r}")


def _result_type(op: str, values: Operand, out: Operand | None) -> ScalarType:
    """The type of a result before it is stored."""
    type = dtype_of(values)
    if out is None or op in ("min", "max"):
        return type
    return dtype_of(out) if type.is_integer or dtype_of(out) is f64 else type


def _identity(op: str, type: ScalarType) -> int | float:
    if type.is_float:
        return {"sum": 0.0, "mean": math.nan, "min": math.inf, "max": -math.inf}[op]
    return {"min": type.highest, "max": type.lowest}.get(op, 0)


def _fits(number: Any, type: ScalarType) -> bool:
    return bool(type.lowest <= number <= type.highest and number == int(number))


def _check_out(values: Operand, out: Operand, size: int) -> None:
    check_storable(values, out, "out")
    if out.size < size:
        raise ValueError(f"out has {out.size} elements, but needs {size}")
    check_reachable(out, size)


def _count_segments(offsets: Operand, n: int) -> int:
    scalar_type_of(offsets, "offsets", (i32, i64))
    if not offsets.size:
        raise ValueError("offsets cannot be empty: it has one entry more than there are segments")
    check_offsets(flat(offsets), n)
    return offsets.size - 1
