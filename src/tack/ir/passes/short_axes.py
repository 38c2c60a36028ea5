"""Make the most of an axis that has a few elements, such as the 3 of an `(n, 3)` array."""

from collections.abc import Mapping

from tack.ir import nodes as ir
from tack.ir.arithmetic import INTEGER_OPS
from tack.ir.passes.rewriter import Rewriter
from tack.ir.passes.simplify import simplify

_LONGEST_ABSORBED = 4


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
    if assumer.has_overflowed:  # In a loop's bound, the call has to see that and refuse it.
        return body, {}
    return assumed, dict(sorted((param.slot, value) for param, value in known.items()))


class _Assumer(Rewriter):
    has_overflowed = False

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        result = super().operation(node, *operands)
        numbers = [operand.value for operand in operands if isinstance(operand, ir.Const)]
        if node.op in ("add", "sub", "mul") and node.type.is_signed and len(numbers) == 2:
            self.has_overflowed |= not node.type.holds(INTEGER_OPS[node.op](*numbers))
        return result


def absorb_short_axes(body: ir.Body) -> ir.Body:
    """Give a short last axis to each iteration, so that SIMD lanes run along the one before it."""
    absorbed = tuple(_absorbed(node) if isinstance(node, ir.Parallel) else node for node in body)
    return body if absorbed == body else simplify(absorbed)


def _absorbed(loop: ir.Parallel) -> ir.Parallel:
    rounds = 1
    while len(loop.indices) > 1 and isinstance(count := loop.counts[-1], ir.Const):
        rounds *= int(count.value)
        if not 0 < rounds <= _LONGEST_ABSORBED:
            break
        inner = ir.For(loop.indices[-1], count, loop.body, loop.span)
        loop = ir.Parallel(loop.indices[:-1], loop.counts[:-1], (inner,), loop.span)
    return loop
