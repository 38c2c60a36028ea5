"""Fields that number a mesh. Once among its fields, they trace a filter's output back to it."""

from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import H1, Constant
from tack.lang.creation import arange


def point_ids(data: DataSet) -> Field:
    """Each point's id."""
    check_dataset(data)
    return Field(H1(data), arange(data.num_points, dtype=data.id_dtype, device=data.device))


def cell_ids(data: DataSet) -> Field:
    """Each cell's id."""
    check_dataset(data)
    return Field(Constant(data), arange(data.num_cells, dtype=data.id_dtype, device=data.device))
