"""Sampling a mesh's fields on an image that covers it."""

from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.dataset.analysis.probe import probe
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import cells_at
from tack.dataset.dataset import DataSet
from tack.dataset.marks import Ghosts
from tack.dataset.sources.grids_and_clouds import image_points
from tack.dataset.topology import grid_counts, grid_topology
from tack.lang.internal import i32, u8
from tack.lang.kernel import kernel


def voxelize(data: DataSet, dims: Any, fields: Any = None) -> DataSet:
    """An image over the bounds, with the fields on its points and `valid`, as `probe` gives them.

    `dims` counts the points along each axis, or along all three. An axis on which the data is flat
    gets one. The points outside the mesh, and the cells that touch them, are hidden.
    """
    check_dataset(data)
    counts = np.array(grid_counts(dims if np.iterable(dims) else [dims] * 3))
    if len(counts) != 3 or not counts.all():
        raise ValueError(f"dims must be one or three counts of at least 1, not {dims!r}")
    # The bounds relative to the origin, which would round them if it were added and taken off.
    low, high = np.reshape(DataSet(data.topology, data.geometry).bounds, (3, 2)).T
    if not data.num_points:
        low, high, counts = np.zeros(3), np.zeros(3), np.zeros(3, int)
    if not np.isfinite(high - low).all():
        raise ValueError(f"voxelize needs finite bounds, not {data.bounds}")
    counts = np.where(high > low, counts, np.minimum(counts, 1))
    spacing = np.where(counts > 1, (high - low) / np.maximum(counts - 1, 1), 1.0)
    points = image_points(counts.tolist(), low, spacing, None, data.dtype, data.device)
    image = data.successor(grid_topology(counts.tolist(), device=data.device), points)
    result = probe(data, image, fields)
    marks = new_array(result.num_points, u8, data.device)
    if _hide_invalid(result.fields["valid"].values, Ghosts.HIDDENPOINT, marks):
        of_cells = cells_at(result, marks)
        _scale(Ghosts.HIDDENCELL, of_cells)
        result.ghosts = Ghosts(of_cells, marks)
    return result


@kernel
def _hide_invalid(valid: Any, mark: Any, marks: Any) -> int:
    found = i32(0)
    for p in range(marks.size):
        marks[p] = 0 if valid[p] else mark
        found = max(found, valid[p] == 0)
    return int(found)


@kernel
def _scale(mark: Any, flags: Any) -> None:
    for k in range(flags.size):
        flags[k] *= mark
