"""Where the cache is, what it may do, and how large it may grow."""

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any

MODES = ("write", "read", "bundle", "off")

_DEFAULT_SIZE = "1G"
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}

# Each launcher's variables for a task's rank and the number of tasks. Slurm comes last, because
# `mpiexec` inside an allocation inherits its variables.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)

_overrides: dict[str, Any] = {}
_path = functools.lru_cache(maxsize=4)(Path)  # Each lookup asks for it.


def configure(
    directory: str | os.PathLike[str] | None = None,
    mode: str | None = None,
    max_size: int | str | None = None,
) -> None:
    """Override `TACK_CACHE_DIR`, `TACK_CACHE` and `TACK_CACHE_SIZE`. None leaves it to them.

    Each call replaces all three overrides.
    """
    if directory is not None and not isinstance(directory, (str, os.PathLike)):
        raise ValueError(f"the cache directory must be a path, not {directory!r}")
    if mode is not None:
        _parse_mode(mode)
    if max_size is not None:
        parse_size(max_size)
    _overrides.update(directory=directory, mode=mode, max_size=max_size)


def _setting(name: str, variable: str) -> Any:
    value = _overrides.get(name)
    return (os.environ.get(variable, "").strip() or None) if value is None else value


def default_directory() -> Path:
    """Where the cache is when nothing says otherwise: the platform's folder for caches."""
    home = Path(os.path.expanduser("~"))
    if sys.platform == "darwin":
        return home / "Library" / "Caches" / "tack"
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or home / "AppData" / "Local") / "tack" / "Cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache") / "tack"


def settings() -> tuple[Path, str, int | None]:
    """The directory, the mode, and this process's rank if MPI started several."""
    directory, rank = _setting("directory", "TACK_CACHE_DIR"), _rank()
    path = default_directory() if directory is None else _path(os.path.expanduser(directory))
    return (
        path,
        _parse_mode(_setting("mode", "TACK_CACHE") or ("write" if rank is None else "bundle")),
        rank,
    )


def is_off() -> bool:
    mode = _setting("mode", "TACK_CACHE")
    return mode is not None and _parse_mode(mode) == "off"


def is_one_of_many_ranks() -> bool:
    return _rank() is not None


def size_limit() -> int | None:
    """The most bytes that the cache may hold, or None if there is no limit."""
    return parse_size(_setting("max_size", "TACK_CACHE_SIZE") or _DEFAULT_SIZE)


def _parse_mode(mode: object) -> str:
    name = mode.strip().lower() if isinstance(mode, str) else None
    if name in ("0", "false", "no", "none"):
        return "off"
    if name not in MODES:
        raise ValueError(
            f"the cache mode (TACK_CACHE) must be one of {', '.join(MODES)}, not {mode!r}"
        )
    return str(name)


def parse_size(size: object) -> int | None:
    text = str(size).strip().lower()
    if text == "unlimited":
        return None
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) *([kmgt]?)(?:i?b)?", text)
    nbytes = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not nbytes:
        raise ValueError(
            "the cache size (TACK_CACHE_SIZE) must be a positive number of bytes, "
            f"a size such as 500M or 1.5G, or 'unlimited', not {size!r}"
        )
    return nbytes


def _rank() -> int | None:
    # A Slurm batch script has those variables too, though it is one process and no job step.
    is_batch_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
    for names in _LAUNCHERS[:-1] if is_batch_script else _LAUNCHERS:
        rank = os.environ.get(names[0], "")
        if rank.isdigit() and (size := os.environ.get(names[1], "")).isdigit():
            return int(rank) if int(size) > 1 else None
    return None
