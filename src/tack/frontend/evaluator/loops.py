"""`while` and `for` loops, and `break` and `continue`."""

import ast

from tack.frontend.errors import IN_ORDER, mistyped, unsupported
from tack.frontend.evaluator.assignments import store
from tack.frontend.evaluator.context import Context, Loop
from tack.frontend.evaluator.expressions import assume, condition_or_true
from tack.frontend.evaluator.flow import Fork
from tack.frontend.evaluator.iterables import Rounds, rounds_of
from tack.frontend.evaluator.unrolling import unroll
from tack.frontend.source.syntax import nodes_of
from tack.frontend.values.kinds import Number, Tuple, Value
from tack.ir import nodes as ir
from tack.ir.types import boolean, i64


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
        assume(cx, node.test, True)
        _round(cx, node, end, fork)
        cx.flow.is_reachable = False  # The end of a round leads only to the next test.
        cx.flow.join(fork)
    builder.emit(ir.Block(end, (ir.Loop(scope.body, builder.span),), builder.span))


def for_loop(cx: Context, node: ast.For) -> None:
    builder, frame = cx.builder, cx.frame
    is_parallel = frame.definition.is_kernel and not cx.is_parallel
    indices, rounds = iteration(cx, node.target, node.iter)
    if rounds.length is not None:
        _unrolled_loop(cx, node, rounds)
        return
    if is_parallel and not _is_outermost(cx):
        raise _misplaced_parallel_loop("under an `if` or a `while`")
    end, span = None if is_parallel else ir.Label("break"), builder.span
    always_runs = all(isinstance(count, ir.Const) and count.value for count in rounds.counts)

    def read_body() -> ir.Body:
        fork = enter_loop(cx, may_be_skipped=is_parallel or not always_runs)
        with builder.inside() as scope:
            with cx.holding_errors():
                store(cx, node.target, item := rounds.item(indices))
                _refuse_element_as_index(cx, node, item)
            _round(cx, node, end, fork)
        cx.flow.join(fork)
        return scope.body

    if end is not None:
        body = read_body()
        for index, count in zip(indices[::-1], rounds.counts[::-1], strict=True):
            body = (ir.For(index, count, body, span),)
        builder.block(end, body)
        return
    with cx.flow.parallel_loop() as each_iteration, cx.memory.launch():
        body = read_body()
    each_iteration.refuse_carried_locals(body)
    builder.emit(ir.Parallel(tuple(indices), tuple(rounds.counts), body, span))
    for local, reduction in each_iteration.reductions.items():
        pair = builder.read(local), builder.emit(ir.Reduced(reduction, span))
        builder.assign(local, builder.op(reduction.op, *pair))


def _refuse_element_as_index(cx: Context, loop: ast.For, item: Value) -> None:
    """In Taichi, `for i in a` gives indices. Here `a[i]` would truncate an element to one."""
    if not (isinstance(item, Number) and item.type.is_float and isinstance(loop.target, ast.Name)):
        return
    array, name = ast.unparse(loop.iter), loop.target.id
    for node in nodes_of(loop.body):
        if isinstance(node, ast.Subscript) and ast.unparse(node) == f"{array}[{name}]":
            with cx.at(node):
                problem = f"'{name}' is an element of '{array}', and not an index"
                raise mistyped(problem, f"write `for {name} in range(len({array}))`")


def _unrolled_loop(cx: Context, node: ast.For, rounds: Rounds) -> None:
    """It is never parallel itself. Outside a parallel loop, those that it holds are."""
    builder, frame, end = cx.builder, cx.frame, ir.Label("break")
    may_hold_launches, is_outermost = (
        frame.definition.is_kernel and not cx.is_parallel,
        _is_outermost(cx),
    )
    if may_hold_launches:
        frame.definition = frame.definition.unrolling(node)
    fork = cx.flow.fork()
    with builder.inside() as scope:
        unroll(cx, node, rounds, lambda: _round(cx, node, end, fork, is_outermost=is_outermost))
    cx.flow.join(fork)
    start = len(builder.scope.statements)
    builder.block(end, scope.body)
    for statement in builder.scope.statements[start:] if may_hold_launches else ():
        if any(isinstance(n, ir.Parallel) and n is not statement for n in ir.walk((statement,))):
            raise _misplaced_parallel_loop("in a round that may be skipped at run time")


def _is_outermost(cx: Context) -> bool:
    return cx.builder.scope in (cx.frame.scope, cx.outermost)


def _misplaced_parallel_loop(where: str) -> Exception:
    return unsupported(
        f"a kernel's parallel loop cannot stand {where}",
        f"test the condition inside the loop or in Python around the call, or {IN_ORDER}",
    )


def _round(
    cx: Context,
    node: ast.For | ast.While,
    end: ir.Label | None,
    to_end: Fork,
    *,
    is_outermost: bool = False,
) -> None:
    loop = Loop(ir.Label("continue"), end, cx.flow.fork(), to_end)
    with cx.builder.inside() as scope, cx.flow.looping():
        cx.run_body(cx._replace(loop=loop, outermost=scope if is_outermost else None), node.body)
    cx.flow.join(loop.to_next_round)
    cx.builder.block(loop.next_round, scope.body)


def enter_loop(cx: Context, *, may_be_skipped: bool) -> Fork:
    fork = cx.flow.fork()
    if may_be_skipped:
        cx.flow.arrive(fork)
        cx.flow.restart(fork)
    return fork


def iteration(cx: Context, target: ast.expr, source: ast.expr) -> tuple[list[ir.Index], Rounds]:
    """The rounds of `for target in source`, and a counter for each of their axes."""
    # After an error the body is still read, as it may hold the assignment that a bound lacks.
    rounds = Rounds([ir.const(i64, 0)], lambda at: _stand_in(target, Number(at[0])))
    with cx.holding_errors():
        rounds = rounds_of(cx, source, target)
    return counters_of(target, rounds), rounds


def counters_of(target: ast.expr | None, rounds: Rounds) -> list[ir.Index]:
    nodes = ast.walk(target) if target else ()
    names = [node.id for node in nodes if isinstance(node, ast.Name)] or ["round"]
    return [ir.Index(i64, names[k % len(names)]) for k in range(len(rounds.counts))]


def _stand_in(target: ast.expr, number: Number) -> Value:
    if isinstance(target, (ast.Tuple, ast.List)):
        return Tuple(tuple([_stand_in(part, number) for part in target.elts]))
    return number
