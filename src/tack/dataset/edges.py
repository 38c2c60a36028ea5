"""The edges of a mesh."""

from typing import Any

from tack.algorithms.operands import new_array
from tack.arrays.operands import Operand
from tack.dataset.connectivity import Connectivity
from tack.dataset.faces import Entities
from tack.dataset.matching import NumberedParts, is_first, number_parts, twins_of
from tack.lang.func import func
from tack.lang.kernel import kernel


class Edges:
    """The edges of a topology, in the order in which its cells first have them.

    A line is an edge, and so is each segment of a polyline.
    """

    def __init__(self, topology: Connectivity) -> None:
        parts = NumberedParts(topology, are_sides=False)
        twins = twins_of(parts, topology)
        ranks, self.num_edges = number_parts(twins)
        # Two point ids for each edge, the smaller first.
        self._ends = new_array(2 * self.num_edges, topology.id_dtype, topology.device)
        _list_edges(parts, twins, ranks, self._ends)

    def __repr__(self) -> str:
        return f"<Edges: {self.num_edges:,}>"


class EdgeView(Entities):
    NUM_POINTS = 2

    ends: Any

    def __init__(self, edges: Edges, ids: Operand | None = None) -> None:
        super().__init__(edges.num_edges, ids)
        self.ends = edges._ends

    @func
    def num_points(self, e: Any) -> Any:
        return 2

    @func
    def point_id(self, e: Any, j: Any) -> Any:
        return self.ends[2 * self.entity_id(e) + j]


@kernel
def _list_edges(parts: Any, twins: Any, ranks: Any, ends: Any) -> None:
    for part in range(twins.size):
        if is_first(twins, part):
            ends[2 * ranks[part]], ends[2 * ranks[part] + 1] = parts.name_of(part).xy
