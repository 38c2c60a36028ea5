"""From VTK's datasets to Tack's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.arrays.grids import CartesianProduct
from tack.arrays.operands import Operand
from tack.dataset.connectivity.validation import check_cells, shapes_in
from tack.dataset.dataset import DataSet, real_type
from tack.dataset.exchange import names
from tack.dataset.exchange.arrays import host_values, is_host
from tack.dataset.exchange.cells import (
    HostCells,
    cells_of_blocks,
    cells_of_grid,
    cells_of_polydata,
    no_cells,
)
from tack.dataset.exchange.library import core, is_a, model
from tack.dataset.exchange.notices import warn
from tack.dataset.exchange.partitions import blocks_of, partitions_of
from tack.dataset.exchange.repairs import inside_out, oriented, uncollapsed
from tack.dataset.fields import Field
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.origins import as_origin, middle_if_far
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.shapes import Polygon, Polyline, Vertex
from tack.dataset.sources.grids import image_points
from tack.dataset.spaces import H1, Constant
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    Topology,
    checked_id_type,
    grid_topology,
    mixed_topology,
    uniform_topology,
)
from tack.ir.types import ScalarType, f32, f64, i64, u8
from tack.lang.creation import array, array_from_ptr
from tack.lang.elements import as_dtype, element_type, parts_of
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import resolve_device


def vtk_to_dataset(
    grid: Any,
    dtype: Any = f32,
    polyhedral: bool | None = None,
    orient: bool = False,
    id_dtype: Any = None,
    origin: Sequence[float] | None = None,
    copy: bool = True,
    *,
    merge_points: bool = False,
) -> Any:
    """A dataset on the default device, from a VTK or PyVista image, grid or `vtkPolyData`.

    Floats become `dtype`, or keep their types if that is None. Inside-out cells draw a warning,
    unless `orient` has them repaired. Positions count from `origin`, which is by default zero,
    or the middle of f32 data that lies far from zero. With `copy=False`, the arrays that need no
    conversion are read-only views of VTK's. `merge_points` joins points with equal positions.

    A `vtkPartitionedDataSet` gives a `PartitionedDataSet` whose pieces have one origin, and a
    collection of those gives a dict of them by name.
    """
    if polyhedral:
        raise NotImplementedError("polyhedral topologies are not supported")

    def convert(piece: Any, at: Any) -> DataSet:
        importer = _Importer(dtype, id_dtype, at, copy, merge_points)
        return checked_orientation(importer.dataset(piece), orient)

    def convert_all(partitioned: Any) -> PartitionedDataSet:
        pieces = partitions_of(partitioned)
        at = _common_origin(pieces, dtype) if origin is None else origin
        return PartitionedDataSet(convert(piece, at) for piece in pieces)

    if is_a(grid, "vtkPartitionedDataSetCollection"):
        return {name: convert_all(block) for name, block in blocks_of(grid).items()}
    return convert_all(grid) if is_a(grid, "vtkPartitionedDataSet") else convert(grid, origin)


def _common_origin(pieces: list[Any], dtype: Any) -> HostArray:
    filled = [x for x in pieces if is_a(x, "vtkDataSet") and x.GetNumberOfPoints()]
    middle = None
    if filled and dtype is not None and real_type(dtype) is f32:
        bounds = np.array([piece.GetBounds() for piece in filled])
        middle = middle_if_far(bounds[:, ::2].min(axis=0), bounds[:, 1::2].max(axis=0))
    return np.zeros(3) if middle is None else middle


def checked_orientation(data: DataSet, orient: bool) -> DataSet:
    count, flags = inside_out(data)
    is_grid = hasattr(data.topology, "point_dims")
    # A grid can only be turned as a whole.
    if orient and count > (data.num_cells // 2 if is_grid else 0):
        data, count = oriented(data, flags), data.num_cells - count if is_grid else 0
    if count:
        remedy = "the grid folds over itself" if orient else "orient=True repairs them"
        problem = f"{count:,} of the {data.num_cells:,} cells are inside out: {remedy}"
        warn(problem)
    return data


class _Importer:
    def __init__(self, dtype: Any, id_dtype: Any, origin: Any, copy: bool, merges: bool) -> None:
        self._real = None if dtype is None else real_type(dtype)
        self._id_dtype, self._merges = id_dtype, merges
        self._origin = None if origin is None else np.array(as_origin(origin))
        self._device = resolve_device(None)
        self._shares = not copy and is_host(self._device)
        # VTK's point, and its cell, for each of ours, where they differ.
        self._sources: dict[str, HostArray | None] = {"points": None, "cells": None}

    def dataset(self, grid: Any) -> DataSet:
        topology, positions = self._mesh(grid)
        data = DataSet(topology, positions, origin=self._origin)
        self._read_whole(grid, data)
        ghosts, ids = {}, {}
        for on, table, count in (
            ("points", grid.GetPointData(), grid.GetNumberOfPoints()),
            ("cells", grid.GetCellData(), grid.GetNumberOfCells()),
        ):
            for name, source in _named_arrays(table):
                if not is_a(source, "vtkDataArray"):
                    data.field_data[name] = _strings(source)
                    problem = f"{name!r} on the {on} is not numeric, so it is in field_data"
                    warn(problem)
                    continue
                values = self._values(source, on, count)
                if name == names.GHOSTS and values.ndim == 1:
                    ghosts[on] = self._stored(values, u8)
                elif source is table.GetGlobalIds() and values.dtype.kind in "iu":
                    ids[on] = name, self._stored(values, i64)
                else:
                    space = H1(data) if on == "points" else Constant(data)
                    data.fields[name, space] = Field(space, self._stored(values), _unit_of(source))
        data.ghosts = Ghosts(**ghosts) if ghosts else None
        if ids:
            data.global_ids = GlobalIds(**{on: values for on, (_, values) in ids.items()})
            data.global_ids._names = {on: name for on, (name, _) in ids.items()}
        return data

    # --- Points and cells ---

    def _mesh(self, grid: Any) -> tuple[Topology, Operand]:
        if is_a(grid, "vtkImageData"):
            return self._image(grid)
        if is_a(grid, "vtkRectilinearGrid"):
            return self._rectilinear(grid)
        if is_a(grid, "vtkStructuredGrid"):
            return self._curvilinear(grid)
        if is_a(grid, "vtkUnstructuredGrid") or is_a(grid, "vtkPolyData"):
            cells = cells_of_polydata(grid) if is_a(grid, "vtkPolyData") else cells_of_grid(grid)
            return self._unstructured(cells, _points_of(grid))
        if is_a(grid, "vtkExplicitStructuredGrid"):
            return self._unstructured(cells_of_blocks(grid), _points_of(grid))
        if is_a(grid, "vtkPointSet") and not grid.GetNumberOfCells():
            return self._unstructured(no_cells(), _points_of(grid))
        if is_a(grid, "vtkCompositeDataSet"):
            raise NotImplementedError(
                f"a {grid.GetClassName()} is not supported: convert its blocks one by one"
            )
        raise TypeError(
            "expected a vtkImageData, vtkRectilinearGrid, vtkStructuredGrid, vtkUnstructuredGrid "
            f"or vtkPolyData, not {type(grid).__name__}"
        )

    def _grid(self, grid: Any) -> tuple[Topology, list[int], list[int]]:
        extent = grid.GetExtent()
        start = list(extent[::2])
        dims = [max(high - low + 1, 0) for low, high in zip(start, extent[1::2], strict=True)]
        return grid_topology(dims, start, self._device, self._id_dtype), dims, start

    def _image(self, grid: Any) -> tuple[Topology, Operand]:
        topology, dims, start = self._grid(grid)
        direction = np.array(grid.GetDirectionMatrix().GetData()).reshape(3, 3)
        steps = direction * grid.GetSpacing()
        first = grid.GetOrigin() + steps @ start
        spans = steps * np.maximum(np.array(dims) - 1, 0)
        type = self._real or f64
        self._place(first + spans.clip(max=0).sum(1), first + spans.clip(min=0).sum(1), type)
        first -= 0 if self._origin is None else self._origin
        return topology, image_points(dims, first, grid.GetSpacing(), direction, type, self._device)

    def _rectilinear(self, grid: Any) -> tuple[Topology, Operand]:
        topology, dims, _ = self._grid(grid)
        given = grid.GetXCoordinates(), grid.GetYCoordinates(), grid.GetZCoordinates()
        axes = [np.zeros(0) if axis is None else host_values(axis) for axis in given]
        if not topology.num_points:
            axes = [np.zeros(count, np.float32) for count in dims]
        for letter, axis, count in zip("xyz", axes, dims, strict=True):
            if axis.shape != (count,):
                raise ValueError(f"the grid needs {count} {letter} coordinates, not {axis.size}")
        type = self._real or (f32 if all(axis.dtype == np.float32 for axis in axes) else f64)
        if topology.num_points:
            self._place(np.array([a.min() for a in axes]), np.array([a.max() for a in axes]), type)
        if self._origin is not None:
            axes = [a.astype(np.float64) - at for a, at in zip(axes, self._origin, strict=True)]
        x, y, z = (self._stored(axis, type) for axis in axes)
        return topology, CartesianProduct(x, y, z, type, self._device)

    def _curvilinear(self, grid: Any) -> tuple[Topology, Operand]:
        (topology, dims, _), points = self._grid(grid), _points_of(grid)
        if len(points) != topology.num_points:
            raise ValueError(
                f"a grid of dimensions {dims} needs {topology.num_points} points, not {len(points)}"
            )
        if not self._merges:
            return topology, self._positions(points)
        arrays = topology.types.numpy(), topology.offsets.numpy(), topology.connectivity.numpy()
        return self._unstructured(HostCells(*arrays), points)

    def _unstructured(self, cells: HostCells, points: HostArray) -> tuple[Topology, Operand]:
        check_cells(cells.types, cells.offsets, cells.connectivity, len(points))
        if self._merges:
            kept, new_ids = _distinct(points)
            cells = HostCells(
                cells.types, cells.offsets, new_ids[cells.connectivity], cells.parents
            )
            points, self._sources["points"] = points[kept], kept
        cells, self._sources["cells"] = uncollapsed(cells), cells.parents
        return self._topology(cells, len(points)), self._positions(points)

    def _topology(self, cells: HostCells, count: int) -> Topology:
        type = checked_id_type(self._id_dtype, count, len(cells.connectivity))
        ids, shapes = self._stored(cells.connectivity, type), shapes_in(cells.types)
        if not shapes or (len(shapes) == 1 and shapes[0].IS_REFERENCE):
            return uniform_topology(shapes[0] if shapes else Vertex, ids, count)
        offsets = self._stored(cells.offsets, type)
        if shapes in ((Polygon,), (Polyline,)):
            kind = PolygonalTopology if shapes == (Polygon,) else PolylineTopology
            return kind(offsets, ids, count)
        topology = mixed_topology(self._stored(cells.types, u8), offsets, ids, count)
        topology.shapes = shapes
        return topology

    def _positions(self, points: HostArray) -> Array:
        type = self._real or (f32 if points.dtype == np.float32 else f64)
        is_shared = self._shares and points.dtype == type.numpy_dtype
        if len(points) and type is f32 and not is_shared:
            columns = [points[:, axis] for axis in range(3)]  # NumPy is slow along a short row.
            low, high = ([f.reduce(column) for column in columns] for f in (np.fmin, np.fmax))
            self._place(np.array(low, np.float64), np.array(high, np.float64), type)
        if self._origin is not None and self._origin.any():
            points = points - self._origin
        return self._stored(points, type)

    def _place(self, low: HostArray, high: HostArray, type: ScalarType) -> None:
        """Choose an origin for data in this box, if it needs one and none was given."""
        if self._origin is None and type is f32:
            self._origin = middle_if_far(low, high)

    # --- Arrays ---

    def _values(self, source: Any, on: str, count: int) -> HostArray:
        values, sources = host_values(source), self._sources[on]
        if len(values) != count:
            name = _text(source.GetName())
            raise ValueError(f"the array {name!r} has {len(values)} tuples, for {count} {on}")
        return values if sources is None else values[sources]

    def _stored(self, values: HostArray, scalar: ScalarType | None = None) -> Array:
        own = parts_of(as_dtype(values.dtype))[0]
        scalar = scalar or (self._real if own.is_float and self._real else own)
        element = element_type(scalar, values.shape[1:])
        if self._shares and scalar is own and values.size and values.flags.c_contiguous:
            return array_from_ptr(values, len(values), element, device=self._device)
        with np.errstate(over="ignore"):  # A fill value such as 1e300 is infinite in f32.
            return array(values, element, device=self._device)

    def _read_whole(self, grid: Any, data: DataSet) -> None:
        """The time, the unit, and the arrays that belong to no point or cell."""
        for name, source in _named_arrays(grid.GetFieldData()):
            if not is_a(source, "vtkDataArray"):
                data.field_data[name] = _strings(source)
            elif name == names.TIME and source.GetNumberOfValues() == 1:
                data.time, data.time_unit = source.GetTuple1(0), _unit_of(source)
            elif name == names.UNIT and _unit_of(source):
                data.unit = _unit_of(source)
            else:
                data.field_data[name] = host_values(source).copy()
        key = model.vtkDataObject.DATA_TIME_STEP()
        if grid.GetInformation().Has(key):
            data.time = grid.GetInformation().Get(key)
        if is_a(grid, "vtkRectilinearGrid") and grid.GetXCoordinates() is not None:
            data.unit = _unit_of(grid.GetXCoordinates()) or data.unit
        elif is_a(grid, "vtkPointSet") and grid.GetPoints() is not None:
            data.unit = _unit_of(grid.GetPoints().GetData()) or data.unit


def _points_of(grid: Any) -> HostArray:
    points = grid.GetPoints()
    values = np.empty((0, 3), np.float32) if points is None else host_values(points.GetData())
    if values.shape[1:] != (3,):
        raise ValueError(f"points have three coordinates, but these have shape {values.shape}")
    return values


def _distinct(points: HostArray) -> tuple[HostArray, HostArray]:
    """The lowest id at each position, ascending, and each point's place among those."""
    _, firsts, kinds = np.unique(points, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    return kept, np.searchsorted(kept, firsts)[kinds.ravel()]


def _named_arrays(table: Any) -> list[tuple[str, Any]]:
    arrays = [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays() if table else 0)]
    return [(_text(each.GetName()), each) for each in arrays if each is not None and each.GetName()]


def _text(text: str | bytes) -> str:
    """VTK gives bytes for what is not UTF-8, which older files have in Latin-1."""
    return text.decode("latin-1") if isinstance(text, bytes) else text


def _strings(source: Any) -> HostArray:
    count, width = source.GetNumberOfValues(), source.GetNumberOfComponents()
    values = np.array([_text(source.GetVariantValue(k).ToString()) for k in range(count)], str)
    return values if width == 1 else values.reshape(-1, width)


def _unit_of(source: Any) -> str | None:
    key = core.vtkDataArray.UNITS_LABEL()
    has_unit = source.HasInformation() and source.GetInformation().Has(key)
    return _text(source.GetInformation().Get(key)) if has_unit else None
