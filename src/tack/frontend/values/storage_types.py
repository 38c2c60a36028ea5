"""The conversions between what an array of bool, f16 or bf16 holds and what kernels compute with.

They work on the bits, so that they do not depend on a device's own types, on how it converts a
NaN, or on whether it flushes denormals.
"""

from tack.frontend.errors import mistyped
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.types import ScalarType, bf16, bool_, f16, f32, i32, u8, u16

_MAGNITUDE, _INFINITY = 0x7FFF_FFFF, 0x7F80_0000  # Of an f32.
_REBIAS = (127 - 15) << 23  # From the exponent of an f16 to that of an f32.
_LEAST_NORMAL = _REBIAS + (1 << 23)  # The least normal f16, as an f32.
_HALF = 0x3F00_0000  # 0.5 as an f32. Its last place is worth the least denormal f16.

# Devices differ in the sign and the payload of a computed NaN, so every NaN is stored as one.
_NAN = {f16: 0x7E00, bf16: 0x7FC0}


def decoded(builder: Builder, stored: ir.Value, type: ScalarType) -> ir.Value:
    """What a load gives."""
    if type is bool_:
        return builder.cast(builder.is_nonzero(stored), i32)
    op, by = builder.op, builder.with_number
    bits = builder.cast(stored, i32)
    if type is bf16:
        return op("bitcast", by("shift_left", bits, 16), type=f32)
    size = by("and", bits, 0x7FFF)
    normal = by("add", by("shift_left", size, 13), _REBIAS)
    normal = op("select", by("lt", size, 0x7C00), normal, by("or", normal, _INFINITY))
    denormal = _bits(builder, by("mul", builder.cast(size, f32), 2.0**-24))
    magnitude = op("select", by("lt", size, 0x400), denormal, normal)
    sign = by("shift_left", by("and", bits, 0x8000), 16)
    return op("bitcast", op("or", magnitude, sign), type=f32)


def encoded(builder: Builder, value: ir.Value, type: ScalarType) -> ir.Value:
    """What a store writes. The value may have any real type, and is rounded once."""
    if type is bool_:
        refuse_complement(value)
        return builder.cast(builder.is_nonzero(value), u8)
    op, by = builder.op, builder.with_number
    bits = _rounded_to_odd(builder, value)
    size = by("and", bits, _MAGNITUDE)
    if type is bf16:
        magnitude = _without_low_bits(builder, size, 16)
    else:
        normal = by("min", _without_low_bits(builder, by("sub", size, _REBIAS), 13), 0x7C00)
        aligned = by("add", op("bitcast", size, type=f32), 0.5)  # The addition does the rounding.
        denormal = by("sub", _bits(builder, aligned), _HALF)
        magnitude = op("select", by("lt", size, _LEAST_NORMAL), denormal, normal)
    signed = op("or", magnitude, by("and", by("shift_right", bits, 16), 0x8000))
    result = op("select", by("le", size, _INFINITY), signed, ir.const(i32, _NAN[type]))
    return builder.cast(result, u16)


def _bits(builder: Builder, value: ir.Value) -> ir.Value:
    return builder.op("bitcast", value, type=i32)


def _without_low_bits(builder: Builder, bits: ir.Value, count: int) -> ir.Value:
    """Rounded to nearest, with ties to even. A carry goes into the exponent, as it should."""
    by = builder.with_number
    is_odd = by("and", by("shift_right", bits, count), 1)
    return by(
        "shift_right", builder.op("add", by("add", bits, 2 ** (count - 1) - 1), is_odd), count
    )


def _rounded_to_odd(builder: Builder, value: ir.Value) -> ir.Value:
    """The bits of an f32 that is cut off towards zero, with its last bit set if that lost any.

    Rounding it to fewer digits gives what rounding the value itself would.
    """
    op, nearest = builder.op, builder.cast(value, f32)
    bits = _bits(builder, nearest)
    if value.type is f32 or value.type.bits <= 16:
        return bits
    back = builder.cast(nearest, value.type)
    went_outward = op("xor", op("lt", value, back), builder.with_number("lt", value, 0))
    inward = op("sub", bits, builder.cast(went_outward, i32))
    return op("select", op("eq", back, value), bits, builder.with_number("or", inward, 1))


def refuse_complement(value: ir.Value) -> None:
    """For a value whose truth is wanted. NumPy's `~mask` would always be true."""
    if _is_complement(value, depth=4):
        problem = "a bool loads as 0 or 1, so `~` gives -1 or -2, and both are true"
        raise mistyped(problem, "write `not x`")


def _is_complement(value: ir.Value, depth: int) -> bool:
    match value:
        case ir.Op("not", _, (ir.Op("cast", _, (ir.Op("ne", _, (ir.Load() as load, _)),)),)):
            return load.buffer.declared is bool_
        case ir.Op("and" | "or" as op, _, operands) if depth:
            return (all if op == "and" else any)(_is_complement(x, depth - 1) for x in operands)
    return False
