"""What loops repeat, and what they carry from one round to the next."""

from tack.ir import nodes as ir

_Carrier = ir.Value | ir.Local


def repeated_operations(body: ir.Body, *ops: str) -> list[ir.Op]:
    """Those in its parallel loops. The host computes loop bounds from the ones outside."""
    loops = tuple(node for node in body if isinstance(node, ir.Parallel))
    return [node for node in ir.walk(loops) if isinstance(node, ir.Op) and node.op in ops]


def stores_in_a_loop(launch: ir.Launch) -> bool:
    """Whether a GPU thread may repeat a store or an atomic, as it may over many iterations."""
    each_loops = launch.partials or isinstance(launch.tiling, (ir.Rounds, ir.Teams))
    loops = (n.body for n in ir.walk(launch.loop.body) if isinstance(n, (ir.For, ir.Loop)))
    return any(
        isinstance(node, (ir.Store, ir.Atomic)) and node.buffer.space is not ir.Space.PRIVATE
        for body in ([launch.loop.body] if each_loops else loops)
        for node in ir.walk(body)
    )


def recurrences(body: ir.Body) -> set[ir.Op]:
    """The operations between the reading and the updating of what a loop carries in its locals.

    Only loops count whose length is unknown until they run.
    """
    found: set[ir.Op] = set()
    for loop in ir.walk(body):
        if isinstance(loop, ir.Loop) or (
            isinstance(loop, ir.For) and not isinstance(loop.count, ir.Const)
        ):
            nodes = list(ir.walk(loop.body))
            carried: set[_Carrier] = {n.local for n in nodes if isinstance(n, ir.Assign)}
            carried -= {node.local for node in nodes if isinstance(node, ir.Declare)}
            flows = [flow for node in nodes for flow in _flows(node)]
            fed = _reached(carried, flows)
            feeding = _reached(carried, [(target, source) for source, target in flows[::-1]])
            found.update(node for node in fed & feeding if isinstance(node, ir.Op))
    return found


def _flows(node: ir.Statement) -> list[tuple[_Carrier, _Carrier]]:
    match node:
        case ir.Op():
            return [(operand, node) for operand in node.operands]
        case ir.Read():
            return [(node.local, node)]
        case ir.Declare() | ir.Assign():
            return [(node.value, node.local)]
        case _:
            return []


def _reached(start: set[_Carrier], flows: list[tuple[_Carrier, _Carrier]]) -> set[_Carrier]:
    """One sweep follows one round, as the flows are in the order in which they happen."""
    reached = set(start)
    for source, target in flows:
        if source in reached:
            reached.add(target)
    return reached
