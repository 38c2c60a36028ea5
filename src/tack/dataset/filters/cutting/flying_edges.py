"""Flying edges: a grid's contour, with no points to merge.

The field is read once, into one bit per point. Each column of `point_bits` then counts its
crossings and triangles, a scan gives it a place in the output, and it numbers the crossings around
it by counting as it walks.

A flat grid is a single layer of columns, whose cells give lines instead of triangles.

Counting and writing both follow those bits alone, and so need no checks on their indices.
"""

import functools
from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import lowest_bit
from tack.algorithms.scan import exclusive_scan
from tack.dataset.filters.cutting.cases.contours import contour_cases
from tack.dataset.filters.cutting.cases.cut_faces import Vertex
from tack.dataset.filters.cutting.cases.tables import Table
from tack.dataset.filters.cutting.levels import Level
from tack.dataset.filters.cutting.point_bits import STEP, Columns, find_sides
from tack.dataset.filters.cutting.simplices import Simplices
from tack.dataset.shapes import Hexahedron, Quad
from tack.dataset.topology import StructuredTopology
from tack.lang.elements import vec
from tack.lang.func import func
from tack.lang.internal import (
    Device,
    i32,
    i64,
    like,
    local_array_like,
    ndindex,
    popcount,
    select,
    u32,
)
from tack.lang.kernel import kernel
from tack.lang.roles import Id, In, Int, Obj, Out, Vec


def flying_edges(
    topology: StructuredTopology, level: Level, *, mirrored: bool, with_cells: bool
) -> Simplices | None:
    """The triangles of a solid grid or the lines of a flat one. None if the field has a NaN."""
    device, grid = topology.device, Columns(topology, level)
    columns = grid.nx * grid.nz
    table = _simplex_table(grid.WIDTH, mirrored, device)
    # Each column's crossings along x, y and z, then each column's triangles, then their total.
    starts = new_array(4 * columns + 1, i64, device)
    has_nan = find_sides(grid, level)
    _count(grid, table, starts)
    total = exclusive_scan(starts, starts, 4 * columns, close=True)
    if has_nan[0]:
        return None
    points = int(starts[3 * columns])
    triangles = total - points
    ends = new_array(points, vec(2, topology.id_dtype), device)
    id_type = id_type_for(grid.WIDTH * triangles, at_least=topology.id_dtype)
    connectivity = new_array(grid.WIDTH * triangles, id_type, device)
    cells = new_array(triangles if with_cells else 0, topology.id_dtype, device)
    _write(grid, table, starts, ends, connectivity, cells)
    return Simplices(ends, connectivity, cells)


@functools.cache
def _simplex_table(dimension: int, mirrored: bool, device: Device) -> Table:
    """The hexahedron's cases, with corners and edges numbered as the walk meets them.

    Corner (x, y, z) is bit `4z + 2x + y`. The twelve edges are `2z + y` along x, `4 + 2z + x` along
    y, and `8 + 2x + y` along z. A quad has the same corners at both z.
    """
    shape = Hexahedron if dimension == 3 else Quad
    corners = shape._corners

    def edge(a: int, b: int) -> int:
        x, y, z = map(min, corners[a], corners[b])
        axis = [p != q for p, q in zip(corners[a], corners[b], strict=True)].index(True)
        return (2 * z + y, 4 + 2 * z + x, 8 + 2 * x + y)[axis]

    edges: dict[Vertex, int] = {
        ends: edge(*ends) for pair in shape._edges for ends in (pair, pair[::-1])
    }
    rows = {}
    for case, triangles in enumerate(contour_cases(shape)):
        row = sum((case >> j & 1) << (4 * z + 2 * x + y) for j, (x, y, z) in enumerate(corners))
        row |= row << 4 if shape is Quad else 0
        rows[row] = [edges[ends] for each in triangles for ends in each[:: -1 if mirrored else 1]]
    return Table(rows, device)


@func
def _case(square: Vec, bit: Id) -> Any:
    pairs = i32(square >> bit) & 3
    return pairs[0] | pairs[1] << 2 | pairs[2] << 4 | pairs[3] << 6


