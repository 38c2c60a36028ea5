"""The fields and methods of structs, and the places that a struct was read from.

A struct is copied when it is assigned. But one that is *lent*, to a function's parameter or to a
loop's variable, has to show its owner what is done to it. So each struct value remembers its
*home*, and a name that is lent a struct and changes it stands for that home instead.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

from tack.frontend.errors import Misuse, unsupported
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.variables import Variable
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.structs import Field, StructType, is_class_constant
from tack.frontend.values import structs
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import Function, Host, Number, Struct, Value
from tack.frontend.values.layouts import flatten
from tack.frontend.values.literals import literal
from tack.ir.types import ScalarType


@dataclass(frozen=True, slots=True)
class FieldPlace:
    """A field of a struct in a local, at any depth. With no `path`, it is the whole struct."""

    variable: Variable
    field: Field
    path: tuple[str, ...] = ()
    start: int = 0  # The number of its first scalar.
    is_lent: bool = False  # It was reached through another name than the local's own.

    def load(self, cx: Context) -> Value:
        value = self.variable.read()
        for name in self.path:
            assert isinstance(value, Struct)
            value = value.fields[name]
        return replace(value, home=self) if isinstance(value, Struct) else value

    def store(self, cx: Context, value: Value) -> None:
        numbers = flatten(structs.as_field(cx.scalars, self.field, value))
        self.variable.write_fields(self.start, numbers, is_lent=self.is_lent)

    def store_component(self, cx: Context, position: int, number: Number) -> None:
        assert isinstance(self.field.type, ScalarType)
        number = structs.as_component(cx.scalars, self.field.type, number)
        self.variable.write_fields(self.start + position, [number], is_lent=self.is_lent)


Home: TypeAlias = FieldPlace | Element


def home_of(variable: Variable) -> Home | None:
    """Where the struct is that a name stands for, if that is not in the name's own local."""
    home = variable.lender
    if isinstance(home, FieldPlace):
        return replace(home, is_lent=True)
    return home if isinstance(home, Element) else None


def in_local(variable: Variable, struct: Struct) -> Struct:
    return replace(struct, home=FieldPlace(variable, Field("", struct.type, (), 0)))


def struct_at(home: Home) -> StructType | None:
    type = home.array.struct if isinstance(home, Element) else home.field.type
    return type if isinstance(type, StructType) else None


def field_at(home: Home, name: str) -> Home:
    """No memory is touched, so a loop can read one field while its iterations write another."""
    if isinstance(home, Element):
        return home.field(name)
    type = struct_at(home)
    assert type is not None
    if name not in type.fields:
        raise structs.no_such_field(type, name)
    path, start = (*home.path, name), home.start + type.starts[name]
    return replace(home, field=type.fields[name], path=path, start=start)


def load(cx: Context, home: Home) -> Value:
    return cx.memory.load(home) if isinstance(home, Element) else home.load(cx)


def member(cx: Context, owner: Struct, name: str) -> Value:
    """A field, a method, or a constant of the class."""
    if name in owner.fields:
        value = owner.fields[name]
        if not isinstance(value, Struct):
            return value
        home = owner.home
        return replace(value, home=field_at(home, name) if isinstance(home, Home) else home)
    found = owner.type.class_attribute(name) if owner.type.cls else None
    if isinstance(found, DeviceFunction):
        return Function(found, owner)
    if isinstance(found, staticmethod) and isinstance(found.__func__, DeviceFunction):
        return Function(found.__func__)
    if is_class_constant(found):
        value = cx.names.value(found, name)
        if isinstance(value, Host) and isinstance(found, (int, float)):
            value = literal(found)
        return replace(value, is_structural=True) if isinstance(value, Number) else value
    if callable(found):
        problem = f"{owner.type.name}.{name} is not a device function"
        raise Misuse(ValueError, problem, "decorate the method with @tack.func")
    if found is not None:
        problem = f"kernel code cannot read {owner.type.name}.{name}"
        raise unsupported(problem, "it sees fields, constants and @tack.func methods")
    raise structs.no_such_field(owner.type, name)
