"""Which routines are inlined. Compile time grows with the code, so there is a budget."""

from collections import Counter

from tack.ir import nodes as ir
from tack.ir.analysis.size import size_of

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
