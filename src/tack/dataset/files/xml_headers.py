"""What the tags of VTK's XML files say, and the damage in them that its readers pass over."""

import mmap
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tack.dataset.files.complaints import damage

_EXTENT = re.compile(rb"\s(Whole)?Extent\s*=\s*[\"']([-\d\s]+)")
_COUNT = re.compile(rb"(NumberOf(?:Points|Cells|Components|Tuples))\s*=\s*[\"']\s*(-?\d+)")
_PEEK = 65536
_BEST_COMPRESSION = 10_000  # LZMA gets about 7,000 on zeros.


class Header(NamedTuple):
    kind: str  # The type of the VTKFile.
    tags: bytes  # The XML without its numbers. It stops after the tag <AppendedData>.
    data_starts: list[int]  # Where in the file the tag of each array ends, and then that one.


def checked_header(path: Path) -> Header:
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        if b"</VTKFile" not in text[-_PEEK:]:
            raise ValueError("the file is cut short, or is not VTK's: it lacks </VTKFile>")
        found, data_starts, start, size = [], [], text.find(b"<"), len(text)
        while start >= 0 and (end := text.find(b">", start) + 1):
            tag = text[start:end]
            if tag.startswith((b"<DataArray", b"<Array", b"<AppendedData")):
                data_starts.append(end)
            start = -1 if tag.startswith(b"<AppendedData") else text.find(b"<", end)
            found.append(tag + text[end:start] if tag.startswith(b"<InformationKey") else tag)
    tags = b"".join(found)
    if not (kind := re.search(rb"<VTKFile\s[^>]*?\btype\s*=\s*[\"'](\w+)", tags)):
        raise damage("its VTKFile has no type")
    for name, count in _COUNT.findall(tags):  # VTK allocates whatever the counts ask for.
        if not 0 <= int(count) <= size * _BEST_COMPRESSION:
            raise ValueError(f"the file is damaged: {name.decode()} cannot be {int(count)}")
    return Header(kind[1].decode(), tags, data_starts)


def check_covered(tags: bytes) -> None:
    """VTK leaves unset whatever part of a grid no piece covers."""
    extents = _EXTENT.findall(tags)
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


def listed_files(index: Path) -> list[tuple[Path, dict[str, str]]]:
    """The files that a `.vtm`, `.pvd` or `.pvtu` names, each with the attributes of its tag."""
    try:
        elements = list(ElementTree.parse(index).iter())
    except (ElementTree.ParseError, LookupError) as error:
        raise damage(str(error)) from None
    names = ((x.get("file") or x.get("Source"), x.attrib) for x in elements)
    return [(index.parent / name, attributes) for name, attributes in names if name]
