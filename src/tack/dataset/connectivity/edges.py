"""The edges of a mesh."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.connectivity.faces import Entities
from tack.dataset.connectivity.matching import NumberedParts, is_first, number_parts, twins_of
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.roles import At, Id, In, InOut, Obj, Out
from tack.surface import public


@public("num_edges")
class Edges:
    """The edges of a topology, in the order in which its cells first have them.

    A line is an edge, and so is each segment of a polyline.
    """

    def __init__(self, topology: Connectivity) -> None:
        parts = NumberedParts(topology, are_sides=False)
        twins = twins_of(parts, topology)
        ranks, self.num_edges = number_parts(twins)
        # Two point ids for each edge, the smaller first.
        self.ends = new_array(2 * self.num_edges, topology.id_dtype, topology.device)
        _list_edges(parts, twins, ranks, self.ends)

    def __repr__(self) -> str:
        return f"<Edges: {self.num_edges:,}>"


def edge_numbers(topology: Connectivity) -> "_EdgeNumbers":
    """They are kept apart from `Edges`, as few programs need them and they take more memory."""
    return topology.kept(_EdgeNumbers, lambda: _EdgeNumbers(topology))


@device_class
class _EdgeNumbers:
    """From a cell's id and a local edge to the edge."""

    def __init__(self, topology: Connectivity) -> None:
        self.parts = NumberedParts(topology, are_sides=False)
        self.ids = twins_of(self.parts, topology)
        ranks, _ = number_parts(self.ids)
        _replace_twins(ranks, self.ids)

    @func
    def edge_id(self, cell: Id, k: Id) -> Any:
        return self.ids[self.parts.start(cell) + k]

    @func
    def edge_sign(self, cell: Id, k: Id) -> Any:
        a, b = self.parts.points(cell, k).xy
        return 1 if a <= b else -1


@kernel
def _replace_twins(ranks: In, twins: InOut) -> None:
    for part in range(twins.size):
        twins[part] = ranks[part if is_first(twins, part) else twins[part]]


class EdgeView(Entities):
    NUM_POINTS = 2

    def __init__(self, edges: Edges, ids: Operand | None = None) -> None:
        super().__init__(edges.num_edges, ids)
        self.ends = edges.ends

    @func
    def num_points(self, e: At) -> Any:
        return 2

    @func
    def point_id(self, e: At, j: Id) -> Any:
        return self.ends[2 * self.entity_id(e) + j]


@kernel
def _list_edges(parts: Obj, twins: In, ranks: In, ends: Out) -> None:
    for part in range(twins.size):
        if is_first(twins, part):
            ends[2 * ranks[part]], ends[2 * ranks[part] + 1] = parts.name_of(part).xy
