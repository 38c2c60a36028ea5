"""Turn a row's branches into masks, so that its statements can be dealt out one by one.

No shared loop is then under a branch, where its barriers could not be. It runs no rounds instead.
A local is left only where a loop carries it, or where it takes the result of a masked statement.
"""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.divergence import Divergence
from tack.ir.analysis.loops import carried_locals
from tack.ir.passes.gpu.masks import ALWAYS, Test, copy_masked, tests_of
from tack.ir.passes.gpu.rows.loops import RowLoops, carried_reads
from tack.ir.passes.rewriter import Copier
from tack.ir.types import i64


def straighten(row: ir.Body, loops: RowLoops) -> tuple[ir.Body, list[ir.Index]]:
    """Also gives the indices of the new shared loops."""
    straightener = _Straightener(loops)
    return straightener.rewrite(row), straightener.shared


class _Straightener(Copier):
    def __init__(self, loops: RowLoops) -> None:
        super().__init__()
        self._loops = loops
        self.shared: list[ir.Index] = []
        self._plain = Copier()  # For the statements that are copied whole.
        self._plain.builder, self._plain.values = self.builder, self.values
        self._current: dict[ir.Local, ir.Value] = {}
        self._mask: ir.Value = ALWAYS
        self._tests: set[Test] = set()  # Those that the mask consists of.
        # What has been loaded with no store since, and under which tests.
        self._loaded: dict[tuple[ir.Buffer, ir.Value], tuple[ir.Value, set[Test]]] = {}
        self._chain: Divergence | None = None  # What depends on an earlier round of a shared loop.
        self._mask_is_chained = False

    def statement(self, node: ir.Statement) -> None:
        if not isinstance(node, ir.If) and ir.Store in map(type, ir.walk((node,))):
            self._loaded.clear()
        match node:
            case ir.Read():
                self.values[node] = self._current[node.local]
            case ir.Declare() | ir.Assign():
                self._current[node.local] = self.new(node.value)
            case ir.If():
                self._branch(node)
            case ir.For() if node in self._loops.shared:
                self._shared_loop(node)
            case ir.For() if node in self._loops.outer:
                self._loop(node, replace(node.index), self.new(node.count))
            case ir.For() | ir.Loop() | ir.Block():
                self._whole(node)
            case ir.Load():
                key = node.buffer, self.new(node.index)
                if key not in self._loaded or not self._loaded[key][1] <= self._tests:
                    copy_masked(self._plain, node, self._mask_for(node))
                    self._loaded[key] = self.new(node), self._tests
                self.values[node] = self._loaded[key][0]
            case _:
                copy_masked(self._plain, node, self._mask_for(node))

    def _mask_for(self, node: ir.Statement) -> ir.Value:
        """The team runs ahead of the chain, so it computes what the chain may turn out to want."""
        if not (self._chain and self._mask_is_chained and isinstance(node, ir.Computed)):
            return self._mask
        if self._chain.varies(node):
            return self._mask
        if isinstance(node, ir.Load) and node.buffer.length:
            builder = self.builder
            index = builder.cast(self.new(node.index), i64)
            return builder.is_within(index, builder.product(node.buffer.length))
        return ALWAYS if isinstance(node, (ir.Op, ir.Call)) else self._mask

    def _branch(self, node: ir.If) -> None:
        builder, condition = self.builder, self.new(node.condition)
        mask, was_chained, before = self._mask, self._mask_is_chained, self._current
        self._mask_is_chained |= bool(self._chain and self._chain.varies(node.condition))
        tests, results = self._tests, []
        for body, test in ((node.then, condition), (node.otherwise, builder.op("not", condition))):
            self._mask, self._tests = builder.op("and", test, mask), {*tests, *tests_of(test, True)}
            self._current = dict(before)
            self.statements(body)
            results.append(self._current)
        self._mask, self._mask_is_chained, self._tests = mask, was_chained, tests
        self._current = {
            local: builder.op("select", condition, *(each[local] for each in results))
            for local in before
        }

    def _whole(self, node: ir.For | ir.Loop | ir.Block) -> None:
        builder, inside = self.builder, ir.walk((node,))
        used = dict.fromkeys(n.local for n in inside if isinstance(n, (ir.Read, ir.Assign)))
        for local in filter(self._current.__contains__, used):
            self._plain.locals[local] = builder.declare(local.name, self._current[local])
        copy_masked(self._plain, node, self._mask)
        for local in carried_locals(node):
            self._current[local] = builder.read(self._plain.locals[local])

    def _shared_loop(self, loop: ir.For) -> None:
        """The rounds after a sum's last whole run get a loop of their own, marked as cold."""
        builder, mask = self.builder, self._mask
        count = builder.op("select", mask, self.new(loop.count), ir.const(loop.count.type, 0))
        self._mask = ALWAYS
        self._chain = Divergence(loop.body, carried_reads(loop), lambda _: False)
        self.shared.append(replace(loop.index))
        if loop.is_grouped:
            in_runs = builder.with_number("and", count, -ir.SUM_RUN)
            self._loop(loop, self.shared[-1], in_runs)
            self.shared.append(replace(loop.index, is_cold=True))
            rest = builder.with_number("and", count, ir.SUM_RUN - 1)
            self._loop(replace(loop, sums=()), self.shared[-1], rest, first=in_runs)
        else:
            self._loop(loop, self.shared[-1], count)
        self._mask, self._chain = mask, None

    def _loop(
        self, loop: ir.For, index: ir.Index, count: ir.Value, first: ir.Value | None = None
    ) -> None:
        builder, before = self.builder, self._current
        carriers = {old: builder.declare(old.name, before[old]) for old in carried_locals(loop)}
        loaded, self._loaded = self._loaded, {}
        with builder.inside() as scope:
            self._current = before | {old: builder.read(new) for old, new in carriers.items()}
            self.values[loop.index] = builder.op("add", index, first) if first else index
            self.statements(loop.body)
            for old, new in carriers.items():
                builder.assign(new, self._current[old])
        sums = tuple(carriers[local] for local in loop.sums if local in carriers)
        builder.emit(replace(loop, index=index, count=count, body=scope.body, sums=sums))
        self._current = before | {old: builder.read(new) for old, new in carriers.items()}
        self._loaded = loaded
