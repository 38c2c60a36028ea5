"""Where a histogram's bins start, for a device that cannot place values in f64 itself."""

import math

import numpy as np

from tack.ir.types import ScalarType
from tack.runtime.buffers import HostArray

_F32_INFINITY = 0x7F800000


def bin_starts(type: ScalarType, bins: int, low: float, width: float) -> HostArray:
    """For each bin after the first, the least value of `type` that is in it or beyond.

    The bins that no value reaches are left out. A bin's number never falls as the value grows,
    so this bisects the type's values, for all the bins at once.
    """
    scale = 1 / width if width else math.inf

    def reach(ranks: HostArray, numbers: HostArray) -> HostArray:
        with np.errstate(over="ignore", invalid="ignore"):
            return (_ranked(type, ranks).astype(np.float64) - low) * scale >= numbers

    numbers = np.arange(1, bins)
    ranks = np.full(len(numbers), 2**type.bits - 1, np.uint64)
    for bit in reversed(range(type.bits)):
        lower = ranks ^ np.uint64(1 << bit)
        ranks = np.where(reach(lower, numbers), lower, ranks)
    return _ranked(type, ranks[reach(ranks, numbers)])


def _ranked(type: ScalarType, ranks: HostArray) -> HostArray:
    """The values at these places in the order of an integer type or of f32."""
    if type.is_integer:
        return (ranks + np.uint64(type.lowest % 2**64)).astype(type.numpy_dtype)
    from_zero = np.minimum(ranks.astype(np.int64) - _F32_INFINITY, _F32_INFINITY)
    magnitudes = abs(from_zero).astype(np.uint32).view(np.float32)
    return np.where(from_zero < 0, -magnitudes, magnitudes)
