"""The 64-bit arithmetic on a call's integers, such as `nx * ny`, that is worth having in 32 bits.

Its result nearly always fits. Knowing that it does keeps loop counters, divisions and comparisons
in 32 bits, so the host tests it before each call.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Sum
from tack.ir.analysis.bounds import Bounds
from tack.ir.analysis.ranges import is_at_least
from tack.ir.operations import COMPARISONS
from tack.ir.types import i32, i64

_GROWING = frozenset({"add", "sub", "mul", "neg"})
# These depend on their operands' high bits. The low bits of a sum or a product do not.
_NEED_WHOLE_OPERANDS = COMPARISONS | {"floordiv", "mod", "min", "max", "select"}


def likely_narrow(body: ir.Body, bounds: Bounds) -> list[ir.Op]:
    """In program order. None of them is certain to fit."""

    def fits(value: ir.Value) -> bool:
        return all(map(i32.holds, bounds.interval(Sum.of_atom(value))))

    operations: list[ir.Op] = []
    wide: set[ir.Value] = set()  # Computed from a number that is itself past 32 bits.
    wanted: set[ir.Value] = set()
    for node in ir.walk(body):
        if isinstance(node, ir.Op) and bounds.is_on_host(node):
            operations.append(node)
            leaves = [each for each in node.operands if not isinstance(each, ir.Op)]
            if not (wide.isdisjoint(node.operands) and all(map(fits, leaves))):
                wide.add(node)
        elif isinstance(node, (ir.For, ir.Parallel, ir.Declare, ir.Assign)) or (
            isinstance(node, ir.Op) and node.op in _NEED_WHOLE_OPERANDS
        ):
            wanted.update(ir.operands_of(node))
    found = []
    for node in reversed(operations):
        if node in wanted and node not in wide and not fits(node):
            wanted.update(node.operands)
            # In 32 bits, the count of a range would no longer be known not to be negative.
            is_count = node.op == "sub" and is_at_least(*node.operands)
            if node.op in _GROWING and node.type is i64 and not is_count:
                found.append(node)
    return found[::-1]
