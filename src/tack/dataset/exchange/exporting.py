"""From one of Tack's datasets to one of VTK's.

Filters carry a dataset's `_file_notes` along unchanged. So each note is used only after a check
that it still describes the data.
"""

from typing import Any

import numpy as np

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, to_host
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.collection import Collection
from tack.dataset.connectivity.validation import check_cells, check_point_ids
from tack.dataset.dataset import DataSet
from tack.dataset.exchange import names
from tack.dataset.exchange.arrays import host_view, is_host, vtk_array_over
from tack.dataset.exchange.cells import POLY_VERTEX, TRIANGLE_STRIP, HostCells, offsets_of, rejoined
from tack.dataset.exchange.columns import Column, fill_table, narrowed, vtk_array_of
from tack.dataset.exchange.library import core, model
from tack.dataset.exchange.placing import first_point
from tack.dataset.field import Field
from tack.dataset.shapes import PIXEL, SHAPES
from tack.dataset.topology import StructuredTopology
from tack.lang.internal import HostArray
from tack.lang.ndarray import Array

_NORMALS = {"points": ("normals",), "cells": ("normals", "cell_normals")}
# By type of cell, which of a vtkPolyData's four lists has it.
_LISTS = {k: x.DIMENSION for k, x in SHAPES.items()} | {POLY_VERTEX: 0, TRIANGLE_STRIP: 3}


def natural_kind(data: DataSet) -> str:
    """The class that fits best, or `vtkPolyData` if the dataset was one and still can be."""
    kind = kinds_for(data)[0]
    was_polydata = data._file_notes.get("kind") == "PolyData" and kind == "UnstructuredGrid"
    return "PolyData" if was_polydata and data.topology.dimension < 3 else kind


def describe_whole(
    target: Any, data: DataSet | Collection, *, names_all: bool, time: float | None = None
) -> None:
    """Give VTK's object the field data, the time (or `time` for it), and an image its unit."""
    labels = data._file_notes.get("field_data", {})
    columns = {}
    for name, given in data.field_data.items():
        values = np.array(given, ndmin=1)
        if values.dtype.kind not in "biufUO" or values.dtype == np.float16:
            raise ValueError(f"VTK cannot hold the field data {name!r}, which is {values.dtype}")
        values = values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="))
        columns[name] = Column(name, values, labels.get(name, {}))
    if data.time is not None:
        time = data.time if time is None else time
        target.GetInformation().Set(model.vtkDataObject.DATA_TIME_STEP(), time)
        noted = labels.get(names.TIME, {})
        noted = {**noted, "unit": getattr(data, "time_unit", noted.get("unit"))}
        columns[names.TIME] = narrowed(Column(names.TIME, np.array([time], float), noted))
    if isinstance(data, DataSet) and data.unit is not None and target.IsA("vtkImageData"):
        columns[names.UNIT] = Column(names.UNIT, np.ones(1), {"unit": data.unit})
    fill_table(target.GetFieldData(), list(columns.values()), names_all=names_all)


