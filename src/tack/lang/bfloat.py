"""Converting to and from bf16 on the host, as NumPy has no such type."""

import numpy as np

from tack.ir.types import bf16
from tack.runtime.buffers import HostArray

_NAN = 0x7FC0


def widened(values: HostArray) -> HostArray:
    """As float32, which holds each of them exactly."""
    bits = values.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def narrowed(values: HostArray) -> HostArray:
    """Rounded once, to nearest even, as a kernel's store rounds."""
    flat = values.reshape(-1)
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = flat.astype(np.float32)
    bits = nearest.view(np.uint32)
    halves = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    if flat.dtype != np.float32:
        # Where the float32 lies halfway, only the number itself tells which way to go. Python
        # compares an integer with a float exactly.
        ties = np.flatnonzero((bits & 0xFFFF == 0x8000) & ~np.isnan(nearest))
        given, found = abs(flat[ties].astype(object)), abs(nearest[ties].astype(object))
        halves[ties] = np.where(given == found, halves[ties], (bits[ties] >> 16) + (given > found))
    halves[np.isnan(nearest)] = _NAN
    return halves.view(bf16.numpy_dtype).reshape(values.shape)
