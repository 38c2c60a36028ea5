"""Picking elements out of arrays, and putting them in."""

from typing import Any

from tack.algorithms.operands import index_type_for, new_array
from tack.lang.creation import array
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import Device


def upload_indices(indices: HostArray, device: Device) -> Array:
    return array(indices, index_type_for(int(indices.max(initial=0))), device=device)


def run_of(source: Array, start: int, count: int) -> Array:
    """A copy of `count` consecutive elements."""
    result = new_array(count, source.dtype, source.device)
    _copy_run(source, start, result)
    return result


def mover(reads: HostArray, writes: HostArray, device: Device) -> tuple[Any, tuple[Any, ...]]:
    """A kernel and its last arguments, that do `target[writes] = source[reads]`."""
    return _move, (upload_indices(reads, device), upload_indices(writes, device))


@kernel
def _copy_run(source: Any, start: Any, target: Any) -> None:
    for k in range(target.size):
        target[k] = source[start + k]


@kernel
def _move(source: Any, target: Any, reads: Any, writes: Any) -> None:
    for k in range(reads.size):
        target[writes[k]] = source[reads[k]]
