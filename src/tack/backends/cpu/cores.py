"""How many threads this process can really keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The CPUs in the affinity mask, or fewer if a cgroup's quota allows fewer."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([count or 1, *map(math.ceil, _quotas(root))]))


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
