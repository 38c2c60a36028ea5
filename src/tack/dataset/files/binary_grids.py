"""A short cut for the usual large `.vtu` file, whose arrays are binary: plain, in zlib or in LZ4.

VTK reads those so fast that handing the arrays over from its process would add half as much again.
So NumPy reads them here, where nothing can crash. Whatever is unusual, or wrong, is left to VTK.
"""

import binascii
import itertools
import os
import re
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from tack.dataset.exchange.columns import Column, labels_of
from tack.dataset.exchange.library import core, model, numpy_support
from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.field import ROLES
from tack.dataset.files.xml_headers import Header
from tack.lang.internal import HostArray, import_once

_NUMBER = re.compile(r"Float(32|64)|U?Int(8|16|32|64)")
_SECTIONS = {"points": "PointData", "cells": "CellData"}
_BEST_RATIO = 1100  # Neither zlib nor LZ4 can compress further.
_COUNT_TYPES = {"UInt32": np.uint32, "UInt64": np.uint64}
_BYTES_PER_THREAD = 2**22


class _Unusual(ValueError):
    pass


def read_binary_grid(path: Path, header: Header) -> Mesh | None:
    if header.kind != "UnstructuredGrid":
        return None
    with path.open("rb") as file:
        try:
            return _Reader(file, header).mesh()
        except (
            ValueError,
            LookupError,
            OverflowError,
            MemoryError,
            ImportError,
            zlib.error,
            ElementTree.ParseError,
        ):
            return None


def _require(condition: object) -> None:
    if not condition:
        raise _Unusual


def _from_zlib(block: memoryview, size: int) -> bytes:
    stream = zlib.decompressobj()
    contents = stream.decompress(block, size + 1)
    _require(stream.eof)  # The end of a stream has its checksum.
    return contents


def _from_lz4(block: memoryview, size: int) -> bytes:
    lz4 = import_once("lz4.block")
    try:
        contents: bytes = lz4.decompress(block, uncompressed_size=size)
    except lz4.LZ4BlockError:
        raise _Unusual from None
    return contents


_DECOMPRESSORS = {
    None: None,
    "vtkZLibDataCompressor": _from_zlib,
    "vtkLZ4DataCompressor": _from_lz4,
}


