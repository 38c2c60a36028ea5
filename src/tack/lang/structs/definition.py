"""Reading a struct's class, and making the class that takes its place."""

import inspect
import linecache
import re
import sys
import typing
from types import FrameType
from typing import Any, ClassVar, NoReturn, TypeVar, cast, dataclass_transform

import numpy as np

from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant
from tack.frontend.source.outer import STRUCT_MARK
from tack.frontend.structs import StructType, struct_of_class
from tack.ir.diagnostics import Span, render
from tack.ir.types import ScalarType, c64, c128, f32, i32
from tack.lang.elements import ElementType, as_dtype, get_default_float, parts_of
from tack.lang.structs.arrays import is_reserved
from tack.lang.structs.values import Instance, field_property, for_numpy, leaf_in, store_field
from tack.runtime.structs import reader_for, struct_type

Class = TypeVar("Class", bound=type)

_Declared = tuple[str, ScalarType | StructType, tuple[int, ...]]
_TYPES = "annotate it with a type such as tack.f32, tack.vec3, tack.mat(2, 3) or another struct"


@dataclass_transform()
def struct(cls: Class) -> Class:
    """Make a class a struct: a value in kernels, an argument, and the dtype of arrays.

    Each annotated attribute is a field, which holds a scalar, a vector, a matrix or a struct. Its
    default is the value that the class gives it, or zeros. Kernel code can call the `@tack.func`
    methods.
    """
    if not isinstance(cls, type):
        raise TypeError(f"@tack.struct decorates a class, not {cls!r}")
    body = _Body(cls, sys._getframe(1))
    inherited = [each for base in cls.__mro__[:0:-1] if (each := struct_of_class(base))]
    declared = {f.name: f[:3] for base in inherited for f in base.fields.values()}
    declared |= {field[0]: field for field in body.fields()}
    body.check_the_rest(set(declared))
    described = struct_type(list(declared.values()))

    defaults = np.zeros((), described.numpy_dtype)
    for name, field in described.fields.items():
        bases = [base for base in inherited if name in base.fields]
        default: object = 0
        if name in vars(cls):
            default = vars(cls)[name]
        elif bases:
            default = getattr(cast(Any, bases[-1].cls)(), name)
        elif isinstance(field.type, StructType):
            default = cast(Any, field.type.cls)()
        try:
            store_field(defaults, field, default)
        except (TypeError, ValueError) as error:
            body.refuse(name, f"the default does not suit {error}", "change it, or leave it out")
    readable = for_numpy(described, defaults)
    columns = [leaf_in(readable, leaf.path).reshape(-1).tolist() for leaf in described.leaves]
    described.defaults = tuple(number for column in columns for number in column)
    described.cls = _rebuilt(cls, described, defaults)
    return cast(Class, described.cls)


def _rebuilt(cls: type, described: StructType, defaults: object) -> type:
    """A class cannot gain slots once it exists. With them, a misspelled field cannot be set."""
    members = {k: v for k, v in vars(cls).items() if k not in ("__dict__", "__weakref__")}
    members |= {name: field_property(field) for name, field in described.fields.items()}
    members |= {
        STRUCT_MARK: described,
        "_tack_defaults": defaults,
        "_tack_reader": reader_for(described),
        "dtype": described.numpy_dtype,  # NumPy looks for these two in a class given as a dtype.
        "__numpy_dtype__": described.numpy_dtype,
        "__match_args__": tuple(described.fields),
        "__qualname__": cls.__qualname__,
        "__slots__": (),
    }
    bases = [base for base in cls.__bases__ if base is not object]
    bases += [Instance] * (not issubclass(cls, Instance))
    rebuilt: type = type(cls)(cls.__name__, tuple(bases), members)
    for member in members.values():  # So that `super()` works in its Python methods.
        if inspect.isfunction(member) and "__class__" in (names := member.__code__.co_freevars):
            cast(Any, member.__closure__)[names.index("__class__")].cell_contents = rebuilt
    return rebuilt


