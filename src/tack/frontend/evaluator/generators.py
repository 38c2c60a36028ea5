"""`sum`, `min`, `max`, `any` and `all`, over a generator or whatever else a loop can run over."""

import ast
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, reduce

from tack.frontend.errors import Misuse, mistyped, unsupported
from tack.frontend.evaluator.assignments import store
from tack.frontend.evaluator.builtins import Call, call_builtin
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import (
    LOOP_HEADERS,
    anything,
    assume,
    condition,
    expression,
    numeric,
    operand,
)
from tack.frontend.evaluator.iterables import Rounds, rounds_of, rounds_over, unrolled_if_constant
from tack.frontend.evaluator.loops import counters_of, iteration
from tack.frontend.evaluator.unrolling import unroll
from tack.frontend.evaluator.variables import Site
from tack.frontend.source.syntax import COMPREHENSIONS, nodes_of
from tack.frontend.values.complex_numbers import refusal
from tack.frontend.values.kinds import Number, Numeric, Tensor, Value, row_as_vector
from tack.frontend.values.layouts import items_of, shape_of, shaped
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_numeric, as_scalar, describe, describe_shape
from tack.frontend.values.scalars import mixed_signs
from tack.frontend.values.tensors import broadcast, componentwise
from tack.ir import nodes as ir
from tack.ir.faults import Fault
from tack.ir.types import ScalarType, i32, i64, promote, u64

_ONE, _ZERO = ir.const(i32, 1), ir.const(i32, 0)
_MOST_UNROLLED = 31  # Of a list's constant range. A sum this short has Python's order either way.

_Comprehension = ast.GeneratorExp | ast.ListComp


def fold_generator(cx: Context, call: ast.Call, name: str) -> Value:
    """For a call of the builtin `name` whose first argument gives the terms."""
    kind, builder = _KINDS[name], cx.builder
    given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    names = [*["start"] * len(call.args[1:]), *(keyword.arg for keyword in call.keywords)]
    if not call.args or names not in ([], [kind.OPTION]):
        allowed = f"its terms and `{kind.OPTION}=`" if kind.OPTION else "its terms"
        raise unsupported(f"{name}() takes only {allowed}", "remove the other arguments")
    source = call.args[0]
    if isinstance(source, COMPREHENSIONS):
        rounds = _rounds_of_clause(cx, source, source.generators[0])
    elif kind is not _Search or _is_a_header(cx, source):
        rounds = rounds_of(cx, source)
    elif isinstance(value := _short_row_as_vector(cx, expression(cx, source)), (Number, Tensor)):
        return call_builtin(Call(cx, call, name, None), [value])
    else:
        rounds = rounds_over(cx, source, value)
    fold = kind(cx, name, numeric(cx, given[0]) if given else None, source, rounds.counts)
    items: list[Value] = []
    if not isinstance(source, COMPREHENSIONS) and rounds.length is not None:
        items = [rounds.item([ir.const(i64, k)]) for k in range(rounds.length)]
        if items and (result := fold.at_once(items)) is not None:
            return result
    with builder.inside() as scope:
        if isinstance(source, COMPREHENSIONS):
            _clauses(cx, fold, source, source.generators, rounds)
        elif rounds.length is None:
            _loops(cx, fold, None, rounds, fold.take, is_innermost=True)
        else:
            for item in items:
                fold.take(item)
    for local, start in fold.starts.items():
        builder.emit(ir.Declare(local, cx.scalars.convert(start, local.type), builder.span))
    builder.block(fold.end, scope.body)
    # The rounds can run in parallel, unless a `:=` carries a value out of them.
    if rounds.length is None and not any(isinstance(n, ast.NamedExpr) for n in nodes_of([source])):
        [loop] = scope.statements
        assert isinstance(loop, ir.For)
        cx.findings.generators[loop] = fold.operations
    return fold.result()


def _is_a_header(cx: Context, node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name() as callee):
            return anything(cx, callee) in LOOP_HEADERS
    return False


def _short_row_as_vector(cx: Context, value: Value) -> Value:
    """A long one stays a row, and its length is not compiled in."""
    pinned = dict(cx.memory.pinned)
    try:
        return row_as_vector(value)
    except Misuse:
        cx.memory.pinned = pinned
        return value


def _rounds_of_clause(cx: Context, source: _Comprehension, clause: ast.comprehension) -> Rounds:
    _, rounds = iteration(cx, clause.target, clause.iter)
    if isinstance(source, ast.ListComp):  # Its variable is a constant, as it is in a vector.
        unrolled = unrolled_if_constant(cx, rounds)
        if unrolled.length and unrolled.length <= _MOST_UNROLLED:
            return unrolled
    return rounds


