"""Let accesses that are a constant apart, such as `u[i - 1]` and `u[i + 1]`, share one address.

A GPU adds a constant to an address for free. But a 32-bit index may wrap, as far as its compiler
knows, so it would widen and scale each one. Here each is the lowest plus a constant, in 64 bits.
The lowest is at most that constant below a valid index, and so has not wrapped.
"""

from collections import defaultdict
from dataclasses import replace
from typing import TypeGuard

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.builder import Scope
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64

_FARTHEST = 2**20


def share_addresses(body: ir.Body) -> ir.Body:
    sums = Affine(body, 32)
    places = {
        node.index: place
        for node in ir.walk(body)
        if _can_share(node)
        and (place := sums.of(node.index)).terms
        and abs(place.offset) <= _FARTHEST
    }
    offsets: defaultdict[object, set[int]] = defaultdict(set)
    for place in places.values():
        offsets[place.terms].add(place.offset)
    lowest = {terms: min(each) for terms, each in offsets.items() if len(each) > 1}
    shared = {index: place for index, place in places.items() if place.terms in lowest}
    if shared:
        body = _Sharer(shared, lowest).rewrite(body)
    return remove_dead_code(body, keeps_totals=True)


def _can_share(node: ir.Statement) -> TypeGuard[ir.Load | ir.Store | ir.Atomic]:
    if not isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
        return False
    return node.buffer.space is ir.Space.ARGUMENT and node.index.type is i32


class _Sharer(Rewriter):
    def __init__(self, places: dict[ir.Value, Sum], lowest: dict[object, int]) -> None:
        super().__init__()
        self._places, self._lowest = places, lowest
        self._bases: dict[object, tuple[ir.Value, Scope]] = {}

    def statement(self, node: ir.Statement) -> None:
        if _can_share(node) and node.index in self._places:
            moved = replace(node, index=self._from_base(node.index))
            super().statement(moved)
            if isinstance(node, ir.Computed):
                assert isinstance(moved, ir.Computed)
                self.values[node] = self.new(moved)
            return
        super().statement(node)
        if isinstance(node, ir.Computed) and node in self._places:
            self._from_base(node)  # Here, the base also serves accesses under different masks.

    def _from_base(self, index: ir.Value) -> ir.Value:
        builder, terms = self.builder, self._places[index].terms
        distance = self._places[index].offset - self._lowest[terms]
        if terms not in self._bases or not self._bases[terms][1].is_open:
            lowest = builder.with_number("sub", self.new(index), distance)
            self._bases[terms] = builder.cast(lowest, i64), builder.scope
        return builder.with_number("add", self._bases[terms][0], distance)
