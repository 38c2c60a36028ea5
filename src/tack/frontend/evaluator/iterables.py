"""What a `for` can run over: ranges, grids, arrays and tuples, alone or combined."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from tack.frontend.errors import mistyped, unsupported
from tack.frontend.evaluator.axes import Axis, grid_axes, object_axes, range_axis
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import anything, call, expression, expressions
from tack.frontend.evaluator.inlining import call_method
from tack.frontend.evaluator.lookup import method_of
from tack.frontend.evaluator.outside_names import not_a_constant
from tack.frontend.values import tensors
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    Host,
    Number,
    ObjectRef,
    Tensor,
    Tuple,
    Value,
)
from tack.frontend.values.requiring import as_scalar, describe
from tack.frontend.values.unpacking import unpacked
from tack.ir import nodes as ir
from tack.ir.faults import Fault
from tack.ir.types import i64

_Counters = Sequence[ir.Value]  # One for each axis, as i64, from zero.
_ONE = ir.const(i64, 1)


class Rounds(NamedTuple):
    counts: list[ir.Value]  # Along each axis, slowest first.
    item: Callable[[_Counters], Value]  # Emits what gives the loop's target its value in a round.
    # Set if the loop has to unroll. It then has one axis, whose count is at most this.
    length: int | None = None
    is_reversible: bool = True


def rounds_of(cx: Context, node: ast.expr, target: ast.expr | None = None) -> Rounds:
    """`target` is what receives the items, if that is known."""
    with cx.at(node):
        if isinstance(node, ast.List):  # Unlike a vector's, its items may be anything.
            return rounds_over(cx, node, Tuple(tuple(expressions(cx, node.elts))))
        if isinstance(node, ast.ListComp):
            return rounds_over(cx, node, Tuple(tuple(cx.comprehend(cx, node))))
        if not isinstance(node, ast.Call):
            return rounds_over(cx, node, anything(cx, node))
        callee = anything(cx, node.func)
        if isinstance(callee, Builtin) and callee.name in _HEADERS:
            return _HEADERS[callee.name](cx, node, target)
        if isinstance(callee, Host) and callee.path.rpartition(".")[2] == "prange":
            hint = "write range: a kernel's outermost loops are parallel as they are"
            raise unsupported(f"cannot loop over {callee.path}()", hint)
        return rounds_over(cx, node, call(cx, node, callee=callee))


def rounds_over(cx: Context, node: ast.expr, value: Value) -> Rounds:
    match value:
        case Tuple() | Tensor():
            items = unpacked(value)
            count = ir.const(i64, len(items))
            return Rounds([count], lambda at: items[_known(at[0])], len(items))
        case ArrayRef(extents=(extent, *_)):
            return Rounds([cx.scalars.convert(extent, i64)], partial(_element, cx, value))
        case ArrayRef():
            problem = f"cannot loop over '{value.name}', which has no dimensions"
            raise mistyped(problem, f"read it as {value.name}[()]")
        case ObjectRef() if _is_a_sequence(value):
            axis = range_axis(cx.scalars, [call_method(cx, node, value, "__len__", [])])
            get = partial(call_method, cx, node, value, "__getitem__")
            return Rounds([axis.count], lambda at: get([Number(at[0])]))
        case ObjectRef():
            axes = object_axes(cx.scalars, value)
            return _along(cx, axes, lambda at: tensors.vector(at[::-1]) if at[1:] else at[0])
        case Host() if not hasattr(value.object, "__iter__"):
            raise not_a_constant(value)
    hint = "loop over a range, tack.ndindex, an array, a tuple or a vector"
    raise unsupported(f"cannot loop over {describe(value)}", hint)


def in_one_axis(cx: Context, rounds: Rounds) -> Rounds:
    if len(rounds.counts) == 1:
        return rounds

    def item(at: _Counters) -> Value:
        rest, counters = at[0], []
        for count in rounds.counts[:0:-1]:
            counters.append(cx.builder.op("mod", rest, count))
            rest = cx.builder.op("floordiv", rest, count)
        return rounds.item([rest, *reversed(counters)])

    return Rounds([cx.builder.product(rounds.counts)], item)


def unrolled_if_constant(cx: Context, rounds: Rounds) -> Rounds:
    if not all(isinstance(count, ir.Const) for count in rounds.counts):
        return rounds
    length = reduce(lambda total, count: total * (_known(count) % 2**64), rounds.counts, 1)
    return in_one_axis(cx, rounds)._replace(length=length)


def _known(value: ir.Value) -> int:
    assert isinstance(value, ir.Const)
    return int(value.value)


def _is_a_sequence(owner: ObjectRef) -> bool:
    has_items = all(method_of(owner, name) for name in ("__len__", "__getitem__"))
    return has_items and not hasattr(owner.cls, "__tack_iterate__")


def _element(cx: Context, array: ArrayRef, at: _Counters) -> Value:
    """The loop's count keeps this index in range. Those into a row are the user's own."""
    found = cx.memory.index(replace(array, is_checked=False), Number(at[0]))
    if isinstance(found, Element):
        return cx.memory.load(found)
    return replace(found, is_checked=array.is_checked)


def _along(cx: Context, axes: list[Axis], pack: Callable[[list[Number]], Value]) -> Rounds:
    def item(at: _Counters) -> Value:
        return pack([axis.position(cx.builder, k) for axis, k in zip(axes, at, strict=True)])

    return Rounds([axis.count for axis in axes], item)


# --- The functions that only a loop's header can call ---


def _bounds(cx: Context, node: ast.Call) -> list[Value]:
    if node.keywords:
        raise unsupported("a loop's bounds take no keywords", "pass them by position")
    arguments = expressions(cx, node.args)
    for argument in arguments:
        for bound in argument.items if isinstance(argument, (Tuple, Tensor)) else [argument]:
            if isinstance(bound, Number):
                cx.memory.check_loop_bound(bound)
    return arguments


def _range(cx: Context, node: ast.Call, target: ast.expr | None) -> Rounds:
    if _parts(target) is not None:
        raise _wrong_count_of_names()
    return _along(cx, [range_axis(cx.scalars, _bounds(cx, node))], lambda at: at[0])


def _ndindex(cx: Context, node: ast.Call, target: ast.expr | None) -> Rounds:
    extents, names = _bounds(cx, node), _parts(target)
    if len(extents) == 1 and isinstance(only := extents[0], (Tuple, Tensor)):
        # A lone pair is a shape, as in NumPy, except in `for (i,) in ndindex((start, end))`.
        if not (len(only.items) == 2 and names is not None and len(names) == 1):
            extents = list(unpacked(only))
    if names is not None and len(names) != len(extents):
        raise _wrong_count_of_names()
    if not extents:
        return Rounds([_ONE], lambda at: Tuple(()), is_reversible=False)
    return _along(cx, grid_axes(cx.scalars, extents), tensors.vector)._replace(is_reversible=False)


def _enumerate(cx: Context, node: ast.Call, target: ast.expr | None) -> Rounds:
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    names = [keyword.arg for keyword in node.keywords]
    if not node.args or len(given) > 2 or names not in ([], ["start"]):
        raise mistyped("enumerate() takes what to loop over, and a start", "check the call")
    parts = _parts(target)
    inner, builder = rounds_of(cx, given[0], parts[-1] if parts else None), cx.builder
    start: ir.Value = ir.const(i64, 0)
    if given[1:]:
        number = as_scalar(expression(cx, given[1]), "the start")
        if number.type.is_float:
            raise mistyped("the start of enumerate() must be an integer", "convert it with int()")
        start = cx.scalars.convert(number, i64)

    def item(at: _Counters) -> Value:
        position = at[0]
        for count, counter in zip(inner.counts[1:], at[1:], strict=True):
            position = builder.op("add", builder.op("mul", position, count), counter)
        return Tuple((Number(builder.op("add", position, start)), inner.item(at)))

    return inner._replace(item=item, is_reversible=False)


def _zip(cx: Context, node: ast.Call, target: ast.expr | None) -> Rounds:
    if not node.args or [keyword.arg for keyword in node.keywords] not in ([], ["strict"]):
        raise mistyped("zip() takes what to loop over, and `strict=`", "check the call")
    builder, sources = cx.builder, []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            sources += [rounds_over(cx, argument, each) for each in expressions(cx, [argument])]
        else:
            sources.append(in_one_axis(cx, rounds_of(cx, argument)))
    sources = [in_one_axis(cx, source) for source in sources] or [rounds_over(cx, node, Tuple(()))]
    counts = [source.counts[0] for source in sources]
    for keyword in node.keywords:
        is_strict = cx.scalars.truth(as_scalar(expression(cx, keyword.value), "`strict`"))
        for number, count in enumerate(counts[1:], 2):
            for word, pair in (("shorter", (count, counts[0])), ("longer", (counts[0], count))):
                problem = f"zip() argument {number} is {word} than argument 1"
                fault = Fault("value", problem, builder.span, "give them one length")
                builder.refuse(builder.op("and", builder.op("lt", *pair), is_strict), fault)
    return Rounds(
        [reduce(partial(builder.op, "min"), counts)],
        lambda at: Tuple(tuple([source.item(at) for source in sources])),
        min((source.length for source in sources if source.length is not None), default=None),
        is_reversible=False,
    )


def _reversed(cx: Context, node: ast.Call, target: ast.expr | None) -> Rounds:
    if len(node.args) != 1 or node.keywords:
        raise mistyped("reversed() takes one argument", "check the call")
    inner, builder = rounds_of(cx, node.args[0], target), cx.builder
    if not inner.is_reversible:
        problem = f"{ast.unparse(node.args[0])} is not reversible"
        raise mistyped(problem, "as in Python, reverse each range, array or tuple inside it")
    lasts = [builder.op("sub", count, _ONE) for count in inner.counts]

    def item(at: _Counters) -> Value:
        return inner.item([builder.op("sub", *pair) for pair in zip(lasts, at, strict=True)])

    return inner._replace(item=item)


def _parts(target: ast.expr | None) -> list[ast.expr] | None:
    return target.elts if isinstance(target, (ast.Tuple, ast.List)) else None


def _wrong_count_of_names() -> Exception:
    return unsupported(
        "the loop needs one name for a range, and one name per extent for ndindex",
        "write `for i in range(n)`, `for i, j in tack.ndindex(n, m)`, "
        "or `for index in tack.ndindex(a.shape)`",
    )


_HEADERS: dict[str, Callable[[Context, ast.Call, ast.expr | None], Rounds]] = {
    "range": _range, "ndindex": _ndindex, "enumerate": _enumerate, "zip": _zip,
    "reversed": _reversed,
}  # fmt: skip
