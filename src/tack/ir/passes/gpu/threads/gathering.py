"""Atomics on few elements, gathered near the threads and passed on once.

Memory serves the atomics on one cache line one after another. A thread's register has no such
queue, and each workgroup's shared memory has its own.
"""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.builder import Builder
from tack.ir.passes.expand import combined
from tack.ir.passes.gpu.threads.thread import Iteration, Thread
from tack.ir.types import SIGNED, ScalarType, i32, i64, u32

Totals = Mapping[ir.Atomic, ir.Local] | Mapping[ir.Reduction, ir.Local]
_Copies = Mapping[ir.Buffer, ir.Buffer]  # For an argument, the workgroup's shared copy.


def run_in_rounds(
    thread: Thread,
    rounds: ir.Rounds,
    groups: ir.Value,
    shared_atomics: Container[tuple[str, ScalarType]],
) -> None:
    builder, body = thread.builder, thread.loop.body
    ops = {node.buffer: node.op for node in ir.walk(body) if isinstance(node, ir.Atomic)}
    totals = {
        node: builder.declare("total", ir.identity(node.op, node.type)) for node in rounds.fixed
    }
    copies = {
        buffer: ir.Buffer(buffer.element, buffer.name, ir.Space.SHARED, size=rounds.capacity)
        for buffer in rounds.copied
        if (ops[buffer], buffer.element) in shared_atomics
    }
    if copies:
        # Not under the condition, where PoCL 3.0 mistranslates a barrier.
        for buffer, copy in copies.items():
            with _each_element(thread, buffer, rounds.are_small) as index:
                builder.store(copy, index, ir.identity(ops[buffer], buffer.element))
        builder.emit(ir.Barrier(builder.span))
        with builder.when(rounds.are_small):
            _each_round(thread, groups, totals, copies)
        with builder.otherwise():
            _each_round(thread, groups, totals, {})
        builder.emit(ir.Barrier(builder.span))
        for buffer, copy in copies.items():
            with _each_element(thread, buffer, rounds.are_small) as index:
                _pass_on(builder, ops[buffer], buffer, index, builder.load(copy, index))
    else:
        _each_round(thread, groups, totals, {})

    indices = Iteration(thread, thread.loop.indices)
    indices.statements(arithmetic_behind([node.index for node in totals], body))
    for node, total in totals.items():
        _pass_on(builder, node.op, node.buffer, indices.new(node.index), builder.read(total))


def _each_round(thread: Thread, groups: ir.Value, totals: Totals, copies: _Copies) -> None:
    """Workgroup g takes every `groups`th tile of iterations, from the gth."""
    builder, make = thread.builder, thread.builder.op
    tiles_ahead = builder.parts(make("sub", thread.total, thread.number), ir.WORKGROUP_SIZE)
    rounded_up = builder.cast(builder.with_number("sub", make("add", tiles_ahead, groups), 1), u32)
    with builder.count(make("quot", rounded_up, builder.cast(groups, u32))) as turn:
        stride = builder.with_number("mul", groups, ir.WORKGROUP_SIZE)
        position = make("add", thread.number, make("mul", builder.cast(turn, i64), stride))
        Gatherer(thread, position, totals, copies).statements(thread.loop.body)


@contextmanager
def _each_element(thread: Thread, buffer: ir.Buffer, is_copied: ir.Value) -> Iterator[ir.Value]:
    """The threads of a workgroup take turns."""
    builder, member = thread.builder, thread.member()
    length = builder.op("select", is_copied, builder.product(buffer.length), ir.const(i64, 0))
    turns = builder.parts(builder.op("sub", length, member), ir.WORKGROUP_SIZE)
    with builder.count(builder.cast(turns, i32), is_cold=True) as k:
        start = builder.with_number("mul", k, ir.WORKGROUP_SIZE)
        yield builder.op("add", start, builder.cast(member, i32))


def _pass_on(
    builder: Builder, op: str, buffer: ir.Buffer, index: ir.Value, total: ir.Value
) -> None:
    """Apply a total to memory only if it has had an update. Otherwise the index may be invalid."""
    pair = [total, ir.identity(op, total.type)]
    if total.type.is_float:
        pair = [builder.op("bitcast", each, type=SIGNED[total.type.bits]) for each in pair]
    with builder.when(builder.op("ne", *pair)):
        builder.emit(ir.Atomic(op, buffer, index, total, builder.span))


class Gatherer(Iteration):
    """Copies the iteration at `position`, and diverts its updates to these totals and copies."""

    def __init__(self, thread: Thread, position: ir.Value, totals: Totals, copies: _Copies) -> None:
        super().__init__(thread, thread.coordinates(position, thread.loop.counts))
        self._totals: dict[object, ir.Local] = dict(totals.items())
        self._copies = copies

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Accumulate):
            self._gather(self._totals[node.reduction], node.reduction.op, node.value)
        elif isinstance(node, ir.Atomic) and node in self._totals:
            self._gather(self._totals[node], node.op, node.value)
        elif isinstance(node, ir.Atomic) and node.buffer in self._copies:
            super().statement(replace(node, buffer=self._copies[node.buffer]))
        else:
            super().statement(node)

    def _gather(self, total: ir.Local, op: str, value: ir.Value) -> None:
        builder = self.builder
        builder.assign(total, combined(builder, op, builder.read(total), self.new(value)))