class Exporter:
    """It takes those of the `fields` that are on points or cells, by default of all.

    A file gets the sets of points and cells too, and a name for every array.
    """

    def __init__(
        self,
        data: DataSet,
        *,
        copy: bool,
        fields: list[tuple[str, Field]] | None = None,
        is_file: bool = False,
        time: float | None = None,
    ) -> None:
        self._data, self._shares = data, not copy and is_host(data.device)
        self._fields = data.fields.pairs() if fields is None else fields
        self._is_file, self._time, self.notes = is_file, time, dict(data._file_notes)

    def grid(self, kind: str) -> Any:
        """`kind` is a VTK class without its "vtk"."""
        kinds = kinds_for(self._data)
        on_cells = self.columns("cells")
        if kind in ("PolyData", "UnstructuredGrid"):
            grid, on_cells = self._unstructured(kind, on_cells)
        elif kind in kinds:
            grid = self._grid(kind)
        else:
            raise ValueError(f"a vtk{kind} cannot hold this dataset, which is a vtk{kinds[0]}")
        fill_table(grid.GetPointData(), self.columns("points"), names_all=self._is_file)
        fill_table(grid.GetCellData(), on_cells, names_all=self._is_file)
        describe_whole(grid, self._data, names_all=self._is_file, time=self._time)
        return grid

    def _host(self, values: Operand) -> HostArray:
        if self._shares and isinstance(values, Array) and values.layout == "aos":
            return host_view(values._dense())
        return to_host(values)

    # --- Points ---

    def _grid(self, kind: str) -> Any:
        dims, start = _extent_of(self._data)
        if kind == "ImageData":
            grid = self._image(start)
        elif kind == "RectilinearGrid":
            grid = self._rectilinear()
        else:
            grid = model.vtkStructuredGrid()
            grid.SetPoints(self._points())
        grid.SetExtent([k for low, n in zip(start, dims, strict=True) for k in (low, low + n - 1)])
        return grid

    def _image(self, start: tuple[int, ...]) -> Any:
        frame, grid = _frame_of(self._data), model.vtkImageData()
        first = self._data.origin + frame[0]
        frame[0] = self.notes.get("image_origin", np.nan)
        if (first_point(frame, start) != first).any():
            frame[0] = first - (frame[2:] * frame[1]) @ start
        grid.SetOrigin(*frame[0])
        grid.SetSpacing(*frame[1])
        grid.SetDirectionMatrix(*frame[2:].ravel())
        return grid

    def _rectilinear(self) -> Any:
        data, grid = self._data, model.vtkRectilinearGrid()
        positions: Any = data.geometry.values
        if isinstance(positions, CartesianProduct):
            axes = [self._host(axis) for axis in (positions.x, positions.y, positions.z)]
        else:
            first, spacing = _frame_of(data)[:2]
            axes = [first[k] + spacing[k] * np.arange(positions.dims[k]) for k in range(3)]
        x, y, z = self._coordinates(axes, data.origin, "")
        grid.SetXCoordinates(x)
        grid.SetYCoordinates(y)
        grid.SetZCoordinates(z)
        return grid

    def _points(self) -> Any:
        data, points = self._data, core.vtkPoints()
        positions = self._host(positions_of(data))
        points.SetData(*self._coordinates([positions], [data.origin], "Points"))
        return points

    def _coordinates(self, parts: list[HostArray], shifts: Any, name: str) -> list[Any]:
        """World coordinates are doubles if there is an origin, unless they fit their old type."""
        noted = self.notes.get("coordinates", [])
        noted = noted if len(noted) == len(parts) else [(name, {})] * len(parts)
        arrays = []
        for values, shift, (old_name, labels) in zip(parts, shifts, noted, strict=True):
            if any(self._data.origin):
                # Subtracting zero, unlike adding it, keeps the sign of a negative zero.
                values = values.astype(np.float64) - (0 - np.array(shift))
            column = Column(old_name, values, {**labels, "unit": self._data.unit})
            arrays.append(vtk_array_of(narrowed(column)))
        return arrays

    # --- Cells ---

    def cells(self) -> HostCells:
        """They are checked, since a shared array can have changed, and VTK trusts what it gets."""
        topology = self._data.topology
        ids = self._host(topology.connectivity)
        if len(topology.shapes) > 1 or not topology.reference_cells:
            types, offsets = self._host(topology.types), self._host(topology.offsets)
            check_cells(types, offsets, ids, topology.num_points)
            return HostCells(types.astype(np.uint8, copy=False), offsets, ids)
        number, size = next(((s.ID, s.NUM_POINTS) for s in topology.shapes), (0, 1))
        offsets = np.arange(0, len(ids) + 1, size)
        check_point_ids(offsets, ids, topology.num_points)
        return HostCells(np.full(topology.num_cells, number, np.uint8), offsets, ids)

    def _unstructured(self, kind: str, columns: list[Column]) -> tuple[Any, list[Column]]:
        """The grid, and the arrays for the cells that it has, in their order."""
        if kind == "PolyData" and self._data.topology.dimension == 3:
            raise ValueError("a vtkPolyData cannot hold 3D cells: use extract_surface first")
        cells, grid = self.cells(), getattr(model, f"vtk{kind}")()
        grid.SetPoints(self._points())
        if self._is_file and "runs" in self.notes:
            cells, columns = _with_strips(cells, columns, self.notes["runs"])
        if kind == "UnstructuredGrid":
            grid.SetCells(
                vtk_array_over(cells.types), _cell_array(cells.offsets, cells.connectivity)
            )
            return grid, columns
        return grid, _rows(columns, _fill_lists(grid, cells))

    # --- Arrays ---

    def columns(self, on: str) -> list[Column]:
        data = self._data
        columns = [self._column(name, x) for name, x in self._fields if x.space.on == on]
        if not any("normals" in column.roles for column in columns):
            columns = [_as_normals(x) if x.name in _NORMALS[on] else x for x in columns]
        if (ghosts := getattr(data.ghosts, on, None)) is not None:
            columns.append(Column(names.GHOSTS, self._host(ghosts), {}))
        if data.global_ids and (ids := getattr(data.global_ids, on)) is not None:
            name = data.global_ids._names.get(on, names.GLOBAL_IDS)
            usual = {"roles": ["global_ids"], "_file_notes": {"vtk_type": core.VTK_ID_TYPE}}
            labels = self.notes.get("global_ids", {}).get(on, usual)
            columns.append(narrowed(Column(name, self._host(ids), labels)))
        for name, members in data.sets.items() if self._is_file else ():
            if members.on == on:
                flags = np.zeros(data.topology.count(on), np.uint8)
                flags[members.ids.numpy()] = 1
                columns.append(Column(names.SET_PREFIX + name, flags, {}))
        # The last to claim a role gets it. Only then do the arrays return to their old order.
        holders = {role: column for column in columns for role in column.roles}
        for k, column in enumerate(columns):
            roles = [role for role in column.roles if holders[role] is column]
            columns[k] = column._replace(labels={**column.labels, "roles": roles})
        places = {name: k for k, name in enumerate(self.notes.get("order", {}).get(on, ()))}
        return sorted(columns, key=lambda column: places.get(column.name, len(places)))

    def _column(self, name: str, field: Field) -> Column:
        values = self._host(field.values)
        if field.strings is not None:
            if values.size and not 0 <= values.min() <= values.max() < len(field.strings):
                raise ValueError(f"the field {name!r} has values that are none of its strings")
            values = np.array(field.strings, object)[values]
        return Column(name, values, field.labels())


