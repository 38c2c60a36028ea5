"""Ending the whole job when an exception ends one rank.

Otherwise that rank waits in `MPI_Finalize` for the others, while they wait for its messages.
"""

import importlib
import sys
from collections.abc import Callable
from types import TracebackType


class _Hook:
    def __init__(self, report: Callable[..., object]) -> None:
        self._report = report

    def __call__(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        mpi = sys.modules.get("mpi4py.MPI")  # Importing it would start MPI.
        if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
            # As `python -m mpi4py` does. It takes effect when Python exits.
            importlib.import_module("mpi4py.run").set_abort_status(error)
        self._report(kind, error, traceback)


def abort_on_uncaught_exceptions() -> None:
    if not isinstance(sys.excepthook, _Hook):
        sys.excepthook = _Hook(sys.excepthook)
