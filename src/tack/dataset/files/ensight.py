"""Checking that the files of an EnSight Gold case are whole. VTK makes up what they lack.

This only counts its way through them. At anything that it does not know, it leaves the rest to VTK.
"""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tack.dataset.files.complaints import damage

_WIDTHS = {"scalar": 1, "vector": 3, "tensor symm": 6, "tensor asym": 9}
_VARIABLE = re.compile(rf"^\s*({'|'.join(_WIDTHS)}) per (node|element):(.*)", re.MULTILINE)
_ELEMENT = re.compile(r"(?:g_)?(?:point|(?:bar|tria|quad|tetra|pyramid|penta|hexa)(\d+))")
_MOST_PARTS = 2**16


class _Unknown(Exception):
    pass


def check_case(path: Path, step: float | None) -> None:
    case = re.sub(r"#.*", "", path.read_text("latin-1"))
    model = re.search(r"^\s*model:(.*)", case, re.MULTILINE)
    if not model or not re.search(r"type:\s*ensight\s+gold", case, re.IGNORECASE):
        return
    if "file set:" in case or "change_coords_only" in case:
        return
    with suppress(_Unknown, OSError):  # VTK reports a missing file.
        with (path.parent / _file_at(case, model[1], step)).open("rb") as file:
            start = file.read(80).lower()
            if b"fortran binary" in start:
                return
            is_binary = start.startswith(b"c binary")
            file.seek(80 * is_binary)
            counts = _sections_of(_Cursor(file, is_binary))
        for kind, place, line in _VARIABLE.findall(case):
            with (path.parent / _file_at(case, line, step)).open("rb") as file:
                _check_variable(_Cursor(file, is_binary), counts, _WIDTHS[kind], place)


def _file_at(case: str, line: str, step: float | None) -> str:
    """The line begins with its set of times, and ends in a name whose stars stand for a number."""
    words: list[str] = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)] or [""]
    if "*" not in words[-1]:
        return words[-1]
    number = words[0] if words[0].isdigit() else r"\d+"
    times = re.search(rf"time set:\s*{number}\b(.*?)(?:time set:|\Z)", case, re.DOTALL)

    def listed(key: str) -> list[float]:
        found = times and re.search(rf"{key}:((?:\s+[-+.\d]\S*)+)", times[1])
        return [float(word) for word in found[1].split()] if found else []

    values, first = listed("time values"), listed("filename start number")
    increment = [*listed("filename increment"), 1][0]
    numbers = listed("filename numbers") or [
        x + k * increment for x in first for k in range(len(values))
    ]
    if step is None or not values or len(numbers) != len(values):
        raise _Unknown
    k = max(int(np.sum(np.array(values, np.float32) <= np.float32(step))) - 1, 0)
    return re.sub(r"\*+", lambda stars: f"{int(numbers[k]):0{len(stars[0])}}", words[-1])


class _Cursor:
    """A binary file has lines of 80 bytes, and numbers of 4."""

    def __init__(self, file: BinaryIO, is_binary: bool) -> None:
        self._file, self.is_binary, self._type = file, is_binary, "<i4"
        self._size = Path(file.name).stat().st_size

    def cut(self) -> ValueError:
        return damage(f"{self._file.name} ends before its last values")

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= self._size - self._file.tell():
            raise self.cut()
        return self._file.read(count)

    def line(self) -> str:
        text = self._bytes(80).partition(b"\0")[0] if self.is_binary else self._file.readline()
        return text.decode("latin-1").strip().lower()

    def keyword(self) -> str:
        """The next line that is not blank, or "" at the end."""
        while self._file.tell() < self._size:
            if text := self.line():
                return text
        return ""

    def skip(self, count: int) -> None:
        if not self.is_binary:
            while count > 0:
                if not (line := self._file.readline()):
                    raise self.cut()
                count -= len(line.split())
        elif count < 0 or self._file.seek(4 * count, 1) > self._size:
            raise self.cut()

    def integers(self, count: int) -> list[int]:
        if self.is_binary:
            values: list[int] = np.frombuffer(self._bytes(4 * count), self._type).tolist()
            return values
        words: list[str] = []
        while len(words) < count:
            if not (line := self.keyword()):
                raise self.cut()
            words += line.split()
        if not all(word.isdigit() for word in words[:count]):
            raise _Unknown
        return [int(word) for word in words[:count]]

    def part(self) -> int:
        """Its number is small, which tells the order of the bytes."""
        (number,) = self.integers(1)
        if self.is_binary and not 0 <= number <= _MOST_PARTS:
            self._type, number = ">i4", int(np.int32(number).byteswap())
        return number

    def give_up(self) -> Exception:
        """For a keyword that is not known. If nothing follows, it is the stump of one."""
        return _Unknown() if self.keyword() else self.cut()


def _sections_of(cursor: _Cursor) -> dict[tuple[int, str], int]:
    """The number of nodes, or of elements, in each section of each part."""
    header = [cursor.line() for _ in range(4)]
    node_ids, element_ids = (line.endswith(("given", "ignore")) for line in header[2:])
    counts, part = {}, 0
    while keyword := cursor.keyword():
        if keyword == "extents":
            cursor.skip(6 * cursor.is_binary)
            for _ in range(0 if cursor.is_binary else 3):  # In text, two numbers may touch.
                cursor.line()
        elif keyword.startswith("part"):
            part, _ = cursor.part(), cursor.line()
        elif keyword == "coordinates":
            (counts[part, keyword],) = (count,) = cursor.integers(1)
            cursor.skip(count * (3 + node_ids))
        elif (shape := _ELEMENT.fullmatch(keyword)) or keyword.endswith(("nsided", "nfaced")):
            (counts[part, keyword],) = (count,) = cursor.integers(1)
            cursor.skip(count * element_ids)
            # A polygon lists its number of points, and a polyhedron first its number of faces.
            for _ in range(0 if shape else 1 + keyword.endswith("nfaced")):
                count = sum(cursor.integers(count))
            cursor.skip(count * int(shape[1] or 1) if shape else count)
        elif set(words := keyword.split()) <= {"block", "curvilinear", "iblanked"}:
            dims = cursor.integers(3)
            counts[part, "node"] = math.prod(dims)
            counts[part, "element"] = math.prod(max(n - 1, 1) for n in dims) * all(dims)
            cursor.skip(math.prod(dims) * (3 + ("iblanked" in words)))
        else:
            raise cursor.give_up()
    return counts


def _check_variable(
    cursor: _Cursor, counts: dict[tuple[int, str], int], width: int, place: str
) -> None:
    cursor.line()
    part, is_open = 0, True
    while keyword := cursor.keyword():
        section, *modes = keyword.split()
        if is_open := section == "part":
            part = cursor.part()
        elif "partial" in modes:
            cursor.skip(cursor.integers(1)[0] * (1 + width))
        elif (key := (part, place if section == "block" else section)) in counts:
            cursor.skip(counts[key] * width + ("undef" in modes))
        elif _ELEMENT.fullmatch(section) or section == "coordinates":
            raise damage(
                f"its geometry lacks the {section} of part {part}, for which it has values"
            )
        else:
            raise cursor.give_up()
    if is_open and any(count for (number, _), count in counts.items() if part in (0, number)):
        raise cursor.cut()
