"""Cutting a structured grid into blocks."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.generated import CountingArray
from tack.arrays.parameters import as_count
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import ghosts_with, has_layer, marks_of, with_bit
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.extract_extent import extract_extent
from tack.dataset.marks import GlobalIds
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.topology import StructuredTopology
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.internal import HostArray, i64, ndindex, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Int, Out


def split(data: DataSet, pieces: int | Sequence[int], ghost_layers: int = 0) -> PartitionedDataSet:
    """A grid as even blocks of its cells, x fastest, each with global ids and ghost marks.

    `pieces` is their number along each axis, or in all: then the cuts have the least area. Each
    block also has `ghost_layers` of its neighbours' cells.
    """
    check_dataset(data)
    grid = data.topology
    if not isinstance(grid, StructuredTopology):
        raise TypeError(
            f"split needs a structured grid, not {type(grid).__name__}: divide other meshes with "
            "extract_cells"
        )
    layers, last = as_count(ghost_layers, "ghost_layers"), np.maximum(np.array(grid._dims) - 1, 0)
    counts = np.array(_counts(pieces, grid))
    whole = shallow_copy(data)
    given = (getattr(data.global_ids, on, None) for on in ("cells", "points"))
    cell_ids, point_ids = (
        CountingArray(count, dtype=i64) if ids is None else ids
        for ids, count in zip(given, (data.num_cells, data.num_points), strict=True)
    )
    whole.global_ids = GlobalIds(cell_ids, point_ids)
    is_layered = has_layer(data) and (layers > 0 or counts.prod() == 1)

    blocks = []
    for place in itertools.product(*map(range, counts[::-1])):
        lower, upper = ((np.array(place[::-1]) + k) * last // counts for k in (0, 1))
        first, end = np.maximum(lower - layers, 0), np.minimum(upper + layers, last)
        block = extract_extent(
            whole, np.stack([first, end], axis=1) + np.array(grid._start)[:, None]
        )
        # The points on a cut belong to the block below it.
        points = _marked(
            block, "points", end - first + 1, lower - first + (lower > 0), upper - first + 1
        )
        cells = getattr(block.ghosts, "cells", None)
        if layers:
            sizes, stop = np.maximum(end - first, 1), np.maximum(upper - first, 1)
            cells = _marked(block, "cells", sizes, lower - first, stop)
        block.ghosts = ghosts_with(cells, points, layer=bool(is_layered))
        blocks.append(block)
    return PartitionedDataSet(blocks)


def _counts(pieces: Any, grid: StructuredTopology) -> Sequence[int]:
    """Along x, y and z."""
    cells = [max(count - 1, 1) for count in grid._dims]
    if np.iterable(pieces):
        given = [as_count(count, "a number of pieces") for count in pieces]
        if len(given) not in (3, len(grid.point_dims)):
            raise ValueError(f"pieces needs one number for each axis, not {pieces!r}")
        spanned = iter(given)
        choices = [
            given if len(given) == 3 else [1 if n == 1 else next(spanned) for n in grid._dims]
        ]
    else:
        total = as_count(pieces, "the number of pieces")
        along_z, along_y = (
            [n for n in range(1, min(total, cells[k]) + 1) if total % n == 0] for k in (2, 1)
        )
        choices = [
            [total // (y * z), y, z] for z in along_z for y in along_y if total % (y * z) == 0
        ]
    fitting = [x for x in choices if all(1 <= n <= most for n, most in zip(x, cells, strict=True))]
    if not fitting:
        sizes = " x ".join(map(str, grid.cell_dims))
        raise ValueError(f"a grid of {sizes} cells cannot be cut into {pieces!r} blocks")
    areas = [math.prod(cells) // count for count in cells]
    return min(fitting, key=lambda counts: np.dot(counts, areas))


def _marked(block: DataSet, on: str, dims: HostArray, start: HostArray, stop: HostArray) -> Array:
    """The block's marks, with a duplicate wherever an index is outside the range."""
    flags = new_array(block.topology.count(on), u8, block.device)
    if flags.size:
        (nx, ny, nz), box = dims.tolist(), array([start, stop], vec3(i64), device=block.device)
        _flag_outside(nx, ny, nz, box, flags)
    return with_bit(marks_of(block, on), flags)


@kernel
def _flag_outside(nx: Int, ny: Int, nz: Int, box: In, flags: Out) -> None:
    for k, j, i in ndindex(nz, ny, nx):
        x0, y0, z0 = box[0]
        x1, y1, z1 = box[1]
        is_inside = (x0 <= i) & (i < x1) & (y0 <= j) & (j < y1) & (z0 <= k) & (k < z1)
        flags[i + nx * (j + i64(ny) * k)] = not is_inside