def _as_normals(column: Column) -> Column:
    """An array that came from VTK without that role goes back without it."""
    fits = column.width == 3 and column.values.dtype.kind == "f" and not column.notes
    roles = column.roles | {"normals"} if fits else column.roles
    return column._replace(labels={**column.labels, "roles": roles})


def _rows(columns: list[Column], ids: HostArray | None) -> list[Column]:
    return columns if ids is None else [x._replace(values=x.values[ids]) for x in columns]


def _with_strips(
    cells: HostCells, columns: list[Column], runs: bytes
) -> tuple[HostCells, list[Column]]:
    """Parts are one cell again only if they are unchanged, and agree in all their values."""
    whole = rejoined(cells, runs)
    if whole is None or whole.parents is None:
        return cells, columns
    joined = _rows(columns, np.searchsorted(whole.parents, np.arange(len(whole.types))))
    pairs = zip(_rows(joined, whole.parents), columns, strict=True)
    agree = all(np.array_equal(a.values, b.values, equal_nan=not a.is_text) for a, b in pairs)
    return (whole, joined) if agree else (cells, columns)


def _fill_lists(surface: Any, cells: HostCells) -> HostArray | None:
    """Deal the cells into a vtkPolyData's lists. The result is their new order, if they mix."""
    offsets, ids = cells.offsets, cells.connectivity
    if (is_pixel := cells.types == PIXEL).any():
        ids, third = ids.copy(), offsets[:-1][is_pixel] + 2
        ids[third], ids[third + 1] = ids[third + 1], ids[third]
    setters = surface.SetVerts, surface.SetLines, surface.SetPolys, surface.SetStrips
    lists = np.array([_LISTS.get(k, 0) for k in range(max(SHAPES))], np.uint8)[cells.types]
    if not len(lists) or lists.min() == lists.max():
        setters[lists.max(initial=0)](_cell_array(offsets, ids))
        return None
    sizes = np.diff(offsets)
    for k, setter in enumerate(setters):
        setter(_cell_array(offsets_of(sizes[lists == k]), ids[np.repeat(lists == k, sizes)]))
    return np.argsort(lists, kind="stable")


def kinds_for(data: DataSet) -> list[str]:
    """The classes that can hold the dataset, from the most particular."""
    positions, general = positions_of(data), ["StructuredGrid", "UnstructuredGrid"]
    if not isinstance(data.topology, StructuredTopology):
        return general[1:]
    if getattr(positions, "dims", None) != _extent_of(data)[0]:
        return general
    if isinstance(positions, CartesianProduct):
        return ["RectilinearGrid", *general]
    is_aligned = (_frame_of(data)[2:] == np.identity(3)).all()
    return ["ImageData", "RectilinearGrid", *general] if is_aligned else ["ImageData", *general]


def _extent_of(data: DataSet) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The counts and first indices along x, y and z. Implicit points know which axes are flat."""
    topology, positions = data.topology, data.geometry.values
    assert isinstance(topology, StructuredTopology)
    if isinstance(positions, (UniformCoordinates, CartesianProduct)):
        dims, offsets = positions.dims, iter(topology.offset)
        if dims != topology._dims and tuple(n for n in dims if n != 1) == topology.point_dims:
            return dims, tuple(0 if n == 1 else next(offsets) for n in dims)
    return topology._dims, topology._start


def _frame_of(data: DataSet) -> HostArray:
    """An image's first point, its spacing and the three rows of its direction."""
    positions = data.geometry.values
    assert isinstance(positions, UniformCoordinates)
    # By way of the shortest decimals, so that an f32 spacing of 0.1 is written as 0.1.
    return positions.frame.numpy().astype(str).astype(np.float64)


def _cell_array(offsets: HostArray, ids: HostArray) -> Any:
    type = np.int32 if ids.dtype == np.int32 and len(ids) < 2**31 else np.int64
    cells = model.vtkCellArray()
    cells.SetData(*(vtk_array_over(part.astype(type, copy=False)) for part in (offsets, ids)))
    return cells
