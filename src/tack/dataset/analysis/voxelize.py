"""Sampling a mesh's fields on an image that covers it."""

from typing import Any

import numpy as np

from tack.algorithms.moves import fill_flagged
from tack.algorithms.stats import count_nonzero
from tack.dataset.analysis.probe import probe
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import cells_at, negated
from tack.dataset.dataset import DataSet
from tack.dataset.marks import Ghosts
from tack.dataset.positions import bounding_box
from tack.dataset.sources.grids_and_clouds import image_points
from tack.dataset.topology import grid_counts, grid_topology


def voxelize(data: DataSet, dims: Any, fields: Any = None) -> DataSet:
    """An image over the bounds, with the fields on its points and `valid`, as `probe` gives them.

    `dims` counts the points along each axis, or along all three. An axis on which the data is flat
    gets one. The points outside the mesh, and the cells that touch them, are hidden.
    """
    check_dataset(data)
    counts = np.array(grid_counts(dims if np.iterable(dims) else [dims] * 3))
    if len(counts) != 3 or not counts.all():
        raise ValueError(f"dims must be one or three counts of at least 1, not {dims!r}")
    if (
        data.num_points
    ):  # Unlike the dataset's bounds, this box is not rounded by adding the origin.
        low, high = bounding_box(data.geometry.values, data.device)
    else:
        low, high, counts = np.zeros(3), np.zeros(3), np.zeros(3, int)
    if not np.isfinite(high - low).all():
        raise ValueError(f"voxelize needs finite bounds, not {data.bounds}")
    counts = np.where(high > low, counts, np.minimum(counts, 1))
    spacing = np.where(counts > 1, (high - low) / np.maximum(counts - 1, 1), 1.0)
    points = image_points(counts.tolist(), low, spacing, None, data.dtype, data.device)
    image = data.successor(grid_topology(counts.tolist(), device=data.device), points)
    result = probe(data, image, fields)
    outside = negated(result.fields["valid"].values)
    if count_nonzero(outside):
        touching = cells_at(result, outside)
        fill_flagged(touching, Ghosts.HIDDENCELL, touching)
        fill_flagged(outside, Ghosts.HIDDENPOINT, outside)
        result.ghosts = Ghosts(touching, outside)
    return result
