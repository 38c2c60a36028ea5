"""Counting values into bins, with as few atomics on the result as the device allows."""

import math
from typing import Any

from tack.algorithms.bin_starts import bin_starts
from tack.algorithms.operands import backend_for
from tack.algorithms.prefix_sums import LANES, TILE
from tack.algorithms.reals import Real, real_type_of, to_real
from tack.arrays import Cast
from tack.arrays.operands import Operand, dtype_of
from tack.frontend.intrinsics import atomic_add, barrier, local_array, shared, thread_id
from tack.frontend.library.primitives import shared_add
from tack.ir.types import f64, i32, i64
from tack.lang.constant import constant
from tack.lang.creation import array, zeros
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import Device

_PRIVATE_BINS = constant(4096)  # The most that are counted apart, and then added to the result.
_CHUNK = constant(65536)
_MOST_GROUPS = 2048
_IN_FLIGHT = constant(8)  # Loads that a lane starts before it counts any.
_BATCH = constant(256)


def count_in_bins(
    values: Operand, n: int, bins: int, low: float, width: float, device: Device, *, in_f64: bool
) -> Array:
    counts, backend = zeros(bins, i32, device=device), backend_for(device)
    binned: _Binned | _Searched
    if in_f64 and not backend.supports_f64:
        binned = _Searched(values, bin_starts(dtype_of(values), bins, low, width), device)
    else:
        binned = _Binned(Cast(values, f64) if in_f64 else values, bins, low, width)
    if bins <= _PRIVATE_BINS and backend.supports_shared_atomics:
        _count_in_workgroups(binned, n, min(-(-n // TILE), _MOST_GROUPS), counts)
    elif bins <= _PRIVATE_BINS and not backend.supports_workgroups:
        _count_in_chunks(binned, n, counts)
    else:
        _count_directly(binned, n, counts)
    return counts


@device_class
class _Binned:
    """The number of each value's bin."""

    def __init__(self, values: Operand, bins: int, low: float, width: float) -> None:
        type = real_type_of(values)
        self.values, self.last = values, bins - 1
        self.low, self.scale = Real(low, type), Real(1 / width if width else math.inf, type)

    @func
    def __getitem__(self, k: Any) -> Any:
        position = (to_real(self.values[k]) - self.low.get()) * self.scale.get()
        return min(max(i32(position), 0), self.last)


@device_class
class _Searched:
    """The same numbers by comparison alone: how many of the later bins start by each value."""

    def __init__(self, values: Operand, starts: HostArray, device: Device) -> None:
        self.values = values
        self.starts: Any = array(starts, device=device)

    @func
    def __getitem__(self, k: Any) -> Any:
        value, first, last = self.values[k], 0, i32(self.starts.size)
        while first < last:
            middle = first + (last - first) // 2
            if self.starts[middle] <= value:
                first = middle + 1
            else:
                last = middle
        return first


@kernel
def _count_directly(binned: Any, n: Any, counts: Any) -> None:
    for k in range(n):
        atomic_add(counts, binned[k], 1)


@kernel
def _count_in_chunks(binned: Any, n: Any, counts: Any) -> None:
    for start in range(0, n, _CHUNK):
        own = local_array(i32, _PRIVATE_BINS)
        bins = local_array(i32, _BATCH)
        for bin in range(counts.size):
            own[bin] = 0
        size = min(n - start, _CHUNK)
        # Finding a batch of bins apart from counting them lets the compiler vectorize that half.
        for batch in range(size // _BATCH):
            for k in range(_BATCH):
                bins[k] = binned[start + batch * _BATCH + k]
            for k in range(_BATCH):
                own[bins[k]] += 1
        for k in range(size // _BATCH * _BATCH, size):
            own[binned[start + k]] += 1
        for bin in range(counts.size):
            if own[bin]:
                atomic_add(counts, bin, own[bin])


@kernel
def _count_in_workgroups(binned: Any, n: Any, groups: Any, counts: Any) -> None:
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
                bins[k] = binned[first + min(i32(k) * LANES, left - 1)]
            for k in range(_IN_FLIGHT):
                if i32(k) * LANES < left:
                    shared_add(own, bins[k], 1)
        barrier()
        for bin in range(lane, counts.size, LANES):
            if own[bin]:
                atomic_add(counts, bin, own[bin])
