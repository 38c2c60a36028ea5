"""Numbering the points and cells of all pieces, with one id for those at one position."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.forest import AreRoots
from tack.algorithms.moves import flags_at, put, take
from tack.arrays.grids import UniformCoordinates
from tack.communication.delivery import Message
from tack.communication.exchange_plan import Plan
from tack.communication.world import World
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.authoring.ghosts import (
    DUPLICATE,
    bits_of,
    has_layer,
    marks_of,
    negated,
    points_of,
    with_bit,
    with_duplicates,
    without_bits,
)
from tack.dataset.dataset import DataSet
from tack.dataset.filters.reshaping.merge_points import checked_tolerance, lowest_coincident
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.boxes import Neighbourhood, box_of_piece, on_device, within
from tack.dataset.pieces.directory import Directory, Entries, Indices, Matches
from tack.dataset.pieces.group import Group
from tack.dataset.pieces.model import frame_of
from tack.dataset.placement import stored
from tack.lang.creation import arange, array, concat, full, ones
from tack.lang.internal import HostArray, i64, u8
from tack.lang.ndarray import Array

# Images with origins of their own round differently, but by far less than this part of a cell.
_OF_A_CELL = 1e-2


def generate_global_ids(
    pds: Any, world: World | None = None, tolerance: float = 0
) -> PartitionedDataSet:
    """The pieces with new `global_ids`, which count from 0, and with their shared points marked.

    Points at most `tolerance` apart get one id, and the first in the lowest piece is the owner. A
    ghost cell gets the id of the cell that it copies.
    """
    group = Group(pds, world)
    tolerance = agreed_tolerance(group, tolerance)
    group.share_origin()
    ids, copies = _number_points(group, tolerance)
    cell_ids = _number_cells(group, tolerance)

    def marked(gid: int, piece: DataSet) -> DataSet:
        is_layered = has_layer(piece) and bits_of(piece, "cells", DUPLICATE) is not None
        result = _with_copies(piece, copies[gid], layer=is_layered or group.blocks.count == 1)
        result.global_ids = GlobalIds(cell_ids[gid], ids[gid])
        return result

    group.replace(marked)
    return group.result()


def agreed_tolerance(group: Group, tolerance: Any) -> float:
    return group.agreed("tolerance", lambda: checked_tolerance(tolerance))


def identify(group: Group, tolerance: float) -> set[str]:
    """Gives the pieces the ids that they lack, and names those that all had: "cells", "points"."""

    def lacks(_: int, piece: DataSet) -> set[str]:
        places = (on for on in ("cells", "points") if piece.topology.count(on))
        return {on for on in places if getattr(piece.global_ids, on, None) is None}

    group.share_origin()
    missing = set[str]().union(*group.gather(lacks).values())
    made = {
        "points": _number_points(group, tolerance)[0] if "points" in missing else {},
        "cells": _number_cells(group, tolerance) if "cells" in missing else {},
    }

    def with_ids(gid: int, piece: DataSet) -> DataSet:
        result, ids = shallow_copy(piece), {}
        for on, new in made.items():
            own = new.get(gid, getattr(piece.global_ids, on, None))
            ids[on] = new_array(0, i64, piece.device) if own is None else stored(own, piece.device)
        result.global_ids = (piece.global_ids or GlobalIds()).like(**ids)
        return result

    group.replace(with_ids)
    return {"cells", "points"} - missing


def ids_of(piece: DataSet, on: str) -> Array:
    ids = getattr(piece.global_ids, on, None)
    return new_array(0, i64, piece.device) if ids is None else stored(ids, piece.device)


def point_directory(group: Group) -> Directory:
    return Directory(group, group.each(lambda _, piece: Entries(ids_of(piece, "points"))))


def ensure_owners(group: Group) -> None:
    """Marks the shared points of pieces that have global ids but no marks for their points."""

    def is_unmarked(_: int, piece: DataSet) -> bool:
        is_marked = piece.ghosts is not None and piece.ghosts.points is not None
        has_ids = piece.global_ids is not None and piece.global_ids.points is not None
        return not piece.num_points or (has_ids and not is_marked)

    if len(answers := group.gather(is_unmarked)) > 1 and all(answers.values()):
        mark_shared_points(group, point_directory(group).match())


def mark_shared_points(group: Group, shared: Matches) -> None:
    """Of the points with one id, all become duplicates but the first in the lowest piece."""

    def marked(gid: int, piece: DataSet) -> DataSet:
        copies = [np.empty(0, np.int64)]
        for holder, places in shared.receives[gid].items():
            if holder <= gid:
                copies.append(places if holder < gid else places[shared.sends[gid][gid] < places])
        return _with_copies(piece, flags_in(piece, "points", np.concatenate(copies)), layer=False)

    group.replace(marked)


def _with_copies(piece: DataSet, flags: Array, *, layer: bool) -> DataSet:
    """The piece, in which the flagged points and no others are duplicates."""
    result = shallow_copy(piece)
    result.ghosts = ghosts = result.ghosts or Ghosts()
    ghosts.points = with_duplicates(marks_of(piece, "points"), flags)
    ghosts._has_layer, ghosts._lost = layer, ghosts._lost - {"points", "cut"}
    return result


def flags_in(piece: DataSet, on: str, places: HostArray) -> Array:
    return flags_at(array(places, i64, device=piece.device), piece.topology.count(on), piece.device)


def _number_points(group: Group, tolerance: float) -> tuple[dict[int, Array], dict[int, Array]]:
    def claims(_: int, piece: DataSet) -> Array:
        """A point that only ghost cells use must not become the owner of the others."""
        borrowed = bits_of(piece, "cells", DUPLICATE)
        if borrowed is None:
            return ones(piece.num_points, u8, device=piece.device)
        used, copies = points_of(piece, negated(borrowed)), bits_of(piece, "points", DUPLICATE)
        return used if copies is None else with_bit(used, negated(copies))

    positions = group.each(lambda _, piece: stored(positions_of(piece), piece.device))
    originals = _originals(group, positions, group.each(claims), tolerance, merges_claims=True)
    return _number(group, "points", originals)


def _number_cells(group: Group, tolerance: float) -> dict[int, Array]:
    originals: Indices = {gid: {} for gid in group.pieces}
    if any(group.gather(lambda _, piece: bits_of(piece, "cells", DUPLICATE) is not None).values()):
        centres = group.each(lambda _, piece: stored(cell_centers(piece).values, piece.device))
        claims = group.each(lambda _, piece: without_bits(piece, "cells", DUPLICATE))
        originals = _originals(group, centres, claims, tolerance, merges_claims=False)
    return _number(group, "cells", originals)[0]


def _originals(
    group: Group,
    positions: Mapping[int, Array],
    claims: Mapping[int, Array],
    tolerance: float,
    *,
    merges_claims: bool,
) -> Indices:
    """For each piece and source, rows of a copy and its original: the first with a claim there."""
    group.check_alike(group.gather(lambda _, piece: frame_of(piece)))
    notes = group.gather(lambda _, piece: (box_of_piece(piece), _least_tolerance(piece, tolerance)))
    near = Neighbourhood({gid: box for gid, (box, _) in notes.items()})
    reach = min((notes[gid][1] for gid in near.boxes), default=0.0)

    def offer(gid: int) -> dict[int, Message]:
        if gid not in group.pieces:
            return {}
        places = flagged(claims[gid], i64)
        claimed, offers = take(positions[gid], places), {}
        for other, box in near.around(gid, 2 * reach).items():
            chosen = flagged(within(claimed, on_device(box, group.pieces[gid])), i64)
            offers[other] = {"positions": take(claimed, chosen), "places": take(places, chosen)}
        return {**offers, gid: {"positions": claimed, "places": places}}

    def find(gid: int, piece: DataSet) -> dict[int, Any]:
        rest = flagged(negated(claims[gid]), i64)
        own = {"positions": take(positions[gid], rest), "places": rest}
        sources, parts = [*offered[gid], gid], [*offered[gid].values(), own]
        everything, places = (concat([part[name] for part in parts]) for name in own)
        firsts = lowest_coincident(everything, reach, piece.device)
        copies = flagged(negated(AreRoots(firsts)), i64)
        pair = copies, take(firsts, copies)
        ends = np.cumsum([part["places"].size for part in parts])
        part, origin = (ends.searchsorted(each.numpy(), "right") for each in pair)
        rows = np.stack([take(places, each).numpy() for each in pair], axis=1)
        is_ours = np.take(sources, part) == gid if merges_claims else part == len(parts) - 1
        rows, origins = rows[is_ours], np.take(sources, origin[is_ours])
        return {source: rows[origins == source] for source in np.unique(origins).tolist()}

    offered = group.deliver(offer)
    return group.each(find)


def _least_tolerance(piece: DataSet, tolerance: float) -> float:
    points, least = piece.geometry.values, 0.0
    if isinstance(points, UniformCoordinates):
        steps = np.abs(points.frame.numpy()[1])[np.array(points.dims) > 1]
        least = _OF_A_CELL * float(steps.min()) if steps.size else 0.0
    return max(tolerance, least)


def _number(group: Group, on: str, originals: Indices) -> tuple[dict[int, Array], dict[int, Array]]:
    """Each piece's ids, and flags for its copies."""
    receives = {g: {s: rows[:, 0] for s, rows in each.items()} for g, each in originals.items()}
    asked = group.deliver(
        lambda gid: {s: {"places": rows[:, 1].copy()} for s, rows in originals.get(gid, {}).items()}
    )
    sends = {gid: {to: x["places"] for to, x in asked[gid].items()} for gid in group.pieces}

    def flag(gid: int, piece: DataSet) -> Array:
        places = np.concatenate([np.empty(0, np.int64), *receives[gid].values()])
        return flags_in(piece, on, places)

    copies = group.each(flag)
    owned = group.each(lambda gid, _: flagged(negated(copies[gid]), i64))
    counts = group.gather(lambda gid, _: owned[gid].size)
    starts = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))

    def number(gid: int, piece: DataSet) -> Array:
        ids, start = full(copies[gid].size, -1, i64, device=piece.device), starts[gid]
        put(arange(start, start + counts[gid], dtype=i64, device=piece.device), owned[gid], ids)
        return ids

    ids, plan = group.each(number), Plan(group.blocks, sends, receives)
    # With a tolerance, an original can itself be a copy of a point that is further away.
    while any(group.gather(lambda gid, _: bool(ids[gid].size and ids[gid].min() < 0)).values()):
        plan.run(ids)
    return ids, copies
