"""Thinning out a dataset's points."""

from typing import Any

from tack.arrays.generated import CountingArray
from tack.arrays.parameters import as_integer
from tack.dataset.authoring.carry import Take, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.subset import keep_points
from tack.dataset.sets import Set
from tack.dataset.sources.grids_and_clouds import vertices


def mask_points(data: DataSet, stride: int, fields: Any = None) -> DataSet:
    """A vertex cell on the points 0, `stride`, twice that and so on, with the point fields."""
    check_dataset(data)
    if (stride := as_integer(stride, "stride")) < 1:
        raise ValueError(f"stride must be at least 1, not {stride}")
    count, step = -(-data.num_points // stride), min(stride, data.num_points)
    with data.device:
        ids = CountingArray(count, 0, step, data.id_dtype)
        if data.ghosts is not None:
            return keep_points(data, Set(data, "points", ids).flags(), fields)
        topology = vertices(count, data.device, data.id_dtype)
        return derive(data, topology, points=Take(ids), cells=None, fields=fields)
