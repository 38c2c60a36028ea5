"""Calls of intrinsics, and of the few functions of Python's that kernel code has.

Most follow from their record in `intrinsics.py`. The others have a *rule* here, which is a function
from the call and its arguments to the result.
"""

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tack.frontend import intrinsics, primitives
from tack.frontend.declaring import intrinsics_in
from tack.frontend.errors import Misuse, mistyped, plural, unsupported
from tack.frontend.evaluator import matrices
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.inlining import call_function, call_method
from tack.frontend.evaluator.outside_names import BORROWED
from tack.frontend.evaluator.stateful import get_state, set_state, with_state
from tack.frontend.library import block_reductions
from tack.frontend.library.catalog import routine_of
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.values import tensors
from tack.frontend.values.bits import bitcast, count_bits
from tack.frontend.values.complex_numbers import FROM_CMATH, ComplexScalars
from tack.frontend.values.indexing import Memory, atomic_operands
from tack.frontend.values.kinds import (
    ArrayRef,
    Function,
    Number,
    Numeric,
    ObjectRef,
    Tensor,
    Tuple,
    Value,
    row_as_vector,
)
from tack.frontend.values.layouts import flatten
from tack.frontend.values.literals import literal, structural
from tack.frontend.values.local_arrays import clear
from tack.frontend.values.requiring import as_numeric, as_scalar, as_type, describe
from tack.frontend.values.scalars import Scalars
from tack.frontend.values.tensors import componentwise
from tack.ir import nodes as ir
from tack.ir.faults import Fault
from tack.ir.types import FLOAT, ScalarType, f32, f64, i32, i64, u32


class Call(NamedTuple):
    cx: Context
    node: ast.Call
    name: str
    assigned_to: str | None  # The local that directly receives the result.


Rule = Callable[..., Value]


def call_builtin(call: Call, arguments: list[Value]) -> Value:
    cx, name, record = call.cx, call.name, _RECORDS[call.name]
    if record.needs_workgroup and cx.is_serial:
        problem = f"{name}() needs a workgroup, and a kernel with parallel=False has none"
        raise unsupported(problem, "remove parallel=False; for scratch space use local_array")
    if record.needs_loop and not cx.is_parallel:
        problem = f"{name}() can only stand inside a parallel loop"
        raise unsupported(problem, "a workgroup is 256 iterations of that loop; move it there")
    if record.arity is not None:
        check_arity(name, record.arity, len(arguments))
    if not record.takes_arrays:
        arguments = [row_as_vector(argument) for argument in arguments]
    if record.operation:
        operate = partial(cx.scalars.operate, record.operation, to_float=True)
        return _on_components(operate, arguments)
    if record.routine:
        apply = partial(cx.scalars.apply, routine_of(record))
        return _on_components(apply, arguments) if record.arity else _fold(name, apply, arguments)
    return _RULES[name](call, *arguments)


def check_arity(name: str, arity: int, given: int) -> None:
    if given != arity:
        problem = f"{name}() takes {plural(arity, 'argument')}, not {given}"
        if name.startswith("atomic_"):
            operands = atomic_operands(name.removeprefix("atomic_"))
            raise unsupported(problem, f"pass the index apart: tack.{name}(a, i, {operands})")
        if name == "round" and given == 2:
            raise unsupported(problem, "for two decimals, write round(x * 100) / 100")
        if name == "log" and given == 2:
            raise unsupported(problem, "write log(x) / log(base), or log2(x) or log10(x)")
        raise unsupported(problem, "check the call")


def _on_components(function: Callable[..., Number], arguments: Sequence[Value]) -> Numeric:
    return componentwise(function, *[as_numeric(each, "an argument") for each in arguments])


def _fold(name: str, function: Callable[..., Number], arguments: Sequence[Value]) -> Numeric:
    """A function of two floats, for any more than two."""
    if len(arguments) < 2:
        raise unsupported(f"{name}() takes two or more arguments", "for a vector, write v.norm()")
    return _on_components(lambda *numbers: reduce(function, numbers), arguments)


def _each(function: Callable[..., Number]) -> Rule:
    """The rule that applies `function(scalars, *numbers)` to each component."""
    return lambda call, *arguments: _on_components(partial(function, call.cx.scalars), arguments)


def _pure(function: Callable[..., Value], *first: object) -> Rule:
    """The rule for a function that emits nothing."""
    return lambda call, *arguments: function(*first, *arguments)


def _on_memory(method: Callable[..., Value], *first: object) -> Rule:
    return lambda call, *arguments: method(call.cx.memory, *first, *arguments)


def _in_context(function: Callable[..., Value]) -> Rule:
    return lambda call, *arguments: function(call.cx, *arguments)


