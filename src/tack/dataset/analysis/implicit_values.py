"""An implicit function's values at a dataset's points."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.sources.implicit import placed
from tack.dataset.spaces import H1
from tack.lang.kernel import kernel
from tack.lang.roles import In, Obj, Out


def implicit_values(data: DataSet, function: Any) -> Field:
    """The point field of `function.value` at each point's world position, in the data's dtype."""
    positions = positions_of(data)
    relative = placed(function, data.origin, data.dtype, data.device)
    values = new_array(data.num_points, data.dtype, data.device)
    _evaluate(relative, positions, values)
    return Field(H1(data), values)


@kernel
def _evaluate(function: Obj, positions: In, values: Out) -> None:
    for p in range(len(values)):
        values[p] = function.value(positions[p])
