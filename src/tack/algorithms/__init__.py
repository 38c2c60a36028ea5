"""Parallel primitives. They run, and allocate their results, on the device of their inputs."""

from tack.algorithms.copy import copy, fill_value
from tack.algorithms.scan import exclusive_scan, inclusive_scan
from tack.algorithms.segments import segment_broadcast, segment_ids, segment_reduce, segment_scan
from tack.algorithms.sort import argsort, gather, reduce_by_key, scatter, sort_by_key, unique
from tack.algorithms.stats import absmax, count_nonzero, dot, histogram, norm, std, var
from tack.surface import showing

__all__ = [
    "absmax",
    "argsort",
    "copy",
    "count_nonzero",
    "dot",
    "exclusive_scan",
    "fill_value",
    "gather",
    "histogram",
    "inclusive_scan",
    "norm",
    "reduce_by_key",
    "scatter",
    "segment_broadcast",
    "segment_ids",
    "segment_reduce",
    "segment_scan",
    "sort_by_key",
    "std",
    "unique",
    "var",
]
__dir__ = showing(__all__)
