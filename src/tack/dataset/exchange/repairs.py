"""Cells as simulation codes leave them: collapsed to stand for other shapes, or inside out."""

from typing import Any

import numpy as np

from tack.algorithms.operands import new_array
from tack.algorithms.stats import count_nonzero
from tack.arrays.base import ImplicitArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand
from tack.dataset.authoring.carry import Same, Take, derive
from tack.dataset.authoring.launch import cell_views
from tack.dataset.connectivity.matching import Parts
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.cells import HostCells
from tack.dataset.placement import stored
from tack.dataset.shapes import HEXAHEDRON, PYRAMID, TETRA, VOXEL, WEDGE, Hexahedron
from tack.dataset.sources.grids import image_points
from tack.dataset.topology import StructuredTopology, grid_topology, relinked
from tack.frontend.library.primitives import like
from tack.ir.types import i64, u8
from tack.lang.creation import array
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray

# The corners in the order that turns each solid inside out.
_MIRRORS: dict[int, tuple[int, ...]] = {
    TETRA: (0, 2, 1, 3),
    VOXEL: (1, 0, 3, 2, 5, 4, 7, 6),
    HEXAHEDRON: (0, 3, 2, 1, 4, 7, 6, 5),
    WEDGE: (0, 2, 1, 3, 5, 4),
    PYRAMID: (0, 3, 2, 1, 4),
}


# --- Collapsed hexahedra ---


def uncollapsed(cells: HostCells) -> HostCells:
    """With each hexahedron that repeats points as the wedge, pyramid or tetrahedron it is."""
    hexahedra = np.flatnonzero(cells.types == HEXAHEDRON)
    if len(hexahedra) == len(cells.types):
        corners = cells.connectivity.reshape(-1, 8)
    else:
        corners = cells.connectivity[cells.offsets[hexahedra][:, None] + np.arange(8)]
    collapsed = np.flatnonzero(_has_collapsed_edge(corners))
    if not len(collapsed):
        return cells
    hexahedra, corners = hexahedra[collapsed], corners[collapsed]
    firsts = (corners[:, :, None] == corners[:, None, :]).argmax(axis=2)
    patterns, kinds = np.unique(firsts, axis=0, return_inverse=True)
    types, ids, sizes = cells.types.copy(), cells.connectivity.copy(), np.diff(cells.offsets)
    is_kept = np.ones(len(ids), bool)
    for kind, pattern in enumerate(patterns.tolist()):
        if described := _described_by(pattern):
            (type, order), members = described, kinds.ravel() == kind
            places = cells.offsets[hexahedra[members]][:, None] + np.arange(8)
            ids[places[:, : len(order)]] = corners[members][:, order]
            is_kept[places[:, len(order) :]] = False
            types[hexahedra[members]], sizes[hexahedra[members]] = type, len(order)
    return HostCells(types, np.concatenate([[0], np.cumsum(sizes)]), ids[is_kept], cells.parents)


def _has_collapsed_edge(corners: HostArray) -> HostArray:
    flags = np.zeros(len(corners), bool)
    for start in range(0, len(corners), 4096):  # So that the twelve passes stay in the cache.
        block = corners[start : start + 4096]
        for a, b in Hexahedron._edges:
            flags[start : start + 4096] |= block[:, a] == block[:, b]
    return flags


def _described_by(pattern: list[int]) -> tuple[int, list[int]] | None:
    """The shape and its corners, given the first corner that has each corner's point."""
    loops = [[pattern[j] for j in face] for face in Hexahedron._faces]
    loops = [[p for k, p in enumerate(loop) if p != loop[k - 1]] for loop in loops]
    triangles, quads = ([f for f in loops if len(f) == len(set(f)) == n] for n in (3, 4))
    points = set(pattern)

    def on_base(outward: list[int]) -> list[int]:
        return [outward[0], *outward[:0:-1], *(points - set(outward))]

    if len(points) == 4 and triangles:
        return TETRA, on_base(triangles[0])
    if (len(points), len(triangles), len(quads)) == (5, 4, 1):
        return PYRAMID, on_base(quads[0])
    if (len(points), len(triangles), len(quads)) == (6, 2, 3):
        base, top = on_base(triangles[0])[:3], set(triangles[1])
        above = {f[k - 1]: f[k] for f in quads for k in range(4) if f[k] in top}
        if not top & set(base):
            return WEDGE, [*base, *(above[p] for p in base)]
    return None


# --- Inside-out cells ---


def inside_out(data: DataSet) -> tuple[int, Array | None]:
    """How many solids are, and unless the whole grid is alike, a flag for each cell."""
    positions = data.geometry.values
    if data.topology.dimension < 3:
        return 0, None
    if isinstance(positions, UniformCoordinates):
        frame = positions.frame.numpy().astype(np.float64)
        return data.num_cells * bool(np.linalg.det(frame[2:] * frame[1]) < 0), None
    if isinstance(positions, CartesianProduct):
        spans = [axis[-1] - axis[0] for axis in (positions.x, positions.y, positions.z)]
        return data.num_cells * bool(np.prod(np.sign(spans)) < 0), None
    flags = new_array(data.num_cells, u8, data.device)
    _flag_inside_out(Parts(data.topology, are_sides=True), positions, flags)
    return count_nonzero(flags), flags


@kernel
def _flag_inside_out(faces: Any, positions: Any, flags: Any) -> None:
    for cell in range(flags.size):
        apex = positions[faces.links.point_id(faces.links.key_of(cell), 0)]
        volume, scale = like(apex.x, 0), like(apex.x, 0)  # Of the cones from there to each face.
        for k in range(faces.count_in(cell)):
            p, q, r, s = faces.points(cell, k)
            a, b = positions[p] - apex, positions[q] - apex
            c, d = positions[r] - apex, positions[p if s < 0 else s] - apex
            middle, area = a + b + c + d, (c - a).cross(d - b)
            volume += middle.dot(area)
            scale += abs(middle).sum() * abs(area).sum()
        flags[cell] = volume < -1e-6 * scale  # A flat cell's rounding is no volume.


def oriented(data: DataSet, flags: Array | None) -> DataSet:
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
def _mirror(cells: Any, flags: Any, order: Any, ids: Any) -> None:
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
    def _value(self, k: Any) -> Any:
        return i64(k) + self.length - 1 - 2 * (k % self.length)
