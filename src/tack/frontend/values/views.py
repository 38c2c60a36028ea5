"""Views of arrays in kernels, and where an element of any array lies in its buffer.

A view has no code of its own. Each access works its indices back to those of the argument, so the
analyses see `a[1:][i]` as `a[1 + i]`.
"""

from dataclasses import replace
from typing import TypeAlias

from tack.frontend.values.kinds import ArrayRef, Number, Source
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.types import i64

Axes: TypeAlias = tuple[tuple[ir.Value, ir.Value], ...]  # Each index, with its extent.

_ONE = ir.const(i64, 1)


def raveled(array: ArrayRef, count: Number) -> ArrayRef:
    """The array along one axis, in row-major order."""
    flat = replace(array, extents=(count,), read=None, is_flat=True)
    is_dense = not (array.source or array.placements)
    return flat if is_dense else replace(flat, fixed=(), source=Source(array, None))


def subscript(builder: Builder, array: ArrayRef, buffer: int, axes: Axes) -> ir.Value:
    """`axes` has the array's own, and then one for the component if the buffer holds several."""
    within: tuple[ir.Value, ...] = ()
    while (source := array.source) is not None:
        within += tuple(value for axis in axes for value in axis)
        array, axes = source.parent, _in_parent(builder, array, source, axes)
    indices, extents = tuple(each for each, _ in axes), tuple(extent for _, extent in axes)
    strides: tuple[ir.Value, ...] = (_ONE,)
    if array.placements:
        offset, _, steps = array.placements[buffer]
        strides = (*[builder.cast(each, i64) for each in (offset, *steps)], _ONE)
        indices, extents = (_ONE, *indices), (ir.const(i64, 2), *extents)
    else:
        for extent in extents[:0:-1]:
            strides = (builder.op("mul", strides[0], extent), *strides)
    return builder.subscript(indices, extents, strides[: len(indices)], within)


def _in_parent(builder: Builder, view: ArrayRef, source: Source, axes: Axes) -> Axes:
    parent, picks = source
    extents = [builder.cast(each.value, i64) for each in parent.extents]
    if picks is None:
        if view.width != parent.width:  # It counts scalars.
            extents.append(ir.const(i64, parent.width))
        indices, component = _unraveled(builder, axes[0][0], extents), axes[1:]
    else:
        indices = [
            builder.op("add", builder.op("mul", axes[axis][0], step), start) if step else start
            for start, step, axis in picks
        ]
        component = axes[len(view.fixed) + len(view.extents) :]
    return (*parent.fixed, *zip(indices, extents, strict=True), *component)


def _unraveled(builder: Builder, position: ir.Value, extents: list[ir.Value]) -> list[ir.Value]:
    indices = []
    for extent in extents[:0:-1]:
        indices.append(builder.op("mod", position, extent))
        position = builder.op("floordiv", position, extent)
    return [position, *indices[::-1]][: len(extents)]
