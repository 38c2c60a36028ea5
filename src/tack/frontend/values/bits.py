"""Counting the bits of an integer, and reading a number's bits as another type."""

from tack.frontend.errors import mistyped
from tack.frontend.values.kinds import Number
from tack.frontend.values.scalars import Scalars
from tack.ir.types import FLOAT, SIGNED, UNSIGNED, ScalarType, i32


def count_bits(op: str, scalars: Scalars, number: Number) -> Number:
    """`popcount` or `clz`. Devices have them for 32 and 64 bits, so a narrower type is padded."""
    if number.type.is_float:
        problem = f"{op}() takes an integer, not {number.type.name}"
        raise mistyped(problem, "convert it with int(), or take its bits with tack.bitcast")
    builder = scalars.builder
    bits = 64 if _has_no_width(number) else number.type.bits
    padded = max(bits, 32)
    word = builder.cast(scalars.convert(number, UNSIGNED[bits]), UNSIGNED[padded])
    count = builder.cast(builder.op(op, word), i32)
    return Number(builder.with_number("sub", count, padded - bits if op == "clz" else 0))


def bitcast(type: ScalarType, scalars: Scalars, number: Number) -> Number:
    builder, type = scalars.builder, scalars.resolved(type)
    if type not in (SIGNED.get(type.bits), UNSIGNED.get(type.bits), FLOAT.get(type.bits)):
        raise mistyped(f"bitcast() cannot give {type.name}", "use an integer type, f32 or f64")
    word, source = SIGNED[type.bits], number.type
    if number.is_weak:
        source = FLOAT.get(type.bits, source)
    elif _has_no_width(number):
        if word.lowest <= (number.known or 0) <= UNSIGNED[type.bits].highest:
            source = word
        else:
            problem = (
                f"bitcast() cannot fit {number.known} into the {type.bits} bits of {type.name}"
            )
            raise mistyped(problem, "use a wider type")
    if source.bits != type.bits:
        raise mistyped(
            f"bitcast() needs types of one width, but {source.name} has {source.bits} bits "
            f"and {type.name} has {type.bits}",
            "cast the value to a type of that width first",
        )
    value = scalars.convert(number, source)
    if source is not type:
        value = builder.op("bitcast", value, type=word) if source.is_float else value
        value = builder.cast(value, word)
        value = builder.op("bitcast", value, type=type) if type.is_float else value
    return Number(builder.cast(value, type))


def _has_no_width(number: Number) -> bool:
    """A Python integer, whose type only follows its size. A local that changes has a real one."""
    return number.is_plain and number.cell is None
