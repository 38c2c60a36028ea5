"""Statements: the top of the evaluator."""

import ast
import sys

from tack.frontend import limits
from tack.frontend.errors import LimitExceeded, Misuse, unsupported
from tack.frontend.evaluator.assignments import assign, augment, fold_into_local
from tack.frontend.evaluator.context import RESULT, Context
from tack.frontend.evaluator.expressions import (
    assume,
    call,
    condition,
    condition_or_true,
    expression,
)
from tack.frontend.evaluator.lookup import variable_of
from tack.frontend.evaluator.loops import for_loop, jump, while_loop
from tack.frontend.evaluator.printing import as_template, text_of
from tack.frontend.evaluator.variables import Absence, named
from tack.frontend.values.kinds import Nothing, Stateful, is_row
from tack.frontend.values.layouts import flatten, layout_of, unflatten
from tack.frontend.values.requiring import describe
from tack.ir import nodes as ir
from tack.ir.diagnostics import UnsupportedSyntaxError
from tack.ir.faults import Fault
from tack.ir.types import boolean, i64

_FALSE, _TRUE = ir.const(boolean, False), ir.const(boolean, True)


def run_body(cx: Context, body: list[ast.stmt]) -> None:
    for position, node in enumerate(body):
        is_switch = False
        with cx.holding_errors(), cx.at(node):
            if isinstance(node, ast.If):
                is_switch = _if(cx, node)
            else:
                _statement(cx, node)
            _check_size(cx)
        if position + 1 < len(body) and cx.builder.scope.has_ended:
            # Dead code is checked and typed too, unless a class constant switched it off.
            if not is_switch:
                with cx.builder.inside():
                    run_body(cx, body[position + 1 :])
            return


def _check_size(cx: Context) -> None:
    if cx.builder.emitted > limits.OPERATIONS:
        problem = f"the kernel grows past the limit of {limits.OPERATIONS:,} operations"
        hint = "every call is inlined and every vector unrolled; use loops, or split the kernel"
        raise LimitExceeded(UnsupportedSyntaxError, cx.builder.span, problem, hint)


def _statement(cx: Context, node: ast.stmt) -> None:
    if (update := cx.frame.definition.scopes.updates.get(node)) is not None:
        fold_into_local(cx, update)
        return
    match node:
        case ast.Assign(targets, source):
            assign(cx, targets, source)
        case ast.AnnAssign(target, _, ast.expr() as source):
            assign(cx, [target], source)
        case ast.Assert():
            if not sys.flags.optimize:
                _assert(cx, node)
        case ast.AugAssign():
            augment(cx, node)
        case ast.Expr(ast.Call() as inner):
            with cx.at(inner):
                call(cx, inner, absences=[])  # Nothing uses its result, so none is needed.
        case ast.Expr():
            expression(cx, node.value)
        case ast.While():
            while_loop(cx, node)
        case ast.For():
            for_loop(cx, node)
        case ast.Break() | ast.Continue():
            jump(cx, node)
        case ast.Return():
            _return(cx, node)
        case _:
            assert isinstance(node, (ast.Pass, ast.AnnAssign))


def _if(cx: Context, node: ast.If) -> bool:
    """Whether the arguments' classes decided it, so that only one branch was read."""
    builder, test = cx.builder, condition_or_true(cx, node.test)
    if test.is_structural:
        run_body(cx, node.body if test.known else node.orelse)
    else:
        truth, flow = cx.scalars.truth(test), cx.flow
        fork = flow.fork()
        flow.is_reachable &= truth is not _FALSE
        with builder.inside() as then:
            assume(cx, node.test, True)
            run_body(cx, node.body)
        flow.arrive(fork)
        flow.restart(fork)
        flow.is_reachable &= truth is not _TRUE
        with builder.inside() as otherwise:
            assume(cx, node.test, False)
            run_body(cx, node.orelse)
        flow.join(fork)
        builder.emit(ir.If(truth, then.body, otherwise.body, builder.span))
    return test.is_structural


def _assert(cx: Context, node: ast.Assert) -> None:
    builder, test = cx.builder, condition(cx, node.test)
    fails = builder.op("not", cx.scalars.truth(test))
    with builder.inside() as failure, cx.flow.perhaps():
        assume(cx, node.test, False)
        message, values = as_template([] if node.msg is None else text_of(cx, node.msg))
        if len(values) > 1:
            problem = f"an assertion's message can show one computed number, not {len(values)}"
            raise unsupported(problem, "print the others under an `if`, before the assertion")
        shown = values[0].type if values else None
        fault = Fault("assertion", message, builder.span, shown=shown)
        if values:  # A failed check reports its index, and no index is inside an extent of 0.
            builder.check(builder.as_word(values[0]), ir.const(i64, 0), fault)
    is_sure = cx.frame.definition.is_kernel and builder.scope is cx.frame.scope
    if is_sure and test.is_structural and fails is _TRUE and not values:
        # As for `assert a.ndim == 2`, whose failure explains any error in the code after it.
        raise Misuse(AssertionError, *fault.failed_assertion(0))
    if failure.statements:
        builder.emit(ir.If(fails, failure.body, (), builder.span))
    if not values:
        builder.refuse(fails, fault)
    assume(cx, node.test, True)


def _return(cx: Context, node: ast.Return) -> None:
    frame = cx.frame
    absences: list[Absence] = []
    if isinstance(node.value, ast.Call):  # If that has no result, neither has this.
        with cx.at(node.value):
            value = call(cx, node.value, absences=absences if frame.caller else None)
    else:
        value = None if node.value is None else expression(cx, node.value)
    value = None if isinstance(value, Nothing) else value
    layout, is_first = layout_of(value), frame.returns_a_value is None
    is_sure = is_first and cx.builder.scope is frame.scope and not absences
    is_reference = is_row(value) or isinstance(value, Stateful)
    if value is not None and layout is None and not (is_sure and is_reference):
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
            numbers = [named(number, cx.scalars) for number in flatten(value)]
            value = unflatten(layout, iter(numbers))
        frame.has_sure_result, frame.sure_result = True, value
    elif has_value:
        variable_of(cx, RESULT).write(value, *absences)
    cx.flow.arrive(frame.to_end)
    cx.builder.exit(frame.end)
