"""How much code a body makes."""

from tack.ir import nodes as ir


def size_of(body: ir.Body) -> int:
    """Statements, those of the routines that would be inlined with it included."""
    return sum(
        size_of(node.routine.body) if isinstance(node, ir.Call) and not node.routine.is_cold else 1
        for node in ir.walk(body)
    )
