"""Scalar code in which some inner loops run their rounds in SIMD lanes.

That suits `for row in ...: for column in ...`, where only the rows are declared independent, but
it is the columns that lie side by side in memory.
"""

from functools import partial

from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.simd import SimdEmitter
from tack.codegen.llvm.text import Code, Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.passes.cpu.chains import CHAIN_BLOCK
from tack.ir.passes.cpu.choice import InnerLoop
from tack.ir.passes.cpu.strategy import Strategy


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
        if inner.folds or inner.chain:
            self._carry(node, inner, vectors)
        else:
            self._spread(node, inner, vectors)

    def _carry(self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter) -> None:
        code, count = self.code, self.scalar(loop.count)
        in_blocks = partial(self._in_blocks, loop, inner, vectors)
        if inner.fewest_rounds:
            is_long = code.compare("icmp uge", code.resize(count, "i64"), long(inner.fewest_rounds))
            can_try = code.binary("and", self.scalar(inner.guard.holds), is_long)
            code.branch(can_try, in_blocks, partial(super().statement, loop))
        else:
            in_blocks()

    def _in_blocks(self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter) -> None:
        """Lanes run a block of rounds, and then the carried locals catch up with them."""
        code, count = self.code, self.code.resize(self.scalar(loop.count), "i64")
        stop, block = count, long(CHAIN_BLOCK) if inner.chain else count
        if loop.is_grouped:
            stop, block = code.binary("and", count, long(-ir.SUM_RUN)), long(ir.SUM_BLOCK)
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
        if loop.is_grouped:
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
        if loop.is_grouped and whole is not None and whole.retry is None:
            vectors.whole_vectors(whole, inner.rounds.indices[0], code.variable(first), end)
        else:
            vectors.sweep(inner.rounds, first, end)

        # The joins stay vectors to the last, where scalar code would branch on the data.
        parts = [code.get(vectors.slots[fold.local]) for fold in inner.folds]
        while half := lanes // 2:
            width = max(half, 2)
            halves = [code.shuffle(x, range(k, k + width)) for k in (0, half) for x in parts]
            routines = [self.module.routine(fold.join, width) for fold in inner.folds]
            parts = [code.call(x.type, f, *halves) for x, f in zip(halves, routines, strict=False)]
            lanes = half
        parts = [code.lane(part, long(0)) for part in parts]
        for fold, part in zip(inner.folds, parts, strict=True):
            if fold.start is not None:
                part = code.call(part.type, self.module.routine(fold.join, 1), *before, *parts)
            code.set(self.slots[fold.local], part)

    def _scalar_round(self, loop: ir.For, round: Operand) -> None:
        self.values[loop.index] = self.code.resize(round, type_name(loop.index.type))
        self.round(loop)

    def _spread(self, loop: ir.For, inner: InnerLoop, vectors: SimdEmitter) -> None:
        """Whole vectors while they last. At an edge and at the end, scalar rounds take over."""
        code, lanes, form = self.code, vectors.lanes, inner.vectors.whole or inner.vectors.general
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
