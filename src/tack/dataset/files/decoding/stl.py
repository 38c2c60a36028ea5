"""STL in text, whose points VTK rounds to f32 before it joins the equal ones."""

import re
from pathlib import Path

import numpy as np

from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.files.decoding.digits import fits_f32, numbers_in


def is_text(head: bytes) -> bool:
    """The header of a binary file may begin with "solid" too, but text has no zero bytes."""
    return head.lstrip(b"\xef\xbb\xbf \t\r\n")[:5].lower() == b"solid" and b"\0" not in head


def restore_stl(path: Path, surface: Mesh) -> None:
    with path.open("rb") as file:
        text = head + file.read() if is_text(head := file.read(1024)) else b""
    rows = re.findall(rb"(?im)^[ \t]*vertex((?:[ \t]+\S+){3})", text)
    if fits_f32(corners := numbers_in(b"".join(rows)).reshape(-1, 3)):
        return
    _, firsts, kinds = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    ids = np.searchsorted(kept, firsts)[kinds].reshape(-1, 3)
    ids = ids[(ids != np.roll(ids, 1, 1)).all(1)]  # VTK too drops a triangle that repeats a point.
    surface.coordinates = [Column("Points", corners[kept], {})]
    surface.cell_lists[2] = np.arange(0, ids.size + 1, 3), ids.ravel()
