"""Pulling cells apart, so that each can be seen."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.parameters import as_real
from tack.dataset.authoring.carry import Pieces, Same, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.filters.modelling.separate_cells import with_owners_from_cells
from tack.dataset.filters.selection.subset import visible
from tack.dataset.topology import checked_id_type, relinked
from tack.lang.creation import arange, array
from tack.lang.elements import vec3
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, In, Out


def shrink(data: DataSet, factor: float = 0.5, fields: Any = None) -> DataSet:
    """Each cell on points of its own, scaled by `factor` about the mean of its corners.

    A corner keeps the values that it had.
    """
    check_dataset(data)
    if not 0 <= as_real(factor, "factor") <= 1:
        raise ValueError(f"factor must be from 0 to 1, not {factor}")
    data = visible(data)
    corners, device = data.topology.connectivity, data.device
    positions = new_array(corners.size, vec3(data.dtype), device)
    launch(_shrink, data, array([1 - factor], data.dtype, device=device), positions)
    id_type = checked_id_type(None, corners.size, default=data.id_dtype)
    ids = arange(corners.size, dtype=id_type, device=device)
    result = derive(
        data,
        relinked(data.topology, ids, corners.size),
        points=Pieces(corners),
        cells=Same(),
        corners=Same(),
        fields=fields,
        positions=positions,
    )
    return with_owners_from_cells(result)


@kernel
def _shrink(cells: Domain, pull: In, out: Out) -> None:
    for c in cells:
        first = cells.corner_position(c, 0)
        total = first - first
        for j in range(1, cells.num_points(c)):
            total += cells.corner_position(c, j) - first
        middle = total / cells.real(cells.num_points(c))
        for j in range(cells.num_points(c)):
            corner = cells.corner_position(c, j)
            out[cells.corner_index(c, j)] = corner + pull[0] * (middle - (corner - first))
