"""Scalar types, and the promotion order between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tack.pickles import pickled
from tack.surface import public


@public("name", "bits", "itemsize", "numpy_dtype")
@dataclass(frozen=True, eq=False, repr=False)
class ScalarType:
    """A fixed-width number type. In a kernel, calling it converts a value: `tack.u32(x)`."""

    name: str
    bits: int
    kind: Literal["i", "u", "f", "b"]

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        """NumPy's type of the same kind and width."""
        return np.dtype(f"{self.kind}{self.itemsize}")

    @cached_property
    def itemsize(self) -> int:
        """The bytes in one value."""
        return (self.bits + 7) // 8

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "f"

    @cached_property
    def is_signed(self) -> bool:
        return self.kind == "i"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @cached_property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def holds(self, value: int) -> bool:
        return self.lowest <= value <= self.highest

    def __call__(self, value: Any) -> Any:
        raise RuntimeError(
            f"{self!r}(...) converts values inside kernels only; "
            f"on the host use numpy.{self.numpy_dtype}(...) or tack.constant(value, {self!r})"
        )

    def __eq__(self, other: object) -> bool:
        """A type also equals NumPy's spellings of it, so that `a.dtype == np.float32` is true."""
        if other.__class__ is ScalarType:
            return self is other
        if isinstance(other, (np.dtype, type, str)):
            return bool(self.numpy_dtype == other)
        return NotImplemented

    __hash__ = object.__hash__  # This keeps dictionaries and sets of types out of Python code.

    def __repr__(self) -> str:
        return f"tack.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Types compare by identity, so a copy must be the same object."""
        return pickled("lang.scalar", self.name)


i8, i16, i32, i64 = (ScalarType(f"i{bits}", bits, "i") for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (ScalarType(f"u{bits}", bits, "u") for bits in (8, 16, 32, 64))
f32, f64 = (ScalarType(f"f{bits}", bits, "f") for bits in (32, 64))

# Conditions inside the IR. The language has no bool: a comparison is an i32.
boolean = ScalarType("boolean", 1, "b")

SIGNED = {type.bits: type for type in (i8, i16, i32, i64)}
UNSIGNED = {type.bits: type for type in (u8, u16, u32, u64)}
FLOAT = {32: f32, 64: f64}
SCALAR_TYPES = (*SIGNED.values(), *UNSIGNED.values(), f32, f64)


def promote(first: ScalarType, second: ScalarType) -> ScalarType | None:
    """The narrowest type for both, or None: no integer type holds u64 and a signed type."""
    if first.kind == second.kind:
        return first if first.bits >= second.bits else second
    if first.is_float or second.is_float:
        return first if first.is_float else second
    signed, unsigned = (first, second) if first.is_signed else (second, first)
    return SIGNED.get(max(signed.bits, 2 * unsigned.bits))


def integer_type_for(lowest: int, highest: int) -> ScalarType | None:
    """The first of i32, i64 and u64 that holds both numbers."""
    for type in (i32, i64, u64):
        if type.lowest <= lowest and highest <= type.highest:
            return type
    return None
