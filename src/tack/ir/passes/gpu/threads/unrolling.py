"""A thread that only loads and adds needs several loads under way to keep the memory busy."""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.passes.rewriter import edited

_ROUNDS_IN_FLIGHT = 8
_LIGHT_LOOP = 48  # Statements.
_HEAVY = (ir.Call, ir.For, ir.Loop, ir.Exit, ir.Barrier, ir.Store, ir.Atomic)


def unroll_light_loops(body: ir.Body) -> ir.Body:
    def mark(node: ir.Statement) -> ir.Statement:
        if isinstance(node, ir.For) and not (node.index.is_cold or type(node.count) is ir.Const):
            if rounds := rounds_to_overlap(node.body):
                return replace(node, unroll=rounds)
        return node

    return edited(body, lambda _: True, mark)


def rounds_to_overlap(body: ir.Body) -> int:
    """For a loop with this body. With 0, the vendor's compiler chooses."""
    nodes = list(ir.walk(body))
    is_light = len(nodes) <= _LIGHT_LOOP and not any(isinstance(node, _HEAVY) for node in nodes)
    waits = is_light and any(buffer.space is ir.Space.ARGUMENT for buffer in ir.buffers_of(body))
    return _ROUNDS_IN_FLIGHT if waits else 0
