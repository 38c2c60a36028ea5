"""Giving one point to all the crossings of an edge, in linear time and without a sort.

A crossing is named by its `ends`: the point above the level, then the one below. A contour names a
crossing that falls on a corner by that corner twice.

The kernels check no index: each is a position that a filter made, and a mesh's point ids are only
hashed and compared.
"""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.forest import AreRoots
from tack.arrays.generated import CountingArray
from tack.dataset.placement import stored
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.internal import (
    Device,
    ScalarType,
    atomic_min,
    i64,
    like,
    local_array_like,
    u8,
    u32,
    u64,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Obj, Out, Vec, compiled_in

_ODD = constant([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], u64)  # Any well-mixed bits would do.


def first_occurrences(ends: Array, among: Array | None = None) -> Array:
    """For each crossing, the index of the first with the same ends.

    `among` lists the only crossings that can repeat.
    """
    type, device = id_type_for(ends.size), ends.device
    if among is None:
        firsts = new_array(ends.size, type, device)
        _match(ends, _Every(ends.size), _table_for(ends.size, type, device), firsts)
    else:
        firsts = stored(CountingArray(ends.size, dtype=type), device)
        _match(ends, among, _table_for(among.size, type, device), firsts)
    return firsts


@device_class
class _Every:
    """The indices below `size`."""

    def __init__(self, size: int) -> None:
        self.size = size

    @func
    def __getitem__(self, k: Id) -> Any:
        return k


def _table_for(count: int, type: ScalarType, device: Device) -> Array:
    """A power of two of slots, of which a fifth stay empty even if no two crossings are equal."""
    return new_array(1 << (count + count // 4).bit_length(), type, device)


@func
def _first_slot(ends: Vec, slots: In) -> Any:
    """Points with near ids get near slots, which are then in the cache."""
    return i64(ends.x) * 5 + (u32(ends.y - ends.x) * u32(_ODD[0] >> 32) >> 24) & len(slots) - 1


@func
def _next_slot(slot: Id, ends: Vec, slots: In) -> Any:
    """Each edge has a stride of its own. That is odd, and so comes to every slot."""
    mixed = (u64(ends.x) * _ODD[0] ^ u64(ends.y)) * _ODD[1]
    return slot + (i64(mixed >> 32) | 1) & len(slots) - 1


@kernel(check_bounds=False)
def _match(ends: In, among: In, slots: InOut, firsts: Out) -> None:
    """A hash table in which a slot keeps the lowest index that comes to it, and the other goes on.

    An index is dropped only on meeting a lower one with the same ends, so a first never is. The
    slots that it has passed hold lower indices, which have other ends. A search therefore finds
    it before any repeat, whatever the order of the threads was.
    """
    for slot in range(len(slots)):
        slots[slot] = len(ends)
    for turn in range(among.size):
        k = like(slots[0], among[turn])
        slot = _first_slot(ends[k], slots)
        while True:
            held = slots[slot]
            if k < held:  # A stale read can only be too high. This spares most atomics.
                held = atomic_min(slots, slot, k)
            if held == len(ends) or all(ends[held] == ends[k]):
                break
            k = max(k, held)
            slot = _next_slot(slot, ends[k], slots)
    for turn in range(among.size):
        k = like(slots[0], among[turn])
        slot = _first_slot(ends[k], slots)
        while any(ends[slots[slot]] != ends[k]):
            slot = _next_slot(slot, ends[k], slots)
        firsts[k] = slots[slot]


def weld(ends: Array) -> tuple[Array, Array]:
    """The distinct ends, in the order of their first use, and each crossing's place among them."""
    firsts = first_occurrences(ends)
    originals = flagged(AreRoots(firsts), firsts.scalar_dtype, ends.device)
    ranks = new_array(ends.size, firsts.dtype, ends.device)
    distinct = new_array(originals.size, ends.dtype, ends.device)
    _rank(ends, originals, ranks, firsts, distinct)
    return distinct, firsts


@kernel(check_bounds=False)
def _rank(ends: In, originals: In, ranks: InOut, firsts: InOut, distinct: Out) -> None:
    for rank in range(len(originals)):
        ranks[originals[rank]] = rank
        distinct[rank] = ends[originals[rank]]
    for k in range(len(firsts)):
        firsts[k] = ranks[firsts[k]]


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
    width = compiled_in(3)

    def __init__(self, connectivity: Array, firsts: Array, width: int) -> None:
        self.connectivity, self.firsts, self.width = connectivity, firsts, width

    @func
    def point(self, simplex: Id, j: Id) -> Any:
        return self.firsts[self.connectivity[i64(simplex) * self.width + j]]


@kernel(check_bounds=False)
def _mark_survivors(simplices: Obj, survives: Out, is_used: Out) -> None:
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


@kernel(check_bounds=False)
def _prune(simplices: Obj, points: In, survivors: In, ranks: InOut, pruned: Out) -> None:
    for k in range(len(points)):
        ranks[points[k]] = k
    for s in range(len(survivors)):
        for j in range(simplices.width):
            pruned[s * simplices.width + j] = ranks[simplices.point(survivors[s], j)]
