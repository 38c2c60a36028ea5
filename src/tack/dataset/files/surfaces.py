"""Writing STL, PLY and OBJ, which hold a surface and little else."""

import numpy as np

from tack.dataset.dataset import DataSet
from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.exporting import Exporter
from tack.dataset.exchange.notices import warn
from tack.dataset.exchange.snapshots import Mesh, snapshot_of
from tack.dataset.field import Field
from tack.dataset.files.decoding.ply import PLY_TYPES
from tack.dataset.filters.reshaping.tetrahedralize import triangulate
from tack.dataset.origins import box_of, middle_if_far
from tack.dataset.pieces.remove_ghosts import remove_ghosts
from tack.dataset.shapes import Triangle, Vertex
from tack.lang.internal import HostArray

SUFFIXES = ".stl", ".ply", ".obj"
_LEAST_DIMENSION = {".stl": 2, ".ply": 2, ".obj": 0}
_HOLDS = {
    ".stl": "no fields",
    ".ply": "only normals and texture coordinates on points, colours of 3 or 4 u8, and the scalars "
    "that were read from one",
    ".obj": "only normals and texture coordinates on points, and ascending GroupIds on cells",
}
_COLOURS = "red green blue alpha"
_PLY_POINTS = {
    "points": "x y z",
    "normals": "nx ny nz",
    "texture_coordinates": "u v",
    "colours on points": _COLOURS,
}
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def surface_bytes(data: DataSet, fields: list[tuple[str, Field]], suffix: str) -> bytes:
    is_cloud = suffix == ".ply" and data.topology.shapes == (Vertex,)
    for shape in () if is_cloud else data.topology.shapes:
        if not _LEAST_DIMENSION[suffix] <= shape.DIMENSION <= 2:
            remedy = ": write extract_surface(data)" if shape.DIMENSION == 3 else ""
            raise ValueError(f"a {suffix} file cannot hold a {shape.__name__} cell{remedy}")
    # These formats have no place for marks, ids or field data, so ghost cells must not go either.
    bare = data.successor(data.topology, data.geometry)
    bare.fields.update({(name, field.space): field for name, field in fields})
    bare.ghosts, bare.field_data, bare._file_notes = data.ghosts, {}, {}
    if bare.ghosts is not None:
        bare = remove_ghosts(bare)
        bare.ghosts = None
    if suffix == ".stl" and not fields and bare.topology.shapes not in ((), (Triangle,)):
        bare = triangulate(bare)
    mesh = snapshot_of(Exporter(bare, copy=False).grid("PolyData"))
    assert isinstance(mesh, Mesh)
    properties = {(x.space.on, name) for name, x in fields if "is_ply_property" in x._file_notes}
    slots = _slots(mesh, suffix, properties if suffix == ".ply" else set())
    if suffix == ".stl":
        return _stl_bytes(_as_f32(mesh.coordinates[0].values)[mesh.cell_lists[2][1]])
    return _obj_bytes(mesh, slots) if suffix == ".obj" else _ply_bytes(mesh, slots)


def _slots(mesh: Mesh, suffix: str, properties: set[tuple[str, str]]) -> dict[str, Column]:
    """What each field is in the file. One that has no place there is refused."""
    slots: dict[str, Column] = {}
    lacking = []
    is_cloud = suffix == ".ply" and len(mesh.cell_lists[0][1])  # Its vertices are not written.
    for on in "points", "cells":
        for column in mesh.tables[on]:
            has_place = suffix != ".stl" and not column.is_text and not (is_cloud and on == "cells")
            slot = _slot_of(column, on, suffix) if has_place else None
            if has_place and (on, column.name) in properties and _is_property(column):
                slot = f"{column.name} of {on}"
            if slot is None or slots.setdefault(slot, column) is not column:
                lacking.append(column.name)
    if lacking:
        kept = list(dict.fromkeys(column.name for column in slots.values()))
        raise ValueError(
            f"a {suffix} file holds {_HOLDS[suffix]}, and so not {', '.join(map(repr, lacking))}: "
            f"pass fields={kept} to write it without"
        )
    return slots


def _is_property(column: Column) -> bool:
    is_word = column.name.split() == [column.name] and column.name not in ("x", "y", "z")
    return is_word and column.values.ndim == 1 and column.values.dtype.name in PLY_TYPES


