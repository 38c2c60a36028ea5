"""Scalar code in which some inner loops run their rounds in SIMD lanes.

That suits `for row in ...: for column in ...`, where only the rows are declared independent, but
it is the columns that lie side by side in memory.
"""

from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.simd import SimdEmitter
from tack.codegen.llvm.text import Code, Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.passes.cpu.chains import CHAIN_BLOCK
from tack.ir.passes.cpu.choice import InnerLoop
from tack.ir.passes.cpu.strategy import Strategy
from tack.ir.passes.sums import is_grouped

_FEWEST_ROUNDS = 12  # Scalar code is through fewer before the lanes could be joined.


class InnerSimdEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, strategy: Strategy) -> None:
        super().__init__(code, module, flags)
        self._inner_loops, self.ranges = strategy.inner_loops, strategy.vectors.general.ranges

    def statement(self, node: ir.Statement) -> None:
        if not isinstance(node, ir.For) or (inner := self._inner_loops.get(node.index)) is None:
            super().statement(node)
            return
        self.body(inner.guard.body)
        vectors = SimdEmitter(self.code, self.module, self.flags, inner.vectors)
        vectors.values, vectors.pointers = self.values, self.pointers
        vectors.slots = dict(self.slots)
        (self._in_blocks if inner.folds or inner.chain else self._spread)(node, inner, vectors)

    def _in_blocks(self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter) -> None:
        """Lanes run a block of rounds, and then the carried locals catch up with them."""
        code, count = self.code, self.code.resize(self.scalar(loop.count), "i64")
        if is_grouped(loop):
            stop, block = code.binary("and", count, long(-ir.SUM_RUN)), long(ir.SUM_BLOCK)
        else:
            is_long = code.compare("icmp uge", count, long(_FEWEST_ROUNDS))
            can_try = code.binary("and", self.scalar(inner.guard.holds), is_long)
            stop = code.select(can_try, count, long(0))
            block = long(CHAIN_BLOCK) if inner.chain else count
        position = code.variable(long(0))
        with code.loop() as done:
            first = code.get(position)
            code.jump_unless(code.compare("icmp ult", first, stop), done)
            end = code.call("i64", "@llvm.umin", code.binary("add nuw", first, block), stop)
            code.set(position, end)
            if inner.chain is None:
                self._fold(loop, inner, vectors, first, end)
            else:
                self.values[inner.chain.first] = first
                for buffer in inner.chain.terms:
                    self.pointer(buffer)
                vectors.sweep(inner.rounds, first, end)
                with code.count(first, end) as self.values[inner.rounds.indices[0]]:
                    self.body(inner.chain.body)
        with code.count(stop, count) as round:
            self._scalar_round(loop, round)

    def _fold(
        self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter, first: Operand, end: Operand
    ) -> None:
        code, lanes, whole = self.code, vectors.lanes, inner.vectors.whole
        before = [code.get(self.slots[fold.local]) for fold in inner.folds]
        for fold, value in zip(inner.folds, before, strict=True):
            start = code.splat(value if fold.start is None else constant(fold.start), lanes)
            vectors.slots[fold.local] = code.variable(start)
        if is_grouped(loop) and whole is not None and whole.retry is None:
            vectors.whole_vectors(whole, inner.rounds.indices[0], code.variable(first), end)
        else:
            vectors.sweep(inner.rounds, first, end)

        def joined(width: int, *operands: Operand) -> list[Operand]:
            routines = [self.module.routine(fold.join, width) for fold in inner.folds]
            return [
                code.call(x.type, f, *operands) for x, f in zip(operands, routines, strict=False)
            ]

        parts = [code.get(vectors.slots[fold.local]) for fold in inner.folds]
        while (lanes := lanes // 2) > 1:
            halves = [code.shuffle(x, range(k, k + lanes)) for k in (0, lanes) for x in parts]
            parts = joined(lanes, *halves)
        parts = joined(1, *[code.lane(part, long(k)) for k in (0, 1) for part in parts])
        for fold, value in zip(inner.folds, joined(1, *before, *parts), strict=True):
            code.set(self.slots[fold.local], value)

    def _scalar_round(self, loop: ir.For, round: Operand) -> None:
        self.values[loop.index] = self.code.resize(round, type_name(loop.index.type))
        self.round(loop)

    def _spread(self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter) -> None:
        """Whole vectors while they last. At an edge and at the end, scalar rounds take over."""
        code, lanes, form = self.code, inner.vectors.lanes, inner.vectors.whole
        assert form is not None  # Only a loop that is short enough to duplicate is chosen.
        count = code.resize(self.scalar(loop.count), "i64")
        position = code.variable(long(0))
        is_long = code.compare("icmp uge", count, long(lanes))
        can_try = code.binary("and", self.scalar(inner.guard.holds), is_long)
        # The round from which vectors are tried again, or `count` for never.
        next_try = code.variable(code.select(can_try, long(0), count))
        with code.loop() as done:
            code.jump_unless(code.compare("icmp ult", code.get(position), count), done)
            with code.when(code.compare("icmp uge", code.get(position), code.get(next_try))):
                vectors.whole_vectors(form, inner.rounds.indices[0], position, count)
                code.set(next_try, code.binary("add", code.get(position), long(lanes)))
                code.jump_unless(code.compare("icmp ult", code.get(position), count), done)
            round = code.get(position)
            code.set(position, code.binary("add", round, long(1)))
            self._scalar_round(loop, round)
