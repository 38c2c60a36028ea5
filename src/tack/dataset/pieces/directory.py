"""Finding the pieces that hold given global ids. Each block keeps the entries of a range of ids."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import offsets_from
from tack.algorithms.moves import take
from tack.communication.columns import joined
from tack.communication.delivery import Message
from tack.communication.indices import run_of
from tack.communication.sorting import shares, stable_order
from tack.dataset.pieces.group import Group
from tack.lang.creation import full
from tack.lang.elements import vec
from tack.lang.func import func
from tack.lang.internal import HostArray, i32, i64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Out

Indices: TypeAlias = dict[int, dict[int, HostArray]]  # By local block, and then by the other one.


class Entries(NamedTuple):
    """Global ids, and where a piece has them. Without `places`, id k is at k."""

    ids: Array
    places: Array | None = None


class Matches(NamedTuple):
    """As a `Plan` takes them: the places in the holders, and in the same order in the askers."""

    sends: Indices
    receives: Indices


class Directory:
    def __init__(self, group: Group, held: Mapping[int, Entries]) -> None:
        self._group = group
        ranges = group.gather(lambda gid, _: _range_of(held[gid].ids)).values()
        ends = [end for each in ranges for end in each] or [0]
        low, span, count = min(ends), max(ends) + 1 - min(ends), group.blocks.count
        self._splitters = np.array([low + k * span // count for k in range(1, count)], np.int64)
        arrived = self._collect(held)
        self._tables = group.world._agree(lambda: {g: _sorted(x) for g, x in arrived.items()})

    def match(self, wanted: Mapping[int, Entries] | None = None) -> Matches:
        """Pairs each wanted id, by default each held one, with every other entry of it."""
        asked = self._tables if wanted is None else self._collect(wanted)

        def answer(gid: int) -> dict[int, Message]:
            pairs, answers = _pairs(self._tables[gid], asked[gid]), dict[int, Message]()
            for role, column in (("sends", 0), ("receives", 2)):
                for block, rows in _grouped(pairs, column):
                    answers.setdefault(block, {})[role] = rows[:, [2 - column, column + 1]].copy()
            return answers

        found: dict[str, Indices] = {"sends": {}, "receives": {}}
        for gid, messages in self._group.deliver(answer).items():
            for role, indices in found.items():
                parts = [message[role] for message in messages.values() if role in message]
                rows = np.concatenate([np.empty((0, 2), np.int64), *parts])
                indices[gid] = {other: own[:, 1] for other, own in _grouped(rows, 0)}
        return Matches(**found)

    def _collect(self, entries: Mapping[int, Entries]) -> dict[int, Message]:
        """Each block's range of everyone's entries, with the block that each came from."""

        def write(gid: int) -> dict[int, Message]:
            if gid not in entries or not entries[gid].ids.size:
                return {}
            ids, places = entries[gid]
            order = stable_order(ids).astype(i64)
            ids = take(ids, order)
            places = order if places is None else take(places.astype(i64), order)
            return {
                to: {"ids": run_of(ids, start, count), "places": run_of(places, start, count)}
                for to, start, count in shares(ids, self._splitters)
            }

        def table(gid: int, messages: dict[int, Message]) -> Message:
            device = self._group.blocks.device(gid)
            parts = [
                {**message, "blocks": full(message["ids"].size, source, i64, device=device)}
                for source, message in messages.items()
            ]
            return {name: joined(parts, name, i64, device) for name in ("ids", "places", "blocks")}

        arrived = self._group.deliver(write)
        return self._group.world._agree(lambda: {g: table(g, x) for g, x in arrived.items()})


def _range_of(ids: Array) -> list[int]:
    return [int(ids.min()), int(ids.max())] if ids.size else []


def _sorted(table: Message) -> Message:
    order = stable_order(table["ids"])
    return {name: take(column, order) for name, column in table.items()}


def _grouped(rows: HostArray, column: int) -> Iterator[tuple[int, HostArray]]:
    """The rows with each value in a column, in their order."""
    rows = rows[np.argsort(rows[:, column], kind="stable")]
    values, starts = np.unique(rows[:, column], return_index=True)
    return zip(values.tolist(), np.split(rows, starts[1:]), strict=False)


def _pairs(held: Message, wanted: Message) -> HostArray:
    """A row for each match: the holder and the place there, then the same for the asker."""
    count, device = wanted["ids"].size, wanted["ids"].device
    entries, questions = ((x["ids"], x["blocks"], x["places"]) for x in (held, wanted))
    counts = new_array(count, i32, device)
    _count_pairs(*entries, *questions, counts)
    starts, total = offsets_from(counts, i64)
    pairs = new_array(total, vec(4, i64), device)
    _list_pairs(*entries, *questions, starts, pairs)
    return pairs.numpy()


@func
def first_not_below(ids: In, id: Id) -> Any:
    low, high = i64(0), i64(ids.size)
    while low < high:
        middle = (low + high) >> 1
        if ids[middle] < id:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _count_pairs(
    ids: In, blocks: In, places: In, wanted: In, askers: In, targets: In, counts: Out
) -> None:
    for k in range(counts.size):
        entry, count = first_not_below(ids, wanted[k]), 0
        while entry < ids.size and ids[entry] == wanted[k]:
            count += (blocks[entry] != askers[k]) | (places[entry] != targets[k])
            entry += 1
        counts[k] = count


@kernel
def _list_pairs(
    ids: In,
    blocks: In,
    places: In,
    wanted: In,
    askers: In,
    targets: In,
    starts: In,
    pairs: Out,
) -> None:
    for k in range(wanted.size):
        if starts[k] < starts[k + 1]:
            entry, row = first_not_below(ids, wanted[k]), starts[k]
            while row < starts[k + 1]:
                if blocks[entry] != askers[k] or places[entry] != targets[k]:
                    pairs[row] = [blocks[entry], places[entry], askers[k], targets[k]]
                    row += 1
                entry += 1
