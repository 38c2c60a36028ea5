"""`sum`, `min`, `max`, `any` and `all` over a generator expression."""

import ast
from contextlib import ExitStack
from functools import partial, reduce

from tack.frontend.errors import mistyped, unsupported
from tack.frontend.evaluator.assignments import store
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import condition, numeric, operand
from tack.frontend.evaluator.loops import enter_loop, iteration
from tack.frontend.values.kinds import Number, Numeric, Tensor
from tack.frontend.values.layouts import items_of, shape_of, shaped
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import describe
from tack.frontend.values.tensors import broadcast, componentwise
from tack.ir import nodes as ir
from tack.ir.faults import Fault
from tack.ir.types import f64, i32, i64, u64

_ONE, _ZERO = ir.const(i32, 1), ir.const(i32, 0)


def fold_generator(cx: Context, call: ast.Call, name: str) -> Numeric:
    """For a call of the builtin `name` whose first argument is a generator expression."""
    generator, kind = call.args[0], _KINDS[name]
    assert isinstance(generator, ast.GeneratorExp)
    given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    names = [*["start"] * len(call.args[1:]), *(keyword.arg for keyword in call.keywords)]
    if names not in ([], [kind.OPTION]):
        allowed = f"a generator and `{kind.OPTION}=`" if kind.OPTION else "a generator"
        raise unsupported(f"{name}() takes only {allowed}", "remove the other arguments")
    fold = kind(cx, name, numeric(cx, given[0]) if given else None, generator)
    builder = cx.builder
    with builder.inside() as scope:
        outermost = _loops(cx, fold, generator.generators)
    *header, _ = scope.statements
    builder.splice(header)
    for local, start in fold.starts.items():
        builder.emit(ir.Declare(local, cx.scalars.convert(start, local.type), builder.span))
    builder.block(fold.end, (outermost,))
    cx.findings.generators[outermost] = fold.operations
    return fold.result()


def _loops(cx: Context, fold: "_Fold", clauses: list[ast.comprehension]) -> ir.For:
    builder, (clause, *later) = cx.builder, clauses
    indices, axes, pack = iteration(cx, clause.target, clause.iter)
    fork = enter_loop(cx, may_be_skipped=True)
    with builder.inside() as scope, ExitStack() as tests:
        pairs = list(zip(axes, indices, strict=True))
        store(cx, clause.target, pack([axis.position(builder, i) for axis, i in pairs]))
        for test in clause.ifs:
            tests.enter_context(builder.when(cx.scalars.truth(condition(cx.optional(), test))))
        if later:
            _loops(cx.optional(), fold, later)
        else:
            fold.take(cx.optional())
    cx.flow.join(fork)
    body, sums = scope.body, () if later else fold.float_sums
    for axis, index in reversed(pairs):
        loop = ir.For(index, axis.count, body, builder.span, sums=sums)
        body, sums = (loop,), ()
    fold.counts = [axis.count for axis in axes]
    return builder.emit(loop)


class _Fold:
    """Its locals are made when the first term shows their shape and types."""

    OPTION: str | None = None

    def __init__(
        self, cx: Context, name: str, option: Numeric | None, generator: ast.GeneratorExp
    ) -> None:
        self.builder, self.scalars = cx.builder, cx.scalars
        self.name, self.option, self.generator = name, option, generator
        self.starts: dict[ir.Local, Number] = {}
        self.operations: dict[ir.Local, str] = {}
        self.end = ir.Label(name)
        self.counts: list[ir.Value] = []  # Of the first clause's axes.

    @property
    def float_sums(self) -> tuple[ir.Local, ...]:
        return tuple(x for x, op in self.operations.items() if op == "add" and x.type.is_float)

    def add_local(self, local: ir.Local, op: str, start: Number) -> ir.Local:
        self.starts[local], self.operations[local] = start, op
        return local

    def take(self, cx: Context) -> None:
        """Evaluate one term, and fold it in."""
        raise NotImplementedError

    def result(self) -> Numeric:
        raise NotImplementedError


class _Sum(_Fold):
    """It has the types of `total = start` followed by `total += term`."""

    OPTION = "start"

    def take(self, cx: Context) -> None:
        terms, scalars = operand(cx, self.generator.elt), self.scalars
        if isinstance(self.option, Tensor) and self.option.shape != shape_of(terms):
            problem = f"cannot add {describe(terms)} to {describe(self.option)}"
            raise mistyped(problem, "start from a number, or from the terms' shape")
        starts = broadcast(literal(0) if self.option is None else self.option, terms)
        self._shape, self._sources = shape_of(terms), {}
        for start, term in zip(items_of(starts), items_of(terms), strict=True):
            if start.is_plain and term.type is u64:
                start = scalars.cast(start, u64)
            type = scalars.common_type([scalars.widened(start) if start.is_plain else start, term])
            if type.is_float and type is not f64 and (start.is_plain or start.is_weak):
                type = scalars.precision
            local = self.add_local(ir.Local(type, "sum"), "add", start)
            self._sources[local] = start, term
            total = scalars.binary("add", Number(self.builder.read(local)), term)
            self.builder.assign(local, scalars.convert(total, type))

    def result(self) -> Numeric:
        totals = []
        for local, (start, term) in self._sources.items():
            total = self.scalars.read(local, start, term)
            total.is_plain = start.is_plain and local.type is i64
            totals.append(total)
        return shaped(self._shape, totals)


class _Extremum(_Fold):
    OPTION = "default"

    def take(self, cx: Context) -> None:
        builder, terms = self.builder, numeric(cx, self.generator.elt)
        self._shape, self._terms = shape_of(terms), {}
        for term in items_of(terms):
            value = self.scalars.typed(term)
            start = Number(ir.identity(self.name, value.type))
            local = self.add_local(ir.Local(value.type, self.name), self.name, start)
            self._terms[local] = term
            builder.assign(local, builder.op(self.name, builder.read(local), value))
        first, *later = self.generator.generators
        self._is_found = None  # Otherwise the counts tell whether there was a term.
        if later or first.ifs:
            self._is_found = self.add_local(ir.Local(i32, "is_found"), "max", Number(_ZERO))
            builder.assign(self._is_found, builder.op("max", builder.read(self._is_found), _ONE))

    def result(self) -> Numeric:
        builder, scalars = self.builder, self.scalars
        found = shaped(self._shape, [scalars.read(*pair) for pair in self._terms.items()])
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

    def take(self, cx: Context) -> None:
        builder = self.builder
        decides = self.scalars.truth(condition(cx, self.generator.elt))
        if self.name == "all":
            decides = builder.op("not", decides)
        self._is_decided = self.add_local(ir.Local(i32, "is_decided"), "max", Number(_ZERO))
        with builder.when(decides):
            builder.assign(self._is_decided, _ONE)
            builder.exit(self.end)

    def result(self) -> Numeric:
        test = "eq" if self.name == "all" else "ne"
        return self.scalars.flag(self.builder.op(test, self.builder.read(self._is_decided), _ZERO))


_KINDS: dict[str, type[_Fold]] = {
    "sum": _Sum, "min": _Extremum, "max": _Extremum, "any": _Search, "all": _Search
}  # fmt: skip
