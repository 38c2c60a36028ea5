"""A quick test for the loops that `passes.blocking` has to look at, in any of their spellings."""

from tack.ir import nodes as ir

_WRITES = (ir.Store, ir.Update)
_MOVABLE = (
    ir.Op, ir.Call, ir.Subscript, ir.Load, ir.Check, *_WRITES,
    ir.Read, ir.Declare, ir.Assign, ir.If, ir.For, ir.Block, ir.Exit,
)  # fmt: skip


def may_be_nest(loop: ir.Parallel) -> bool:
    """Whether it has three indices, repeats two loads, and has nothing that fixes its order."""
    if not loop.indices or sum(map(_repeated_loads, loop.body)) < 2:
        return False
    indices = len(loop.indices)
    for node in ir.walk(loop.body):
        if not isinstance(node, _MOVABLE):
            return False
        if isinstance(node, ir.Access):
            if node.buffer.space in (ir.Space.PRIVATE, ir.Space.SHARED):
                return False
        elif isinstance(node, ir.Op):
            indices += node.op == "floordiv" and node.operands[0] in loop.indices
        else:
            indices += isinstance(node, ir.For)
    return indices >= 3


def _repeated_loads(node: ir.Statement) -> int:
    """Those that a loop makes in every round."""
    body = node.body if isinstance(node, ir.For) else ()
    return sum(isinstance(each, ir.Load) or _repeated_loads(each) for each in body)


def writes_in_nests(body: ir.Body) -> tuple[ir.Store | ir.Update, ...]:
    """Those in their inner loops. Blocking would move them past the loads of other arrays."""
    loops = (node for node in body if isinstance(node, ir.Parallel) and may_be_nest(node))
    inner = tuple(node for loop in loops for node in loop.body if isinstance(node, ir.For))
    return tuple(node for node in ir.walk(inner) if isinstance(node, _WRITES))
