"""Which cells the gradient of cell data at a point is taken from."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.analysis.measures import fan_of
from tack.dataset.analysis.project import project
from tack.dataset.authoring.around import cells_around_points
from tack.dataset.authoring.ghosts import clear_hidden
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.spaces import H1
from tack.dataset.views.cells import inverse_jacobian
from tack.lang.creation import zeros
from tack.lang.func import device_class, func
from tack.lang.internal import i32, like, u8
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, Id, In, InOut, Out


@device_class
class Neighbourhoods:
    """The cells of one dimension that are not hidden, and `counts` of them around each point.

    The cells around a point on a wall are only one layer, and say nothing of the change away from
    the wall. But they all share another point, which has the next layer too. So a point's gradient
    is that at its *hub*: of the points that all its cells share, the one with the most cells.
    A piece with one layer of ghosts has all of those cells.
    """

    def __init__(self, data: DataSet, dimension: int) -> None:
        topology, device = data.topology, data.device
        self.around, self.links = cells_around_points(topology), topology.links()
        self.positions, self.dimension = project(data, data.geometry, H1).values, dimension
        self.is_counted = zeros(data.num_cells, u8, device=device)
        self.widths = new_array(data.num_cells, data.dtype, device)
        launch(_measure_widths, data, self.is_counted, self.widths, dimension=dimension)
        clear_hidden(data, self.is_counted)
        self.counts = new_array(data.num_points, i32, device)
        self.hubs = new_array(data.num_points, data.id_dtype, device)
        self._find_hubs(new_array(data.num_cells, data.id_dtype, device))

    @func
    def size(self, point: Id) -> Any:
        return self.around.count(self.around.from_id(point))

    @func
    def entry(self, point: Id, n: Id) -> Any:
        """For n below `size`: whether that is a cell that counts, its id, and the corner of it."""
        is_there, cell, corner = self.around.entry_by_id(self.around.from_id(point), n)
        return is_there and self.is_counted[cell], cell, corner

    @func
    def first(self, point: Id) -> Any:
        """The first cell that counts, which must exist, and the corner of it."""
        n = 0
        while True:
            is_counted, cell, corner = self.entry(point, n)
            if is_counted:
                return cell, corner
            n += 1

    @func
    def is_busier(self, point: Id, other: Id) -> Any:
        """Pieces number their points differently, so positions settle a tie."""
        if self.counts[point] != self.counts[other]:
            return self.counts[point] > self.counts[other]
        x, y, z = self.positions[point] - self.positions[other]
        return (x if x != 0 else y if y != 0 else z) > 0

    @func
    def has_cells_of(self, hub: Id, point: Id) -> Any:
        for n in range(self.size(point)):
            is_missing, cell, _ = self.entry(point, n)
            for m in range(self.size(hub)):
                is_counted, other, _ = self.entry(hub, m)
                is_missing = is_missing and not (is_counted and other == cell)
            if is_missing:
                return False
        return True

    @func
    def hub_of(self, point: Id, busiest: In) -> Any:
        cell, _ = self.first(point)
        count, hub = self.counts[point], like(busiest[cell], point)
        # These two cases spare each point of a long polyline a search through all the others.
        if self.counts[busiest[cell]] == count:
            return hub
        if count == 1:
            return busiest[cell]
        key = self.links.key_of(cell)
        for j in range(self.links.num_points(key)):
            other = self.links.point_id(key, j)
            is_better = self.counts[other] > count and self.is_busier(other, hub)
            if is_better and self.has_cells_of(other, point):
                hub = other
        return hub

    @kernel
    def _find_hubs(self, busiest: InOut) -> None:
        for point in range(self.counts.size):
            count = 0
            for n in range(self.size(point)):
                is_counted, _, _ = self.entry(point, n)
                count += is_counted
            self.counts[point] = count
        for cell in range(busiest.size):
            key = self.links.key_of(cell)
            best = self.links.point_id(key, 0)
            for j in range(1, self.links.num_points(key)):
                other = self.links.point_id(key, j)
                best = other if self.is_busier(other, best) else best
            busiest[cell] = best
        for point in range(self.hubs.size):
            self.hubs[point] = self.hub_of(point, busiest) if self.counts[point] else point


@kernel
def _measure_widths(cells: Domain, is_counted: Out, widths: Out) -> None:
    """How far it is across each cell the shortest way, roughly. A flat cell gets NaN or 0."""
    for c in cells:
        width = cells.real(0)
        if cells.DIMENSION > 1 and cells.IS_REFERENCE:
            width = 1.0 / abs(inverse_jacobian(cells, c, cells.parametric_center())).max()
        elif cells.DIMENSION > 1:
            _, facing = fan_of(cells, c)
            length, first = cells.real(0), cells.corner_position(c, 0)
            for j in range(1, cells.num_points(c)):
                length = max(length, (cells.corner_position(c, j) - first).norm())
            width = 0.5 * abs(facing).max() / length
        is_counted[cells.entity_id(c)], widths[cells.entity_id(c)] = 1, width
