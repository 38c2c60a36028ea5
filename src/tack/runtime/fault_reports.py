"""From the record of a check that failed on a device to the exception that it stands for."""

import itertools
import struct
import weakref
from collections import deque
from collections.abc import Sequence

from tack.ir.faults import Fault, FaultRecord

RECORD_BYTES = 4 * FaultRecord.SIZE
_LAYOUT = struct.Struct("=IIIqq")
_KEPT_AFTER_DROPPING = 16

_dropped: deque[int] = deque()
_numbers = itertools.count(1)
_kernels: dict[int, tuple[str, Sequence[Fault]]] = {}


def register(owner: object, kernel: str, sites: Sequence[Fault]) -> int:
    """A number by which a GPU's record can name this compiled kernel, while `owner` lives."""
    number = next(_numbers)
    _kernels[number] = kernel, sites
    weakref.finalize(owner, _dropped.append, number).atexit = False
    # A kernel may be dropped before its launch is waited for, so the last few are still known.
    while len(_dropped) > _KEPT_AFTER_DROPPING:
        del _kernels[_dropped.popleft()]
    return number


def raise_if_reported(record: bytes, number: int | None = None) -> None:
    """The record of one call has no kernel in it: that call gives the `number`."""
    is_taken, reporter, site, index, extent = _LAYOUT.unpack_from(record)
    if not is_taken:
        return
    consequence = "the access was skipped, and the kernel's outputs are incomplete"
    if number is None:
        number = reporter
        consequence += ", as is all that was computed from them since"
    if number not in _kernels:
        raise IndexError(f"in a kernel that has since been dropped, a check failed: {consequence}")
    kernel, sites = _kernels[number]
    raise sites[site].exception(kernel, index, extent, consequence)
