"""Evaluating expressions, left to right and once each."""

import ast
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tack.frontend.errors import Misuse, mistyped, unsupported
from tack.frontend.evaluator.builtins import Call, call_builtin, check_arity
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.inlining import call_function, call_method
from tack.frontend.evaluator.lookup import attribute, read_name, variable_of
from tack.frontend.evaluator.matrices import call_tensor_method
from tack.frontend.evaluator.outside_names import not_a_constant, not_callable
from tack.frontend.evaluator.variables import Absence
from tack.frontend.source.syntax import has_slice, is_mark, is_truth, named_when, parts_of
from tack.frontend.values import numpy_functions, slices, structs, tensors
from tack.frontend.values.compiled_in import compare_identities, construct
from tack.frontend.values.components import Part
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    CompiledIn,
    Dictionary,
    Function,
    Host,
    Nothing,
    Number,
    Numeric,
    ObjectRef,
    ShapedType,
    Struct,
    StructClass,
    Tensor,
    Tuple,
    Value,
)
from tack.frontend.values.layouts import flatten, layout_of, unflatten
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import TEST_FOR_NONE, as_numeric, as_scalar, describe
from tack.frontend.values.scalars import negative_power, unfused
from tack.frontend.values.tensors import broadcast, componentwise
from tack.frontend.values.unpacking import unpacked
from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.diagnostics import InternalError
from tack.ir.types import ScalarType, i32

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "shift_left",
    ast.RShift: "shift_right", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.And: "and", ast.Or: "or", ast.USub: "neg", ast.Invert: "not",
}  # fmt: skip

LOOP_HEADERS = [Builtin(name) for name in ("range", "ndindex", "enumerate", "zip", "reversed")]
_FOLDS = [Builtin(name) for name in ("sum", "min", "max", "any", "all")]


def expression(cx: Context, node: ast.expr) -> Value:
    value = anything(cx, node)
    if type(value) is Host:
        with cx.at(node):
            raise not_a_constant(value)
    return value


def expressions(cx: Context, nodes: Sequence[ast.expr]) -> list[Value]:
    """The items of a display, or the arguments of a call, with each `*x` unpacked."""
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            with cx.at(node):
                values += unpacked(expression(cx, node.value))
        else:
            values.append(expression(cx, node))
    return values


def assigned_value(cx: Context, node: ast.expr) -> Value:
    value = expression(cx, node)
    if isinstance(value, ArrayRef) and not (value.is_argument or value.source):
        problem = f"the local or shared array '{value.name}' cannot have a second name"
        raise unsupported(problem, "use its own name, or pass it to a device function")
    return value


def anything(cx: Context, node: ast.expr) -> Value:
    """Unlike `expression`, this may give a `Host`, such as a module whose attribute is wanted."""
    with cx.at(node):
        match node:
            case ast.Name():
                return read_name(cx, node)
            case ast.Constant(value=int() | float() as number):
                return literal(number)
            case ast.Constant(value=complex() as imaginary):
                return cx.scalars.literal(imaginary)
            case ast.Constant(value=str() as text):
                return text
            case ast.Constant(value=None):
                return Nothing()
            case ast.BinOp():
                return componentwise(unfused, operand(cx, node))
            case ast.Subscript(value=ast.Subscript()):
                return _read(cx, _unread(cx, node))
            case ast.Subscript():
                return subscript(cx, node, expression(cx, node.value))
            case ast.Attribute():
                found = _unread_attribute(cx, node)
                return cx.memory.load(found) if isinstance(found, Element) else found
            case ast.Call():
                return call(cx, node)
            case ast.UnaryOp():
                return _unary(cx, node)
            case ast.Compare():
                return _comparison(cx, node)
            case ast.BoolOp():
                return _logic(cx, node, is_condition=False)
            case ast.IfExp():
                return _conditional(cx, node)
            case ast.List():
                return tensors.vector(expressions(cx, node.elts))
            case ast.ListComp():
                return tensors.vector(cx.comprehend(cx, node))
            case ast.Tuple():
                return Tuple(tuple(expressions(cx, node.elts)))
            case ast.NamedExpr():
                variable = variable_of(cx, cx.frame.definition.scopes.bindings[node.target])
                variable.write(assigned_value(cx, node.value))
                return variable.read()
            case ast.JoinedStr():
                problem = "an f-string can only be printed, or be the message of an `assert`"
                raise unsupported(problem, "pass it straight to print()")
            case ast.Slice() | ast.Constant(value=None | types.EllipsisType()):
                hint = "take the items one by one"
                raise unsupported("only arrays, vectors and matrices can be sliced", hint)
            case ast.Starred():
                raise unsupported("`*` cannot unpack here", "write each value out")
            case ast.GeneratorExp():
                problem = "a generator can only be the first argument of sum, min, max, any or all"
                hint = "write a `for` loop, or pass it straight to one of Python's own, not NumPy's"
                raise unsupported(problem, hint)
    raise InternalError(f"the syntax check let through `{ast.unparse(node)}`")


