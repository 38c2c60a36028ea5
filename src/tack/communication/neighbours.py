"""The messages between a rank and its neighbours, in one run of a plan.

Data is sent straight after its header, with no handshake. It is received only once the header has
been read: into its place if the two ranks agree, and otherwise to be thrown away.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tack.communication import headers
from tack.communication.wire import wait_for


class _Neighbour(NamedTuple):
    rank: int
    leaving: list[Any]  # Our header, and then the data.
    their_header: bytearray
    arriving: Sequence[Any]


class Neighbours:
    """Call `send`, perhaps `poll`, and `finish`. Then they can be used again."""

    def __init__(
        self,
        comm: Any,
        subject: bytes,
        sends: Mapping[int, Sequence[Any]],
        receives: Mapping[int, Sequence[Any]],
    ) -> None:
        self._comm, self._subject = comm, subject
        self._all = [
            _Neighbour(
                rank,
                [headers.announcing(subject, pieces), *pieces],
                bytearray(headers.SIZE),
                receives[rank],
            )
            for rank, pieces in sends.items()
        ]
        self._tag = 0
        self._unheard: list[tuple[Any, _Neighbour]] = []  # With the request for each one's header.
        self._sends: list[Any] = []
        self._receives: list[Any] = []
        self._dissenters: list[_Neighbour] = []

    def send(self, tag: int) -> None:
        comm, unheard, sends = self._comm, [], []
        for neighbour in self._all:
            rank, leaving, their_header, _ = neighbour
            unheard.append((comm.Irecv(their_header, rank, tag), neighbour))
            for piece in leaving:
                sends.append(comm.Isend(piece, rank, tag))
        self._tag, self._unheard, self._sends = tag, unheard, sends
        self._receives, self._dissenters = [], []

    def poll(self) -> None:
        """Start to receive from those whose headers have come, and let MPI make progress."""
        awaited, self._unheard = self._unheard, []
        for request, neighbour in awaited:
            if request.Test():
                self._receive_from(neighbour)
            else:
                self._unheard.append((request, neighbour))
        self._receives = [request for request in self._receives if not request.Test()]

    def finish(self) -> tuple[int, bytes] | None:
        """Wait for every message. If a neighbour's subject differs, gives its rank and that."""
        wait_for(self.receive_all())
        if not self._dissenters:
            return None
        return min((x.rank, headers.read(x.their_header).subject) for x in self._dissenters)

    def receive_all(self) -> list[Any]:
        """Gives the requests of this rank's sends, which wait for the neighbours to do the same."""
        for request, neighbour in self._unheard:
            request.Wait()
            self._receive_from(neighbour)
        wait_for(self._receives)
        return self._sends

    def _receive_from(self, neighbour: _Neighbour) -> None:
        rank, _, their_header, arriving = neighbour
        if their_header.startswith(self._subject):
            for piece in arriving:
                self._receives.append(self._comm.Irecv(piece, rank, self._tag))
            return
        self._dissenters.append(neighbour)
        _, count, longest = headers.read(their_header)
        waste = bytearray(longest)
        for _ in range(count):
            self._comm.Irecv(waste, rank, self._tag).Wait()
