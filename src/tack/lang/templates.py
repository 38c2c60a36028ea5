"""What kernels see of a device object, as text. None of the object's own code runs for that."""

import ast
import inspect
import numbers
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from tack.frontend.source.definition import MISSING, Definition, DeviceFunction
from tack.lang.kernel import Kernel
from tack.lang.ndarray import Array
from tack.runtime.calls.unpacking import (
    attributes_of,
    is_compiled_in,
    is_device_object,
    is_passed_if_named,
    is_visible,
)
from tack.runtime.storage import Proxy, StructValue

_DEEPEST = 8
_CONSTANTS, _NUMBERS, _ARRAYS = "compiled-in constants", "run-time numbers", "arrays"
_OBJECTS, _INVISIBLE, _METHODS = "held objects", "invisible to kernels", "methods"
_IF_NAMED = "passed if a kernel names them"
_HEADINGS = (_CONSTANTS, _NUMBERS, _ARRAYS, _OBJECTS, _IF_NAMED, _INVISIBLE, _METHODS, "kernels")


def inspect_template(obj: Any, name: str | None = None) -> str:
    """What kernels see of a device object, and what they do not, for a person to read.

    With `name`, that device function of the object, and those that it calls. Nothing is compiled,
    and no property runs.
    """
    if isinstance(obj, type):
        raise TypeError(f"inspect_template takes an object, not the class {obj.__name__}")
    if not is_device_object(obj):
        raise TypeError(
            f"inspect_template takes an object of a @tack.device_class, not {type(obj).__name__}"
        )
    if name is None:
        return "\n".join(_described(obj, [])) + "\n"
    if not isinstance(name, str):
        raise TypeError(f"the name of a method is a string, not {name!r}")
    if not (found := _member(obj, name)):
        raise AttributeError(f"{type(obj).__name__} has no attribute {name!r}")
    if not isinstance(found[0][0], DeviceFunction):
        raise TypeError(f"{type(obj).__name__}.{name} is no @tack.func, so kernels cannot call it")
    return "\n".join(_with_callees(found[0]))


# --- An object ---


def _described(obj: object, enclosing: list[object]) -> Iterator[str]:
    cls = type(obj)
    bases = ", ".join(base.__qualname__ for base in cls.__mro__[1:-1])
    yield cls.__qualname__ + f", with the bases {bases}" * bool(bases)
    own, shared = attributes_of(obj)
    sections: defaultdict[str, list[str]] = defaultdict(list)
    for key in sorted(own.keys() | shared.keys()):
        item = own.get(key, shared.get(key))
        function = item.__func__ if isinstance(item, staticmethod) else item
        if key not in own and isinstance(function, (DeviceFunction, Kernel)):
            heading = _METHODS if isinstance(function, DeviceFunction) else "kernels"
            sections[heading].append(f"{key}: {_location(function._definition)}")
        elif key.startswith("_"):
            if key in own:
                sections[_INVISIBLE].append(f"{key}: its name starts with an underscore")
        elif not is_visible(item):
            heading = _IF_NAMED if is_passed_if_named(item) else _INVISIBLE
            sections[heading].append(f"{key}: of type {type(item).__name__}")
        else:
            is_constant = is_compiled_in(key, own, shared)
            for heading, line in _entries(key, item, is_constant, [*enclosing, obj]):
                sections[heading].append(line)
    for heading in filter(sections.get, _HEADINGS):
        yield f"  {heading}:"
        yield from (f"    {line}" for line in sections[heading])


def _entries(
    name: str, item: object, is_constant: bool, enclosing: list[object]
) -> Iterator[tuple[str, str]]:
    """The lines for a visible attribute, each with its heading."""
    if is_device_object(item):
        if any(item is each for each in enclosing):
            yield _OBJECTS, f"{name}: an object that holds this one, which a call refuses"
        elif len(enclosing) > _DEEPEST:
            yield _OBJECTS, f"{name}: {type(item).__qualname__}, too deep to show"
        else:
            first, *rest = _described(item, enclosing)
            yield from ((_OBJECTS, line) for line in (f"{name}: {first}", *rest))
    elif isinstance(item, tuple):
        for position, each in enumerate(item):
            yield from _entries(f"{name}[{position}]", each, is_constant, enclosing)
        yield from [(_CONSTANTS, f"{name} = ()")] * (not item)
    elif isinstance(item, Array):
        yield _ARRAYS, f"{name}: {item.dtype!r} of shape {item.shape}, on {item.device}"
    elif isinstance(item, DeviceFunction):
        yield _CONSTANTS, f"{name}: {_location(item._definition)}"
    elif isinstance(item, Proxy) or isinstance(item, np.ndarray):
        yield _ARRAYS, f"{name}: {type(item).__name__} of shape {getattr(item, 'shape', '?')}"
    else:
        is_number = isinstance(item, (numbers.Number, np.generic, StructValue))
        yield _NUMBERS if is_number and not is_constant else _CONSTANTS, f"{name} = {item!r}"


