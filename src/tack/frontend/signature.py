"""What the compiler knows about a call's arguments. Equal signatures share compiled code.

The values that a signature leaves open travel in two lists, `scalars` and `buffers`, filled by
walking the arguments depth first: a scalar takes one scalar slot, and an array takes one scalar
slot per extent and one buffer slot per component array. Unless it is dense, each buffer's
*placement* follows the extents: the position of the first element, the number of positions, and
each axis's stride, all in scalars. Classes and functions are held weakly, so that compiled code
keeps none alive.
"""

import math
import weakref
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tack.frontend.source.definition import DeviceFunction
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
    """An attribute that names a device function or a scalar type."""

    value: weakref.ref[DeviceFunction] | weakref.ref[ScalarType]


class TupleSpec(NamedTuple):
    items: "tuple[Spec, ...]"


class ObjectSpec(NamedTuple):
    cls: weakref.ref[type]
    members: "tuple[tuple[str, Spec], ...]"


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
        else:
            yield spec
