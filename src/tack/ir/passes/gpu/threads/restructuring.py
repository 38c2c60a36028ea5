"""For a language without `goto`, and a compiler that cannot bear some sums. Metal has both."""

import functools
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.loops import recurrences
from tack.ir.builder import Builder
from tack.ir.passes.gpu.breaks import exits_to_breaks
from tack.ir.passes.gpu.nesting import flatten_branches
from tack.ir.passes.gpu.threads.toolchain import Toolchain
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import ScalarType, i64, u64
from tack.ir.verifier import verify


class Restructurer(Rewriter):
    """It serves a whole program, so that the launches share the routines that it rewrites."""

    def __init__(self, toolchain: Toolchain) -> None:
        super().__init__()
        self._toolchain = toolchain
        self._routines: dict[ir.Routine, ir.Routine] = {}
        self._recurrences: set[ir.Op] = set()

    def restructure(self, body: ir.Body) -> ir.Body:
        if self._toolchain.hides_wide_sums:
            self._recurrences |= recurrences(body)
        elif self._toolchain.has_goto:
            return body
        body = self.rewrite(body)
        return body if self._toolchain.has_goto else flatten_branches(exits_to_breaks(body))

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Op("add" | "sub") if node.type in (i64, u64) and node in self._recurrences:
                routine = _out_of_line(node.op, node.type)
            case ir.Call():
                routine = self._routine(node.routine)
            case _:
                return super().statement(node)
        operands = tuple(map(self.new, node.operands))
        self.values[node] = self.builder.emit(ir.Call(routine, operands, node.span))

    def _routine(self, routine: ir.Routine) -> ir.Routine:
        if routine not in self._routines:
            self._routines[routine] = replace(routine, body=self.restructure(routine.body))
            verify(self._routines[routine].body, after="restructure")
        return self._routines[routine]


@functools.cache
def _out_of_line(op: str, type: ScalarType) -> ir.Routine:
    """The M1 Max's compiler crashes if it sees a 64-bit sum grow in a loop of unknown length."""
    builder, params = Builder(), (ir.Param(type, 0, "a"), ir.Param(type, 1, "b"))
    result = builder.declare("result", builder.op(op, *params))
    verify(builder.scope.body, after="restructure")
    return ir.Routine(f"opaque_{op}", params, builder.scope.body, result, is_cold=True)