def _location(definition: Definition) -> str:
    code = definition.function.__code__
    return f"{code.co_qualname}, at {code.co_filename}:{code.co_firstlineno}"


# --- A method and its callees ---

# What an expression may stand for, and the object that is its `self` if it is a method.
_Meaning = tuple[object, object]


def _with_callees(method: _Meaning) -> Iterator[str]:
    reached, seen = [method], {tuple(map(id, method))}
    texts: dict[Definition, str] = {}
    for function, owner in reached:
        assert isinstance(function, DeviceFunction)
        definition = function._definition
        source = textwrap.indent(ast.unparse(definition.source.tree), "    ")
        texts.setdefault(definition, f"{'calls ' * bool(texts)}{_location(definition)}\n{source}\n")
        for callee in _Callees(definition, owner).found():
            if (key := tuple(map(id, callee))) not in seen:
                seen.add(key)
                reached.append(callee)
    return iter(texts.values())


def _member(holder: object, name: str, after: type | None = None) -> list[_Meaning]:
    """Without running a descriptor. `after` is the class that `super()` starts behind."""
    if isinstance(holder, (ModuleType, type)):
        found = inspect.getattr_static(holder, name, MISSING)
        return [(getattr(found, "__func__", found), None)] * (found is not MISSING)
    if not is_device_object(holder):
        return []
    own, classes = attributes_of(holder)[0], type(holder).__mro__
    if after in classes:
        classes = classes[classes.index(after) + 1 :]
    elif name in own:
        return [(own[name], None)]
    items = [vars(cls)[name] for cls in classes if name in vars(cls)][:1]
    return [(x.__func__, None) if isinstance(x, staticmethod) else (x, holder) for x in items]


class _Callees:
    """The device functions that a body names, as far as that shows without its arguments."""

    def __init__(self, definition: Definition, owner: object) -> None:
        self._definition, self._owner = definition, owner
        self._locals: dict[str, list[_Meaning]] = {
            name: [] for name in definition.signature.parameters
        }
        if owner is not None:
            self._locals.update({name: [(owner, None)] for name in list(self._locals)[:1]})

    def found(self) -> Iterator[_Meaning]:
        nodes = [node for each in self._definition.source.tree.body for node in ast.walk(each)]
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self._locals[name] = self._locals.get(name, []) + self._meanings(value)
        for node in nodes:
            meanings = self._meanings(node)
            match node:
                case ast.Subscript(value, _, context):
                    special = "__setitem__" if isinstance(context, ast.Store) else "__getitem__"
                    meanings = meanings + self._members(value, special)
                case ast.Call(ast.Name("len"), [value]):
                    meanings = self._members(value, "__len__")
                case ast.Call(function):
                    meanings = self._members(function, "__call__")
            yield from (each for each in meanings if isinstance(each[0], DeviceFunction))

    def _members(self, node: ast.AST, name: str) -> list[_Meaning]:
        return [each for holder, _ in self._meanings(node) for each in _member(holder, name)]

    def _meanings(self, node: ast.AST) -> list[_Meaning]:
        match node:
            case ast.Name(name) if name in self._locals:
                return self._locals[name]
            case ast.Name(name):
                return [(self._definition.lookup(name), None)]
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                cls = self._definition.lookup("__class__")
                return _member(self._owner, name, cls) if isinstance(cls, type) else []
            case ast.Attribute(value, name):
                return self._members(value, name)
            case ast.Subscript(value):
                holders = [each for each, _ in self._meanings(value) if isinstance(each, tuple)]
                return [(item, None) for holder in holders for item in holder]
        return []
