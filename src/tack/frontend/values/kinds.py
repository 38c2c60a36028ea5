"""What an expression evaluates to. Only a `Number` exists at run time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeGuard

from tack.frontend.errors import mistyped
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.structs import StructType
from tack.ir import nodes as ir
from tack.ir.types import ScalarType, promote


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
                # What is made of a complex number may be real, as its `abs` is.
                pending.extend((follower, wider.part) for follower in cell.followers)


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
    parts: "tuple[Number, Number] | None" = None  # The weak floats of a complex literal.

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
class Struct:
    """Its numbers have their fields' types. For `home`, see `evaluator/structs.py`."""

    type: StructType
    fields: "dict[str, Value]"
    home: object = None


class Placement(NamedTuple):
    """Where a strided argument's elements lie in one of its buffers, counted in scalars."""

    offset: ir.Value
    length: tuple[ir.Param | ir.Const, ...]  # Their product is the number of positions.
    strides: tuple[ir.Value, ...]


class Pick(NamedTuple):
    """A view's index along one axis of its parent: `start`, plus `step` for each along `axis`."""

    start: ir.Value
    step: ir.Value | None = None  # None if the index is fixed.
    axis: int = 0


class Source(NamedTuple):
    """The array that a view was made of in the kernel, and a pick for each of its axes.

    With no picks, the view counts the parent's elements or scalars in row-major order.
    """

    parent: "ArrayRef"
    picks: tuple[Pick, ...] | None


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
    placements: tuple[Placement, ...] = ()  # For each buffer, unless the array is dense.
    source: Source | None = None
    # An array of structs is never accessed itself. It has an array for each field.
    struct: StructType | None = None
    fields: "Mapping[str, ArrayRef]" = field(default_factory=dict)
    is_lent_struct: bool = False  # It is the memory of one struct, which the parameter stands for.

    @property
    def element(self) -> ScalarType:
        if self.struct is not None:
            example = ".".join((self.name, *self.struct.leaves[0].path))
            problem = f"this needs an array of numbers, but '{self.name}' holds {self.struct.name}"
            raise mistyped(problem, f"use one field's array, such as {example}")
        return self.buffers[0].declared or self.buffers[0].element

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


@dataclass(frozen=True, slots=True, eq=False)
class Stateful(ObjectRef):
    """An object that kernel code has made. All its names share the locals that hold its state."""

    state: tuple[ir.Local, ...]
    iteration: object  # That of the parallel loop in which it was made, if any.


@dataclass(frozen=True, slots=True)
class Function:
    """A device function, with its `self` if it is a method."""

    target: DeviceFunction
    receiver: ObjectRef | Struct | None = None


@dataclass(frozen=True, slots=True)
class Builtin:
    """An intrinsic by name, or the method of that name of a vector or matrix."""

    name: str
    receiver: Number | Tensor | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    """Any other Python object, such as a module. Only its attributes can be of use."""

    object: object
    path: str


@dataclass(frozen=True, slots=True, eq=False)
class Dictionary(Host):
    """A dict from outside. Only the function that names it can read it, by keys in its text."""

    reader: Callable[..., object]


@dataclass(frozen=True, slots=True, eq=False)
class StructClass(Host):
    """Calling it makes a struct."""

    type: StructType


@dataclass(frozen=True, slots=True)
class ShapedType:
    """The type of a vector or a matrix. Calling it makes one."""

    scalar: ScalarType
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Nothing:
    """Python's None. The `Value` None is the result of a call that has none."""


@dataclass(frozen=True, slots=True)
class Refused:
    """A hidden argument that the call could not pass."""

    kind: type[Exception]
    problem: str


Numeric: TypeAlias = Number | Tensor
CompiledIn: TypeAlias = Function | Builtin | ScalarType | ShapedType | Nothing
Value: TypeAlias = (
    Numeric | Tuple | Struct | ArrayRef | ObjectRef | CompiledIn | Host | Refused | str | None
)


def is_row(value: Value) -> TypeGuard[ArrayRef]:
    return isinstance(value, ArrayRef) and value.read is not None


def row_as_vector(value: Value) -> Value:
    """Any other value stays as it is."""
    return value.read(value) if isinstance(value, ArrayRef) and value.read else value


def is_computed(value: Value) -> bool:
    """Whether a statement computes some part of the value, which then ends with that scope."""
    match value:
        case Number():
            return isinstance(value.value, (ir.Computed, ir.Index))
        case Tensor() | Tuple():
            return any(map(is_computed, value.items))
        case Struct():
            return any(map(is_computed, value.fields.values()))
        case ArrayRef():
            return bool(value.fixed or value.source) or value.is_flat
        case Stateful():
            return True
        case Builtin() | Function():
            return is_computed(value.receiver)
    return False
