"""The conversions from i32 to 64 bits that NVRTC must not recognise.

It may build the address of `a[x + 1]` from a widened `x + 1000`, as if that could not have wrapped.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.builder import Builder
from tack.ir.types import ScalarType, i32, u32, u64

_NEAR = 2**22  # A value that is at most this far below a valid index cannot have wrapped.


def find_risky_widenings(statements: list[ir.Statement], sums: Affine) -> set[ir.Op]:
    spans: dict[object, tuple[int, int]] = {}  # The indices' least and greatest offset, by terms.
    for node in statements:
        if isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
            terms, offset = sums.of(node.index).terms, sums.of(node.index).offset
            lowest, highest = spans.get(terms, (offset, offset))
            spans[terms] = min(lowest, offset), max(highest, offset)

    def is_risky(node: ir.Op) -> bool:
        terms, offset = sums.of(node).terms, sums.of(node).offset
        lowest, highest = spans.get(terms, (offset, offset))
        # A large offset is always a risk, as NVRTC finds equal terms where we see different ones.
        return abs(offset) > _NEAR or not highest - _NEAR <= offset <= lowest

    casts = (node for node in statements if isinstance(node, ir.Op) and node.op == "cast")
    wide = (node for node in casts if node.type.is_integer and node.type.bits == 64)
    return {node for node in wide if node.operands[0].type is i32 and is_risky(node)}


def hidden_widening(builder: Builder, operand: ir.Value, type: ScalarType) -> ir.Value:
    """From two halves. Hiding the operand is not enough, as an index may come from the result."""
    sign = builder.cast(builder.with_number("shr", operand, 31), u32)
    hidden = builder.emit(ir.Intrinsic("opaque", u32, (sign,), builder.span))
    high = builder.with_number("shl", builder.cast(hidden, u64), 32)
    return builder.cast(builder.op("or", high, builder.cast(builder.cast(operand, u32), u64)), type)
