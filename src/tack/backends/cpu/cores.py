"""How many threads this process can really keep busy."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

# Where launchers say how many ranks this node has: Open MPI, MPICH, MVAPICH and Cray's.
_LOCAL_SIZES = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
)


def usable_cores(root: Path = Path("/")) -> int:
    """The CPUs in the affinity mask, or fewer if a cgroup's quota allows fewer.

    The MPI ranks on a node take equal shares of its CPUs, and of the quota.
    """
    mask = _affinity(0)
    ranks, cores = _ranks_and_cores(root, mask)
    shares = [limit // ranks for limit in (cores, *map(math.ceil, _quotas(root)))]
    return max(1, min(len(mask), *shares))


def _affinity(process: int) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(process)
    return set(range(os.cpu_count() or 1))


def _ranks_and_cores(root: Path, mask: set[int]) -> tuple[int, int]:
    """What the job has on this node. Slurm comes last: `mpiexec` inherits its variables."""
    if ranks := next(filter(None, map(_number, _LOCAL_SIZES)), 0):
        return ranks, len(mask | _launchers_affinity(root))
    layout = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")  # Such as "4(x2),3".
    node = _number("SLURM_NODEID")
    for tasks, repeats in re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", layout):
        node -= int(repeats or 1)
        if node < 0:
            return max(int(tasks), 1), _number("SLURM_CPUS_ON_NODE") or len(mask)
    return 1, len(mask)


def _launchers_affinity(root: Path) -> set[int]:
    """A rank's own mask does not tell whether it was bound to a share, or has the whole job's.

    A launcher gives each rank a process group, so it is the parent of that group's leader, even
    when a script stands between the two.
    """
    try:
        status = _read(root / f"proc/{os.getpgrp()}/stat")
        return _affinity(int(status.rpartition(")")[2].split()[1]))
    except (OSError, IndexError):
        return set()


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _quotas(root: Path) -> Iterator[float]:
    """Each limit, in CPUs, from this process's cgroup up to the top, for cgroup v1 and v2."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (mount / controllers / each for each in (group, *group.parents)):
            fields = _read(folder / "cpu.max").split()
            fields = fields or [_read(folder / f"cpu.cfs_{n}_us") for n in ("quota", "period")]
            if len(fields) == 2 and all(field.isdigit() and int(field) for field in fields):
                yield int(fields[0]) / int(fields[1])


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
