"""A body together with what the SIMD generator has to know about it."""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from tack.codegen.llvm.lanes import Lanes
from tack.codegen.llvm.records import Records
from tack.codegen.llvm.speculation import repeatable_in, speculate
from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges

# A body of more statements is compiled once, and not again for whole vectors.
DUPLICATION_LIMIT = 1_500


class Form(NamedTuple):
    body: ir.Body
    shape: Lanes
    records: Records
    ranges: Ranges
    is_repeatable: bool = False  # Running an iteration twice does no harm.


def routine_form(routine: ir.Routine) -> Form:
    shape = Lanes(routine.body, routine.params, None)
    return Form(routine.body, shape, Records(routine.body, shape, (), is_disjoint=True), Ranges(()))


class LoopForms:
    def __init__(
        self,
        loop: ir.Parallel,
        around: Ranges,
        accumulators: Container[ir.Buffer],
        *,
        is_disjoint: bool,
    ) -> None:
        self.loop, self.accumulators = loop, accumulators
        self._around, self._is_disjoint = around, is_disjoint
        self.general = self._form(loop.body)
        self._interiors: dict[int, Form | None] = {}

    def interior(self, lanes: int) -> Form | None:
        """The form for whole vectors that cross no edge, if the body has edges."""
        if lanes not in self._interiors:
            loop, shape, ranges = self.loop, self.general.shape, self.general.ranges
            body = speculate(loop, shape, ranges, lanes, is_disjoint=self._is_disjoint)
            self._interiors[lanes] = None if body is None else self._form(body)
        return self._interiors[lanes]

    def _form(self, body: ir.Body) -> Form:
        loop = replace(self.loop, body=body)
        shape = Lanes(body, (), loop.indices[-1] if loop.indices else None)
        records = Records(body, shape, self.accumulators, is_disjoint=self._is_disjoint)
        is_repeatable = all(map(repeatable_in(body, is_disjoint=self._is_disjoint), ir.walk(body)))
        return Form(body, shape, records, Ranges((loop,), self._around), is_repeatable)
