"""Scalar code in which some inner loops run their rounds in SIMD lanes.

That suits `for row in ...: for column in ...`, where only the rows are declared independent, but
it is the columns that lie side by side in memory.
"""

from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.simd import SimdEmitter
from tack.codegen.llvm.text import Code, long, type_name
from tack.ir import nodes as ir
from tack.ir.passes.cpu.choice import InnerLoop
from tack.ir.passes.cpu.strategy import Strategy


class InnerSimdEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, strategy: Strategy) -> None:
        super().__init__(code, module, flags)
        self._inner_loops, self.ranges = strategy.inner_loops, strategy.vectors.general.ranges

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.For) and node in self._inner_loops:
            self._spread(node, self._inner_loops[node])
        else:
            super().statement(node)

    def _spread(self, loop: ir.For, inner: InnerLoop) -> None:
        """Whole vectors while they last. At an edge and at the end, scalar rounds take over."""
        code, lanes, form = self.code, inner.vectors.lanes, inner.vectors.whole
        assert form is not None  # Only a loop that is short enough to duplicate is chosen.
        vectors = SimdEmitter(code, self.module, self.flags, inner.vectors)
        vectors.values, vectors.pointers, vectors.slots = self.values, self.pointers, self.slots

        count = code.resize(self.scalar(loop.count), "i64")
        self.body(inner.guard.body)
        position = code.variable(long(0))
        is_long = code.compare("icmp uge", count, long(lanes))
        can_try = code.binary("and", self.scalar(inner.guard.holds), is_long)
        # The round from which vectors are tried again, or `count` for never.
        next_try = code.variable(code.select(can_try, long(0), count))
        with code.loop() as done:
            code.jump_unless(code.compare("icmp ult", code.get(position), count), done)
            with code.when(code.compare("icmp uge", code.get(position), code.get(next_try))):
                vectors.whole_vectors(form, inner.counter, position, count)
                code.set(next_try, code.binary("add", code.get(position), long(lanes)))
                code.jump_unless(code.compare("icmp ult", code.get(position), count), done)
            round = code.get(position)
            code.set(position, code.binary("add", round, long(1)))
            self.values[loop.index] = code.resize(round, type_name(loop.index.type))
            self.round(loop)
