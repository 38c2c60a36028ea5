"""For debug mode: a kernel as serial code that stops at the first race between its iterations.

Each element of a watched array has three *stamps* in a shadow array: those of the first read, the
first store and the first atomic of the parallel loop at hand. Iterations run in order, so an access
races if it meets a stamp of the wrong kind from an earlier iteration of the same loop.

With barriers, each stamp has two companions. One is its *phase*: how many barriers its iteration
had passed. An access of the same workgroup in an earlier phase does not race, and gives up its
stamp. The other is the stamp of a second iteration in that phase. Iterations take turns within a
phase, so one can come back to an element that it stamped first, after others have been there.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.locks import has_lock
from tack.ir.analysis.workgroups import has_barrier, uses_workgroup
from tack.ir.faults import Fault
from tack.ir.passes.cpu.loop_forms import with_sums_spelled
from tack.ir.passes.cpu.workgroups import split_at_barriers
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import SIGNED, i32, i64

# A stamp is the loop's number, then the iteration's, then the access's.
_ACCESS_BITS, _ITERATION_BITS = 18, 35

_ZERO = ir.const(i64, 0)
_KINDS: dict[type, int] = {ir.Load: 0, ir.Store: 1, ir.Atomic: 2}


class Watched(NamedTuple):
    """After a race, the report holds the later access's position, its stamp, and the earlier's."""

    body: ir.Body
    accesses: list[tuple[ir.Access, ir.Parallel]]
    words: int  # In a shadow, for each element.

    def decode(self, stamp: int) -> tuple[ir.Access, ir.Parallel, int]:
        """The access, its loop, and the iteration in row-major order."""
        rest, number = divmod(stamp, 1 << _ACCESS_BITS)
        return *self.accesses[number], rest % (1 << _ITERATION_BITS)


def watch(body: ir.Body, shadows: Mapping[ir.Buffer, ir.Buffer], report: ir.Buffer) -> Watched:
    """The result neither prints nor gives a value, as it is for a rehearsal on copies."""
    watcher = _Watcher(shadows, report, len(_KINDS) * (3 if has_barrier(body) else 1))
    return Watched(
        _WithoutScratch().rewrite(watcher.rewrite(body)), watcher.accesses, watcher.words
    )


class _WithoutScratch(Rewriter):
    """A rehearsal is one launch, so it needs no memory that outlives one."""

    def __init__(self) -> None:
        super().__init__()
        self._local_arrays: dict[ir.Buffer, ir.Buffer] = {}

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Store(buffer) if buffer.space is ir.Space.SCRATCH:
                self.builder.store(self._local(buffer), self.new(node.index), self.new(node.value))
            case ir.Load(buffer) if buffer.space is ir.Space.SCRATCH:
                self.values[node] = self.builder.load(self._local(buffer), self.new(node.index))
            case _:
                super().statement(node)

    def _local(self, scratch: ir.Buffer) -> ir.Buffer:
        return self._local_arrays.setdefault(scratch, replace(scratch, space=ir.Space.PRIVATE))


class _Watcher(Rewriter):
    def __init__(
        self, shadows: Mapping[ir.Buffer, ir.Buffer], report: ir.Buffer, words: int
    ) -> None:
        super().__init__()
        self._shadows, self._report, self.words = dict(shadows), report, words
        self.accesses: list[tuple[ir.Access, ir.Parallel]] = []
        self._totals: dict[ir.Reduction, ir.Local] = {}
        self._loops = 0
        self._phase: ir.Local | None = None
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
            case ir.Barrier() if self._phase is not None:
                builder.assign(
                    self._phase, builder.with_number("add", builder.read(self._phase), 1)
                )
                super().statement(node)
            case ir.Atomic(buffer=ir.Buffer(space=ir.Space.SCRATCH)):
                # Drop a turnstile. The stamps find its race too, and name both iterations.
                self.values[node] = ir.const(node.type, 0)
            case ir.Atomic("cas"):  # It is meant to meet plain loads of its element.
                super().statement(node)
            case _:
                if isinstance(node, ir.Access) and node.buffer in self._shadows and self._inside:
                    self._stamp(node, *self._inside)
                super().statement(node)

    def _in_order(self, loop: ir.Parallel) -> None:
        builder = self.builder
        for node in ir.walk(loop.body):
            if isinstance(node, ir.Accumulate) and node.reduction not in self._totals:
                self._totals[node.reduction] = builder.declare("total", node.reduction.identity)
        self._loops += 1
        for buffer in ir.buffers_of(loop.body):
            if buffer.space is ir.Space.SHARED and buffer not in self._shadows:
                self._add_shadow(buffer)
        with builder.inside() as scope:
            number: ir.Value = ir.const(i64, 0)
            for index, count in zip(loop.indices, loop.counts, strict=True):
                number = builder.op("add", builder.op("mul", number, self.new(count)), index)
            number = builder.with_number("add", number, self._loops << _ITERATION_BITS)
            if not has_lock(loop.body):
                self._inside = loop, builder.with_number("mul", number, 1 << _ACCESS_BITS)
            self._phase = builder.declare("phase", _ZERO) if has_barrier(loop.body) else None
            self.statements(loop.body)
            self._inside = None
        body = scope.body
        if uses_workgroup(loop.body):
            counts = tuple(map(self.new, loop.counts))
            groups = split_at_barriers(replace(loop, counts=counts, body=with_sums_spelled(body)))
            count = builder.parts(builder.product(counts), ir.WORKGROUP_SIZE)
            builder.emit(ir.For(groups.number, count, groups.body, loop.span))
            return
        for index, count in reversed(list(zip(loop.indices, loop.counts, strict=True))):
            body = (ir.For(index, self.new(count), body, loop.span),)
        builder.splice(body)

    def _add_shadow(self, shared: ir.Buffer) -> None:
        shadow = ir.Buffer(i64, "stamps", ir.Space.SHARED, size=shared.size * self.words)
        self._shadows[shared] = shadow
        with self.builder.count(ir.const(i64, shadow.size), is_cold=True) as position:
            self.builder.store(shadow, position, _ZERO)

    def _stamp(self, node: ir.Access, loop: ir.Parallel, iteration: ir.Value) -> None:
        builder, make, shadow = self.builder, self.builder.op, self._shadows[node.buffer]
        position, own = self.new(node.index), _KINDS[type(node)]
        stamp = builder.with_number("add", iteration, len(self.accesses))
        self.accesses.append((node, loop))
        group_start = builder.with_number("and", iteration, -ir.WORKGROUP_SIZE << _ACCESS_BITS)
        loop_start: ir.Value = ir.const(i64, self._loops << _ITERATION_BITS + _ACCESS_BITS)
        if node.buffer.space is ir.Space.SHARED:  # Each workgroup has another.
            loop_start = group_start
        first = builder.with_number("mul", position, self.words)
        for kind in _KINDS.values():
            place = builder.with_number("add", first, kind)
            seen = builder.load(shadow, place)
            counts = make("le", loop_start, seen)
            rival, is_other = seen, make("lt", seen, iteration)
            if self._phase is not None:
                beside = builder.with_number("add", place, len(_KINDS))
                phase = builder.read(self._phase)
                is_current = make("eq", builder.load(shadow, beside), phase)
                counts = make("and", counts, make("or", is_current, make("lt", seen, group_start)))
                spare = builder.with_number("add", beside, len(_KINDS))
                second = builder.load(shadow, spare)
                is_own = make("eq", builder.with_number("and", seen, -1 << _ACCESS_BITS), iteration)
                rival = make("select", is_own, second, seen)
                is_other = builder.is_nonzero(rival)
                if kind == own:
                    second = make("select", is_own, second, stamp)
                    builder.store(shadow, spare, make("select", counts, second, _ZERO))
                    builder.store(shadow, beside, phase)
            races = make("and", counts, is_other)
            if kind == own:
                builder.store(shadow, place, make("select", counts, seen, stamp))
                if not isinstance(node, ir.Store):
                    continue
                races = make("and", races, self._changes_the_element(node))
            with builder.when(races):
                for word, value in enumerate((position, stamp, rival)):
                    builder.store(self._report, ir.const(i32, word), value)
                builder.check(_ZERO, _ZERO, Fault("index", "", node.span))  # That ends the run.

    def _changes_the_element(self, node: ir.Store) -> ir.Value:
        """Any number of iterations may store the same thing, as they do in a flag."""
        builder, type = self.builder, SIGNED[node.buffer.element.bits]
        pair = builder.load(node.buffer, self.new(node.index)), self.new(node.value)
        return builder.op("ne", *[builder.op("bitcast", each, type=type) for each in pair])
