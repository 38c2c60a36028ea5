"""Requiring a value to be of the kind that its use needs, and naming it in the refusal."""

from tack.frontend.errors import Misuse, unsupported
from tack.frontend.signature import ANY_COMPLEX, ANY_FLOAT
from tack.frontend.structs import StructType
from tack.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    Function,
    Host,
    Nothing,
    Number,
    Numeric,
    ObjectRef,
    Refused,
    ShapedType,
    Source,
    Struct,
    Tensor,
    Tuple,
    Value,
    as_tensor_if_short,
    is_row,
)
from tack.frontend.values.layouts import Layout
from tack.ir.types import ScalarType, i64

TEST_FOR_NONE = "test it first, in an `if` of its own: `if x is not None:`"


def as_numeric(value: Value, role: str) -> Numeric:
    if isinstance(value := as_tensor_if_short(value), (Number, Tensor)):
        return value
    raise _not_a_number(value, role)


def refuse_whole_array(value: Value, role: str) -> None:
    """For the uses in which not even a short one is a vector."""
    if isinstance(value, ArrayRef) and not is_row(value):
        raise _not_a_number(value, role)


def _not_a_number(value: Value, role: str) -> Misuse:
    hints = {
        Nothing: TEST_FOR_NONE,
        Tuple: "unpack the tuple first; a vector is written [x, y]",
        Struct: "use one of its fields, or call a method",
        ArrayRef: "index the array to get an element",
        str: "strings can only be printed; for float('inf') write math.inf",
    }
    hint = hints.get(type(value), "use a scalar, a vector or a matrix")
    if isinstance(value, ArrayRef) and not (value.element_shape or value.struct):
        if len(value.extents) == 1:
            hint += f"; for a vector, write a short slice, such as {value.name}[:3]"
        elif len(value.extents) == 2:
            hint += f"; for a matrix, write a small slice, such as {value.name}[:3, :3]"
    return unsupported(f"{role} must be a number, not {describe(value)}", hint)


def as_scalar(value: Value, role: str) -> Number:
    if is_row(value):
        raise unsupported(f"{role} must be a scalar, not {describe(value)}", flat_hint(value))
    refuse_whole_array(value, role)
    value = as_numeric(value, role)
    if isinstance(value, Tensor):
        hint = "take one component, or reduce it with any(), all(), .sum() or the like"
        raise unsupported(f"{role} must be a scalar, not {describe(value)}", hint)
    return value


def as_type(value: Value, role: str) -> ScalarType:
    pythons = {"int": i64, "float": ANY_FLOAT, "complex": ANY_COMPLEX}
    type = pythons.get(value.name) if isinstance(value, Builtin) else value
    if not isinstance(type, ScalarType):
        problem = f"{role} must be a scalar type, not {describe(value)}"
        if isinstance(value, Tensor):  # On the host, `tack.vec3()` is a type.
            hint = "local and shared arrays hold scalars, so give them one for each component"
            raise unsupported(problem, hint)
        raise unsupported(problem, "use int, float or a Tack type such as tack.u32")
    return type


def describe(value: Value) -> str:
    match value:
        case Number():
            return f"a scalar ({value.type.name})"
        case Tensor():
            return describe_shape(value.shape)
        case Tuple():
            return f"a tuple of {len(value.items)}"
        case Struct():
            return describe_layout(value.type)
        case ArrayRef(fixed=(_, *_)):
            return f"a row of '{value.name}'"
        case ArrayRef(source=Source(picks=tuple())):
            return f"a slice of '{value.name}'"
        case ArrayRef():
            return f"the array '{value.name}'"
        case ObjectRef():
            return f"a {value.cls.__name__} object"
        case Function() | Builtin():
            return "a function"
        case ScalarType():
            return f"the type {value!r}"
        case Host():
            return f"'{value.path}'"
        case ShapedType():
            return f"the type of {describe_shape(value.shape)}"
        case Nothing():
            return "None"
        case Refused():
            return "a value that kernels cannot take"
        case str():
            return "a string"
        case None:
            return "the result of a function that returns nothing"


def describe_shape(shape: tuple[int, ...]) -> str:
    if len(shape) == 2:
        return f"a {shape[0]}x{shape[1]} matrix"
    return f"a {shape[0]}-vector" if shape else "a scalar"


def describe_layout(layout: Layout) -> str:
    if isinstance(layout, StructType):
        return f"a {layout.name}"
    if isinstance(layout, list):
        return f"a tuple ({', '.join(map(describe_layout, layout))})"
    return describe_shape(layout)


def flat_hint(row: ArrayRef) -> str:
    name = row.name
    if not (row.source or row.fixed):
        return f"the array '{name}' is read whole here: index the array to get an element"
    if row.source and not row.fixed:
        return f"a slice of '{name}' is an array: index it to get an element"
    if row.element_shape:  # Its `.flat` would count components.
        return (
            f"one index into '{name}' gives a row. For one element, give every index, as in "
            f"{name}[i, j]; to count elements in row-major order, pass {name}.reshape(-1)"
        )
    return (
        f"one index into '{name}' gives a row. For one number, give every index, as in "
        f"{name}[i, j], or count in row-major order with {name}.flat[k]"
    )