def _type_test(test: Callable[..., bool]) -> Rule:
    return lambda call, x: Number(ir.const(i32, test(x)), is_structural=True)


def _complex(call: Call, *parts: Value) -> Numeric:
    scalars = call.cx.scalars
    if len(parts) == 1:
        return _on_components(partial(scalars.formula, "same"), parts)
    check_arity("complex", 2, len(parts))
    return _on_components(scalars.from_parts, parts)


def _from_cmath(call: Call, x: Value) -> Numeric:
    return _on_components(partial(call.cx.scalars.formula, call.name.removeprefix("cmath.")), [x])


def _against_infinity(op: str, scalars: ComplexScalars, x: Number) -> Number:
    if x.type.is_complex:
        tests = [_against_infinity(op, scalars, scalars.part(name, x)) for name in ("real", "imag")]
        return scalars.logical("or" if op == "eq" else "and", *tests)
    return scalars.compare(op, scalars.operate("abs", x, to_float=True), literal(math.inf))


def _to_whole(op: str, scalars: Scalars, x: Number) -> Number:
    return x if x.type.is_integer else scalars.operate(op, x)


def _bitcast(call: Call, x: Value, dtype: Value) -> Value:
    return _each(partial(bitcast, as_type(dtype, "the second argument")))(call, x)


def _extremum(call: Call, *arguments: Value) -> Value:
    scalars, op = call.cx.scalars, call.name
    if len(arguments) < 2:
        problem = f"{op}() takes two or more arguments, or one to loop over"
        raise unsupported(problem, f"write {op}(x, y) or {op}(v)")
    operands = [as_numeric(argument, "an argument") for argument in arguments]
    return reduce(partial(componentwise, partial(scalars.binary, op)), operands)


def _reduce_mask(op: str, call: Call, mask: Value) -> Number:
    if not isinstance(mask, Tensor):
        problem = f"{call.name}() takes a vector or a matrix, not {describe(mask)}"
        raise unsupported(problem, "a scalar is a condition as it is")
    # Starting from the first again makes a lone component 0 or 1 too.
    return reduce(partial(call.cx.scalars.logical, op), mask.items, mask.items[0])


def _require(call: Call, condition: Number, problem: str, hint: str) -> None:
    if condition.is_structural and not condition.known:
        raise mistyped(problem, hint)
    builder, fails = call.cx.builder, call.cx.scalars.logical("not", condition)
    fault = Fault("value", problem, builder.span, hint)
    builder.check(builder.cast(fails.value, i64), ir.const(i64, 1), fault)


def _barrier(call: Call) -> None:
    call.cx.builder.emit(ir.Barrier(call.cx.builder.span))


def _from_device(call: Call, op: str, type: ScalarType, *operands: Number) -> Number:
    builder, values = call.cx.builder, tuple(operand.value for operand in operands)
    return Number(builder.emit(ir.Intrinsic(op, type, values, builder.span)))


def _ballot(call: Call, condition: Number) -> Number:
    return _from_device(call, "ballot", u32, Number(call.cx.scalars.truth(condition)))


def _from_bits(scalars: Scalars, bits: Number) -> Number:
    return Number(scalars.builder.op("bitcast", bits.value, type=FLOAT[bits.type.bits]))


def _polynomial(call: Call, x: Number, coefficients: Value) -> Number:
    scalars, terms = call.cx.scalars, flatten(coefficients)
    return reduce(lambda total, term: scalars.operate("fma", total, x, term), reversed(terms))


def _allocate(call: Call, model: Value, size: Value) -> ArrayRef:
    cx, kind, name = call.cx, call.name, call.assigned_to
    if name is None:
        problem = f"{kind}() must be assigned directly to a name"
        raise unsupported(problem, f"write t = tack.{kind}(...), then pass t on")
    if not kind.endswith("_like"):
        type = cx.scalars.resolved(as_type(model, "the first argument"))
    elif isinstance(model, ArrayRef):
        type = model.element
    else:
        raise mistyped(f"{kind}() takes an array, not {describe(model)}", "pass an array first")
    space = ir.Space.SHARED if kind.startswith("shared") else ir.Space.PRIVATE
    array = cx.memory.allocate(name, space, type, size)
    # Tack's own code writes each element before it reads it, so its arrays need no clearing.
    # Clearing a shared array would take a barrier.
    if space is ir.Space.PRIVATE and not cx.frame.definition.is_library:
        clearing = clear(cx.builder, array.buffers[0])
        if not cx.is_parallel:
            cx.memory.early_arrays[clearing.buffer] = clearing
    return array


