"""What the names from outside a function mean inside it."""

import builtins
import cmath
import math
import re
from collections.abc import Hashable
from types import FunctionType, ModuleType

import numpy as np

from tack.frontend import intrinsics
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant, is_named_float
from tack.frontend.declaring import Intrinsic, intrinsic_of, intrinsics_in
from tack.frontend.errors import Misuse, unsupported
from tack.frontend.source.bindings import Holder
from tack.frontend.source.definition import MISSING, Definition, DeviceFunction
from tack.frontend.source.outer import Key, Outer, is_data, is_shaped_type, path_of
from tack.frontend.structs import struct_of_class
from tack.frontend.values import numpy_functions
from tack.frontend.values.complex_numbers import FROM_CMATH
from tack.frontend.values.kinds import (
    Builtin,
    Dictionary,
    Function,
    Host,
    Nothing,
    ObjectRef,
    Refused,
    ShapedType,
    StructClass,
    Tensor,
    Value,
)
from tack.frontend.values.literals import literal, table
from tack.frontend.values.requiring import describe
from tack.frontend.values.tensors import check_matrix_size
from tack.ir.types import ARRAY_TYPES, ScalarType

# The builtins whose names belong to Python, or to the host's functions that make element types.
BORROWED = {
    **{name: Intrinsic(name) for name in ("vec2", "vec3", "vec4", "mat", "mat2", "mat3", "mat4")},
    **{name: Intrinsic(name) for name in ("range", "enumerate", "zip", "reversed", "print", "sum")},
    **{name: Intrinsic(name, arity=1) for name in ("int", "float")},
    "complex": Intrinsic("complex"),
    **{f"cmath.{name}": Intrinsic(f"cmath.{name}", arity=1) for name in FROM_CMATH},
    "len": Intrinsic("len", arity=1, takes_arrays=True),
}

# These work bare, and as attributes of `tack` and `math`, whatever Python has there.
_LANGUAGE: dict[str, Value] = {
    **{name: Builtin(name) for name in (*intrinsics_in(vars(intrinsics)), *BORROWED)},
    **{type.name: type for type in ARRAY_TYPES},
}

# Python's own functions of those names, under whatever name they are imported.
_BY_IDENTITY = {
    id(vars(module)[name]): value
    for module in (builtins, math)
    for name, value in _LANGUAGE.items()
    if name in vars(module)
} | numpy_functions.by_identity(_LANGUAGE)
_BY_IDENTITY |= {id(vars(cmath)[name]): Builtin(f"cmath.{name}") for name in FROM_CMATH}
_BY_IDENTITY |= {id(vars(cmath)[name]): Builtin(name) for name in ("isnan", "isinf", "isfinite")}

# What Python's and NumPy's other functions are spelled as.
_INSTEAD = {
    "divmod": "x // y, x % y",
    "cast": "a type as a function: tack.f32(x)",
    **dict.fromkeys(("random", "rand"), "rng = tack.random.Generator(i), and then rng.uniform()"),
    "fsum": "sum(tack.f64(x) for x in a)",
    "prod": "a loop with `product *= x`",
    "next": "min((i for i in range(n) if ...), default=n)",
    **dict.fromkeys(("map", "filter"), "a generator, as in sum(f(x) for x in a if x > 0)"),
    "super": "Base.method(self, ...)",
    "Vector": "a vector as [x, y, z]",
    **dict.fromkeys(
        ("empty", "zeros", "ones", "full"),
        "t = tack.local_array(tack.f32, n), which starts as zeros; "
        "or a short vector, such as [0.0, 0.0, 0.0]",
    ),
}  # fmt: skip


