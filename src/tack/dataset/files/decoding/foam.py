"""OpenFOAM: the zones that VTK leaves out, and the doubles that it rounds to f32."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tack.dataset.exchange import names
from tack.dataset.exchange.columns import Column, unused_name
from tack.dataset.exchange.notices import warn
from tack.dataset.exchange.snapshots import Blocks, Mesh
from tack.dataset.files.complaints import damage
from tack.dataset.files.decoding.foam_files import FoamFile
from tack.lang.internal import HostArray

_IGNORED = re.compile(r"\..*|.*(~|\.(bak|BAK|old|orig|save))")
_PATCH = re.compile(r"([^\s{}();]+)\s*\{([^{}]*)\}")
_OWN_ORDER = [0, 3, 5, 1, 4, 2]  # Where a file has each of VTK's parts of a symmetric tensor.


class _Faces(NamedTuple):
    part: int
    type: str
    owners: HostArray
    points: HostArray  # Of one face after another, as the whole mesh numbers them.


class _Region:
    """A mesh of the case, or one processor's part of it, at a step."""

    def __init__(self, root: Path, name: str, step: float | None) -> None:
        times = {}
        for folder in root.iterdir():
            with suppress(ValueError):
                times[float(folder.name)] = folder / name
        earlier = [times[x] for x in sorted(times, reverse=True) if step is not None and x <= step]
        self._folders = [*earlier, root / "constant" / name]
        for file in self._folders[0].glob("*") if step in times else ():
            if file.is_file() and not _IGNORED.fullmatch(file.name):
                FoamFile(file).check()

    def field(self, name: str) -> FoamFile:
        return FoamFile(self._folders[0] / name)

    def mesh(self, name: str) -> FoamFile:
        """The latest such file, since a mesh may move or change."""
        for folder in self._folders:
            with suppress(FileNotFoundError):
                (file := FoamFile(folder / "polyMesh" / name)).check()
                return file
        raise FileNotFoundError(name)

    @cached_property
    def points(self) -> HostArray:
        return self.mesh("points").list_at(0, 3)[0]

    @cached_property
    def faces(self) -> tuple[HostArray, HostArray]:
        return self.mesh("faces").faces()

    @cached_property
    def sides(self) -> list[HostArray]:
        """The cells that own the faces, and those beyond the inner faces."""
        return [self.mesh(name).list_at(0)[0] for name in ("owner", "neighbour")]

    def count(self, on: str) -> int:
        if on == "cell":
            return 1 + max(int(cells.max(initial=-1)) for cells in self.sides)
        return len(self.points if on == "point" else self.sides[0])


def roots_of(path: Path) -> list[Path]:
    """The folder of the case, or those of its processors if only they have the mesh."""
    parts = [x for x in path.parent.glob("processor*") if x.name[9:].isdigit()]
    if not parts or (path.parent / "constant/polyMesh").exists():
        return [path.parent]
    return sorted(parts, key=lambda x: int(x.name[9:]))


def restore_foam(path: Path, step: float | None, case: Blocks, name: str = "") -> None:
    blocks = dict(case.blocks)
    if not isinstance(solid := blocks.get("internalMesh"), Mesh):
        for region, block in case.blocks if not name else ():
            if isinstance(block, Blocks) and region:
                restore_foam(path, step, block, "." if region == "defaultRegion" else region)
        return
    parts = [_Region(root, name, step) for root in roots_of(path)]
    boundary = blocks.get("boundary")
    listed = boundary.blocks if isinstance(boundary, Blocks) else []
    patches = {name: x for name, x in listed if name and isinstance(x, Mesh)}
    doubles = _Doubles(parts, solid, patches)
    for column in [None, *solid.tables["cells"]]:
        try:
            doubles.restore_points() if column is None else doubles.restore_field(column)
        except (ValueError, LookupError, FileNotFoundError) as error:
            what = "the points" if column is None else repr(column.name)
            warn(f"some values of {what} stay rounded to f32, as VTK reads them: {error}")
    taken: set[str] = set()
    for on in "cell", "point":
        for zone, by_part in _zones(parts, on).items():
            flags = [np.zeros(part.count(on), np.uint8) for part in parts]
            for own, ids in zip(flags, by_part, strict=True):
                own[ids] = 1
            taken.add(label := unused_name(names.SET_PREFIX + zone, taken, 1))
            solid.tables[f"{on}s"].append(Column(label, np.concatenate(flags), {}))
    if zones := _zones(parts, "face"):
        sheets: Any = [(zone, _sheet(parts, by_part, solid)) for zone, by_part in zones.items()]
        case.blocks.append(("faceZones", Blocks("MultiBlockDataSet", sheets)))


def _zones(parts: list[_Region], on: str) -> dict[str, list[HostArray]]:
    """For each zone, its ids in each part."""
    pattern = re.compile(rb"([^\s{}();]+)\s*\{[^{}]*?%sLabels\s*(?:List<label>)?" % on.encode())
    zones: dict[str, list[HostArray]] = {}
    for k, part in enumerate(parts):
        with suppress(FileNotFoundError):
            file, place = part.mesh(f"{on}Zones"), 0
            while found := pattern.search(file.body, place):
                ids, place = file.list_at(found.end())
                if not ((ids >= 0) & (ids < part.count(on))).all():
                    raise damage(f"{file.path} lists {on}s that the mesh does not have")
                name = found[1].decode(errors="replace").strip('"')
                zones.setdefault(name, [ids[:0]] * len(parts))[k] = ids
    return zones


