"""What the names from outside a function mean inside it."""

import builtins
import math
import sys
import weakref
from types import ModuleType

from tack.frontend import intrinsics
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant
from tack.frontend.definition import MISSING, Definition, DeviceFunction
from tack.frontend.errors import Misuse
from tack.frontend.tensors import check_matrix_size
from tack.frontend.values import Builtin, Function, Host, Tensor, Value, literal, table
from tack.ir.types import SCALAR_TYPES, ScalarType

_CONSTRUCTORS = ("vec2", "vec3", "vec4", "mat", "mat2", "mat3", "mat4")
_FROM_PYTHON = ("len", "range", "int", "float", "print")

# These work bare, and as attributes of `tack` and `math`, whatever Python has there.
_LANGUAGE: dict[str, Value] = {
    **{
        name: Builtin(name) for name, f in vars(intrinsics).items() if hasattr(f, "_tack_intrinsic")
    },
    **{name: Builtin(name) for name in (*_CONSTRUCTORS, *_FROM_PYTHON)},
    **{type.name: type for type in SCALAR_TYPES},
}

# Python's own functions of those names, under whatever name they are imported.
_BY_IDENTITY = {
    id(vars(module)[name]): value
    for module in (builtins, math)
    for name, value in _LANGUAGE.items()
    if name in vars(module)
}
_MATH_CONSTANTS = (math.pi, math.e, math.tau, math.inf, math.nan)

# The constants and device functions that a kernel has read, by function and dotted name.
Record = weakref.WeakKeyDictionary[Definition, dict[str, object]]


class Names:
    """Resolves names for one compilation. What `record` holds outlasts any rebinding."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._read: dict[tuple[Definition, str], object] = {}
        self._tables: dict[ArrayConstant, Tensor] = {}

    def commit(self) -> None:
        for (definition, path), found in self._read.items():
            self._record.setdefault(definition, {})[path] = found

    def lookup(self, definition: Definition, name: str) -> Value:
        found = self._remembered(definition, name, definition.lookup(name))
        if found is not MISSING:
            return self.value(found, name)
        if name in _LANGUAGE:
            return _LANGUAGE[name]
        if name == "tack":  # An annotation does not capture a module imported in a function.
            return Host(sys.modules[name], name)
        raise Misuse(
            NameError,
            f"name '{name}' is not defined",
            "assign it first, pass it as an argument, or declare it with tack.constant",
        )

    def attribute(self, definition: Definition, owner: Host, name: str) -> Value:
        holder, path = owner.object, f"{owner.path}.{name}"
        if isinstance(holder, ModuleType) and holder.__name__ in ("math", "tack"):
            if name in _LANGUAGE:
                return _LANGUAGE[name]
        return self.value(self._remembered(definition, path, getattr(holder, name, MISSING)), path)

    def _remembered(self, definition: Definition, path: str, found: object) -> object:
        found = self._record.get(definition, {}).get(path, found)
        if isinstance(found, (IntConstant, FloatConstant, ArrayConstant, DeviceFunction)):
            self._read[definition, path] = found
        return found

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
            case float() if any(found is constant for constant in _MATH_CONSTANTS):
                return literal(found)
        if callable(found) and isinstance(name := getattr(found, "_tack_intrinsic", None), str):
            return Builtin(name)
        return _BY_IDENTITY.get(id(found)) or Host(found, path)


def not_a_constant(host: Host) -> Misuse:
    if host.object is MISSING:
        return Misuse(NameError, f"'{host.path}' is not defined", "check the spelling")
    kind = type(host.object).__name__
    return Misuse(
        NameError,
        f"kernel code cannot read '{host.path}', a Python {kind} from outside the function",
        "pass it as an argument, or declare it with tack.constant(...) if it never changes",
    )
