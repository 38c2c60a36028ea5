"""A thread notes a failed check in its registers, and reports it when it has finished.

That keeps branches and stores out of the way of its loads. Its accesses have been guarded already.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.faults import FaultRecord
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import ScalarType, i32, i64, u32, u64


def expand_checks(body: ir.Body, channel: ir.FaultChannel) -> ir.Body:
    return _Reporter(body, channel).reporting(body)


def _has(kind: type, body: ir.Body) -> bool:
    return any(isinstance(node, kind) for node in ir.walk(body))


class _Reporter(Rewriter):
    def __init__(self, body: ir.Body, channel: ir.FaultChannel) -> None:
        super().__init__()
        self._channel = channel
        self._numbers = {fault: number for number, fault in enumerate(channel.sites, start=1)}
        is_wide = any(isinstance(n, ir.Check) and n.index.type is i64 for n in ir.walk(body))
        self._type: ScalarType = i64 if is_wide else i32
        self._has_checked = False

    def reporting(self, body: ir.Body) -> ir.Body:
        builder = self.builder
        with builder.inside() as scope:
            self._site = builder.declare("failed_site", ir.const(i32, 0))
            self._index = builder.declare("failed_index", ir.const(self._type, 0))
            self._extent = builder.declare("failed_extent", ir.const(self._type, 0))
            self.statements(body)
            if not scope.has_ended:
                self._report()
        return scope.body

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Check):
            self._note(node)
        elif isinstance(node, (ir.Loop, ir.For)) and self._may_run_away(node):
            self._leave_after_a_failure(node)
        else:
            super().statement(node)

    def _has_failed(self) -> ir.Value:
        return self.builder.is_nonzero(self.builder.read(self._site))

    def _note(self, check: ir.Check) -> None:
        """Only the first failure is the program's own. Later ones may come from a skipped load."""
        builder, index, extent = self.builder, self.new(check.index), self.new(check.extent)
        self._has_checked = True
        is_first = builder.op(
            "not", builder.op("or", builder.is_within(index, extent), self._has_failed())
        )
        number = ir.const(i32, self._numbers[check.fault])
        for local, value in ((self._site, number), (self._index, index), (self._extent, extent)):
            noted = builder.cast(value, local.type)
            builder.assign(local, builder.op("select", is_first, noted, builder.read(local)))

    def _may_run_away(self, loop: ir.Loop | ir.For) -> bool:
        """A skipped load gives 0, and a loop that searches for something else might never end."""
        searches = _has(ir.Exit, loop.body) if isinstance(loop, ir.For) else True
        is_exposed = self._has_checked or _has(ir.Check, loop.body)
        return searches and is_exposed and not has_barrier(loop.body)

    def _leave_after_a_failure(self, loop: ir.Loop | ir.For) -> None:
        builder, end = self.builder, ir.Label("failed")

        def leave() -> None:
            with builder.when(self._has_failed()):
                builder.exit(end)

        with builder.inside() as block:
            checks_inside = _has(ir.Check, loop.body)
            if not checks_inside:
                leave()
            with builder.inside() as round:
                if checks_inside:
                    leave()
                self.statements(loop.body)
            if isinstance(loop, ir.For):
                builder.emit(ir.For(loop.index, self.new(loop.count), round.body, loop.span))
            else:
                builder.emit(ir.Loop(round.body, loop.span))
        builder.emit(ir.Block(end, block.body, loop.span))

    def _report(self) -> None:
        """The thread that takes the record fills it. Looking first spares the others an atomic."""
        builder, record = self.builder, self._channel.record
        flag = ir.const(i32, FaultRecord.IS_TAKEN)
        with builder.when(self._has_failed()):
            with builder.when(builder.with_number("eq", builder.load(record, flag), 0)):
                was = builder.emit(ir.Atomic("max", record, flag, ir.const(u32, 1), builder.span))
                with builder.when(builder.with_number("eq", was, 0)):
                    self._fill(record)

    def _fill(self, record: ir.Buffer) -> None:
        builder = self.builder
        words: dict[int, ir.Value] = {
            FaultRecord.KERNEL: self._channel.kernel,
            FaultRecord.SITE: builder.with_number("sub", builder.read(self._site), 1),
        }
        for start, local in ((FaultRecord.INDEX, self._index), (FaultRecord.EXTENT, self._extent)):
            words[start] = wide = builder.cast(builder.read(local), u64)
            words[start + 1] = builder.with_number("shr", wide, 32)
        for position, value in words.items():
            builder.store(record, ir.const(i32, position), builder.cast(value, u32))
