"""Giving one point to all the crossings of an edge, in linear time and without a sort.

A crossing is named by its `ends`: the point above the level, then the one below. A contour names a
crossing that falls on a corner by that corner twice.
"""

from typing import Any

from tack.algorithms.operands import index_type_for, new_array
from tack.algorithms.scan import exclusive_scan
from tack.dataset.compaction import flagged
from tack.frontend.intrinsics import atomic_min, local_array_like, select
from tack.ir.types import i32, i64, u8, u32
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array

_PENDING = constant(-1)
_ODD = constant([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], u32)  # Any with well-mixed bits would do.
_MOST_BITS = 30


def first_occurrences(ends: Array, corners: int | None = None) -> Array:
    """For each crossing, the index of the first with the same ends.

    `corners` says that only so many crossings can repeat: those that fall on a corner.

    Each slot of a hash table keeps the lowest index that asks for it, so the result does not depend
    on the order of the threads. Ends that lose their slot to others try again with another hash.
    """
    type = index_type_for(ends.size)
    firsts = new_array(ends.size, type, ends.device)
    pending = ends.size if corners is None else corners
    most_bits = min(max((pending // 2).bit_length(), 8), _MOST_BITS)
    slots = new_array(1 << most_bits, type, ends.device)
    attempt = 0
    while pending:
        bits = min(pending.bit_length() + 6, most_bits)
        pending = _claim_slots(ends, corners is not None, attempt, bits, 1 << bits, slots, firsts)
        attempt += 1
    return firsts


@func
def _slot(ends: Any, attempt: Any, bits: Any) -> Any:
    mixed = u32(attempt)
    for k in range(2):
        mixed = (mixed ^ u32(ends[k])) * _ODD[k] + u32(ends[k] >> 32)
        mixed ^= mixed >> 15
    return i32(mixed * _ODD[2] >> (32 - bits))


@kernel
def _claim_slots(
    ends: Any, only_corners: Any, attempt: Any, bits: Any, size: Any, slots: Any, firsts: Any
) -> i64:  # type: ignore[valid-type]
    for slot in range(size):
        slots[slot] = len(ends)
    for k in range(len(ends)):
        if attempt == 0:
            firsts[k] = select(only_corners and ends[k].x != ends[k].y, k, _PENDING)
        if firsts[k] == _PENDING:
            slot = _slot(ends[k], attempt, bits)
            if k < slots[slot]:  # A stale read can only be too high. This spares most atomics.
                atomic_min(slots, slot, k)
    pending = i64(0)
    for k in range(len(ends)):
        if firsts[k] == _PENDING:
            winner = slots[_slot(ends[k], attempt, bits)]
            is_same = all(ends[winner] == ends[k])
            firsts[k] = select(is_same, winner, _PENDING)
            pending += not is_same
    return pending  # type: ignore[no-any-return]


def weld(ends: Array) -> tuple[Array, Array]:
    """The distinct ends, in the order of their first use, and each crossing's place among them."""
    firsts = first_occurrences(ends)
    ranks = new_array(ends.size, firsts.dtype, ends.device)
    _mark_firsts(firsts, ranks)
    total = int(exclusive_scan(ranks, ranks, ends.size) or 0)
    distinct = new_array(total, ends.dtype, ends.device)
    _rank(ends, ranks, firsts, distinct)
    return distinct, firsts


@kernel
def _mark_firsts(firsts: Any, marks: Any) -> None:
    for k in range(len(firsts)):
        marks[k] = firsts[k] == k


@kernel
def _rank(ends: Any, ranks: Any, firsts: Any, distinct: Any) -> None:
    for k in range(len(firsts)):
        first = firsts[k]
        rank = ranks[first]
        firsts[k] = rank
        if first == k:
            distinct[rank] = ends[k]


def weld_and_prune(firsts: Array, connectivity: Array, width: int) -> tuple[Array, Array, Array]:
    """Merge points with their `firsts`, and drop the simplices that collapse.

    The results are the points still in use, the new connectivity and the surviving simplices.
    """
    device, simplices = firsts.device, _Simplices(connectivity, firsts, width)
    survives = new_array(connectivity.size // width, u8, device)
    is_used = new_array(firsts.size, u8, device)
    _mark_survivors(simplices, survives, is_used)
    points, survivors = flagged(is_used), flagged(survives)
    ranks = new_array(firsts.size, firsts.dtype, device)
    pruned = new_array(survivors.size * width, connectivity.dtype, device)
    _prune(simplices, points, survivors, ranks, pruned)
    return points, pruned, survivors


@device_class
class _Simplices:
    width = 3  # An object's own value is compiled in.

    def __init__(self, connectivity: Array, firsts: Array, width: int) -> None:
        self.connectivity, self.firsts, self.width = connectivity, firsts, width

    @func
    def point(self, simplex: Any, j: Any) -> Any:
        return self.firsts[self.connectivity[i64(simplex) * self.width + j]]


@kernel
def _mark_survivors(simplices: Any, survives: Any, is_used: Any) -> None:
    for p in range(len(is_used)):
        is_used[p] = 0
    for s in range(len(survives)):
        ids = local_array_like(simplices.firsts, simplices.width)
        for j in range(simplices.width):
            ids[j] = simplices.point(s, j)
        is_whole = 1
        if simplices.width > 1:
            for j in range(simplices.width):
                is_whole &= ids[j] != ids[(j + 1) % simplices.width]
        survives[s] = is_whole
        if is_whole:
            for j in range(simplices.width):
                is_used[ids[j]] = 1


@kernel
def _prune(simplices: Any, points: Any, survivors: Any, ranks: Any, pruned: Any) -> None:
    for k in range(len(points)):
        ranks[points[k]] = k
    for s in range(len(survivors)):
        for j in range(simplices.width):
            pruned[s * simplices.width + j] = ranks[simplices.point(survivors[s], j)]
