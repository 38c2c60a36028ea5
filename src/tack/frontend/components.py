"""Picking a component of a vector or matrix, by a letter or by an index known only at run time."""

from collections.abc import Sequence
from functools import partial

from tack.frontend.errors import unsupported
from tack.frontend.scalars import Scalars
from tack.frontend.values import Number, Tuple, Value, as_scalar, describe_shape
from tack.ir import nodes as ir
from tack.ir.types import boolean, i32, i64

_MOST_SELECTED = 4  # More constants than this are looked up in a table.


def swizzle_positions(shape: tuple[int, ...], name: str) -> list[int]:
    """The components that an attribute such as `x` or `zyx` names."""
    positions = ["xyzw".find(letter) for letter in name]
    if len(shape) != 1 or min(positions) < 0 or max(positions) >= shape[0]:
        hint = "vectors have .x .y .z .w, up to their length; matrices are indexed m[row, column]"
        raise unsupported(f"{describe_shape(shape)} has no attribute '{name}'", hint)
    return positions


class Components:
    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self._builder = scalars.builder
        self._tables: dict[tuple[ir.Value, ...], ir.Buffer] = {}

    def position(self, shape: tuple[int, ...], index: Value) -> ir.Value:
        """The flat position of a component. One that is out of range is the component count."""
        indices = index.items if isinstance(index, Tuple) else [index]
        if len(indices) != len(shape):
            wanted = "one index" if len(shape) == 1 else "two indices"
            problem = f"{describe_shape(shape)} takes {wanted}, not {len(indices)}"
            raise unsupported(problem, "write v[k] for a vector, and m[row, column] for a matrix")
        builder = self._builder
        flat: ir.Value = ir.const(i32, 0)
        is_inside: ir.Value = ir.const(boolean, True)
        count = 1
        for extent, each in zip(shape, indices, strict=True):
            number = as_scalar(each, "an index")
            along = self._scalars.convert(number, i64)
            if isinstance(along, ir.Const) and number.is_literal:
                if not -extent <= along.value < extent:
                    problem = f"index {along.value} is out of range for {describe_shape(shape)}"
                    raise unsupported(problem, f"use an index from 0 to {extent - 1}")
                along = ir.const(i64, along.value % extent)
            above = builder.op("le", ir.const(i64, 0), along)
            below = builder.with_number("lt", along, extent)
            is_inside = builder.op("and", is_inside, builder.op("and", above, below))
            start = builder.with_number("mul", flat, extent)
            flat = builder.op("add", start, builder.cast(along, i32))
            count *= extent
        return builder.op("select", is_inside, flat, ir.const(i32, count))

    def read(self, items: Sequence[Number], position: ir.Value) -> Number:
        """The item at a flat position, or the last one if that is out of range."""
        if isinstance(position, ir.Const):
            return items[min(int(position.value), len(items) - 1)]
        return self._scalars.promoted(partial(self._pick, position), *items)

    def _pick(self, position: ir.Value, *values: ir.Value) -> ir.Value:
        builder, result = self._builder, values[-1]
        entries = [value.value for value in values if isinstance(value, ir.Const)]
        if len(entries) == len(values) > _MOST_SELECTED:
            if values not in self._tables:
                entries.append(entries[-1])  # For the position that means "out of range".
                self._tables[values] = ir.Buffer(
                    result.type, "table", ir.Space.TABLE, size=len(entries), values=tuple(entries)
                )
            return builder.load(self._tables[values], position)
        for each, value in enumerate(values[:-1]):
            result = builder.op("select", builder.with_number("eq", position, each), value, result)
        return result
