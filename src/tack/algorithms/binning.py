"""Counting values into bins, with as few atomics on the result as the device allows."""

import math
from typing import Any

from tack.algorithms.operands import backend_for
from tack.algorithms.reals import Real, as_real, real_type_of
from tack.arrays.operands import Operand
from tack.frontend.intrinsics import atomic_add, local_array
from tack.ir.types import i32
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device

PRIVATE_BINS = constant(4096)  # The most that are counted apart, and then added to the result.
CHUNK = constant(65536)
_BATCH = constant(256)


def count_in_bins(
    values: Operand, n: int, bins: int, low: float, width: float, device: Device
) -> Array:
    counts, backend = zeros(bins, i32, device=device), backend_for(device)
    binned = _Binned(values, bins, low, width)
    if bins <= PRIVATE_BINS and not backend.supports_workgroups:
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
        position = (as_real(self.values[k]) - self.low.get()) * self.scale.get()
        return min(max(i32(position), 0), self.last)


@kernel
def _count_directly(binned: Any, n: Any, counts: Any) -> None:
    for k in range(n):
        atomic_add(counts, binned[k], 1)


@kernel
def _count_in_chunks(binned: Any, n: Any, counts: Any) -> None:
    for start in range(0, n, CHUNK):
        own = local_array(i32, PRIVATE_BINS)
        bins = local_array(i32, _BATCH)
        for bin in range(counts.size):
            own[bin] = 0
        size = min(n - start, CHUNK)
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