def numeric(cx: Context, node: ast.expr) -> Numeric:
    value = expression(cx, node)
    if isinstance(value, (Number, Tensor)):
        return value
    with cx.at(node):
        return as_numeric(value, "an operand")


def condition(cx: Context, node: ast.expr) -> Number:
    with cx.at(node):
        value = _tested(cx, node) if isinstance(node, ast.BoolOp) else expression(cx, node)
        return as_scalar(value, "a condition")


def condition_or_true(cx: Context, node: ast.expr) -> Number:
    """After an error the statement is still read, as its body may hold a missing assignment."""
    with cx.holding_errors():
        return condition(cx, node)
    return Number(ir.const(i32, 1))


def assume(cx: Context, test: ast.expr, outcome: bool) -> None:
    """On a path that only this outcome takes, note each `:=` that must have run."""
    scopes = cx.frame.definition.scopes
    for name in named_when(test, outcome) if scopes.has_named_expressions else ():
        variable_of(cx, scopes.bindings[name]).assume_written()


def _tested(cx: Context, node: ast.expr) -> Numeric:
    """Only its truth is used, so nobody can expect an `and` or an `or` to give an operand."""
    if not isinstance(node, ast.BoolOp):
        return numeric(cx, node)
    with cx.at(node):
        return _logic(cx, node, is_condition=True)


def call(
    cx: Context,
    node: ast.Call,
    assigned_to: str | None = None,
    absences: list[Absence] | None = None,
    callee: Value = None,
) -> Value:
    """If the result may be missing, that is checked here, or else noted in `absences`.

    `callee` is the function, if it has been evaluated already.
    """
    callee = callee or anything(cx, node.func)
    if isinstance(callee, StructClass):
        arguments = expressions(cx, node.args)
        keywords = {str(k.arg): expression(cx, k.value) for k in node.keywords}
        return structs.construct(cx.scalars, callee.type, arguments, keywords)
    if not isinstance(callee, (Function, Builtin, ScalarType, ShapedType)):
        raise not_callable(callee)
    if isinstance(callee, Builtin) and callee in _FOLDS:
        is_lone = len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)
        has_generator = any(isinstance(first, ast.GeneratorExp) for first in node.args[:1])
        if is_lone or has_generator or callee.name == "sum":
            return cx.fold_generator(cx, node, callee.name)
    if callee == Builtin("print"):
        cx.print_call(cx, node)
        return None
    if callee in LOOP_HEADERS:
        problem = f"{ast.unparse(node.func)}() can only stand in the header of a `for` loop"
        raise unsupported(problem, f"write `for i in {ast.unparse(node)}:`")
    if node.keywords and not isinstance(callee, Function):
        raise unsupported("only device functions take keyword arguments", "pass it by position")
    arguments = expressions(cx, node.args)
    match callee:
        case Function():
            keywords = {str(k.arg): expression(cx, k.value) for k in node.keywords}
            return call_function(cx, node, callee, arguments, keywords, absences)
        case ScalarType(is_complex=True) if len(arguments) == 2:
            whole = as_numeric(call_builtin(Call(cx, node, "complex", None), arguments), "a result")
            return componentwise(partial(cx.scalars.cast, type=callee), whole)
        case ScalarType():
            check_arity(callee.name, 1, len(arguments))
            operand = as_numeric(arguments[0], "an argument")
            return componentwise(lambda number: cx.scalars.cast(number, callee), operand)
        case ShapedType():
            return construct(cx.scalars, callee, arguments)
        case Builtin("conjugate", Number() | Tensor() as receiver):
            check_arity("conjugate", 0, len(arguments))
            return componentwise(cx.scalars.conjugate, receiver)
        case Builtin(name, Tensor() as receiver):
            return call_tensor_method(cx, node, name, receiver, arguments)
        case Builtin(name) if name.startswith(numpy_functions.PREFIX):
            return numpy_functions.call_numpy(cx.scalars, name, arguments)
        case _:
            return call_builtin(Call(cx, node, callee.name, assigned_to), arguments)


