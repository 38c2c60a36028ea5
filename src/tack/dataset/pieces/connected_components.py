"""Regions that run through several pieces."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.forest import join, roots_of, singletons
from tack.algorithms.moves import look_up, put, take
from tack.communication.delivery import Message
from tack.communication.sorting import stable_order
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.connected_components import connected_components as of_dataset
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.global_ids import identify, ids_of, point_directory
from tack.dataset.pieces.group import Group, keys_for
from tack.dataset.placement import stored
from tack.lang.creation import array, full
from tack.lang.internal import HostArray, atomic_min, i64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut


class _Regions(NamedTuple):
    """The lowest cell of each of a piece's regions, and rows that join one to another piece's."""

    lowest: HostArray
    links: dict[int, HostArray]


def connected_components(data: PartitionedDataSet, fields: Any = None) -> PartitionedDataSet:
    """Given pieces, it gives them the regions of the whole, numbered by lowest global cell id."""
    group = Group(data)
    keys = group.agreed_fields(fields)
    results = group.each(lambda _, piece: of_dataset(piece, keys_for(piece, keys)))
    identify(group, 0)
    shared = point_directory(group).match()

    def regions_at(gid: int, points: HostArray) -> HostArray:
        regions = results[gid].fields["point_region"].values
        return take(regions, array(points, i64, device=regions.device)).numpy().astype(np.int64)

    def write(gid: int) -> dict[int, Message]:
        others = (each for each in shared.sends[gid].items() if each[0] != gid)
        return {other: {"regions": regions_at(gid, points)} for other, points in others}

    def summarize(gid: int, piece: DataSet) -> _Regions:
        links = {}
        for other, message in theirs[gid].items():
            rows = np.stack([regions_at(gid, shared.receives[gid][other]), message["regions"]], 1)
            links[other] = np.unique(rows[(rows >= 0).all(axis=1)], axis=0)
        return _Regions(_lowest_cells(results[gid], ids_of(piece, "cells")), links)

    def renumber(gid: int, piece: DataSet) -> DataSet:
        result, device = results[gid], piece.device
        table = array(np.append(-1, numbers[gid]), i64, device=device)
        for name in ("region", "point_region"):
            look_up(table, -1, result.fields[name].values)
        # A piece can have a point whose cells are all in others.
        regions = result.fields["point_region"].values
        for other, message in theirs[gid].items():
            is_used = message["regions"] >= 0
            found = array(numbers[other][message["regions"][is_used]], regions.dtype, device=device)
            put(found, array(shared.receives[gid][other][is_used], i64, device=device), regions)
        return result

    theirs = group.deliver(write)
    every = group.gather(summarize)
    numbers = group.world._agree(lambda: _numbers(every))
    group.replace(renumber)
    return group.result()


def _lowest_cells(piece: DataSet, ids: Array) -> HostArray:
    regions = stored(piece.fields["region"].values, piece.device)
    if not regions.size:
        return np.empty(0, np.int64)
    # Not every device has atomics of 64 bits, so the least rank is found, and not the least id.
    order = stable_order(ids)
    ranks = full(int(regions.max()) + 1, ids.size, order.dtype, device=piece.device)
    _find_lowest(regions, order, ranks)
    return take(ids, take(order, ranks)).numpy()


def _numbers(every: dict[int, _Regions]) -> dict[int, HostArray]:
    """For each piece, the number in the whole of each of its regions."""
    ends = list(itertools.accumulate((len(x.lowest) for x in every.values()), initial=0))
    starts = dict(zip(every, ends, strict=False))
    lowest = np.concatenate([np.empty(0, np.int64), *(x.lowest for x in every.values())])
    links = [np.empty((0, 2), np.int64)]
    for gid, regions in every.items():
        links += [
            np.add(rows, (starts[gid], starts[other])) for other, rows in regions.links.items()
        ]
    # A set's root is its lowest member, so members are ranked by their lowest cells.
    ranks = np.argsort(np.argsort(lowest, kind="stable"))
    pairs = array(ranks[np.concatenate(links)].ravel(), i64)
    parents = singletons(len(ranks), pairs.device)
    _join_pairs(pairs, parents)
    numbers = np.unique(roots_of(parents).numpy(), return_inverse=True)[1][ranks]
    return dict(zip(every, np.split(numbers, ends[1:-1]), strict=False))


@kernel
def _find_lowest(regions: In, order: In, ranks: InOut) -> None:
    for rank in range(order.size):
        region = regions[order[rank]]
        if region >= 0 and rank < ranks[region]:
            atomic_min(ranks, region, rank)


@kernel
def _join_pairs(pairs: In, parents: InOut) -> None:
    for k in range(pairs.size // 2):
        join(parents, pairs[2 * k], pairs[2 * k + 1])
