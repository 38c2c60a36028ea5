"""For debug mode: a kernel as serial code that stops at the first race between its iterations.

Each element of a watched array has three *stamps* in a shadow array: those of the first read, the
first store and the first atomic of the parallel loop at hand. Iterations run in order, so an access
races if it meets a stamp of the wrong kind from an earlier iteration of the same loop.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.locks import has_lock
from tack.ir.faults import Fault
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import SIGNED, i32, i64

# A stamp is the loop's number, then the iteration's, then the access's.
_ACCESS_BITS, _ITERATION_BITS = 18, 35

STAMPS = 3
_KINDS: dict[type, int] = {ir.Load: 0, ir.Store: 1, ir.Atomic: 2}


class Watched(NamedTuple):
    """After a race, the report holds the later access's position, its stamp, and the earlier's."""

    body: ir.Body
    accesses: list[tuple[ir.Access, ir.Parallel]]

    def decode(self, stamp: int) -> tuple[ir.Access, ir.Parallel, int]:
        """The access, its loop, and the iteration in row-major order."""
        rest, number = divmod(stamp, 1 << _ACCESS_BITS)
        return *self.accesses[number], rest % (1 << _ITERATION_BITS)


def watch(body: ir.Body, shadows: Mapping[ir.Buffer, ir.Buffer], report: ir.Buffer) -> Watched:
    """The result neither prints nor gives a value, as it is for a rehearsal on copies."""
    watcher = _Watcher(shadows, report)
    return Watched(watcher.rewrite(body), watcher.accesses)


class _Watcher(Rewriter):
    def __init__(self, shadows: Mapping[ir.Buffer, ir.Buffer], report: ir.Buffer) -> None:
        super().__init__()
        self._shadows, self._report = shadows, report
        self.accesses: list[tuple[ir.Access, ir.Parallel]] = []
        self._totals: dict[ir.Reduction, ir.Local] = {}
        self._local_arrays: dict[ir.Buffer, ir.Buffer] = {}
        self._loops = 0
        self._inside: tuple[ir.Parallel, ir.Value] | None = None  # With its iteration's stamp.

    def statement(self, node: ir.Statement) -> None:
        builder = self.builder
        match node:
            case ir.Parallel():
                self._in_order(node)
            case ir.Accumulate(reduction, value):
                total = self._totals[reduction]
                builder.assign(
                    total, builder.op(reduction.op, builder.read(total), self.new(value))
                )
            case ir.Reduced(reduction):
                is_used = reduction in self._totals
                self.values[node] = (
                    builder.read(self._totals[reduction]) if is_used else reduction.identity
                )
            case ir.Print():
                pass
            case ir.Store(buffer) if buffer.space is ir.Space.SCRATCH:
                builder.store(self._as_local(buffer), self.new(node.index), self.new(node.value))
            case ir.Load(buffer) if buffer.space is ir.Space.SCRATCH:
                self.values[node] = builder.load(self._as_local(buffer), self.new(node.index))
            case ir.Atomic(buffer=ir.Buffer(space=ir.Space.SCRATCH)):
                # Drop a turnstile. The stamps find its race too, and name both iterations.
                self.values[node] = ir.const(node.type, 0)
            case ir.Atomic("cas"):  # It is meant to meet plain loads of its element.
                super().statement(node)
            case _:
                if isinstance(node, ir.Access) and node.buffer in self._shadows and self._inside:
                    self._stamp(node, *self._inside)
                super().statement(node)

    def _as_local(self, scratch: ir.Buffer) -> ir.Buffer:
        """A rehearsal is one launch, so it needs no memory that outlives one."""
        return self._local_arrays.setdefault(scratch, replace(scratch, space=ir.Space.PRIVATE))

    def _in_order(self, loop: ir.Parallel) -> None:
        builder = self.builder
        for node in ir.walk(loop.body):
            if isinstance(node, ir.Accumulate) and node.reduction not in self._totals:
                self._totals[node.reduction] = builder.declare("total", node.reduction.identity)
        self._loops += 1
        with builder.inside() as scope:
            number: ir.Value = ir.const(i64, 0)
            for index, count in zip(loop.indices, loop.counts, strict=True):
                number = builder.op("add", builder.op("mul", number, self.new(count)), index)
            number = builder.with_number("add", number, self._loops << _ITERATION_BITS)
            if not has_lock(loop.body):
                self._inside = loop, builder.with_number("mul", number, 1 << _ACCESS_BITS)
            self.statements(loop.body)
            self._inside = None
        body = scope.body
        for index, count in reversed(list(zip(loop.indices, loop.counts, strict=True))):
            body = (ir.For(index, self.new(count), body, loop.span),)
        builder.splice(body)

    def _stamp(self, node: ir.Access, loop: ir.Parallel, iteration: ir.Value) -> None:
        builder, make, shadow = self.builder, self.builder.op, self._shadows[node.buffer]
        position, own = self.new(node.index), _KINDS[type(node)]
        stamp = builder.with_number("add", iteration, len(self.accesses))
        self.accesses.append((node, loop))
        loop_start = ir.const(i64, self._loops << _ITERATION_BITS + _ACCESS_BITS)
        first = builder.with_number("mul", position, STAMPS)
        for kind in _KINDS.values():
            place = builder.with_number("add", first, kind)
            seen = builder.load(shadow, place)
            is_of_this_loop = make("le", loop_start, seen)
            races = make("and", is_of_this_loop, make("lt", seen, iteration))
            if kind == own:
                builder.store(shadow, place, make("select", is_of_this_loop, seen, stamp))
                if not isinstance(node, ir.Store):
                    continue
                races = make("and", races, self._changes_the_element(node))
            with builder.when(races):
                for word, value in enumerate((position, stamp, seen)):
                    builder.store(self._report, ir.const(i32, word), value)
                never = ir.const(i64, 0)
                builder.check(never, never, Fault("index", "", node.span))  # That ends the run.

    def _changes_the_element(self, node: ir.Store) -> ir.Value:
        """Any number of iterations may store the same thing, as they do in a flag."""
        builder, type = self.builder, SIGNED[node.buffer.element.bits]
        pair = builder.load(node.buffer, self.new(node.index)), self.new(node.value)
        return builder.op("ne", *[builder.op("bitcast", each, type=type) for each in pair])