# --- Items ---


def subscript(cx: Context, node: ast.Subscript, owner: Value) -> Value:
    if isinstance(owner, ArrayRef):
        found = element(cx, owner, node.slice)
        return cx.memory.load(found) if isinstance(found, Element) else found
    if isinstance(owner, Tensor) and has_slice(node.slice):
        read = partial(cx.components.read, owner.items)
        return cx.components.sliced(Part(owner.shape), _parts(cx, node.slice), read)
    index = expression(cx, node.slice)
    match owner:
        case ObjectRef():
            return call_method(cx, node, owner, "__getitem__", [object_index(index)])
        case Tensor():
            return cx.components.read(owner.items, cx.components.part(Part(owner.shape), index))
        case Tuple():
            return _item(owner, as_scalar(index, "an index").known)
        case Dictionary():
            return cx.names.item(cx.frame.definition, owner, index)
        case Host():
            raise not_a_constant(owner)
        case Nothing():
            raise unsupported("None cannot be indexed", TEST_FOR_NONE)
    hint = "only arrays, their rows, vectors and matrices can"
    raise unsupported(f"{describe(owner)} cannot be indexed", hint)


class _Unread(NamedTuple):
    element: Element
    part: Part


def _unread(cx: Context, node: ast.Subscript) -> Value | _Unread:
    """`a[i][r][c]` reads only that component of the element, so it waits for the last index."""
    owner: Value | _Unread
    with cx.at(inner := node.value):
        owner = _unread(cx, inner) if isinstance(inner, ast.Subscript) else expression(cx, inner)
    if isinstance(owner, _Unread) and owner.part.shape:
        if has_slice(node.slice):
            load = partial(cx.components.load, cx.memory, owner.element)
            return cx.components.sliced(owner.part, _parts(cx, node.slice), load)
        return _Unread(owner.element, cx.components.part(owner.part, expression(cx, node.slice)))
    if isinstance(owner, ArrayRef) and owner.element_shape:
        found = element(cx, owner, node.slice)
        return _Unread(found, Part(found.shape)) if isinstance(found, Element) else found
    return subscript(cx, node, _read(cx, owner))


def _read(cx: Context, found: Value | _Unread) -> Value:
    return cx.components.load(cx.memory, *found) if isinstance(found, _Unread) else found


def _unread_attribute(cx: Context, node: ast.Attribute) -> Value | Element:
    """Likewise, `p[i].body.mass` reads only that field."""
    owner: Value | Element
    match inner := node.value:
        case ast.Attribute():
            with cx.at(inner):
                owner = _unread_attribute(cx, inner)
        case ast.Subscript(value=ast.Name() | ast.Attribute()):
            with cx.at(inner):
                owner = expression(cx, inner.value)
                if isinstance(owner, ArrayRef):
                    owner = element(cx, owner, inner.slice)
                else:
                    owner = subscript(cx, inner, owner)
        case _:
            owner = anything(cx, inner)
    if isinstance(owner, Element):
        if node.attr in owner.array.fields:
            return owner.field(node.attr)
        with cx.at(inner):
            owner = cx.memory.load(owner)
    return attribute(cx, owner, node.attr)


def element(cx: Context, array: ArrayRef, index: ast.expr) -> Element | ArrayRef:
    parts = parts_of(index)
    for part in parts:
        match part:
            case ast.UnaryOp(ast.USub(), ast.Constant(int(n))) if n:
                problem = f"index -{n} is outside '{array.name}': array indices do not wrap"
                raise Misuse(IndexError, problem, f"count from the end, as in len(a) - {n}")
    if any(isinstance(part, ast.Slice) or is_mark(part) for part in parts):
        return slices.sliced(cx.memory, cx.scalars, array, _parts(cx, index))
    return cx.memory.index(array, expression(cx, index))


def _parts(cx: Context, index: ast.expr) -> list[slices.Part]:
    return [_part(cx, part) for part in parts_of(index)]


