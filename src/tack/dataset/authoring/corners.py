"""Fields on the corners, for an output whose cells are parts or sides of the input's.

Each corner of the output is a point, which the filter made from points of the input. Its value is
made in the same way, from the values that its own cell's parent has at those points.
"""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, element_of
from tack.dataset.authoring.blending import between
from tack.dataset.authoring.carry import Blend, Pieces
from tack.dataset.links import next_in_loop
from tack.dataset.topology import Topology
from tack.lang.func import device_class, func
from tack.lang.internal import i64, select
from tack.lang.kernel import kernel
from tack.lang.roles import Id, In, Obj, Out


class Corners(Blend):
    """`recipe.corner_value(parents, cell, j, p)` gives the value for the output's point p.

    That point is corner j of a part of the input's `cell`, and `parents` is a `_Parents`.
    """

    def __init__(self, source: Topology, target: Topology, cells: Pieces, recipe: Any) -> None:
        self._source, self._target, self._cells, self._recipe = source, target, cells, recipe

    def _mix(self, values: Operand, picks: bool) -> Operand:
        offsets, ids = self._target.offsets, self._target.connectivity
        result = new_array(ids.size, element_of(values), self._target.device)
        parents = _Parents(self._source, values, picks)
        _mix_corners(parents, self._recipe, self._cells.ids, offsets, ids, result)
        return result


@device_class
class Originals:
    """The recipe of an output whose point p is the input's point `ids[p]`."""

    def __init__(self, ids: Operand) -> None:
        self.ids = ids

    @func
    def corner_value(self, parents: Obj, cell: Id, j: Id, p: Id) -> Any:
        return parents.at(cell, j, self.ids[p])


@device_class
class Crossings:
    """The recipe that goes with `Interpolate(ends, weights)`."""

    def __init__(self, ends: Operand, weights: Operand) -> None:
        self.ends, self.weights = ends, weights

    @func
    def corner_value(self, parents: Obj, cell: Id, j: Id, p: Id) -> Any:
        a, b = parents.at(cell, j, self.ends[p].x), parents.at(cell, j, self.ends[p].y)
        return between(a, b, self.weights[p], parents.picks)


@device_class
class _Parents:
    """A field on the corners of the input's cells."""

    def __init__(self, topology: Topology, values: Operand, picks: bool) -> None:
        self.offsets, self.connectivity = topology.offsets, topology.connectivity
        self.values, self.picks = values, int(picks)

    @func
    def at(self, cell: Id, guess: Id, point: Id) -> Any:
        """A cell's value at one of its points, which may well be its corner number `guess`."""
        start = i64(self.offsets[cell])
        size = self.offsets[cell + 1] - start
        j = min(i64(guess), size - 1)
        if self.connectivity[start + j] != point:
            # The points of a long polyline are mostly numbered in a row, which spares a search.
            j = i64(point) - self.connectivity[start]
            j = select(0 <= j < size, j, 0)
            for _ in range(size):
                if self.connectivity[start + j] == point:
                    break
                j = next_in_loop(j + 1, size)
        return self.values[start + j]


@kernel
def _mix_corners(parents: Obj, recipe: Obj, cells: In, offsets: In, ids: In, out: Out) -> None:
    for c in range(cells.size):
        start = offsets[c]
        for j in range(offsets[c + 1] - start):
            out[start + j] = recipe.corner_value(parents, cells[c], j, ids[start + j])
