"""Slices of arrays in kernels, with bounds that count from the end and clamp as Python's do."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from tack.frontend.errors import Misuse, mistyped
from tack.frontend.values.indexing import Element, Memory
from tack.frontend.values.kinds import ArrayRef, Number, Pick, Source, Value
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_scalar
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.faults import Fault
from tack.ir.types import i64, u64

_FARTHEST = 2**62  # Beyond every extent, and yet no sum with one overflows.
_ZERO, _ONE, _MINUS_ONE = (ir.const(i64, number) for number in (0, 1, -1))


class Mark(Enum):
    """What `None` and `...` mean between an array's brackets."""

    NONE = auto()
    ELLIPSIS = auto()


class Slice(NamedTuple):
    start: Value | Mark = Mark.NONE
    stop: Value | Mark = Mark.NONE
    step: Value | Mark = Mark.NONE


Part: TypeAlias = Value | Mark | Slice


def sliced(
    memory: Memory, scalars: Scalars, array: ArrayRef, parts: Sequence[Part]
) -> Element | ArrayRef:
    """With no axis left, this is an element."""
    picks: list[Pick] = []
    extents: list[Number] = []
    for part in _for_each_axis(memory, array, parts):
        if isinstance(part, Mark):
            extents.append(literal(1))
        elif isinstance(part, Number):
            index, _ = memory.checked(array, len(picks), part)
            picks.append(Pick(index))
        else:
            start, step, extent = _cut(memory, scalars, part, array.extents[len(picks)])
            picks.append(Pick(start, step, len(extents)))
            extents.append(extent)
    view = _view(memory, array, picks, extents)
    return view if extents else Element(view, (), view.element_shape)


def transposed(memory: Memory, array: ArrayRef) -> ArrayRef:
    picks = [Pick(_ZERO, _ONE, axis) for axis in reversed(range(len(array.extents)))]
    return _view(memory, array, picks, array.extents[::-1])


def _view(
    memory: Memory, array: ArrayRef, picks: Sequence[Pick], extents: Sequence[Number]
) -> ArrayRef:
    source = Source(array, tuple(picks))
    return replace(
        array, extents=tuple(extents), fixed=(), read=memory.read, is_flat=False, source=source
    )


def _for_each_axis(
    memory: Memory, array: ArrayRef, parts: Sequence[Part]
) -> list[Number | Slice | Mark]:
    """A vector gives an index for each component, and `...` as many slices as are missing."""
    if sum(part is Mark.ELLIPSIS for part in parts) > 1:
        raise Misuse(IndexError, "an index can only have a single `...`", "write `:` for an axis")
    found: list[Number | Slice | Mark] = []
    for part in parts if Mark.ELLIPSIS in parts else (*parts, Mark.ELLIPSIS):
        found += [part] if isinstance(part, (Slice, Mark)) else memory.indices(part)
    given = sum(not isinstance(part, Mark) for part in found)
    memory.check_index_count(array, given)
    position = found.index(Mark.ELLIPSIS)
    found[position : position + 1] = [Slice()] * (len(array.extents) - given)
    return found


def _cut(
    memory: Memory, scalars: Scalars, part: Slice, whole: Number
) -> tuple[ir.Value, ir.Value, Number]:
    """The first index, the step, and the number of elements."""
    builder = scalars.builder
    start, stop, step = (_bound(scalars, each) for each in part)
    step = _checked_step(builder, step or _ONE, is_checked=memory.checks_bounds)
    make, extent = builder.op, builder.cast(whole.value, i64)
    is_falling = make("lt", step, _ZERO)
    lowest = make("select", is_falling, _MINUS_ONE, _ZERO)
    highest = make("add", extent, lowest)

    def clamped(bound: ir.Value | None, rising: ir.Value, falling: ir.Value) -> ir.Value:
        if bound is None:
            return make("select", is_falling, falling, rising)
        from_end = make("max", make("add", bound, extent), lowest)
        return make("select", make("lt", bound, _ZERO), from_end, make("min", bound, highest))

    first, end = clamped(start, lowest, highest), clamped(stop, highest, lowest)
    if isinstance(step, ir.Const):
        if start is None and stop is None and abs(step.value) == 1:
            return first, step, whole
        # A slice that starts past the end is empty anyway, and a constant is easier on the proofs.
        if step.value > 0 and isinstance(start, ir.Const) and start.value >= 0:
            first = start
    distance = make("select", is_falling, make("sub", first, end), make("sub", end, first))
    count, stride = make("max", distance, _ZERO), make("abs", step)
    if not (isinstance(stride, ir.Const) and stride.value == 1):
        count = make("add", make("floordiv", make("sub", count, _ONE), stride), _ONE)
    return first, step, Number(count, is_plain=True)


def _checked_step(builder: Builder, step: ir.Value, *, is_checked: bool) -> ir.Value:
    problem, hint = "the step of a slice is {}", "it must be positive or negative"
    if isinstance(step, ir.Const):
        if not step.value:
            raise Misuse(ValueError, problem.format(0), hint)
        return step
    is_zero = builder.op("eq", step, _ZERO)
    if is_checked:  # The check reports its index, less 1, as the value.
        builder.check(
            builder.cast(is_zero, i64), _ONE, Fault("value", problem, builder.span, hint, -1)
        )
    return builder.op("select", is_zero, _ONE, step)  # A GPU's thread goes on after a failed check.


def _bound(scalars: Scalars, value: Value | Mark) -> ir.Value | None:
    if value is Mark.NONE:
        return None
    number = None if isinstance(value, Mark) else as_scalar(value, "a bound of a slice")
    if number is None or number.type.is_float:
        what = "`...`" if number is None else number.type.name
        raise mistyped(f"a slice takes integers, not {what}", "use // to divide, or int()")
    builder = scalars.builder
    if number.known is not None:
        return ir.const(i64, max(-_FARTHEST, min(number.known, _FARTHEST)))
    if number.type is u64:
        return builder.cast(builder.with_number("min", number.value, _FARTHEST), i64)
    bound = scalars.convert(number, i64)
    return builder.with_number("max", bound, -_FARTHEST) if number.type is i64 else bound
