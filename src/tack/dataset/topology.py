"""Topologies: which points make up each cell."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tack.algorithms.allocation import id_type_for
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, dtype_of, element_of, flat, home_of
from tack.arrays.parameters import as_count, as_integer, as_scalar_type
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.connectivity.edges import Edges
from tack.dataset.connectivity.faces import Faces
from tack.dataset.connectivity.validation import (
    check_cells,
    check_device_cells,
    check_device_ids,
    check_offset_count,
    host_integers,
)
from tack.dataset.links import GridConnectivity, GridLinks, Links
from tack.dataset.placement import moved, stored
from tack.dataset.shapes import Hexahedron, Line, Polygon, Polyline, Quad, Shape, Vertex
from tack.dataset.views.cells import Cells, GridCells
from tack.lang.creation import DeviceLike, array
from tack.lang.internal import Device, HostArray, ScalarType, i32, i64, resolve_device, u8
from tack.surface import public


@public(
    "num_points", "num_cells", "dimension", "reference_cells", "shapes", "types", "offsets",
    "connectivity", "faces", "edges", "validate",
)  # fmt: skip
class Topology(Connectivity):
    """What all topologies have. Their arrays must not change."""

    def faces(self) -> Faces:
        """The faces of the top-dimensional cells, which in 2D are edges. They are found once."""
        return self.kept(Faces, lambda: Faces(self._checked()))

    def edges(self) -> Edges:
        """The edges of all cells. They are found once."""
        return self.kept(Edges, lambda: Edges(self._checked()))

    def validate(self) -> Self:
        """This topology, or a `ValueError` for bad offsets, ids, types or counts of corners."""
        ids = self.connectivity.numpy()
        check_cells(self.types.numpy(), self.offsets.numpy(), ids, self.num_points)
        return self

    def check_ids(self) -> None:
        check_device_ids(self.offsets, self.connectivity, self.num_points)

    def _checked(self) -> Self:
        self.check_ids()
        return self

    def count(self, on: str) -> int:
        if on in ("points", "cells"):
            return self.num_points if on == "points" else self.num_cells
        if on in ("faces", "edges"):
            return self.faces().num_faces if on == "faces" else self.edges().num_edges
        raise ValueError(f"on must be 'points', 'cells', 'faces' or 'edges', not {on!r}")

    def _on_device(self, device: Device) -> Self:
        result = object.__new__(type(self))
        result.__setstate__(self.__getstate__())
        result.device = device
        for name in ("types", "offsets", "connectivity"):
            if name in vars(self):
                setattr(result, name, moved(getattr(self, name), device))
        return result


@public("point_dims", "offset")
class StructuredTopology(Topology):
    """A grid of lines, quads or hexahedra, which stores nothing. Points and cells run x fastest.

    `point_dims` has one to three counts, each at least 2. `offset` is where the grid's extent
    starts along each of those axes.
    """

    def __init__(
        self,
        point_dims: Sequence[int],
        offset: Sequence[int] | None = None,
        device: DeviceLike = None,
        id_dtype: Any = None,
    ) -> None:
        dims = grid_counts(point_dims)
        if min(dims) < 2:
            raise ValueError(
                f"point_dims must all be at least 2, not {dims}: leave out a flat axis"
            )
        self._define(dims, offset, device, id_dtype)

    def _define(
        self, dims: Sequence[int], offset: Sequence[int] | None, device: DeviceLike, id_dtype: Any
    ) -> None:
        start = [0] * len(dims) if offset is None else [as_integer(k, "offset") for k in offset]
        if len(start) not in (len(dims), 3):
            raise ValueError(f"offset needs one number for each of {len(dims)} axes, not {offset}")
        # Along x, y and z, including the flat axes that the cells do without.
        self._dims, self._start = (*dims, 1, 1)[:3], (*start, 0, 0)[:3]
        axes = [axis for axis, count in enumerate(dims) if count != 1]
        self.point_dims = tuple(dims[axis] for axis in axes)
        self.cell_dims = tuple(max(count - 1, 0) for count in self.point_dims)
        self.offset = tuple(start[axis] for axis in axes)
        points, cells = math.prod(dims), math.prod(self.cell_dims)
        super().__init__(points, cells, checked_id_type(id_dtype, points), resolve_device(device))
        self.shapes = ((Vertex, Line, Quad, Hexahedron)[len(axes)],) if cells else ()
        self.connectivity = GridConnectivity(GridLinks(self.cell_dims, self.id_dtype), cells)

    def validate(self) -> Self:
        """This topology, which cannot be wrong."""
        return self

    def check_ids(self) -> None:
        """A grid computes its own."""

    def links(self) -> Links:
        return GridLinks(self.cell_dims, self.id_dtype)

    def all_cells(self, shape: type[Shape]) -> Cells:
        return GridCells(shape, self.links(), self.cell_dims)


class UnstructuredTopology(Topology):
    """Any mix of shapes: cell c has type `types[c]` and the points of `connectivity` from
    `offsets[c]` to `offsets[c + 1]`.

    The arrays are checked. Lists and NumPy arrays are copied, and Tack and implicit arrays are
    shared. `num_points` is by default the top id plus one.
    """

    def __init__(
        self,
        types: Any,
        offsets: Any,
        connectivity: Any,
        num_points: int | None = None,
        id_dtype: Any = None,
    ) -> None:
        _define_cells(self, types, offsets, connectivity, num_points, id_dtype)


class _Chains(Topology):
    """Cells of one shape with any number of points."""

    @property
    def reference_cells(self) -> bool:
        return False


@public("loop_offsets", "loop_points")
class PolygonalTopology(_Chains):
    """Polygons: cell c is the loop of `loop_points` from `loop_offsets[c]` to the next offset.

    A field is linear on each triangle of the fan about the mean of a polygon's corners. The
    arrays are taken as `UnstructuredTopology` takes them.
    """

    def __init__(
        self,
        loop_offsets: Any,
        loop_points: Any,
        num_points: int | None = None,
        id_dtype: Any = None,
    ) -> None:
        _define_cells(self, Polygon, loop_offsets, loop_points, num_points, id_dtype)

    loop_offsets = property(lambda self: self.offsets, doc="The same as `offsets`.")
    loop_points = property(lambda self: self.connectivity, doc="The same as `connectivity`.")
    dimension = property(lambda self: 2)


@public("line_offsets", "line_points")
class PolylineTopology(_Chains):
    """Chains of two or more points: cell c is `line_points` from `line_offsets[c]` to the next.

    The arrays are taken as `UnstructuredTopology` takes them.
    """

    def __init__(
        self,
        line_offsets: Any,
        line_points: Any,
        num_points: int | None = None,
        id_dtype: Any = None,
    ) -> None:
        _define_cells(self, Polyline, line_offsets, line_points, num_points, id_dtype)

    line_offsets = property(lambda self: self.offsets, doc="The same as `offsets`.")
    line_points = property(lambda self: self.connectivity, doc="The same as `connectivity`.")
    dimension = property(lambda self: 1)


# --- For filters and importers, which trust their own arrays ---


def grid_topology(
    dims: Sequence[int],
    offset: Sequence[int] | None = None,
    device: DeviceLike = None,
    id_dtype: Any = None,
) -> StructuredTopology:
    """A count of 1 drops its axis, so that one point is a vertex, and 0 empties the grid."""
    topology = object.__new__(StructuredTopology)
    topology._define(grid_counts(dims), offset, device, id_dtype)
    return topology


def uniform_topology(
    shape: type[Shape], connectivity: Operand, num_points: int, device: Device | None = None
) -> UnstructuredTopology:
    """Cells of one reference shape, for which no types or offsets are stored."""
    count = connectivity.size // shape.NUM_POINTS
    topology = _trusted(connectivity, num_points, count, device or connectivity.device)
    topology.shapes = (shape,) if count else ()
    return topology


def mixed_topology(
    types: Operand,
    offsets: Operand,
    connectivity: Operand,
    num_points: int,
    shapes: Sequence[type[Shape]] | None = None,
) -> UnstructuredTopology:
    """`shapes` are those that may occur. If there is one, the types need not be read."""
    device = resolve_device(home_of(types, offsets, connectivity))
    topology = _trusted(connectivity, num_points, types.size, device)
    topology.types, topology.offsets = types, offsets
    if not types.size:
        topology.shapes = ()
    elif shapes is not None and len(set(shapes)) == 1:
        topology.shapes = (shapes[0],)
    return topology


def relinked(topology: Topology, connectivity: Operand, num_points: int) -> Topology:
    """The same cells on other points. A grid's become unstructured."""
    if isinstance(topology, StructuredTopology):
        shape = topology.shapes[0] if topology.shapes else Vertex
        return uniform_topology(shape, connectivity, num_points, topology.device)
    result = topology._on_device(topology.device)
    result.connectivity, result.num_points = connectivity, num_points
    return result


