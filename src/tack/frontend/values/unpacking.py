"""The items that Python would find in a value by iterating over it."""

from collections.abc import Sequence
from dataclasses import replace

from tack.frontend.errors import mistyped
from tack.frontend.values import tensors
from tack.frontend.values.kinds import Number, Tensor, Tuple, Value, as_tensor_if_short
from tack.frontend.values.requiring import describe


def unpacked(value: Value) -> Sequence[Value]:
    """A tuple's items, a vector's components or a matrix's rows."""
    match value := as_tensor_if_short(value):
        case Tensor():
            return tensors.parts_of(value)
        case Tuple():
            return value.items
    raise mistyped(f"cannot unpack {describe(value)}", "unpack a tuple or a vector")


def as_switch(value: Value) -> Value:
    """With its constants marked so that a test of one reads only the side that it chooses."""
    match value:
        case Number() if value.known is not None:
            return replace(value, is_structural=True)
        case Tuple():
            return replace(value, items=tuple(map(as_switch, value.items)))
    return value
