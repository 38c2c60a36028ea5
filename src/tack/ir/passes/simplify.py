"""Forward the values of locals, drop known branches and unroll short loops.

Afterwards a local exists only where control flow merges: it is declared just before one
construct and read just after it, or at the top of a loop. That makes the analyses precise,
since no local carries two unrelated values.
"""

from dataclasses import dataclass, field, replace

from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.passes.rewriter import Rewriter

# Statements that an unrolled loop may grow to.
_UNROLL_LIMIT = 64
_UNROLL_LIMIT_PER_KERNEL = 20_000
# A few rounds go through a stencil, a cell's corners or a record's fields.
_FEW_ROUNDS, _UNROLL_LIMIT_WITH_FEW_ROUNDS = 9, 600
# Constant indices put local arrays in registers and fold table lookups, which is worth far more
# than the loop overhead.
_MOST_ROUNDS_WITH_ARRAYS, _UNROLL_LIMIT_WITH_ARRAYS = 32, 4_000


def simplify(body: ir.Body) -> ir.Body:
    simplifier = _Simplifier(body)
    body = simplifier.rewrite(body)
    # A nest such as a stencil's 3 by 3 by 3 shrinks a lot once its inner loops have unrolled.
    return _Simplifier(body).rewrite(body) if simplifier.kept_a_short_nest else body


def _has_few_rounds(loop: ir.For | ir.Loop) -> bool:
    count = loop.count if isinstance(loop, ir.For) else None
    return isinstance(count, ir.Const) and count.value <= _FEW_ROUNDS


@dataclass(slots=True)
class _Summary:
    """What a compound statement does."""

    assigned: dict[ir.Local, None] = field(default_factory=dict)  # Of those declared outside.
    size: int = 0
    uses_small_arrays: bool = False
    loops: list[ir.For | ir.Loop] = field(default_factory=list)  # Those inside it.


def _summarize(node: ir.Statement, summaries: dict[ir.Statement, _Summary]) -> _Summary:
    summary = summaries[node] = _Summary()
    declared = []
    for body in ir.bodies_of(node):
        for inner in body:
            summary.size += not isinstance(inner, (ir.Subscript, ir.Check))  # Most leave no code.
            match inner:
                case ir.Declare():
                    declared.append(inner.local)
                case ir.Assign():
                    summary.assigned[inner.local] = None
                case ir.Load() | ir.Store() | ir.Update():
                    space = inner.buffer.space
                    summary.uses_small_arrays |= space in (ir.Space.PRIVATE, ir.Space.TABLE)
                case ir.If() | ir.Loop() | ir.For() | ir.Block() | ir.Parallel():
                    nested = _summarize(inner, summaries)
                    count = inner.count if isinstance(inner, ir.For) else None
                    rounds = abs(int(count.value)) if isinstance(count, ir.Const) else 1
                    summary.size += nested.size * rounds
                    summary.assigned.update(nested.assigned)
                    summary.uses_small_arrays |= nested.uses_small_arrays
                    summary.loops += nested.loops
                    summary.loops += [inner] if isinstance(inner, (ir.For, ir.Loop)) else []
    for local in declared:
        summary.assigned.pop(local, None)
    return summary


@dataclass(slots=True)
class _Merge:
    """The new locals that carry old ones through one construct, and their starting values."""

    carriers: dict[ir.Local, ir.Local]
    starts: dict[ir.Local, ir.Value]
    label: ir.Label | None = None  # Of the new block, if the construct is one.
    is_exited: bool = False


