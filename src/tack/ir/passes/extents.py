"""Specialize a body to short extents, such as the 3 of an `(n, 3)` array."""

from collections.abc import Mapping

from tack.ir import nodes as ir
from tack.ir.operations import OPERATIONS
from tack.ir.passes.rewriter import Rewriter
from tack.ir.passes.simplify import simplify


def assume_extents(body: ir.Body, extents: Mapping[int, int]) -> tuple[ir.Body, dict[int, int]]:
    """The body for these values of its scalar slots, and those of them that it now relies on."""
    statements = list(ir.walk(body)) if extents else []
    used = {v for node in statements for v in ir.operands_of(node) if isinstance(v, ir.Param)}
    known = {param: extents[param.slot] for param in used if param.slot in extents}
    # Other code would sum in another order, and the bits would depend on which calls came first.
    sums_floats = any(isinstance(n, ir.Accumulate) and n.value.type.is_float for n in statements)
    if not known or sums_floats:
        return body, {}
    assumer = _Assumer()
    assumer.values.update({param: ir.const(param.type, value) for param, value in known.items()})
    assumed = assumer.rewrite(simplify(body))
    if assumer.has_overflowed:  # Folding would hide an overflow that the call must refuse.
        return body, {}
    return assumed, dict(sorted((param.slot, value) for param, value in known.items()))


class _Assumer(Rewriter):
    has_overflowed = False

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        result = super().operation(node, *operands)
        numbers = [operand.value for operand in operands if isinstance(operand, ir.Const)]
        if node.op in ("add", "sub", "mul") and node.type.is_signed and len(numbers) == 2:
            self.has_overflowed |= not node.type.holds(OPERATIONS[node.op].meaning(*numbers))
        return result
