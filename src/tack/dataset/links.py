"""How kernels get from a cell to its points, for each way of storing that.

A cell is named by a key: its id, or on a grid its three indices, which spares a division.
`start(key)` is where its corners begin among those of all cells.
"""

from typing import Any

from tack.arrays.base import ImplicitArray
from tack.arrays.operands import Operand
from tack.lang.func import DeviceCallable, device_class, func
from tack.lang.internal import ScalarType, i64, select, unchecked
from tack.lang.roles import At, Id, Int, compiled_in


@device_class
class Links:
    IS_GRID = False
    SIZE = compiled_in(0)  # The corners of every cell, or 0 if that varies.
    point_id: DeviceCallable

    @func
    def key_of(self, id: Id) -> Any:
        return id

    @func
    def id_of(self, key: At) -> Any:
        return key

    @func
    def start(self, key: At) -> Any:
        return i64(self.id_of(key)) * self.SIZE

    @func
    def num_points(self, key: At) -> Any:
        return self.SIZE

    @func
    def known_point_id(self, key: At, j: Id) -> Any:
        """`point_id`, for a cell and a corner that are known to exist."""
        return self.point_id(key, j)


class FixedLinks(Links):
    """Cells of one size, which need no offsets."""

    def __init__(self, connectivity: Operand, size: int) -> None:
        self.connectivity, self.SIZE = connectivity, size

    @func
    def point_id(self, key: At, j: Id) -> Any:
        return self.connectivity[self.start(key) + j]

    @func
    def known_point_id(self, key: At, j: Id) -> Any:
        if not self.SIZE:  # Offsets are shared with the user, and may have changed.
            return self.point_id(key, j)
        return unchecked(self.connectivity)[self.start(key) + j]


class VariableLinks(FixedLinks):
    def __init__(self, connectivity: Operand, offsets: Operand) -> None:
        self.connectivity, self.offsets = connectivity, offsets

    @func
    def start(self, key: At) -> Any:
        return self.offsets[key]

    @func
    def num_points(self, key: At) -> Any:
        return self.offsets[key + 1] - self.offsets[key]


class GridLinks(Links):
    """Nothing is stored. `nx` and `ny` count cells, and are 1 along an axis that is absent."""

    IS_GRID = True

    def __init__(self, cell_dims: tuple[int, ...], id_dtype: ScalarType) -> None:
        self.nx, self.ny = (*cell_dims, 1, 1)[:2]
        self._point_dims = (*(count + 1 for count in cell_dims), 1, 1, 1)[:3]
        self.SIZE, self.id_dtype = 2 ** len(cell_dims), id_dtype

    @func
    def key_of(self, id: Id) -> Any:
        row = self.id_dtype(id) // self.nx
        layer = row // self.ny
        return [self.id_dtype(id) - row * self.nx, row - layer * self.ny, layer]

    @func
    def id_of(self, key: At) -> Any:
        i, j, k = self.id_dtype(key)
        return i + self.nx * (j + self.ny * k)

    @func
    def point_indices(self, key: At, j: Id) -> Any:
        """A hexahedron's corner order, which begins with a quad's and a line's."""
        return self.id_dtype(key) + self.id_dtype([(j ^ j >> 1) & 1, j >> 1 & 1, j >> 2])

    @func
    def point_id(self, key: At, j: Id) -> Any:
        x, y, z = self.point_indices(key, j)
        return x + (self.nx + 1) * (y + (self.ny + 1) * z)


class GridConnectivity(ImplicitArray):
    """The point ids that a grid would store."""

    def __init__(self, links: GridLinks, num_cells: int) -> None:
        super().__init__(num_cells * links.SIZE, links.id_dtype, None)
        self.links: Any = links

    @func
    def _value(self, k: Id) -> Any:
        links = self.links
        return links.point_id(links.key_of(k // links.SIZE), k % links.SIZE)


@func
def next_in_loop(k: Id, count: Int) -> Any:
    return select(k < count, k, k - count)


@func
def grid_indices(id: Id, nx: Int, ny: Int) -> Any:
    """The three indices of a point or a cell, in a grid that counts x fastest."""
    row = id // nx
    return [id - row * nx, row % ny, row // ny]