class _Reader:
    def __init__(self, file: BinaryIO, header: Header) -> None:
        ending = b"</AppendedData></VTKFile>" if b"<AppendedData" in header.tags else b""
        root = ElementTree.fromstring(header.tags + ending)
        _require(root.get("byte_order") == f"{sys.byteorder.title()}Endian")
        self._file, self._end = file, file.seek(0, os.SEEK_END)
        self._decompress, self._is_base64 = _DECOMPRESSORS[root.get("compressor")], False
        self._count_type = np.dtype(_COUNT_TYPES[root.get("header_type", "UInt32")])
        holders = [x for x in root.iter() if x.tag in ("DataArray", "Array", "AppendedData")]
        self._starts = dict(zip(holders, header.data_starts, strict=True))
        (self._grid,), self._appended = root.findall(header.kind), root.find("AppendedData")

    def mesh(self) -> Mesh:
        _require(not self._grid.attrib)  # It would list several steps of time.
        (piece,) = self._grid.findall("Piece")
        counts = {on: int(piece.attrib[f"NumberOf{on.title()}"]) for on in _SECTIONS}
        _require(all(counts.values()))
        (points,) = self._columns(piece.find("Points"), counts["points"])
        cells = {each.get("Name"): each for each in piece.findall("Cells/*")}
        _require(cells.keys() == {"connectivity", "offsets", "types"})
        ends, types = (self._values(cells[name], counts["cells"]) for name in ("offsets", "types"))
        _require(ends.ndim == types.ndim == 1 and ends.dtype.kind == "i" and types.dtype == "u1")
        ids = self._values(cells["connectivity"], int(ends[-1]))
        _require(ids.ndim == 1 and ids.dtype.kind == "i")
        tables = {on: self._columns(piece.find(x), counts[on]) for on, x in _SECTIONS.items()}
        tables["whole"] = self._columns(self._grid.find("FieldData"), None)
        lists = [(np.insert(ends, 0, 0), ids)]
        return Mesh(
            "UnstructuredGrid", tables, coordinates=[points], cell_lists=lists, cell_types=types
        )

    def _columns(self, section: Element | None, count: int | None) -> list[Column]:
        if section is None:
            return []
        tags = map(model.vtkDataSetAttributes.GetAttributeTypeAsString, range(len(ROLES)))
        holders = {role: section.get(tag) for role, tag in zip(ROLES, tags, strict=True)}
        columns = {}
        for each in section:
            name = each.get("Name", "" if section.tag == "Points" else "vtkGhostLevels")
            _require(name not in columns and name != "vtkGhostLevels")  # VTK converts those.
            values = self._values(each, count or int(each.attrib["NumberOfTuples"]))
            if values.dtype == object:
                type = core.VTK_STRING
            elif each.get("IdType") == "1" and values.dtype == np.int64:
                type = core.VTK_ID_TYPE
            else:
                type = numpy_support.get_vtk_array_type(values.dtype)
            unit = each.findtext("InformationKey[@name='UNITS_LABEL']", "").strip()
            roles = [role for role, holder in holders.items() if holder == name]
            names = [each.get(f"ComponentName{k}") for k in range(values.size // len(values))]
            columns[name] = Column(name, values, labels_of(type, unit, roles, names))
        return list(columns.values())

    def _values(self, array: Element, tuples: int) -> HostArray:
        type, width = array.attrib["type"], int(array.get("NumberOfComponents", 1))
        _require(tuples > 0 and width > 0 and "TimeStep" not in array.attrib)
        self._go_to(array)
        contents = self._inflated(self._decompress) if self._decompress else self._plain()
        if type == "String":
            values = np.array(contents.tobytes().decode().split("\0")[:-1], object)
        else:
            _require(_NUMBER.fullmatch(type))
            values = contents.view(type.lower())
        return values.reshape((tuples,) if width == 1 else (tuples, width))

    def _go_to(self, array: Element) -> None:
        """Appended data follows an underscore. Inline data follows its tag, and is in base64."""
        holder = self._appended if array.get("format") == "appended" else None
        self._file.seek(start := self._starts[array if holder is None else holder])
        first = self._file.read(256)
        start += len(first) - len(first := first.lstrip())
        if holder is None:
            _require(array.get("format") == "binary")
        else:
            _require(first.startswith(b"_") and 0 <= int(array.attrib["offset"]) < self._end)
            start += 1 + int(array.attrib["offset"])
        self._is_base64 = (
            holder is None or {"raw": False, "base64": True}[holder.attrib["encoding"]]
        )
        self._file.seek(start)

    def _bytes(self, size: int) -> HostArray:
        stored = np.empty(min(-(-size // 3) * 4 if self._is_base64 else size, self._end), np.uint8)
        _require(self._file.readinto(stored.data) == stored.size)  # type: ignore[attr-defined]
        if self._is_base64:
            stored = np.frombuffer(binascii.a2b_base64(stored.data, strict_mode=True), np.uint8)
        _require(stored.size >= size)
        return stored[:size]

    def _peek(self) -> int:
        """The number that an array begins with."""
        start = self._file.tell()
        number = int(self._bytes(self._count_type.itemsize).view(self._count_type)[0])
        self._file.seek(start)
        return number

    def _plain(self) -> HostArray:
        """The number of bytes, and then those. In base64, the two are encoded as one."""
        size, prefix = self._peek(), self._count_type.itemsize
        if self._is_base64:
            return self._bytes(prefix + size)[prefix:].copy()
        self._file.seek(prefix, os.SEEK_CUR)
        return self._bytes(size)

    def _inflated(self, decompress: Callable[[memoryview, int], bytes]) -> HostArray:
        """The number of blocks, their size, the last one's, each packed size, and then those."""
        sizes = self._bytes((3 + self._peek()) * self._count_type.itemsize).view(self._count_type)
        count, whole, last, *packed = sizes.tolist()
        size, ends = (count - 1) * whole + (last or whole), [0, *itertools.accumulate(packed)]
        _require(count and whole and last <= whole and size <= ends[-1] * _BEST_RATIO)
        source, values = self._bytes(ends[-1]).data, np.empty(size, np.uint8)

        def inflate(blocks: HostArray) -> None:
            for k in blocks.tolist():  # The assignment refuses a block of another size.
                target = values[k * whole : (k + 1) * whole]
                target.data[:] = decompress(source[ends[k] : ends[k + 1]], target.size)

        threads = min(1 + size // _BYTES_PER_THREAD, os.cpu_count() or 1, 8)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(inflate, np.array_split(np.arange(count), threads)))
        return values
