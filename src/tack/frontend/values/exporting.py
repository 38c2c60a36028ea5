"""Storing a device function's result for a caller in Python, as `result_words` lays down."""

from collections.abc import Iterator

from tack.frontend.errors import unsupported
from tack.frontend.result_words import MOST_WORDS, Tag
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.kinds import Struct, Tensor, Tuple, Value, row_as_vector
from tack.frontend.values.requiring import as_scalar
from tack.ir import nodes as ir
from tack.ir.types import ARRAY_TYPES, f64, i64


def export(scalars: ComplexScalars, result: Value, buffer: ir.Buffer) -> None:
    words = list(_words(scalars, result))
    if len(words) > MOST_WORDS:
        raise unsupported("the result is too large to give to Python", "store it in an array")
    for position, word in enumerate(words):
        value = ir.const(i64, int(word)) if isinstance(word, int) else word
        scalars.builder.store(buffer, ir.const(i64, position), value)


def _words(scalars: ComplexScalars, value: Value) -> Iterator[int | ir.Value]:
    value, builder = row_as_vector(value), scalars.builder
    if value is None:
        yield Tag.NONE
    elif isinstance(value, Struct):
        yield from (Tag.STRUCT, value.type.identity)
        for item in value.fields.values():
            yield from _words(scalars, item)
    elif isinstance(value, (Tuple, Tensor)):
        if isinstance(value, Tuple):
            yield from (Tag.TUPLE, len(value.items))
        else:
            yield from (Tag.TENSOR, len(value.shape), *value.shape)
        for item in value.items:
            yield from _words(scalars, item)
    else:
        number = as_scalar(value, "a result for Python")
        type = scalars.common_type([number]) if number.is_weak else number.type
        yield from (Tag.SCALAR, ARRAY_TYPES.index(type))
        for name in ("real", "imag")[: 1 + type.is_complex]:
            word = scalars.convert(scalars.part(name, number), type.part)
            if type.part.is_float:
                word = builder.op("bitcast", builder.cast(word, f64), type=i64)
            yield builder.cast(word, i64)
