"""Workgroups without a GPU: a loop over the groups, and in it a loop for each stretch.

What an iteration takes from one stretch to another waits in an array with an element for each
iteration. Its local arrays become arrays of the group, in which neighbours' elements are adjacent.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.passes.cpu.stretches import Stretches, assigned_from_within
from tack.ir.passes.expand import extremum
from tack.ir.passes.rewriter import Copier
from tack.ir.types import boolean, i32, i64

_SHORTEST_ROW = 8  # Shorter rows would leave most lanes empty, so the lanes run across their ends.
_ZERO: ir.Value = ir.const(i64, 0)
_EFFECTS = (ir.Store, ir.Atomic, ir.Accumulate, ir.Print, ir.Check, ir.Loop)


class Workgroups(NamedTuple):
    number: ir.Index  # Of the group.
    body: ir.Body  # What one group does. It has no barrier, `thread_id` or local array.
    sweeps: list[ir.Index]  # Those of its loops whose rounds are the independent iterations.


def split_at_barriers(loop: ir.Parallel) -> Workgroups:
    """For a loop that `check_barriers` accepts, and that has no grouped sums."""
    splitter = _Splitter(loop)
    return Workgroups(splitter.group, splitter.split(), splitter.sweeps)


class _Splitter(Copier):
    def __init__(self, loop: ir.Parallel) -> None:
        super().__init__()
        self._loop, self._stretches = loop, Stretches(loop)
        self.group = ir.Index(i64, "workgroup")
        self.sweeps: list[ir.Index] = []
        self._width = ir.WORKGROUP_SIZE if loop.indices else 1
        self._first = self._size = _ZERO  # The group's first iteration, and how many it has.
        self._thread = _ZERO  # Outside the stretches, the first iteration stands for all.
        self._local_arrays: dict[ir.Buffer, ir.Buffer] = {}
        self._imports: dict[ir.Statement, list[ir.Value | ir.Local]] = {}  # By stretch.
        self._kept: dict[object, ir.Buffer] = {}
        self._find_what_is_kept()

    def _find_what_is_kept(self) -> None:
        """One element serves for a value that is the same in all iterations."""
        stretches = self._stretches
        homes = {_product_of(node): block for block in stretches.blocks for node in block.body}
        wanted = [item for node in self._group_statements(stretches.body) for item in _uses(node)]
        widths = {item: 1 for item in wanted if item in homes}
        for block in stretches.blocks:
            used = dict.fromkeys(item for node in ir.walk(block.body) for item in _uses(node))
            self._imports[block] = [item for item in used if homes.get(item, block) is not block]
            for item in self._imports[block]:
                is_own = isinstance(item, ir.Local) or stretches.varies(item)
                widths[item] = self._width if is_own else 1
        for item, width in widths.items():
            element = i32 if item.type is boolean else item.type  # Memory holds no conditions.
            self._kept[item] = ir.Buffer(element, "kept", ir.Space.SHARED, size=width)

    def _group_statements(self, body: ir.Body) -> Iterator[ir.Statement]:
        blocks = set(self._stretches.blocks)
        pending = list(body)
        while pending:
            if (node := pending.pop()) not in blocks:
                yield node
                pending += [each for inner in ir.bodies_of(node) for each in inner]

    def split(self) -> ir.Body:
        builder, loop = self.builder, self._loop
        builder.span = loop.span
        self._first = builder.with_number("mul", self.group, ir.WORKGROUP_SIZE)
        self._size = ir.const(i64, self._width)
        if loop.indices and not has_barrier(loop.body):  # Then the last group may be partial.
            left = builder.op("sub", builder.product(loop.counts), self._first)
            self._size = extremum(builder, "min", left, self._size)
        self._unravel(self._first, len(loop.indices))
        self.statements(self._stretches.body)
        return builder.scope.body

    def new(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Intrinsic) and value.op == "thread_id":
            return self.builder.cast(self._thread, i32)
        if isinstance(value, ir.Op) and value in self._stretches.repeated:
            return self.operation(value, *map(self.new, value.operands))
        return super().new(value)

    def statement(self, node: ir.Statement) -> None:
        if self._thread is _ZERO:
            self._fetch(each for each in ir.operands_of(node) if each in self._kept)
        match node:
            case ir.Block() if node in self._imports:
                self._stretch(node)
            case ir.Intrinsic(op="thread_id"):
                pass
            case ir.Intrinsic(op="uniform"):
                self.values[node] = self.new(node.operands[0])
            case ir.Load(buffer) if buffer.space is ir.Space.PRIVATE:
                self.values[node] = self.builder.load(*self._own_element(node))
            case ir.Store(buffer) if buffer.space is ir.Space.PRIVATE:
                self.builder.store(*self._own_element(node), self.new(node.value))
            case _:
                super().statement(node)
        if isinstance(node, ir.Computed) and node in self._kept:
            self._keep(node, self.new(node))

    def _own_element(self, node: ir.Load | ir.Store) -> tuple[ir.Buffer, ir.Value]:
        builder, own, index = self.builder, node.buffer, self.new(node.index)
        if own not in self._local_arrays:
            size = own.size * self._width
            self._local_arrays[own] = replace(own, space=ir.Space.SHARED, size=size)
        row = builder.with_number("mul", builder.cast(index, i32), self._width)
        return self._local_arrays[own], builder.op("add", row, builder.cast(self._thread, i32))

    # --- Stretches ---

    def _stretch(self, block: ir.Block) -> None:
        builder = self.builder
        declared = [node.local for node in block.body if isinstance(node, ir.Declare)]
        changed = [*declared, *assigned_from_within(block)]
        is_for_all = self._width > 1 and self._concerns_all(block)
        with self._each_iteration() if is_for_all else nullcontext():
            self._fetch(self._imports[block])
            self.statements(block.body)
            for local in changed:
                if local in self._kept and not builder.scope.has_ended:
                    self._keep(local, builder.read(self.local(local)))

    def _concerns_all(self, block: ir.Block) -> bool:
        """If not, it only computes what all agree on, as the end of a block reduction does."""
        products = [self._kept.get(_product_of(node)) for node in block.body]
        return (
            any(buffer is not None and buffer.size > 1 for buffer in products)
            or any(isinstance(node, _EFFECTS) for node in ir.walk(block.body))
            or bool(assigned_from_within(block))
        )

    def _place(self, buffer: ir.Buffer) -> ir.Value:
        return self.builder.cast(self._thread if buffer.size > 1 else _ZERO, i32)

    def _keep(self, item: ir.Value | ir.Local, value: ir.Value) -> None:
        buffer = self._kept[item]
        self.builder.store(buffer, self._place(buffer), self.builder.cast(value, buffer.element))

    def _fetch(self, items: Iterable[ir.Value | ir.Local]) -> None:
        builder = self.builder
        for item in items:
            value = builder.load(self._kept[item], self._place(self._kept[item]))
            value = builder.is_nonzero(value) if item.type is boolean else value
            if isinstance(item, ir.Local):
                self.locals[item] = builder.declare(item.name, value)
            else:
                self.values[item] = value

    # --- Iterations ---

    @contextmanager
    def _each_iteration(self) -> Iterator[None]:
        builder, indices, length = self.builder, self._loop.indices, self._loop.counts[-1]
        outside = [self.values[index] for index in indices]
        if len(indices) == 1 or (isinstance(length, ir.Const) and length.value < _SHORTEST_ROW):
            with self._sweep(self._size) as self._thread:
                self._unravel(builder.op("add", self._first, self._thread), len(indices))
                yield
        else:
            with self._each_row(length) as (row, start, count):
                self._unravel(row, len(indices) - 1)
                column = builder.op("sub", start, builder.op("mul", row, length))
                thread = builder.op("sub", start, self._first)
                with self._sweep(count) as step:
                    self._thread = builder.op("add", thread, step)
                    self.values[indices[-1]] = builder.op("add", column, step)
                    yield
        self._thread = _ZERO
        self.values.update(zip(indices, outside, strict=True))

    @contextmanager
    def _sweep(self, count: ir.Value) -> Iterator[ir.Value]:
        with self.builder.count(count) as index:
            self.sweeps.append(index)
            yield index

    @contextmanager
    def _each_row(self, length: ir.Value) -> Iterator[Sequence[ir.Value]]:
        """For each row that the group reaches: its number, and the group's iterations in it."""
        builder, make = self.builder, self.builder.op
        top, end = make("quot", self._first, length), make("add", self._first, self._size)
        if isinstance(length, ir.Const) and ir.WORKGROUP_SIZE % length.value == 0:
            with builder.count(make("quot", self._size, length)) as step:
                row = make("add", top, step)
                yield row, make("mul", row, length), length
            return
        bottom = make("quot", builder.with_number("sub", end, 1), length)
        with builder.count(builder.with_number("add", make("sub", bottom, top), 1)) as step:
            row = make("add", top, step)
            row_start = make("mul", row, length)
            start = extremum(builder, "max", row_start, self._first)
            stop = extremum(builder, "min", make("add", row_start, length), end)
            yield row, start, make("sub", stop, start)

    def _unravel(self, position: ir.Value, rank: int) -> None:
        """Set the loop's first `rank` indices from a row-major position among those."""
        make, loop = self.builder.op, self._loop
        for axis in reversed(range(1, rank)):
            count = loop.counts[axis]
            if count is _ZERO:  # No iteration runs, and nothing may divide by it.
                count = ir.const(i64, 1)
            rest = make("quot", position, count)
            self.values[loop.indices[axis]] = make("sub", position, make("mul", rest, count))
            position = rest
        self.values.update(dict.fromkeys(loop.indices[:1], position))


def _product_of(node: ir.Statement) -> object:
    return node.local if isinstance(node, ir.Declare) else node


def _uses(node: ir.Statement) -> Sequence[ir.Value | ir.Local]:
    if isinstance(node, (ir.Read, ir.Assign)):
        return (node.local, *ir.operands_of(node))
    return ir.operands_of(node)
