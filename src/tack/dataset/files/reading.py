"""Reading a file with VTK's readers, and noticing the damage that they pass over."""

import codecs
import mmap
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from tack.dataset.exchange.library import legacy, xml
from tack.dataset.exchange.notices import warn
from tack.dataset.files.guard import complaint_from, rehearsed

_LEGACY_KINDS = {
    b"STRUCTURED_POINTS": "StructuredPoints",
    b"RECTILINEAR_GRID": "RectilinearGrid",
    b"STRUCTURED_GRID": "StructuredGrid",
    b"UNSTRUCTURED_GRID": "UnstructuredGrid",
    b"POLYDATA": "PolyData",
}
_XML_KINDS = ("ImageData", "RectilinearGrid", "StructuredGrid", "UnstructuredGrid", "PolyData")
_ATTRIBUTES = ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields")

_LEGACY_HEADER = re.compile(
    rb"#\s*vtk[^\n]*\n[^\n]*\n\s*(ASCII|BINARY)\s+DATASET\s+(\w+)", re.IGNORECASE
)
_MESH_SECTION = re.compile(rb"\n[ \t]*(CELLS|POINT_DATA)\s+(\d+)", re.IGNORECASE)
# What follows the name tells it from a FIELD's array that is named "scalars", or from a string.
_ARRAY = re.compile(
    rb"\n[ \t]*(?:SCALARS|VECTORS|NORMALS|TENSORS6?|GLOBAL_IDS|PEDIGREE_IDS)[ \t]+(\S+)[ \t]+"
    rb"(?:vtk|unsigned|signed|bit|char|short|int|long|float|double)",
    re.IGNORECASE,
)
_OPEN_SECTION = re.compile(rb"(POINT|CELL)_DATA\s+\d+(\s*)\Z", re.IGNORECASE)
_EXTENT = re.compile(rb"\s(Whole)?Extent\s*=\s*[\"']([-\d\s]+)")
_COUNT = re.compile(rb"(NumberOf(?:Points|Cells|Components|Tuples))\s*=\s*[\"']\s*(-?\d+)")
_PEEK = 65536
_BEST_COMPRESSION = 10_000  # LZMA gets about 7,000 on zeros.


def read_grid(path: Path) -> Any:
    """The format comes from the contents. A `ValueError` says what is wrong, without the path."""
    with path.open("rb") as file:
        head = file.read(_PEEK)
        file.seek(max(file.seek(0, os.SEEK_END) - _PEEK, 0))
        tail = file.read()
    if not head:
        raise ValueError("the file is empty")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("the file is UTF-16 text: save it as UTF-8")
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"#"):
        return _read_legacy(path)
    if start.startswith(b"<"):
        return _read_xml(path, head, tail)
    raise ValueError("it is not a VTK file, which starts with '# vtk DataFile' or '<VTKFile'")


def _output_of(reader: Any, path: Path) -> Any:
    reader.SetFileName(os.fsencode(path))
    if complaint := rehearsed(reader.Update) or complaint_from(reader.Update):
        raise ValueError(f"the file is damaged or cut short. From VTK: {complaint}")
    return reader.GetOutput()


def _read_xml(path: Path, head: bytes, tail: bytes) -> Any:
    if b"</VTKFile" not in tail:
        raise ValueError("the file is cut short, or is not VTK's: it does not end in </VTKFile>")
    found = re.search(rb"<VTKFile\s[^>]*?\btype\s*=\s*[\"'](\w+)", head)
    kind = found[1].decode() if found else None
    if kind not in _XML_KINDS:
        raise ValueError(f"its VTKFile has the type {kind}, not one of {', '.join(_XML_KINDS)}")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = len(text) if (start := text.find(b"<AppendedData")) < 0 else start
        _check_layout(_COUNT.findall(text, 0, end), _EXTENT.findall(text, 0, end), len(text))
    return _output_of(getattr(xml, f"vtkXML{kind}Reader")(), path)


