"""A generator outside any parallel loop runs in parallel too.

Its rounds are cut into *segments*, in a way that depends on their number alone. A parallel loop
folds each segment, and then the segments' results are folded in the same way.
"""

from collections.abc import Mapping
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.rewriter import Copier
from tack.ir.types import i64

Folds = Mapping[ir.Local, str]  # The operation by which each of a generator's locals grows.

_MOST_SEGMENTS = 1024
_LEAST_TERMS = 8 * ir.SUM_BLOCK  # In a segment, unless each term has a loop of its own.


def in_segments(body: ir.Body, generators: Mapping[ir.For, Folds]) -> ir.Body:
    """For a kernel's body. `generators` has the outermost loop of each."""
    builder, on_host = Builder(), set[ir.Value]()

    def is_on_host(value: ir.Value) -> bool:
        return isinstance(value, (ir.Const, ir.Param)) or value in on_host

    for node in body:
        if isinstance(node, (ir.Op, ir.Call)) and all(map(is_on_host, node.operands)):
            on_host.add(node)
        loop = node.body[0] if isinstance(node, ir.Block) and len(node.body) == 1 else node
        if isinstance(loop, ir.For) and loop in generators and is_on_host(loop.count):
            if _has_independent_rounds(loop, body) and _may_be_long(loop):
                builder.span = node.span
                _spread(builder, node, loop, generators[loop])
                continue
        builder.emit(node)
    return builder.scope.body


def _has_independent_rounds(loop: ir.For, body: ir.Body) -> bool:
    """A local array that nothing else touches was made by a term, and each term fills it anew."""
    inside, private = set(ir.walk(loop.body)), set()
    for node in inside:
        if isinstance(node, ir.Access) and node.buffer.space is ir.Space.PRIVATE:
            private.add(node.buffer)
        elif isinstance(node, (ir.Access, ir.Print)) and not isinstance(node, ir.Load):
            return False
    accesses = (node for node in ir.walk(body) if isinstance(node, ir.Access))
    return not private or all(node in inside for node in accesses if node.buffer in private)


def _least_rounds(loop: ir.For) -> int:
    has_loops = any(isinstance(node, (ir.For, ir.Loop)) for node in ir.walk(loop.body))
    return 1 if has_loops else _LEAST_TERMS


def _may_be_long(loop: ir.For) -> bool:
    return not isinstance(loop.count, ir.Const) or loop.count.value > _least_rounds(loop)


def _spread(builder: Builder, whole: ir.Statement, loop: ir.For, folds: Folds) -> None:
    """`whole` is the loop, or the block around it that `any` and `all` leave."""
    make, span, least = builder.op, builder.span, _least_rounds(loop)
    units = builder.with_number("max", builder.parts(loop.count, _MOST_SEGMENTS * least), 1)
    size = builder.with_number("mul", units, least)
    segments = make("floordiv", make("add", loop.count, builder.with_number("sub", size, 1)), size)
    results = {
        local: ir.Buffer(local.type, local.name, ir.Space.SCRATCH, size=_MOST_SEGMENTS)
        for local in folds
    }

    def place(index: ir.Index) -> ir.Value:
        return builder.subscript((index,), (ir.const(i64, _MOST_SEGMENTS),), (ir.const(i64, 1),))

    segment = ir.Index(i64, "segment")
    with builder.inside() as scope:
        copier = _Segment(builder, loop, make("mul", segment, size), size)
        for local, op in folds.items():
            copier.locals[local] = builder.declare(local.name, ir.identity(op, local.type))
        copier.statement(whole)
        for local, buffer in results.items():
            builder.store(buffer, place(segment), builder.read(copier.locals[local]))
    builder.emit(ir.Parallel((segment,), (segments,), scope.body, span))

    segment = replace(segment)
    with builder.inside() as scope:
        for local, op in folds.items():
            result = builder.load(results[local], place(segment))
            builder.assign(local, make(op, builder.read(local), result))
    sums = tuple(local for local, op in folds.items() if op == "add" and not local.type.is_integer)
    builder.emit(ir.For(segment, segments, scope.body, span, sums=sums))


class _Segment(Copier):
    """Copies the loop for the rounds from `first` on. All segments get one count, as rows have."""

    def __init__(self, builder: Builder, loop: ir.For, first: ir.Value, size: ir.Value) -> None:
        super().__init__()
        self.builder, self._loop, self._first, self._size = builder, loop, first, size

    def statement(self, node: ir.Statement) -> None:
        if node is not self._loop:
            super().statement(node)
            return
        builder, loop, round = self.builder, self._loop, replace(self._loop.index)
        with builder.inside() as scope:
            index = self.values[loop.index] = builder.op("add", self._first, round)
            with builder.when(builder.op("lt", index, loop.count)):
                self.statements(loop.body)
        sums = tuple(map(self.local, loop.sums))
        builder.emit(ir.For(round, self._size, scope.body, loop.span, sums=sums))
