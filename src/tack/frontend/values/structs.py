"""Struct values, and arrays of structs. Each field of such an array is an array of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from tack.frontend.errors import Misuse, mistyped, plural, unsupported
from tack.frontend.structs import Field, StructType
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.kinds import (
    ArrayRef,
    Number,
    Struct,
    Tensor,
    Tuple,
    Value,
    row_as_vector,
)
from tack.frontend.values.layouts import flatten, layout_of_field, shaped, unflatten
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import describe, describe_shape
from tack.frontend.values.scalars import Scalars
from tack.frontend.values.tensors import vector
from tack.frontend.values.unpacking import unpacked
from tack.ir.types import ScalarType

FRESH = object()  # The home of a struct that belongs to nobody, such as a call's result.


def construct(
    scalars: ComplexScalars,
    type: StructType,
    values: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Struct:
    hint = f"its fields are {', '.join(type.fields)}"
    if len(values) > len(type.fields):
        count = plural(len(type.fields), "field")
        raise mistyped(f"{type.name} has {count}, but is given {len(values)} values", hint)
    given = dict(zip(type.fields, values, strict=False))
    for name in keywords:
        if name in given or name not in type.fields:
            problem = "is given two values for" if name in given else "has no field"
            raise mistyped(f"{type.name} {problem} '{name}'", hint)
    given.update(keywords)
    fields = {}
    for name, field in type.fields.items():
        value = given[name] if name in given else _default(scalars, type, field)
        fields[name] = as_field(scalars, field, value)
    return Struct(type, fields, FRESH)


def _default(scalars: ComplexScalars, type: StructType, field: Field) -> Value:
    defaults = type.defaults[type.starts[field.name] :][: field.width]
    numbers = (scalars.literal(x) if isinstance(x, complex) else literal(x) for x in defaults)
    return unflatten(layout_of_field(field), numbers)


def as_field(scalars: Scalars, field: Field, value: Value) -> Value:
    """Converted as for an element of an array. A field's type never widens, as a local's does."""
    if isinstance(field.type, StructType):
        struct = as_struct(field.type, value, f"the field '{field.name}'")
        inner = field.type.fields.items()
        return Struct(field.type, {k: as_field(scalars, f, struct.fields[k]) for k, f in inner})
    if field.shape:
        value = _as_tensor(value) if isinstance(value, Tuple) else row_as_vector(value)
    if isinstance(value, Number):
        numbers = [value] * field.width
    elif isinstance(value, Tensor) and value.shape == field.shape:
        numbers = flatten(value)
    else:
        problem = (
            f"the field '{field.name}' is {describe_shape(field.shape)}, not {describe(value)}"
        )
        raise mistyped(problem, f"give it {describe_shape(field.shape)}")
    return shaped(field.shape, [as_component(scalars, field.type, each) for each in numbers])


def as_component(scalars: Scalars, type: ScalarType, number: Number) -> Number:
    return Number(scalars.cast(number, type).value)


def _as_tensor(value: Tuple) -> Tensor:
    return vector([_as_tensor(x) if isinstance(x, Tuple) else x for x in unpacked(value)])


def as_struct(type: StructType, value: Value, role: str) -> Struct:
    if not (isinstance(value, Struct) and type.accepts(value.type)):
        hint = f"make one with {type.name}(...), or " if type.cls else ""
        raise mistyped(
            f"{role} is a {type.name}, not {describe(value)}", f"{hint}assign one field at a time"
        )
    return value


def are_equal(scalars: Scalars, left: Struct, right: Value) -> Number:
    """Whether all their fields are."""
    other = as_struct(left.type, right, "what it is compared with")
    tests = []
    for name, value in left.fields.items():
        if isinstance(value, Struct):
            tests.append(are_equal(scalars, value, other.fields[name]))
        else:
            tests += map(
                partial(scalars.compare, "eq"), flatten(value), flatten(other.fields[name])
            )
    return reduce(partial(scalars.logical, "and"), tests)


def no_such_field(type: StructType, name: str) -> Misuse:
    problem = f"{type.name} has no field '{name}'"
    return Misuse(AttributeError, problem, f"its fields are {', '.join(type.fields)}")


def field_array(array: ArrayRef, name: str) -> ArrayRef:
    """The same elements' field, through whatever rows and slices the array was made with."""
    assert array.struct is not None
    if name not in array.fields:
        raise no_such_field(array.struct, name)
    whole, source = array.fields[name], array.source
    if source is not None:
        source = source._replace(parent=field_array(source.parent, name))
    return replace(
        whole,
        extents=array.extents,
        fixed=array.fixed,
        read=array.read,
        is_flat=array.is_flat,
        is_checked=array.is_checked,
        source=source,
    )


def refuse_structs(array: ArrayRef, what: str) -> None:
    if array.struct is not None:
        example = ".".join((array.name, *array.struct.leaves[0].path))
        problem = f"'{array.name}' is an array of {array.struct.name}, so it {what}"
        raise unsupported(problem, f"use one field's array, such as {example}")
