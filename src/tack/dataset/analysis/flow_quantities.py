"""What the gradient of a velocity says about a flow."""

from typing import Any, NamedTuple

from tack.algorithms.allocation import new_array
from tack.dataset.authoring.field_types import check_width, numeric_field, real_of, without_rows
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.lang.elements import vec3
from tack.lang.internal import like
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out


class FlowQuantities(NamedTuple):
    """Three fields in the space of the velocity's gradient."""

    divergence: Field
    vorticity: Field
    q_criterion: Field


def flow_quantities(data: DataSet, gradient: Any) -> FlowQuantities:
    """From the 9 components that `gradients` gives for a velocity."""
    found = numeric_field(data, gradient, "flow_quantities")
    check_width(found.values, 9, "flow_quantities")
    real, space = real_of(data, found.values), found.space
    results = [new_array(space.size, each, data.device) for each in (real, vec3(real), real)]
    _flow(without_rows(found.values, data.device), *results)
    return FlowQuantities(*(Field(space, values) for values in results))


@kernel
def _flow(gradient: In, divergence: Out, vorticity: Out, q_criterion: Out) -> None:
    for k in range(divergence.size):
        ux, uy, uz, vx, vy, vz, wx, wy, wz = like(divergence[0], gradient[k])
        divergence[k] = ux + vy + wz
        vorticity[k] = [wy - vz, uz - wx, vx - uy]
        q_criterion[k] = -0.5 * (ux * ux + vy * vy + wz * wz) - (uy * vx + uz * wx + vz * wy)
