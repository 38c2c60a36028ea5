"""The lists in the files of an OpenFOAM case, in text or binary."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from tack.dataset.files.complaints import damage
from tack.dataset.files.decoding.digits import fits_f32, numbers_in
from tack.lang.internal import HostArray

_COMMENT = rb"/\*.*?(?:\*/|\Z)|//[^\n]*"
_HEADER = re.compile(rb"(?s)(?:\s|%s)*+(?:FoamFile\s*\{(.*?)\})?" % _COMMENT)
_LIST = re.compile(rb"(?s)(?:\s|%s)*+(\d+)?\s*([({])" % _COMMENT)


class FoamFile:
    def __init__(self, path: Path) -> None:
        self.path = path = path if path.exists() else path.with_name(f"{path.name}.gz")
        try:
            contents = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self._cut() from None
        header = _HEADER.match(contents)
        assert header
        self._header, self.body = header[1] or b"", contents[header.end() :]
        self._is_binary = bool(re.search(rb"format\s+binary", self._header))
        if not self._is_binary:
            self.body = re.sub(rb"(?s)" + _COMMENT, b"", self.body)

    def _cut(self) -> ValueError:
        return damage(f"{self.path} ends early")

    def check(self) -> None:
        """VTK passes over a file that it cannot make out, and a boundary that ends early."""
        if not self._header and b"FoamFile".startswith(self.body[:8].lstrip(b"/")):
            raise self._cut()
        is_field = re.search(rb"class\s+(vol|point)\w+Field\s*;", self._header)
        if is_field or self.path.stem.endswith("Zones"):
            listed = self.body.partition(b"boundaryField")[2] if is_field else self.body
            last = re.sub(rb"//[ -~]*", b"", listed[-400:]).rstrip(b"; \t\r\n")
            is_open = not self._is_binary and listed.count(b"{") != listed.count(b"}")
            if is_open or (b"}" not in listed if is_field else not last.endswith(b")")):
                raise self._cut()

    def list_at(self, place: int, width: int = 0) -> tuple[HostArray, int]:
        """Rows of `width` floats, or else ids, and where they end."""
        if not (start := _LIST.match(self.body, place)):
            raise ValueError(f"{self.path} has no list where one should be")
        count, place = int(start[1] or -1), start.end()
        if self._is_binary and start[2] == b"(":
            bits = re.search(rb"%s=(\d+)" % (b"scalar" if width else b"label"), self._header)
            size = int(bits[1]) // 8 if bits else 8 if width else 4
            type = f"{'>' if b'MSB' in self._header else '<'}{'f' if width else 'i'}{size}"
            values = np.frombuffer(self.body, type, count * (width or 1), place).astype(type[1:])
            end = place + values.nbytes + 1
        else:
            closing = rb"\}" if start[2] == b"{" else rb"\)\s*\)" if width > 1 and count else rb"\)"
            if not (found := re.compile(closing).search(self.body, place)):
                raise self._cut()
            values, end = numbers_in(self.body[place : found.start()]), found.end()
            values = np.tile(values, count) if start[2] == b"{" else values
        return values.reshape(-1, width) if width else values.astype(np.int64), end

    def values_after(self, key: bytes, count: int, width: int) -> HostArray | None:
        """Of the entry that the pattern leads to. None if it is not given in numbers."""
        found = re.search(key + rb"\s+(?:uniform\s([^;]*)|nonuniform\s+List<\w+>)", self.body)
        with suppress(ValueError):
            if found and found[1]:
                return np.broadcast_to(numbers_in(found[1]), (count, width))
            return self.list_at(found.end(), width)[0] if found else None
        return None

    def needs_doubles(self, values: HostArray) -> bool:
        return values.dtype == float and (self._is_binary or not fits_f32(values))

    def faces(self) -> tuple[HostArray, HostArray]:
        """Their offsets and their ids."""
        if b"faceCompactList" in self._header:
            offsets, end = self.list_at(0)
            return offsets, self.list_at(end)[0]
        # No id is negative, so a minus in place of each bracket marks the first id of a face.
        listed = self.body.partition(b"(")[2].rstrip(b"; \t\r\n")
        ids = numbers_in(re.sub(rb"\d+\s*\(\s*", b" -", listed))
        return np.append(np.flatnonzero(np.signbit(ids)), len(ids)), abs(ids).astype(np.int64)
