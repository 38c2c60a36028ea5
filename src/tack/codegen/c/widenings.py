"""The conversions from i32 to 64 bits that NVRTC must not recognise.

It may build the address of `a[x + 1]` from a widened `x + 1000`, as if that could not have wrapped.
"""

from tack.codegen.c.dialect import Dialect
from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.types import i32, u32, u64

_NEAR = 2**22  # So little below a valid index, a value has not wrapped.


def find_risky_widenings(body: ir.Body) -> set[ir.Op]:
    sums, statements = Affine(body, 32), list(ir.walk(body))
    spans: dict[object, tuple[int, int]] = {}  # Of the offsets of the indices with these terms.
    for node in statements:
        if isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
            terms, offset = sums.of(node.index).terms, sums.of(node.index).offset
            lowest, highest = spans.get(terms, (offset, offset))
            spans[terms] = min(lowest, offset), max(highest, offset)

    def is_risky(node: ir.Op) -> bool:
        terms, offset = sums.of(node).terms, sums.of(node).offset
        lowest, highest = spans.get(terms, (offset, offset))
        # NVRTC knows of more equal terms, such as two loads of one element.
        return abs(offset) > _NEAR or not highest - _NEAR <= offset <= lowest

    casts = (node for node in statements if isinstance(node, ir.Op) and node.op == "cast")
    wide = (node for node in casts if node.type.is_integer and node.type.bits == 64)
    return {node for node in wide if node.operands[0].type is i32 and is_risky(node)}


def hidden_widening(dialect: Dialect, node: ir.Op, operand: str) -> str:
    """From two halves. Hiding the operand is not enough, as an index may come from the result."""
    types, sign = dialect.types, dialect.opaque.format(f"{operand} >> 31")
    return f"({types[node.type]})(({types[u64]}){sign} << 32 | ({types[u32]}){operand})"
