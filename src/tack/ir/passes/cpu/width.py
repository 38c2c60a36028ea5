"""How many vectors of iterations a loop runs side by side."""

from tack.ir import nodes as ir
from tack.ir.analysis.simd.cost import Estimate
from tack.ir.analysis.simd.latency import cycles_per_round
from tack.ir.analysis.size import size_of

_SMALL_BODY = 400  # Statements. More vectors would spill a larger one's registers.
_MOST_NARROW_LANES = 32
_INSTRUCTIONS_PER_CYCLE = 3
_DIVIDED_BITS_PER_CYCLE = 64  # At best, however wide the registers are.


def vectors_for(body: ir.Body, estimate: Estimate) -> int:
    """`estimate` has already costed the body, or its form for whole vectors."""
    if estimate.has_tiles:  # More rows at once would crowd each other out of the cache.
        return 1
    if size_of(body) >= _SMALL_BODY:
        return 1
    if estimate.innermost:
        return max(_in_flight(loop, estimate) for loop in estimate.innermost)
    if estimate.remark is not None:
        return 1
    # Narrow elements fill a register only with more lanes.
    widest = max((buffer.element.bits for buffer in ir.buffers_of(body)), default=32)
    filling = 32 // max(widest, estimate.widest // 2)
    return max(min(filling, _MOST_NARROW_LANES // estimate.lanes), 1)


def _in_flight(loop: ir.For | ir.Loop, whole: Estimate) -> int:
    """The vectors that can work while one waits for the result of its last round.

    Any more would only make the threads' shares coarser, and short rows emptier.
    """
    one, two = whole.afresh(vectors=1), whole.afresh(vectors=2)
    issuing = (two.round(loop).vector - one.round(loop).vector) / _INSTRUCTIONS_PER_CYCLE
    dividing = one.divided_bits / _DIVIDED_BITS_PER_CYCLE
    busy, waiting = max(issuing, dividing), cycles_per_round(loop, whole.shape)
    if waiting >= 3 * busy:
        return 4
    # Rounds that could overlap still gain a little, unless gathers or the divider set the pace.
    is_saturated = whole.remark is not None or dividing > issuing
    return 1 if is_saturated and waiting <= busy else 2