def _block_reduction(function: DeviceFunction, call: Call, value: Value) -> Value:
    cx, name, operand = call.cx, call.name, as_scalar(value, "the argument")
    if operand.type is not f32:
        problem = f"{name}() takes an f32, not {operand.type.name}"
        raise mistyped(problem, "cast it with tack.f32()")
    if cx.is_optional:
        raise Misuse(
            ValueError,
            f"{name}() cannot stand in a conditional expression, after `and` or `or`, "
            "or in a `while` condition",
            "assign its result to a local first",
        )
    return call_function(cx, call.node, Function(function), [operand], {})


def _length(call: Call, value: Value) -> Value:
    match value:
        case ArrayRef(extents=(first, *_)):
            return first
        case ArrayRef():
            raise mistyped(f"'{value.name}' has no dimensions, so no len()", "read it as a[()]")
        case Tuple():
            return structural(len(value.items))
        case Tensor():
            return structural(value.shape[0])
        case ObjectRef():
            return call_method(call.cx, call.node, value, "__len__", [])
    hint = "len() is for arrays, vectors, matrices, tuples and objects"
    raise unsupported(f"{describe(value)} has no len()", hint)


_ATOMICS = ("add", "min", "max", "and", "or", "xor", *ir.SWAPS)
_RECORDS = {**intrinsics_in(vars(intrinsics)), **intrinsics_in(vars(primitives)), **BORROWED}

_RULES: dict[str, Rule] = {
    "pow": _each(lambda scalars, x, y: scalars.binary("pow", x, y)),
    "abs": _each(lambda scalars, x: scalars.unary("abs", x)),
    "round": _each(partial(_to_whole, "rint")),
    "trunc": _each(partial(_to_whole, "trunc")),
    **{op: _each(partial(count_bits, op)) for op in ("popcount", "clz")},
    "bitcast": _bitcast,
    "int": _each(Scalars.to_int),
    "float": _each(lambda scalars, x: scalars.cast(x, scalars.precision)),
    "complex": _complex,
    **{f"cmath.{name}": _from_cmath for name in FROM_CMATH},
    "isnan": _each(lambda scalars, x: scalars.compare("ne", x, x)),
    "isinf": _each(partial(_against_infinity, "eq")),
    "isfinite": _each(partial(_against_infinity, "lt")),
    "select": _each(lambda scalars, mask, a, b: scalars.select(scalars.truth(mask), a, b)),
    **dict.fromkeys(("min", "max"), _extremum),
    "any": partial(_reduce_mask, "or"),
    "all": partial(_reduce_mask, "and"),
    **{f"vec{n}": _pure(tensors.sized_vector, n) for n in (2, 3, 4)},
    **{f"mat{n}": _pure(tensors.square_matrix, n) for n in (2, 3, 4)},
    "mat": _pure(tensors.matrix),
    "identity": _pure(tensors.identity),
    "len": _length,
    **dict.fromkeys(("local_array", "local_array_like", "shared", "shared_like"), _allocate),
    **{f"atomic_{op}": _on_memory(Memory.atomic, op) for op in _ATOMICS},
    "thread_id": lambda call: _from_device(call, "thread_id", i32),
    "barrier": _barrier,
    "block_sum": partial(_block_reduction, block_reductions.block_sum),
    "block_min": partial(_block_reduction, block_reductions.block_min),
    "block_max": partial(_block_reduction, block_reductions.block_max),
    # Only Tack's own libraries have names for the rest, in `primitives.py`.
    "to_bits": _each(Scalars.to_bits),
    "from_bits": _each(_from_bits),
    "is_scalar": _type_test(lambda x: isinstance(x, Number)),
    "is_double": _type_test(lambda x: x.type is f64),
    "is_float": _type_test(lambda x: x.type.is_float),
    "is_signed": _type_test(lambda x: x.type.is_signed),
    "like": _each(lambda scalars, model, x: scalars.cast(x, model.type)),
    "widened": _each(Scalars.widened),
    "polynomial": _polynomial,
    **{name: _in_context(rule) for name, rule in matrices.RULES.items()},
    "uniform": lambda call, x: _from_device(call, "uniform", x.type, x),
    "ballot": _ballot,
    "shuffle": lambda call, x, member: _from_device(call, "shuffle", x.type, x, member),
    "sample_texture": lambda call, *operands: _from_device(call, "sample", f32, *operands),
    "elements": _on_memory(Memory.elements),
    "unchecked": _on_memory(Memory.unchecked),
    "check_index": _on_memory(Memory.check_index),
    "require": _require,
    **{rule.__name__: _in_context(rule) for rule in (with_state, get_state, set_state)},
    "shared_add": _on_memory(Memory.update, "add"),
}
