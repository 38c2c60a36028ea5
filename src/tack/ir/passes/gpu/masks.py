"""Run a statement only where a condition, its *mask*, holds, and leave its result in scope."""

from tack.ir import nodes as ir
from tack.ir.passes.gpu.guards import is_slow_on_edges
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import boolean

ALWAYS = ir.const(boolean, True)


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
