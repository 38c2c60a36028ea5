"""The messages between a rank and its neighbours, in one run of a plan.

Data follows its header at once, so that no rank waits in order to send. It is received only after
the header has been read: into its place if the two ranks agree, and otherwise to be thrown away.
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
    """Call `send`, `poll` as often as is useful, and `finish`. Then they can be used again."""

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

    def send(self, tag: int) -> None:
        comm, unheard, requests = self._comm, [], []
        for neighbour in self._all:
            rank, leaving, their_header, _ = neighbour
            unheard.append((comm.Irecv(their_header, rank, tag), neighbour))
            for piece in leaving:
                requests.append(comm.Isend(piece, rank, tag))
        self._tag, self._unheard, self._requests = tag, unheard, requests
        self._dissenter: _Neighbour | None = None

    def poll(self) -> None:
        """Take what has come. Most MPIs move a long message only while its receiver calls them.

        A neighbour that is ahead can then finish without waiting for this rank to.
        """
        awaited, self._unheard = self._unheard, []
        for request, neighbour in awaited:
            if request.Test():
                self._receive_from(neighbour)
            else:
                self._unheard.append((request, neighbour))
        self._requests = [request for request in self._requests if not request.Test()]

    def finish(self) -> tuple[int, bytes] | None:
        """Wait for every message. If a neighbour's subject differs, gives its rank and that."""
        for request, neighbour in self._unheard:
            request.Wait()
            self._receive_from(neighbour)
        wait_for(self._requests)
        if (dissenter := self._dissenter) is None:
            return None
        return dissenter.rank, headers.read(dissenter.their_header).subject

    def _receive_from(self, neighbour: _Neighbour) -> None:
        rank, _, their_header, arriving = neighbour
        if their_header.startswith(self._subject):
            for piece in arriving:
                self._requests.append(self._comm.Irecv(piece, rank, self._tag))
            return
        if self._dissenter is None or rank < self._dissenter.rank:
            self._dissenter = neighbour
        _, count, longest = headers.read(their_header)
        waste = bytearray(longest)
        for _ in range(count):
            self._comm.Irecv(waste, rank, self._tag).Wait()
