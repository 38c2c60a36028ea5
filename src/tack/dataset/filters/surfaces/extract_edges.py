"""A mesh's edges, as lines."""

from typing import Any

from tack.dataset.authoring.carry import Same, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import mark_lines
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.subset import visible
from tack.dataset.shapes import Line
from tack.dataset.topology import uniform_topology


def extract_edges(data: DataSet, fields: Any = None) -> DataSet:
    """A line for each of `topology.edges()`, on the input's points and with its point fields."""
    check_dataset(data)
    data = visible(data)
    lines = uniform_topology(Line, data.topology.edges().ends, data.num_points)
    return mark_lines(derive(data, lines, points=Same(), cells=None, fields=fields))
