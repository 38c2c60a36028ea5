"""Counting values into bins, with as few atomics on the result as the device allows.

The unchecked indices are below `n`, which the caller has checked, or are bins, which are clamped.
"""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import backend_for, id_type_for
from tack.algorithms.bin_edges import ComputedEdges, StoredEdges, bin_edges
from tack.algorithms.prefix_sums import LANES, TILE
from tack.arrays.exact_numbers import Real
from tack.arrays.operands import Operand, dtype_of
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.func import device_class, func
from tack.lang.internal import (
    Device,
    HostArray,
    ScalarType,
    atomic_add,
    barrier,
    f32,
    f64,
    i32,
    i64,
    is_double,
    like,
    local_array,
    select,
    shared,
    shared_add,
    thread_id,
    to_bits,
    unchecked,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, InOut, Int, Obj

_PRIVATE_BINS = constant(4096)  # The most bins that a chunk or a workgroup counts in its own copy.
_CHUNK = constant(65536)
_MOST_GROUPS = 2048
_IN_FLIGHT = constant(8)  # Loads that a lane starts before it counts any.
_BATCH = constant(128)
_F32_ROUNDER, _F64_ROUNDER = constant(1.5 * 2**23, f32), constant(1.5 * 2**52, f64)
_MOST_F32_SLACK = 1 / 64  # With more `_slack`, so many estimates need checking that f64 wins.


def count_in_bins(
    values: Operand, n: int, bins: int, low: float, high: float, device: Device
) -> tuple[Array, HostArray]:
    """The counts, and the edges with which they agree."""
    counts, backend = zeros(bins, id_type_for(n), device=device), backend_for(device)
    type, estimate_type = dtype_of(values), f32
    edges: ComputedEdges | StoredEdges
    if backend.supports_f64:
        edges = ComputedEdges(bins, low, high)
        if type is f64 or _slack(f32, bins, low, high) > _MOST_F32_SLACK:
            estimate_type = f64
    else:
        edges = StoredEdges(bin_edges(bins, low, high), type, device)
    binned = _Binned(values, bins, low, high, estimate_type, edges)
    if bins <= _PRIVATE_BINS and backend.prefers_workgroups and backend.supports_shared_atomics:
        _count_in_workgroups(binned, n, min(-(-n // TILE), _MOST_GROUPS), counts)
    elif bins <= _PRIVATE_BINS and not backend.target.is_gpu:
        _count_in_chunks(binned, n, counts)
    else:
        _count_directly(binned, n, counts)
    return counts, bin_edges(bins, low, high)


def _slack(type: ScalarType, bins: int, low: float, high: float) -> float:
    """A bound, in bins, on what rounding in `type` and in the edges does to a value's position."""
    limits, width, reach = np.finfo(type.numpy_dtype), (high - low) / bins, max(-low, high)
    tiny = float(limits.tiny)
    if width < tiny or reach > 1 / (2 * tiny):  # A step of the estimate would leave the type.
        return math.inf
    # At most four roundings, of half an epsilon, are at the size of the ends, and six of the range.
    return float(limits.eps) * (2 * reach / width + 3 * bins) + 2 * tiny / width


@device_class
class _Binned:
    """The number of each value's bin.

    A multiplication estimates it. Only near an edge, where rounding could matter, is the value
    compared with the edge itself.
    """

    def __init__(
        self, values: Operand, bins: int, low: float, high: float, type: ScalarType, edges: Any
    ) -> None:
        width, slack = (high - low) / bins, _slack(type, bins, low, high)
        if dtype_of(values).is_integer and low.is_integer() and width.is_integer() and slack < 0.5:
            low -= 0.5  # Whole edges hold the same integers as these, which no integer is near.
        self.values, self.edges, self.last = values, edges, bins - 1
        self.slack, self.middle = Real(slack, type), Real(low + width / 2, type)
        self.scale = Real(1 / width if slack < math.inf else 0, type)

    @func
    def position(self, k: Id) -> Any:
        """In bins, from the first one's middle to the last one's at most. A NaN gives 0."""
        middle = self.middle.get()
        position = (like(middle, unchecked(self.values)[k]) - middle) * self.scale.get()
        return min(select(position > 0, position, like(middle, 0)), like(middle, self.last))

    @func
    def estimate(self, k: Id) -> Any:
        """The bin, or -1 if it is in doubt."""
        position = self.position(k)
        # Adding this rounds to a whole number and leaves it in the low bits, at a fraction of the
        # cost of a conversion. With more bins than those bits can count, all are in doubt.
        rounder = _F64_ROUNDER if is_double(position) else _F32_ROUNDER
        rounded = position + rounder
        number = i32(to_bits(rounded) - to_bits(rounder))
        is_sure = abs(position - (rounded - rounder)) < 0.5 - self.slack.get()
        return select(is_sure, number, -1)

    @func
    def settled(self, k: Id, estimate: Id) -> Any:
        if estimate >= 0:
            return estimate
        position, slack = self.position(k) + 0.5, self.slack.get()
        first = min(max(i32(position - slack), 0), self.last)
        last = min(i32(position + slack), self.last)
        while first < last:
            middle = last - (last - first) // 2
            if self.edges.is_reached(middle, unchecked(self.values)[k]):
                first = middle
            else:
                last = middle - 1
        return first

    @func
    def __getitem__(self, k: Id) -> Any:
        return self.settled(k, self.estimate(k))


@kernel
def _count_directly(binned: Obj, n: Int, counts: InOut) -> None:
    for k in range(n):
        atomic_add(counts, binned[k], 1)


@kernel
def _count_in_chunks(binned: Obj, n: Int, counts: InOut) -> None:
    for start in range(0, n, _CHUNK):
        own = local_array(i32, _PRIVATE_BINS)
        bins = local_array(i32, _BATCH)
        for bin in range(counts.size):
            own[bin] = 0
        size = min(n - start, _CHUNK)
        # Finding a batch of bins apart from counting them lets the compiler vectorize that half.
        for batch in range(size // _BATCH):
            first, lowest = start + batch * _BATCH, i32(0)
            for k in range(_BATCH):
                estimate = binned.estimate(first + k)
                bins[k], lowest = estimate, min(lowest, estimate)
            if lowest < 0:
                for k in range(_BATCH):
                    bins[k] = binned.settled(first + k, bins[k])
            for k in range(_BATCH):
                unchecked(own)[bins[k]] += 1
        for k in range(size // _BATCH * _BATCH, size):
            unchecked(own)[binned[start + k]] += 1
        for bin in range(counts.size):
            if own[bin]:
                atomic_add(counts, bin, own[bin])


@kernel
def _count_in_workgroups(binned: Obj, n: Int, groups: Int, counts: InOut) -> None:
    for i in range(LANES * i64(groups)):
        own = shared(i32, _PRIVATE_BINS)
        bins = local_array(i32, _IN_FLIGHT)
        lane, batch = thread_id(), LANES * _IN_FLIGHT
        for bin in range(lane, counts.size, LANES):
            own[bin] = 0
        barrier()
        for first in range(i // LANES * batch + lane, n, groups * batch):
            left = i32(min(n - first, batch))
            for k in range(_IN_FLIGHT):
                bins[k] = binned.estimate(first + min(i32(k) * LANES, left - 1))
            for k in range(_IN_FLIGHT):
                if i32(k) * LANES < left:
                    shared_add(unchecked(own), binned.settled(first + i32(k) * LANES, bins[k]), 1)
        barrier()
        for bin in range(lane, counts.size, LANES):
            if own[bin]:
                atomic_add(counts, bin, own[bin])