def _check_layout(
    counts: list[tuple[bytes, bytes]], extents: list[tuple[bytes, bytes]], size: int
) -> None:
    """VTK allocates whatever the counts ask for, and leaves unset what no piece covers."""
    for name, count in counts:
        if not 0 <= int(count) <= size * _BEST_COMPRESSION:
            raise ValueError(f"the file is damaged: {name.decode()} cannot be {int(count)}")
    boxes = [[int(bound) for bound in numbers.split()] for _, numbers in extents]
    if any(len(box) != 6 for box in boxes):
        raise ValueError("the file is damaged: an extent needs six numbers")
    if boxes and extents[0][0]:
        whole, *pieces = boxes
        if sum(_cells_within(piece, whole) for piece in pieces) < _cells_within(whole, whole):
            raise ValueError(f"its pieces do not cover its WholeExtent, {whole}")
        if not _cells_within(whole, whole) and any(_cells_within(p, p) for p in pieces):
            raise ValueError(f"the file is damaged: it has pieces, but its WholeExtent is {whole}")


def _cells_within(box: list[int], whole: list[int]) -> int:
    count = 1
    for low, high, first, last in zip(box[::2], box[1::2], whole[::2], whole[1::2], strict=True):
        count *= max(min(high, last) - max(low, first) + (first == last), 0)
    return count


def _read_legacy(path: Path) -> Any:
    original = path.read_bytes()
    text = original.removeprefix(codecs.BOM_UTF8).lstrip()
    if b"\n" not in text[:1024]:
        text = text.replace(b"\r", b"\n")
    if not (header := _LEGACY_HEADER.match(text)):
        raise ValueError(
            "its header is damaged or cut short: it needs the lines '# vtk DataFile Version', "
            "a title, ASCII or BINARY, and DATASET"
        )
    if (kind := _LEGACY_KINDS.get(header[2].upper())) is None:
        kinds = b", ".join(_LEGACY_KINDS).decode()
        raise ValueError(f"its DATASET is {header[2].decode()}, not one of {kinds}")
    if empty := _OPEN_SECTION.search(text[-64:]):
        problem = "the file ends where its arrays should begin"
        # Writers of the early versions begin a section even if they have nothing for it.
        if b"\n" not in empty[2] or not re.match(rb"[^\n]* [123]\.", text):
            raise ValueError(f"{problem}, so it is cut short")
        warn(f"{path}: {problem}, so it may be cut short")
    if header[1].upper() == b"ASCII" and not text.endswith(b"\n"):
        text += b"\n"  # Without it, VTK 9.7 takes a cut list of numbers for a whole one.
    reader = getattr(legacy, f"vtk{kind}Reader")()
    for attribute in _ATTRIBUTES:  # By default it reads only the first of each.
        getattr(reader, f"ReadAll{attribute}On")()
    if text == original:
        grid = _output_of(reader, path)
    else:
        with tempfile.TemporaryDirectory() as folder:
            (mended := Path(folder, path.name)).write_bytes(text)
            grid = _output_of(reader, mended)
    _check_sections(grid, text[header.end() :])
    return grid


def _check_sections(grid: Any, body: bytes) -> None:
    """VTK stops without a word at a section that it cannot finish."""
    if grid.IsA("vtkUnstructuredGrid") and not grid.GetNumberOfCells():
        keywords = {keyword.upper(): count for keyword, count in _MESH_SECTION.findall(body)}
        if keywords.get(b"CELLS") not in (None, b"0", b"1"):  # Version 5 counts the offsets.
            raise ValueError("the file is cut short: it has CELLS but no CELL_TYPES")
        if grid.GetNumberOfPoints() and not keywords:
            raise ValueError("the file is cut short: it has POINTS but no CELLS")
    names = [
        table.GetArrayName(k) or ""
        for table in (grid.GetPointData(), grid.GetCellData())
        for k in range(table.GetNumberOfArrays())
    ]
    arrived = Counter(name if isinstance(name, bytes) else name.encode() for name in names)
    declared = Counter(map(unquote_to_bytes, _ARRAY.findall(body)))
    for name in declared - arrived:
        raise ValueError(
            f"the array {name.decode(errors='replace')!r} is cut short, is declared twice, "
            "or lacks the LOOKUP_TABLE line that SCALARS needs"
        )