class _Body:
    """A class as its author wrote it. `frame` is the one that defines it."""

    def __init__(self, cls: type, frame: FrameType) -> None:
        self._cls, self._frame = cls, frame
        self._annotations = inspect.get_annotations(cls)

    def fields(self) -> list[_Declared]:
        fields: list[_Declared] = []
        for name, annotation in self._annotations.items():
            annotation = self._resolved(name, annotation)
            if ClassVar in (typing.get_origin(annotation), type(annotation)) or (
                annotation is ClassVar
            ):
                continue
            if name.startswith("_"):
                self.refuse(name, f"the field '{name}' starts with an underscore", "rename it")
            if is_reserved(name):
                problem = f"the field '{name}' is named like an attribute that every array has"
                self.refuse(name, problem, f"rename it, as a.{name} could not give its values")
            fields.append((name, *self._type(name, annotation)))
        return fields

    def check_the_rest(self, fields: set[str]) -> None:
        for name, value in vars(self._cls).items():
            if name in ("__init__", "__new__", "__post_init__", "__slots__"):
                hint = "its constructor takes its fields; for another, write a static method"
                self.refuse(name, f"a struct cannot define {name}", hint)
            if name in fields or name in self._annotations or name.startswith("_"):
                continue
            if _is_a_type(value):
                if not name.isupper():
                    hint = f"declare a field with a colon: `{name}: {value!r}`"
                    self.refuse(name, f"'{name}' is assigned a type, and has no annotation", hint)
            elif not (name.isupper() or _is_a_method_or_constant(value)):
                hint = f"for a field, {_TYPES}; for a constant, write tack.constant(...)"
                self.refuse(name, f"'{name}' has no annotation", hint)
        if not fields:
            self.refuse(None, "a struct needs at least one field", "declare one: `x: tack.f32`")

    def _resolved(self, name: str, annotation: object) -> object:
        for _ in range(2):  # A postponed annotation may itself be in quotes.
            if isinstance(annotation, str):
                if annotation == self._cls.__name__:
                    hint = "hold the index of the other one in its array, as a tack.i32"
                    self.refuse(name, "a struct cannot hold itself", hint)
                names = {**self._frame.f_locals, **vars(self._cls)}
                names = {k: v for k, v in names.items() if k not in self._annotations}
                try:
                    annotation = eval(annotation, self._frame.f_globals, names)
                except Exception as error:  # Any expression can be an annotation.
                    self.refuse(name, f"the type of '{name}' is unknown: {error}", _TYPES)
        return annotation

    def _type(self, name: str, annotation: Any) -> tuple[ScalarType | StructType, tuple[int, ...]]:
        if (nested := struct_of_class(annotation)) is not None:
            return nested, ()
        real = get_default_float()
        for kind, type in ((int, i32), (float, real), (complex, c64 if real is f32 else c128)):
            if annotation is kind:  # As in `tack.array`.
                return type, ()
        try:
            if annotation is not None:  # NumPy takes that for float64.
                return parts_of(as_dtype(annotation))
        except (TypeError, ValueError):
            pass
        shown = getattr(annotation, "__name__", repr(annotation))
        hint = _TYPES
        if "array" in shown.lower():
            hint = "for a fixed length write tack.vec(n); a @tack.device_class can hold arrays"
        self.refuse(name, f"the field '{name}' cannot be of type {shown}", hint)

    def refuse(self, name: str | None, problem: str, hint: str) -> NoReturn:
        raise TypeError(render(self._span(name), problem, hint)) from None

    def _span(self, name: str | None) -> Span:
        """The line that defines the attribute, or else the decorator's."""
        file, first = self._frame.f_code.co_filename, self._frame.f_lineno
        lines = linecache.getlines(file, self._frame.f_globals)[first - 1 :]
        pattern = re.compile(rf"\s+(?:def\s+)?({re.escape(name or '')})\s*[:=(]")
        for number, line in enumerate(lines if name else (), first):
            if found := pattern.match(line):
                end = found.start(1) + len(found[1].encode())
                return Span(file, self._cls.__name__, number, found.start(1), end, line.rstrip())
        text = lines[0].rstrip() if lines else ""
        start = len(text) - len(text.lstrip())
        return Span(file, self._cls.__name__, first, start, len(text.encode()), text)


def _is_a_type(value: object) -> bool:
    is_unsized = inspect.isfunction(value) and value.__module__ == ElementType.__module__
    return is_unsized or isinstance(value, (ScalarType, ElementType))


def _is_a_method_or_constant(value: object) -> bool:
    is_constant = isinstance(value, (IntConstant, FloatConstant, ArrayConstant))
    return is_constant or callable(value) or hasattr(type(value), "__get__")
