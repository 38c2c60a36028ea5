"""Statements and control flow: the top of the evaluator."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from tack.frontend import limits, tensors
from tack.frontend.assignments import Assignments
from tack.frontend.errors import IN_ORDER, LimitExceeded, unsupported
from tack.frontend.flow import Fork, Iteration
from tack.frontend.frames import RESULT, LoopLabels
from tack.frontend.iteration import Axis, grid_axes, object_axes, range_axis
from tack.frontend.values import (
    Builtin,
    Number,
    ObjectRef,
    Tuple,
    Value,
    describe,
    flatten,
    is_row,
    layout_of,
    literal,
    unflatten,
)
from tack.frontend.variables import Absence, named
from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.types import boolean, i32, i64

# Makes the value of a loop's target from its position on each axis.
_Pack = Callable[[Sequence[Number]], Value]

_FALSE, _TRUE = ir.const(boolean, False), ir.const(boolean, True)


class Evaluator(Assignments):
    def statements(self, body: list[ast.stmt]) -> None:
        for position, node in enumerate(body):
            is_switch = False
            with self.holding_errors(), self.at(node):
                if isinstance(node, ast.If):
                    is_switch = self._if(node)
                else:
                    self._statement(node)
                self._check_size()
            if position + 1 < len(body) and self.builder.scope.has_ended:
                # Dead code is checked and typed like any other, unless a class constant
                # switched it off.
                if not is_switch:
                    with self.builder.inside():
                        self.statements(body[position + 1 :])
                return

    @contextmanager
    def holding_errors(self) -> Iterator[None]:
        """An error may come from a type that has yet to widen, so note it and read on."""
        try:
            yield
        except LimitExceeded:
            raise
        except Diagnostic as error:
            self.errors.append(error.with_traceback(None))

    def _check_size(self) -> None:
        if self.builder.emitted > limits.OPERATIONS:
            problem = f"the kernel grows past the limit of {limits.OPERATIONS:,} operations"
            hint = "every call is inlined and every vector unrolled; use loops, or split the kernel"
            raise LimitExceeded(UnsupportedSyntaxError, self.builder.span, problem, hint)

    def _statement(self, node: ast.stmt) -> None:
        if (update := self.frame.definition.scopes.updates.get(node)) is not None:
            self.reduce(update)
            return
        match node:
            case ast.Assign([target], source) | ast.AnnAssign(target, _, ast.expr() as source):
                self.assign(target, source)
            case ast.AugAssign():
                self.augment(node)
            case ast.Expr(ast.Call() as call):
                with self.at(call):
                    self.call(call, absences=[])  # Nothing uses its result, so none is needed.
            case ast.Expr():
                self.expression(node.value)
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Continue():
                self.flow.arrive(self.frame.loops[-1].to_next_round)
                self.builder.exit(self.frame.loops[-1].next_round)
            case ast.Break():
                if (end := self.frame.loops[-1].end) is None:
                    hint = f"iterations run in any order; use `continue` to end one, or {IN_ORDER}"
                    raise unsupported("`break` cannot leave a parallel loop", hint)
                self.flow.arrive(self.frame.loops[-1].to_end)
                self.builder.exit(end)
            case ast.Return():
                self._return(node)
            case _:
                assert isinstance(node, (ast.Pass, ast.AnnAssign))

    def _condition(self, node: ast.expr) -> Number:
        with self.holding_errors():
            return self.condition(node)
        return Number(ir.const(i32, 1))  # The branches may hold the assignment that it lacks.

    def _if(self, node: ast.If) -> bool:
        """Whether the arguments' classes decided it, so that only one branch was read."""
        builder, test = self.builder, self._condition(node.test)
        if test.is_structural:
            self.statements(node.body if test.known else node.orelse)
        else:
            condition, flow = self.scalars.truth(test), self.flow
            fork = flow.fork()
            flow.is_reachable &= condition is not _FALSE
            with builder.inside() as then:
                self.statements(node.body)
            flow.arrive(fork)
            flow.restart(fork)
            flow.is_reachable &= condition is not _TRUE
            with builder.inside() as otherwise:
                self.statements(node.orelse)
            flow.join(fork)
            builder.emit(ir.If(condition, then.body, otherwise.body, builder.span))
        return test.is_structural

    def _return(self, node: ast.Return) -> None:
        frame = self.frame
        absences: list[Absence] = []
        if isinstance(node.value, ast.Call):  # If that has no result, neither has this.
            with self.at(node.value):
                value = self.call(node.value, absences=absences if frame.caller else None)
        else:
            value = None if node.value is None else self.expression(node.value)
        layout, is_first = layout_of(value), frame.returns_a_value is None
        is_sure = is_first and self.builder.scope is frame.scope and not absences
        if value is not None and layout is None and not (is_sure and is_row(value)):
            hint = "return scalars, vectors (such as a row's .copy()), matrices or a tuple of those"
            raise unsupported(f"a function cannot return {describe(value)}", hint)
        has_value = value is not None
        if frame.returns_a_value not in (None, has_value):
            problem = "this function returns a value in one place, and nothing in another"
            raise unsupported(problem, "give every `return` a value, or none")
        frame.returns_a_value = has_value
        if is_sure:
            # A kernel's result stays weak, as it has yet to convert to the result type.
            if layout is not None and frame.caller is not None:
                numbers = [named(number, self.scalars) for number in flatten(value)]
                value = unflatten(layout, iter(numbers))
            frame.has_sure_result, frame.sure_result = True, value
        elif has_value:
            self.variable(RESULT).write(value, *absences)
        self.flow.arrive(frame.to_end)
        self.builder.exit(frame.end)

    # --- Loops ---

    def _round(self, node: ast.For | ast.While, end: ir.Label | None, to_end: Fork) -> None:
        labels = LoopLabels(ir.Label("continue"), end, self.flow.fork(), to_end)
        self.frame.loops.append(labels)
        with self.builder.inside() as scope:
            self.statements(node.body)
        self.frame.loops.pop()
        self.flow.join(labels.to_next_round)
        self.builder.block(labels.next_round, scope.body)

    def _enter_loop(self, *, may_be_skipped: bool) -> Fork:
        fork = self.flow.fork()
        if may_be_skipped:
            self.flow.arrive(fork)
            self.flow.restart(fork)
        return fork

    def _while(self, node: ast.While) -> None:
        builder, end = self.builder, ir.Label("break")
        with builder.inside() as scope:
            with self.skippable():
                test = self._condition(node.test)
            is_over = builder.op("not", self.scalars.truth(test))
            builder.emit(ir.If(is_over, (ir.Exit(end, builder.span),), (), builder.span))
            fork = self._enter_loop(may_be_skipped=is_over is not _FALSE)
            self._round(node, end, fork)
            self.flow.is_reachable = False  # The end of a round leads only to the next test.
            self.flow.join(fork)
        builder.emit(ir.Block(end, (ir.Loop(scope.body, builder.span),), builder.span))

    def _for(self, node: ast.For) -> None:
        builder, frame = self.builder, self.frame
        is_parallel = frame.definition.is_kernel and not self.is_parallel
        if is_parallel and builder.scope is not frame.scope:
            raise unsupported(
                "a kernel's parallel loop cannot stand under an `if` or a `while`",
                f"test the condition inside the loop or in Python around the call, or {IN_ORDER}",
            )
        axes, pack = self._iteration(node)
        names = _target_names(node)  # An object's loop can have one name for several axes.
        indices = [ir.Index(i64, names[k % len(names)]) for k in range(len(axes))]
        end = None if is_parallel else ir.Label("break")
        always_runs = all(isinstance(axis.count, ir.Const) and axis.count.value for axis in axes)
        fork = self._enter_loop(may_be_skipped=is_parallel or not always_runs)
        iteration = Iteration()
        if is_parallel:
            self.reductions, self.flow.iteration = {}, iteration
        with self.memory.launch() if is_parallel else nullcontext(), builder.inside() as scope:
            pairs = list(zip(axes, indices, strict=True))
            with self.holding_errors():
                self.store(node.target, pack([axis.position(builder, i) for axis, i in pairs]))
            self._round(node, end, fork)
        self.flow.join(fork)

        body, span = scope.body, builder.span
        if end is not None:
            for axis, index in reversed(pairs):
                body = (ir.For(index, axis.count, body, span),)
            builder.block(end, body)
            return
        self.flow.iteration = None
        iteration.refuse_carried_locals(body)
        builder.emit(ir.Parallel(tuple(indices), tuple(axis.count for axis in axes), body, span))
        for local, reduction in self.reductions.items():
            pair = builder.read(local), builder.emit(ir.Reduced(reduction, span))
            builder.assign(local, builder.op(reduction.op, *pair))

    def _iteration(self, node: ast.For) -> tuple[list[Axis], _Pack]:
        """The loop's axes, slowest first."""
        count, is_tuple = len(_target_names(node)), isinstance(node.target, ast.Tuple)
        with self.holding_errors(), self.at(node.iter):
            return self._iterable(node.iter, count, is_tuple)
        # The body may hold the assignment that a bound lacks, so it is still read.
        axes = [range_axis(self.scalars, [literal(0)])] * count
        return axes, lambda at: Tuple(tuple(at)) if is_tuple else at[0]

    def _iterable(self, node: ast.expr, count: int, is_tuple: bool) -> tuple[list[Axis], _Pack]:
        callee = self.anything(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and callee in (Builtin("range"), Builtin("ndindex")):
            if node.keywords:
                raise unsupported("a loop's bounds take no keywords", "pass them by position")
            arguments = [self.expression(argument) for argument in node.args]
            for argument in arguments:
                for bound in argument.items if isinstance(argument, Tuple) else [argument]:
                    if isinstance(bound, Number):
                        self.memory.check_loop_bound(bound)
            if callee == Builtin("range") and not is_tuple:
                return [range_axis(self.scalars, arguments)], lambda at: at[0]
            if callee == Builtin("ndindex") and is_tuple and count == len(arguments):
                return grid_axes(self.scalars, arguments), lambda at: Tuple(tuple(at))
            raise unsupported(
                "the loop needs one name for a range, and one name per extent for ndindex",
                "write `for i in range(n)` or `for i, j in tack.ndindex(a.shape[0], a.shape[1])`",
            )
        owner = None if isinstance(node, ast.Call) else self.anything(node)
        if not isinstance(owner, ObjectRef):
            what = f"{ast.unparse(node.func)}()" if isinstance(node, ast.Call) else describe(owner)
            hint = "loop over indices, with range(len(a)), range(n - 1, -1, -1) or tack.ndindex"
            if what.rpartition(".")[2] == "prange()":
                hint = "write range: a kernel's outermost loops are parallel as they are"
            raise unsupported(f"cannot loop over {what}", hint)
        axes = object_axes(self.scalars, owner)
        return axes, lambda at: tensors.vector(at[::-1]) if len(at) > 1 else at[0]


def _target_names(loop: ast.For) -> list[str]:
    parts = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    if not names or len(names) != len(parts):
        raise unsupported("a loop's target must be made of names", "assign inside the body")
    return names