def _trusted(
    connectivity: Operand, num_points: int, num_cells: int, device: Device
) -> UnstructuredTopology:
    topology = object.__new__(UnstructuredTopology)
    type = id_type_for(num_cells, at_least=i64 if element_of(connectivity) is i64 else i32)
    Connectivity.__init__(topology, num_points, num_cells, type, device)
    topology.connectivity = connectivity
    return topology


# --- Arguments ---


def grid_counts(dims: Any) -> tuple[int, ...]:
    counts = tuple(
        as_count(n, "a count of points") for n in (dims if np.iterable(dims) else [dims])
    )
    if not 1 <= len(counts) <= 3:
        raise ValueError(f"a grid has one to three counts of points, not {len(counts)}")
    return counts


def checked_id_type(requested: Any, *counts: int, default: ScalarType = i32) -> ScalarType:
    if requested is None:
        return id_type_for(*counts, at_least=default)
    type = as_scalar_type(requested)
    if type not in (i32, i64):
        raise TypeError(f"id_dtype must be i32 or i64, not {type!r}")
    if not type.holds(max(counts)):
        raise ValueError(f"{type!r} cannot number {max(counts):,} entities: use id_dtype=tack.i64")
    return type


def _integers(values: Any, name: str) -> Operand | HostArray:
    if not isinstance(values, Operand):
        return host_integers(values, name)
    element = element_of(values)
    if not isinstance(element, ScalarType) or not element.is_integer:
        raise TypeError(f"{name} must hold integers, not {element!r}")
    return flat(values)


