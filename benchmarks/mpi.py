"""Running a Python program on several ranks of this machine, with MPICH or Open MPI."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tack
from benchmarks.worker import WorkerError

MISSING = "MPI is missing: pip install mpi4py mpich"

_SETTINGS = {
    # Open MPI otherwise refuses root, and more ranks than cores.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OPENBLAS_NUM_THREADS": "1",
}


def find_mpiexec():
    """The one beside this Python, where the wheels put it, or else the system's."""
    if importlib.util.find_spec("mpi4py") is None:
        return None
    return shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")


def run(ranks, *arguments, seconds, folders=(), **variables):
    """What the ranks printed. An exception on any of them ends them all."""
    search = [Path(tack.__file__).parents[1], Path(__file__).parents[1], *folders]
    search = os.pathsep.join(map(str, filter(None, [*search, os.environ.get("PYTHONPATH")])))
    environment = os.environ | _SETTINGS | {"PYTHONPATH": search} | variables
    command = [find_mpiexec(), "-n", ranks, sys.executable, "-m", "mpi4py", *arguments]
    with subprocess.Popen(
        list(map(str, command)),
        env={name: str(value) for name, value in environment.items()},
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.terminate()  # Unlike a kill, this lets mpiexec end its ranks.
            output, _ = process.communicate(timeout=30)
            raise WorkerError(f"{ranks} ranks took over {seconds} s:\n{output}") from None
        finally:
            process.terminate()
    if process.returncode:
        raise WorkerError(f"{ranks} ranks ended with status {process.returncode}:\n{output}")
    return output
