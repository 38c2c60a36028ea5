"""Taking a value apart into its scalars, and putting it together again."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from tack.frontend.structs import Field, StructType
from tack.frontend.values.kinds import Number, Numeric, Struct, Tensor, Tuple, Value


def shape_of(value: Numeric) -> tuple[int, ...]:
    return value.shape if isinstance(value, Tensor) else ()


def items_of(value: Numeric) -> tuple[Number, ...]:
    return value.items if isinstance(value, Tensor) else (value,)


def shaped(shape: tuple[int, ...], items: Iterator[Number] | list[Number]) -> Numeric:
    return Tensor(shape, tuple(items)) if shape else next(iter(items))


# How numbers are arranged in a value: a shape, a struct's type, or a list for a tuple's items.
Layout: TypeAlias = "tuple[int, ...] | StructType | list[Layout]"


def layout_of(value: Value) -> "Layout | None":
    """None unless the value is made of numbers alone."""
    if isinstance(value, (Number, Tensor)):
        return shape_of(value)
    if isinstance(value, Struct):
        return value.type
    if isinstance(value, Tuple):
        layouts = [layout for item in value.items if (layout := layout_of(item)) is not None]
        return layouts if len(layouts) == len(value.items) else None
    return None


def layout_of_field(field: Field) -> Layout:
    return field.type if isinstance(field.type, StructType) else field.shape


def flatten(value: Value) -> list[Number]:
    if isinstance(value, Struct):
        return [number for item in value.fields.values() for number in flatten(item)]
    if isinstance(value, Tuple):
        return [number for item in value.items for number in flatten(item)]
    assert isinstance(value, (Number, Tensor))
    return list(items_of(value))


def unflatten(layout: Layout, numbers: Iterator[Number]) -> Value:
    if isinstance(layout, StructType):
        fields = layout.fields.items()
        return Struct(layout, {k: unflatten(layout_of_field(f), numbers) for k, f in fields})
    if isinstance(layout, list):
        return Tuple(tuple([unflatten(inner, numbers) for inner in layout]))
    return shaped(layout, [next(numbers) for _ in range(math.prod(layout))])
