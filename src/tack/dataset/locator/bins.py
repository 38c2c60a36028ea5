"""Searching any mesh through two levels of uniform bins.

Coarse bins cover the mesh. Each is cut into about as many leaves as it holds cells, so a graded
mesh gets small leaves where its cells are small. A leaf lists the cells whose boxes reach into it.
"""

import math
from typing import Any

import numpy as np

from tack.algorithms import exclusive_scan, inclusive_scan
from tack.algorithms.allocation import new_array
from tack.arrays.exact_numbers import Real
from tack.dataset.authoring.launch import cell_views_by_id, launch
from tack.dataset.dataset import DataSet
from tack.dataset.locator.parametric import INTERIOR, NEAR, Inverter
from tack.lang.creation import array, zeros
from tack.lang.elements import vec, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import (
    HostArray,
    atomic_add,
    f32,
    i32,
    i64,
    intrinsics,
    isfinite,
    like,
    ndindex,
    select,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Flag, Id, In, InOut, Int, Obj, Out, Vec

_LEAVES_PER_BIN = 32
_ENTRIES_PER_CELL = 64  # At density 1. Long slanted cells could otherwise fill every leaf.
_MOST_LEAVES = 2**28
_RUNS = 2048


def binned_search(data: DataSet, density: float, levels: int, hidden: Array | None) -> "_Search":
    count, device = data.num_cells, data.device
    if count > i32.highest:
        raise NotImplementedError(f"a locator's bins hold at most 2**31 - 1 cells, not {count}")
    boxes = new_array(2 * count, vec(3, data.dtype), device)
    launch(_bound_cells, data, boxes)
    if hidden is not None:
        _empty_boxes(hidden, boxes)
    runs = min(count, _RUNS)
    summaries = new_array(3 * runs, boxes.dtype, device)
    _summarize(boxes, count, -(-count // runs), summaries)
    lows, highs, sizes = summaries.numpy().astype(np.float64).reshape(-1, 3, 3).swapaxes(0, 1)
    low, mean_size = lows.min(axis=0), sizes.sum(axis=0)
    extent = np.maximum(highs.max(axis=0) - low, 0.0)

    most_entries = min(int(_ENTRIES_PER_CELL * max(density, 1.0) * count), i32.highest)
    density = min(density, _MOST_LEAVES / count)
    while True:
        bins = _Bins(data, boxes, low, extent, mean_size, density, levels)
        # The first count is quick whatever the cells, and bounds the work of the second.
        if all(_entries(bins, count, in_leaves) <= most_entries for in_leaves in (False, True)):
            return _Search(data, bins)
        density /= 4


@kernel
def _bound_cells(cells: Domain, boxes: Out) -> None:
    for c in cells:
        low = cells.corner_position(c, 0)
        high, check = low, low.sum() * 0.0
        for j in range(1, cells.num_points(c)):
            corner = cells.corner_position(c, j)
            low, high = min(low, corner), max(high, corner)
            check += corner.sum() * 0.0
        margin = NEAR * (high - low).norm()
        is_finite = isfinite(check + margin)  # Otherwise the box is empty.
        boxes[2 * i64(cells.entity_id(c))] = select(is_finite, low - margin, math.inf)
        boxes[2 * i64(cells.entity_id(c)) + 1] = select(is_finite, high + margin, -math.inf)


@kernel
def _empty_boxes(flags: In, boxes: Out) -> None:
    for cell in range(flags.size):
        if flags[cell]:
            boxes[2 * i64(cell)], boxes[2 * i64(cell) + 1] = math.inf, -math.inf


@kernel
def _summarize(boxes: In, count: Int, length: Int, summaries: Out) -> None:
    """Each run of cells gives its box, and its part of the mean size."""
    for run in range(len(summaries) // 3):
        low, high = like(boxes[0], math.inf), like(boxes[0], -math.inf)
        total = like(boxes[0], 0)
        for cell in range(run * length, min((run + 1) * length, count)):
            low, high = min(low, boxes[2 * cell]), max(high, boxes[2 * cell + 1])
            total += max(boxes[2 * cell + 1] - boxes[2 * cell], 0.0)
        summaries[3 * run], summaries[3 * run + 1] = low, high
        summaries[3 * run + 2] = total / count


def _shared_out(weights: HostArray, total: float) -> HostArray:
    """Three counts of at least 1, in proportion to the weights, that multiply to about `total`."""
    counts, axes = np.ones(3), list(np.argsort(weights))
    for rank, axis in enumerate(axes):
        if weights[axis] > 0:
            rest = weights[axes[rank:]] / weights[axis]
            counts[axis] = max(round((total / rest.prod()) ** (1 / len(rest))), 1)
            total /= counts[axis]
    return counts


@device_class
class _Bins:
    """Where the bins and leaves are. A position's place is its offset in units of a bin."""

    def __init__(
        self,
        data: DataSet,
        boxes: Any,
        low: HostArray,
        extent: HostArray,
        mean_size: HostArray,
        density: float,
        levels: int,
    ) -> None:
        count, device = data.num_cells, data.device
        # Bins take the proportions of the mean cell, and do not cut an axis that it spans.
        across = extent / np.maximum(mean_size, max(extent.max() / count, np.finfo(float).tiny))
        across[across < 1.5] = 0
        dims = _shared_out(across, density * count / (_LEAVES_PER_BIN if levels == 2 else 1))
        scale = np.divide(dims, extent, out=np.zeros(3), where=across > 0)
        self.boxes, self.dims = boxes, tuple(int(each) for each in dims)
        self.frame = array(np.array([low, scale]), boxes.dtype, device=device)

        total = math.prod(self.dims)
        self.cuts = new_array(total, vec(3, i32), device)
        self.first_leaves = zeros(total + 1, i32, device=device)
        if levels == 2:
            _count_centres(self, count)
        is_cut = across > 0
        aspect = np.where(is_cut, across / dims, 0.0)
        if is_cut.any():
            aspect /= aspect[is_cut].prod() ** (1 / is_cut.sum())
        aspects = array(aspect[None], vec(3, f32), device=device)
        _cut(self.cuts, self.first_leaves, aspects, Real(density, f32), max(int(is_cut.sum()), 1))
        self._leaves = exclusive_scan(self.first_leaves, self.first_leaves, total)

    @func
    def place(self, p: Vec) -> Any:
        return (p - self.frame[0]) * self.frame[1]

    @func
    def bin_of(self, place: Vec) -> Any:
        return min(max(i32(place), 0), vec3(self.dims[0], self.dims[1], self.dims[2]) - 1)

    @func
    def number(self, bin: Vec) -> Any:
        return bin.x + self.dims[0] * (bin.y + self.dims[1] * bin.z)

    @func
    def leaf_of(self, place: Vec, bin: Vec, cuts: Vec) -> Any:
        """It never falls as the place rises, so a box's corners bracket the leaves within it."""
        return min(max(i32((place - like(place, bin)) * like(place, cuts)), 0), cuts - 1)

    @func
    def reach(self, cell: Id) -> Any:
        """The places of a box's corners, its first bin, and the one past its last."""
        low, high = self.boxes[2 * cell], self.boxes[2 * cell + 1]
        start = self.bin_of(self.place(low))
        stop = select(low.x <= high.x, self.bin_of(self.place(high)) + 1, start)
        return self.place(low), self.place(high), start, stop


@kernel
def _count_centres(bins: Obj, count: Int) -> None:
    for cell in range(count):
        centre = 0.5 * (bins.boxes[2 * cell] + bins.boxes[2 * cell + 1])
        atomic_add(bins.first_leaves, bins.number(bins.bin_of(bins.place(centre))), 1)


@kernel
def _cut(cuts: Out, counts: InOut, aspects: In, density: Obj, axes: Int) -> None:
    """Turns each bin's count of cells into a count of leaves, at most four times that wanted."""
    for number in range(len(cuts)):
        wanted = max(density.get() * f32(counts[number]), 1.0)
        side = wanted ** (1.0 / f32(axes))
        along = i32(max(aspects[0] * side, 1.0) + 0.5)
        if f32(along.x) * f32(along.y) * f32(along.z) > 4.0 * wanted:
            along = min(along, i32(side + 0.5))
        cuts[number] = along
        counts[number] = along.x * along.y * along.z


def _entries(bins: _Bins, count: int, in_leaves: bool) -> float:
    # PoCL 3.0 takes minutes to build these nested loops beside the barriers of a reduction.
    counts = new_array(count, i64, bins.boxes.device)
    _count_entries(bins, in_leaves, counts)
    return int(counts.sum())


@kernel
def _count_entries(bins: Obj, in_leaves: Flag, counts: Out) -> None:
    for cell in range(len(counts)):
        low, high, start, stop = bins.reach(cell)
        sides = i64(stop - start)
        entries = sides.x * sides.y * sides.z
        if in_leaves:
            for k, j, i in ndindex((start.z, stop.z), (start.y, stop.y), (start.x, stop.x)):
                bin = i32([i, j, k])
                cuts = bins.cuts[bins.number(bin)]
                sides = i64(bins.leaf_of(high, bin, cuts) - bins.leaf_of(low, bin, cuts) + 1)
                entries += sides.x * sides.y * sides.z - 1
        counts[cell] = entries


@kernel
def _enter(bins: Obj, count: Int, cursors: InOut, entries: Out, change: Int) -> None:
    """Counts each leaf's cells with a change of 1. With -1, lists them back from its end."""
    for cell in range(count):
        low, high, start, stop = bins.reach(cell)
        for k, j, i in ndindex((start.z, stop.z), (start.y, stop.y), (start.x, stop.x)):
            bin = i32([i, j, k])
            cuts, base = bins.cuts[bins.number(bin)], bins.first_leaves[bins.number(bin)]
            first, end = bins.leaf_of(low, bin, cuts), bins.leaf_of(high, bin, cuts) + 1
            for z, y, x in ndindex((first.z, end.z), (first.y, end.y), (first.x, end.x)):
                cursor = atomic_add(cursors, base + x + cuts.x * (y + cuts.y * z), change)
                if change < 0:
                    entries[cursor - 1] = cell


@device_class
class _Search:
    def __init__(self, data: DataSet, bins: _Bins) -> None:
        count, device = data.num_cells, data.device
        self.bins, self.id_type = bins, data.id_dtype
        self.inverter = Inverter(cell_views_by_id(data), data.topology.types)
        self.starts = zeros(bins._leaves + 1, i32, device=device)
        _enter(bins, count, self.starts, new_array(1, i32, device), 1)
        total = inclusive_scan(self.starts, self.starts, self.starts.size)
        self.entries = new_array(total, i32, device)
        _enter(bins, count, self.starts, self.entries, -1)

    @func
    def find(self, p: Vec, hint: Id) -> Any:
        """The cell of p or -1, and its coordinates there. A `hint` of 0 or more is tried first.

        Atomics order a leaf's entries, so the choice among them depends on their ids alone.
        """
        bins = self.bins
        place = bins.place(p)
        bin = bins.bin_of(place)
        cuts = bins.cuts[bins.number(bin)]
        x, y, z = bins.leaf_of(place, bin, cuts)
        leaf = bins.first_leaves[bins.number(bin)] + x + cuts.x * (y + cuts.y * z)
        start = self.starts[leaf]
        best, best_pc, least = i32(-1), like(p, 0), like(p.x, NEAR)
        for k in range(start - (hint >= 0), self.starts[leaf + 1]):
            cell = i32(hint) if k < start else self.entries[k]
            if least == 0.0 and cell >= best:
                continue
            low, high = bins.boxes[2 * i64(cell)], bins.boxes[2 * i64(cell) + 1]
            if intrinsics.all((low <= p) & (p <= high)):
                pc, gap = self.inverter.invert(cell, p)
                if k < start and gap == INTERIOR:
                    return self.id_type(cell), pc
                gap = 0.0 if gap == INTERIOR else gap
                if gap < least or (gap == least and cell < best):
                    best, best_pc, least = cell, pc, gap
        return self.id_type(best), best_pc
