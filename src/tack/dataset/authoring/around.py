"""What a kernel sees of the points of a mesh, and of the cells around each."""

from typing import Any

from tack.dataset.connectivity.incidence import point_corners
from tack.dataset.links import grid_indices
from tack.dataset.topology import StructuredTopology, Topology
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import i32, intrinsics
from tack.lang.roles import At, Domain, Id, compiled_in


def cells_around_points(topology: Topology) -> "_Listed | _OnGrid":
    """`for p in around` runs over the points, whose ids are `around.point_id(p)`.

    For each n below `around.count(p)`, `around.entry(cells, p, n)` takes a view by id, and gives
    whether there is such a cell of the view's shape, its `c`, and which of its corners p is.
    `around.entry_by_id(p, n)` gives the same for any shape, with the cell's id.
    """
    return _OnGrid(topology) if isinstance(topology, StructuredTopology) else _Listed(topology)


@device_class
class _Listed:
    __tack_iterate__ = ("size",)
    IS_MIXED = compiled_in(False)

    types: Any

    def __init__(self, topology: Topology) -> None:
        self.size, self.IS_MIXED = topology.num_points, len(topology.shapes) > 1
        self.offsets, self.cells, self.corners = point_corners(topology)
        self.types = topology.types if self.IS_MIXED else None

    @func
    def point_id(self, p: At) -> Any:
        return p

    from_id = point_id

    @func
    def count(self, p: At) -> Any:
        return self.offsets[p + 1] - self.offsets[p]

    @func
    def entry_by_id(self, p: At, n: Id) -> Any:
        return True, self.cells[self.offsets[p] + n], self.corners[self.offsets[p] + n]

    @func
    def entry(self, cells: Domain, p: At, n: Id) -> Any:
        _, cell, corner = self.entry_by_id(p, n)
        return not self.IS_MIXED or self.types[cell] == cells.ID, cells.from_id(cell), corner


@device_class
class _OnGrid:
    __tack_iterate__ = ("nx", "ny", "nz")
    DIMENSION = compiled_in(0)

    def __init__(self, topology: StructuredTopology) -> None:
        self.nx, self.ny, self.nz = (*topology.point_dims, 1, 1, 1)[:3]
        self.DIMENSION = len(topology.point_dims)

    @func
    def point_id(self, p: At) -> Any:
        return p.x + self.nx * (p.y + self.ny * p.z)

    @func
    def from_id(self, id: Id) -> Any:
        return grid_indices(id, self.nx, self.ny)

    @func
    def count(self, p: At) -> Any:
        return 1 << self.DIMENSION

    @func
    def entry_by_id(self, p: At, n: Id) -> Any:
        is_there, c, corner = self.entry(self, p, n)
        return is_there, c.x + (self.nx - 1) * (c.y + (self.ny - 1) * c.z), corner

    @func
    def entry(self, cells: Domain, p: At, n: Id) -> Any:
        """The cells ascend, so that sums have the bits that an unstructured copy gives."""
        back = i32((1 << self.DIMENSION) - 1 - n)
        x, y, z = back & 1, back >> 1 & 1, back >> 2
        c, layers = p - [x, y, z], max(vec3(self.nx, self.ny, self.nz) - 1, 1)
        return intrinsics.all((c >= 0) & (c < layers)), c, (x ^ y) + 2 * y + 4 * z
