"""Remove what no write, check, print, barrier or exit depends on."""

from collections import defaultdict
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.passes.rewriter import edited

_WRITES = (ir.Store, ir.Update, ir.Atomic, ir.Accumulate, ir.WideWrite)
_ALWAYS_LIVE = (*_WRITES, ir.Check, ir.Print, ir.Barrier, ir.Exit, ir.Loop)


def remove_dead_code(body: ir.Body, *, keeps_totals: bool = False) -> ir.Body:
    """`keeps_totals` is for the inside of a loop, whose reductions and outer locals live on."""
    parents: dict[object, ir.Statement] = {}
    writers: defaultdict[object, list[ir.Statement]] = defaultdict(list)
    pending: list[object] = []
    for node in ir.walk(body):
        if isinstance(node, ir.Op):
            continue
        for inner in ir.bodies_of(node):
            parents.update(dict.fromkeys(inner, node))
        if keeps_totals and isinstance(node, ir.Assign) and node.local not in writers:
            pending.append(node)
        elif isinstance(node, (ir.Declare, ir.Assign)):
            writers[node.local].append(node)
        elif isinstance(node, ir.Accumulate) and not keeps_totals:
            writers[node.reduction].append(node)
        elif isinstance(node, _ALWAYS_LIVE):
            pending.append(node)

    live: set[object] = set()
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if type(item) is ir.Op:  # Most are, and whatever uses one keeps its parent alive.
            pending += item.operands
            continue
        if not isinstance(item, ir.Statement):
            continue
        pending.extend(ir.operands_of(item))
        pending.append(parents.get(item))
        if isinstance(item, ir.Read):
            pending.extend(writers.pop(item.local, ()))
        elif isinstance(item, ir.Reduced):
            pending.extend(writers.pop(item.reduction, ()))

    def with_live_sums(node: ir.Statement) -> ir.Statement:
        if isinstance(node, ir.For) and not writers.keys().isdisjoint(node.sums):
            return replace(node, sums=tuple(each for each in node.sums if each not in writers))
        return node

    return edited(body, live.__contains__, with_live_sums)
