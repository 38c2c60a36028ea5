"""Dividing cells into simplices on their own points.

A quadrilateral face is divided at its lowest point id, so the two cells that share it agree.
Global ids count where there are any, so that two pieces agree too.
A solid is then the cone from its own lowest id over the faces that lack it.
"""

import itertools
from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import offsets_from
from tack.algorithms.moves import put, take
from tack.algorithms.segments import segment_ids
from tack.algorithms.sort import argsort
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand, dtype_of
from tack.dataset.authoring.carry import Pieces, Same, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.corners import Corners, Originals
from tack.dataset.authoring.handedness import is_mirrored
from tack.dataset.authoring.launch import cell_views, launch
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.reshaping.ear_clipping import clip_ears
from tack.dataset.placement import stored
from tack.dataset.shapes import (
    PIXEL,
    PYRAMID,
    TETRA,
    WEDGE,
    Hexahedron,
    Line,
    Polygon,
    Tetra,
    Triangle,
    Vertex,
)
from tack.dataset.topology import (
    StructuredTopology,
    Topology,
    mixed_topology,
    relinked,
    uniform_topology,
)
from tack.lang.constant import constant
from tack.lang.elements import vec4
from tack.lang.func import func
from tack.lang.internal import i32, local_array_like, select, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import At, Domain, Flag, Id, In, Int, Out, Vec

_SIMPLICES = Vertex, Line, Triangle, Tetra
_SIMPLEX_IDS = constant([shape.ID for shape in _SIMPLICES])
# How many each solid gives, by its type number. Hexahedra and voxels give 6.
_TETRAHEDRA = constant([{TETRA: 1, PYRAMID: 2, WEDGE: 3}.get(id, 6) for id in range(PYRAMID + 1)])


def tetrahedralize(data: DataSet, fields: Any = None) -> DataSet:
    """Solids as tetrahedra that meet face to face, on the same points.

    A grid's cell gives 5, any other hexahedron 6, a wedge 3 and a pyramid 2. Cells of lower
    dimension become triangles, lines or vertices.
    """
    check_dataset(data)
    data.topology.check_ids()
    if isinstance(data.topology, StructuredTopology) and data.topology.dimension == 3:
        topology, starts = _divide_grid(data, data.topology)
    elif data.global_ids and data.global_ids.points is not None:
        topology, starts = _divide_in_order(
            data, argsort(stored(data.global_ids.points, data.device))
        )
    else:
        topology, starts = _divide_cells(data)
    cells = Pieces(lambda: segment_ids(stored(starts, data.device), topology.num_cells))
    points = Originals(CountingArray(data.num_points, dtype=data.id_dtype))
    corners = Corners(data.topology, topology, cells, points)
    return derive(data, topology, points=Same(), cells=cells, corners=corners, fields=fields)


def triangulate(data: DataSet, fields: Any = None) -> DataSet:
    """Quads and polygons, convex or not, as triangles on the same points.

    Other cells become simplices too, exactly as in `tetrahedralize`.
    """
    return tetrahedralize(data, fields)


# --- Grids ---


def _five_tetrahedra(parity: int) -> list[int]:
    """Every second corner is cut off, which leaves one in the middle. Neighbours swap the two."""
    corners = np.array(Hexahedron._corners)
    middle = [j for j in range(8) if corners[j].sum() % 2 == parity]
    tetrahedra = [middle]
    for j in set(range(8)) - set(middle):
        tetrahedra.append([j, *(k for k in middle if abs(corners[j] - corners[k]).sum() == 1)])
    for each in tetrahedra:
        if np.linalg.det(corners[each[1:]] - corners[each[0]]) < 0:
            each[0], each[1] = each[1], each[0]
    return list(itertools.chain(*tetrahedra))


_FIVE = constant(_five_tetrahedra(0) + _five_tetrahedra(1))


def _divide_grid(data: DataSet, grid: StructuredTopology) -> tuple[Topology, Operand]:
    size = 20 * data.num_cells
    connectivity = new_array(size, id_type_for(size, at_least=data.id_dtype), data.device)
    # The extent's start keeps the pieces of one grid in step.
    launch(_write_five, data, sum(grid.offset) & 1, is_mirrored(data), connectivity)
    starts = CountingArray(data.num_cells + 1, 0, 5)
    return uniform_topology(Tetra, connectivity, data.num_points), starts


