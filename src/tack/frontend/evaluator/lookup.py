"""What a name or an attribute stands for: a local, something outside, or a member of a value."""

import ast
import inspect
from functools import partial

from tack.frontend.errors import (
    IN_ORDER,
    Misuse,
    NoSuchMember,
    Untyped,
    mistyped,
    reduction_hint,
    unsupported,
)
from tack.frontend.evaluator import structs
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.outside_names import accepted
from tack.frontend.evaluator.variables import Facts, Variable
from tack.frontend.source.definition import MISSING, DeviceFunction
from tack.frontend.source.scopes import Binding, Staleness
from tack.frontend.values import slices, tensors
from tack.frontend.values.components import swizzle_positions
from tack.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    Function,
    Host,
    Number,
    ObjectRef,
    ShapedType,
    Struct,
    StructClass,
    Tensor,
    Tuple,
    Value,
    is_row,
    row_as_vector,
)
from tack.frontend.values.linear_algebra import METHODS, LinearAlgebra
from tack.frontend.values.literals import structural
from tack.frontend.values.requiring import as_type, describe
from tack.frontend.values.structs import field_array
from tack.ir.types import ScalarType


def variable_of(cx: Context, binding: Binding) -> Variable:
    frame = cx.frame
    if binding not in frame.variables:
        facts = frame.site.facts.setdefault(binding, Facts())
        fixed_type = _annotated_type(cx, binding)
        frame.variables[binding] = Variable(
            binding, facts, fixed_type, frame.declarations, cx.inference, cx.scalars, cx.flow
        )
    return frame.variables[binding]


def _annotated_type(cx: Context, binding: Binding) -> ScalarType | None:
    fixed_type = None
    for annotation in binding.annotations:
        with cx.at(annotation):
            named = _outside_name(cx, annotation)
            if isinstance(named, StructClass):
                continue  # A struct's fields have their types already.
            type = as_type(named, "a local's annotation")
            type = cx.scalars.resolved(type)
            if type.is_storage_only:
                problem = f"{type!r} is a type of array elements, which a local cannot have"
                raise mistyped(problem, f"remove the annotation, and convert with {type!r}()")
            if fixed_type not in (None, type):
                problem = f"'{binding.name}' is annotated both {fixed_type!r} and {type!r}"
                raise mistyped(problem, "a local has one type in its function; use two names")
            fixed_type = type
    return fixed_type


def _outside_name(cx: Context, node: ast.expr) -> Value:
    """An annotation runs no code, and never sees the function's own locals."""
    match node:
        case ast.Name():
            return cx.names.lookup(cx.frame.definition, node.id)
        case ast.Attribute():
            return attribute(cx, _outside_name(cx, node.value), node.attr)
    return Host(MISSING, ast.unparse(node))


def read_name(cx: Context, node: ast.Name) -> Value:
    definition = cx.frame.definition
    binding = definition.scopes.bindings.get(node)
    if binding is None:
        return cx.names.lookup(definition, node.id)
    variable = variable_of(cx, binding)
    if node in definition.scopes.stale_reads and variable.reference is None:
        raise _stale_read(binding, definition.scopes.stale_reads[node])
    if variable.lender is not None and (home := structs.home_of(variable)) is not None:
        return structs.load(cx, home)
    value = variable.read(is_per_iteration=definition.is_kernel and cx.is_parallel)
    if value is None:
        problem = f"'{node.id}' is read before anything gives it a value"
        raise Untyped(NameError, cx.span(node), problem, "assign it first")
    return structs.in_local(variable, value) if isinstance(value, Struct) else accepted(value)


def attribute(cx: Context, owner: Value, name: str) -> Value:
    match owner, name:
        case Host() as host, _:
            return cx.names.attribute(cx.frame.definition, host, name)
        case ObjectRef() as instance, _:
            return _member(cx, instance, name)
        case Struct() as struct, _:
            return structs.member(cx, struct, name)
        case Number() | Tensor() as number, "real" | "imag":
            return tensors.componentwise(partial(cx.scalars.part, name), number)
        case Number() | Tensor() as number, "conjugate" | "conj":
            return Builtin("conjugate", number)
        case Tensor() as tensor, _ if name in METHODS:
            return Builtin(name, tensor)
        case Tensor() as tensor, "shape":
            return Tuple(tuple(map(structural, tensor.shape)))
        case Tensor(shape=(_, _)) as matrix, "T":
            return LinearAlgebra(cx.scalars).method("transpose", matrix, ())
        case Tensor(), "T":
            return owner
        case Tensor() as tensor, _:
            items = [tensor.items[k] for k in swizzle_positions(tensor.shape, name)]
            return tensors.vector(items) if len(items) > 1 else items[0]
        case ArrayRef() as array, "shape":
            return Tuple(array.extents, is_shape=True)
        case ArrayRef() as array, "size":
            return cx.memory.size(array)
        case ArrayRef() as array, "ndim":
            return structural(len(array.extents))
        case ArrayRef() as array, "flat":
            return cx.memory.flat(array)
        case ArrayRef() as array, "T":
            return slices.transposed(cx.memory, array)
        case ArrayRef() as array, _ if array.struct is not None:
            return field_array(array, name)
        case ArrayRef(element_shape=()) as array, "dtype":
            return array.element
        case ArrayRef() as array, "dtype":
            return ShapedType(array.element, array.element_shape)
        case ArrayRef(), _ if is_row(owner):
            return attribute(cx, row_as_vector(owner), name)
    hint = "arrays have .shape, .size, .ndim, .dtype, .T and .flat here; scalars .real and .imag"
    if isinstance(owner, ArrayRef) and name in ("sum", "min", "max", "any", "all"):
        hint = f"write {name}({owner.name}), which runs along its first axis"
    raise unsupported(f"{describe(owner)} has no attribute '{name}'", hint)


def _member(cx: Context, owner: ObjectRef, name: str) -> Value:
    if name in owner.members:
        member = accepted(owner.members[name])
        if isinstance(member, Tensor):
            tensors.check_matrix_size(member.shape)
        return member
    if (method := method_of(owner, name)) is not None:
        return method
    if callable(inspect.getattr_static(owner.cls, name, MISSING)):
        problem = f"{owner.cls.__name__}.{name} is not a device function"
        raise Misuse(ValueError, problem, "decorate the method with @tack.func")
    raise NoSuchMember(
        name,
        f"{describe(owner)} has no attribute '{name}' that kernel code can see",
        "kernels see numbers, arrays, textures, device objects, functions, types, None, and tuples "
        "and lists of those, under names that do not start with an underscore; not properties",
    )


def method_of(owner: ObjectRef, name: str) -> Function | None:
    found = inspect.getattr_static(owner.cls, name, None)
    if isinstance(found, staticmethod) and isinstance(found.__func__, DeviceFunction):
        return Function(found.__func__)
    return Function(found, owner) if isinstance(found, DeviceFunction) else None


def _stale_read(binding: Binding, staleness: Staleness) -> Misuse:
    name, (loop, is_loop_variable) = binding.name, staleness
    if is_loop_variable:
        problem = f"the loop variable '{name}' is read after its loop (line {loop.lineno})"
        return Misuse(NameError, problem, "copy it to another local inside the loop")
    return unsupported(
        f"'{name}' is read after the parallel loop on line {loop.lineno}, "
        "where each iteration assigns its own copy",
        f"store it in an array; or {reduction_hint(name, in_parts=binding.has_item_writes)}; "
        f"or {IN_ORDER}",
    )
