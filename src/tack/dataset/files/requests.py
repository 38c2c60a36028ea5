"""Which step of a file, and which share of its pieces, a reader is asked for."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from tack.dataset.exchange.library import execution
from tack.dataset.exchange.snapshots import Snapshot, as_pieces, at_time

Item = TypeVar("Item")


class Request(NamedTuple):
    time: float | None = None  # None is the last step.
    rank: int = 0
    size: int = 0  # The number of ranks, or 0 for the whole mesh in the form that the file has.

    def step_among(self, times: Sequence[float]) -> float | None:
        if self.time is None or not times:
            return max(times, default=None)
        wanted = min(max(self.time, min(times)), max(times))  # So that infinity has a nearest.
        return min(sorted(times), key=lambda time: abs(time - wanted))

    def share_of(self, items: Sequence[Item]) -> Sequence[Item]:
        """A run of neighbours, so that pieces keep their order across the ranks."""
        start, end = (-(-len(items) * k // (self.size or 1)) for k in (self.rank, self.rank + 1))
        return items[start:end]

    def dealt(self, whole: Snapshot) -> Snapshot:
        """This rank's meshes, of a file that every rank had to read whole."""
        owners = itertools.cycle(range(self.size))
        return as_pieces(whole, lambda: next(owners) == self.rank) if self.size else whole


def steps_of(reader: Any) -> list[float]:
    """The times that a reader offers once it has updated its information."""
    key = execution.vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    return list(reader.GetOutputInformation(0).Get(key) or ())


def update(reader: Any, step: float | None, piece: Sequence[Any] = (0, 1, 0)) -> None:
    """`piece` is its number, their count, the layers of ghosts and perhaps an extent."""
    if step is not None:
        reader.UpdateTimeStep(step, *piece)
    elif tuple(piece) == (0, 1, 0):
        reader.Update()
    else:
        reader.UpdatePiece(*piece)


def stamped(snapshot: Snapshot, step: float | None) -> Snapshot:
    return snapshot if step is None else at_time(snapshot, step)
