"""A grid's points as one bit each, which says whether it is above a level.

A *column* is the points that share i and k. It owns the edges that leave them towards +x, +y and
+z, and the cells between those.

Columns run along y, so that neighbouring lanes and threads read neighbouring values. A word holds
32 points of a column. The last is repeated in the next word, so no cell straddles two.
"""

from typing import Any

from tack.algorithms.allocation import backend_for, new_array
from tack.dataset.filters.cutting.levels import Level
from tack.dataset.filters.cutting.plane_distances import PlaneDistances
from tack.dataset.topology import StructuredTopology
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.func import device_class, func
from tack.lang.internal import i32, isnan, ndindex, select, u32
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Obj, Out, Vec, compiled_in

STEP = constant(31)
_OWNED = constant(2**31 - 1, u32)


@device_class
class Columns:
    """The block of a grid in which the level may lie. Indices count from its first point."""

    WIDTH = compiled_in(3)  # The points of a simplex.
    IS_NARROW = compiled_in(False)

    def __init__(self, topology: StructuredTopology, level: Level) -> None:
        dims = (*topology.point_dims, 1)[:3]
        block = list(map(range, dims))
        if isinstance(level.values, PlaneDistances):
            block = level.values.block_near(level.least)
        self.WIDTH, self.row, self.rows = topology.dimension, dims[0], dims[1]  # Of the whole grid.
        self.nx, self.ny, self.nz = map(len, block)
        self.IS_NARROW = self.nx < min(dims[0], 5)
        self.first = tuple(indices.start for indices in block)
        self.words = -(-self.ny // STEP)  # In a column.
        self.sides: Array = new_array(self.nx * self.words * self.nz, u32, topology.device)

    @func
    def indices(self, i: Id, j: Id, k: Id) -> Any:
        return [self.first[0] + i, self.first[1] + j, self.first[2] + k]

    @func
    def point(self, i: Id, j: Id, k: Id) -> Any:
        x, y, z = self.indices(i, j, k)
        return x + self.row * (y + self.rows * z)

    @func
    def cell(self, i: Id, j: Id, k: Id) -> Any:
        x, y, z = self.indices(i, j, k)
        return x + (self.row - 1) * (y + (self.rows - 1) * z)

    @func
    def word(self, i: Id, w: Id, k: Id) -> Any:
        return i + self.nx * (w + self.words * k)

    @func
    def bits(self, w: Id) -> Any:
        return min(self.ny - STEP * w, 32)

    @func
    def square(self, i: Id, w: Id, k: Id) -> Any:
        """The words at (i, k), (i + 1, k), (i, k + 1) and (i + 1, k + 1), within the grid."""
        right, back = min(i + 1, self.nx - 1), min(k + 1, self.nz - 1)
        return [
            self.sides[self.word(i, w, k)],
            self.sides[self.word(right, w, k)],
            self.sides[self.word(i, w, back)],
            self.sides[self.word(right, w, back)],
        ]

    @func
    def y_edges(self, w: Id) -> Any:
        """A bit for each edge along y that starts in word w."""
        return _OWNED >> max(STEP * (w + 1) - (self.ny - 1), 0)

    @func
    def crossings(self, square: Vec, w: Id) -> Any:
        """For each axis, a bit for each edge of the word that the level crosses."""
        own = square[0]
        along_y = (own ^ own >> 1) & self.y_edges(w)
        return [(own ^ square[1]) & _OWNED, along_y, (own ^ square[2]) & _OWNED]

    @func
    def cut_cells(self, square: Vec, i: Id, w: Id, k: Id) -> Any:
        some = square[0] | square[1] | square[2] | square[3]
        every = square[0] & square[1] & square[2] & square[3]
        cut = (some | some >> 1) & ~(every & every >> 1) & self.y_edges(w)
        return select((i < self.nx - 1) & (k < max(self.nz - 1, 1)), cut, u32(0))


def find_sides(grid: Columns, level: Level) -> Array:
    """Fills the bits. The one number of the result says whether any value is a NaN."""
    device = grid.sides.device
    has_nan = zeros(1, i32, device=device)
    if isinstance(level.values, PlaneDistances):
        _find_sides_of_plane(grid, level)
    elif backend_for(device).target.is_gpu:
        _find_sides_by_word(grid, level, has_nan)
    else:
        _find_sides_by_row(grid, level, has_nan)
    return has_nan


@func
def _side(grid: Obj, level: Obj, i: Id, w: Id, bit: Id, k: Id) -> Any:
    """A point's bit in its word, and whether its value is a NaN."""
    value = level.values[grid.point(i, STEP * w + bit, k)]
    return select(level.is_above(value), u32(1) << bit, u32(0)), isnan(value)


@kernel
def _find_sides_by_word(grid: Obj, level: Obj, has_nan: Out) -> None:
    for k, w, i in ndindex(grid.nz, grid.words, grid.nx):
        word, saw_nan = u32(0), 0
        for bit in range(grid.bits(w)):
            side, is_nan = _side(grid, level, i, w, bit, k)
            word, saw_nan = word | side, saw_nan | is_nan
        grid.sides[grid.word(i, w, k)] = word
        if saw_nan:
            has_nan[0] = 1


@kernel
def _find_sides_by_row(grid: Obj, level: Obj, has_nan: Out) -> None:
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
def _find_sides_of_plane(grid: Obj, level: Obj) -> None:
    """Most words are clear of the plane, as their two ends show."""
    for k, w, i in ndindex(grid.nz, grid.words, grid.nx):
        plane, bits = level.values, i32(grid.bits(w))
        x, y, z = i32(grid.indices(i, STEP * w, k))
        first, last = plane.get_ijk([x, y, z]), plane.get_ijk([x, y + bits - 1, z])
        word = u32(0)
        if min(first, last) - level.least > plane.clearance:
            word = ~u32(0) >> 32 - bits
        elif not level.least - max(first, last) > plane.clearance:
            for bit in range(bits):
                word |= u32(level.is_above(plane.get_ijk([x, y + i32(bit), z]))) << bit
        grid.sides[grid.word(i, w, k)] = word
