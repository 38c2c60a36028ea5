"""Finding the solids that are inside out, and turning them the right way."""

from functools import cache
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.base import ImplicitArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand
from tack.dataset.authoring.carry import Same, Take, derive
from tack.dataset.authoring.launch import cell_views
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.notices import warn
from tack.dataset.placement import stored
from tack.dataset.shapes import HEXAHEDRON, PYRAMID, SHAPES, TETRA, VOXEL, WEDGE
from tack.dataset.sources.grids_and_clouds import image_points
from tack.dataset.topology import StructuredTopology, grid_topology, relinked
from tack.lang.creation import array
from tack.lang.elements import vec4
from tack.lang.func import func
from tack.lang.internal import HostArray, i8, i32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Id, In, Obj, Out

# The corners in the order that turns each solid inside out.
_MIRRORS: dict[int, tuple[int, ...]] = {
    TETRA: (0, 2, 1, 3),
    VOXEL: (1, 0, 3, 2, 5, 4, 7, 6),
    HEXAHEDRON: (0, 3, 2, 1, 4, 7, 6, 5),
    WEDGE: (0, 2, 1, 3, 5, 4),
    PYRAMID: (0, 3, 2, 1, 4),
}


def checked_orientation(data: DataSet, orient: bool | None) -> DataSet:
    """A grid is turned only on request, and as a whole, since that reorders all its values."""
    count, flags = _inside_out(data)
    if not isinstance(data.topology, StructuredTopology):
        if count and (orient or orient is None):
            return _oriented(data, flags)
    elif orient and count > data.num_cells // 2:
        data, count = _oriented(data, flags), data.num_cells - count
    if count:
        remedy = "the grid folds over itself" if orient else "orient=True repairs them"
        warn(f"{count:,} of the {data.num_cells:,} cells are inside out: {remedy}")
    return data


def _inside_out(data: DataSet) -> tuple[int, Array | None]:
    """How many solids are, and unless the whole grid is alike, a flag for each cell."""
    topology, positions = data.topology, data.geometry.values
    if topology.dimension < 3:
        return 0, None
    if isinstance(positions, UniformCoordinates):
        frame = positions.frame.numpy().astype(np.float64)
        return data.num_cells * bool(np.linalg.det(frame[2:] * frame[1]) < 0), None
    if isinstance(positions, CartesianProduct):
        spans = [axis[-1] - axis[0] for axis in (positions.x, positions.y, positions.z)]
        return data.num_cells * bool(np.prod(np.sign(spans)) < 0), None
    flags = new_array(data.num_cells, u8, data.device)
    tripods = array(_tripods(), vec4(i8), device=data.device)
    return _flag_inside_out(topology.links(), topology.types, tripods, positions, flags), flags


@cache
def _tripods() -> HostArray:
    """By type, each corner that has three edges and their far ends, right-handed. Then -1."""
    table = np.full((max(SHAPES) + 1, 8, 4), -1)
    for number in _MIRRORS:
        corners, edges = np.array(SHAPES[number]._corners), SHAPES[number]._edges
        for j in range(len(corners)):
            ends = [a + b - j for a, b in edges if j in (a, b)]
            if len(ends) == 3:
                is_right_handed = np.linalg.det(corners[ends] - corners[j]) > 0
                table[number, j] = j, *(ends if is_right_handed else ends[::-1])
    return table


@kernel
def _flag_inside_out(links: Obj, types: In, tripods: In, positions: In, flags: Out) -> int:
    """A cell is wholly inside out if some corner is left-handed, and none is right-handed."""
    count = 0
    for cell in range(flags.size):
        key, is_inside_out = links.key_of(cell), False
        for k in range(8):
            corner, x, y, z = i32(tripods[types[cell], k])
            if corner < 0:
                break
            apex = positions[links.point_id(key, corner)]
            a = positions[links.point_id(key, x)] - apex
            b = positions[links.point_id(key, y)] - apex
            c = positions[links.point_id(key, z)] - apex
            volume = a.cross(b).dot(c)
            # The volume at a flat corner is only rounding, so its sign means nothing.
            if abs(volume) > 1e-6 * abs(a).sum() * abs(b).sum() * abs(c).sum():
                is_inside_out = volume < 0
                if volume > 0:
                    break
        flags[cell] = is_inside_out
        count += i32(is_inside_out)
    return count


def _oriented(data: DataSet, flags: Array | None) -> DataSet:
    """With the flagged cells turned the right way. A grid is reversed along its first axis."""
    topology = data.topology
    if isinstance(topology, StructuredTopology):
        return _reversed_grid(data, topology)
    source = stored(topology.connectivity, data.device)
    ids = source.copy()
    for cells in cell_views(data, dimension=3):
        _mirror(cells, flags, array(_MIRRORS[cells.ID], device=data.device), ids)
    turned = relinked(topology, ids, data.num_points)
    return derive(data, turned, points=Same(), cells=Same())


@kernel
def _mirror(cells: Domain, flags: In, order: In, ids: Out) -> None:
    for c in cells:
        if flags[cells.entity_id(c)]:
            for j in range(cells.NUM_POINTS):
                ids[cells.corner_index(c, j)] = cells.point_id(c, order[j])


def _reversed_grid(data: DataSet, topology: StructuredTopology) -> DataSet:
    old, device = data.geometry.values, data.device
    count = topology.point_dims[0]
    positions: Operand | None = None
    if isinstance(old, UniformCoordinates):
        origin, spacing, *rows = old.frame.numpy().astype(np.float64)
        origin += np.array(rows)[:, 0] * spacing[0] * (count - 1)
        direction = np.array(rows) * [1 if spacing[0] < 0 else -1, 1, 1]
        spacing[0] = abs(spacing[0])
        positions = image_points(old.dims, origin, spacing, direction, old.dtype, device)
    elif isinstance(old, CartesianProduct):
        positions = CartesianProduct(old.x.numpy()[::-1], old.y, old.z, old.dtype, device)
    return derive(
        data,
        grid_topology(topology._dims, topology._start, device, data.id_dtype),
        points=Take(_ReversedRows(data.num_points, count)),
        cells=Take(_ReversedRows(data.num_cells, count - 1)),
        positions=positions,
    )


class _ReversedRows(ImplicitArray):
    def __init__(self, size: int, length: int) -> None:
        super().__init__(size, i64, None)
        self.length = length

    @func
    def _value(self, k: Id) -> Any:
        return i64(k) + self.length - 1 - 2 * (k % self.length)
