"""The conversions from i32 to i64 whose operands NVRTC must not see through.

It may build the address of `a[x + 1]` from a widened `x + 1000`, as if that could not have wrapped.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.sums import Sums
from tack.ir.types import i32, i64

_FARTHEST_BELOW = 2**22  # So little below a valid index, a value has not wrapped.


def find_risky_widenings(body: ir.Body) -> set[ir.Op]:
    sums, statements = Sums(body), list(ir.walk(body))
    spans: dict[object, tuple[int, int]] = {}  # Of the offsets of the indices with these terms.
    for node in statements:
        if isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
            terms, offset = sums.of(node.index)
            lowest, highest = spans.get(terms, (offset, offset))
            spans[terms] = min(lowest, offset), max(highest, offset)

    def is_risky(node: ir.Op) -> bool:
        terms, offset = sums.of(node)
        lowest, highest = spans.get(terms, (offset, offset))
        return not highest - _FARTHEST_BELOW <= offset <= lowest

    casts = (node for node in statements if isinstance(node, ir.Op) and node.op == "cast")
    return {n for n in casts if (n.operands[0].type, n.type) == (i32, i64) and is_risky(n)}
