"""Flying edges: a grid's contour, with no points to merge.

The field is read once, into one bit per point. A *column* is the points that share i and k. It
owns the edges that leave them towards +x, +y and +z, and the cells between those. Each column
counts its crossings and triangles, a scan gives it a place in the output, and it then numbers the
crossings around it by counting as it walks.

Columns run along y, so that neighbouring lanes and threads read neighbouring values. A word holds
32 points of a column. The last is repeated in the next word, so no cell straddles two.

Counting and writing both follow those bits alone, and so need no checks on their indices.
"""

import functools
from typing import Any

from tack.algorithms.compaction import id_type_for
from tack.algorithms.operands import backend_for, new_array
from tack.algorithms.scan import exclusive_scan
from tack.dataset.filters.cutting.cases.boundary import Vertex
from tack.dataset.filters.cutting.cases.contours import contour_cases
from tack.dataset.filters.cutting.cases.tables import Table
from tack.dataset.filters.cutting.levels import Level
from tack.dataset.filters.cutting.simplices import Simplices
from tack.dataset.shapes import Hexahedron
from tack.dataset.topology import StructuredTopology
from tack.frontend.intrinsics import isnan, local_array_like, ndindex, select
from tack.frontend.library.primitives import like, to_bits
from tack.ir.types import f32, i32, i64, u32
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.elements import vec
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device

_STEP = constant(31)
_OWNED = constant(2**31 - 1, u32)


def flying_edges(
    topology: StructuredTopology, level: Level, *, mirrored: bool, with_cells: bool
) -> Simplices | None:
    """The triangles of a solid grid, or None if the field has a NaN."""
    device, grid = topology.device, _Grid(topology)
    columns = grid.nx * grid.nz
    table = _triangle_table(mirrored, device)
    # Each column's crossings along x, y and z, then each column's triangles, then their total.
    starts = new_array(4 * columns + 1, i64, device)
    has_nan = zeros(1, i32, device=device)
    is_gpu = backend_for(device).target.is_gpu
    (_find_sides_by_word if is_gpu else _find_sides_by_row)(grid, level, has_nan)
    _count(grid, table, starts)
    total = exclusive_scan(starts, starts, 4 * columns, close=True)
    if has_nan[0]:
        return None
    points = int(starts[3 * columns])
    triangles = total - points
    ends = new_array(points, vec(2, topology.id_dtype), device)
    id_type = id_type_for(3 * triangles, at_least=topology.id_dtype)
    connectivity = new_array(3 * triangles, id_type, device)
    cells = new_array(triangles if with_cells else 0, topology.id_dtype, device)
    _write(grid, table, starts, ends, connectivity, cells)
    return Simplices(ends, connectivity, cells)


@functools.cache
def _triangle_table(mirrored: bool, device: Device) -> Table:
    """The hexahedron's cases, with corners and edges numbered as the walk meets them.

    Corner (x, y, z) is bit `4z + 2x + y`. The twelve edges are `2z + y` along x, `4 + 2z + x` along
    y, and `8 + 2x + y` along z.
    """
    corners = Hexahedron._corners

    def edge(a: int, b: int) -> int:
        x, y, z = map(min, corners[a], corners[b])
        axis = [p != q for p, q in zip(corners[a], corners[b], strict=True)].index(True)
        return (2 * z + y, 4 + 2 * z + x, 8 + 2 * x + y)[axis]

    edges: dict[Vertex, int] = {
        ends: edge(*ends) for pair in Hexahedron._edges for ends in (pair, pair[::-1])
    }
    rows = {}
    for case, triangles in enumerate(contour_cases(Hexahedron)):
        row = sum((case >> j & 1) << (4 * z + 2 * x + y) for j, (x, y, z) in enumerate(corners))
        rows[row] = [edges[ends] for each in triangles for ends in each[:: -1 if mirrored else 1]]
    return Table(rows, device)