def _clauses(
    cx: Context,
    fold: "_Fold",
    source: _Comprehension,
    clauses: list[ast.comprehension],
    rounds: Rounds,
) -> None:
    """`rounds` are those of the first clause."""
    builder, (clause, *later), cx = cx.builder, clauses, cx.optional()

    def read_body() -> None:
        with cx.flow.perhaps(), ExitStack() as tests:
            for test in clause.ifs:
                passes = condition(cx, test)
                if passes.is_structural and not passes.known:
                    return
                tests.enter_context(builder.when(cx.scalars.truth(passes)))
                assume(cx, test, True)
            if later:
                _clauses(cx, fold, source, later, _rounds_of_clause(cx, source, later[0]))
            else:
                fold.take(fold.term(cx, source.elt))

    def read_round(item: Value) -> None:
        store(cx, clause.target, item)
        read_body()

    if rounds.length is None:
        _loops(cx, fold, clause.target, rounds, read_round, is_innermost=not later)
    else:
        unroll(cx, clause, rounds, read_body)


def _loops(
    cx: Context,
    fold: "_Fold",
    target: ast.expr | None,
    rounds: Rounds,
    read_round: Callable[[Value], None],
    *,
    is_innermost: bool,
) -> None:
    builder, indices = cx.builder, counters_of(target, rounds)
    with builder.inside() as scope, cx.flow.perhaps(), cx.flow.looping(is_generator=True):
        read_round(rounds.item(indices))
    body, sums = scope.body, fold.float_sums if is_innermost else ()
    for index, count in zip(indices[::-1], rounds.counts[::-1], strict=True):
        loop = ir.For(index, count, body, builder.span, sums=sums)
        body, sums = (loop,), ()
    builder.emit(loop)


class _Fold:
    """Its locals are made when the first term shows their shape and types."""

    OPTION: str | None = None

    def __init__(
        self,
        cx: Context,
        name: str,
        option: Numeric | None,
        source: ast.expr,
        counts: list[ir.Value],
    ) -> None:
        self.builder, self.scalars, self._inference = cx.builder, cx.scalars, cx.inference
        self.name, self.option, self.source = name, option, source
        self.counts = counts  # Of the first clause's axes.
        self.starts: dict[ir.Local, Number] = {}
        self.operations: dict[ir.Local, str] = {}
        self.end = ir.Label(name)
        self.shape: tuple[int, ...] | None = None  # None until there is a term.
        self.totals: dict[int, ir.Local] = {}  # By component.
        self.sources: dict[ir.Local, list[Number]] = {}
        self._types = cx.frame.site.calls.setdefault((source, name), Site()).totals

    @property
    def float_sums(self) -> tuple[ir.Local, ...]:
        sums = [x for x, op in self.operations.items() if op == "add"]
        return tuple(x for x in sums if not x.type.is_integer)

    def add_local(self, local: ir.Local, op: str, start: Number) -> ir.Local:
        self.starts[local], self.operations[local] = start, op
        return local

    def components(self, terms: Numeric) -> tuple[Number, ...]:
        if self.shape not in (None, shape_of(terms)):
            assert self.shape is not None
            problem = (
                f"{self.name}() cannot combine {describe_shape(self.shape)} with {describe(terms)}"
            )
            raise mistyped(problem, "its terms need one shape")
        self.shape = shape_of(terms)
        return items_of(terms)

    def total(self, component: int, type: ScalarType, op: str, start: Number | None) -> ir.Local:
        """Unrolled terms may differ in type. If a later one is wider, the next walk knows it."""
        if component not in self.totals:
            type = promote(self._types.get(component, type), type) or type
            local = ir.Local(type, self.name)
            self.totals[component] = self.add_local(
                local, op, start or Number(ir.identity(op, type))
            )
            self.sources[local] = [start] if start else []
        local = self.totals[component]
        if (wider := promote(local.type, type)) is None:
            raise mixed_signs(local.type, type)
        if wider is not local.type:
            known = self._types.get(component, wider)
            self._types[component] = promote(known, wider) or wider
            self._inference.found_escape = True
        return local

    def at_once(self, terms: list[Value]) -> Numeric | None:
        """The result for the items of a tuple or a vector, if it takes no locals."""
        return None

    def term(self, cx: Context, node: ast.expr) -> Value:
        return numeric(cx, node)

    def take(self, term: Value) -> None:
        raise NotImplementedError

    def result(self) -> Numeric:
        raise NotImplementedError


