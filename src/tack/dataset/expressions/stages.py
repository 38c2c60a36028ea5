"""Moving a field between the cells and their faces."""

from typing import Any

from tack.arrays.base import ImplicitArray
from tack.arrays.operands import Operand, element_of
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Constant, Values
from tack.lang.creation import zeros
from tack.lang.func import func
from tack.lang.internal import select
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, Id, In, InOut, compiled_in


def on_side(data: DataSet, field: Field, side: int) -> Field:
    """On each face, the value of the cell on one side. A boundary face has its cell on both."""
    return Field(Values(data, "faces"), _OnSide(data, field.values, side))


class _OnSide(ImplicitArray):
    SIDE = compiled_in(0)

    def __init__(self, data: DataSet, values: Operand, side: int) -> None:
        self.sides: Any = data.topology.faces().sides
        self.values: Any = values
        self.SIDE = side
        super().__init__(self.sides.size, element_of(values), data.device)

    @func
    def _value(self, k: Id) -> Any:
        first, _, second, _ = self.sides[k]
        return self.values[select(second < 0, first, second) if self.SIDE else first]


def net_flux(data: DataSet, flux: Field) -> Field:
    """For each cell, the sum of what leaves through its faces."""
    sums = zeros(data.num_cells, element_of(flux.values), device=data.device)
    launch(_add_sides, data, flux.values, sums, dimension=data.topology.dimension, faces=True)
    return Field(Constant(data), sums)


@kernel
def _add_sides(cells: Domain, flux: In, sums: InOut) -> None:
    for c in cells:
        total = sums[cells.entity_id(c)]
        for k in range(cells.num_faces(c)):
            value = flux[cells.face_id(c, k)]
            total += select(cells.face_side(c, k), -value, value)
        sums[cells.entity_id(c)] = total
