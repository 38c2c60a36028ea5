"""Running a script on several ranks of this machine."""

from pathlib import Path

import pytest

from benchmarks import mpi
from tack.runtime.system.environment import flag


def need_mpi():
    if not mpi.find_mpiexec():
        (pytest.fail if flag("CI") else pytest.skip)(mpi.MISSING)


def run_ranks(count, *arguments, **variables):
    """What the ranks printed. An exception on any of them, or a hang, fails the test."""
    need_mpi()
    return mpi.run(count, *arguments, seconds=400, folders=[Path(__file__).parents[1]], **variables)
