"""Reading a loop's body once for each of its items, as a comprehension and a tuple's loop do."""

import ast
from collections.abc import Callable
from contextlib import ExitStack

from tack.frontend import limits
from tack.frontend.errors import LimitExceeded, unsupported
from tack.frontend.evaluator.assignments import store
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import condition, expression
from tack.frontend.evaluator.iterables import Rounds, rounds_of, rounds_over, unrolled_if_constant
from tack.frontend.evaluator.variables import Facts, Site
from tack.frontend.values.kinds import Value, as_tensor_if_short
from tack.frontend.values.unpacking import as_switch
from tack.ir import nodes as ir
from tack.ir.diagnostics import UnsupportedSyntaxError
from tack.ir.types import boolean, i64


def unroll(
    cx: Context,
    loop: ast.For | ast.comprehension,
    rounds: Rounds,
    read_body: Callable[[], None],
) -> None:
    """Each round types its calls, and the locals that do not outlive it, by itself."""
    builder, frame, site = cx.builder, cx.frame, cx.frame.site
    assert rounds.length is not None
    cx.findings.rounds_unrolled += rounds.length
    if cx.findings.rounds_unrolled > limits.UNROLLED_ROUNDS:
        problem = f"the kernel unrolls more than the limit of {limits.UNROLLED_ROUNDS:,} rounds"
        hint = "comprehensions and loops over tuples and vectors unroll; loop over a range"
        raise LimitExceeded(UnsupportedSyntaxError, builder.span, problem, hint)
    own = frame.definition.scopes.locals_of_a_round(loop)
    for number in range(rounds.length):
        counter = ir.const(i64, number)
        is_reached = builder.op("lt", counter, rounds.counts[0])  # A `zip` may end sooner.
        if is_reached is ir.const(boolean, False) or builder.scope.has_ended:
            break
        learned = site.calls.setdefault((loop, number), Site())
        for binding in own:
            frame.variables.pop(binding, None)
            site.facts[binding] = learned.facts.setdefault(binding, Facts())
        with ExitStack() as exits:
            frame.site = Site(site.facts, learned.calls)
            exits.callback(setattr, frame, "site", site)
            if not isinstance(is_reached, ir.Const):
                exits.enter_context(cx.flow.perhaps())
                exits.enter_context(builder.when(is_reached))
            store(cx, loop.target, as_switch(rounds.item([counter])))
            read_body()


def comprehend(cx: Context, node: ast.ListComp) -> list[Value]:
    """The items of a list comprehension."""
    items: list[Value] = []

    def collect(clause: ast.comprehension, *later: ast.comprehension) -> None:
        def read_body() -> None:
            if not all(_holds(cx, test) for test in clause.ifs):
                return
            if later:
                collect(*later)
            else:
                items.append(expression(cx, node.elt))

        unroll(cx, clause, _constant_rounds(cx, clause), read_body)

    collect(*node.generators)
    return items


def _constant_rounds(cx: Context, clause: ast.comprehension) -> Rounds:
    with cx.at(clause.iter):
        if isinstance(clause.iter, (ast.Name, ast.Subscript)):
            value = expression(cx, clause.iter)
            rounds = rounds_over(cx, clause.iter, as_tensor_if_short(value))
        else:
            rounds = rounds_of(cx, clause.iter, clause.target)
        rounds = unrolled_if_constant(cx, rounds)
        if rounds.length is None or not isinstance(rounds.counts[0], ir.Const):
            raise unsupported(
                "a list comprehension is a vector, so its length must be known when it compiles",
                "use a constant range or a tuple; or a `for` loop, with a tack.local_array",
            )
    return rounds


def _holds(cx: Context, test: ast.expr) -> bool:
    truth = cx.scalars.truth(condition(cx, test))
    if not isinstance(truth, ir.Const):
        with cx.at(test):
            raise unsupported(
                "a list comprehension is a vector, so its `if` must be decided when it compiles",
                "choose each component instead: [x if c else 0 for ...]",
            )
    return bool(truth.value)
