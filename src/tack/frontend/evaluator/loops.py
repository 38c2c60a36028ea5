"""`while` and `for` loops, and `break` and `continue`."""

import ast
from collections.abc import Callable, Sequence

from tack.frontend.errors import IN_ORDER, unsupported
from tack.frontend.evaluator.assignments import store
from tack.frontend.evaluator.axes import Axis, grid_axes, object_axes, range_axis
from tack.frontend.evaluator.context import Context, Loop
from tack.frontend.evaluator.expressions import (
    LOOP_HEADERS,
    anything,
    condition_or_true,
    expression,
)
from tack.frontend.evaluator.flow import Fork
from tack.frontend.values import tensors
from tack.frontend.values.kinds import Builtin, Number, ObjectRef, Tuple, Value
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import describe
from tack.ir import nodes as ir
from tack.ir.types import boolean, i64

# Makes the value of a loop's target from its position on each axis.
_Pack = Callable[[Sequence[Number]], Value]


def jump(cx: Context, node: ast.Break | ast.Continue) -> None:
    loop = cx.loop
    assert loop is not None  # Python refuses them outside a loop.
    is_break = isinstance(node, ast.Break)
    label, fork = (loop.end, loop.to_end) if is_break else (loop.next_round, loop.to_next_round)
    if label is None:
        hint = f"iterations run in any order; use `continue` to end one, or {IN_ORDER}"
        raise unsupported("`break` cannot leave a parallel loop", hint)
    cx.flow.arrive(fork)
    cx.builder.exit(label)


def while_loop(cx: Context, node: ast.While) -> None:
    builder, end = cx.builder, ir.Label("break")
    with builder.inside() as scope:
        test = condition_or_true(cx.optional(), node.test)
        is_over = builder.op("not", cx.scalars.truth(test))
        builder.emit(ir.If(is_over, (ir.Exit(end, builder.span),), (), builder.span))
        fork = enter_loop(cx, may_be_skipped=is_over is not ir.const(boolean, False))
        _round(cx, node, end, fork)
        cx.flow.is_reachable = False  # The end of a round leads only to the next test.
        cx.flow.join(fork)
    builder.emit(ir.Block(end, (ir.Loop(scope.body, builder.span),), builder.span))


def for_loop(cx: Context, node: ast.For) -> None:
    builder, frame = cx.builder, cx.frame
    is_parallel = frame.definition.is_kernel and not cx.is_parallel
    if is_parallel and builder.scope is not frame.scope:
        raise unsupported(
            "a kernel's parallel loop cannot stand under an `if` or a `while`",
            f"test the condition inside the loop or in Python around the call, or {IN_ORDER}",
        )
    indices, axes, pack = iteration(cx, node.target, node.iter)
    end = None if is_parallel else ir.Label("break")
    always_runs = all(isinstance(axis.count, ir.Const) and axis.count.value for axis in axes)
    pairs, span = list(zip(axes, indices, strict=True)), builder.span

    def read_body() -> ir.Body:
        fork = enter_loop(cx, may_be_skipped=is_parallel or not always_runs)
        with builder.inside() as scope:
            with cx.holding_errors():
                store(cx, node.target, pack([axis.position(builder, i) for axis, i in pairs]))
            _round(cx, node, end, fork)
        cx.flow.join(fork)
        return scope.body

    if end is not None:
        body = read_body()
        for axis, index in reversed(pairs):
            body = (ir.For(index, axis.count, body, span),)
        builder.block(end, body)
        return
    with cx.flow.parallel_loop() as each_iteration, cx.memory.launch():
        body = read_body()
    each_iteration.refuse_carried_locals(body)
    builder.emit(ir.Parallel(tuple(indices), tuple(axis.count for axis in axes), body, span))
    for local, reduction in each_iteration.reductions.items():
        pair = builder.read(local), builder.emit(ir.Reduced(reduction, span))
        builder.assign(local, builder.op(reduction.op, *pair))


def _round(cx: Context, node: ast.For | ast.While, end: ir.Label | None, to_end: Fork) -> None:
    loop = Loop(ir.Label("continue"), end, cx.flow.fork(), to_end)
    with cx.builder.inside() as scope:
        cx.run_body(cx._replace(loop=loop), node.body)
    cx.flow.join(loop.to_next_round)
    cx.builder.block(loop.next_round, scope.body)


def enter_loop(cx: Context, *, may_be_skipped: bool) -> Fork:
    fork = cx.flow.fork()
    if may_be_skipped:
        cx.flow.arrive(fork)
        cx.flow.restart(fork)
    return fork


def iteration(
    cx: Context, target: ast.expr, source: ast.expr
) -> tuple[list[ir.Index], list[Axis], _Pack]:
    """The axes of `for target in source`, slowest first, and a counter for each."""
    names, is_tuple = _target_names(target), isinstance(target, ast.Tuple)
    # After an error the body is still read, as it may hold the assignment that a bound lacks.
    axes = [range_axis(cx.scalars, [literal(0)])] * len(names)
    pack: _Pack = (lambda at: Tuple(tuple(at))) if is_tuple else (lambda at: at[0])
    with cx.holding_errors(), cx.at(source):
        axes, pack = _iterable(cx, source, len(names), is_tuple)
    # An object's loop can have one name for several axes.
    return [ir.Index(i64, names[k % len(names)]) for k in range(len(axes))], axes, pack


def _iterable(cx: Context, node: ast.expr, count: int, is_tuple: bool) -> tuple[list[Axis], _Pack]:
    callee = anything(cx, node.func) if isinstance(node, ast.Call) else None
    if isinstance(node, ast.Call) and callee in LOOP_HEADERS:
        if node.keywords:
            raise unsupported("a loop's bounds take no keywords", "pass them by position")
        arguments = [expression(cx, argument) for argument in node.args]
        for argument in arguments:
            for bound in argument.items if isinstance(argument, Tuple) else [argument]:
                if isinstance(bound, Number):
                    cx.memory.check_loop_bound(bound)
        if callee == Builtin("range") and not is_tuple:
            return [range_axis(cx.scalars, arguments)], lambda at: at[0]
        if callee == Builtin("ndindex") and is_tuple and count == len(arguments):
            return grid_axes(cx.scalars, arguments), lambda at: Tuple(tuple(at))
        raise unsupported(
            "the loop needs one name for a range, and one name per extent for ndindex",
            "write `for i in range(n)` or `for i, j in tack.ndindex(a.shape[0], a.shape[1])`",
        )
    owner = None if isinstance(node, ast.Call) else anything(cx, node)
    if not isinstance(owner, ObjectRef):
        what = f"{ast.unparse(node.func)}()" if isinstance(node, ast.Call) else describe(owner)
        hint = "loop over indices, with range(len(a)), range(n - 1, -1, -1) or tack.ndindex"
        if what.rpartition(".")[2] == "prange()":
            hint = "write range: a kernel's outermost loops are parallel as they are"
        raise unsupported(f"cannot loop over {what}", hint)
    axes = object_axes(cx.scalars, owner)
    return axes, lambda at: tensors.vector(at[::-1]) if len(at) > 1 else at[0]


def _target_names(target: ast.expr) -> list[str]:
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    if not names or len(names) != len(parts):
        raise unsupported("a loop's target must be made of names", "assign inside the body")
    return names