@kernel(check_bounds=False)
def _count(grid: Obj, table: Obj, counts: Out) -> None:
    # A CPU's lanes go along the last axis, and a slice across x would leave most of them idle.
    outer, inner = (grid.nx, grid.nz) if grid.IS_NARROW else (grid.nz, grid.nx)
    for a, b in ndindex(outer, inner):
        i, k = (a, b) if grid.IS_NARROW else (b, a)
        crossings, corners = [0, 0, 0], i64(0)
        for w in range(grid.words):
            square = grid.square(i, w, k)
            crossings += popcount(grid.crossings(square, w))
            cut = grid.cut_cells(square, i, w, k)
            while cut:
                corners += table.length(_case(square, lowest_bit(cut)))
                cut &= cut - u32(1)
        column = i + grid.nx * k
        for axis in range(3):
            counts[3 * column + axis] = crossings[axis]
        counts[3 * i64(grid.nx) * grid.nz + column] = corners // grid.WIDTH


@kernel(check_bounds=False)
def _write(grid: Obj, table: Obj, starts: In, ends: Out, connectivity: Out, cells: Out) -> None:
    for k, i in ndindex(grid.nz, grid.nx):
        column = i + grid.nx * k
        if starts[3 * column + 3] > starts[3 * column]:
            _write_ends(grid, i, k, starts, ends)
        triangles = 3 * i64(grid.nx) * grid.nz
        first = starts[triangles + column]
        if starts[triangles + column + 1] > first:
            _write_triangles(
                grid, table, i, k, starts, first - starts[triangles], connectivity, cells
            )


@func
def _write_ends(grid: Obj, i: Id, k: Id, starts: In, ends: Out) -> None:
    column = i + grid.nx * k
    slots = [starts[3 * column], starts[3 * column + 1], starts[3 * column + 2]]
    strides = [1, grid.row, i64(grid.row) * grid.rows]
    for w in range(grid.words):
        square = grid.square(i, w, k)
        crossings = grid.crossings(square, w)
        if crossings[0] | crossings[1] | crossings[2]:
            first = grid.point(i, STEP * w, k)
            for axis in range(3):
                slots[axis] = _write_axis(
                    grid, square[0], crossings[axis], first, strides[axis], slots[axis], ends
                )


@func
def _write_axis(
    grid: Obj, sides: Int, crossings: Int, first: Id, stride: Int, slot: Id, ends: Out
) -> Any:
    while crossings:
        bit = lowest_bit(crossings)
        p, is_above = first + i64(bit) * grid.row, i32(sides >> bit) & 1
        ends[slot] = select(is_above, [p, p + stride], [p + stride, p])
        slot += 1
        crossings &= crossings - u32(1)
    return slot


@func
def _write_triangles(
    grid: Obj, table: Obj, i: Id, k: Id, starts: In, triangle: Id, connectivity: Out, cells: Out
) -> None:
    ids = local_array_like(connectivity, 12)
    near, far = 3 * (i + grid.nx * k), 3 * (i + grid.nx * (k + (grid.WIDTH == 3)))
    # The next point on each of the eight lines of edges around this column of cells. Every
    # crossing on them belongs to a cut cell, so passing over the other cells skips none.
    x = like(ids[0], [starts[near], starts[far]])
    y = like(ids[0], [starts[near + 1], starts[near + 4], starts[far + 1], starts[far + 4]])
    z = like(ids[0], [starts[near + 2], starts[near + 5]])
    for w in range(grid.words):
        square = grid.square(i, w, k)
        cut = grid.cut_cells(square, i, w, k)
        while cut:
            bit = lowest_bit(cut)
            case = _case(square, bit)
            ids[0], ids[2], ids[8], ids[10] = x[0], x[1], z[0], z[1]
            ids[4], ids[5], ids[6], ids[7] = y
            x += (case ^ case >> 2) >> [0, 4] & 1
            y += (case ^ case >> 1) >> [0, 2, 4, 6] & 1
            z += (case ^ case >> 4) >> [0, 2] & 1
            ids[1], ids[3], ids[9], ids[11] = x[0], x[1], z[0], z[1]
            item, stop = table.starts[case], table.starts[case + 1]
            while item < stop:
                for corner in range(grid.WIDTH):
                    connectivity[grid.WIDTH * triangle + corner] = ids[table.items[item + corner]]
                if len(cells):
                    cells[triangle] = grid.cell(i, STEP * w + bit, k)
                item += grid.WIDTH
                triangle += 1
            cut &= cut - u32(1)
