"""Remove what no store, atomic, print, barrier or exit depends on."""

from collections import defaultdict
from dataclasses import replace

from tack.ir import nodes as ir

_ALWAYS_LIVE = (ir.Store, ir.Atomic, ir.Print, ir.Barrier, ir.Exit, ir.Loop, ir.Accumulate)


def remove_dead_code(body: ir.Body, *, keeps_totals: bool = False) -> ir.Body:
    """`keeps_totals` is for the inside of a loop, whose reductions are read elsewhere."""
    parents: dict[object, ir.Statement] = {}
    writers: defaultdict[object, list[ir.Statement]] = defaultdict(list)
    pending: list[object] = []
    for node in ir.walk(body):
        if isinstance(node, ir.Op):
            continue
        for inner in ir.bodies_of(node):
            parents.update(dict.fromkeys(inner, node))
        if isinstance(node, (ir.Declare, ir.Assign)):
            writers[node.local].append(node)
        elif isinstance(node, ir.Accumulate) and not keeps_totals:
            writers[node.reduction].append(node)
        elif isinstance(node, _ALWAYS_LIVE):
            pending.append(node)

    live: set[object] = set()
    while pending:
        item = pending.pop()
        if item in live or not isinstance(item, ir.Statement):
            continue
        live.add(item)
        pending.extend(ir.operands_of(item))
        pending.append(parents.get(item))
        if isinstance(item, ir.Read):
            pending.extend(writers.pop(item.local, ()))
        elif isinstance(item, ir.Reduced):
            pending.extend(writers.pop(item.reduction, ()))
    return _keep(body, live)


def _keep(body: ir.Body, live: set[object]) -> ir.Body:
    kept = []
    for node in body:
        if node not in live:
            continue
        if isinstance(node, ir.If):
            node = replace(node, then=_keep(node.then, live), otherwise=_keep(node.otherwise, live))
        elif isinstance(node, (ir.Loop, ir.For, ir.Block, ir.Parallel)):
            node = replace(node, body=_keep(node.body, live))
        kept.append(node)
    return tuple(kept)
