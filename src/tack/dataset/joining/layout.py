"""Where the points and cells of several datasets lie once they are laid end to end."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.segments import segment_ids
from tack.arrays.grids import UniformCoordinates
from tack.arrays.operands import Operand
from tack.dataset.connectivity.cell_lists import shapes_numbered
from tack.dataset.connectivity.mirroring import VOTERS, vote_of
from tack.dataset.placement import stored
from tack.dataset.shapes import Vertex
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    StructuredTopology,
    Topology,
    mixed_topology,
    uniform_topology,
)
from tack.dataset.windows import stored_frame
from tack.lang.creation import array
from tack.lang.elements import DType, mat3, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import Device, HostArray, ScalarType, i32, i64, like, select, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Obj, Out


def starts_of(sizes: Iterable[int]) -> HostArray:
    """Where each of some runs starts, and then where the last one ends."""
    return np.cumsum([0, *sizes], dtype=np.int64)


def copy_into(result: Array, parts: Iterable[tuple[Operand, int]]) -> Array:
    """Each part goes to its start in a new array, and is converted if it must be."""
    target, scalar = result._only_buffer(), result.scalar_dtype
    width = target.size // (result.size or 1)
    for values, start in parts:
        if type(values) is Array and values._spec.element is scalar and not values._is_view:
            result._copy_buffer(target, values._buffers[0], start * width)  # Quicker, unchecked.
        elif values.size:
            result._copy_from(stored(values, result.device), start)
    return result


def concatenated(arrays: Sequence[Operand], element: DType, device: Device) -> Array:
    starts = starts_of(values.size for values in arrays).tolist()
    return copy_into(new_array(starts[-1], element, device), zip(arrays, starts, strict=False))


class Layout:
    """`starts` has, for the "points", "cells" and "corners", those of each part and then the end.

    `part_of_point` and `part_of_cell` give the number of the part that each comes from.
    """

    def __init__(self, parts: Sequence[Topology], device: Device) -> None:
        self._parts, self._device = parts, device
        self.starts = {
            "points": starts_of(part.num_points for part in parts),
            "cells": starts_of(part.num_cells for part in parts),
            "corners": starts_of(part.connectivity.size for part in parts),
        }
        self._stored = {on: array(starts, device=device) for on, starts in self.starts.items()}
        self.part_of_point, self.part_of_cell = (
            segment_ids(self._stored[on], self.count(on), i32) for on in ("points", "cells")
        )

    def count(self, on: str) -> int:
        return int(self.starts[on][-1])

    def positions(self, of_parts: Sequence[Operand], real: ScalarType) -> Array:
        """Images are computed in one launch, as a launch for each would cost more than its work."""
        element, device = vec3(real), self._device
        images = [x for x in of_parts if isinstance(x, UniformCoordinates) and x.dtype is real]
        if not images or len(images) < len(of_parts):
            return concatenated(of_parts, element, device)
        frames, windows = zip(*map(stored_frame, images), strict=True)
        shapes = [(*points.dims, *start) for points, start in zip(images, windows, strict=True)]
        result = new_array(self.count("points"), element, device)
        table = array(np.reshape(shapes, (-1, 3)), vec3(i32), device=device)
        frame_rows = concatenated(frames, element, device)
        _place_images(self.part_of_point, self._stored["points"], table, frame_rows, result)
        return result

    def topology(self, positions: Array) -> Topology:
        """The cells of a left-handed grid are turned the right way out."""
        parts, device = self._parts, self._device
        is_wide = any(part.id_dtype is i64 for part in parts)
        type = id_type_for(*map(self.count, self.starts), at_least=i64 if is_wide else i32)
        shapes = shapes_numbered(sorted({int(x.ID) for part in parts for x in part.shapes}))
        is_uniform = len(shapes) < 2 and all(shape.IS_REFERENCE for shape in shapes)
        cells = self._cells = _CellsOfParts(parts, self._stored, type, device)
        if cells.has_grids:
            _find_mirrored(cells, positions)
        listed = 0 if is_uniform else self.count("cells")
        types, offsets = new_array(listed, u8, device), new_array(listed + 1, type, device)
        ids, num_points = new_array(self.count("corners"), type, device), self.count("points")
        _list_cells(cells, self.part_of_cell, types, offsets, ids)
        if is_uniform:
            return uniform_topology(shapes[0] if shapes else Vertex, ids, num_points)
        for chains in (PolygonalTopology, PolylineTopology):
            if all(isinstance(part, chains) for part in parts):
                return chains(offsets, ids, num_points)
        topology = mixed_topology(types, offsets, ids, num_points)
        topology.shapes = shapes
        return topology

    def turn_corners(self, values: Array) -> None:
        """In place, so that values at the corners follow the cells that `topology` turned."""
        _turn_corners(self._cells, self.part_of_cell, values)


@device_class
class _CellsOfParts:
    """Tables with a row for each part, and end to end the arrays of the parts that store any.

    A part whose cells have one size has no types or offsets here, and a grid has no ids either.
    """

    def __init__(
        self, parts: Sequence[Topology], starts: dict[str, Array], type: ScalarType, device: Device
    ) -> None:
        self.first_point, self.first_cell = starts["points"], starts["cells"]
        self.first_corner = starts["corners"]
        rows, ids, mixed = [], [], list[Topology]()
        num_ids = num_types = 0
        for part in parts:
            shape = part.shapes[0] if len(part.shapes) == 1 else None
            size, number = (shape.NUM_POINTS, shape.ID) if shape else (0, 0)
            is_grid = isinstance(part, StructuredTopology)
            dims = (*getattr(part, "cell_dims", ()), 1, 1, 1)[:3] if is_grid else (0, 0, 0)
            rows.append((size, number, 0, *dims, num_ids, num_types, num_types + len(mixed)))
            if not is_grid:
                ids.append(part.connectivity)
                num_ids += part.connectivity.size
            if not size and part.num_cells:
                mixed.append(part)
                num_types += part.num_cells
        table = np.array(rows, np.int64).reshape(-1, 3, 3)
        # The cells' size, their type, and whether they are mirrored; a grid's counts of cells; and
        # where the part starts in `ids`, `types` and `offsets`.
        self.kinds: Any = array(table[:, 0], vec3(i32), device=device)
        self.dims: Any = array(table[:, 1], vec3(type), device=device)
        self.places: Any = array(table[:, 2], vec3(i64), device=device)
        self.ids = concatenated(ids, type, device)
        self.types = concatenated([part.types for part in mixed], u8, device)
        self.offsets = concatenated([part.offsets for part in mixed], type, device)
        self.has_grids = len(ids) < len(parts)

    @func
    def grid_point(self, part: Id, cell: Id, j: Id) -> Any:
        """A hexahedron's corner order, which begins with a quad's and a line's."""
        nx, ny, _ = self.dims[part]
        row = cell // nx
        layer = row // ny
        x, y = cell - row * nx + ((j ^ j >> 1) & 1), row - layer * ny + (j >> 1 & 1)
        return x + (nx + 1) * (y + (ny + 1) * (layer + (j >> 2)))