@device_class
class _Grid:
    def __init__(self, topology: StructuredTopology) -> None:
        self.nx, self.ny, self.nz = topology.point_dims
        self.words = -(-self.ny // _STEP)  # In a column.
        self.sides: Array = new_array(self.nx * self.words * self.nz, u32, topology.device)

    @func
    def point(self, i: Any, j: Any, k: Any) -> Any:
        return i + self.nx * (j + self.ny * k)

    @func
    def word(self, i: Any, w: Any, k: Any) -> Any:
        return i + self.nx * (w + self.words * k)

    @func
    def bits(self, w: Any) -> Any:
        return min(self.ny - _STEP * w, 32)

    @func
    def square(self, i: Any, w: Any, k: Any) -> Any:
        """The words at (i, k), (i + 1, k), (i, k + 1) and (i + 1, k + 1), within the grid."""
        right, back = min(i + 1, self.nx - 1), min(k + 1, self.nz - 1)
        return [
            self.sides[self.word(i, w, k)],
            self.sides[self.word(right, w, k)],
            self.sides[self.word(i, w, back)],
            self.sides[self.word(right, w, back)],
        ]

    @func
    def y_edges(self, w: Any) -> Any:
        """A bit for each edge along y that starts in word w."""
        return _OWNED >> max(_STEP * (w + 1) - (self.ny - 1), 0)

    @func
    def crossings(self, square: Any, w: Any) -> Any:
        """For each axis, a bit for each edge of the word that the level crosses."""
        own = square[0]
        along_y = (own ^ own >> 1) & self.y_edges(w)
        return [(own ^ square[1]) & _OWNED, along_y, (own ^ square[2]) & _OWNED]

    @func
    def cut_cells(self, square: Any, i: Any, w: Any, k: Any) -> Any:
        some = square[0] | square[1] | square[2] | square[3]
        every = square[0] & square[1] & square[2] & square[3]
        cut = (some | some >> 1) & ~(every & every >> 1) & self.y_edges(w)
        return select((i < self.nx - 1) & (k < self.nz - 1), cut, u32(0))


@func
def _count_bits(bits: Any) -> Any:
    pairs = bits - (bits >> 1 & u32(0x55555555))
    nibbles = (pairs & u32(0x33333333)) + (pairs >> 2 & u32(0x33333333))
    return i32(((nibbles + (nibbles >> 4)) & u32(0x0F0F0F0F)) * u32(0x01010101) >> 24)


@func
def _lowest_bit(bits: Any) -> Any:
    """Its position, which is the exponent of that bit as a float."""
    return ((to_bits(f32(i32(bits & -bits))) >> 23) - 127) & 31


@func
def _case(square: Any, bit: Any) -> Any:
    pairs = i32(square >> bit) & 3
    return pairs[0] | pairs[1] << 2 | pairs[2] << 4 | pairs[3] << 6


@func
def _side(grid: Any, level: Any, i: Any, w: Any, bit: Any, k: Any) -> Any:
    """A point's bit in its word, and whether its value is a NaN."""
    value = level.values[grid.point(i, _STEP * w + bit, k)]
    return select(level.is_above(value), u32(1) << bit, u32(0)), isnan(value)


@kernel
def _find_sides_by_word(grid: Any, level: Any, has_nan: Any) -> None:
    for k, w, i in ndindex(grid.nz, grid.words, grid.nx):
        word, saw_nan = u32(0), 0
        for bit in range(grid.bits(w)):
            side, is_nan = _side(grid, level, i, w, bit, k)
            word, saw_nan = word | side, saw_nan | is_nan
        grid.sides[grid.word(i, w, k)] = word
        if saw_nan:
            has_nan[0] = 1


@kernel
def _find_sides_by_row(grid: Any, level: Any, has_nan: Any) -> None:
    """A CPU reads one stream of values twice as fast as it reads 32."""
    for k, w in ndindex(grid.nz, grid.words):
        saw_nan = 0
        for i in range(grid.nx):
            grid.sides[grid.word(i, w, k)] = 0
        for bit in range(grid.bits(w)):
            for i in range(grid.nx):
                side, is_nan = _side(grid, level, i, w, bit, k)
                grid.sides[grid.word(i, w, k)] |= side
                saw_nan |= is_nan
        if saw_nan:
            has_nan[0] = 1


@kernel(check_bounds=False)
def _count(grid: Any, table: Any, counts: Any) -> None:
    for k, i in ndindex(grid.nz, grid.nx):
        crossings, corners = [0, 0, 0], i64(0)
        for w in range(grid.words):
            square = grid.square(i, w, k)
            crossings += _count_bits(grid.crossings(square, w))
            cut = grid.cut_cells(square, i, w, k)
            while cut:
                corners += table.length(_case(square, _lowest_bit(cut)))
                cut &= cut - u32(1)
        column = i + grid.nx * k
        for axis in range(3):
            counts[3 * column + axis] = crossings[axis]
        counts[3 * i64(grid.nx) * grid.nz + column] = corners // 3


@kernel(check_bounds=False)
def _write(grid: Any, table: Any, starts: Any, ends: Any, connectivity: Any, cells: Any) -> None:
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
def _write_ends(grid: Any, i: Any, k: Any, starts: Any, ends: Any) -> None:
    column = i + grid.nx * k
    slots = [starts[3 * column], starts[3 * column + 1], starts[3 * column + 2]]
    strides = [1, grid.nx, i64(grid.nx) * grid.ny]
    for w in range(grid.words):
        square = grid.square(i, w, k)
        crossings = grid.crossings(square, w)
        if crossings[0] | crossings[1] | crossings[2]:
            first = grid.point(i, _STEP * w, k)
            for axis in range(3):
                slots[axis] = _write_axis(
                    grid, square[0], crossings[axis], first, strides[axis], slots[axis], ends
                )


@func
def _write_axis(
    grid: Any, sides: Any, crossings: Any, first: Any, stride: Any, slot: Any, ends: Any
) -> Any:
    while crossings:
        bit = _lowest_bit(crossings)
        p, is_above = first + i64(bit) * grid.nx, i32(sides >> bit) & 1
        ends[slot] = select(is_above, [p, p + stride], [p + stride, p])
        slot += 1
        crossings &= crossings - u32(1)
    return slot


@func
def _write_triangles(
    grid: Any, table: Any, i: Any, k: Any, starts: Any, triangle: Any, connectivity: Any, cells: Any
) -> None:
    ids = local_array_like(connectivity, 12)
    near, far = 3 * (i + grid.nx * k), 3 * (i + grid.nx * (k + 1))
    # The next point on each of the eight lines of edges around this column of cells. Every
    # crossing on them belongs to a cut cell, so passing over the other cells skips none.
    x = like(ids[0], [starts[near], starts[far]])
    y = like(ids[0], [starts[near + 1], starts[near + 4], starts[far + 1], starts[far + 4]])
    z = like(ids[0], [starts[near + 2], starts[near + 5]])
    for w in range(grid.words):
        square = grid.square(i, w, k)
        cut = grid.cut_cells(square, i, w, k)
        while cut:
            bit = _lowest_bit(cut)
            case = _case(square, bit)
            ids[0], ids[2], ids[8], ids[10] = x[0], x[1], z[0], z[1]
            ids[4], ids[5], ids[6], ids[7] = y
            x += (case ^ case >> 2) >> [0, 4] & 1
            y += (case ^ case >> 1) >> [0, 2, 4, 6] & 1
            z += (case ^ case >> 4) >> [0, 2] & 1
            ids[1], ids[3], ids[9], ids[11] = x[0], x[1], z[0], z[1]
            item, stop = table.starts[case], table.starts[case + 1]
            while item < stop:
                for corner in range(3):
                    connectivity[3 * triangle + corner] = ids[table.items[item + corner]]
                if len(cells):
                    j = _STEP * w + bit
                    cells[triangle] = i + (grid.nx - 1) * (j + (grid.ny - 1) * k)
                item += 3
                triangle += 1
            cut &= cut - u32(1)
