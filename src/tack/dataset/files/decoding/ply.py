"""PLY, of whose properties VTK reads only those that it knows, and only as f32 or u8."""

import re
import struct
from pathlib import Path

import numpy as np

from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.files.complaints import damage
from tack.dataset.files.decoding.digits import numbers_in
from tack.lang.internal import HostArray

PLY_TYPES = {
    "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort", "int32": "int",
    "uint32": "uint", "float32": "float", "float64": "double",
}  # fmt: skip
_TYPES = {word: np.dtype(name) for name, other in PLY_TYPES.items() for word in (name, other)}
# The properties of which VTK makes each of its arrays.
_GROUPS = {
    "Normals": ["nx ny nz"],
    "TCoords": ["u v", "s t", "texture_u texture_v"],
    "RGB": ["red green blue", "diffuse_red diffuse_green diffuse_blue"],
    "RGBA": ["red green blue alpha", "diffuse_red diffuse_green diffuse_blue alpha"],
}
_ID_LISTS = "vertex_indices", "vertex_index"
_NOTED = {"_file_notes": {"is_ply_property": True}}

Properties = dict[str, HostArray]  # Lists have a row each, or if their lengths differ, one in all.


def ply_elements(path: Path) -> dict[str, Properties]:
    contents = path.read_bytes()
    if not (end := re.search(rb"end_header[ \t]*\r?\n?", contents)):
        raise damage("its header has no end")
    header, body = contents[: end.start()].decode("latin-1"), contents[end.end() :]
    found, place = {}, 0
    try:
        order = {"binary_big_endian": ">", "binary_little_endian": "<", "ascii": ""}[
            header.partition("format")[2].split()[0]
        ]
        body = body if order else numbers_in(body).tobytes()  # Then every value is a double.
        for section in re.split(r"(?m)^\s*element\s", header)[1:]:
            lines = map(str.split, re.findall(r"(?m)^\s*property\s+(?:list\s)?(.*)", section))
            types = {name: [_TYPES[word] for word in words] for *words, name in lines}
            stored = {
                name: [np.dtype(order + x.char) if order else np.dtype(float) for x in each]
                for name, each in types.items()
            }
            element, count = section.split()[:2]
            values, place = _rows(body, place, int(count), stored)
            found[element] = {name: x.astype(types[name][-1]) for name, x in values.items()}
    except (KeyError, IndexError, ValueError, OverflowError, struct.error) as error:
        raise damage(f"its values are not those that its header calls for: {error}") from None
    return found


def _rows(
    body: bytes, start: int, count: int, types: dict[str, list[np.dtype]]
) -> tuple[Properties, int]:
    """The values, and where they end. A list has two types: of its length, and of its items."""

    def row_at(place: int) -> tuple[dict[str, tuple[int, int]], int]:
        spans = {}
        for name, (*head, item) in types.items():
            length = 1
            for type in head:
                (length,) = struct.unpack_from(
                    type.str[0].replace("|", "=") + type.char, body, place
                )
                place += type.itemsize
            if length < 0:
                raise ValueError(f"a list has the length {length}")
            spans[name] = place, int(length)
            place += int(length) * item.itemsize
        return spans, place

    def column(place: int, width: int, type: np.dtype) -> HostArray:
        return np.ndarray((count, width), type, body, place, (end - start, type.itemsize))

    if count <= 0 or not types:
        return {}, start
    first, end = row_at(start)
    lists = [(*first[name], each[0]) for name, each in types.items() if each[1:]]
    if (last := start + count * (end - start)) <= len(body) and all(
        (column(place - type.itemsize, 1, type) == length).all() for place, length, type in lists
    ):
        return {name: column(*first[name], types[name][-1]) for name in types}, last
    parts: dict[str, list[bytes]] = {name: [] for name in types}
    for _ in range(count):
        spans, start = row_at(start)
        if start > len(body):
            raise ValueError("it ends early")
        for name, (place, length) in spans.items():
            parts[name].append(body[place : place + length * types[name][-1].itemsize])
    shapes = {name: (count if len(set(map(len, x))) == 1 else 1, -1) for name, x in parts.items()}
    return {
        name: np.frombuffer(b"".join(x), types[name][-1]).reshape(shapes[name])
        for name, x in parts.items()
    }, start


def restore_ply(elements: dict[str, Properties], surface: Mesh) -> None:
    on_points, on_faces = dict(elements.get("vertex", {})), dict(elements.get("face", {}))
    if not on_points.keys() >= set("xyz"):
        return
    # VTK repeats a point to which its faces give different texture coordinates.
    sources, count = np.arange(len(surface.coordinates[0].values)), len(on_points["x"])
    ids = [on_faces.pop(name).ravel() for name in _ID_LISTS if name in on_faces]
    on_faces.pop("texcoord", None)
    if len(sources) > count:
        sources[count:] = 0
        sources[surface.cell_lists[2][1]] = ids[0]
    on_points = {name: x[sources] if len(x) == count else x for name, x in on_points.items()}
    if (points := np.hstack([on_points.pop(x) for x in "xyz"])).dtype.name in ("float64", "int32"):
        surface.coordinates = [Column("Points", points.astype(np.float64), {})]
    counts = len(sources), len(surface.cell_lists[2][0]) - 1
    for on, given, count in zip(("points", "cells"), (on_points, on_faces), counts, strict=True):
        columns = [x for column in surface.tables[on] for x in _restored(column, given)]
        for name, values in given.items():
            if len(values) != count:
                raise UnsupportedError(f"the property {name!r}, of uneven lists, is not supported")
            flat = values[:, 0] if values.shape[1] == 1 else values
            columns += [Column(name, flat, _NOTED)] if values.size else []
        surface.tables[on] = columns


def _restored(column: Column, given: Properties) -> list[Column]:
    """It takes its properties out of `given`, unless they are not of its kind of type."""
    for group in map(str.split, _GROUPS.get(column.name, ())):
        if given.keys() >= set(group):
            values = np.hstack([given[name] for name in group])
            if values.dtype.char not in ("B" if column.name.startswith("RGB") else "fd"):
                return []
            for name in group:
                del given[name]
            return [column._replace(values=values)]
    return [] if column.name in given else [column]
