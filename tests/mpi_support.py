"""Running a script on several ranks of this machine, with MPICH or Open MPI."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tack
from tack.runtime.environment import flag

TIME_LIMIT = 400

# Open MPI otherwise refuses root, and more ranks than cores. MPICH ignores these.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def find_mpiexec():
    """The one beside this Python, where the wheels put it, or else the system's."""
    path = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if path and importlib.util.find_spec("mpi4py"):
        return path
    (pytest.fail if flag("CI") else pytest.skip)("MPI is missing: pip install mpi4py mpich")


def run_ranks(count, *arguments, **variables):
    """What the ranks printed. An exception on any of them aborts all, and fails the test."""
    search = [Path(tack.__file__).parents[1], Path(__file__).parent, os.environ.get("PYTHONPATH")]
    environment = os.environ | _OPEN_MPI | {"OPENBLAS_NUM_THREADS": "1"} | variables
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, search)))
    command = [find_mpiexec(), "-n", count, sys.executable, "-m", "mpi4py", *arguments]
    with subprocess.Popen(
        list(map(str, command)),
        env={name: str(value) for name, value in environment.items()},
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            output, _ = process.communicate(timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            process.terminate()  # Unlike a kill, this lets mpiexec end its ranks.
            pytest.fail(f"the ranks hung:\n{process.communicate(timeout=30)[0]}")
        except BaseException:
            process.terminate()
            raise
    assert process.returncode == 0, output
    return output
