"""Let lanes skip the rounds of a search, such as `any`, that find nothing.

A vector of rounds in which any lane would leave the loop, or fail a check, is handed to scalar
code, which does so at the right round. So a lane past that round reads only valid elements.
"""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.loops import carried_locals, exits_from
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.rewriter import Rewriter

_PURE = (ir.Op, ir.Call, ir.Read, ir.Declare, ir.Assign, ir.Load, ir.If, ir.Block, ir.Exit)


def as_search(loop: ir.For, retry: ir.Label) -> ir.For | None:
    """The loop with exits to `retry`. None if a round that does not leave it has any effect."""
    body = _Skipper(loop, retry).rewrite(loop.body)
    search = replace(loop, body=remove_dead_code(body, keeps_totals=True))
    is_pure = all(isinstance(node, _PURE) for node in ir.walk(body))
    return search if is_pure and not carried_locals(search) else None


class _Skipper(Rewriter):
    def __init__(self, loop: ir.For, retry: ir.Label) -> None:
        super().__init__()
        self._exits, self._retry = exits_from(loop), retry

    def statements(self, body: ir.Body) -> None:
        if body and body[-1] in self._exits:
            self.builder.exit(self._retry)
        else:
            super().statements(body)

    def statement(self, node: ir.Statement) -> None:
        builder = self.builder
        if not isinstance(node, ir.Check):
            super().statement(node)
            return
        is_within = builder.is_within(self.new(node.index), self.new(node.extent))
        with builder.when(builder.op("not", is_within)):
            builder.exit(self._retry)