def _part(cx: Context, node: ast.expr) -> slices.Part:
    if isinstance(node, ast.Slice):
        return slices.Slice(*[_marked(cx, each) for each in (node.lower, node.upper, node.step)])
    return _marked(cx, node)


def _marked(cx: Context, node: ast.expr | None) -> Value | slices.Mark:
    if node is not None and not is_mark(node):
        return expression(cx, node)
    return slices.Mark.NONE if getattr(node, "value", None) is None else slices.Mark.ELLIPSIS


def object_index(index: Value) -> Value:
    """Several indices reach `__getitem__` as one vector."""
    if not isinstance(index, Tuple):
        return index
    if not index.items:
        raise mistyped("an object needs at least one index", "write obj[k]")
    parts = [as_numeric(part, "an index") for part in index.items]
    return tensors.vector([number for part in parts for number in flatten(part)])


def _item(owner: Tuple, index: int | float | None) -> Value:
    count = len(owner.items)
    if isinstance(index, int) and (0 if owner.is_shape else -count) <= index < count:
        return owner.items[index]
    if owner.is_shape:
        problem = f"the index of a shape must be a constant in [0, {count})"
        raise unsupported(problem, "the last extent is a.shape[a.ndim - 1]")
    problem = f"a tuple of {count} needs a constant index in range"
    raise unsupported(problem, "to index at run time, make a vector: [p, q]")


# --- Operators ---


def operand(cx: Context, node: ast.expr) -> Numeric:
    """An operand of `+` or `-`: if it is a product, it can still be fused."""
    chain = []
    while isinstance(node, ast.BinOp):  # A long sum leans left, so loop down that side.
        chain.append(node)
        node = node.left
    result = numeric(cx, node)
    for link in reversed(chain):
        right = operand(cx, link.right)
        with cx.at(link):
            if isinstance(link.op, ast.Mult):
                _refuse_repetition(link, result, right)
            result = binary(cx, OPERATORS[type(link.op)], result, right)
            if isinstance(link.op, ast.Pow):
                _refuse_truncated_power(link.right, result)
    return result


def binary(cx: Context, op: str, left: Numeric, right: Numeric) -> Numeric:
    if op == "matmul":
        return cx.algebra.matmul(left, right)
    return componentwise(partial(cx.scalars.binary, op), left, right)


def _unary(cx: Context, node: ast.UnaryOp) -> Numeric:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
            return literal(-number)  # The sign takes part in choosing the type.
        case ast.UnaryOp(ast.UAdd(), operand):
            return numeric(cx, operand)
        case ast.UnaryOp(ast.Not(), operand):
            return componentwise(partial(cx.scalars.logical, "not"), _tested(cx, operand))
    function = partial(cx.scalars.unary, OPERATORS[type(node.op)])
    return componentwise(function, numeric(cx, node.operand))


def _comparison(cx: Context, node: ast.Compare) -> Numeric:
    left, op = expression(cx, node.left), node.ops[0]
    if isinstance(op, (ast.Is, ast.IsNot)) or (isinstance(left, CompiledIn) and not node.ops[1:]):
        return compare_identities(op, left, expression(cx, node.comparators[0]))
    if isinstance(left, Struct) and isinstance(op, (ast.Eq, ast.NotEq)) and not node.ops[1:]:
        is_same = structs.are_equal(cx.scalars, left, expression(cx, node.comparators[0]))
        return is_same if isinstance(op, ast.Eq) else cx.scalars.logical("not", is_same)
    with cx.at(node.left):
        operands = [as_numeric(left, "an operand")]

    def link(op: ast.cmpop, right: ast.expr, cx: Context) -> Numeric:
        operands.append(numeric(cx, right))
        return componentwise(partial(cx.scalars.compare, OPERATORS[type(op)]), *operands[-2:])

    pairs = zip(node.ops, node.comparators, strict=True)
    return _short_circuit(cx, "and", [partial(link, op, right) for op, right in pairs])


