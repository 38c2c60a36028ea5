"""What a VTK object holds, as NumPy arrays and plain data that can go to another process.

A snapshot views VTK's memory, and nothing in it has been checked yet.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tack.dataset.exchange.arrays import host_values
from tack.dataset.exchange.columns import Column, column_of, columns_of, text_of
from tack.dataset.exchange.library import is_a, model
from tack.dataset.exchange.notices import UnsupportedError
from tack.lang.internal import HostArray

# A class comes before those that it derives from.
_KINDS = (
    "ImageData", "RectilinearGrid", "StructuredGrid", "UnstructuredGrid", "PolyData",
    "ExplicitStructuredGrid", "PointSet",
)  # fmt: skip


@dataclass
class Mesh:
    kind: str  # VTK's class, without its "vtk".
    tables: dict[str, list[Column]]  # The arrays on the "points", the "cells" and the "whole".
    time: float | None = None
    extent: tuple[int, ...] = ()
    frame: HostArray | None = None  # An image's origin, spacing and three rows of direction.
    coordinates: list[Column] = field(default_factory=list)  # The points, or the three axes.
    # Offsets and connectivity. A vtkPolyData has four pairs: vertices, lines, polygons, strips.
    cell_lists: list[tuple[HostArray, HostArray]] = field(default_factory=list)
    cell_types: HostArray | None = None

    @property
    def whole(self) -> list[Column]:
        return self.tables["whole"]


@dataclass
class Pieces:
    meshes: list[Mesh]


@dataclass
class Blocks:
    kind: str
    blocks: list[tuple[str | None, "Snapshot"]]
    whole: list[Column] = field(default_factory=list)
    time: float | None = None


Snapshot: TypeAlias = Mesh | Pieces | Blocks | None


def parts_in(snapshot: Snapshot) -> Iterator[Mesh | Blocks]:
    """Every mesh and every list of blocks, the outermost first."""
    if isinstance(snapshot, Pieces):
        yield from snapshot.meshes
    elif snapshot is not None:
        yield snapshot
        for _, block in snapshot.blocks if isinstance(snapshot, Blocks) else ():
            yield from parts_in(block)


def meshes_in(snapshot: Snapshot) -> list[Mesh]:
    return [part for part in parts_in(snapshot) if isinstance(part, Mesh)]


def at_time(snapshot: Snapshot, time: float) -> Snapshot:
    for part in parts_in(snapshot):
        part.time = time
    return snapshot


def as_pieces(snapshot: Snapshot, keeps: Callable[[], bool]) -> Snapshot:
    """With pieces for every leaf. `keeps` is asked once about each mesh, in order."""
    if not isinstance(snapshot, Blocks):
        return Pieces([mesh for mesh in meshes_in(snapshot) if keeps()])
    snapshot.blocks = [(name, as_pieces(block, keeps)) for name, block in snapshot.blocks]
    return snapshot


def snapshot_of(source: Any) -> Snapshot:
    if source is None:
        return None
    if is_a(source, "vtkPartitionedDataSet"):
        return _pieces_of(source)
    if is_a(source, "vtkPartitionedDataSetCollection"):
        kind, count = "PartitionedDataSetCollection", source.GetNumberOfPartitionedDataSets()
        block_at = source.GetPartitionedDataSet
    elif is_a(source, "vtkMultiBlockDataSet"):
        kind, count, block_at = "MultiBlockDataSet", source.GetNumberOfBlocks(), source.GetBlock
    else:
        return _mesh_of(source)
    key = model.vtkCompositeDataSet.NAME()
    names = (
        source.GetMetaData(k).Get(key) if source.HasMetaData(k) else None for k in range(count)
    )
    blocks = [(text_of(name), snapshot_of(block_at(k))) for k, name in enumerate(names)]
    return Blocks(kind, blocks, columns_of(source.GetFieldData()), _time_of(source))


def _pieces_of(source: Any) -> Pieces:
    """Without the empty slots, which stand for the pieces of other ranks."""
    slots = (source.GetPartitionAsDataObject(k) for k in range(source.GetNumberOfPartitions()))
    meshes = [_mesh_of(piece) for piece in slots if piece is not None]
    shared = columns_of(source.GetFieldData())
    for mesh in meshes:  # In Tack, each piece describes the whole.
        own = {column.name for column in mesh.tables["whole"]}
        mesh.tables["whole"] += [column for column in shared if column.name not in own]
        mesh.time = _time_of(source) if mesh.time is None else mesh.time
    return Pieces(meshes)


def _mesh_of(grid: Any) -> Mesh:
    kind = next((each for each in _KINDS if is_a(grid, f"vtk{each}")), None)
    if kind is None or (kind == "PointSet" and grid.GetNumberOfCells()):
        raise UnsupportedError(
            f"a {grid.GetClassName()} is not supported: Tack takes images, grids, polygonal data, "
            "and blocks or partitions of those"
        )
    tables = {"points": grid.GetPointData(), "cells": grid.GetCellData()}
    tables["whole"] = grid.GetFieldData()
    mesh = Mesh(kind, {on: columns_of(table) for on, table in tables.items()}, _time_of(grid))
    if kind in _KINDS[:3]:
        mesh.extent = grid.GetExtent()
    if kind == "ImageData":
        numbers = *grid.GetOrigin(), *grid.GetSpacing(), *grid.GetDirectionMatrix().GetData()
        mesh.frame = np.reshape(numbers, (5, 3))
    elif kind == "RectilinearGrid":
        axes = grid.GetXCoordinates(), grid.GetYCoordinates(), grid.GetZCoordinates()
        mesh.coordinates = [_coordinates(axis, (0,)) for axis in axes]
    else:
        points = grid.GetPoints()
        mesh.coordinates = [_coordinates(None if points is None else points.GetData(), (0, 3))]
    if kind == "PolyData":
        lists = grid.GetVerts(), grid.GetLines(), grid.GetPolys(), grid.GetStrips()
        mesh.cell_lists = [_arrays_of(cells) for cells in lists]
    elif kind in ("UnstructuredGrid", "ExplicitStructuredGrid", "PointSet"):
        mesh.cell_lists = [_arrays_of(None if kind == "PointSet" else grid.GetCells())]
    if kind == "UnstructuredGrid":
        types = grid.GetCellTypes() if len(mesh.cell_lists[0][0]) > 1 else None
        mesh.cell_types = np.empty(0, np.uint8) if types is None else host_values(types)
    return mesh


def _coordinates(source: Any, empty_shape: tuple[int, ...]) -> Column:
    if source is None:
        return Column("", np.empty(empty_shape, np.float32), {})
    return column_of(source)


def _arrays_of(cells: Any) -> tuple[HostArray, HostArray]:
    if cells is None or cells.GetNumberOfCells() <= 0:
        return np.zeros(1, np.int32), np.empty(0, np.int32)
    return host_values(cells.GetOffsetsArray()), host_values(cells.GetConnectivityArray())


def _time_of(source: Any) -> float | None:
    key, information = model.vtkDataObject.DATA_TIME_STEP(), source.GetInformation()
    return float(information.Get(key)) if information.Has(key) else None
