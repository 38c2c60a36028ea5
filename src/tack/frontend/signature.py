"""What the compiler knows about a call's arguments. Equal signatures share compiled code.

The values that a signature leaves open travel in two lists, `scalars` and `buffers`, filled by
walking the arguments depth first: a scalar takes one scalar slot, and an array takes one scalar
slot per extent and one buffer slot per component array. Unless it is dense, each buffer's
*placement* follows the extents: the position of the first element, the number of positions, and
each axis's stride, all in scalars. Classes and functions are held weakly, so that compiled code
keeps none alive. After the kernel's own arguments come the hidden ones.
"""

import math
import weakref
from collections.abc import Hashable, Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tack.ir.types import ScalarType

if TYPE_CHECKING:
    from tack.frontend.structs import StructType

# Python's `float`. It stands for the kernel's precision until that is known.
ANY_FLOAT = ScalarType("float", 64, "f")
ANY_COMPLEX = ScalarType("complex", 64, "c")  # The same for `complex`. It asks for no f64.


class ScalarSpec(NamedTuple):
    type: ScalarType  # In which it travels. An integer's is the narrowest for its value.
    dtype: ScalarType | None = None  # Its own, if it is a NumPy integer or has an annotation.


class Striding(IntEnum):
    """What is compiled in of an array's strides. Each call brings the rest."""

    DENSE = 0  # Row-major order with no gaps, from the start of its buffer.
    ROWS = 1  # The elements follow each other along the last axis.
    REPEATS = 2  # The last axis repeats one element.
    ANY = 3


class ArraySpec(NamedTuple):
    element: ScalarType
    element_shape: tuple[int, ...]
    rank: int
    is_soa: bool
    is_small: bool  # Its extents, its scalar count and its positions are below 2**31.
    striding: Striding = Striding.DENSE

    @property
    def scalar_slots(self) -> int:
        buffers = math.prod(self.element_shape) if self.is_soa else 1
        return self.rank + (buffers * (2 + self.rank) if self.striding else 0)


class StructSpec(NamedTuple):
    """One struct. It takes a slot for each scalar, and two for a complex one."""

    struct: "weakref.ref[StructType]"
    scalar_slots: int

    @property
    def type(self) -> "StructType":
        return _alive(self.struct)


class StructArraySpec(NamedTuple):
    """An array of structs. It takes the scalar slots of `memory`.

    As whole records, that is a vector of words for each, and every leaf takes a buffer slot.
    Otherwise it is an SoA array with a component for each scalar.
    """

    struct: "weakref.ref[StructType]"
    memory: ArraySpec
    is_lent_struct: bool = False  # It is the memory of one struct, which the code may change.

    @property
    def type(self) -> "StructType":
        return _alive(self.struct)

    @property
    def rank(self) -> int:
        return self.memory.rank

    @property
    def is_soa(self) -> bool:
        return self.memory.is_soa

    @property
    def striding(self) -> Striding:
        return self.memory.striding

    @property
    def scalar_slots(self) -> int:
        return self.memory.scalar_slots


def _alive(reference: "weakref.ref[StructType]") -> "StructType":
    struct = reference()
    assert struct is not None  # The call's arguments hold it.
    return struct


class ComplexSpec(NamedTuple):
    """A complex number, which takes a scalar slot for each part."""

    part: ScalarSpec


class ConstantSpec(NamedTuple):
    """A class constant. `text` tells 1 from 1.0 and 0.0 from -0.0, and makes NaN equal."""

    text: str
    is_float: bool
    dtype: ScalarType | None


class TableSpec(NamedTuple):
    shape: tuple[int, ...]
    entries: tuple[ConstantSpec, ...]


class KnownSpec(NamedTuple):
    """A function, a type or None."""

    value: "weakref.ref[Any] | Lasting"


class Lasting(NamedTuple):
    """Stands in for a weak reference to what is never freed, and may not have one."""

    referent: Hashable

    def __call__(self) -> object:
        return self.referent


class TupleSpec(NamedTuple):
    items: "tuple[Spec, ...]"
    # A vector's items are numbers or rows. A method's are its function and its object.
    meaning: Literal["tuple", "vector", "method"] = "tuple"


class ObjectSpec(NamedTuple):
    cls: weakref.ref[type]
    members: "tuple[tuple[str, Spec], ...]"


class RefusedSpec(NamedTuple):
    """A hidden argument that cannot be passed. That is an error only where the kernel reads it."""

    kind: type[Exception]
    problem: str


class HiddenSpec:
    """An outer value, or an attribute that is passed only because the kernel's code names it.

    `place` tells the compiler which. It is left out of comparisons, as it holds an address.
    """

    __slots__ = ("name", "place", "spec")

    def __init__(self, name: str, place: Hashable, spec: "Spec | RefusedSpec") -> None:
        self.name, self.place, self.spec = name, place, spec

    def __eq__(self, other: object) -> bool:
        return type(other) is HiddenSpec and (self.name, self.spec) == (other.name, other.spec)

    def __hash__(self) -> int:
        return hash((self.name, self.spec))


class Member(NamedTuple):
    """The place of a device object's attribute."""

    owner: int  # Objects are numbered in the order of the signature, each before its members.
    key: str


RESULT_PLACE = "result"  # Of the array that takes a device function's result to Python.

Spec: TypeAlias = (
    ScalarSpec
    | ComplexSpec
    | ArraySpec
    | ConstantSpec
    | TableSpec
    | KnownSpec
    | TupleSpec
    | ObjectSpec
    | StructSpec
    | StructArraySpec
    | HiddenSpec
)


def leaves(signature: Sequence[Spec]) -> Iterator[Spec]:
    """All but the tuples and objects themselves, in the order of their slots."""
    for spec in signature:
        if isinstance(spec, TupleSpec):
            yield from leaves(spec.items)
        elif isinstance(spec, ObjectSpec):
            yield from leaves([member for _, member in spec.members])
        elif isinstance(spec, ComplexSpec):
            yield from (spec.part, spec.part)
        elif isinstance(spec, HiddenSpec):
            yield from () if isinstance(spec.spec, RefusedSpec) else leaves([spec.spec])
        else:
            yield spec
