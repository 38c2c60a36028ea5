"""An exchange of chosen elements that is worked out once and run many times."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from tack.communication import headers
from tack.communication.blocks import Blocks
from tack.communication.failures import Failure
from tack.communication.headers import Signature
from tack.communication.neighbours import Neighbour, Neighbours
from tack.communication.packing import Buffers
from tack.communication.schedule import Schedule
from tack.communication.wire import DATA_TAG
from tack.lang.ndarray import Array

_REMEMBERED = 8


class Plan:
    """Which elements each block sends to which, and where they land, for `run` to repeat.

    `sends` is `{gid: {destination: indices}}` and `receives` is `{gid: {source: indices}}`, for
    this rank's blocks. Indices count elements in C order. A block may send to itself. Where one
    element is received twice, the last index from the highest source wins.
    """

    def __init__(
        self,
        blocks: Blocks,
        sends: Mapping[int, Mapping[int, Any]],
        receives: Mapping[int, Mapping[int, Any]],
    ) -> None:
        if not isinstance(blocks, Blocks):
            raise TypeError(f"blocks must be a tack.communication.Blocks, not {blocks!r}")
        self._blocks, self._comm = blocks, blocks.world._comm
        self._schedule = Schedule(blocks, sends, receives)
        self._accepted: list[tuple[list[Any] | None, Buffers]] = []
        self._roster = blocks.world._roster
        self._partners = self._roster.partners  # Those that the accepted buffers talk to.

    def run(self, values: Mapping[int, Any]) -> None:
        """Copy each sent element into its place. All are read before any is written.

        `values` is `{gid: array}` or `{gid: {name: array}}`, for the local blocks that take part.
        Only neighbours talk, so only they raise with a rank whose arguments are wrong, or
        that runs another plan.
        """
        try:
            buffers = self._buffers_for(values)
            buffers.pack(values)
        except Exception as error:
            self._fail(error, self._confess(error, DATA_TAG))
        buffers.neighbours.send(DATA_TAG)
        self._finish(buffers, values)

    @contextmanager
    def running(self, values: Mapping[int, Any]) -> Iterator[None]:
        """As `run`, but the elements travel while the body of a `with` statement does other work.

        They are read on entry, and written on exit unless the body raises. Wrong arguments too
        raise on exit, so that the neighbours do not part ways before a collective in the body.
        """
        with self._blocks.world._own_tag() as tag:
            try:
                buffers = self._buffers_for(values)
                buffers.pack(values)
            except Exception as error:
                told = self._confess(error, tag)
                yield from self._meanwhile(told, owner=told)
                self._fail(error, told)
            # The body may put other arrays in the caller's dicts.
            targets = {gid: dict(x) if isinstance(x, Mapping) else x for gid, x in values.items()}
            buffers.is_busy = True
            buffers.neighbours.send(tag)
            yield from self._meanwhile(buffers.neighbours, owner=buffers)
            buffers.is_busy = False
            self._finish(buffers, targets)

    def _meanwhile(self, neighbours: Neighbours, owner: object) -> Iterator[None]:
        """Yield to the body. `owner` has the memory that is being sent."""
        neighbours.poll()
        try:
            yield
        except BaseException:
            # A neighbour may be waiting for us in its body, and would never take what we sent.
            self._blocks.world._leave_unfinished(neighbours.receive_all(), owner)
            raise

    def _finish(self, buffers: Buffers, values: Mapping[int, Any]) -> None:
        if dissent := buffers.neighbours.finish():
            (rank, theirs), we = dissent, f"rank {self._blocks.world.rank}"
            raise headers.disagreement(buffers.subject, theirs, we).on(rank)
        buffers.unpack(values)

    def _confess(self, error: Exception, tag: int) -> Neighbours:
        """Send the neighbours an error in place of data."""
        schedule = self._schedule
        subject = headers.for_failure(schedule.number, Failure.of(error))
        told = Neighbours(schedule, subject, [Neighbour(x, subject) for x in schedule.neighbours()])
        told.send(tag)
        return told

    def _fail(self, error: Exception, told: Neighbours) -> NoReturn:
        if self._comm is None:
            raise error
        told.finish()
        raise Failure.of(error).on(self._blocks.world.rank) from error

    def _buffers_for(self, values: Any) -> Buffers:
        """A solver passes the same few arrays at every step, and those are checked only once."""
        if self._partners is not self._roster.partners:
            self._accepted, self._partners = [], self._roster.partners
        summary = _summarize(values)
        for known, buffers in self._accepted:
            if summary is not None and summary == known and not buffers.is_busy:
                return buffers
        signature = self._check(values)
        idle = (each for _, each in self._accepted if not each.is_busy)
        matching = (each for each in idle if each.signature == signature)
        buffers = next(matching, None) or Buffers(self._schedule, signature)
        # Many different arrays of one signature must not push out another signature's buffers.
        alike = [k for k, (_, each) in enumerate(self._accepted) if each is buffers]
        if len(self._accepted) == _REMEMBERED:
            del self._accepted[alike[0] if alike else 0]
        self._accepted.append((summary, buffers))
        return buffers

    def _check(self, values: Any) -> Signature:
        blocks, schedule = self._blocks, self._schedule
        entries = blocks._entries(values, "values", partial=True)
        first: tuple[int, Signature] | None = None
        for gid, least_size in sorted(schedule.least_sizes.items()):
            if gid not in entries:
                raise ValueError(f"values has no entry for block {gid}, which the plan involves")
            arrays: dict[Any, Array]
            if isinstance(entries[gid], Mapping):
                arrays = blocks._named_arrays(gid, entries[gid], "the values")
            else:
                arrays = {None: blocks._array(gid, entries[gid], "the value")}
            signature = tuple((name, arrays[name].dtype) for name in sorted(arrays))
            first = first or (gid, signature)
            if signature != first[1]:
                ours, theirs = (headers.for_arrays(0, each) for each in (first[1], signature))
                kind, text = headers.disagreement(ours, theirs, f"block {first[0]}")
                raise kind(f"block {gid}: {text}")
            for array in arrays.values():
                if array.size < least_size:
                    raise ValueError(
                        f"the plan uses index {least_size - 1} of block {gid}, "
                        f"whose array has {array.size} elements"
                    )
                if gid in schedule.receivers:
                    array._check_writable()
        return first[1] if first else ()


def _summarize(values: Any) -> list[Any] | None:
    """All that the checks depend on, without keeping the arrays alive. None if it is malformed."""
    try:
        return [
            (gid, x._summary if isinstance(x, Array) else {k: a._summary for k, a in x.items()})
            for gid, x in values.items()
        ]
    except AttributeError:
        return None
