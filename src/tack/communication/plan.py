"""An exchange of chosen elements that is worked out once and run many times."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tack.algorithms.operands import new_array
from tack.communication import headers
from tack.communication.blocks import Blocks
from tack.communication.failures import Failure
from tack.communication.headers import Signature
from tack.communication.indices import Pairing
from tack.communication.schedule import Role, Schedule
from tack.communication.wire import DATA_TAG, HEADER_TAG, Port, port_of, wait_for
from tack.lang.elements import parts_of
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray

_REMEMBERED = 8


class _Launch(NamedTuple):
    gid: int
    name: str | None
    buffer: Array
    pairing: Pairing
    move: Callable[..., None]


class _Buffers:
    """Everything that a run needs for arrays of one signature, ready to use."""

    def __init__(self, schedule: Schedule, signature: Signature) -> None:
        world, stations = schedule.blocks.world, schedule.stations
        self.signature, self.header = signature, headers.for_arrays(signature)
        self.packing: list[_Launch] = []
        self.unpacking: list[_Launch] = []
        self.leaving: list[Port] = []
        self.arriving: list[Port] = []
        self.copies: list[tuple[HostArray, HostArray]] = []  # Between this rank's own devices.
        self.sends: dict[int, list[Any]] = {rank: [] for rank in schedule.neighbours()}
        self.receives: dict[int, list[Any]] = {rank: [] for rank in self.sends}
        # Such a copy goes through the host, and so the rest may as well.
        is_direct = world._gpu_aware and not any(
            rank == world.rank for station in stations for rank, _ in station.leaving
        )
        for name, dtype in signature:
            scalar, shape = parts_of(dtype)
            width = scalar.itemsize * math.prod(shape)
            outboxes, inboxes = [], []
            for station in stations:
                arrays = [new_array(size, dtype, station.device) for size in station.sizes]
                for moves, launches in (
                    (station.packing, self.packing),
                    (station.unpacking, self.unpacking),
                ):
                    launches += [
                        _Launch(x.gid, name, arrays[x.role], x.pairing, x.pairing.mover(width))
                        for x in moves
                    ]
                outboxes.append(port_of(arrays[Role.LEAVING], gpu_aware=is_direct))
                inboxes.append(port_of(arrays[Role.ARRIVING], gpu_aware=is_direct))
            self._connect(schedule, outboxes, inboxes, width)

    def _connect(
        self, schedule: Schedule, outboxes: list[Port], inboxes: list[Port], width: int
    ) -> None:
        """Both ranks of a pair list its messages by the sender's station, then the receiver's."""
        here = schedule.blocks.world.rank
        for station, outbox in zip(schedule.stations, outboxes, strict=True):
            for (rank, _), run in station.leaving.items():
                if rank != here:
                    self.sends[rank] += outbox.pieces(run.start * width, run.stop * width)
        for (rank, origin), number, run in sorted(
            (address, number, run)
            for number, station in enumerate(schedule.stations)
            for address, run in station.arriving.items()
        ):
            pieces = inboxes[number].pieces(run.start * width, run.stop * width)
            if rank == here:
                sent = schedule.stations[origin].leaving[here, number]
                sources = outboxes[origin].pieces(sent.start * width, sent.stop * width)
                self.copies += zip(pieces, sources, strict=True)
            else:
                self.receives[rank] += pieces
        self.leaving += [port for port in outboxes if port.nbytes]
        self.arriving += [port for port in inboxes if port.nbytes]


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
        self._headers = {rank: bytearray(headers.SIZE) for rank in self._schedule.neighbours()}
        self._accepted: list[tuple[list[Any] | None, _Buffers]] = []

    def run(self, values: Mapping[int, Any]) -> None:
        """Copy each sent element into its place. All are read before any is written.

        `values` is `{gid: array}` or `{gid: {name: array}}`, for the local blocks that take part.
        Only neighbours talk, so only they raise with a rank whose arguments are wrong.
        """
        try:
            buffers = self._buffers_for(values)
        except Exception as error:
            if self._comm is None:
                raise
            failure = Failure.of(error)
            greetings, answers = self._greet(headers.for_failure(failure))
            wait_for(greetings + answers)
            raise failure.on(self._blocks.world.rank) from error
        requests, answers = self._greet(buffers.header)
        for gid, name, buffer, (pairs, strips), move in buffers.packing:
            move(values[gid] if name is None else values[gid][name], buffer, pairs, strips)
        self._transfer(buffers, requests, answers)
        for gid, name, buffer, (pairs, strips), move in buffers.unpacking:
            move(buffer, values[gid] if name is None else values[gid][name], pairs, strips)

    def _greet(self, header: bytes) -> tuple[list[Any], list[Any]]:
        comm, sent, answers = self._comm, [], []
        for rank, room in self._headers.items():
            answers.append(comm.Irecv(room, rank, HEADER_TAG))
            sent.append(comm.Isend(header, rank, HEADER_TAG))
        return sent, answers

    def _transfer(self, buffers: _Buffers, requests: list[Any], answers: list[Any]) -> None:
        comm, dissenter = self._comm, None
        for port in buffers.leaving:
            port.flush()
        for port in buffers.arriving:
            port.reserve()
        for answer, (rank, header) in zip(answers, self._headers.items(), strict=True):
            answer.Wait()
            if header != buffers.header:
                dissenter = rank if dissenter is None else dissenter
                continue  # The other neighbours are owed their data all the same.
            for piece in buffers.receives[rank]:
                requests.append(comm.Irecv(piece, rank, DATA_TAG))
            for piece in buffers.sends[rank]:
                requests.append(comm.Isend(piece, rank, DATA_TAG))
        for target, source in buffers.copies:
            target[...] = source
        wait_for(requests)
        if dissenter is not None:
            theirs, we = bytes(self._headers[dissenter]), f"rank {self._blocks.world.rank}"
            raise headers.disagreement(buffers.header, theirs, we).on(dissenter)
        for port in buffers.arriving:
            port.commit()

    def _buffers_for(self, values: Any) -> _Buffers:
        """A solver passes the same few arrays at every step, and those are checked only once."""
        summary = _summarize(values)
        for known, buffers in self._accepted:
            if summary is not None and summary == known:
                return buffers
        signature = self._check(values)
        matching = (each for _, each in self._accepted if each.signature == signature)
        buffers = next(matching, None) or _Buffers(self._schedule, signature)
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
                ours, theirs = headers.for_arrays(first[1]), headers.for_arrays(signature)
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
