"""A sample sort over blocks."""

import itertools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.sort import argsort, gather
from tack.algorithms.validation import scalar_type_of
from tack.communication.blocks import Blocks
from tack.communication.columns import Schema, common_schema, joined, schema_of
from tack.communication.delivery import Letter, Message
from tack.communication.indices import run_of, upload_indices
from tack.lang.creation import array
from tack.lang.internal import HostArray, ScalarType, i32, i64, u32, u64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Out

_KEYS = None  # Their name in a message, which no user's name can equal.
_FEW_KEYS = 1024  # The host sorts these in less time than a radix sort takes to launch its passes.


class _Summary(NamedTuple):
    key_type: ScalarType
    schema: Schema | None
    size: int
    samples: list[int]


def sort_by_key(
    blocks: Blocks,
    keys: Mapping[int, Array],
    values: Mapping[int, Mapping[str, Array]] | None = None,
    samples: int = 16,
) -> tuple[dict[int, Array], dict[int, dict[str, Array]] | Any]:  # None without `values`.
    """Sort `{gid: keys}` over all blocks, with `{gid: {name: array}}`: block 0 gets the least.

    Keys are i32, u32, i64 or u64. Equal keys keep their order, and end on one block. Each block
    offers `samples` keys from which the ranges are chosen, so more give more even blocks.
    """
    if not isinstance(blocks, Blocks):
        raise TypeError(f"blocks must be a tack.communication.Blocks, not {blocks!r}")
    tables: dict[int, Message] = {}

    def sort_each() -> list[_Summary]:
        if not isinstance(samples, numbers.Integral) or samples < 1:
            raise ValueError(f"samples must be an integer, 1 or more, not {samples!r}")
        columns = {} if values is None else blocks._entries(values, "values")
        summaries = []
        for gid, own in blocks._entries(keys, "keys").items():
            own = blocks._array(gid, own, "keys")
            key_type = scalar_type_of(own, f"the keys of block {gid}", (i32, u32, i64, u64))
            if own.ndim != 1:
                raise ValueError(f"the keys of block {gid} have shape {own.shape}, not one extent")
            schema = schema_of(blocks, gid, columns.get(gid, {}), own.size, "keys")
            tables[gid] = _sorted({_KEYS: own, **columns.get(gid, {})})
            chosen = _samples(tables[gid][_KEYS], int(samples))
            summaries.append(_Summary(key_type, schema, own.size, chosen))
        return summaries

    def write() -> Iterator[Letter]:
        for gid in blocks.local:
            table = tables.pop(gid)
            for to, start, count in shares(table[_KEYS], splitters):
                yield Letter(gid, to, {name: run_of(x, start, count) for name, x in table.items()})

    summaries = list(itertools.chain.from_iterable(blocks.world._gather(sort_each)))
    key_type = blocks._common([x.key_type for x in summaries], "their keys' type", TypeError) or i32
    types: dict[str | None, Any] = {_KEYS: key_type}
    types |= common_schema(blocks, [each.schema for each in summaries]).items()
    splitters = _splitters(summaries, key_type)
    results: dict[int, Message] = {}
    for gid, messages in blocks._deliver(write).items():
        device = blocks.device(gid)
        table = {name: joined(messages.values(), name, t, device) for name, t in types.items()}
        results[gid] = _sorted(table) if len(messages) > 1 else table
    sorted_keys = {gid: table.pop(_KEYS) for gid, table in results.items()}
    return sorted_keys, None if values is None else results


def stable_order(keys: Array) -> Array:
    if keys.size < _FEW_KEYS:
        return upload_indices(keys.numpy().argsort(kind="stable"), keys.device)
    return argsort(keys)


def _sorted(table: Message) -> Message:
    order = stable_order(table[_KEYS])
    return {name: gather(column, order) for name, column in table.items()}


def _samples(keys: Array, wanted: int) -> list[int]:
    """The middle key of each of some equal parts."""
    count = min(wanted, keys.size)
    if not count:
        return []
    middles = (2 * np.arange(count, dtype=np.int64) + 1) * keys.size // (2 * count)
    chosen: list[int] = gather(keys, upload_indices(middles, keys.device)).numpy().tolist()
    return chosen


def _splitters(summaries: list[_Summary], key_type: ScalarType) -> HostArray:
    """The least key of each block but the first. A sample stands for its share of its block."""
    samples = np.array([key for x in summaries for key in x.samples], key_type.numpy_dtype)
    if not samples.size:
        return samples
    weights = np.array([x.size / len(x.samples) for x in summaries for _ in x.samples])
    order = np.argsort(samples, kind="stable")
    passed = np.cumsum(weights[order])
    goals = np.arange(1, len(summaries)) * (passed[-1] / len(summaries))
    splitters: HostArray = samples[order[passed[:-1].searchsorted(goals, "right")]]
    return splitters


def shares(keys: Array, splitters: HostArray) -> Iterator[tuple[int, int, int]]:
    """Each block that gets any of these ascending keys, with where they start and their number."""
    if keys.size <= splitters.size:  # Search for whichever there are fewer of.
        owners = splitters.searchsorted(keys.numpy(), "right")
        blocks, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    else:
        below = new_array(splitters.size, i64, keys.device)
        _count_below(keys, array(splitters, device=keys.device), below)
        cuts = np.concatenate([[0], below.numpy(), [keys.size]])
        blocks = np.flatnonzero(np.diff(cuts))
        starts, counts = cuts[blocks], np.diff(cuts)[blocks]
    return zip(blocks.tolist(), starts.tolist(), counts.tolist(), strict=True)


@kernel
def _count_below(keys: In, splitters: In, counts: Out) -> None:
    for k in range(splitters.size):
        low, high = i64(0), i64(keys.size)
        while low < high:
            middle = (low + high) >> 1
            if keys[middle] < splitters[k]:
                low = middle + 1
            else:
                high = middle
        counts[k] = low
