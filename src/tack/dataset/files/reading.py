"""Telling a file's format, and having the right reader take a snapshot of it."""

import codecs
import json
import math
from pathlib import Path
from typing import NamedTuple

from tack.dataset.exchange import names
from tack.dataset.exchange.library import legacy
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Blocks, Pieces, Snapshot, at_time, parts_in
from tack.dataset.files.complaints import damage
from tack.dataset.files.foreign import foreign_times, read_foreign
from tack.dataset.files.guard import apart
from tack.dataset.files.legacy_format import read_legacy
from tack.dataset.files.requests import Request
from tack.dataset.files.scans import is_nifti, nifti_times, scan_reader
from tack.dataset.files.xml_headers import checked_header, listed_files
from tack.dataset.files.xml_reading import naming, read_xml, xml_times

_VTK_SUFFIXES = (
    ".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp", ".vtm", ".vtmb", ".vtpd", ".vtpc", ".pvd",
    ".pvti", ".pvtr", ".pvts", ".pvtu", ".pvtp",
)  # fmt: skip
_PEEK = 65536


class Entry(NamedTuple):
    """One file of a series."""

    time: float | None
    name: str | None
    file: Path


def snapshot_from(path: Path, request: Request, outer: tuple[Path, ...] = ()) -> Snapshot:
    """A `ValueError` says what is wrong, without the path. `outer` are the series that list it."""
    family, head = _family_of(path)
    if family == "series":
        if path.resolve() in outer:
            raise damage("the series lists itself")
        return _read_step(entries_of(path), request, (*outer, path.resolve()))
    if family == "xml":
        return read_xml(path, checked_header(path), request)
    if family == "legacy":
        legacy.vtkDataReader  # noqa: B018  (Loaded here, it is not loaded again for each file.)
        return Pieces([]) if request.rank else request.dealt(apart(lambda: read_legacy(path)))
    # PyVista would take the bare voxels of an image for particles.
    for header in (path.with_suffix(x) for x in (".mhd", ".nhdr") if path.suffix == ".raw"):
        if header.exists():
            raise UnsupportedError(f"bare voxels are not supported: read {header.name}")
    if (read_scan := scan_reader(path, head)) is not None:
        return (
            Pieces([]) if request.rank else request.dealt(apart(lambda: read_scan(path, request)))
        )
    return read_foreign(path, request)


def times_in(path: Path) -> list[float]:
    family, head = _family_of(path)
    if family == "series":
        return sorted({entry.time for entry in entries_of(path) if entry.time is not None})
    if family == "other" and scan_reader(path, head):
        return apart(lambda: nifti_times(path)) if is_nifti(path) else []
    if family != "legacy":
        steps = xml_times(path, checked_header(path)) if family == "xml" else foreign_times(path)
        if steps or path.suffix.lower() not in (*_VTK_SUFFIXES, ".vtkhdf", ".hdf"):
            return sorted(set(steps))
    return apart(lambda: _noted_time(snapshot_from(path, Request())))


def is_series(path: Path) -> bool:
    return _family_of(path)[0] == "series"


def _noted_time(snapshot: Snapshot) -> list[float]:
    """The time that a file of one step has among its field data."""
    for part in parts_in(snapshot):
        for column in part.whole:
            if column.name == names.TIME and column.values.size == 1 and not column.is_text:
                return [float(column.values.item())]
    return []


def _family_of(path: Path) -> tuple[str, bytes]:
    """VTK's own formats are told by their contents. The second result is how the file begins."""
    if path.is_dir():
        return "other", b""
    with path.open("rb") as file:
        head = file.read(_PEEK)
    suffix, start = path.suffix.lower(), head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not head and suffix != ".foam":  # An OpenFOAM case is the folder around such a file.
        raise ValueError("the file is empty")
    is_ours = suffix in _VTK_SUFFIXES
    if start.startswith(b"<") and (is_ours or b"<VTKFile" in start):
        return "series" if checked_header(path).kind == "Collection" else "xml", head
    if start[:32].lower().replace(b" ", b"").startswith(b"#" if is_ours else b"#vtkdatafile"):
        return "legacy", head
    if is_ours and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnsupportedError("the file is UTF-16 text: save it as UTF-8")
    if is_ours:
        raise ValueError("it is not a VTK file, which starts with '# vtk DataFile' or '<VTKFile'")
    return "series" if suffix == ".series" else "other", head


def entries_of(path: Path) -> list[Entry]:
    """From either of ParaView's lists of files: a `.pvd`, or the JSON of a `.series`."""
    try:
        if path.suffix.lower() == ".series":
            steps = json.loads(path.read_bytes())["files"]
            listed = [(path.parent / x["name"], {"timestep": x["time"]}) for x in steps]
        else:
            listed = listed_files(path)
        times = [float(x["timestep"]) if "timestep" in x else None for _, x in listed]
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise damage(f"its list of files is wrong: {error!r}") from None
    if any(time is not None and math.isnan(time) for time in times):
        raise damage("one of its times is not a number")
    pairs = zip(times, listed, strict=True)
    return [Entry(time, x.get("name") or x.get("group"), file) for time, (file, x) in pairs]


def _read_step(entries: list[Entry], request: Request, outer: tuple[Path, ...]) -> Snapshot:
    """A file without a time belongs to every step."""
    if not entries:
        raise ValueError("the series has no steps")
    step = request.step_among([entry.time for entry in entries if entry.time is not None])
    blocks = []
    for k, (_, name, file) in enumerate(x for x in entries if x.time in (None, step)):
        # A file of one mesh goes to rank 0. So that the parts spread, each has another rank as 0.
        own = request._replace(rank=(request.rank - k) % (request.size or 1))
        with naming(file):
            blocks.append((name, snapshot_from(file, own, outer)))
    snapshot = blocks[0][1] if len(blocks) == 1 else Blocks("MultiBlockDataSet", blocks)
    return snapshot if step is None else at_time(snapshot, step)
