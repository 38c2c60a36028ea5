"""From the snapshot of one mesh to a dataset.

The dataset's `_file_notes` keep what VTK had that the model has no place for:

- "kind", VTK's class, and "order", the names of its arrays on the points and on the cells;
- "coordinates", "global_ids" and "field_data", the labels of those arrays;
- "image_origin", which is not the first point if the extent does not start at zero;
- "runs", the cells that were one strip or one list of vertices.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tack.arrays.grids import CartesianProduct
from tack.arrays.operands import Operand
from tack.dataset.collection import Collection
from tack.dataset.connectivity.validation import check_cells, shapes_in
from tack.dataset.dataset import DataSet
from tack.dataset.exchange import names
from tack.dataset.exchange.arrays import is_host
from tack.dataset.exchange.cells import HostCells, cells_of
from tack.dataset.exchange.collapsed import has_collapsed_cells, uncollapsed
from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.orientation import checked_orientation
from tack.dataset.exchange.placing import dims_of, first_point, own_type
from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.field import Field
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.positions import check_has_f64
from tack.dataset.sets import Set
from tack.dataset.shapes import Polygon, Polyline, Shape, Vertex
from tack.dataset.sources.grids_and_clouds import image_points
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
from tack.lang.creation import array, array_from_ptr
from tack.lang.elements import as_dtype, element_type, parts_of
from tack.lang.internal import HostArray, ScalarType, f64, i64, resolve_device, u8
from tack.lang.ndarray import Array


class Options(NamedTuple):
    real: ScalarType | None
    orient: bool | None
    id_dtype: Any
    origin: HostArray | None
    merges: bool
    # What becomes of an array that needs no conversion. One that is "taken" has no other user.
    memory: Literal["copied", "viewed", "taken"]

    def views_points_of(self, mesh: Mesh) -> bool:
        is_viewed = self.memory == "viewed" and is_host(resolve_device(None))
        return is_viewed and len(mesh.coordinates) == 1 and self.real in (None, own_type(mesh))


def describe_whole(target: DataSet | Collection, columns: list[Column]) -> dict[str, Any]:
    """Set the time, the unit and the field data. The result is the notes on them."""
    labels = {}
    for column in columns:
        name, values, labels[column.name] = column
        unit = column.labels.get("unit")
        if name == names.TIME and values.size == 1 and not column.is_text:
            target.time = float(values.item()) if target.time is None else target.time
            if isinstance(target, DataSet):
                target.time_unit = unit
        elif name == names.UNIT and unit and isinstance(target, DataSet):
            target.unit = unit
        else:
            target.field_data[name] = values.astype(str) if column.is_text else values.copy()
    return {"field_data": labels}


class Importer:
    def __init__(self, mesh: Mesh, options: Options, strings: Mapping[str, tuple[str, ...]]):
        assert options.origin is not None
        self._mesh, self._options, self._origin = mesh, options, options.origin
        self._strings, self._device = strings, resolve_device(None)
        self._type = self._float_type(own_type(mesh))
        self._notes: dict[str, Any] = {"kind": mesh.kind, "global_ids": {}, "order": {}}
        # VTK's point, and its cell, for each of ours, and how many VTK has, where they differ.
        self._sources: dict[str, tuple[HostArray, int]] = {}

    def dataset(self) -> DataSet:
        mesh = self._mesh
        data = DataSet(*self._geometry(), origin=self._origin, time=mesh.time)
        self._notes |= describe_whole(data, mesh.whole)
        if mesh.coordinates:
            data.unit = mesh.coordinates[0].labels.get("unit", data.unit)
        if self._options.real in (None, own_type(mesh)):
            self._notes["coordinates"] = [(axis.name, axis.labels) for axis in mesh.coordinates]
        ghosts, ids = Ghosts(), GlobalIds()
        for on in "points", "cells":
            self._notes["order"][on] = [column.name for column in mesh.tables[on]]
            for column in mesh.tables[on]:
                self._add(data, on, column, ghosts, ids)
        data.ghosts = None if ghosts.points is None and ghosts.cells is None else ghosts
        data.global_ids, data._file_notes = ids if ids._names else None, self._notes
        return checked_orientation(data, self._options.orient)

    # --- Points and cells ---

    def _geometry(self) -> tuple[Topology, Operand]:
        mesh = self._mesh
        if not mesh.extent:
            return self._unstructured(cells_of(mesh, len(self._points())))
        dims, start = dims_of(mesh), mesh.extent[::2]
        topology = grid_topology(dims, start, self._device, self._options.id_dtype)
        if (frame := mesh.frame) is not None:
            self._notes["image_origin"] = frame[0].tolist()
            first = first_point(frame, start) - self._origin
            spacing = frame[1].tolist()
            return topology, image_points(dims, first, spacing, frame[2:], self._type, self._device)
        if mesh.kind == "RectilinearGrid":
            return topology, self._axes(dims)
        if (count := len(self._points())) != topology.num_points:
            raise ValueError(
                f"a grid of dimensions {dims} needs {topology.num_points} points, not {count}"
            )
        if not self._options.merges:
            return topology, self._positions(self._points(), self._origin)
        arrays = topology.types.numpy(), topology.offsets.numpy(), topology.connectivity.numpy()
        return self._unstructured(HostCells(*arrays))

    def _axes(self, dims: list[int]) -> Operand:
        axes = [axis.values for axis in self._mesh.coordinates]
        if not all(dims):
            axes = [np.zeros(count, np.float32) for count in dims]
        for letter, axis, count in zip("xyz", axes, dims, strict=True):
            if axis.shape != (count,):
                raise ValueError(f"the grid needs {count} {letter} coordinates, not {axis.size}")
        x, y, z = map(self._positions, axes, self._origin)
        return CartesianProduct(x, y, z, self._type, self._device)

    def _points(self) -> HostArray:
        values = self._mesh.coordinates[0].values
        if values.shape[1:] != (3,):
            raise ValueError(f"points have three coordinates, but these have shape {values.shape}")
        return values

    def _positions(self, values: HostArray, origin: Any) -> Array:
        shifted = values.astype(np.float64) - origin if origin.any() else values
        return self._stored(shifted, self._type)

    def _unstructured(self, cells: HostCells) -> tuple[Topology, Operand]:
        points = self._points()
        shapes = check_cells(cells.types, cells.offsets, cells.connectivity, len(points))
        if self._options.merges:
            kept, new_ids = _distinct(points)
            cells = replace(cells, connectivity=new_ids[cells.connectivity])
            points, self._sources["points"] = points[kept], (kept, len(points))
        if cells.parents is not None:
            self._sources["cells"] = cells.parents, int(cells.parents[-1]) + 1
            self._notes["runs"] = cells.runs
        topology = self._topology(cells, shapes, len(points))
        if has_collapsed_cells(topology):
            cells = uncollapsed(cells)
            topology = self._topology(cells, shapes_in(cells.types), len(points))
        return topology, self._positions(points, self._origin)

    def _topology(self, cells: HostCells, shapes: tuple[type[Shape], ...], count: int) -> Topology:
        type = checked_id_type(self._options.id_dtype, count, len(cells.connectivity))
        ids = self._stored(cells.connectivity, type)
        if not shapes or (len(shapes) == 1 and shapes[0].IS_REFERENCE):
            return uniform_topology(shapes[0] if shapes else Vertex, ids, count)
        offsets = self._stored(cells.offsets, type)
        if shapes in ((Polygon,), (Polyline,)):
            kind = PolygonalTopology if shapes == (Polygon,) else PolylineTopology
            return kind(offsets, ids, count)
        topology = mixed_topology(self._stored(cells.types, u8), offsets, ids, count)
        topology.shapes = shapes
        return topology

    # --- Arrays ---

    def _add(self, data: DataSet, on: str, column: Column, ghosts: Ghosts, ids: GlobalIds) -> None:
        name, values, labels = column
        sources, count = self._sources.get(on, (None, data.topology.count(on)))
        if len(values) != count:
            raise ValueError(f"the array {name!r} has {len(values)} tuples, for {count} {on}")
        if column.is_text:
            labels = {**labels, "strings": self._strings[name]}
            numbers = {text: k for k, text in enumerate(self._strings[name])}
            values = np.array([numbers[x] for x in values.flat], np.int32).reshape(values.shape)
        values = values if sources is None else values[sources]
        is_plain = values.ndim == 1 and not column.is_text
        if is_plain and name == names.GHOSTS:
            setattr(ghosts, on, self._stored(values, u8))
        elif is_plain and "global_ids" in column.roles and values.dtype.kind in "iu":
            setattr(ids, on, self._stored(values, i64))
            ids._names[on], self._notes["global_ids"][on] = name, labels
        elif is_plain and name.startswith(names.SET_PREFIX) and _are_flags(values):
            data.sets[name.removeprefix(names.SET_PREFIX)] = Set(data, on, np.flatnonzero(values))
        else:
            space = H1(data) if on == "points" else Constant(data)
            data.fields[name, space] = Field.labelled(space, self._stored(values), labels)

    def _float_type(self, own: ScalarType) -> ScalarType:
        if self._options.real is None and own is f64:
            check_has_f64(self._device)
        return self._options.real or own

    def _stored(self, values: HostArray, scalar: ScalarType | None = None) -> Array:
        own, device = parts_of(as_dtype(values.dtype))[0], self._device
        scalar = scalar or (self._float_type(own) if own.is_float else own)
        element, memory = element_type(scalar, values.shape[1:]), self._options.memory
        with np.errstate(over="ignore"):  # A fill value such as 1e300 is infinite in f32.
            ready = np.ascontiguousarray(values, scalar.numpy_dtype)
        is_ours = ready.flags.writeable and (
            memory == "taken" or not np.may_share_memory(ready, values)
        )
        if ready.size and is_host(device) and (is_ours or memory == "viewed"):
            return array_from_ptr(ready, len(ready), element, device=device, writable=is_ours)
        return array(ready, element, device=device)


def _are_flags(values: HostArray) -> bool:
    return bool(values.dtype == np.uint8 and values.max(initial=0) <= 1)


def _distinct(points: HostArray) -> tuple[HostArray, HostArray]:
    """The lowest id at each position, ascending, and each point's place among those."""
    _, firsts, kinds = np.unique(points, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    return kept, np.searchsorted(kept, firsts)[kinds.ravel()]
