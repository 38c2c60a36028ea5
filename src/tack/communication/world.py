"""The processes that hold blocks, and the small collectives on which the rest is built."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from tack.communication.aborting import abort_on_uncaught_exceptions
from tack.communication.failures import Failure
from tack.communication.roster import Roster
from tack.communication.wire import DATA_TAG

Result = TypeVar("Result")

_METHODS = ("Dup", "Get_rank", "Get_size", "allgather", "alltoall", "Isend", "Irecv")


class World:
    """The processes that hold blocks: this one alone, or the ranks of an mpi4py communicator.

    Tack talks on a duplicate of `comm`, so make one `World` for a run. Arrays go between ranks
    through host memory; with `gpu_aware`, MPI reads and writes device memory itself.
    """

    def __init__(self, comm: Any = None, *, gpu_aware: bool = False) -> None:
        if comm is None:
            if gpu_aware:
                raise ValueError("gpu_aware is a property of MPI, so it needs a communicator")
        elif missing := [name for name in _METHODS if not hasattr(comm, name)]:
            raise TypeError(f"comm must be an mpi4py communicator, but {comm!r} lacks {missing[0]}")
        else:
            abort_on_uncaught_exceptions()  # The program may have set a hook since the import.
        self._comm: Any = None if comm is None else comm.Dup()
        self._gpu_aware = bool(gpu_aware)
        self._rank: int = 0 if comm is None else comm.Get_rank()
        self._size: int = 1 if comm is None else comm.Get_size()
        self._roster = Roster()
        self._tags = {DATA_TAG}  # Those in use.
        self._unfinished: list[tuple[Any, object]] = []

    @property
    def rank(self) -> int:
        """This process's number."""
        return self._rank

    @property
    def size(self) -> int:
        """The number of processes."""
        return self._size

    def __repr__(self) -> str:
        return f"World(rank={self._rank}, size={self._size})"

    @contextmanager
    def _own_tag(self) -> Iterator[int]:
        """For messages that are under way during other calls. Every rank arrives at the same."""
        tag = next(itertools.filterfalse(self._tags.__contains__, itertools.count()))
        self._tags.add(tag)
        try:
            yield tag
        finally:
            self._tags.remove(tag)

    def _leave_unfinished(self, requests: Iterable[Any], owner: object) -> None:
        """Keep the owner of their memory alive for as long as MPI may need it."""
        held = [*self._unfinished, *((request, owner) for request in requests)]
        self._unfinished = [(request, each) for request, each in held if not request.Test()]

    # Each of these runs a step that does not communicate. If the step raises on any rank, every
    # rank raises the lowest such rank's error, so none is left waiting for the others.

    def _agree(self, step: Callable[[], Result]) -> Result:
        """This rank's own result."""
        results: list[Result] = []
        self._gather(lambda: results.append(step()))
        return results[0]

    def _gather(self, step: Callable[[], Result]) -> list[Result]:
        """Every rank's result, by rank."""
        if self._comm is None:
            return [step()]
        try:
            # Pickled here, so that a value that cannot be is an error like any other.
            outcome, cause = pickle.dumps(step()), None
        except Exception as error:
            cause = error
        outcomes = self._comm.allgather(outcome if cause is None else Failure.of(cause))
        _raise_any(outcomes, cause)
        return [pickle.loads(each) for each in outcomes]

    def _deal(self, step: Callable[[], Mapping[int, Result]]) -> dict[int, Result]:
        """`step` gives `{rank: note}`. Returns the notes for this rank, by ascending sender."""
        if self._comm is None:
            return dict(step())
        try:
            notes, cause = step(), None
        except Exception as error:
            notes, cause = {}, error
        otherwise = None if cause is None else Failure.of(cause)
        outcomes = self._comm.alltoall([notes.get(rank, otherwise) for rank in range(self._size)])
        _raise_any(outcomes, cause)
        return {rank: note for rank, note in enumerate(outcomes) if note is not None}


def _raise_any(outcomes: Iterable[object], cause: Exception | None) -> None:
    for rank, outcome in enumerate(outcomes):
        if isinstance(outcome, Failure):
            raise outcome.on(rank) from cause
