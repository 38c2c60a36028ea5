"""Locks: the arrays on which an iteration waits, by repeating one swap until it succeeds.

A loop that retries with what it has just seen is no lock. Each of its failures is another
iteration's success, so it ends however the iterations take turns.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics


def find_locks(loop: ir.Parallel) -> set[ir.Buffer]:
    locks = set()
    for node in ir.walk(loop.body):
        if isinstance(node, ir.Loop):
            swaps = [each for each in observed_atomics(node.body) if each.op in ir.SWAPS]
            changing = _changing(node) if swaps else set()
            for swap in swaps:
                if changing.isdisjoint((swap.index, swap.expected or swap.value)):
                    locks.add(swap.buffer)
    return locks


def has_lock(body: ir.Body) -> bool:
    """After `order_locks`. Its iterations may then share any element without a race."""
    return any(isinstance(node, ir.Atomic) and node.is_ordered for node in ir.walk(body))


def _changing(loop: ir.Loop) -> set[object]:
    """The values that may differ from one round to the next."""
    nodes = list(ir.walk(loop.body))
    changing: set[object] = {node.local for node in nodes if isinstance(node, ir.Assign)}
    changing |= {n.buffer for n in nodes if isinstance(n, (ir.Store, ir.Update, ir.Atomic))}
    for node in nodes:
        if isinstance(node, ir.For):
            changing.add(node.index)
        source = getattr(node, "local", None) or getattr(node, "buffer", None)
        if source in changing or not changing.isdisjoint(ir.operands_of(node)):
            changing.add(node)
    return changing
