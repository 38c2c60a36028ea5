"""Giving one point to all the crossings of an edge, in linear time and without a sort.

A crossing is named by its `ends`: the point above the level, then the one below. A contour names a
crossing that falls on a corner by that corner twice.
"""

from typing import Any

from tack.algorithms.operands import index_type_for, new_array
from tack.algorithms.scan import exclusive_scan
from tack.algorithms.sort import gather
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand
from tack.dataset.compaction import flagged
from tack.dataset.placement import stored
from tack.frontend.intrinsics import atomic_min, local_array_like
from tack.ir.types import i32, i64, u8, u32
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array

_ODD = constant([0x9E3779B1, 0x85EBCA77], u32)  # Any with well-mixed bits would do.
_LEAST_BITS, _MOST_BITS = 8, 30


def first_occurrences(ends: Array, among: Array | None = None) -> Array:
    """For each crossing, the index of the first with the same ends.

    `among` lists the only crossings that can repeat. Each slot of a hash table keeps the lowest
    index that asks for it, so the result does not depend on the order of the threads. Ends that
    lose their slot to others try again with another hash.
    """
    type, device = index_type_for(ends.size), ends.device
    everything = CountingArray(ends.size, dtype=type)
    firsts = new_array(ends.size, type, device) if among is None else stored(everything, device)
    pending: Operand = everything if among is None else among
    attempt = 0
    while pending.size:
        bits = min(max(pending.size.bit_length() - 1 + bool(attempt), _LEAST_BITS), _MOST_BITS)
        slots, has_lost = new_array(1 << bits, type, device), new_array(pending.size, u8, device)
        _claim_slots(ends, pending, attempt, slots, firsts, has_lost)
        lost = flagged(has_lost)
        pending = lost if pending is everything else gather(pending, lost)
        attempt += 1
    return firsts


@func
def _mixed(seed: Any, id: Any) -> Any:
    product = (seed ^ u32(id)) * _ODD[0] + u32(id >> 32)
    product = (product ^ product >> 15) * _ODD[1]
    return product ^ product >> 16


@func
def _slot(ends: Any, attempt: Any, slots: Any) -> Any:
    """The first attempt keeps points with near ids in near slots, which are then in the cache."""
    if attempt:
        number = _mixed(_mixed(u32(attempt), ends.x), ends.y)
    else:
        number = u32(ends.x) * u32(5) + (u32(ends.y - ends.x) * _ODD[0] >> 24)
    return i32(number) & i32(len(slots) - 1)


@kernel
def _claim_slots(
    ends: Any, pending: Any, attempt: Any, slots: Any, firsts: Any, has_lost: Any
) -> None:
    for slot in range(len(slots)):
        slots[slot] = len(ends)
    for turn in range(len(pending)):
        k = pending[turn]
        slot = _slot(ends[k], attempt, slots)
        if k < slots[slot]:  # A stale read can only be too high. This spares most atomics.
            atomic_min(slots, slot, k)
    for turn in range(len(pending)):
        k = pending[turn]
        firsts[k] = slots[_slot(ends[k], attempt, slots)]
        has_lost[turn] = any(ends[firsts[k]] != ends[k])


def weld(ends: Array) -> tuple[Array, Array]:
    """The distinct ends, in the order of their first use, and each crossing's place among them."""
    firsts = first_occurrences(ends)
    ranks = new_array(ends.size, firsts.dtype, ends.device)
    _mark_firsts(firsts, ranks)
    total = exclusive_scan(ranks, ranks, ends.size)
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