class _Simplifier(Rewriter):
    def __init__(self, body: ir.Body) -> None:
        super().__init__()
        self._current: dict[ir.Local, ir.Value] = {}
        self._blocks: dict[ir.Label, _Merge] = {}
        self._unroll_budget = _UNROLL_LIMIT_PER_KERNEL
        self.kept_a_short_nest = False
        self._summaries: dict[ir.Statement, _Summary] = {}
        for node in body:
            if ir.bodies_of(node):
                _summarize(node, self._summaries)

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Read():
                self.values[node] = self._current[node.local]
            case ir.Declare() | ir.Assign():
                self._current[node.local] = self.new(node.value)
            case ir.If():
                self._branch(node)
            case ir.Block():
                self._block(node)
            case ir.Exit():
                merge = self._blocks[node.label]
                assert merge.label is not None
                merge.is_exited = True
                self._hand_over(merge)
                self.builder.exit(merge.label)
            case ir.For() if self._should_unroll(node):
                self._unroll(node)
            case ir.For() | ir.Loop():
                self._loop(node)
            case ir.Parallel():  # Each iteration assigns its own copy of the outer locals.
                before = self._snapshot(node)
                super().statement(node)
                self._current.update(before)
            case _:
                super().statement(node)

    def _snapshot(self, node: ir.Statement) -> dict[ir.Local, ir.Value]:
        return {local: self._current[local] for local in self._summaries[node].assigned}

    def _branch(self, node: ir.If) -> None:
        builder, condition = self.builder, self.new(node.condition)
        if isinstance(condition, ir.Const):
            self.statements(node.then if condition.value else node.otherwise)
            return
        before = self._snapshot(node)
        arms: list[tuple[Scope, dict[ir.Local, ir.Value]]] = []
        for body in (node.then, node.otherwise):
            self._current.update(before)
            with builder.inside() as scope:
                self.statements(body)
            arms.append((scope, self._snapshot(node)))
        (then, after_then), (otherwise, after_otherwise) = arms
        # When one arm leaves, the other is simply what comes next.
        if then.has_ended:
            builder.emit(ir.If(condition, then.body, (), node.span))
            builder.splice(otherwise.statements)
        elif otherwise.has_ended:
            builder.emit(ir.If(builder.op("not", condition), otherwise.body, (), node.span))
            builder.splice(then.statements)
            self._current.update(after_then)
        else:
            pairs = [(after_then[local], after_otherwise[local]) for local in before]
            merged = builder.choose(condition, then, otherwise, pairs)
            self._current.update(zip(before, merged, strict=True))

    def _start_merge(self, node: ir.Statement) -> _Merge:
        starts = self._snapshot(node)
        carriers = {local: self.builder.declare(local.name, starts[local]) for local in starts}
        return _Merge(carriers, starts)

    def _hand_over(self, merge: _Merge) -> None:
        for local, carrier in merge.carriers.items():
            if self._current[local] is not merge.starts[local]:
                self.builder.assign(carrier, self._current[local])

    def _take_over(self, merge: _Merge) -> None:
        for local, carrier in merge.carriers.items():
            self._current[local] = self.builder.read(carrier)

    def _block(self, node: ir.Block) -> None:
        merge = self._blocks[node.label] = self._start_merge(node)
        label = merge.label = ir.Label(node.label.name)  # Unrolling copies blocks.
        with self.builder.inside() as scope:
            self.statements(node.body)
            if merge.is_exited and not scope.has_ended:
                self._hand_over(merge)
        if merge.is_exited:
            self.builder.block(label, scope.body)
            if not self.builder.scope.has_ended:
                self._take_over(merge)
        else:
            self.builder.splice(scope.statements)

    def _loop(self, node: ir.For | ir.Loop) -> None:
        merge = self._start_merge(node)
        if isinstance(node, ir.For):
            index = self.values[node.index] = ir.Index(node.index.type, node.index.name)
        with self.builder.inside() as scope:
            self._take_over(merge)
            merge.starts = self._snapshot(node)
            self.statements(node.body)
            if not scope.has_ended:
                self._hand_over(merge)
        if isinstance(node, ir.For):
            count = self.new(node.count)
            sums = tuple(merge.carriers[local] for local in node.sums if local in merge.carriers)
            self.builder.emit(replace(node, index=index, count=count, body=scope.body, sums=sums))
            self._take_over(merge)
        else:
            self.builder.emit(ir.Loop(scope.body, node.span))

    def _should_unroll(self, node: ir.For) -> bool:
        count, summary = self.new(node.count), self._summaries[node]
        if not isinstance(count, ir.Const) or count.value < 0 or node.index.is_cold:
            return False
        if node.sums and count.value >= ir.SUM_RUN:  # Its terms are not added in turn.
            return False
        size = int(count.value) * max(summary.size, 1)
        if summary.uses_small_arrays and count.value <= _MOST_ROUNDS_WITH_ARRAYS:
            limit = _UNROLL_LIMIT_WITH_ARRAYS
        elif count.value <= _FEW_ROUNDS:
            limit = _UNROLL_LIMIT_WITH_FEW_ROUNDS
        else:
            limit = _UNROLL_LIMIT
        if size > min(limit, self._unroll_budget):
            if summary.loops and size <= self._unroll_budget:
                self.kept_a_short_nest |= all(map(_has_few_rounds, (node, *summary.loops)))
            return False
        self._unroll_budget -= size
        return True

    def _unroll(self, node: ir.For) -> None:
        count = self.new(node.count)
        assert isinstance(count, ir.Const)
        for round in range(int(count.value)):
            if not self.builder.scope.has_ended:
                self.values[node.index] = ir.const(node.index.type, round)
                self.statements(node.body)