def _sheet(parts: list[_Region], by_part: list[HostArray], solid: Mesh) -> Mesh:
    """Files have no place for a set of faces, so a zone of them is a block, as a patch is."""
    sizes, corners, first_point = [], [], 0
    for part, faces in zip(parts, by_part, strict=True):
        offsets, ids = part.faces
        sizes.append(own := np.diff(offsets)[faces])
        places = np.repeat(offsets[faces] - (own.cumsum() - own), own) + np.arange(own.sum())
        corners.append(ids[places] + first_point)
        first_point += part.count("point")
    used, ids = np.unique(np.concatenate(corners), return_inverse=True)
    sheet = Mesh("PolyData", {"points": [], "cells": [], "whole": []})
    sheet.coordinates = [Column("Points", solid.coordinates[0].values[used], {})]
    sheet.cell_lists = [(np.zeros(1, int), ids[:0])] * 4
    sheet.cell_lists[2] = np.append(0, np.concatenate(sizes).cumsum()), ids
    return sheet


class _Doubles:
    """Puts the files' values in the place of VTK's, where those are the same but for rounding."""

    def __init__(self, parts: list[_Region], solid: Mesh, patches: dict[str, Mesh]) -> None:
        self._parts, self._solid, self._patches = parts, solid, patches

    @cached_property
    def _faces(self) -> dict[str, list[_Faces]]:
        """For each patch, its faces in each part."""
        found: dict[str, list[_Faces]] = {}
        first_point = 0
        for k, part in enumerate(self._parts):
            owners, (offsets, ids) = part.sides[0], part.faces
            for name, entries in _PATCH.findall(part.mesh("boundary").body.decode("latin-1")):
                given = dict(re.findall(r"(\w+)\s+(\w+)\s*;", entries))
                start = int(given.get("startFace", 0))
                end = start + int(given.get("nFaces", 0))
                points = ids[offsets[start] : offsets[end]] + first_point
                faces = _Faces(k, given.get("type", ""), owners[start:end], points)
                found.setdefault(name, []).append(faces)
            first_point += len(part.points)
        return found

    def _point_ids(self, name: str) -> HostArray:
        return np.concatenate([faces.points for faces in self._faces[name]])

    def restore_points(self) -> None:
        points = np.concatenate([part.points for part in self._parts])
        if self._parts[0].mesh("points").needs_doubles(points):
            _put(self._solid.coordinates, None, points)
            for name, patch in self._patches.items():
                own = patch.coordinates[0].values.astype(np.float64)
                own[patch.cell_lists[2][1]] = points[self._point_ids(name)]
                _put(patch.coordinates, None, own)

    def restore_field(self, column: Column) -> None:
        name, width, solid = column.name, column.width, self._solid
        files = [part.field(name) for part in self._parts]
        pairs = zip(files, (part.count("cell") for part in self._parts), strict=True)
        inner: Any = [file.values_after(rb"\binternalField", count, width) for file, count in pairs]
        if any(x is None for x in inner):  # It is a formula, or refers to another entry.
            return
        order = _OWN_ORDER if width == 6 else slice(None)
        if not files[0].needs_doubles(values := np.concatenate(inner)[:, order]):
            return
        _put(solid.tables["cells"], name, values)
        count = len(solid.coordinates[0].values)
        outer: tuple[list[HostArray], list[HostArray]] = [], []
        for patch_name, patch in self._patches.items():
            key = rb"(?<![\w.])%s\s*\{[^{}]*?\bvalue" % re.escape(patch_name.encode("latin-1"))
            rows = []
            for part, _, owners, _ in (faces := self._faces[patch_name]):
                given = files[part].values_after(key, len(owners), width)
                rows.append(inner[part][owners] if given is None else given)
            offsets, ids = patch.cell_lists[2]
            on_faces = np.concatenate(rows)[:, order]
            # VTK knows conditions that list no values, such as noSlip. Those stay as it has them.
            vtks = {x.name: x.values for x in patch.tables["cells"]}[name].reshape(-1, width)
            on_faces = on_faces if _agree(on_faces, vtks) else vtks.astype(np.float64)
            _put(patch.tables["cells"], name, on_faces)
            spread = _spread(on_faces, offsets)
            _put(
                patch.tables["points"], name, _means(ids, spread, len(patch.coordinates[0].values))
            )
            if faces[0].type in ("patch", "wall"):
                outer[0].append(self._point_ids(patch_name))
                outer[1].append(spread)
        # A point on a patch that bounds the flow has the mean of those faces, not of its cells.
        offsets, ids = solid.cell_lists[0]
        means = _means(ids, _spread(values, offsets), count)
        if outer[0]:
            ids, spread = map(np.concatenate, outer)
            means[ids] = _means(ids, spread, count)[ids]
        _put(solid.tables["points"], name, means)


def _spread(values: HostArray, offsets: HostArray) -> HostArray:
    return np.repeat(values, np.diff(offsets), axis=0)


def _means(ids: HostArray, values: HostArray, count: int) -> HostArray:
    sums = np.column_stack([np.bincount(ids, part, count) for part in values.T])
    means: HostArray = sums / np.bincount(ids, minlength=count).clip(1)[:, None]
    return means


def _agree(exact: HostArray, rounded: HostArray) -> bool:
    return not (abs(exact - rounded) > 5e-7 * np.nanmax(abs(exact), initial=1e-30)).any()


def _put(columns: list[Column], name: str | None, values: HostArray) -> None:
    for k, column in enumerate(columns):
        if name in (None, column.name):
            fitted = values.reshape(column.values.shape).astype(np.float64)
            if not _agree(fitted, column.values):
                raise ValueError("VTK derives others than the files give")
            columns[k] = column._replace(values=fitted)
