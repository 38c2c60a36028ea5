"""What loops repeat, and what they carry from one round to the next."""

from collections.abc import Container, Iterable, Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.analysis.dependencies import arithmetic_behind, changing_values, without_casts
from tack.ir.analysis.ranges import Ranges

_Carrier = ir.Value | ir.Local
_DEEPEST_COUNT = 6  # Operations: enough for a `range` between two loaded bounds.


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


def exits_from(loop: ir.For) -> list[ir.Exit]:
    """Those that end it early."""
    nodes = list(ir.walk(loop.body))
    own = {node.label for node in nodes if isinstance(node, ir.Block)}
    return [node for node in nodes if isinstance(node, ir.Exit) and node.label not in own]


def runs_through(loop: ir.For) -> bool:
    """Whether each round gets to its end, with valid indices that it did not load itself.

    The check of a loaded index protects only the accesses that depend on that index.
    """
    checked = [without_casts(node.index) for node in loop.body if isinstance(node, ir.Check)]
    are_loaded = all(isinstance(index, ir.Load) and index in loop.body for index in checked)
    return are_loaded and not exits_from(loop) and not has_assertion(loop.body)


def has_assertion(body: ir.Body) -> bool:
    """One can end a loop before the round in which an index, checked or not, leaves its array."""
    return any(isinstance(n, ir.Check) and n.fault.kind == "assertion" for n in ir.walk(body))


def is_arithmetic_on(
    values: Sequence[ir.Value], body: ir.Body, indices: Iterable[ir.Index]
) -> bool:
    """Whether operations alone give the values, from `indices` and what is known before `body`."""
    operations, nodes = arithmetic_behind(values, body), list(ir.walk(body))
    inputs = {*values, *(operand for node in operations for operand in ir.operands_of(node))}
    own = [*nodes, *(node.index for node in nodes if isinstance(node, ir.For))]
    return inputs.difference(operations, indices).isdisjoint(own)


def even_steps(index: ir.Value, loop: ir.For, ranges: Ranges) -> tuple[Sum, Sum] | None:
    """The `stride` and `start`, which the loop does not change, of an index that is valid in it."""
    is_narrower = loop.index.type.bits < index.type.bits
    may_wrap = loop.index.type.bits < 32 or (is_narrower and ranges.of(loop.index)[0] < 0)
    if may_wrap or not is_arithmetic_on([index], loop.body, [loop.index]):
        return None
    operations = arithmetic_behind([index], loop.body)
    stride, start = Affine(operations, index.type.bits, ranges).of(index).split(loop.index)
    changing = changing_values(ir.Parallel((loop.index,), (), operations, loop.span))
    return (stride, start) if changing.isdisjoint([*stride.atoms, *start.atoms]) else None


def has_looked_up_count(loop: ir.For) -> bool:
    """Such loops run over a cell's points or a sparse matrix's row, and are mostly short."""

    def is_looked_up(value: ir.Value, depth: int) -> bool:
        if isinstance(value, ir.Op) and depth:
            return any(is_looked_up(operand, depth - 1) for operand in value.operands)
        return isinstance(value, ir.Load) and not isinstance(value.index, ir.Const)

    return is_looked_up(loop.count, _DEEPEST_COUNT)


def changing_in_rounds(loop: ir.For) -> set[object]:
    """The values that may differ from one round to the next."""
    return changing_values(ir.Parallel((loop.index,), (), loop.body, loop.span))


def continues_total(node: ir.Op, op: str, totals: Container[object]) -> bool:
    """Whether it gives one of the running `totals`, or combines a term into one by `op`."""
    forms = {(op, True, False), (op, False, True), ("select", False, True, True)}
    if op == "add":
        forms |= {("sub", True, False), ("fma", False, False, True)}
    return (node.op, *(operand in totals for operand in node.operands)) in forms


def carried_locals(loop: ir.For | ir.Loop | ir.Block) -> list[ir.Local]:
    """Those from outside that it assigns."""
    nodes = list(ir.walk(loop.body))
    own = {node.local for node in nodes if isinstance(node, ir.Declare)}
    assigned = dict.fromkeys(node.local for node in nodes if isinstance(node, ir.Assign))
    return [local for local in assigned if local not in own]


def recurrences(body: ir.Body) -> set[ir.Op]:
    """The operations between the reading and the updating of what a loop carries in its locals.

    Only loops count whose length is unknown until they run.
    """
    found: set[ir.Op] = set()
    for loop in ir.walk(body):
        if isinstance(loop, ir.Loop) or (
            isinstance(loop, ir.For) and not isinstance(loop.count, ir.Const)
        ):
            carried = set[_Carrier](carried_locals(loop))
            flows = [flow for node in ir.walk(loop.body) for flow in _flows(node)]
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