@kernel
def _place_images(parts: In, starts: In, table: In, frames: In, out: Out) -> None:
    """The arithmetic is that of `UniformCoordinates`, and so gives the same bits."""
    for p in range(out.size):
        part = parts[p]
        nx, ny, _ = table[2 * part]
        index = p - starts[part]
        row = index // nx
        layer = row // ny
        indices = [index - row * nx, row - layer * ny, layer] + table[2 * part + 1]
        origin, spacing = frames[5 * part], frames[5 * part + 1]
        direction = mat3(frames[5 * part + 2], frames[5 * part + 3], frames[5 * part + 4])
        offset = direction @ (like(origin.x, indices) * spacing)
        out[p] = origin + offset


@kernel
def _find_mirrored(cells: Obj, positions: In) -> None:
    for part in range(len(cells.kinds)):
        if cells.kinds[part].x == 8 and cells.dims[part].x:
            nx, ny, nz = cells.dims[part] + 1
            votes = 0
            for voter in range(VOTERS):
                votes += vote_of(voter, positions, cells.first_point[part], nx, ny, nz)
            cells.kinds[part].z = votes < 0


@kernel
def _turn_corners(cells: Obj, parts: In, values: InOut) -> None:
    for k in range(parts.size):
        if cells.kinds[parts[k]].z:
            start = cells.first_corner[parts[k]] + 8 * (k - cells.first_cell[parts[k]])
            for j in range(start, start + 4):
                values[j], values[j + 4] = values[j + 4], values[j]


@kernel
def _list_cells(cells: Obj, parts: In, types: Out, offsets: Out, ids: Out) -> None:
    for k in range(parts.size):
        part = parts[k]
        cell, first_point = like(ids[0], k - cells.first_cell[part]), cells.first_point[part]
        size, type, is_mirrored = cells.kinds[part]
        first_id, first_type, first_offset = cells.places[part]
        start = i64(cell) * size
        if not size:
            type, start = cells.types[first_type + cell], cells.offsets[first_offset + cell]
            size = i32(cells.offsets[first_offset + cell + 1] - start)
        target = cells.first_corner[part] + start
        if len(types):
            types[k], offsets[k] = type, target
        if cells.dims[part].x:
            for j in range(size):
                ids[target + j] = first_point + cells.grid_point(part, cell, j ^ 4 * is_mirrored)
        else:
            count = cells.first_point[part + 1] - first_point
            beyond = cells.first_point[len(cells.kinds)]
            for j in range(size):  # A bad id stays bad, and does not reach into the next part.
                id = cells.ids[first_id + start + j]
                ids[target + j] = select((0 <= id) & (id < count), first_point + id, beyond)
    offsets[len(types)] = len(ids)