@kernel
def _write_five(cells: Domain, parity: Int, mirrored: Flag, connectivity: Out) -> None:
    for c in cells:
        is_odd = (cells.key(c).sum() + parity) & 1
        for k in range(20):
            corner = select(is_odd, _FIVE[20 + k], _FIVE[k])
            place = k ^ mirrored if k % 4 < 2 else k
            connectivity[20 * cells.corner_index(c, 0) // 8 + place] = cells.point_id(c, corner)


# --- Any cells ---


def _divide_in_order(data: DataSet, order: Array) -> tuple[Topology, Operand]:
    """As if the points were numbered in this order."""
    count, order = data.num_points, order.astype(data.id_dtype)
    ranks = new_array(count, order.dtype, data.device)
    put(CountingArray(count, dtype=data.id_dtype), order, ranks)
    cells = relinked(data.topology, take(ranks, data.topology.connectivity), count)
    space, positions = data.geometry.space, data.geometry.values
    positions = take(positions, order) if space.on == "points" else positions
    topology, starts = _divide_cells(DataSet(cells, Field(space.like(cells), positions)))
    links = topology.connectivity
    return relinked(topology, take(order.astype(dtype_of(links)), links), count), starts


def _divide_cells(data: DataSet) -> tuple[Topology, Operand]:
    device = data.device
    counts, sizes = (new_array(data.num_cells, i32, device) for _ in range(2))
    launch(_count, data, counts, sizes)
    corner_starts, size = offsets_from(sizes, data.id_dtype)
    starts, count = offsets_from(counts, corner_starts.scalar_dtype)
    connectivity = new_array(size, corner_starts.dtype, device)
    for cells in cell_views(data):
        divide = clip_ears if isinstance(cells.shape, Polygon) else _write
        divide(cells, corner_starts, connectivity)
    if len({shape.DIMENSION for shape in data.topology.shapes}) < 2:
        simplex = _SIMPLICES[data.topology.dimension]
        return uniform_topology(simplex, connectivity, data.num_points), starts
    types, offsets = new_array(count, u8, device), new_array(count + 1, starts.dtype, device)
    _describe(starts, corner_starts, types, offsets)
    return mixed_topology(types, offsets, connectivity, data.num_points), starts


@kernel
def _count(cells: Domain, counts: Out, sizes: Out) -> None:
    for c in cells:
        if cells.DIMENSION == 3:
            count = _TETRAHEDRA[cells.ID]
        else:
            count = cells.num_points(c) - cells.DIMENSION
        counts[cells.entity_id(c)] = count
        sizes[cells.entity_id(c)] = count * (cells.DIMENSION + 1)


@kernel
def _describe(starts: In, corner_starts: In, types: Out, offsets: Out) -> None:
    for cell in range(len(starts) - 1):
        count = starts[cell + 1] - starts[cell]
        width = (corner_starts[cell + 1] - corner_starts[cell]) // count
        for k in range(count):
            types[starts[cell] + k] = _SIMPLEX_IDS[width - 1]
            offsets[starts[cell] + k] = corner_starts[cell] + k * width
    offsets[len(types)] = corner_starts[len(starts) - 1]


@kernel
def _write(cells: Domain, starts: In, connectivity: Out) -> None:
    for c in cells:
        start = starts[cells.entity_id(c)]
        if cells.DIMENSION == 1:
            for k in range(2 * cells.num_edges(c)):
                connectivity[start + k] = cells.point_id(c, (k + 1) >> 1)
        elif cells.NUM_POINTS == cells.DIMENSION + 1:
            for j in range(cells.NUM_POINTS):
                connectivity[start + j] = cells.point_id(c, j)
        elif cells.DIMENSION == 2:
            _write_quad(cells, c, start, connectivity)
        else:
            _write_cone(cells, c, start, connectivity)


@func
def _lowest_is_odd(ids: Vec) -> Any:
    return min(ids[1], ids[3]) < min(ids[0], ids[2])


@func
def _write_quad(cells: Domain, c: At, start: Id, connectivity: Out) -> None:
    third, fourth = (3, 2) if cells.ID == PIXEL else (2, 3)
    first, second = cells.point_id(c, 0), cells.point_id(c, 1)
    ids = vec4(first, second, cells.point_id(c, third), cells.point_id(c, fourth))
    p, q = cells.corner_position(c, 0), cells.corner_position(c, 1)
    r, s = cells.corner_position(c, third), cells.corner_position(c, fourth)
    # One diagonal of a dart lies outside it, and would fold the triangles over each other.
    even_folds, odd_folds = _folds(p, q, r, s), _folds(q, r, s, p)
    ids = select(select(even_folds == odd_folds, _lowest_is_odd(ids), even_folds), ids.yzwx, ids)
    for k in range(6):
        connectivity[start + k] = ids[[0, 1, 2, 0, 2, 3][k]]


@func
def _folds(p: Vec, q: Vec, r: Vec, s: Vec) -> Any:
    diagonal = (r - p) / abs(r - p).max()
    return (q - p).cross(diagonal).dot(diagonal.cross(s - p)) <= 0


@func
def _write_cone(cells: Domain, c: At, start: Id, connectivity: Out) -> None:
    ids = local_array_like(connectivity, cells.NUM_POINTS)
    apex, lowest = 0, cells.point_id(c, 0)
    for j in range(cells.NUM_POINTS):
        ids[j] = cells.point_id(c, j)
        if ids[j] < lowest:
            apex, lowest = j, ids[j]
    for k in range(cells.NUM_FACES):
        a, b = cells.side_corner(c, k, 0), cells.side_corner(c, k, 1)
        d, e = cells.side_corner(c, k, 2), cells.side_corner(c, k, 3)
        if not any(vec4(a, b, d, e) == apex):
            face, is_quad = vec4(ids[a], ids[b], ids[d], ids[e]), cells.side_num_points(c, k) == 4
            face = select(is_quad & _lowest_is_odd(face), face.yzwx, face)
            for half in range(1 + is_quad):
                tetrahedron = [face[0], face[half + 2], face[half + 1], lowest]
                for j in range(4):
                    connectivity[start + j] = tetrahedron[j]
                start += 4
