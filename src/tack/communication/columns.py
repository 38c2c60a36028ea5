"""Named arrays with an element for each of a block's items, as routing and sorting carry."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tack.communication.blocks import Blocks
from tack.communication.delivery import Message
from tack.lang.creation import concat, empty
from tack.lang.elements import DType
from tack.lang.internal import Device
from tack.lang.ndarray import Array

Schema: TypeAlias = dict[str, DType]


def schema_of(blocks: Blocks, gid: int, columns: Any, count: int, item: str) -> Schema | None:
    """The types of a block's columns. A block with no items need not name any, and gives None."""
    arrays = blocks._named_arrays(gid, columns, "the values")
    for name, array in arrays.items():
        if array.shape != (count,):
            raise ValueError(
                f"{name!r} of block {gid} has shape {array.shape}, "
                f"not one element for each of its {count} {item}"
            )
    return {name: array.dtype for name, array in arrays.items()} if arrays or count else None


def common_schema(blocks: Blocks, schemas: Sequence[Schema | None]) -> Schema:
    names = blocks._common([None if each is None else sorted(each) for each in schemas], "names")
    for name in names or ():
        types = [each[name] if each else None for each in schemas]
        blocks._common(types, f"the element type of {name!r}", TypeError)
    return next((each for each in schemas if each), {})


def joined(messages: Iterable[Message], name: str | None, dtype: DType, device: Device) -> Array:
    """One column of several messages, end to end."""
    parts: list[Array] = [message[name] for message in messages]
    if len(parts) == 1:
        return parts[0]
    return concat(parts) if parts else empty(0, dtype, device=device)
