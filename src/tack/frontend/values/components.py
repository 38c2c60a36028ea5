"""Picking a component, a row or a slice. An index may be known only at run time."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tack.frontend.errors import Misuse, mistyped, unsupported
from tack.frontend.values.indexing import Element, Memory
from tack.frontend.values.kinds import Number, Numeric, Tuple, Value
from tack.frontend.values.layouts import flatten, shaped
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_scalar, describe_shape
from tack.frontend.values.scalars import Scalars
from tack.frontend.values.slices import Mark, Slice
from tack.ir import nodes as ir
from tack.ir.faults import Fault
from tack.ir.types import i32, i64, u32, u64

_MOST_SELECTED = 4  # More constants than this are looked up in a table.


class Part(NamedTuple):
    """A component, a row or the whole of a vector or matrix."""

    shape: tuple[int, ...]
    position: ir.Value = ir.const(i32, 0)  # Among all the parts of that shape, in row-major order.

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def swizzle_positions(shape: tuple[int, ...], name: str) -> list[int]:
    """The components that an attribute such as `x` or `zyx` names."""
    positions = ["xyzw".find(letter) for letter in name]
    if len(shape) != 1 or min(positions) < 0 or max(positions) >= shape[0]:
        hint = "vectors have .x .y .z .w, up to their length; matrices are indexed m[row, column]"
        raise unsupported(f"{describe_shape(shape)} has no attribute '{name}'", hint)
    return positions


def _kept(cut: Slice, extent: int) -> range:
    """The indices that a slice keeps. They decide the shape, so they must be known."""
    bounds: list[int | None] = []
    for each in cut:
        number = None if isinstance(each, Mark) else as_scalar(each, "a bound of a slice")
        if each is Mark.ELLIPSIS or (number is not None and not number.type.is_integer):
            raise mistyped("a slice takes integers", "use // to divide, or int()")
        if number is not None and number.known is None:
            problem = "a slice of a vector or a matrix needs constant bounds"
            raise unsupported(problem, "list the components, as in [v[k], v[k + 1]]")
        bounds.append(None if number is None else int(number.known or 0))
    if bounds[2] == 0:
        raise Misuse(ValueError, "the step of a slice is 0", "it must be positive or negative")
    if not (kept := range(extent)[slice(*bounds)]):
        raise unsupported("this slice is empty, which a vector cannot be", "check its bounds")
    return kept


class Components:
    def __init__(self, scalars: Scalars, *, checks_bounds: bool) -> None:
        self._scalars, self._checks_bounds = scalars, checks_bounds
        self._builder = scalars.builder
        self._tables: dict[tuple[ir.Value, ...], ir.Buffer] = {}

    def part(self, outer: Part, index: Value) -> Part:
        """`outer[index]`. It is in range even where a check is off or fails."""
        shape, indices = outer.shape, index.items if isinstance(index, Tuple) else [index]
        if not 0 < len(indices) <= len(shape):
            wanted = "one index" if len(shape) == 1 else "one or two indices"
            problem = f"{describe_shape(shape)} takes {wanted}, not {len(indices)}"
            raise unsupported(problem, "write v[k] for a vector, and m[row, column] for a matrix")
        builder, position = self._builder, outer.position
        for extent, each in zip(shape, indices, strict=False):
            along = self._along(as_scalar(each, "an index"), extent, shape)
            position = builder.op("add", builder.with_number("mul", position, extent), along)
        return Part(shape[len(indices) :], position)

    def sliced(
        self, outer: Part, cuts: Sequence[Value | Mark | Slice], read: Callable[[Part], Numeric]
    ) -> Numeric:
        """`outer[cuts]`, where at least one is a slice. Only what it keeps is read."""
        if len(cuts) > len(outer.shape):
            problem = f"{describe_shape(outer.shape)} is given {len(cuts)} indices"
            raise unsupported(problem, "write v[:2] for a vector, and m[:2, :2] for a matrix")
        axes: list[list[Value]] = []
        shape: list[int] = []
        for cut, extent in zip(cuts, outer.shape, strict=False):
            if isinstance(cut, Mark):
                raise unsupported("only an array takes `None` or `...`", "write `:` for an axis")
            if isinstance(cut, Slice):
                axes.append([literal(k) for k in _kept(cut, extent)])
                shape.append(len(axes[-1]))
            else:
                axes.append([cut])
        found = [read(self.part(outer, Tuple(index))) for index in itertools.product(*axes)]
        return shaped((*shape, *outer.shape[len(cuts) :]), flatten(Tuple(tuple(found))))

    def positions(self, part: Part) -> list[ir.Value]:
        """Where each of its components is in the whole."""
        first = self._builder.with_number("mul", part.position, part.size)
        return [self._builder.with_number("add", first, offset) for offset in range(part.size)]

    def _along(self, index: Number, extent: int, shape: tuple[int, ...]) -> ir.Value:
        """As in Python, a negative index counts from the end."""
        builder, known = self._builder, index.known
        if known is not None and index.is_literal and not -extent <= known < extent:
            problem = f"index {known} is out of range for {describe_shape(shape)}"
            raise unsupported(problem, f"use an index from 0 to {extent - 1}")
        along = self._scalars.convert(index, i64)
        if index.type is u64:  # A huge one must not pass for a negative one.
            along = builder.cast(builder.with_number("min", index.value, i64.highest), i64)
        if self._checks_bounds:
            fault = Fault("component", f"for {describe_shape(shape)}", builder.span)
            builder.check(
                builder.with_number("add", along, extent), ir.const(i64, 2 * extent), fault
            )
        low = builder.cast(along, i32)
        from_end = builder.with_number("add", low, extent)
        low = builder.op("select", builder.with_number("lt", along, 0), from_end, low)
        return builder.cast(builder.with_number("min", builder.cast(low, u32), extent - 1), i32)

    def read(self, items: Sequence[Number], part: Part) -> Numeric:
        choices = [items[offset :: part.size] for offset in range(part.size)]
        if isinstance(part.position, ir.Const):
            return shaped(part.shape, [each[int(part.position.value)] for each in choices])
        pick = partial(self._pick, part.position)
        return shaped(part.shape, [self._scalars.promoted(pick, *each) for each in choices])

    def load(self, memory: Memory, element: Element, part: Part) -> Numeric:
        """The rest of the element is not read, as other iterations may be writing it."""
        return shaped(part.shape, [memory.load_component(element, k) for k in self.positions(part)])

    def _pick(self, position: ir.Value, *values: ir.Value) -> ir.Value:
        builder, result = self._builder, values[-1]
        entries = tuple(value.value for value in values if isinstance(value, ir.Const))
        if len(entries) == len(values) > _MOST_SELECTED:
            if values not in self._tables:
                self._tables[values] = ir.Buffer(
                    result.type, "table", ir.Space.TABLE, size=len(entries), values=entries
                )
            return builder.load(self._tables[values], position)
        for each, value in enumerate(values[:-1]):
            result = builder.op("select", builder.with_number("eq", position, each), value, result)
        return result
