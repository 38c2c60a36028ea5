"""Make each access to a lock an ordered atomic, so that its next holder sees what the last did."""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.locks import find_locks
from tack.ir.passes.rewriter import Rewriter


def order_locks(body: ir.Body) -> ir.Body:
    locks = {node: find_locks(node) for node in body if isinstance(node, ir.Parallel)}
    return _Orderer(locks).rewrite(body) if any(locks.values()) else body


class _Orderer(Rewriter):
    def __init__(self, locks: dict[ir.Parallel, set[ir.Buffer]]) -> None:
        super().__init__()
        self._locks_of = locks
        self._locks: set[ir.Buffer] = set()

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Parallel):
            self._locks = self._locks_of[node]
            super().statement(node)
            self._locks = set()
        elif isinstance(node, ir.Access) and node.buffer in self._locks:
            ordered = replace(_as_atomic(node), is_ordered=True)
            super().statement(ordered)
            if isinstance(node, (ir.Load, ir.Atomic)):
                self.values[node] = self.new(ordered)
        else:
            super().statement(node)


def _as_atomic(node: ir.Access) -> ir.Atomic:
    buffer, zero = node.buffer, ir.const(node.buffer.element, 0)
    match node:
        case ir.Atomic():
            return node
        case ir.Load():
            return ir.Atomic("cas", buffer, node.index, zero, node.span, expected=zero)
        case ir.Update() if node.change.type is buffer.element:
            return ir.Atomic("add", buffer, node.index, node.change, node.span)
        case _:
            return ir.Atomic("exchange", buffer, node.index, node.value, node.span)
