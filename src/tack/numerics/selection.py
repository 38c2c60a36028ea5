"""Indexing with masks and arrays of ids, by NumPy's rules.

The indexed axes are brought together and count as one. A selection is then a *position* along
that axis for each selected place, and the array is read as `(outer, extent, inner)`.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import id_type_for
from tack.algorithms.compaction import flagged
from tack.arrays.base import ImplicitArray
from tack.frontend.intrinsics import atomic_max, ndindex
from tack.frontend.primitives import elements, is_signed
from tack.ir.types import bool_, i64, u64
from tack.lang.creation import array
from tack.lang.host_data import unmasked
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array, allocate, in_memory_order
from tack.lang.roles import Flag, In, InOut, Int, Out
from tack.numerics.elementwise import apply
from tack.numerics.operands import Shape, new_scalars, reshaped, scalars_of
from tack.numerics.ordering import as_array
from tack.runtime.geometry import merged_axes


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition is nonzero and `y` elsewhere, with NumPy's broadcasting and types.

    With only a condition, it is `nonzero`.
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("either both or neither of x and y should be given")
    return apply("where", [condition, x, y])


def nonzero(a: Any) -> tuple[Array, ...]:
    """The indices of the nonzero components, as an i64 array for each axis of `a.numpy()`."""
    values = as_array(a)
    if not (shape := values._host_shape):
        raise ValueError("an array with no dimensions has no indices: reshape it to (1,) first")
    rest, indices = _flagged(values), []
    for extent in shape[:0:-1]:
        indices.append(apply("remainder", [rest, extent]))
        rest = apply("floor_divide", [rest, extent])
    return rest, *reversed(indices)


def _flagged(mask: Array) -> Array:
    mask = mask if mask._spec.element is bool_ else mask.astype(bool_)
    return flagged(reshaped(mask, (mask.scalar_size,)), i64)


# --- Reading an index ---


class _Selection(NamedTuple):
    source: Array  # A view, whose elements are in the order `(outer, extent, inner)`.
    outer: Shape
    extent: int
    inner: Shape
    positions: Array  # A new array, whose shape is part of the result's.
    is_distinct: bool

    @property
    def shape(self) -> Shape:
        return self.outer + self.positions._shape + self.inner

    @property
    def extents(self) -> Shape:
        return math.prod(self.outer), self.positions.size, math.prod(self.inner)


def _as_part(part: Any, values: Array) -> Any:
    """A slice, `None`, `...`, or a NumPy or Tack array of booleans or integers."""
    if isinstance(part, slice) or part is None or part is ...:
        return part
    if isinstance(part, ImplicitArray):
        part = part._materialized()
    if isinstance(part, Array):
        values._check_same_device(part)
        part, kind = scalars_of(part), part._spec.element.kind
    else:
        is_integer = hasattr(part, "__index__") and not isinstance(
            part, (bool, np.bool_, np.ndarray)
        )
        ids = unmasked(operator.index(part) if is_integer else part)
        part = ids if ids.size or isinstance(part, np.ndarray) else ids.astype(np.int64)
        kind = part.dtype.kind
    if kind not in "biu":
        raise IndexError(
            "an index is made of integers, slices, `...`, `None`, and arrays of integers or "
            f"booleans, not of {part.dtype}"
        )
    return part


def _is_mask(part: Any) -> bool:
    return bool(part.dtype == np.bool_)


def _is_advanced(part: Any) -> bool:
    return isinstance(part, (Array, np.ndarray))


def _axes_taken(part: Any) -> int:
    if _is_advanced(part):
        return int(part.ndim) if _is_mask(part) else 1
    return int(isinstance(part, slice))


def _parsed(values: Array, index: Any) -> tuple[Array, list[Any]]:
    """A mask with an axis for the components, as `p > 0` has, selects among the scalars."""
    parts = [_as_part(each, values) for each in (index if isinstance(index, tuple) else [index])]
    has_mask = any(_is_advanced(each) and _is_mask(each) for each in parts)
    if has_mask and values._spec.element_shape and sum(map(_axes_taken, parts)) > values.ndim:
        return scalars_of(values), parts
    return values, parts


def _selection(values: Array, parts: list[Any]) -> _Selection:
    # The slices are applied first, to a view that keeps whole each axis that an array indexes.
    basic: list[Any] = []
    chosen: list[
        tuple[Any, int, int]
    ] = []  # Each array, with its axis in the view and in `values`.
    skipped, axis, own_axis = values.ndim - sum(map(_axes_taken, parts)), 0, 0
    for part in parts:
        taken = skipped if part is ... else _axes_taken(part)
        if _is_advanced(part):
            chosen.append((part, axis, own_axis))
            basic += [slice(None)] * taken or [None]  # A lone boolean indexes a new axis.
        else:
            basic.append(part)
        axis, own_axis = axis + (taken if part is ... else max(taken, 1)), own_axis + taken
    view = values._indexed(basic)

    axes: list[int] = []
    steps = []
    for part, first, own_axis in chosen:
        spanned = range(first, first + max(_axes_taken(part), 1))
        extents = view._shape[spanned.start : spanned.stop]
        axes += spanned
        steps.append((_ids_of(part, extents), math.prod(extents), own_axis))
    shapes = [ids.shape for ids, _, _ in steps]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        problem = "shape mismatch: indexing arrays could not be broadcast together with shapes"
        raise IndexError(f"{problem} {' '.join(map(str, shapes))}") from None

    positions = None
    for (part, _, _), (ids, extent, own_axis) in zip(chosen, steps, strict=True):
        if not _is_mask(part) and (math.prod(shape) or not ids.ndim):
            ids = _wrapped(ids, extent, own_axis)
        if not isinstance(ids, Array):
            ids = array(ids, i64, device=values._device)
        if positions is not None:
            ids = apply("add", [apply("multiply", [positions, extent]), ids])
        positions = ids
    assert positions is not None

    # The selected axes stay in place if their indices stand together, and otherwise come first.
    places = [k for k, part in enumerate(parts) if _is_advanced(part)]
    start = axes[0] if places[-1] - places[0] < len(places) else 0
    others = [axis for axis in range(view.ndim) if axis not in axes]
    view = view.transpose([*others[:start], *axes, *others[start:]])
    end, is_distinct = start + len(axes), len(chosen) == 1 and _is_mask(chosen[0][0])
    outer, extent, inner = view._shape[:start], math.prod(view._shape[start:end]), view._shape[end:]
    merged = iter(merged_axes([part._window().geometry for part in view._parts()]))
    source = view._viewed(lambda _: next(merged))
    return _Selection(source, outer, extent, inner, positions, is_distinct)


def _ids_of(part: Any, extents: Shape) -> Any:
    if not _is_mask(part):
        return part
    if part.ndim and part.shape != extents:
        raise IndexError(f"a boolean index of shape {part.shape} does not match axes of {extents}")
    return _flagged(part) if isinstance(part, Array) else np.flatnonzero(part)


def _wrapped(ids: Any, extent: int, axis: int) -> Any:
    """New ids, of which none is negative. One that is out of range raises."""
    if isinstance(ids, Array):
        row, wrapped = reshaped(ids, (ids.size,)), new_scalars((ids.size,), i64, ids._device)
        if (first_bad := _wrap(row, extent, wrapped)) == ids.size:
            return reshaped(wrapped, ids._shape)
        bad = row[first_bad]
    else:
        lowest, highest = int(ids.min()), int(ids.max())
        if -extent <= lowest and highest < extent:
            wide = ids.astype(np.int64)
            return np.where(wide < 0, wide + extent, wide) if lowest < 0 else wide
        bad = lowest if lowest < -extent else highest
    raise IndexError(f"index {bad} is outside [0, {extent}) in dimension {axis}")


@kernel
def _wrap(ids: In, extent: Int, wrapped: Out) -> i64:  # type: ignore[valid-type]
    """Gives the place of the first bad id, or else their number."""
    first_bad = i64(len(ids))
    for k in range(len(ids)):
        position = i64(ids[k])
        if is_signed(ids[k]):
            position += extent if position < 0 else 0
        wrapped[k] = position
        if u64(position) >= u64(extent):
            first_bad = min(first_bad, k)
    return first_bad  # type: ignore[no-any-return]


# --- Reading and writing ---


def selected(values: Array, index: Any) -> Array:
    """A copy of `values[index]`."""
    values, parts = _parsed(values, index)
    chosen = _selection(values, parts)
    out = allocate(chosen.shape, values.dtype, values._device, values.layout)
    if out.size:
        outer, count, inner = chosen.extents
        positions, row = reshaped(chosen.positions, (count,)), out._flat()
        if outer == inner == 1:
            _gather(chosen.source, positions, row)
        else:
            _gather_blocks(chosen.source, positions, outer, chosen.extent, inner, row)
    return out


def assign(whole: Array, index: Any, value: Any) -> None:
    """`whole[index] = value`. Of the values for a repeated id, the last one stays."""
    values, parts = _parsed(whole, index)
    _assign(values, parts, value)
    if whole._spec.is_soa and values is not whole:  # Its scalars were a copy.
        whole._copy_from(values._regrouped(whole._spec.element_shape))


def _assign(values: Array, parts: list[Any], value: Any) -> None:
    sides, device, mask = values._spec.element_shape, values._device, parts[0]
    rank = len(value._host_shape) if isinstance(value, Array) else np.ndim(value)
    is_one = rank <= len(sides)
    is_whole_mask = len(parts) == 1 and _is_mask(mask) and mask.shape == values._shape
    if is_whole_mask and values.ndim and rank > len(sides) + 1:
        raise TypeError(f"assignment through a mask takes at most 1 dimension, not {rank}")
    if is_one:
        staged = allocate((1,), values.dtype, device, "aos")
        staged._assign(value)
        if is_whole_mask:  # The host need not know the count, and so does not wait.
            mask = mask if isinstance(mask, Array) else array(mask, device=device)
            if values.size:
                mask = mask.copy() if mask._overlaps(values) else mask
                target, flags = in_memory_order(values, mask)
                _fill_masked(target, flags, staged)
            return
    chosen = _selection(values, parts)
    if not is_one:
        staged = allocate(chosen.shape, values.dtype, device, "aos")
        staged._assign(value)
    if not math.prod(chosen.shape):
        return
    outer, count, inner = chosen.extents
    positions = reshaped(chosen.positions, (count,))
    if not (is_one or chosen.is_distinct):
        _drop_repeats(positions, new_scalars((chosen.extent,), id_type_for(count), device))
    _scatter(staged._flat(), not is_one, positions, outer, chosen.extent, inner, chosen.source)


@kernel
def _gather(source: In, positions: In, out: Out) -> None:
    for k in range(len(out)):
        out[k] = elements(source)[positions[k]]


@kernel
def _gather_blocks(
    source: In, positions: In, outer: Int, extent: Int, inner: Int, out: Out
) -> None:
    for i, k, j in ndindex(outer, len(positions), inner):
        value = elements(source)[(i * extent + positions[k]) * inner + j]
        out[(i * len(positions) + k) * inner + j] = value


@kernel
def _fill_masked(target: Out, mask: In, value: In) -> None:
    for index in ndindex(*target.shape):
        if mask[index]:
            target[index] = value[0]


@kernel
def _drop_repeats(positions: InOut, last: Out) -> None:
    """Make each position -1, unless no later one is the same. `last` is scratch memory."""
    for k in range(len(positions)):
        last[positions[k]] = 0
    for k in range(len(positions)):
        atomic_max(last, positions[k], k)
    for k in range(len(positions)):
        if last[positions[k]] != k:
            positions[k] = -1


@kernel
def _scatter(
    values: In, step: Flag, positions: In, outer: Int, extent: Int, inner: Int, target: Out
) -> None:
    """With a `step` of 0, all get the first value."""
    for i, k, j in ndindex(outer, len(positions), inner):
        if positions[k] >= 0:
            value = values[((i * len(positions) + k) * inner + j) * step]
            elements(target)[(i * extent + positions[k]) * inner + j] = value
