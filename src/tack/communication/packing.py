"""Everything that a plan needs to move arrays of one signature, ready to use."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tack.algorithms.allocation import new_array
from tack.communication import headers
from tack.communication.indices import Pairing
from tack.communication.neighbours import Neighbour, Neighbours
from tack.communication.schedule import Role, Schedule
from tack.communication.wire import Port, port_of
from tack.lang.elements import parts_of
from tack.lang.internal import HostArray
from tack.lang.ndarray import Array

_Pieces = dict[int, tuple[list[Any], list[Any]]]  # What goes to each rank, and comes from it.


class _Launch(NamedTuple):
    gid: int
    name: str | None
    buffer: Array
    pairing: Pairing
    move: Callable[..., None]


class Buffers:
    def __init__(self, schedule: Schedule, signature: headers.Signature) -> None:
        world, stations = schedule.blocks.world, schedule.stations
        self.signature, self.subject = signature, headers.for_arrays(schedule.number, signature)
        self.is_busy = False  # MPI may still be using them for a `Plan.running`.
        self._packing: list[_Launch] = []
        self._unpacking: list[_Launch] = []
        self._leaving: list[Port] = []
        self._arriving: list[Port] = []
        self._copies: list[tuple[HostArray, HostArray]] = []  # Between this rank's own devices.
        by_rank: _Pieces = {rank: ([], []) for rank in schedule.neighbours()}
        # A copy between this rank's own devices goes through the host, so then everything does.
        is_direct = world._gpu_aware and not any(
            rank == world.rank for station in stations for rank, _ in station.leaving
        )
        for name, dtype in signature:
            scalar, shape = parts_of(dtype)
            width = scalar.itemsize * math.prod(shape)
            boxes = []
            for station in stations:
                arrays = [new_array(size, dtype, station.device) for size in station.sizes]
                for moves, launches in (
                    (station.packing, self._packing),
                    (station.unpacking, self._unpacking),
                ):
                    launches += [
                        _Launch(x.gid, name, arrays[x.role], x.pairing, x.pairing.mover(width))
                        for x in moves
                    ]
                ends = Role.LEAVING, Role.ARRIVING
                boxes.append([port_of(arrays[role], gpu_aware=is_direct) for role in ends])
            self._connect(schedule, boxes, width, by_rank)
        neighbours = [
            Neighbour(rank, self.subject, *pieces, can_enclose=schedule.goes_by_host(rank))
            for rank, pieces in by_rank.items()
        ]
        self.neighbours = Neighbours(schedule, self.subject, neighbours)

    def _connect(
        self, schedule: Schedule, boxes: list[list[Port]], width: int, by_rank: _Pieces
    ) -> None:
        """Both ranks of a pair list its messages by the sender's station, then the receiver's."""
        outboxes, inboxes = ([pair[k] for pair in boxes] for k in range(2))
        here = schedule.blocks.world.rank
        for station, outbox in zip(schedule.stations, outboxes, strict=True):
            for (rank, _), run in station.leaving.items():
                if rank != here:
                    by_rank[rank][0].extend(outbox.pieces(run.start * width, run.stop * width))
        for (rank, origin), number, run in sorted(
            (address, number, run)
            for number, station in enumerate(schedule.stations)
            for address, run in station.arriving.items()
        ):
            pieces = inboxes[number].pieces(run.start * width, run.stop * width)
            if rank == here:
                sent = schedule.stations[origin].leaving[here, number]
                sources = outboxes[origin].pieces(sent.start * width, sent.stop * width)
                self._copies += zip(pieces, sources, strict=True)
            else:
                by_rank[rank][1].extend(pieces)
        self._leaving += [port for port in outboxes if port.nbytes]
        self._arriving += [port for port in inboxes if port.nbytes]

    def pack(self, values: Mapping[int, Any]) -> None:
        """Read the elements to send, and make the buffers ready for MPI."""
        for gid, name, buffer, (pairs, strips), move in self._packing:
            move(values[gid] if name is None else values[gid][name], buffer, pairs, strips)
        for port in self._leaving:
            port.flush()
        for port in self._arriving:
            port.reserve()
        for target, source in self._copies:
            target[...] = source

    def unpack(self, values: Mapping[int, Any]) -> None:
        for port in self._arriving:
            port.commit()
        for gid, name, buffer, (pairs, strips), move in self._unpacking:
            move(buffer, values[gid] if name is None else values[gid][name], pairs, strips)