class Names:
    """Resolves names for one compilation."""

    def __init__(self) -> None:
        self._tables: dict[ArrayConstant, Tensor] = {}
        self.hidden: dict[Hashable, Value] = {}  # The hidden arguments of this walk, by place.
        self.outer_paths: set[str] = set()  # Those that have been read.

    def lookup(self, definition: Definition, name: str) -> Value:
        found = definition.lookup(name)
        if found is MISSING and name in _LANGUAGE:
            return _LANGUAGE[name]
        return self._named(definition, found, name)

    def attribute(self, definition: Definition, owner: Host, name: str) -> Value:
        holder, path = owner.object, f"{owner.path}.{name}"
        if isinstance(holder, ModuleType) and holder.__name__ in ("math", "tack"):
            if name in _LANGUAGE:
                return _LANGUAGE[name]
        found = definition.lookup(path, holder)
        if found is MISSING and holder is MISSING:
            raise not_a_constant(owner)
        return self._named(definition, found, path)

    def item(self, definition: Definition, owner: Dictionary, key: Value) -> Value:
        if not isinstance(key, str) or owner.reader is not definition.function:
            problem = f"the dict '{owner.path}' can only be read by a key that is written out"
            raise unsupported(problem, f'write {owner.path}["name"], with a string')
        path = path_of(owner.path, Key(key))
        return self._named(definition, definition.lookup(path), path)

    def constant_hint(self, code: str) -> str:
        """What to add to a complaint that this code is not constant."""
        for path in sorted(self.outer_paths):
            if re.search(rf"(?<![\w.]){re.escape(path)}(?!\w)", code.replace('"', "'")):
                return (
                    f". '{path}' is read at each call; "
                    f"to compile it in, write {path} = tack.constant(...)"
                )
        return ""

    def _named(self, definition: Definition, found: object, path: str) -> Value:
        if isinstance(found, Outer):
            if found.place not in self.hidden:
                problem = f"'{path}' was rebound while the kernel compiled"
                raise Misuse(RuntimeError, problem, "call the kernel again")
            self.outer_paths.add(path)
            return accepted(self.hidden[found.place])
        if isinstance(found, dict) or (isinstance(found, Holder) and found.is_dict):
            return Dictionary(found, path, definition.function)
        return self.value(found, path)

    def value(self, found: object, path: str) -> Value:
        match found:
            case IntConstant() | FloatConstant():
                return literal(found.real, found.dtype)
            case ArrayConstant():
                check_matrix_size(found.shape)
                if found not in self._tables:
                    self._tables[found] = table(found)
                return self._tables[found]
            case DeviceFunction():
                return Function(found)
            case ScalarType():
                return found
            case None:
                return Nothing()
            case np.dtype():
                return self.value(found.type, path)
            case _ if is_shaped_type(found):
                return ShapedType(vars(found)["scalar_dtype"], vars(found)["shape"])
            case type() if struct := struct_of_class(found):
                return StructClass(found, path, struct)
            case type() if isinstance(maker := vars(found).get("_in_kernels"), DeviceFunction):
                return Function(maker, ObjectRef(found, {}))  # It gives a `Stateful`.
            case float() if is_named_float(found):
                return literal(found)
            case FunctionType() if record := intrinsic_of(found):
                return Builtin(record.name)
        return _BY_IDENTITY.get(id(found)) or Host(found, path)


def accepted(value: Value) -> Value:
    if isinstance(value, Refused):
        problem, _, hint = value.problem.partition(": ")
        raise Misuse(value.kind, problem, hint or "give it a value that kernels can take")
    return value


def not_callable(callee: Value) -> Misuse:
    hint = "call a @tack.func, or an intrinsic from tack or math such as tack.sqrt"
    if isinstance(callee, Host):
        name = callee.path.rpartition(".")[2]
        if isinstance(callee.object, FunctionType) and "." not in callee.path:
            hint = "decorate it with @tack.func"
        elif name in _LANGUAGE or name in _INSTEAD:
            hint = f"write {_INSTEAD.get(name, f'tack.{name}')}"
        elif callee.object is MISSING:
            hint = f"nothing has that name; {hint}"
    return unsupported(f"kernel code cannot call {describe(callee)}", hint)


def not_a_constant(host: Host) -> Misuse:
    found = host.object
    if found is MISSING:
        hint = "assign it before the kernel is called, or pass it as an argument"
        return Misuse(NameError, f"name '{host.path}' is not defined", hint)
    kind = repr(found) if isinstance(found, Holder) else type(found).__name__
    problem = f"kernel code cannot read '{host.path}', a Python {kind} from outside the function"
    hint = (
        "it can read numbers, arrays, device objects, and tuples and lists of those, "
        'also as `settings.name` or `settings["name"]`'
    )
    if is_data(found):
        hint = "pass it as an argument, or declare it with tack.constant(...) if it never changes"
    return Misuse(NameError, problem, hint)
