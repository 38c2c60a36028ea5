"""Compaction on a GPU, in two launches and one read-back at any size.

The items are cut into a bounded number of spans, each with a workgroup. The first launch totals
each span. That leaves so few numbers that the host adds them up to size the output, and that in the
second launch each workgroup adds up those before its own. So none waits for another.

The unchecked indices are clamped, or are ranks among items that have been counted.
"""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.prefix_sums import LANES, workgroup_sums
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import (
    Device,
    barrier,
    i32,
    i64,
    local_array,
    select,
    shared,
    thread_id,
    unchecked,
    uniform,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, Int, Obj, Out

_RUN = constant(8)  # The items of a lane, in each step of its workgroup along the span.
_STEP = constant(LANES * _RUN)
_MOST_SPANS = 1024  # As many workgroups as a large GPU runs at once.


class Spans:
    """One or more counts, and their `total`. If they `are_flags`, any but zero counts as one."""

    def __init__(self, counts: Any, device: Device, *, are_flags: bool) -> None:
        steps = -(-counts.size // _STEP)
        self._counts, self._steps = counts, -(-steps // _MOST_SPANS)
        spans = -(-steps // self._steps)
        self._totals = new_array(spans, i64, device)
        _total_spans(counts, are_flags, self._steps, self._totals)
        self.total = int(self._totals._read(0, spans).sum())

    def list_flagged(self, ids: Array) -> None:
        _list_flagged(self._counts, self._steps, self._totals, ids)

    def write_offsets(self, offsets: Array) -> None:
        _write_offsets(self._counts, self._steps, self._totals, offsets)

    def expand(self, flags: Array, maker: Any, out: Any) -> None:
        """The counts must be those of `maker`, as `Expansion` describes it, or 0 if not flagged."""
        _expand(flags, maker, self._steps, self._totals, out)


@func
def _item(counts: In, k: Id) -> Any:
    """Zero past the end. The load is under no branch, so that those of a run overlap."""
    return select(k < counts.size, unchecked(counts)[min(k, counts.size - 1)], 0)


@func
def _start_of(span: Id, totals: In) -> Any:
    share = i64(0)
    for earlier in range(thread_id(), i32(span), LANES):
        share += totals[earlier]
    _, start = workgroup_sums(share, totals)
    return start


@kernel
def _total_spans(counts: In, are_flags: Flag, steps: Int, totals: Out) -> None:
    for i in range(LANES * len(totals)):
        span, lane, share = i // LANES, thread_id(), i64(0)
        for step in range(steps):
            for j in range(_RUN):
                count = _item(counts, (span * steps + step) * _STEP + j * LANES + lane)
                share += select(are_flags, i64(count != 0), i64(count))
        _, total = workgroup_sums(share, totals)
        if lane == 0:
            totals[span] = total


@func
def _find_flagged(flags: In, first: Id, places: Out) -> Any:
    """List the flagged items of one step in a shared array, from which all lanes can take turns."""
    run, bits, count = thread_id() * _RUN, 0, 0
    for j in range(_RUN):
        is_flagged = i32(_item(flags, first + run + j) != 0)
        bits, count = bits | is_flagged << i32(j), count + is_flagged
    rank, found = workgroup_sums(count, places)
    for j in range(_RUN):
        if bits >> i32(j) & 1:
            unchecked(places)[rank] = run + i32(j)
            rank += 1
    barrier()
    return uniform(found)


@kernel
def _list_flagged(flags: In, steps: Int, totals: In, ids: Out) -> None:
    for i in range(LANES * len(totals)):
        places = shared(i32, _STEP)
        span = i // LANES
        start = _start_of(span, totals)
        for step in range(steps):
            first = (span * steps + step) * _STEP
            found = _find_flagged(flags, first, places)
            for n in range(thread_id(), found, LANES):
                unchecked(ids)[start + n] = first + unchecked(places)[n]
            start += found


@kernel
def _expand(flags: In, maker: Obj, steps: Int, totals: In, out: Obj) -> None:
    for i in range(LANES * len(totals)):
        places = shared(i32, _STEP)
        span = i // LANES
        start = _start_of(span, totals)
        for step in range(steps):
            first = (span * steps + step) * _STEP
            found = _find_flagged(flags, first, places)
            for turn in range(0, found, LANES):
                n, k, count = turn + thread_id(), first, 0
                if n < found:
                    k += unchecked(places)[n]
                    count = i32(maker.count(k))
                before, total = workgroup_sums(i64(count), totals)
                if n < found:
                    maker.write(k, start + before, count, out)
                start += total


@kernel
def _write_offsets(counts: In, steps: Int, totals: In, offsets: Out) -> None:
    for i in range(LANES * len(totals)):
        span, lane = i // LANES, thread_id()
        start = _start_of(span, totals)
        if i == 0:
            offsets[0] = 0
        for step in range(steps):
            first = (span * steps + step) * _STEP + lane * _RUN
            ends = local_array(i64, _RUN)
            running = i64(0)
            for j in range(_RUN):
                running += i64(_item(counts, first + j))
                ends[j] = running
            before, total = workgroup_sums(running, totals)
            for j in range(_RUN):
                if first + j < counts.size:
                    offsets[first + j + 1] = start + before + ends[j]
            start += total
