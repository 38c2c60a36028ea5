"""The forms in which a loop's body can run in SIMD lanes."""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.forms import Form, form_of, repeatable_in
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.simd.streams import prefetches
from tack.ir.passes.cpu.speculation import speculate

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


class LoopForms:
    def __init__(
        self, loop: ir.Parallel, around: Ranges, copied: Container[ir.Buffer], *, is_disjoint: bool
    ) -> None:
        """Each thread has its own copy of the `copied` arrays, which the loop accumulates into."""
        self.loop, self.copied = loop, copied
        self._around, self._is_disjoint = around, is_disjoint
        self.general = self._form(loop.body)
        self._interiors: dict[int, Form | None] = {}

    def interior(self, lanes: int) -> Form | None:
        """The form for whole vectors that cross no edge, if the body has edges."""
        if lanes not in self._interiors:
            index, retry = self.loop.indices[-1], ir.Label("retry")
            body = speculate(self.general, index, lanes, retry, is_disjoint=self._is_disjoint)
            self._interiors[lanes] = None if body is None else self._form(body, retry)
        return self._interiors[lanes]

    def vectors(self, lanes: int) -> Vectors:
        body, whole = self.loop.body, self.interior(lanes)
        if whole is None and not can_duplicate(body):
            return Vectors(lanes, self.general)
        whole = whole or self.general
        whole = whole._replace(prefetches=prefetches(whole.body, whole.shape))
        may_overlap = all(map(repeatable_in(body, is_disjoint=self._is_disjoint), ir.walk(body)))
        return Vectors(lanes, self.general, whole, may_overlap)

    def _form(self, body: ir.Body, retry: ir.Label | None = None) -> Form:
        loop = replace(self.loop, body=body)
        shape = Lanes(body, (), loop.indices[-1] if loop.indices else None)
        ranges = Ranges((loop,), self._around)
        form = form_of(body, shape, ranges, self.copied, is_disjoint=self._is_disjoint)
        return form._replace(retry=retry)
