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
        self._sends: dict[int, list[Any]] = {rank: [] for rank in schedule.neighbours()}
        self._receives: dict[int, list[Any]] = {rank: [] for rank in self._sends}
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
                    (station.packing, self._packing),
                    (station.unpacking, self._unpacking),
                ):
                    launches += [
                        _Launch(x.gid, name, arrays[x.role], x.pairing, x.pairing.mover(width))
                        for x in moves
                    ]
                outboxes.append(port_of(arrays[Role.LEAVING], gpu_aware=is_direct))
                inboxes.append(port_of(arrays[Role.ARRIVING], gpu_aware=is_direct))
            self._connect(schedule, outboxes, inboxes, width)
        neighbours = [
            Neighbour(
                rank,
                self.subject,
                self._sends[rank],
                self._receives[rank],
                can_enclose=schedule.goes_by_host(rank),
            )
            for rank in self._sends
        ]
        self.neighbours = Neighbours(schedule, self.subject, neighbours)

    def _connect(
        self, schedule: Schedule, outboxes: list[Port], inboxes: list[Port], width: int
    ) -> None:
        """Both ranks of a pair list its messages by the sender's station, then the receiver's."""
        here = schedule.blocks.world.rank
        for station, outbox in zip(schedule.stations, outboxes, strict=True):
            for (rank, _), run in station.leaving.items():
                if rank != here:
                    self._sends[rank] += outbox.pieces(run.start * width, run.stop * width)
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
                self._receives[rank] += pieces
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
