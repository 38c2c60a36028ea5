"""What the names from outside a function mean inside it."""

import builtins
import cmath
import math
from types import FunctionType, ModuleType

from tack.frontend import intrinsics
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant, is_named_float
from tack.frontend.declaring import Intrinsic, intrinsic_of, intrinsics_in
from tack.frontend.errors import Misuse, unsupported
from tack.frontend.source.definition import MISSING, Definition, DeviceFunction
from tack.frontend.structs import struct_of_class
from tack.frontend.values import numpy_functions
from tack.frontend.values.complex_numbers import FROM_CMATH
from tack.frontend.values.kinds import Builtin, Function, Host, ObjectRef, Tensor, Value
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

    def lookup(self, definition: Definition, name: str) -> Value:
        found = definition.lookup(name)
        if found is MISSING and name in _LANGUAGE:
            return _LANGUAGE[name]
        return self.value(found, name)

    def attribute(self, definition: Definition, owner: Host, name: str) -> Value:
        holder, path = owner.object, f"{owner.path}.{name}"
        if isinstance(holder, ModuleType) and holder.__name__ in ("math", "tack"):
            if name in _LANGUAGE:
                return _LANGUAGE[name]
        found = definition.lookup(path, holder)
        if found is MISSING and holder is MISSING:
            raise not_a_constant(owner)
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
            case type() if isinstance(maker := vars(found).get("_in_kernels"), DeviceFunction):
                return Function(maker, ObjectRef(found, {}))  # It gives a `Stateful`.
            case float() if is_named_float(found):
                return literal(found)
            case FunctionType() if record := intrinsic_of(found):
                return Builtin(record.name)
        return _BY_IDENTITY.get(id(found)) or Host(found, path)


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
    if host.object is MISSING:
        hint = "assign it first, pass it as an argument, or declare it with tack.constant"
        return Misuse(NameError, f"name '{host.path}' is not defined", hint)
    if struct_of_class(host.object):
        hint = f"make a value with {host.path}(...); local and shared arrays hold scalars"
        return unsupported(f"the struct class '{host.path}' is not a value", hint)
    kind = type(host.object).__name__
    problem = f"kernel code cannot read '{host.path}', a Python {kind} from outside the function"
    hint = "pass it as an argument, or declare it with tack.constant(...) if it never changes"
    return Misuse(NameError, problem, hint)
