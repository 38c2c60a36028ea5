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

    # Passes and back ends see only `SCALAR_TYPES`. The front end spells the others in those.

    name: str
    bits: int
    kind: Literal["i", "u", "f", "b", "c"]

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        """NumPy's type of the same kind and width. For bf16, a record that holds the bits."""
        if self is bf16:  # No arithmetic takes a record, so the bits cannot pass for an integer.
            return np.dtype([("bf16", "u2")])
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
    def is_complex(self) -> bool:
        return self.kind == "c"

    @cached_property
    def is_storage_only(self) -> bool:
        """Whether kernels compute with its values in another type."""
        return self.loaded is not self

    @cached_property
    def loaded(self) -> "ScalarType":
        """The type that a load gives."""
        return {bool_: i32, f16: f32, bf16: f32}.get(self, self)

    @cached_property
    def stored(self) -> "ScalarType":
        """What a back end takes memory of this type to hold. A complex number takes two."""
        return {bool_: u8, f16: u16, bf16: u16}.get(self, self.part)

    @cached_property
    def accessed(self) -> "ScalarType":
        """What the front end's loads and stores move: `stored`, or a whole complex number."""
        return self if self.is_complex else self.stored

    @cached_property
    def part(self) -> "ScalarType":
        """The type of `.real`."""
        return FLOAT[self.bits // 2] if self.is_complex else self

    @cached_property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return 1 if self is bool_ else self.lowest + (1 << self.bits) - 1

    def holds(self, value: int) -> bool:
        return self.lowest <= value <= self.highest

    def __call__(self, value: Any) -> Any:
        instead = f"numpy.{self.numpy_dtype}(...) or tack.constant(value, {self!r})"
        if self not in SCALAR_TYPES:
            instead = f"tack.array(value, {self!r})"
        raise RuntimeError(
            f"{self!r}(...) converts values inside kernels only; on the host use {instead}"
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
bool_ = ScalarType("bool", 8, "b")
f16, bf16 = ScalarType("f16", 16, "f"), ScalarType("bf16", 16, "f")
c64, c128 = (ScalarType(f"c{bits}", bits, "c") for bits in (64, 128))

# Conditions inside the IR. In the language, a comparison is an i32.
boolean = ScalarType("boolean", 1, "b")

SIGNED = {type.bits: type for type in (i8, i16, i32, i64)}
UNSIGNED = {type.bits: type for type in (u8, u16, u32, u64)}
FLOAT = {32: f32, 64: f64}
SCALAR_TYPES = (*SIGNED.values(), *UNSIGNED.values(), f32, f64)
COMPLEX = {f32: c64, f64: c128}
ARRAY_TYPES = (*SCALAR_TYPES, bool_, f16, bf16, c64, c128)


def promote(first: ScalarType, second: ScalarType) -> ScalarType | None:
    """The narrowest type for both, or None: no integer type holds u64 and a signed type."""
    if first.kind == second.kind:
        return first if first.bits >= second.bits else second
    if first.is_complex or second.is_complex:
        return c128 if f64 in (first.part, second.part) else c64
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