class _Sum(_Fold):
    """It has the types of `total = start` followed by `total += term`."""

    OPTION = "start"

    def at_once(self, terms: list[Value]) -> Numeric | None:
        """Constants add up to a constant."""
        numbers = [x for x in terms if isinstance(x, Number) and x.exact is not None]
        if self.option is not None or len(numbers) < len(terms):
            return None
        return reduce(partial(self.scalars.binary, "add"), numbers)

    def term(self, cx: Context, node: ast.expr) -> Value:
        """A list's items are rounded before they are added."""
        return (numeric if isinstance(self.source, ast.ListComp) else operand)(cx, node)

    def take(self, term: Value) -> None:
        terms, scalars = as_numeric(term, "a term"), self.scalars
        if isinstance(self.option, Tensor) and self.option.shape != shape_of(terms):
            problem = f"cannot add {describe(terms)} to {describe(self.option)}"
            raise mistyped(problem, "start from a number, or from the terms' shape")
        starts = broadcast(literal(0) if self.option is None else self.option, terms)
        pairs = zip(items_of(starts), self.components(terms), strict=True)
        for component, (start, each) in enumerate(pairs):
            if start.is_plain and each.type is u64:
                start = scalars.cast(start, u64)
            type = scalars.common_type([scalars.widened(start) if start.is_plain else start, each])
            if not type.is_integer and (start.is_plain or start.is_weak):
                type = promote(type, scalars.precision) or type
            local = self.total(component, type, "add", start)
            self.sources[local].append(each)
            total = scalars.binary("add", Number(self.builder.read(local)), each)
            self.builder.assign(local, scalars.convert(total, local.type))

    def result(self) -> Numeric:
        if self.shape is None:
            return self.option or literal(0)
        totals = []
        for local, sources in self.sources.items():
            total = self.scalars.read(local, *sources)
            total.is_plain = sources[0].is_plain and local.type is i64
            totals.append(total)
        return shaped(self.shape, totals)


class _Extremum(_Fold):
    OPTION = "default"
    _is_found: ir.Local | None = None  # Without it, the counts tell whether there was a term.

    def at_once(self, terms: list[Value]) -> Numeric | None:
        choose = partial(componentwise, partial(self.scalars.binary, self.name))
        return reduce(choose, [as_numeric(term, "a term") for term in terms])

    def term(self, cx: Context, node: ast.expr) -> Value:
        if isinstance(node, ast.Tuple):
            name = self.name
            hint = (
                f"to find its place, write `best = {name}(a)`, and then "
                "`min(i for i in range(len(a)) if a[i] == best)`"
            )
            with cx.at(node):
                raise unsupported(f"{name}() cannot compare tuples", hint)
        return numeric(cx, node)

    def take(self, term: Value) -> None:
        builder, scalars = self.builder, self.scalars
        for component, each in enumerate(self.components(as_numeric(term, "a term"))):
            if each.type.is_complex:
                raise refusal(self.name)
            local = self.total(component, scalars.typed(each).type, self.name, None)
            self.sources[local].append(each)
            value = scalars.convert(each, local.type)
            builder.assign(local, builder.op(self.name, builder.read(local), value))
        clauses = self.source.generators if isinstance(self.source, COMPREHENSIONS) else []
        if clauses[1:] or any(clause.ifs for clause in clauses):
            if self._is_found is None:
                self._is_found = self.add_local(ir.Local(i32, "is_found"), "max", Number(_ZERO))
            builder.assign(self._is_found, builder.op("max", builder.read(self._is_found), _ONE))

    def result(self) -> Numeric:
        builder, scalars = self.builder, self.scalars
        found: Numeric = self.option or literal(0)
        count: ir.Value = ir.const(i64, 0)
        if self.shape is not None:
            totals = [scalars.read(local, *terms) for local, terms in self.sources.items()]
            found = shaped(self.shape, totals)
            if self._is_found is None:
                count = reduce(partial(builder.op, "min"), self.counts)
            else:
                count = builder.cast(builder.read(self._is_found), i64)
        if self.option is not None:
            choose = partial(scalars.select, builder.is_nonzero(count))
            return componentwise(choose, found, self.option)
        hint = f"give it a result for that case, as in {self.name}((...), default=0)"
        fault = Fault("value", f"{self.name}() has no terms", builder.span, hint)
        builder.check(builder.with_number("sub", count, 1), ir.const(i64, i64.highest), fault)
        return found


class _Search(_Fold):
    """As in Python, `any` and `all` stop at the first term that decides them."""

    def term(self, cx: Context, node: ast.expr) -> Value:
        return condition(cx, node)

    def take(self, term: Value) -> None:
        builder = self.builder
        decides = self.scalars.truth(as_scalar(term, "a condition"))
        if self.name == "all":
            decides = builder.op("not", decides)
        is_decided = self.total(0, i32, "max", Number(_ZERO))
        with builder.when(decides):
            builder.assign(is_decided, _ONE)
            if not isinstance(self.source, ast.ListComp):  # A list has computed all its items.
                builder.exit(self.end)

    def result(self) -> Numeric:
        is_decided = self.builder.read(self.totals[0]) if self.totals else _ZERO
        test = "eq" if self.name == "all" else "ne"
        return self.scalars.flag(self.builder.op(test, is_decided, _ZERO))


_KINDS: dict[str, type[_Fold]] = {
    "sum": _Sum, "min": _Extremum, "max": _Extremum, "any": _Search, "all": _Search
}  # fmt: skip
