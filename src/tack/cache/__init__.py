"""The disk cache of compiled kernels: its settings, statistics and upkeep.

From a shell: `python -m tack.cache [--dir D] info | pack | prune [--max-size S] | clear [--all]`.
"""

import contextlib
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tack.runtime.disk import files, store
from tack.runtime.disk.settings import (
    MODES,
    configure,
    default_directory,
    parse_size,
    settings,
    size_limit,
)
from tack.runtime.system.locks import LateModule
from tack.surface import showing

if TYPE_CHECKING:
    from tack.backends.cpu import building
else:
    building = LateModule("tack.backends.cpu.building")

__all__ = [
    "MODES",
    "clear",
    "configure",
    "default_directory",
    "describe",
    "load_bundle",
    "pack",
    "prune",
    "reset_stats",
    "settings",
    "size_limit",
    "stats",
]
__dir__ = showing(__all__)

_PathLike = str | os.PathLike[str] | None
_COUNTERS = (
    *(f"{kind}_{event}" for kind in ("ir", "variant") for event in ("hit", "miss", "write")),
    "ir_stale",
    "bad",
)


def _directory(directory: _PathLike) -> Path:
    return settings()[0] if directory is None else Path(os.path.expanduser(directory))


def stats() -> dict[str, int]:
    """This process's hits, misses and writes, for IR (`ir_`) and machine code (`variant_`).

    `ir_stale` counts the misses where the cache had the kernel in another form, as after an edit.
    `bad` counts damaged entries.
    """
    return {name: store.counts[name] for name in _COUNTERS}


def reset_stats() -> None:
    """Set the counters of `stats` to zero."""
    store.counts.clear()


def describe(directory: _PathLike = None) -> dict[str, Any]:
    """The settings, and what the directory holds."""
    path, (_, mode, rank) = _directory(directory), settings()
    folder = files.folder_in(path)
    sizes = [status.st_size for file, status in files.own_files(folder) if files.is_entry(file)]
    bundle = folder / files.BUNDLE_NAME
    return {
        "directory": str(path),
        "mode": mode,
        "mpi rank": rank,
        "tack version key": files.version_key(),
        "entries": len(sizes),
        "bytes": sum(sizes),
        "bytes, every version": files.shrink(path, None)[1],
        "size limit": size_limit(),
        "bundle": str(bundle) if os.path.isfile(bundle) else None,
    }


def pack(directory: _PathLike = None) -> tuple[Path, int]:
    """Write this version's entries into one bundle. Gives its path and the number of entries.

    Drafts for this machine's CPU are tuned first, or each reader would have to do that.
    """
    path = _directory(directory)
    files.check_trusted(path)
    entries = {}
    for file, _ in files.own_files(files.folder_in(path)):
        with contextlib.suppress(OSError):
            data = files.read_file(file) if files.is_entry(file) else b""
            if (entry := files.unseal(file.name, data)) is not None:
                entries[file.name] = entry
    entries |= building.tuned_entries(entries)
    parts = [x for name, entry in entries.items() for x in (name.encode(), files.seal(name, entry))]
    bundle = files.folder_in(path) / files.BUNDLE_NAME
    files.write_atomically(bundle, files.seal(files.BUNDLE_NAME, parts))
    return bundle, len(parts) // 2


def load_bundle(path: _PathLike = None, comm: Any = None) -> int:
    """Read a bundle into memory, and give its number of entries; warn and give 0 if it is unusable.

    With an mpi4py communicator every rank must call this, and only rank 0 reads the file.
    """
    outcome: bytes | str | Exception = b""
    if comm is None or comm.Get_rank() == 0:
        try:
            outcome = _read_bundle(path)
        except OSError as error:
            outcome = str(error)
        except (TypeError, ValueError) as error:
            if comm is None:
                raise
            outcome = (TypeError if isinstance(error, TypeError) else ValueError)(
                f"rank 0: {error}"
            )
    if comm is not None:
        outcome = comm.bcast(outcome, root=0)
    if isinstance(outcome, Exception):
        raise outcome
    if comm is not None and path is None:
        store.bundles_tried.add(settings()[0])
    count = store.add_bundle(outcome) if isinstance(outcome, bytes) else None
    if count is None:
        cause = (
            outcome
            if isinstance(outcome, str)
            else "it is damaged, or from another version of Tack"
        )
        warnings.warn(f"the kernel bundle was not loaded: {cause}", RuntimeWarning, stacklevel=2)
    return count or 0


def _read_bundle(path: _PathLike) -> bytes:
    if path is None:
        files.check_trusted(settings()[0])
        path = files.folder_in(settings()[0]) / files.BUNDLE_NAME
    return files.read_file(Path(os.path.expanduser(path)))


def prune(directory: _PathLike = None, max_size: int | str | None = None) -> tuple[int, int]:
    """If the cache is over its limit, remove the least recently used entries, down to 90% of it.

    Bundles stay. Gives the number of entries removed, and the bytes left.
    """
    path, limit = _directory(directory), size_limit() if max_size is None else parse_size(max_size)
    files.check_trusted(path)
    return files.shrink(path, limit)


def clear(directory: _PathLike = None, all_versions: bool = False) -> int:
    """Remove this version's files, or every version's, and no others. Gives their number."""
    path, removed = _directory(directory), 0
    for folder in files.version_folders(path):
        if all_versions or folder == files.folder_in(path):
            removed += sum(files.remove(file) for file, _ in files.own_files(folder))
            for each in (*files.shards_in(folder), folder):
                with contextlib.suppress(OSError):
                    each.rmdir()
    return removed