def _logic(cx: Context, node: ast.BoolOp, *, is_condition: bool) -> Numeric:
    op, evaluate = OPERATORS[type(node.op)], _tested if is_condition else numeric
    *others, last = node.values
    if isinstance(last, ast.Constant) and not is_condition:
        is_fallback = op == "or" and last.value == 1 and not all(map(is_truth, others))
        if is_fallback or last.value not in (0, 1):  # Even if a class constant skips it.
            raise _operand_expected(op, last)

    def checked_last(cx: Context) -> Numeric:
        value = evaluate(cx, last)
        if is_condition and isinstance(last, (ast.Name, ast.Attribute)):
            return value  # A named constant that serves as a switch.
        if any(number.exact not in (None, 0, 1) for number in flatten(value)):
            raise _operand_expected(op, last)
        return value

    return _short_circuit(cx, op, [*(partial(evaluate, node=x) for x in others), checked_last])


def _short_circuit(
    cx: Context, op: str, operands: Sequence[Callable[[Context], Numeric]]
) -> Numeric:
    """Each scalar operand guards all that follow. A vector among them guards nothing."""
    first = operands[0](cx)
    if len(operands) == 1:
        return first
    if isinstance(first, Number) and first.is_structural and bool(first.known) == (op == "or"):
        return cx.scalars.logical(op, first, first)  # The rest is switched off, and unread.
    with cx.builder.inside() as guarded, cx.flow.perhaps():
        rest = _short_circuit(cx.optional(), op, operands[1:])
    if isinstance(first, Tensor) or isinstance(rest, Tensor) or not guarded.statements:
        cx.builder.splice(guarded.statements)
        return componentwise(partial(cx.scalars.logical, op), first, rest)
    goes_on = cx.scalars.truth(first)
    decided = ir.const(goes_on.type, op == "or")
    if op == "or":
        goes_on = cx.builder.op("not", goes_on)
    with cx.builder.inside(guarded):
        last = cx.scalars.truth(rest)
    [result] = cx.builder.choose(goes_on, guarded, Scope(), [(last, decided)])
    return cx.scalars.flag(result, first, rest)


def _conditional(cx: Context, node: ast.IfExp) -> Value:
    test = condition(cx, node.test)
    if test.is_structural:
        return expression(cx, node.body if test.known else node.orelse)
    with cx.builder.inside() as then, cx.flow.perhaps():
        assume(cx, node.test, True)
        first = expression(cx.optional(), node.body)
    with cx.builder.inside() as otherwise, cx.flow.perhaps():
        assume(cx, node.test, False)
        second = expression(cx.optional(), node.orelse)
    if isinstance(first, Number) != isinstance(second, Number):
        first, second = as_numeric(first, "an arm"), as_numeric(second, "an arm")
        first, second = broadcast(first, second), broadcast(second, first)
    layout = layout_of(first)
    if layout is None or layout != layout_of(second):
        problem = f"cannot choose between {describe(first)} and {describe(second)}"
        hint = "both arms must be numbers of one shape; a row's .copy() is a vector"
        raise unsupported(problem, hint)
    pairs = list(zip(flatten(first), flatten(second), strict=True))
    merged = cx.scalars.merge(cx.scalars.truth(test), (then, otherwise), pairs)
    return unflatten(layout, iter(merged))


def _refuse_repetition(node: ast.BinOp, left: Numeric, right: Numeric) -> None:
    """`[0.0] * 8` would be a 1-vector, and not room for eight numbers."""
    for side, count in ((node.left, right), (node.right, left)):
        is_single = isinstance(side, ast.List) and len(side.elts) == 1
        if is_single and isinstance(count, Number) and count.type.is_integer:
            problem = "a list is a vector, so `*` would scale it and not repeat it"
            raise unsupported(problem, "write tack.vec3(0.0), or tack.local_array(tack.f32, n)")


def _refuse_truncated_power(exponent: ast.expr, power: Numeric) -> None:
    """`10 ** -digits` is meant as a fraction."""
    is_negated = isinstance(exponent, ast.UnaryOp) and isinstance(exponent.op, ast.USub)
    if is_negated and any(n.type.is_integer and n.exact is None for n in flatten(power)):
        raise negative_power("a negated power, which would give 0")


def _operand_expected(op: str, last: ast.expr) -> Misuse:
    text = ast.unparse(last)
    problem = f"`{op}` gives 0 or 1, and never an operand"
    if op == "or":
        problem, form = f"{problem}, so `x or {text}` is always 1", f"x if x else {text}"
    else:
        problem, form = f"{problem} such as {text}", f"{text} if x else 0"
    return unsupported(problem, f"write `{form}`; to compare, repeat the comparison")
