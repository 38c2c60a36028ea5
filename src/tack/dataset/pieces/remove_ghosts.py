"""Dropping the cells that a piece only borrows, or hides."""

from typing import Any

import numpy as np

from tack.algorithms.compaction import flagged
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import (
    DUPLICATE,
    bits_of,
    check_not_lost,
    has_layer,
    negated,
    points_of,
    unowned_cells,
    with_bit,
    without_bits,
)
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.extract_extent import extract_extent
from tack.dataset.filters.selection.subset import keep_cells
from tack.dataset.marks import Ghosts
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.boxes import index_box
from tack.dataset.topology import StructuredTopology
from tack.lang.ndarray import Array


def remove_ghosts(data: Any) -> Any:
    """A dataset, or each of some pieces, without its duplicate and hidden cells.

    The points that it owns stay, even if no cell is left on them, so that a summary over all
    pieces still counts each once. A grid stays a grid if what is left is a box.
    """
    if isinstance(data, PartitionedDataSet):
        return PartitionedDataSet(map(remove_ghosts, data), data.world)
    check_dataset(data)
    return _without(data, unowned_cells(data), DUPLICATE | Ghosts.HIDDENPOINT, None)


def without_duplicates(data: DataSet, fields: Any) -> DataSet:
    """What is hidden stays, with its marks."""
    check_not_lost(data, "cells")
    return _without(data, bits_of(data, "cells", DUPLICATE), DUPLICATE, fields)


def _without(data: DataSet, dropped: Array | None, unowned_bits: int, fields: Any) -> DataSet:
    if dropped is None or data.ghosts is None:
        return shallow_copy(data, fields)
    kept = negated(dropped)
    cells, points = flagged(kept, data.id_dtype), points_of(data, kept)
    if data.ghosts.points is not None:
        points = with_bit(points, without_bits(data, "points", unowned_bits))
    ids = flagged(points, data.id_dtype)
    if (extent := _extent(data, cells, ids)) is not None:
        result = extract_extent(data, extent, fields=fields)
    else:
        result = keep_cells(data, cells, fields, points=ids)
    if result.ghosts is not None:
        result.ghosts._has_layer = has_layer(data) and bits_of(data, "cells", DUPLICATE) is None
    return result


def _extent(data: DataSet, cells: Array, points: Array) -> Any:
    """The box of a grid that has these cells and points and no others, if there is one."""
    grid = data.topology
    if not isinstance(grid, StructuredTopology) or not cells.size:
        return None
    box = index_box(points, grid._dims)
    dims = box[1] - box[0] + 1
    if dims.prod() != points.size or np.maximum(dims - 1, 1).prod() != cells.size:
        return None
    return (box + grid._start).T
