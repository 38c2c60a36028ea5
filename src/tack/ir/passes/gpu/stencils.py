"""Find the axes along which neighbouring iterations load the same elements."""

from collections import Counter
from dataclasses import replace
from typing import cast

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.passes.rewriter import Rewriter

_FEWEST_IN_LINE = 3  # Loads that are whole steps along one axis apart.


def mark_stencils(body: ir.Body) -> ir.Body:
    marked = tuple(with_stencil_axes(n, body) if isinstance(n, ir.Parallel) else n for n in body)
    return body if marked == body else marked


def with_stencil_axes(loop: ir.Parallel, before: ir.Body) -> ir.Parallel:
    """The loop with `shares_loads` set on its indices. Threads run along the last anyway."""
    loads = [node for node in ir.walk(loop.body) if isinstance(node, ir.Load)]
    loads = [node for node in loads if node.buffer.space is ir.Space.ARGUMENT]
    if len(loop.indices) < 2 or len(loads) < _FEWEST_IN_LINE:
        return loop
    outside = [node for node in before if isinstance(node, ir.Op)]
    interior = _Interior((*outside, loop))
    places = {(node.buffer, interior.of(node.index)) for node in loads}
    rewriter = Rewriter()
    for index in loop.indices[:-1]:
        lines = Counter((buffer, _line(place, index)) for buffer, place in places)
        longest = max((count for (_, line), count in lines.items() if line), default=0)
        if longest >= _FEWEST_IN_LINE and not index.shares_loads:
            rewriter.values[index] = replace(index, shares_loads=True)
    if not rewriter.values:
        return loop
    indices = tuple(cast(ir.Index, rewriter.new(index)) for index in loop.indices)
    return replace(loop, indices=indices, body=rewriter.rewrite(loop.body))


def _line(place: Sum, index: ir.Index) -> Sum | None:
    """The same for places that are a whole number of steps along the index apart."""
    stride = place.split(index)[0]
    terms = dict([((), stride.offset), *stride.terms])
    leading = max(terms, key=len)
    if not terms[leading]:
        return None
    steps = dict([((), place.offset), *place.terms]).get(leading, 0) // terms[leading]
    return place - stride * steps


class _Interior(Affine):
    """The sums that hold away from a grid's edges, where no index wraps around or is clamped."""

    def __init__(self, body: ir.Body) -> None:
        self._moving: set[object] = set()
        for node in ir.walk(body):
            if isinstance(node, ir.Parallel):
                self._moving.update(node.indices)
            elif not self._moving.isdisjoint(ir.operands_of(node)):
                self._moving.add(node)
        super().__init__(body, 32)

    def unwrapped(self, node: ir.Op) -> Sum | None:
        if node.op == "mod" and node.operands[0] in self._moving:
            dividend, period = map(self.of, node.operands)
            return Sum(dividend.terms - period.terms, dividend.offset)  # As in `(x + n - 1) % n`.
        if node.op in ("min", "max", "select"):
            arms = node.operands[-2:]
            return self.of(next((arm for arm in arms if arm in self._moving), arms[0]))
        return super().unwrapped(node)
