"""The oracle's structs. Assignment copies one, and a parameter is the caller's own."""

import ast
from typing import NamedTuple

from fuzz.oracle.scalars import Invalid, Scalar, literal
from fuzz.oracle.vectors import Vector, as_value
from fuzz.oracle.views import View


def declared_fields(definition):
    """From a class's text: each field's name, type and width, and its default."""
    fields = []
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            annotation, width = node.annotation, 0
            if isinstance(annotation, ast.Call):  # As in `tack.vec(3, tack.f32)`.
                width, annotation = annotation.args[0].value, annotation.args[1]
            type = ast.unparse(annotation).removeprefix("tack.")
            default = ast.literal_eval(node.value) if node.value else 0
            fields.append((node.target.id, type, width, default))
    return tuple(fields)


class Method(NamedTuple):
    function: object
    receiver: object


class StructClass:
    """A field's type is the name of a scalar type, or of one of the `earlier` classes."""

    def __init__(self, earlier, fields, methods):
        self.fields = {name: (earlier.get(type, type), *rest) for name, type, *rest in fields}
        self.methods = methods

    def __call__(self, *values):
        if len(values) > len(self.fields):
            raise Invalid("too many values")
        parts = {}
        for position, (name, (type, _, default)) in enumerate(self.fields.items()):
            default = type() if isinstance(type, StructClass) else literal(default)
            parts[name] = self.converted(name, [*values[position:], default][0])
        return Struct(self, parts)

    def converted(self, name, value):
        type, width, _ = self.fields[name]
        if isinstance(type, StructClass):
            return _checked(type, value).copy()
        value = as_value(value)
        items = [value] * (width or 1) if isinstance(value, Scalar) else list(value)
        if len(items) != (width or 1) or (isinstance(value, Vector) and not width):
            raise Invalid("a value of another shape than its field")
        items = [Scalar(type, item.to(type)) for item in items]
        return Vector(items) if width else items[0]

    def over(self, views, prefix=""):
        """An array of structs, from the array of each leaf by its dotted name."""
        parts = {
            name: type.over(views, f"{prefix}{name}.")
            if isinstance(type, StructClass)
            else views[prefix + name]
            for name, (type, _, _) in self.fields.items()
        }
        if len({view.extents for view in views.values()}) > 1:
            raise Invalid("the fields have different shapes")
        return Struct(self, parts)


def _checked(cls, value):
    if not (isinstance(value, Struct) and value.cls is cls):
        raise Invalid("another value than the struct")
    return value


class Struct:
    """Its parts are values or, for an array of structs and for its elements, views."""

    def __init__(self, cls, parts):
        self.cls, self.parts = cls, parts

    def __getattr__(self, name):
        if name == "shape":
            return next(iter(self.parts.values())).shape
        return Method(self.cls.methods[name], self)

    def locate(self, index):
        return Struct(self.cls, {name: part.locate(index) for name, part in self.parts.items()})

    __getitem__ = locate

    def copy(self):
        return self.cls(*self.parts.values())

    def store(self, value, access="write"):
        for name, part in _checked(self.cls, value).copy().parts.items():
            self.put(name, part, access)

    def put(self, name, value, access):
        if isinstance(self.parts[name], (View, Struct)):
            self.parts[name].store(value, access)
        else:
            self.parts[name] = self.cls.converted(name, value)


class Fields:
    """What stands before a field's name at one place. `use` is as for `Subscripted`."""

    def __init__(self, ledger, line, struct, use):
        self._ledger, self._line, self._struct, self._use = ledger, line, struct, use

    def __getitem__(self, name):
        self._ledger.line, parts = self._line, self._struct.parts
        part = parts[name]
        if isinstance(part, View):
            is_place = part.extents or (self._use == "place" and part._width)
            return part if is_place else part.load("add" if self._use == "add" else "read")
        if not isinstance(part, Vector):
            return part

        def write(position, value, _):
            items = [value if k == position else x for k, x in enumerate(parts[name].items)]
            self._struct.put(name, Vector(items), "write")

        return Vector(part.items, write)

    def __setitem__(self, name, value):
        self._ledger.line = self._line
        self._struct.put(name, value, "add" if self._use == "add" else "write")
