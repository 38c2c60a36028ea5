"""Outputs of which each flagged entity makes a number of its own, laid out in order."""

from typing import Any

from tack.algorithms.allocation import backend_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.spans import Spans
from tack.lang.func import device_class, func
from tack.lang.internal import i32, i64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Obj, Out


class Expansion:
    """It first finds the `total`, by which the caller sizes the output, and then writes that.

    `maker` is a device object. Its `count(k)` says how many outputs entity k makes, and its
    `write(k, start, count, out)` stores them from `start` on. Only flagged entities are asked.
    """

    def __init__(self, flags: Array, maker: Any) -> None:
        self._flags, self._maker, device = flags, maker, flags.device
        self._spans: Spans | None = None
        if flags.size and backend_for(device).prefers_workgroups:
            self._spans = Spans(_Counts(flags, maker), device, are_flags=False)
            self.total = self._spans.total
        else:
            self._ids = flagged(flags)
            counts = new_array(self._ids.size, i32, device)
            _count(maker, self._ids, counts)
            self._starts, self.total = offsets_from(counts, i64)

    def write(self, out: Any) -> None:
        if self._spans is not None:
            self._spans.expand(self._flags, self._maker, out)
        else:
            _write(self._maker, self._ids, self._starts, out)


@device_class
class _Counts:
    """The maker's counts and a last 0: `Spans` reads the last many times, so it must be cheap."""

    def __init__(self, flags: Array, maker: Any) -> None:
        self.flags, self.maker, self.size = flags, maker, flags.size + 1

    @func
    def __getitem__(self, k: Id) -> Any:
        is_flagged = (self.flags[min(k, self.flags.size - 1)] != 0) & (k < self.flags.size)
        return self.maker.count(k) if is_flagged else 0


@kernel
def _count(maker: Obj, ids: In, counts: Out) -> None:
    for n in range(len(ids)):
        counts[n] = maker.count(ids[n])


@kernel
def _write(maker: Obj, ids: In, starts: In, out: Obj) -> None:
    for n in range(len(ids)):
        maker.write(ids[n], starts[n], i32(starts[n + 1] - starts[n]), out)
