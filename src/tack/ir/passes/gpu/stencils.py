"""Find the axes along which neighbouring iterations load the same elements."""

from collections import defaultdict
from dataclasses import replace
from typing import cast

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.passes.rewriter import Rewriter

_APART = range(2, 9)  # Steps along an axis between two loads, for which sharing them pays.


def mark_stencils(body: ir.Body) -> ir.Body:
    marked = tuple(with_stencil_axes(n, body) if isinstance(n, ir.Parallel) else n for n in body)
    return body if marked == body else marked


def with_stencil_axes(loop: ir.Parallel, before: ir.Body) -> ir.Parallel:
    """The loop with `shares_loads` set on its indices. Threads run along the last anyway."""
    loads = [node for node in ir.walk(loop.body) if isinstance(node, ir.Load)]
    loads = [node for node in loads if node.buffer.space is ir.Space.ARGUMENT]
    if len(loop.indices) < 2 or len(loads) < 2:
        return loop
    outside = [node for node in before if isinstance(node, ir.Op)]
    interior = _Interior((*outside, loop))
    places = {(node.buffer, interior.of(node.index)) for node in loads}
    rewriter = Rewriter()
    for index in loop.indices[:-1]:
        lines: defaultdict[object, set[int]] = defaultdict(set)
        for buffer, place in places:
            line, steps = _along(place, index)
            lines[buffer, line].add(steps)
        if any(k + gap in each for each in lines.values() for k in each for gap in _APART):
            rewriter.values[index] = replace(index, shares_loads=True)
    if not rewriter.values:
        return loop
    indices = tuple(cast(ir.Index, rewriter.new(index)) for index in loop.indices)
    return replace(loop, indices=indices, body=rewriter.rewrite(loop.body))


def _along(place: Sum, index: ir.Index) -> tuple[Sum, int]:
    """A start, and the steps along the index from there. Places in one line have one start."""
    stride = place.split(index)[0]
    terms = dict([((), stride.offset), *stride.terms])
    leading = max(terms, key=len)
    if not terms[leading]:
        return place, 0
    steps = dict([((), place.offset), *place.terms]).get(leading, 0) // terms[leading]
    return place - stride * steps, steps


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
