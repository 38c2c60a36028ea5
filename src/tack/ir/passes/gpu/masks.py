"""Run a statement only where a condition, its *mask*, holds, and leave its result in scope."""

from tack.ir import nodes as ir
from tack.ir.passes.gpu.guards import is_slow_on_edges
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import boolean

ALWAYS: ir.Value = ir.const(boolean, True)

Test = tuple[ir.Value, bool]  # A condition, and the answer that is wanted.


def tests_of(condition: ir.Value, answer: bool) -> list[Test]:
    """Those that all pass just where the condition has this answer."""
    match condition:
        case ir.Op("not", _, (operand,)):
            return tests_of(operand, not answer)
        case ir.Op("and", _, (first, second)) if answer:
            return [*tests_of(first, True), *tests_of(second, True)]
        case ir.Op("select", _, (first, second, no)) if answer and no is ir.const(boolean, False):
            return [*tests_of(first, True), *tests_of(second, True)]
    return [(condition, answer)]


def copy_masked(copier: Rewriter, node: ir.Statement, mask: ir.Value) -> None:
    """Arithmetic cannot trap. It is guarded only where a stray operand would make it slow."""
    builder = copier.builder
    builder.span = node.span
    is_harmless = isinstance(node, (ir.Op, ir.Read, ir.Declare)) and not is_slow_on_edges(node)
    if mask is ALWAYS or is_harmless:
        copier.statement(node)
    elif isinstance(node, ir.Computed):
        result = builder.declare("masked", ir.const(node.type, 0))
        with builder.when(mask):
            copier.statement(node)
            builder.assign(result, copier.new(node))
        copier.values[node] = builder.read(result)
    else:
        with builder.when(mask):
            copier.statement(node)
