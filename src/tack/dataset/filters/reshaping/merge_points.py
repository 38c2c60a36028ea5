"""Making one point of those at one position."""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.forest import AreRoots, join, roots_of
from tack.algorithms.moves import put, take
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, dtype_of
from tack.arrays.parameters import as_real
from tack.dataset.authoring.carry import Same, Take, derive
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.authoring.ghosts import DUPLICATE, marks_of, with_duplicates, without_bits
from tack.dataset.dataset import DataSet
from tack.dataset.positions import bounding_box
from tack.dataset.topology import relinked
from tack.lang.constant import constant
from tack.lang.creation import array, full, ones, zeros
from tack.lang.func import func
from tack.lang.internal import (
    Device,
    atomic_add,
    atomic_min,
    floor,
    i32,
    i64,
    intrinsics,
    isfinite,
    isnan,
    ndindex,
    to_bits,
    u8,
    u32,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Int, Vec

_MIXER = constant(0x9E3779B1, u32)


def merge_points(data: DataSet, tolerance: float = 0, fields: Any = None) -> DataSet:
    """The same cells, with each group of coincident points replaced by its lowest.

    Two points at most `tolerance` apart are in one group, and so is a chain of such. The points
    keep their order, and a cell keeps its shape even if some of its corners merge.
    """
    survivors = lowest_coincident(positions_of(data), checked_tolerance(tolerance), data.device)
    kept = flagged(AreRoots(survivors))
    new_ids = new_array(data.num_points, data.id_dtype, data.device)
    _renumber(kept, survivors, new_ids)
    topology = relinked(data.topology, take(new_ids, data.topology.connectivity), kept.size)
    result = derive(data, topology, points=Take(kept), cells=Same(), fields=fields)
    if result.ghosts is not None and result.ghosts.points is not None:
        # A point is owned if any of those that it stands for was.
        are_copies = ones(kept.size, u8, device=data.device)
        owned = flagged(without_bits(data, "points", DUPLICATE))
        put(ConstantArray(0, owned.size, u8, data.device), take(new_ids, owned), are_copies)
        result.ghosts.points = with_duplicates(marks_of(result, "points"), are_copies)
    return result


def checked_tolerance(tolerance: Any) -> float:
    if not 0 <= (distance := as_real(tolerance, "tolerance")) < math.inf:
        raise ValueError(f"tolerance must be a distance of 0 or more, not {distance}")
    return distance


def lowest_coincident(positions: Operand, tolerance: float, device: Device) -> Array:
    """For each position, the first of its group."""
    survivors = _lowest_equal(positions, device)
    if tolerance and positions.size:
        reach = float(np.abs(bounding_box(positions, device)).max())
        survivors = _lowest_near(positions, survivors, tolerance, reach)
    return survivors


@func
def _slot(key: Vec, seed: Int, count: Int) -> Any:
    """Where a 3-vector of integers goes in a table."""
    state = u32(seed)
    for k in range(3):
        for half in range(2):
            state = (state ^ u32(i64(key[k]) >> 32 * half)) * _MIXER
            state ^= state >> 15
    return i64(state) * min(i64(count), 0x7FFFFFFF) >> 32


# --- Equal positions ---


def _lowest_equal(positions: Operand, device: Device) -> Array:
    """In each round the lowest open point takes a slot, and settles those equal to it."""
    count = positions.size
    survivors = full(count, -1, id_type_for(count), device=device)
    remaining, round = count, 0
    while remaining:
        slots = full(2 * remaining, count, survivors.dtype, device=device)
        remaining, round = _settle(positions, round, slots, survivors), round + 1
    return survivors


@func
def _slot_of_position(position: Vec, round: Int, count: Int) -> Any:
    x, y, z = intrinsics.select(position == 0, 0.0, position)  # -0.0 has other bits.
    return _slot([to_bits(x), to_bits(y), to_bits(z)], round, count)


@kernel
def _settle(positions: In, round: Int, slots: InOut, survivors: InOut) -> int:
    """The result counts the points still open, as far as it can."""
    for p in range(survivors.size):
        if survivors[p] < 0:
            atomic_min(slots, _slot_of_position(positions[p], round, slots.size), p)
    remaining = i64(0)
    for p in range(survivors.size):
        if survivors[p] < 0:
            position = positions[p]
            winner = slots[_slot_of_position(position, round, slots.size)]
            if intrinsics.any(isnan(position)):
                survivors[p] = p
            elif intrinsics.all(positions[winner] == position):
                survivors[p] = winner
            else:
                remaining += 1
    return int(min(remaining, 0x7FFFFFFF))


# --- Near positions ---


def _lowest_near(positions: Operand, parents: Array, tolerance: float, reach: float) -> Array:
    """`parents` already joins the equal points. `reach` is the greatest coordinate."""
    device, distinct = parents.device, flagged(AreRoots(parents))
    # Boxes are numbered in 64 bits, and their inverse size must be a finite f32.
    size = max(2 * tolerance, reach * 2.0**-50 if math.isfinite(reach) else 0, 1e-37)
    scales = array([min(tolerance, 1e38), 1 / size], dtype_of(positions), device=device)
    counts = zeros(distinct.size, i32, device=device)
    _count_in_boxes(positions, distinct, scales, counts)
    starts, total = offsets_from(counts)
    members = new_array(total, distinct.dtype, device)
    _join_near(positions, distinct, scales, counts, starts, members, parents)
    return roots_of(parents)


@func
def _box(position: Vec, scales: In) -> Any:
    return i64(floor(position * scales[1]))


@kernel
def _count_in_boxes(positions: In, points: In, scales: In, counts: InOut) -> None:
    for k in range(points.size):
        position = positions[points[k]]
        if intrinsics.all(isfinite(position)):
            atomic_add(counts, _slot(_box(position, scales), 0, counts.size), 1)


@kernel
def _join_near(
    positions: In, points: In, scales: In, room: InOut, starts: In, members: InOut, parents: InOut
) -> None:
    for k in range(points.size):
        position = positions[points[k]]
        if intrinsics.all(isfinite(position)):
            slot = _slot(_box(position, scales), 0, room.size)
            members[starts[slot] + atomic_add(room, slot, -1) - 1] = points[k]
    for k in range(members.size):
        p, tolerance = members[k], scales[0]
        position = positions[p]
        low = _box(position - tolerance, scales)
        extent = intrinsics.min(_box(position + tolerance, scales) - low, 8) + 1
        for x, y, z in ndindex(extent.x, extent.y, extent.z):
            slot = _slot([low.x + x, low.y + y, low.z + z], 0, room.size)
            for place in range(starts[slot], starts[slot + 1]):
                other = members[place]
                if other < p and ((positions[other] - position) / tolerance).norm_sqr() <= 1:
                    join(parents, p, other)


@kernel
def _renumber(kept: In, survivors: In, new_ids: InOut) -> None:
    for k in range(kept.size):
        new_ids[kept[k]] = k
    for p in range(new_ids.size):
        if survivors[p] != p:
            new_ids[p] = new_ids[survivors[p]]
