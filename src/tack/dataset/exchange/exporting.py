"""From Tack's datasets to VTK's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, to_host
from tack.dataset.authoring.arguments import check_dataset, positions_of
from tack.dataset.connectivity.validation import check_cells, check_point_ids
from tack.dataset.dataset import DataSet
from tack.dataset.exchange import names
from tack.dataset.exchange.arrays import host_view, is_host, vtk_array_over
from tack.dataset.exchange.library import core, model, numpy_support
from tack.dataset.exchange.partitions import collection_of, partitioned_of
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.shapes import PIXEL, SHAPES
from tack.dataset.topology import StructuredTopology
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray


def dataset_to_vtk(
    data: DataSet | PartitionedDataSet | Mapping[str, Any],
    copy: bool = True,
    polydata: bool = False,
) -> Any:
    """A `vtkImageData`, `vtkRectilinearGrid`, `vtkStructuredGrid` or `vtkUnstructuredGrid`.

    It has world positions, and the fields on points and cells. With `copy=False` it shares the
    host arrays that need no conversion. `polydata=True` gives a `vtkPolyData`, which holds no
    solids, and lists vertices first, then lines, then polygons.

    This rank's part of a `PartitionedDataSet` gives a `vtkPartitionedDataSet`, and a dict of those
    by name gives a collection.
    """
    if isinstance(data, PartitionedDataSet):
        return partitioned_of(dataset_to_vtk(piece, copy, polydata) for piece in data)
    if isinstance(data, Mapping):
        blocks = {
            k: PartitionedDataSet([x]) if isinstance(x, DataSet) else x for k, x in data.items()
        }
        return collection_of({k: dataset_to_vtk(x, copy, polydata) for k, x in blocks.items()})
    check_dataset(data)
    return Exporter(data, copy).grid("PolyData" if polydata else None)


class Exporter:
    def __init__(self, data: DataSet, copy: bool) -> None:
        self._data, self._shares = data, not copy and is_host(data.device)
        self._cell_order: HostArray | None = None

    def grid(self, kind: str | None) -> Any:
        """`kind` is a VTK class without its "vtk", by default the one that fits best."""
        kinds = _kinds_for(self._data)
        if kind == "PolyData":
            grid = self._polydata()
        elif (kind := kind or kinds[0]) in kinds:
            grid = self._unstructured() if kind == "UnstructuredGrid" else self._grid(kind)
        else:
            raise ValueError(f"a vtk{kind} cannot hold this dataset, which is a vtk{kinds[0]}")
        self._add_arrays(grid.GetPointData(), "points")
        self._add_arrays(grid.GetCellData(), "cells")
        self._add_whole(grid)
        return grid

    def _host(self, values: Operand) -> HostArray:
        if self._shares and isinstance(values, Array) and values.layout == "aos":
            return host_view(values)
        return to_host(values)

    # --- Points and cells ---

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
        first, spacing, *rows = _frame_of(self._data)
        grid = model.vtkImageData()
        grid.SetSpacing(*spacing)
        grid.SetDirectionMatrix(*np.ravel(rows))
        grid.SetOrigin(*(self._data.origin + first - (rows * spacing) @ start))
        return grid

    def _rectilinear(self) -> Any:
        data, grid = self._data, model.vtkRectilinearGrid()
        positions: Any = data.geometry.values
        if isinstance(positions, CartesianProduct):
            axes = [self._host(axis) for axis in (positions.x, positions.y, positions.z)]
        else:
            first, spacing = _frame_of(data)[:2]
            axes = [first[k] + spacing[k] * np.arange(positions.dims[k]) for k in range(3)]
        setters = grid.SetXCoordinates, grid.SetYCoordinates, grid.SetZCoordinates
        for setter, axis, shift in zip(setters, axes, data.origin, strict=True):
            values = axis.astype(np.float64) + shift if any(data.origin) else axis
            setter(_labelled(vtk_array_over(values), data.unit))
        return grid

    def _points(self) -> Any:
        data, points = self._data, core.vtkPoints()
        values = self._host(positions_of(data))
        values = values + np.array(data.origin) if any(data.origin) else values
        points.SetData(_labelled(vtk_array_over(values, "Points"), data.unit))
        return points

    def _cells(self) -> tuple[HostArray, HostArray, HostArray]:
        """They are checked, since a shared array can have changed, and VTK trusts what it gets."""
        topology = self._data.topology
        ids = self._host(topology.connectivity)
        if len(topology.shapes) > 1 or not topology.reference_cells:
            types, offsets = self._host(topology.types), self._host(topology.offsets)
            check_cells(types, offsets, ids, topology.num_points)
            return types.astype(np.uint8, copy=False), offsets, ids
        number, size = next(((s.ID, s.NUM_POINTS) for s in topology.shapes), (0, 1))
        offsets = np.arange(0, len(ids) + 1, size)
        check_point_ids(offsets, ids, topology.num_points)
        return np.full(topology.num_cells, number, np.uint8), offsets, ids

    def _unstructured(self) -> Any:
        types, offsets, ids = self._cells()
        grid = model.vtkUnstructuredGrid()
        grid.SetPoints(self._points())
        grid.SetCells(vtk_array_over(types), _cell_array(offsets, ids))
        return grid

    def _polydata(self) -> Any:
        if self._data.topology.dimension == 3:
            raise ValueError("a vtkPolyData cannot hold 3D cells: use extract_surface first")
        types, offsets, ids = self._cells()
        if (is_pixel := types == PIXEL).any():
            ids, third = ids.copy(), offsets[:-1][is_pixel] + 2
            ids[third], ids[third + 1] = ids[third + 1], ids[third]
        grid = model.vtkPolyData()
        grid.SetPoints(self._points())
        setters = grid.SetVerts, grid.SetLines, grid.SetPolys
        if len({shape.DIMENSION for shape in self._data.topology.shapes}) <= 1:
            setters[self._data.topology.dimension](_cell_array(offsets, ids))
            return grid
        table = np.array([SHAPES[k].DIMENSION if k in SHAPES else 0 for k in range(max(SHAPES))])
        dimensions, sizes = table[types], np.diff(offsets)
        for dimension, setter in enumerate(setters):
            members = dimensions == dimension
            ends = np.concatenate([[0], np.cumsum(sizes[members])])
            setter(_cell_array(ends, ids[np.repeat(members, sizes)]))
        self._cell_order = np.argsort(dimensions, kind="stable")
        return grid

    # --- Arrays ---

    def _add_arrays(self, table: Any, on: str) -> None:
        def ordered(values: Operand) -> HostArray:
            order = self._cell_order if on == "cells" else None
            return self._host(values) if order is None else self._host(values)[order]

        data = self._data
        for name, field in data.fields._pairs():
            if field.space.on == on:
                if table.HasArray(name):
                    raise ValueError(f"VTK cannot hold two arrays named {name!r} on the {on}")
                values = ordered(field.values)
                table.AddArray(_labelled(vtk_array_over(values, name), field.unit))
                if name == "normals" and values.shape[1:] == (3,) and values.dtype.kind == "f":
                    table.SetActiveNormals(name)
        if (ghosts := getattr(data.ghosts, on, None)) is not None:
            table.AddArray(vtk_array_over(ordered(ghosts), names.GHOSTS))
        if data.global_ids and (ids := getattr(data.global_ids, on)) is not None:
            exported = numpy_support.numpy_to_vtkIdTypeArray(ordered(ids), deep=not ids.size)
            exported.SetName(data.global_ids._names.get(on, names.GLOBAL_IDS))
            table.SetGlobalIds(exported)

    def _add_whole(self, grid: Any) -> None:
        data, table = self._data, grid.GetFieldData()
        for name, values in data.field_data.items():
            table.AddArray(_whole_array(np.array(values, ndmin=1), name))
        if data.time is not None:
            grid.GetInformation().Set(model.vtkDataObject.DATA_TIME_STEP(), data.time)
            time = vtk_array_over(np.array([data.time], np.float64), names.TIME)
            table.AddArray(_labelled(time, data.time_unit))
        if data.unit is not None and grid.IsA("vtkImageData"):
            table.AddArray(_labelled(vtk_array_over(np.ones(1), names.UNIT), data.unit))


def _kinds_for(data: DataSet) -> list[str]:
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


def _whole_array(values: HostArray, name: str) -> Any:
    if values.dtype.kind != "U":
        return vtk_array_over(values.astype(np.uint8) if values.dtype == bool else values, name)
    strings = core.vtkStringArray()
    strings.SetName(name)
    strings.SetNumberOfComponents(values.shape[1] if values.ndim == 2 else 1)
    for text in values.ravel().tolist():
        strings.InsertNextValue(text)
    return strings


def _labelled(vtk_array: Any, unit: Any) -> Any:
    if unit is not None:
        vtk_array.GetInformation().Set(core.vtkDataArray.UNITS_LABEL(), str(unit))
    return vtk_array
