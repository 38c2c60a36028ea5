"""Reading and writing entries, as the mode allows. No trouble with the disk ever raises."""

import contextlib
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tack.runtime.disk import files
from tack.runtime.disk.settings import is_off, settings, size_limit

counts: Counter[str] = Counter()
bundled: dict[str, bytes] = {}  # The entries of the loaded bundles, by file name.
bundles_tried: set[Path] = set()  # The directories whose bundles need not be looked for again.

_distrusted: set[Path] = set()

# Measuring the cache is slow, so it happens about this often while it takes in its limit.
_CHECKS_PER_LIMIT = 64


class Key(NamedTuple):
    kind: str
    identity: str  # Stays the same when what the entry was made from is edited.
    content: str

    @classmethod
    def of(cls, kind: str, identity: str, content: str) -> "Key":
        return cls(kind, files.digest(identity), files.digest(content))

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.identity}-{self.content}.tack"

    def path_in(self, folder: Path) -> Path:
        return folder.joinpath(self.identity[:2], self.name)


def is_enabled() -> bool:
    return not is_off() and files.version_key() != files.UNKNOWN_VERSION


def _folder(directory: Path) -> Path | None:
    try:
        files.check_trusted(directory)
    except PermissionError as error:
        if directory not in _distrusted:
            _distrusted.add(directory)
            warnings.warn(f"{error}, so Tack does not use it", RuntimeWarning, stacklevel=1)
        return None
    return files.folder_in(directory)


def read(key: Key) -> list[bytes] | None:
    if not is_enabled():
        return None
    # A thousand ranks that have the bundle must not each ask the file system about each kernel.
    data = bundled.get(key.name) or _fetch(key)
    parts = None if data is None else files.unseal(key.name, data)
    counts["bad"] += data is not None and parts is None
    return parts


def _fetch(key: Key) -> bytes | None:
    directory, mode, rank = settings()
    if mode == "bundle" and (bundled or directory in bundles_tried):
        return None
    data, folder = None, _folder(directory)
    with contextlib.suppress(OSError):
        if folder is not None and mode == "bundle":
            bundles_tried.add(directory)
            counts["bad"] += add_bundle(files.read_file(folder / files.BUNDLE_NAME)) is None
            data = bundled.get(key.name)
        elif folder is not None:
            data = files.read_file(path := key.path_in(folder))
            if mode == "write" and not rank:
                os.utime(path)  # Pruning goes by the last use.
    return data


def has_other_content(key: Key) -> bool:
    """Whether there is an entry for an earlier or a later form of the same thing."""
    directory, mode, _ = settings()
    shard = key.path_in(files.folder_in(directory)).parent
    names = [*bundled, *(files.names_in(shard) if mode != "bundle" else ())]
    return any(
        name.startswith(f"{key.kind}-{key.identity}-") and name != key.name for name in names
    )


def write(key: Key, parts: Sequence[bytes]) -> bool:
    directory, mode, rank = settings()
    if mode != "write" or rank or not is_enabled() or (folder := _folder(directory)) is None:
        return False
    data, limit = files.seal(key.name, parts), size_limit()
    try:
        files.write_atomically(key.path_in(folder), data)
    except OSError:
        return False
    # Each byte written has the same chance to cause a check, so no process has to keep a count.
    # The entry starts with its checksum, which serves as the random number.
    if limit is not None and int.from_bytes(data[:8]) % limit < len(data) * _CHECKS_PER_LIMIT:
        files.shrink(directory, limit)
    return True


def add_bundle(data: bytes) -> int | None:
    """The number of entries in a bundle, or None if it is damaged or of another version."""
    parts = files.unseal(files.BUNDLE_NAME, data)
    if parts is None:
        return None
    bundled.update(zip((name.decode() for name in parts[::2]), parts[1::2], strict=True))
    return len(parts) // 2
