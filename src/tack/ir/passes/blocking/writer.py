"""Copy the parts of a nest's iteration into a block's code, for the CPU and for a GPU alike.

A block at an edge repeats the last row or column in place of those beyond it, and only leaves out
their ends. So whatever it loads or checks, some iteration of the plain loop does too.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.blocking.operands import Nest, Side
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import ScalarType, boolean, i32, i64

# With no count beyond this, positions fit 32 bits, and the host's products cannot overflow.
_LARGEST = 2**30

Operands: TypeAlias = dict[ir.Value, ir.Value]  # From a side's operands to their values.


def long(number: int) -> ir.Const:
    return ir.const(i64, number)


def clamped(host: Builder, count: ir.Value) -> ir.Value:
    return host.with_number("max", host.with_number("min", count, _LARGEST), 1)


def all_of(builder: Builder, *conditions: ir.Value) -> ir.Value:
    return functools.reduce(functools.partial(builder.op, "and"), conditions)


def stored_type(item: ir.Value | ir.Local) -> ScalarType:
    return i32 if item.type is boolean else item.type  # Memory holds no conditions.


def arrays_for(
    items: Sequence[ir.Value | ir.Local], name: str, space: ir.Space, size: int
) -> list[ir.Buffer]:
    return [ir.Buffer(stored_type(item), name, space, size=size) for item in items]


class Sizes:
    """A nest's counts, which are right where they `are_in_range`."""

    def __init__(self, host: Builder, nest: Nest) -> None:
        counts = [nest.rows.count, nest.columns.count, nest.inner.count]
        counts += [count for _, count in nest.batch]
        self.rows, self.columns, self.rounds, *batch = sizes = [clamped(host, n) for n in counts]
        tests = [host.op("eq", *pair) for pair in zip(counts, sizes, strict=True)]
        self.are_in_range = all_of(host, *tests)
        self.batches: ir.Value = long(1)  # Or fewer, if they are very many.
        for count in batch:
            self.batches = clamped(host, host.op("mul", self.batches, count))


class _Copy(Rewriter):
    def __init__(self, builder: Builder, values: Mapping[ir.Value, ir.Value]) -> None:
        super().__init__()
        self.builder = builder
        self.values.update(values)


class Point:
    """One iteration of a block, with its own carried locals."""

    def __init__(self, writer: "Writer", row: ir.Value, column: ir.Value) -> None:
        self._writer, self._nest, self._builder = writer, writer.nest, writer.builder
        self._known: dict[ir.Value, ir.Value]
        self._known = {self._nest.rows.index: row, self._nest.columns.index: column}
        self._locals: list[ir.Local] = []

    def start(self) -> list[ir.Value]:
        """Gives the first values of the carried locals."""
        self._writer.copy(self._nest.start, self._known)
        return [self._builder.read(local) for local in self._nest.carried]

    def resume(self, values: Sequence[ir.Value]) -> None:
        """Before a loop of rounds."""
        self._known.update(self._writer.copy(self._nest.fixed, self._known))
        pairs = zip(self._nest.carried, values, strict=True)
        self._locals = [self._builder.declare(local.name, value) for local, value in pairs]

    def run_round(self, round: ir.Value, of_row: Operands, of_column: Operands) -> None:
        builder, nest = self._builder, self._nest
        self._writer.carry(self.values())
        self._writer.copy(
            nest.core, {**self._known, nest.inner.index: round, **of_row, **of_column}
        )
        self.assign([builder.read(local) for local in nest.carried])

    def assign(self, values: Sequence[ir.Value]) -> None:
        for pair in zip(self._locals, values, strict=True):
            self._builder.assign(*pair)

    def add(self, values: Sequence[ir.Value]) -> None:
        pairs = zip(self.values(), values, strict=True)
        self.assign([self._builder.op("add", *pair) for pair in pairs])

    def values(self) -> list[ir.Value]:
        return [self._builder.read(local) for local in self._locals]

    def finish(self, values: Sequence[ir.Value]) -> None:
        """What came before the inner loop runs again. No other iteration changes what it loads."""
        body = self._nest.loop.body
        position = body.index(self._nest.inner)
        known = self._writer.copy(body[:position], self._known)
        self._writer.carry(values)
        self._writer.copy(body[position + 1 :], known)


class Writer:
    """The copies share their locals and labels, until `simplify` gives each its own."""

    def __init__(self, nest: Nest) -> None:
        self.nest, self.builder = nest, Builder()
        self.builder.span = nest.inner.span
        self.zeros = [ir.identity("add", local.type) for local in nest.carried]
        self._batch: Operands = {index: ir.Index(i64, index.name) for index, _ in nest.batch}

    def copy(
        self, body: ir.Body, known: Mapping[ir.Value, ir.Value]
    ) -> Mapping[ir.Value, ir.Value]:
        copy = _Copy(self.builder, {**self._batch, **known})
        copy.statements(body)
        self.builder.span = self.nest.inner.span
        return copy.values

    def carry(self, values: Sequence[ir.Value]) -> None:
        for local, value in zip(self.nest.carried, values, strict=True):
            self.builder.emit(ir.Declare(local, value, self.builder.span))

    def fetch(self, side: Side, position: ir.Value, round: ir.Value) -> list[ir.Value]:
        """The operands of one row or column."""
        values = self.copy(side.body, {side.index: position, self.nest.inner.index: round})
        return [values[operand] for operand in side.operands]

    def put(self, arrays: Sequence[ir.Buffer], index: ir.Value, values: Sequence[ir.Value]) -> None:
        for array, value in zip(arrays, values, strict=True):
            self.builder.store(array, index, self.builder.cast(value, array.element))

    def get(
        self, arrays: Sequence[ir.Buffer], index: ir.Value, items: Sequence[ir.Value | ir.Local]
    ) -> list[ir.Value]:
        """What `put` stored, in the types of the `items`."""
        builder, values = self.builder, []
        for array, item in zip(arrays, items, strict=True):
            value = builder.load(array, index)
            values.append(builder.is_nonzero(value) if item.type is boolean else value)
        return values

    def at(self, block: ir.Value, size: int, offset: ir.Value | int = 0) -> ir.Value:
        start = self.builder.with_number("mul", block, size)
        return self.builder.op("add", start, long(offset) if isinstance(offset, int) else offset)

    def divided(self, value: ir.Value, divisor: int) -> tuple[ir.Value, ir.Value]:
        with_number = self.builder.with_number
        return with_number("floordiv", value, divisor), with_number("mod", value, divisor)

    def within(self, position: ir.Value, count: ir.Value) -> ir.Value:
        """The position, or the last one if it lies beyond that."""
        return self.builder.op("min", position, self.builder.with_number("sub", count, 1))

    def loop(self, *axes: tuple[ir.Index, ir.Value]) -> ir.Parallel:
        """All that has been written, for these axes in each batch."""
        batch = [(self._batch[index], count) for index, count in self.nest.batch]
        indices, counts = zip(*batch, *axes, strict=True)
        return ir.Parallel(indices, counts, self.builder.scope.body, self.nest.loop.span)
