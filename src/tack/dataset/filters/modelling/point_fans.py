"""The corners that meet at each point of a surface or of lines, and so its neighbours."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.arrays.views import View
from tack.dataset.connectivity.incidence import point_corners
from tack.dataset.links import next_in_loop
from tack.dataset.placement import stored
from tack.dataset.shapes import LINE, PIXEL, POLY_LINE, VERTEX
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import i32, unchecked
from tack.lang.kernel import kernel
from tack.lang.roles import Id, In, Obj, Out

_HUB = constant(16)  # A point with more corners than this is not searched for each of them.


@device_class
class Fans:
    """Point p has the `corners` from `starts[p]` up to `stops[p]`.

    Each gives the next point of its cell, the one before, and its own place in the connectivity.
    A neighbour is -1 at the end of a line, at a vertex, and where a cell repeats p.
    """

    def __init__(self, starts: Operand, stops: Operand, corners: Operand) -> None:
        self.starts, self.stops, self.corners = starts, stops, corners

    @func
    def size(self, p: Id) -> Any:
        return self.stops[p] - self.starts[p]

    @func
    def is_closed(self, p: Id) -> Any:
        """A quick test that one cell runs each way along every edge at p. A hub fails it."""
        start, stop = self.starts[p], self.stops[p]
        is_closed = stop - start <= _HUB
        for k in range(start, stop if is_closed else start):
            other, arriving, leaving = self.corners[k].x, i32(0), i32(0)
            for m in range(start, stop):
                leaving += unchecked(self.corners)[m].x == other
                arriving += unchecked(self.corners)[m].y == other
            is_closed &= (other >= 0) & (leaving == 1) & (arriving == 1)
        return is_closed

    @func
    def uses(self, p: Id, q: Id) -> Any:
        """How many cells run from p to q, and how many from q to p."""
        is_swapped = self.size(p) > _HUB and self.size(p) > self.size(q)
        hub, other = (q if is_swapped else p), (p if is_swapped else q)
        leaving, arriving = 0, 0
        for k in range(self.starts[hub], self.stops[hub]):
            leaving += self.corners[k].x == other
            arriving += self.corners[k].y == other
        return [arriving, leaving] if is_swapped else [leaving, arriving]


def fans_of(topology: Topology) -> Fans:
    topology.check_ids()
    offsets, cells, places = point_corners(topology)
    corners = new_array(cells.size, vec3(offsets.scalar_dtype), topology.device)
    _find_neighbors(topology.links(), topology.types, cells, places, corners)
    starts, stops = (View(offsets, first, topology.num_points) for first in (0, 1))
    return Fans(stored(starts, topology.device), stored(stops, topology.device), corners)


@kernel
def _find_neighbors(links: Obj, types: In, cells: In, places: In, corners: Out) -> None:
    for k in range(corners.size):
        key, type, j = links.key_of(cells[k]), types[cells[k]], places[k]
        count = links.num_points(key)
        after, before = next_in_loop(j + 1, count), next_in_loop(j + count - 1, count)
        if type == PIXEL:  # Its loop is 0, 1, 3, 2.
            after, before = j ^ (2 if j == 1 or j == 2 else 1), j ^ (1 if j == 1 or j == 2 else 2)
        own, a, b = links.point_id(key, j), links.point_id(key, after), links.point_id(key, before)
        is_open = type == LINE or type == POLY_LINE or type == VERTEX
        if a == own or (is_open and j == count - 1):
            a = -1
        if b == own or (is_open and j == 0):
            b = -1
        corners[k] = [a, b, links.start(key) + j]
