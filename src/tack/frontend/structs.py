"""Struct types: their fields, and where those lie in memory. `lang/structs/` has the classes.

A struct's *leaves* are its scalar, vector and matrix fields, with those of nested structs in their
place. Its *scalars* are the components of its leaves, in the same order.
"""

import inspect
import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tack.frontend.constants import ArrayConstant
from tack.frontend.source.outer import STRUCT_MARK
from tack.ir.types import ScalarType


class Field(NamedTuple):
    name: str
    type: "ScalarType | StructType"
    shape: tuple[int, ...]  # Of a vector or a matrix.
    offset: int  # In bytes.

    @property
    def width(self) -> int:
        """The number of its scalars."""
        return self.type.width if isinstance(self.type, StructType) else math.prod(self.shape)


class Leaf(NamedTuple):
    path: tuple[str, ...]
    type: ScalarType
    shape: tuple[int, ...]
    offset: int  # In bytes, from the start of the outermost struct.

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False, repr=False)
class StructType:
    """That of a `@tack.struct` class or, with no `cls`, of a structured NumPy dtype."""

    fields: dict[str, Field]
    numpy_dtype: np.dtype[Any]
    cls: type | None = None
    defaults: tuple[Any, ...] = ()  # For each of a class's scalars.

    @property
    def name(self) -> str:
        return self.cls.__name__ if self.cls else f"record ({', '.join(self.fields)})"

    @cached_property
    def identity(self) -> int:
        """A number that stands for it in compiled code, and is the same in every process."""
        origin = self.cls and (self.cls.__module__, self.cls.__qualname__)
        return zlib.crc32(repr((origin, self.leaves, self.numpy_dtype.itemsize)).encode())

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        leaves = []
        for name, type, shape, offset in self.fields.values():
            if isinstance(type, ScalarType):
                leaves.append(Leaf((name,), type, shape, offset))
            else:
                for inner in type.leaves:
                    path = name, *inner.path
                    leaves.append(inner._replace(path=path, offset=offset + inner.offset))
        return tuple(leaves)

    @cached_property
    def width(self) -> int:
        """The number of its scalars."""
        return sum(leaf.width for leaf in self.leaves)

    @cached_property
    def starts(self) -> dict[str, int]:
        """The number of each field's first scalar."""
        widths = [field.width for field in self.fields.values()]
        return {name: sum(widths[:k]) for k, name in enumerate(self.fields)}

    @cached_property
    def alignment(self) -> int:
        """In bytes: the size of its widest scalar."""
        return max(leaf.type.itemsize for leaf in self.leaves)

    def accepts(self, other: "StructType") -> bool:
        """Whether the other's values can be stored as this. NumPy's records go by their fields."""
        if self.cls and other.cls:
            return self is other
        return self._outline() == other._outline()

    def _outline(self) -> dict[tuple[str, ...], tuple[int, ...]]:
        return {leaf.path: leaf.shape for leaf in self.leaves}

    def class_attribute(self, name: str) -> object:
        """A method or a constant as the class holds it, or None."""
        return None if name in self.fields else inspect.getattr_static(self.cls, name, None)

    def constants(self) -> dict[str, object]:
        attributes = {name: self.class_attribute(name) for name in dir(self.cls)}
        return {name: value for name, value in attributes.items() if is_class_constant(value)}


def struct_of_class(cls: object) -> StructType | None:
    return vars(cls).get(STRUCT_MARK) if isinstance(cls, type) else None


def is_class_constant(value: object) -> bool:
    """Whether kernel code can read it from a struct's class, and so compiles it in."""
    return isinstance(value, (int, float, ArrayConstant, ScalarType))
