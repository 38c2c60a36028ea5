"""A collection as one mesh, for the algorithms that pass from one block into another."""

import inspect
from collections.abc import Callable
from typing import Any

from tack.dataset.collection import Collection, leaves_of, present_keys, with_leaves
from tack.dataset.dataset import DataSet
from tack.dataset.joining.appending import appended


def whole(blocks: Collection, fields: Any = None) -> DataSet:
    """The blocks of the highest dimension among those that have any of these fields.

    The others are usually patches on the boundary of those, and would hide their values.
    """
    parts = blocks.datasets()
    if fields is not None:
        keys = present_keys(parts, fields)
        parts = [part for part, own in zip(parts, keys, strict=True) if own] or parts
    top = max((part.topology.dimension for part in parts), default=0)
    parts = [part.to_device(parts[0].device) for part in parts if part.topology.dimension == top]
    if len(parts) == 1 and blocks.time in (None, parts[0].time):
        return parts[0]  # It keeps its locator.
    result, _ = appended(parts)
    result.time = result.time if blocks.time is None else blocks.time
    return result


def across_blocks(local: Callable[..., Any], data: Collection, *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(local).bind(data, *args, **kwargs)
    given = bound.arguments
    if given.get("locator") is not None:
        raise ValueError("a locator serves one dataset: pass the collection's merged() with it")
    given["data"] = whole(data, given.get("field", given.get("fields")))
    if not isinstance(where := given.get("where"), Collection):
        return local(*bound.args, **bound.kwargs)
    results = {}
    for path, leaf in leaves_of(where):
        given["where"] = leaf
        results[path] = local(*bound.args, **bound.kwargs)
    return with_leaves(where, results)
