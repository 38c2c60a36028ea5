"""Calls of device functions. Each is inlined, unless it is one of the library's routines."""

import ast
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tack.frontend import limits
from tack.frontend.annotations import parameter_types
from tack.frontend.errors import LimitExceeded, Untyped, mistyped, unsupported
from tack.frontend.evaluator.context import RESULT, Context, Frame
from tack.frontend.evaluator.lookup import method_of, variable_of
from tack.frontend.evaluator.variables import Absence, Site
from tack.frontend.signature import ANY_FLOAT
from tack.frontend.source.definition import Definition
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    Function,
    Host,
    Nothing,
    Number,
    ObjectRef,
    Struct,
    Value,
    is_row,
)
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_numeric, as_scalar, describe
from tack.frontend.values.structs import FRESH
from tack.frontend.values.tensors import componentwise, vector
from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.faults import Fault
from tack.ir.types import ScalarType, f64, i64, promote


def call_method(
    cx: Context, node: ast.expr, owner: ObjectRef, name: str, values: list[Value]
) -> Value:
    method = method_of(owner, name)
    if method is None:
        problem = f"{describe(owner)} has no device method {name}"
        raise mistyped(problem, f"define {name} on the class, as a @tack.func")
    result = call_function(cx, node, method, values, {})
    # `obj[i]` looks like an element, but no change to it could reach the object.
    return replace(result, home=None) if isinstance(result, Struct) else result


def call_function(
    cx: Context,
    node: ast.expr,
    callee: Function,
    values: Sequence[Value],
    keywords: Mapping[str, Value],
    absences: list[Absence] | None = None,
) -> Value:
    target = callee.target
    if target._linkage != "inline":
        operands = [cx.scalars.typed(as_scalar(value, "an argument")) for value in values]
        return Number(cx.scalars.call(target, *operands))
    definition, frame = target._definition, cx.frame
    _check_inlining(cx, definition)
    receiver = [callee.receiver] if callee.receiver else []
    arguments = _bind(cx, definition, [*receiver, *values], keywords)
    site = frame.site.calls.setdefault((node, definition), Site())
    _refuse_recursion(definition, arguments, frame)
    span, depth = cx.builder.span, frame.depth + 1
    inner = Frame(definition, site, arguments, cx.flow.fork(), frame, span, depth)
    return _fresh(run_frame(cx._replace(frame=inner, loop=None), absences))


def _from_python(cx: Context, argument: Value) -> Value:
    if isinstance(argument, ArrayRef) and argument.is_lent_struct:
        return cx.memory.load(Element(argument, (), ()))
    return _fresh(argument)


def _fresh(value: Value) -> Value:
    return replace(value, home=FRESH) if isinstance(value, Struct) else value


def run_frame(cx: Context, absences: list[Absence] | None = None) -> Value:
    """Evaluate the function of the context's frame, and give its result.

    If a path may give no result, that is checked here, or else noted in `absences`.
    """
    builder, frame, errors_before = cx.builder, cx.frame, len(cx.findings.errors)
    definition, fork = frame.definition, frame.to_end
    with builder.inside(frame.scope) as scope:
        parameters = definition.scopes.parameters.values()
        for binding, argument in zip(parameters, frame.arguments, strict=True):
            variable_of(cx, binding).write(argument if frame.caller else _from_python(cx, argument))
        cx.run_body(cx, definition.source.tree.body)
    builder.splice(frame.declarations)
    if frame.has_sure_result:  # Its exit is the only one, and comes last.
        cx.flow.restart(fork)
        builder.splice(scope.statements[:-1])
        return frame.sure_result
    builder.block(frame.end, scope.body)
    cx.flow.join(fork)
    result = None
    if (variable := frame.variables.get(RESULT)) is not None:
        result = variable.unchecked()
        if (flag := variable.flag()) is not None:
            span = frame.call or definition.source.span(definition.source.tree.body[-1])
            hint = "end each of its paths with `return`"
            absence = Absence(flag, Fault("no result", definition.name, span, hint))
            if absences is None:
                absence.check(builder)
            else:
                absences.append(absence)
    cx.flow.restart(fork)
    if result is None and len(cx.findings.errors) > errors_before:
        raise Untyped(NameError, builder.span, "the call has no result", "see the first error")
    return result


