"""Replacing a file, or an index and the files that it lists, all at once or not at all.

The parts go into a folder that is new, and the index, which is written last, switches to them.
"""

import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tack.dataset.files.xml_headers import listed_files

INDEXES = ".vtm", ".pvtu", ".pvd"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new, empty file, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))  # A link stays, and its file changes.
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if target.exists():
            target.open("r+b").close()  # A rename would not respect a read-only file.
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def replace(path: Path, contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)


def new_folder(index: Path) -> Path:
    """For the parts of `mesh.vtm`, the first of `mesh_vtm_1`, `mesh_vtm_2`... that is free."""
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := index.with_name(f"{_prefix_of(index)}{number}")).mkdir()
            return folder
    raise AssertionError


def _prefix_of(index: Path) -> str:
    return f"{index.stem}_{index.suffix[1:]}_"


def parts_of(index: Path) -> list[Path]:
    """What an index lists in a folder that `new_folder` made for it, and so is ours to delete."""
    try:
        listed = [file for file, _ in listed_files(index)]
    except (OSError, ValueError):
        return []
    name = re.compile(re.escape(_prefix_of(index)) + r"\d+")
    ours = [
        file
        for file in listed
        if file.parent.parent == index.parent
        and name.fullmatch(file.parent.name)
        and not file.parent.is_symlink()
    ]
    inner = [part for file in ours if file.suffix in INDEXES for part in parts_of(file)]
    return inner + ours


def remove(files: list[Path]) -> None:
    """Their folders go too, unless somebody has put something else there."""
    for file in files:
        with suppress(OSError):
            file.unlink()
    for folder in dict.fromkeys(file.parent for file in files):
        with suppress(OSError):
            folder.rmdir()
