"""Many small datasets as one, so that a filter launches its kernels once and not for each.

A *batch* has a point field that says which dataset each point is from. A filter carries it like any
other, and the output's parts are found by it. A part is made only when someone asks for it, so the
next filter of a pipeline can take the batch as it is.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import offsets_from
from tack.algorithms.moves import take
from tack.algorithms.sort import sort_by_key
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand, element_of
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.connectivity.incidence import find_starts, list_corners
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.joining.appending import appended
from tack.dataset.marks import Marks
from tack.dataset.placement import stored
from tack.dataset.spaces import H1
from tack.dataset.topology import Topology
from tack.lang.internal import i32
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array, allocate
from tack.lang.roles import Id, In, Obj, Out

PART = "\0part"  # The name of that field, which no file can give to another.


class Batch:
    """`whole` has the field `PART`, and `descriptions` has what describes each part as a whole."""

    def __init__(self, whole: DataSet, descriptions: Sequence[dict[str, Any]]) -> None:
        self.whole, self.descriptions = whole, descriptions

    @classmethod
    def of(cls, parts: Sequence[DataSet]) -> "Batch":
        whole, layout = appended(parts)
        whole.fields[PART] = Field(H1(whole), layout.part_of_point, roles="process_ids")
        descriptions = [part._description() for part in parts]
        for each in descriptions:
            each["field_data"] = dict(each["field_data"])
        return cls(whole, descriptions)

    def dataset(self, k: int) -> DataSet:
        """A copy of part k, in which points and cells keep their order."""
        whole, orders, device = self.whole, self._sorted.orders, self.whole.device
        starts = self._sorted.starts

        def own(values: Operand, on: str) -> Array:
            first = starts[on][k]
            result = allocate((starts[on][k + 1] - first,), element_of(values), device, "aos")
            _gather(values, orders[on], first, result)
            return result

        def own_marks(marks: Marks | None) -> Any:
            result = copy.copy(marks)
            for on in ("cells", "points"):
                if (values := getattr(marks, on, None)) is not None:
                    setattr(result, on, own(values, on))
            return result

        positions, model = own(whole.geometry.values, "points"), whole.topology
        topology: Topology = object.__new__(type(model))
        num_cells = starts["cells"][k + 1] - starts["cells"][k]
        Connectivity.__init__(topology, positions.size, num_cells, model.id_dtype, device)
        topology.connectivity = own(self._sorted.local_ids, "corners")
        if len(model.shapes) == 1:
            topology.shapes = model.shapes if num_cells else ()
        if len(model.shapes) != 1 or not model.reference_cells:
            topology.types = own(model.types, "cells")
            topology.offsets = new_array(num_cells + 1, self._sorted.offsets.dtype, device)
            _count_from(self._sorted.offsets, starts["cells"][k], topology.offsets)
        result = DataSet(topology, positions, origin=whole.origin)._describe(self.descriptions[k])
        for name, field in self._fields:
            space = field.space.like(topology)
            result.fields[name, space] = field.like(space, own(field.values, space.on))
        if whole.ghosts or whole.global_ids:
            result.ghosts, result.global_ids = own_marks(whole.ghosts), own_marks(whole.global_ids)
        return result

    @cached_property
    def _fields(self) -> list[tuple[str, Field]]:
        return [pair for pair in self.whole.fields.pairs() if pair[0] != PART]

    @cached_property
    def _sorted(self) -> "_Sorted":
        whole, count, device = self.whole, len(self.descriptions), self.whole.device
        topology, part_of_point = whole.topology, stored(whole.fields[PART].values, device)
        type = id_type_for(topology.connectivity.size, at_least=topology.id_dtype)
        part_of_cell, sizes = (new_array(whole.num_cells, i32, device) for _ in range(2))
        firsts = new_array(whole.num_cells, type, device)
        _survey_cells(topology.links(), part_of_point, part_of_cell, sizes, firsts)
        orders, starts = {}, {}
        for on, parts in (("points", part_of_point), ("cells", part_of_cell)):
            ascending, order = sort_by_key(parts, CountingArray(parts.size, dtype=type))
            assert order is not None
            orders[on], starts[on] = order, new_array(count + 1, type, device)
            find_starts(ascending, starts[on])
        offsets, total = offsets_from(take(sizes, orders["cells"]), type)
        starts["corners"] = take(offsets, starts["cells"])
        orders["corners"] = new_array(total, type, device)
        ranks = new_array(whole.num_points, topology.id_dtype, device)
        _rank_in_parts(orders["points"], part_of_point, starts["points"], ranks)
        list_corners(take(firsts, orders["cells"]), offsets, orders["corners"])
        bounds = {on: each.numpy().tolist() for on, each in starts.items()}
        return _Sorted(orders, bounds, offsets, take(ranks, topology.connectivity))


class _Sorted(NamedTuple):
    orders: dict[str, Array]  # The whole's "points", "cells" and "corners", part after part.
    starts: dict[str, list[int]]  # Of each part in those orders.
    offsets: Array  # Of the cells in their order.
    local_ids: Array  # The whole's connectivity, with each point numbered within its part.


class Part(NamedTuple):
    """A dataset that has not been made yet."""

    batch: Batch
    number: int


@kernel
def _survey_cells(
    links: Obj, part_of_point: In, part_of_cell: Out, sizes: Out, firsts: Out
) -> None:
    for cell in range(sizes.size):
        part_of_cell[cell] = part_of_point[links.point_id(cell, 0)]
        sizes[cell], firsts[cell] = links.num_points(cell), links.start(cell)


@kernel
def _rank_in_parts(order: In, parts: In, starts: In, ranks: Out) -> None:
    for k in range(order.size):
        ranks[order[k]] = k - starts[parts[order[k]]]


@kernel
def _gather(values: In, order: In, first: Id, out: Out) -> None:
    for k in range(out.size):
        out[k] = values[order[first + k]]


@kernel
def _count_from(offsets: In, first: Id, out: Out) -> None:
    for k in range(out.size):
        out[k] = offsets[first + k] - offsets[first]
