"""Compute a square root or a quotient only where its result is wanted.

A short branch has become a `select`, with both arms computed. But a branch around these operations
usually keeps out a negative or a zero, and for those a GPU leaves its fast path for a long routine.
"""

from collections import Counter

from tack.ir import nodes as ir
from tack.ir.operations import OPERATIONS
from tack.ir.passes.rewriter import Rewriter


def guard_slow_arms(body: ir.Body) -> ir.Body:
    loops = tuple(node for node in body if isinstance(node, ir.Parallel))
    statements = list(ir.walk(loops))
    if not any(map(is_slow_on_edges, statements)):
        return body
    uses: Counter[object] = Counter(value for node in statements for value in ir.operands_of(node))
    arms: dict[ir.Op, list[list[ir.Op]]] = {}
    for inner in (each for node in statements for each in ir.bodies_of(node)):
        movable = {node: k for k, node in enumerate(inner) if uses[node] == 1 and _is_plain(node)}
        for node in inner:
            if isinstance(node, ir.Op) and node.op == "select":
                both = [_behind(value, movable) for value in node.operands[1:]]
                if any(is_slow_on_edges(each) for arm in both for each in arm):
                    arms[node] = both
    return _Guarder(arms).rewrite(body) if arms else body


def is_slow_on_edges(node: ir.Statement) -> bool:
    return isinstance(node, ir.Op) and OPERATIONS[node.op].uses_divider


def _is_plain(node: ir.Statement) -> bool:
    return isinstance(node, ir.Op) and node.op != "select"


def _behind(value: ir.Value, movable: dict[ir.Statement, int]) -> list[ir.Op]:
    """The operations that serve nothing but this value, in order."""
    found, pending = [], [value]
    while pending:
        if isinstance(node := pending.pop(), ir.Op) and node in movable:
            found.append(node)
            pending += node.operands
    return sorted(found, key=movable.__getitem__)


class _Guarder(Rewriter):
    def __init__(self, arms: dict[ir.Op, list[list[ir.Op]]]) -> None:
        super().__init__()
        self._arms = arms
        self._moved = {node for both in arms.values() for arm in both for node in arm}

    def statement(self, node: ir.Statement) -> None:
        if node not in self._moved:
            super().statement(node)

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node not in self._arms:
            return super().operation(node, *operands)
        builder, bodies = self.builder, []
        result = builder.declare("chosen", ir.const(node.type, 0))
        for arm, value in zip(self._arms[node], node.operands[1:], strict=True):
            with builder.inside() as scope:
                for each in arm:
                    super().statement(each)
                builder.assign(result, self.new(value))
            bodies.append(scope.body)
        builder.emit(ir.If(operands[0], bodies[0], bodies[1], node.span))
        return builder.read(result)
