"""The edges of a histogram's bins, and how a kernel compares a value with one exactly."""

from typing import Any

import numpy as np

from tack.arrays.exact_numbers import Real
from tack.lang.creation import array
from tack.lang.func import device_class, func
from tack.lang.internal import Device, HostArray, ScalarType, f64
from tack.lang.roles import Id, Num


def bin_edges(bins: int, low: float, high: float) -> HostArray:
    edges: HostArray = np.arange(bins + 1) * ((high - low) / bins) + low
    edges[-1] = high
    return edges


@device_class
class ComputedEdges:
    """Repeats the arithmetic of `bin_edges`, which spares a call the upload of a table."""

    def __init__(self, bins: int, low: float, high: float) -> None:
        self.low, self.width = Real(low, f64), Real((high - low) / bins, f64)

    @func
    def is_reached(self, number: Id, value: Num) -> Any:
        offset = f64(number) * self.width.get()  # Named, so not fused, as in NumPy.
        return f64(value) >= offset + self.low.get()


@device_class
class StoredEdges:
    """For a device without f64: the least value of the data's type that reaches each edge."""

    def __init__(self, edges: HostArray, type: ScalarType, device: Device) -> None:
        starts = _least_floats(edges) if type.is_float else _least_integers(edges, type)
        self.starts: Any = array(starts, device=device)

    @func
    def is_reached(self, number: Id, value: Num) -> Any:
        return number < self.starts.size and value >= self.starts[number]


def _least_floats(edges: HostArray) -> HostArray:
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(np.float32)
        return np.where(nearest < edges, np.nextafter(nearest, np.float32(np.inf)), nearest)


def _least_integers(edges: HostArray, type: ScalarType) -> HostArray:
    """The edges that no value reaches are left out.

    Many 64-bit integers round to one f64, so this bisects the type's values, for all edges at once.
    """

    def ranked(ranks: HostArray) -> HostArray:
        return (ranks + np.uint64(type.lowest % 2**64)).astype(type.numpy_dtype)

    edges = edges[edges <= float(type.highest)]
    if type.bits < 64:
        least: HostArray = np.ceil(np.maximum(edges, type.lowest)).astype(type.numpy_dtype)
        return least
    ranks = np.full(len(edges), 2**64 - 1, np.uint64)
    for bit in reversed(range(64)):
        lower = ranks ^ np.uint64(1 << bit)
        ranks = np.where(ranked(lower).astype(np.float64) >= edges, lower, ranks)
    return ranked(ranks)
