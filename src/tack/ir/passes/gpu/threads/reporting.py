"""A thread notes a failed check in two registers, and reports it when it has finished.

That keeps branches and stores out of the way of its loads. Its accesses have been guarded already.
"""

from collections import ChainMap

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind, changing_values
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.faults import FaultRecord
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import boolean, i32, i64, u32, u64


def expand_checks(loop: ir.Parallel, channel: ir.FaultChannel) -> ir.Body:
    expander = _Expander(loop, channel)
    with expander.builder.inside() as scope:
        expander.has_failed = expander.builder.declare("has_failed", ir.const(boolean, False))
        expander.reporting(loop.body)
    return remove_dead_code(scope.body, keeps_totals=True)


def _has(kind: type, body: ir.Body) -> bool:
    return any(isinstance(node, kind) for node in ir.walk(body))


def _only_checks(node: ir.Statement) -> bool:
    """Whether it is a branch that a thread takes only to fail, as before a loop that it skips."""
    if not isinstance(node, ir.If) or node.otherwise:
        return False
    kinds = [type(each) for each in node.then if not isinstance(each, ir.Op)]
    return len(kinds) > 1 and set(kinds) == {ir.Check}


class _Notes:
    """The first failure among some checks. Later ones may only come from a skipped load."""

    def __init__(self, site: ir.Local, index: ir.Local, extent: ir.Local | None) -> None:
        self.site, self.index = site, index  # The site counts from 1 in `kinds`.
        self.extent = extent  # Only if one can change, as the length of a slice can.
        self.kinds: dict[tuple[int, ir.Value], int] = {}  # By the fault's number and the extent.


class _Expander(Rewriter):
    has_failed: ir.Local
    _notes: _Notes

    def __init__(self, loop: ir.Parallel, channel: ir.FaultChannel) -> None:
        super().__init__()
        self._body, self._channel, self._changing = loop.body, channel, changing_values(loop)
        self._numbers = {fault: number for number, fault in enumerate(channel.sites)}
        self._has_checked = False

    def reporting(self, body: ir.Body) -> None:
        """Registers are scarce, so checks that are off the usual way have notes of their own."""
        builder = self.builder
        apart = {each for node in ir.walk(body) if _only_checks(node) for each in ir.walk((node,))}
        checks = [n for n in ir.walk(body) if isinstance(n, ir.Check) and n not in apart]
        type = i64 if any(check.index.type is i64 for check in checks) else i32
        site = builder.declare("failed_site", ir.const(i32, 0))
        index, extent = builder.declare("failed_index", ir.const(type, 0)), None
        if any(check.extent in self._changing for check in checks):
            extent = builder.declare("failed_extent", ir.const(type, 0))
        notes = self._notes = _Notes(site, index, extent)
        self.statements(body)
        if notes.kinds and not builder.scope.has_ended:
            with builder.when(builder.is_nonzero(builder.read(site))):
                self._report(notes, body)

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.If) and _only_checks(node):
            outer = self._notes
            with self.builder.when(self.new(node.condition)):
                self.reporting(node.then)
            self._notes = outer
        elif isinstance(node, ir.Check):
            self._note(node)
        elif isinstance(node, (ir.Loop, ir.For)) and self._may_run_away(node):
            self._leave_after_a_failure(node)
        else:
            super().statement(node)

    def _note(self, check: ir.Check) -> None:
        builder, notes, index = self.builder, self._notes, self.new(check.index)
        self._has_checked = True
        key = self._numbers[check.fault], check.extent
        site = ir.const(i32, notes.kinds.setdefault(key, len(notes.kinds) + 1))
        fails = builder.op("not", builder.is_within(index, self.new(check.extent)))
        builder.assign(self.has_failed, builder.op("or", builder.read(self.has_failed), fails))
        is_first = builder.op("and", fails, builder.with_number("eq", builder.read(notes.site), 0))
        pairs = [(notes.site, site), (notes.index, index)]
        if notes.extent is not None:
            pairs.append((notes.extent, self.new(check.extent)))
        for local, value in pairs:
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
            with builder.when(builder.read(self.has_failed)):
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

    def _report(self, notes: _Notes, body: ir.Body) -> None:
        """The thread that takes the record fills it. Looking first spares the others an atomic."""
        builder, record = self.builder, self._channel.record
        flag = ir.const(i32, FaultRecord.IS_TAKEN)
        with builder.when(builder.with_number("eq", builder.load(record, flag), 0)):
            was = builder.emit(ir.Atomic("max", record, flag, ir.const(u32, 1), builder.span))
            with builder.when(builder.with_number("eq", was, 0)):
                for position, value in self._words(notes, body).items():
                    builder.store(record, ir.const(i32, position), builder.cast(value, u32))

    def _words(self, notes: _Notes, body: ir.Body) -> dict[int, ir.Value]:
        """Extents that are the same throughout a launch are computed again, and not noted."""
        builder, again = self.builder, Rewriter()
        again.builder, again.values = builder, ChainMap({}, self.values)
        if notes.extent is None:
            again.statements(arithmetic_behind([extent for _, extent in notes.kinds], body))
        else:
            again.values.update({each: builder.read(notes.extent) for _, each in notes.kinds})
        number: ir.Value = ir.const(i32, 0)
        extent: ir.Value = ir.const(i64, 0)
        site = builder.read(notes.site)
        for (own_number, own_extent), own_site in notes.kinds.items():
            is_it = builder.with_number("eq", site, own_site)
            number = builder.op("select", is_it, ir.const(i32, own_number), number)
            extent = builder.op("select", is_it, builder.cast(again.new(own_extent), i64), extent)
        words = {FaultRecord.KERNEL.value: self._channel.kernel, FaultRecord.SITE.value: number}
        index = builder.read(notes.index)
        for start, value in ((FaultRecord.INDEX, index), (FaultRecord.EXTENT, extent)):
            words[start] = wide = builder.cast(value, u64)
            words[start + 1] = builder.with_number("shr", wide, 32)
        return words
