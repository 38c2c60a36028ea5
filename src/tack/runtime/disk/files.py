"""The cache's files: `<directory>/tack-<version key>/<shard>/<kind>-<identity>-<content>.tack`.

A file is a SHA-256, then a list of byte strings, each after its length. The checksum also covers
the version key and the file's name, so a file that was cut, changed or moved is never used.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

BUNDLE_NAME = "bundle.tack"
UNKNOWN_VERSION = "unknown"

_IMPORTED_AT = time.time()

_FOLDER = re.compile(r"tack-[0-9a-f]{24}")
_SHARD = re.compile(r"[0-9a-f]{2}")
_ENTRY = re.compile(r"(ir|variant|runtime)-[0-9a-f]{24}-[0-9a-f]{24}\.tack")
_UNFINISHED = re.compile(r".+\.tack\.[0-9]+-[0-9]+\.part")


def digest(*texts: str | bytes) -> str:
    parts = [
        text.encode(errors="backslashreplace") if isinstance(text, str) else text for text in texts
    ]
    return hashlib.sha256(_join(parts)).hexdigest()[:24]


@functools.cache
def version_key() -> str:
    """Stands for Tack's own source, by content, and for the Python that parses kernels.

    It is unknown if the source is out of reach, as in a zip file, or changed since the import.
    """
    texts, has_changed = [], False
    try:
        for source in _modules_in(os.path.dirname(os.path.dirname(os.path.dirname(__file__)))):
            with open(source, "rb", buffering=0) as file:
                texts.append(file.read())
                has_changed |= _IMPORTED_AT < os.fstat(file.fileno()).st_mtime <= time.time()
    except OSError:
        return UNKNOWN_VERSION
    return digest(sys.version, *texts) if texts and not has_changed else UNKNOWN_VERSION


def _modules_in(folder: str) -> Iterator[str]:
    """Every script's start pays for this, and `Path.rglob` takes several times as long."""
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py") and name[:-3].isidentifier():
            yield os.path.join(folder, name)
        elif name.isidentifier() and name != "__pycache__":
            yield from _modules_in(os.path.join(folder, name))


def folder_in(directory: Path) -> Path:
    return _folder_in(directory, version_key())


@functools.lru_cache(maxsize=4)  # Each lookup needs it, and a path is slow to make.
def _folder_in(directory: Path, version: str) -> Path:
    return directory / f"tack-{version}"


def _join(parts: Sequence[bytes]) -> bytes:
    return b"".join(piece for part in parts for piece in (len(part).to_bytes(8, "little"), part))


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(f"{version_key()} {name} ".encode() + body).digest()


def seal(name: str, parts: Sequence[bytes]) -> bytes:
    body = _join(parts)
    return _checksum(name, body) + body


def unseal(name: str, data: bytes) -> list[bytes] | None:
    checksum, body = data[:32], data[32:]
    if checksum != _checksum(name, body):
        return None
    parts, position = [], 0
    while position < len(body):
        start = position + 8
        position = start + int.from_bytes(body[position:start], "little")
        parts.append(body[start:position])
    return parts


def read_file(path: Path) -> bytes:
    """Opening does not block, in case something else, such as a pipe, has the name."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        return file.read() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one. After a power cut, the checksum decides."""
    for folder in reversed(list(itertools.takewhile(lambda each: not each.is_dir(), path.parents))):
        folder.mkdir(mode=0o700, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{os.getpid()}-{threading.get_ident()}.part")
    try:
        with open(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), "wb") as file:
            file.write(data)
        unfinished.replace(path)
    except BaseException:
        remove(unfinished)
        raise


def check_trusted(directory: Path) -> None:
    """The cache holds machine code, so whoever can write to it could run code as this user."""
    for folder in (directory, folder_in(directory)):
        try:
            status = folder.stat()
        except OSError:
            continue
        if status.st_uid != os.getuid():
            raise PermissionError(f"the cache directory {folder} belongs to another user")
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"the cache directory {folder} can be written by other users")


def version_folders(directory: Path) -> list[Path]:
    return _subfolders(directory, _FOLDER)


def shards_in(folder: Path) -> list[Path]:
    return _subfolders(folder, _SHARD)


def _subfolders(parent: Path, pattern: re.Pattern[str]) -> list[Path]:
    folders = (parent / name for name in names_in(parent) if pattern.fullmatch(name))
    return [folder for folder in folders if not folder.is_symlink()]


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_entry(path: Path) -> bool:
    return bool(_ENTRY.fullmatch(path.name))


def own_files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The files in a version's folder that Tack made. Others may remove them at any time."""
    for part in (folder, *shards_in(folder)):
        for name in names_in(part):
            if name == BUNDLE_NAME or _ENTRY.fullmatch(name) or _UNFINISHED.fullmatch(name):
                with contextlib.suppress(OSError):
                    status = (part / name).lstat()
                    if stat.S_ISREG(status.st_mode):
                        yield part / name, status


def remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True


def shrink(directory: Path, limit: int | None) -> tuple[int, int]:
    """If over the limit, remove the least recently used entries, of any version, down to 90%.

    Gives the number removed, and the bytes left.
    """
    found = [each for folder in version_folders(directory) for each in own_files(folder)]
    removed, total = 0, sum(status.st_size for _, status in found)
    if limit is not None and total > limit:
        for path, status in sorted(found, key=lambda each: each[1].st_mtime_ns):
            if total > 0.9 * limit and path.name != BUNDLE_NAME and remove(path):
                removed, total = removed + 1, total - status.st_size
    return removed, total
