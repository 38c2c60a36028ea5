"""The forms in which a loop's body can run in SIMD lanes."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.forms import Form, form_of, repeatable_in
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.simd.streams import prefetches
from tack.ir.passes.cpu.speculation import speculate
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.rewriter import edited
from tack.ir.passes.sums import spell_out_sums

_DUPLICATION_LIMIT = 1_500  # Statements.


def can_duplicate(body: ir.Body) -> bool:
    """A long body is compiled once, and not again for whole vectors."""
    return sum(1 for _ in ir.walk(body)) <= _DUPLICATION_LIMIT


class Vectors(NamedTuple):
    """How a loop runs in lanes, along its last index."""

    lanes: int
    general: Form  # Right for any vector, under a mask.
    whole: Form | None = None  # For vectors with every lane on, unless `general` has to serve.
    may_overlap: bool = False  # Running an iteration twice does no harm.
    carries: bool = False  # Each vector needs the last one's locals, so unrolling gains nothing.


def with_sums_spelled(body: ir.Body, spared: Container[ir.Index] = ()) -> ir.Body:
    """Plain loops in place of those with grouped sums, apart from those with a `spared` index."""

    def spelled(node: ir.Statement) -> ir.Statement:
        if isinstance(node, ir.For) and node.is_grouped and node.index not in spared:
            loops = expand_arithmetic(spell_out_sums((node,)))
            return ir.Block(ir.Label("sums"), loops, node.span)
        return node

    return edited(body, lambda _: True, spelled)


@dataclass(eq=False)
class LoopForms:
    loop: ir.Parallel
    around: Ranges
    is_disjoint: bool
    copied: Container[ir.Buffer] = ()  # Each thread accumulates into its own copy of these.
    carried: Sequence[ir.Local] = ()  # Each lane has its own, from one vector to the next.
    retry: ir.Label | None = None  # If the body itself gives some vectors up.

    def __post_init__(self) -> None:
        self.general = self._form(self.loop.body, self.retry)
        self._interiors: dict[int, Form | None] = {}

    def with_body(self, body: ir.Body) -> "LoopForms":
        return self if body is self.loop.body else replace(self, loop=replace(self.loop, body=body))

    def interior(self, lanes: int) -> Form | None:
        """The form for whole vectors that cross no edge, if the body has edges."""
        if lanes not in self._interiors:
            index, retry = self.loop.indices[-1], self.retry or ir.Label("retry")
            body = speculate(self.general, index, lanes, retry, is_disjoint=self.is_disjoint)
            self._interiors[lanes] = None if body is None else self._form(body, retry)
        return self._interiors[lanes]

    def vectors(self, lanes: int) -> Vectors:
        if (body := with_sums_spelled(self.loop.body)) is not self.loop.body:
            return self.with_body(body).vectors(lanes)
        whole = self.interior(lanes)
        if whole is None and not can_duplicate(body):
            return Vectors(lanes, self.general)
        whole = whole or self.general
        whole = whole._replace(
            prefetches=prefetches(whole.body, whole.shape, is_row=bool(self.carried))
        )
        may_overlap = all(map(repeatable_in(body, is_disjoint=self.is_disjoint), ir.walk(body)))
        return Vectors(lanes, self.general, whole, may_overlap, bool(self.carried))

    def _form(self, body: ir.Body, retry: ir.Label | None) -> Form:
        loop = replace(self.loop, body=body)
        shape = Lanes(body, self.carried, loop.indices[-1] if loop.indices else None)
        ranges = Ranges((loop,), self.around)
        form = form_of(body, shape, ranges, self.copied, is_disjoint=self.is_disjoint)
        return form._replace(retry=retry)
