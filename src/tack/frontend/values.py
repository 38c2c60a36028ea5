"""What an expression evaluates to. Only a `Number` exists at run time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

from tack.frontend.constants import ArrayConstant
from tack.frontend.definition import DeviceFunction
from tack.frontend.errors import unsupported
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import ScalarType, f32, f64, i64, integer_type_for, promote


@dataclass(eq=False, slots=True)
class TypeCell:
    """A type that may still widen, and the cells that are at least as wide as it is."""

    type: ScalarType
    followers: "list[TypeCell]" = field(default_factory=list)

    def widen(self, type: ScalarType) -> None:
        """One worklist carries a new type to every local that it reaches, however indirectly."""
        pending = [(self, type)]
        while pending:
            cell, type = pending.pop()
            wider = promote(cell.type, type)
            if wider is not None and wider is not cell.type:
                cell.type = wider
                pending.extend((follower, wider) for follower in cell.followers)


@dataclass(slots=True, eq=False)
class Number:
    """A scalar.

    A float made of literals alone is computed twice, in f32 and in f64, because its use decides
    its precision. The unused one is dead code.
    """

    value: ir.Value
    double: ir.Value | None = None
    is_literal: bool = False  # Made of literals alone.
    is_weak: bool = False  # A float that is made of literals alone, and has no precision yet.
    is_plain: bool = False  # A Python integer: arithmetic among these has 64 bits.
    is_structural: bool = False  # A constant that the classes or ranks of the arguments decide.
    cell: TypeCell | None = None  # Set if the type follows that of a mutable local.
    factors: "tuple[Number, Number] | None" = None  # Set on a product that may still fuse.
    huge: int | None = None  # A constant past 64 bits, which can only become a float.
    truncated: ir.Value | None = None  # The float x, if this is `int(x)`.

    @property
    def type(self) -> ScalarType:
        return self.value.type

    @property
    def known(self) -> int | float | None:
        return self.huge or (self.value.value if isinstance(self.value, ir.Const) else None)

    @property
    def exact(self) -> int | float | None:
        """The number as Python has it, if it is a constant with no type of its own."""
        if self.is_weak:
            return self.double.value if isinstance(self.double, ir.Const) else None
        return self.known if self.is_plain else None


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """A vector or a row-major matrix. Each component has its own type."""

    shape: tuple[int, ...]
    items: tuple[Number, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Tuple:
    items: "tuple[Value, ...]"
    is_shape: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class ArrayRef:
    """An argument, local or shared array. With several buffers, each holds one component."""

    name: str
    buffers: tuple[ir.Buffer, ...]
    element_shape: tuple[int, ...]
    extents: tuple[Number, ...]
    # A row is the array with its first axes fixed. These are their indices and extents, as i64.
    fixed: tuple[tuple[ir.Value, ir.Value], ...] = ()
    read: "Callable[[ArrayRef], Tensor] | None" = None  # Gives a row's elements as a vector.
    is_flat: bool = False
    is_checked: bool = True

    @property
    def element(self) -> ScalarType:
        return self.buffers[0].element

    @property
    def width(self) -> int:
        return math.prod(self.element_shape)

    @property
    def is_argument(self) -> bool:
        return self.buffers[0].space is ir.Space.ARGUMENT


@dataclass(frozen=True, slots=True, eq=False)
class ObjectRef:
    cls: type
    members: "dict[str, Value]"


@dataclass(frozen=True, slots=True)
class Function:
    """A device function, with its `self` if it is a method."""

    target: DeviceFunction
    receiver: ObjectRef | None = None


@dataclass(frozen=True, slots=True)
class Builtin:
    """An intrinsic by name, or the method of that name of a vector or matrix."""

    name: str
    receiver: Tensor | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    """Any other Python object, such as a module. Only its attributes can be of use."""

    object: object
    path: str


Numeric: TypeAlias = Number | Tensor
Value: TypeAlias = (
    Numeric | Tuple | ArrayRef | ObjectRef | Function | Builtin | ScalarType | Host | str | None
)


def literal(value: int | float, dtype: ScalarType | None = None) -> Number:
    """A Python number as kernel code sees it, under the cast `dtype` if there is one."""
    if dtype is not None:
        return Number(ir.const(dtype, convert(value, dtype)))
    if isinstance(value, float):
        single, double = ir.const(f32, convert(value, f32)), ir.const(f64, value)
        return Number(single, double, is_literal=True, is_weak=True)
    type = integer_type_for(value, value)
    if type is None:
        return Number(ir.const(i64, 0), is_literal=True, is_plain=True, huge=value)
    return plain(ir.const(type, value))


def plain(value: ir.Value) -> Number:
    """An integer that acts as a literal does, such as an extent."""
    return Number(value, is_literal=True, is_plain=True)


def table(constant: ArrayConstant) -> Tensor:
    """An untyped table has one kind of entry: weak floats, or one type of integer."""
    entries, shape = constant.components, constant.shape
    if constant.dtype is not None:
        return Tensor(shape, tuple(literal(entry, constant.dtype) for entry in entries))
    if (type := constant._integer_type) is None:
        return Tensor(shape, tuple(literal(float(entry)) for entry in entries))
    return Tensor(shape, tuple(plain(ir.const(type, entry)) for entry in entries))


def describe(value: Value) -> str:
    match value:
        case Number():
            return f"a scalar ({value.type.name})"
        case Tensor():
            return describe_shape(value.shape)
        case Tuple():
            return f"a tuple of {len(value.items)}"
        case ArrayRef(fixed=(_, *_)):
            return f"a row of '{value.name}'"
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
        case str():
            return "a string"
        case None:
            return "the result of a function that returns nothing"


def describe_shape(shape: tuple[int, ...]) -> str:
    if len(shape) == 2:
        return f"a {shape[0]}x{shape[1]} matrix"
    return f"a {shape[0]}-vector" if shape else "a scalar"


def shape_of(value: Numeric) -> tuple[int, ...]:
    return value.shape if isinstance(value, Tensor) else ()


def items_of(value: Numeric) -> tuple[Number, ...]:
    return value.items if isinstance(value, Tensor) else (value,)


def shaped(shape: tuple[int, ...], items: Iterator[Number] | list[Number]) -> Numeric:
    return Tensor(shape, tuple(items)) if shape else next(iter(items))


def is_row(value: Value) -> TypeGuard[ArrayRef]:
    return isinstance(value, ArrayRef) and value.read is not None


def row_as_vector(value: Value) -> Value:
    """Any other value stays as it is."""
    return value.read(value) if isinstance(value, ArrayRef) and value.read else value


def flat_hint(row: ArrayRef) -> str:
    name = row.name
    if row.element_shape:  # Its `.flat` would count components.
        return (
            f"one index into '{name}' gives a row. For one element, give every index, as in "
            f"{name}[i, j]; to count elements in row-major order, pass {name}.reshape(-1)"
        )
    return (
        f"one index into '{name}' gives a row. For one number, give every index, as in "
        f"{name}[i, j], or count in row-major order with {name}.flat[k]"
    )


def as_numeric(value: Value, role: str) -> Numeric:
    if isinstance(value := row_as_vector(value), (Number, Tensor)):
        return value
    hints = {
        Tuple: "unpack the tuple first; a vector is written [x, y]",
        ArrayRef: "index the array to get an element",
        str: "strings can only be printed; for float('inf') write math.inf",
    }
    hint = hints.get(type(value), "use a scalar, a vector or a matrix")
    if isinstance(value, ArrayRef) and len(value.extents) == 1 and not value.element_shape:
        name = value.name
        hint += f"; for a short one as a vector, write [{name}[0], {name}[1], {name}[2]]"
    raise unsupported(f"{role} must be a number, not {describe(value)}", hint)


def as_scalar(value: Value, role: str) -> Number:
    if is_row(value):
        raise unsupported(f"{role} must be a scalar, not {describe(value)}", flat_hint(value))
    value = as_numeric(value, role)
    if isinstance(value, Tensor):
        hint = "take one component, or reduce it with any(), all(), .sum() or the like"
        raise unsupported(f"{role} must be a scalar, not {describe(value)}", hint)
    return value


# How numbers are arranged in a value: a shape, or a list with the layout of each tuple item.
Layout: TypeAlias = "tuple[int, ...] | list[Layout]"


def layout_of(value: Value) -> "Layout | None":
    """None unless the value is made of numbers alone."""
    if isinstance(value, (Number, Tensor)):
        return shape_of(value)
    if isinstance(value, Tuple):
        layouts = [layout for item in value.items if (layout := layout_of(item)) is not None]
        return layouts if len(layouts) == len(value.items) else None
    return None


def is_computed(value: Value) -> bool:
    """Whether a statement computes some part of the value, which then ends with that scope."""
    match value:
        case Number():
            return isinstance(value.value, (ir.Computed, ir.Index))
        case Tensor() | Tuple():
            return any(map(is_computed, value.items))
        case ArrayRef():
            return bool(value.fixed) or value.is_flat
        case Builtin():
            return is_computed(value.receiver)
    return False


def flatten(value: Value) -> list[Number]:
    if isinstance(value, Tuple):
        return [number for item in value.items for number in flatten(item)]
    assert isinstance(value, (Number, Tensor))
    return list(items_of(value))


def unflatten(layout: Layout, numbers: Iterator[Number]) -> Value:
    if isinstance(layout, list):
        return Tuple(tuple([unflatten(inner, numbers) for inner in layout]))
    return shaped(layout, [next(numbers) for _ in range(math.prod(layout))])


def describe_layout(layout: Layout) -> str:
    if isinstance(layout, list):
        return f"a tuple ({', '.join(map(describe_layout, layout))})"
    return describe_shape(layout)
