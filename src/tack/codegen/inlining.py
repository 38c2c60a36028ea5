"""Which routines are inlined. Compile time grows with the code, so there is a budget."""

from collections import Counter

from tack.ir import nodes as ir

_BUDGET = 2_000  # Statements.


def routines_to_call(program: ir.Program) -> set[ir.Routine]:
    """The routines to keep out of line. The cheapest to inline go first."""
    body = tuple(node for launch in program.launches for node in launch.body)
    sites = Counter(node.routine for node in ir.walk(body) if isinstance(node, ir.Call))
    called = {routine for routine in ir.routines_of(body) if routine.is_cold}
    costs = {routine: count * size_of(routine.body) for routine, count in sites.items()}
    spent = 0
    for routine in sorted(costs, key=costs.__getitem__):
        spent += costs[routine]
        if spent > _BUDGET and sites[routine] > 1:
            called.add(routine)
    return called


def size_of(body: ir.Body) -> int:
    """Statements, those of the routines that would be inlined with it included."""
    return sum(
        size_of(node.routine.body) if isinstance(node, ir.Call) and not node.routine.is_cold else 1
        for node in ir.walk(body)
    )