def _slot_of(column: Column, on: str, suffix: str) -> str | None:
    values = column.values
    if on == "points" and "normals" in column.roles:
        return "normals"
    if on == "points" and "texture_coordinates" in column.roles and column.width == 2:
        return "texture_coordinates"
    if suffix == ".ply" and values.dtype == np.uint8 and column.width in (3, 4):
        return f"colours on {on}"
    if suffix == ".obj" and (on, column.name, column.width) == ("cells", "GroupIds", 1):
        is_numbering = np.isin(values, np.arange(len(values) + 2**16)).all()
        return "groups" if is_numbering and (values[1:] >= values[:-1]).all() else None
    return None


def _as_f32(points: HostArray) -> HostArray:
    rounded = points.astype(np.float32)
    if middle_if_far(*box_of(points)) is not None and (rounded != points).any():
        warn(
            "a .stl file has f32 positions, and this mesh is so far from zero that they are "
            f"off by up to {np.nanmax(abs(rounded - points)):.2g}: move it, or write .obj or .vtp"
        )
    return rounded


def _stl_bytes(corners: HostArray) -> bytes:
    facets = np.zeros(len(corners) // 3, _FACET)
    facets["corners"] = corners.reshape(-1, 3, 3)
    a, b, c = (corners[k::3].astype(np.float64) for k in range(3))
    with np.errstate(all="ignore"):
        normals = np.cross(b - a, c - a)
        facets["normal"] = np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True))
    return b"Written by Tack".ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


def _ply_bytes(mesh: Mesh, slots: dict[str, Column]) -> bytes:
    """VTK's writer would round doubles."""

    def listed(on: str, usual: dict[str, str]) -> tuple[list[str], list[HostArray]]:
        """The lines that declare them, and their bytes, with a row for each point or face."""
        lines, parts = [], []
        own = {slot: x.name for slot, x in slots.items() if slot.endswith(f" of {on}")}
        for slot, names in (usual | own).items():
            if column := present.get(slot):
                values = column.values
                if slot in usual and not slot.startswith("colours"):
                    values = values.astype("<f4" if values.dtype == np.float32 else "<f8")
                type = PLY_TYPES[values.dtype.name]
                lines += [f"property {type} {name}" for name in names.split()[: column.width]]
                parts.append(np.ascontiguousarray(values).reshape(-1, column.width).view(np.uint8))
        return lines, parts

    present, (offsets, ids) = {"points": mesh.coordinates[0], **slots}, mesh.cell_lists[2]
    sizes = np.diff(offsets)
    on_points, point_parts = listed("points", _PLY_POINTS)
    on_faces, face_parts = listed("cells", {"colours on cells": _COLOURS} if len(sizes) else {})
    count_name, count_type = ("uchar", "u1") if sizes.max(initial=0) < 256 else ("int", "<i4")
    # A face is its count, its ids and its colour, so the ids go in between the other two.
    counts = sizes.astype(count_type)[:, None].view(np.uint8)
    fixed = np.hstack([counts, *face_parts])
    places = np.repeat(np.arange(len(sizes)) * fixed.shape[1] + counts.shape[1], 4 * sizes)
    faces = np.insert(fixed.ravel(), places, ids.astype("<i4").view(np.uint8))
    header = [
        *("ply", "format binary_little_endian 1.0", "comment Written by Tack"),
        *(f"element vertex {len(point_parts[0])}", *on_points),
        *(f"element face {len(sizes)}", f"property list {count_name} int vertex_indices"),
        *(*on_faces, "end_header\n"),
    ]
    return "\n".join(header).encode() + np.hstack(point_parts).tobytes() + faces.tobytes()


def _obj_bytes(mesh: Mesh, slots: dict[str, Column]) -> bytes:
    """VTK's writer would leave out vertices and groups."""
    rows = {
        "v": mesh.coordinates[0],
        "vt": slots.get("texture_coordinates"),
        "vn": slots.get("normals"),
    }
    lines = ["# Written by Tack"]
    for keyword, column in rows.items():
        lines += (
            f"{keyword} {' '.join(row)}" for row in (column.values.astype(str) if column else ())
        )
    corner = "/".join("{0}" if column else "" for column in rows.values()).rstrip("/")
    groups = iter(slots["groups"].values.astype(int).tolist() if "groups" in slots else ())
    group = -1
    for keyword, (offsets, ids) in zip("plf", mesh.cell_lists, strict=False):
        corners = list(map((corner if keyword == "f" else "{0}").format, (ids + 1).tolist()))
        for start, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
            # VTK numbers the groups by counting their lines, so an empty one needs its line too.
            previous, group = group, next(groups, -1)
            lines += (f"g group_{number}" for number in range(previous + 1, group + 1))
            lines.append(f"{keyword} {' '.join(corners[start:end])}")
    return "\n".join([*lines, ""]).encode()
