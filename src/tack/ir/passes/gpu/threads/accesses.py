"""Give a thread's accesses their fastest forms, and addresses that its compiler gets right.

Three analyses choose: `joining`, `reloads` and `widenings`. Besides, an atomic addition whose
result goes unused becomes a `WideWrite`, so that threads with one address can share an atomic.
"""

import functools
from collections.abc import Container, Mapping
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics
from tack.ir.analysis.affine import Affine
from tack.ir.passes.gpu.threads.joining import ALIGNMENT, Field, Record, find_records
from tack.ir.passes.gpu.threads.reloads import find_reloads
from tack.ir.passes.gpu.threads.toolchain import Toolchain
from tack.ir.passes.gpu.threads.widenings import find_risky_widenings, hidden_widening
from tack.ir.passes.rewriter import Copier

# Records take a second version of the code. That is too dear for a longer body, and not worth it
# for a few accesses with constant indices.
_MOST_IN_TWO_VERSIONS = 4_000  # Statements.
_FEW_CONSTANTS = 16


class _Choices(NamedTuple):
    widenings: Container[ir.Statement]
    additions: Container[ir.Statement]
    reloads: Container[ir.Statement]
    records: Mapping[ir.Statement, Record]


def tune_accesses(body: ir.Body, toolchain: Toolchain, *, is_disjoint: bool) -> ir.Body:
    if not (toolchain.hides_widenings or toolchain.has_wide_accesses):
        return body
    sums, statements = Affine(body, 32), list(ir.walk(body))
    widenings = find_risky_widenings(statements, sums) if toolchain.hides_widenings else ()
    additions = _unobserved_additions(body) if toolchain.has_wide_accesses else set()
    may_reorder = toolchain.has_wide_accesses and is_disjoint
    reloads = find_reloads(body) if may_reorder else {}
    may_join = may_reorder and len(statements) <= _MOST_IN_TWO_VERSIONS
    records = find_records(body, sums, additions, reloads) if may_join else {}
    indices = [record.anchor.index for record in records.values()]
    if len(indices) <= _FEW_CONSTANTS and all(isinstance(each, ir.Const) for each in indices):
        records = {}
    choices = _Choices(widenings, additions, reloads, records)
    return _Tuner(choices).rewrite(body) if any(choices) else body


def _unobserved_additions(body: ir.Body) -> set[ir.Atomic]:
    atomics = (node for node in ir.walk(body) if isinstance(node, ir.Atomic) and node.op == "add")
    additions = {n for n in atomics if n.buffer.space is not ir.Space.SHARED and not n.is_ordered}
    return additions and additions - observed_atomics(body)


class _Tuner(Copier):
    def __init__(self, choices: _Choices) -> None:
        super().__init__()
        self._choices = choices

    def statement(self, node: ir.Statement) -> None:
        choices = self._choices
        match node:
            case ir.Op() if node in choices.widenings:
                operand = self.new(node.operands[0])
                self.values[node] = hidden_widening(self.builder, operand, node.type)
            case ir.Load() | ir.Store() | ir.Atomic() if node in choices.records:
                self._field(node, choices.records[node])
            case ir.Load() | ir.Atomic() if node in choices.reloads or node in choices.additions:
                self._field(node, Record([[node]], node))
            case ir.Parallel() if choices.records:
                self._two_versions(node)
            case _:
                super().statement(node)

    def _two_versions(self, loop: ir.Parallel) -> None:
        """Only a call's addresses show whether its records are aligned, so each thread tests."""
        builder, choices = self.builder, self._choices
        buffers = dict.fromkeys(record.anchor.buffer for record in choices.records.values())
        with builder.inside() as scope:
            starts: list[ir.Value] = [builder.emit(ir.Address(b, loop.span)) for b in buffers]
            bits = functools.reduce(functools.partial(builder.op, "or"), starts)
            excess = builder.with_number("and", bits, ALIGNMENT - 1)
            with builder.when(builder.with_number("eq", excess, 0)):
                self.statements(loop.body)
            self._choices = choices._replace(records={})
            with builder.otherwise():
                self.statements(loop.body)
        counts = tuple(map(self.new, loop.counts))
        builder.emit(ir.Parallel(loop.indices, counts, scope.body, loop.span))

    def _field(self, node: Field, record: Record) -> None:
        emit, span = self.builder.emit, node.span
        place = node.buffer, self.new(node.index), record.position(node)
        if isinstance(node, ir.Load) and node is record.anchor:
            is_reload = node in self._choices.reloads
            self.values[node] = emit(ir.WideLoad(*place, len(record.fields), is_reload, span))
        elif isinstance(node, ir.Load):
            load = isinstance(record.anchor, ir.Load) and self.new(record.anchor)
            assert isinstance(load, ir.WideLoad)
            self.values[node] = emit(ir.Neighbour(load, record.position(node), span))
        elif node is record.anchor:
            values = tuple(self.new(ir.operands_of(each)[1]) for (each,) in record.fields)
            emit(ir.WideWrite(*place, values, isinstance(node, ir.Atomic), span))