def _stored_as(values: Operand | HostArray, type: ScalarType, device: Device) -> Operand:
    if isinstance(values, Operand) and element_of(values) is type:
        return values
    source = stored(values, device) if isinstance(values, Operand) else values
    return array(source, type, device=device)


def _define_cells(
    topology: Topology,
    types: Any,
    offsets: Any,
    connectivity: Any,
    num_points: int | None,
    id_dtype: Any,
) -> None:
    """`types` may be the one shape of all cells."""
    offsets, ids = _integers(offsets, "offsets"), _integers(connectivity, "the connectivity")
    only_shape = types if isinstance(types, type) and issubclass(types, Shape) else None
    given = [offsets, ids] if only_shape else [offsets, ids, types := _integers(types, "types")]
    operands = [each for each in given if isinstance(each, Operand)]
    device = resolve_device(home_of(*operands))
    count = max(offsets.size - 1, 0) if only_shape else types.size
    check_offset_count(offsets.size, count)
    if num_points is None:
        num_points = max(int(ids.max()) + 1, 0) if ids.size else 0
    num_points = as_count(num_points, "num_points")
    is_wide = any(isinstance(each, Operand) and element_of(each) is i64 for each in (offsets, ids))
    id_type = checked_id_type(id_dtype, num_points, ids.size, default=i64 if is_wide else i32)
    Connectivity.__init__(topology, num_points, count, id_type, device)
    if only_shape:
        types = ConstantArray(only_shape.ID, count, u8, device)
        topology.shapes = (only_shape,) if count else ()
    if isinstance(types, Operand) and isinstance(offsets, Operand) and isinstance(ids, Operand):
        topology.shapes = check_device_cells(types, offsets, ids, num_points, device)
        if dtype_of(ids).bits > id_type.bits:  # A bad id could wrap into a good one.
            check_device_ids(offsets, ids, num_points)
    else:
        numbers = np.full(count, only_shape.ID) if only_shape else np.asarray(types)
        topology.shapes = check_cells(numbers, np.asarray(offsets), np.asarray(ids), num_points)
    topology.types = types if isinstance(types, Operand) else array(types, u8, device=device)
    topology.offsets = _stored_as(offsets, id_type, device)
    topology.connectivity = _stored_as(ids, id_type, device)