def _check_inlining(cx: Context, definition: Definition) -> None:
    cx.findings.calls_inlined += 1
    if cx.frame.depth >= limits.INLINING_DEPTH:
        problem = f"calls nest deeper than the limit of {limits.INLINING_DEPTH}"
    elif cx.findings.calls_inlined > limits.INLINED_CALLS:
        problem = f"the kernel inlines more than the limit of {limits.INLINED_CALLS:,} calls"
    else:
        return
    hint = "every call is inlined; turn repeated calls into a loop, or split the kernel"
    raise LimitExceeded(UnsupportedSyntaxError, cx.builder.span, problem, hint)


def _refuse_recursion(
    definition: Definition, arguments: Sequence[Value], frame: Frame | None
) -> None:
    """A method may reach itself on another object, and a function with another function.

    There are only so many of those.
    """
    while frame is not None:
        if frame.definition is definition and _objects(frame.arguments) == _objects(arguments):
            problem = f"'{definition.name}' calls itself, and recursion is not supported"
            raise unsupported(problem, "use a loop, with a tack.local_array as the stack")
        frame = frame.caller


def _objects(arguments: Sequence[Value]) -> list[Value]:
    return [value for value in arguments if isinstance(value, (ObjectRef, Function, Builtin))]


def _bind(
    cx: Context, definition: Definition, values: Sequence[Value], keywords: Mapping[str, Value]
) -> list[Value]:
    try:
        definition.check()
    except Diagnostic as error:
        span = replace(error.span, caller=cx.builder.span)
        raise Diagnostic(error.kind, span, error.problem, error.hint) from None
    signature = definition.signature
    try:
        given = signature.bind(*values, **keywords).arguments
    except TypeError as error:
        hint = f"it is defined as {definition.name}({', '.join(signature.parameters)})"
        raise mistyped(f"{definition.name}(): {error}", hint) from None
    arguments = {
        name: given[name] if name in given else _default(cx, name, parameter.default)
        for name, parameter in signature.parameters.items()
    }
    for name, type in parameter_types(definition).items():
        if isinstance(arguments[name], Nothing):
            continue
        role = f"the argument '{name}' of {definition.name}()"
        if isinstance(array := arguments[name], ArrayRef) and not is_row(array):
            problem = f"{role} is annotated as a number, but is {describe(array)}"
            raise mistyped(problem, "for an array, remove the annotation or write tack.Array")
        converted = partial(_as_annotated, cx, role, type)
        arguments[name] = componentwise(converted, as_numeric(arguments[name], role))
    return list(arguments.values())


def _as_annotated(cx: Context, role: str, type: ScalarType, number: Number) -> Number:
    if type is ANY_FLOAT:  # An f64 or a literal keeps all its digits.
        is_precise = number.is_weak or number.type is f64
        return number if is_precise else cx.scalars.cast(number, type)
    if type.is_integer:
        known = number.known if number.exact is None else number.exact
        if known is None:
            fits = number.type.is_integer
        else:
            fits = type.lowest <= known <= type.highest and known == int(known)
        problem = f"{role} is annotated {type!r}, which cannot hold {{}}"
        hint = f"change the annotation, or cast it with {type!r}()"
        if not fits:
            raise mistyped(problem.format(describe(number) if known is None else known), hint)
        if known is None and promote(number.type, type) is not type:
            _check_fit(cx, number, type, problem, hint)
    return cx.scalars.cast(number, type)


def _check_fit(cx: Context, number: Number, type: ScalarType, problem: str, hint: str) -> None:
    builder, is_unsigned = cx.builder, not number.type.is_signed
    value = builder.cast(number.value, i64)  # A huge u64 is now negative, and so fails.
    lowest = 0 if is_unsigned else type.lowest
    if type.bits == 64:  # Only the sign is in doubt.
        value = builder.with_number("min", value, i64.highest - 1)
    extent = ir.const(i64, min(type.highest + 1 - lowest, i64.highest))
    fault = Fault("value", problem, builder.span, hint, lowest, is_unsigned)
    builder.check(builder.with_number("sub", value, lowest), extent, fault)


def _default(cx: Context, name: str, default: object) -> Value:
    if isinstance(default, (list, tuple)):
        return vector([_default(cx, name, item) for item in default])
    value = cx.names.value(default, f"the default of {name}")
    if type(value) is not Host:
        return value
    if isinstance(default, numbers.Integral):
        return literal(int(default))
    if isinstance(default, numbers.Real):
        return literal(float(default))
    if isinstance(default, numbers.Complex):
        return cx.scalars.literal(complex(default))
    raise unsupported(
        f"the default of '{name}' is {default!r}, which kernel code cannot use",
        "use a number, a sequence of numbers, a function, a type or None",
    )
