"""Give a short last axis to each iteration, so that SIMD lanes run along the axis before it."""

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import uses_workgroup
from tack.ir.passes.simplify import simplify

_LONGEST_ABSORBED = 4


def absorb_short_axes(body: ir.Body) -> ir.Body:
    absorbed = tuple(_absorbed(node) if isinstance(node, ir.Parallel) else node for node in body)
    return body if absorbed == body else simplify(absorbed)


def _absorbed(loop: ir.Parallel) -> ir.Parallel:
    rounds = 1
    while len(loop.indices) > 1 and isinstance(count := loop.counts[-1], ir.Const):
        rounds *= int(count.value)
        if not 0 < rounds <= _LONGEST_ABSORBED:
            break
        if uses_workgroup(loop.body):  # Its iterations are counted along all axes.
            break
        inner = ir.For(loop.indices[-1], count, loop.body, loop.span)
        loop = ir.Parallel(loop.indices[:-1], loop.counts[:-1], (inner,), loop.span)
    return loop
