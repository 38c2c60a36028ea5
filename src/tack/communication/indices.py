"""Picking elements out of arrays, and putting them in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.arrays.operands import flat
from tack.lang import array_kernels
from tack.lang.constant import constant
from tack.lang.creation import array
from tack.lang.elements import vec
from tack.lang.internal import Device, HostArray, elements as in_a_row, ndindex
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array

_STRIP = constant(32)

# Up to this many bytes, threads lose more by passing cache lines around than they gain.
_MOST_FOR_ONE_CORE = 2**20


class Pairing(NamedTuple):
    """The indices of `target[writes] = source[reads]`, as `mover` takes them.

    A grid's faces are mostly rows. Where both sides count up by one, a strip of elements needs one
    pair of indices, and moves with plain vector loads and stores.
    """

    pairs: Array
    strips: int  # How many of the pairs start a strip. They come first.

    @classmethod
    def of(
        cls, elements: HostArray, places: HostArray, device: Device, *, is_packing: bool
    ) -> "Pairing":
        """Between the `elements` of a block's array and their `places` in a buffer."""
        reads, writes = (elements, places) if is_packing else (places, elements)
        pairs = np.stack([reads, writes], axis=1)
        follows = (reads[1:] - reads[:-1] == 1) & (writes[1:] - writes[:-1] == 1)
        bounds = np.flatnonzero(np.concatenate([[True], ~follows, [True]]))
        lengths = bounds[1:] - bounds[:-1]
        steps = np.arange(reads.size) - bounds[:-1].repeat(lengths)
        is_single = steps >= (lengths - lengths % _STRIP).repeat(lengths)
        heads = pairs[~is_single][::_STRIP]
        # In the array's order, a row's end and the next row's start cost one cache line, not two.
        singles = pairs[is_single][elements[is_single].argsort(kind="stable")]
        table = np.concatenate([heads, singles])
        type = vec(2, id_type_for(int(pairs.max()) + _STRIP))
        return cls(array(table, type, device=device), len(heads))

    def mover(self, width: int) -> Callable[..., None]:
        """The kernel for elements of `width` bytes."""
        nbytes = width * (self.pairs.size + self.strips * (_STRIP - 1))
        is_alone = self.pairs.device.type == "cpu" and nbytes <= _MOST_FOR_ONE_CORE
        return _move_on_one_core if is_alone else _move_in_parallel


def upload_indices(indices: HostArray, device: Device) -> Array:
    return array(indices, id_type_for(int(indices.max(initial=0))), device=device)


def run_of(source: Array, start: int, count: int) -> Array:
    """A copy of `count` consecutive elements."""
    result = new_array(count, source.dtype, source.device)
    array_kernels.copy(flat(source), result, count, start, 0)
    return result


def _move(source_array: Any, target_array: Any, pairs: Any, strips: Any) -> None:
    source, target = in_a_row(source_array), in_a_row(target_array)
    for strip, k in ndindex(strips, _STRIP):
        target[pairs[strip][1] + k] = source[pairs[strip][0] + k]
    for k in range(strips, pairs.size):
        target[pairs[k][1]] = source[pairs[k][0]]


# A plan compares each array's size with its largest index, before either of these runs.
_move_in_parallel = kernel(_move, check_bounds=False)
_move_on_one_core = kernel(_move, check_bounds=False, parallel=False)
