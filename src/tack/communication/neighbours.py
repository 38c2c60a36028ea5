"""The messages between a rank and its neighbours, in one run of a plan.

Data is sent straight after its header, with no handshake. It is received only once the header has
been read: into its place if the two ranks agree, and otherwise to be thrown away. A short last
piece travels inside the header's own message.
"""

from collections.abc import Sequence
from typing import Any

from tack.communication import headers
from tack.communication.schedule import Schedule
from tack.communication.wire import EAGER_BYTES, wait_for


class Neighbour:
    """Another rank, and the pieces that go each way. Both must agree whether they `can_enclose`.

    A bystander has no part with this rank in the plan, and need only be running the same one.
    """

    def __init__(
        self,
        rank: int,
        subject: bytes,
        leaving: Sequence[Any] = (),
        arriving: Sequence[Any] = (),
        *,
        can_enclose: bool = False,
        is_bystander: bool = False,
    ) -> None:
        leaving, self.enclosed = _enclosing(leaving, can_enclose)
        self.arriving, self.enclosure_target = _enclosing(arriving, can_enclose)
        ours = bytearray(headers.announcing(subject, leaving) + self.enclosed)
        self.rank, self.leaving = rank, [ours, *leaving]
        self.expected = headers.plan_of(subject) if is_bystander else subject
        self.theirs = bytearray(EAGER_BYTES)
        self.our_enclosure = memoryview(ours)[headers.SIZE :]
        self.their_enclosure = memoryview(self.theirs)[headers.SIZE :][: len(self.enclosure_target)]


def _enclosing(pieces: Sequence[Any], can_enclose: bool) -> tuple[Sequence[Any], memoryview]:
    """Those that need messages of their own, and the one that does not. That may be empty."""
    if can_enclose and pieces and headers.SIZE + pieces[-1].nbytes <= EAGER_BYTES:
        return pieces[:-1], memoryview(pieces[-1])
    return pieces, memoryview(bytearray())


class Neighbours:
    """Call `send`, perhaps `poll`, and `finish`. Then they can be used again."""

    def __init__(self, schedule: Schedule, subject: bytes, neighbours: Sequence[Neighbour]) -> None:
        bystanders = [Neighbour(x, subject, is_bystander=True) for x in schedule.bystanders()]
        self._comm, self._all = schedule.blocks.world._comm, [*neighbours, *bystanders]
        self._tag = 0
        self._unheard: list[tuple[Any, Neighbour]] = []  # With the request for each one's header.
        self._sends: list[Any] = []
        self._receives: list[Any] = []
        self._dissenters: list[Neighbour] = []

    def send(self, tag: int) -> None:
        comm, unheard, sends = self._comm, [], []
        for neighbour in self._all:
            unheard.append((comm.Irecv(neighbour.theirs, neighbour.rank, tag), neighbour))
            neighbour.our_enclosure[:] = neighbour.enclosed
            for piece in neighbour.leaving:
                sends.append(comm.Isend(piece, neighbour.rank, tag))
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
        return min((x.rank, headers.read(x.theirs).subject) for x in self._dissenters)

    def receive_all(self) -> list[Any]:
        """Gives the requests of this rank's sends, which wait for the neighbours to do the same."""
        for request, neighbour in self._unheard:
            request.Wait()
            self._receive_from(neighbour)
        wait_for(self._receives)
        return self._sends

    def _receive_from(self, neighbour: Neighbour) -> None:
        rank, theirs = neighbour.rank, neighbour.theirs
        if theirs.startswith(neighbour.expected):
            for piece in neighbour.arriving:
                self._receives.append(self._comm.Irecv(piece, rank, self._tag))
            neighbour.enclosure_target[:] = neighbour.their_enclosure
            return
        self._dissenters.append(neighbour)
        _, count, longest = headers.read(theirs)
        waste = bytearray(longest)
        for _ in range(count):
            self._comm.Irecv(waste, rank, self._tag).Wait()
