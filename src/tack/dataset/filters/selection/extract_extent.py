"""A block of a structured grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.algorithms.moves import take
from tack.arrays.base import ImplicitArray
from tack.arrays.generated import CountingArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand
from tack.dataset.authoring.carry import Take, derive
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.links import grid_indices
from tack.dataset.placement import stored
from tack.dataset.sources.grids_and_clouds import image_points
from tack.dataset.topology import StructuredTopology, grid_topology
from tack.dataset.windows import image_window, whole_image
from tack.lang.func import func
from tack.lang.internal import Device, ScalarType
from tack.lang.roles import Id


def extract_extent(data: DataSet, extent: Any, rate: Any = 1, fields: Any = None) -> DataSet:
    """The points of a grid within inclusive ranges of indices, as the same kind of grid.

    `extent` has a pair of indices for each axis, or those numbers in a row. They count as the
    grid's own extent does, from its `offset`, and are cut down to it. `rate` keeps every so many
    points, along all axes or each. A cell has the data of the first cell that it covers.
    """
    check_dataset(data)
    source = data.topology
    if not isinstance(source, StructuredTopology):
        raise TypeError(f"extract_extent needs a structured grid, not {type(source).__name__}")
    kept = _kept_indices(source, extent, rate)
    dims = [len(indices) for indices in kept]
    # As in VTK, an axis that is thinned out counts afresh from 0.
    start = [
        first + k.start if k.step == 1 else 0 for first, k in zip(source._start, kept, strict=True)
    ]
    topology = grid_topology(dims, start, data.device, data.id_dtype)

    layers = [max(count - 1, 1) for count in source._dims]
    cells = [
        # A plane of points takes the cells after it, or at the end those before.
        k[:-1] if len(k) != 1 else range(min(k.start, count - 1), min(k.start, count - 1) + 1)
        for k, count in zip(kept, layers, strict=True)
    ]
    cell_ids = _Block(cells, layers, data.id_dtype, data.device)
    point_ids = _Block(kept, source._dims, data.id_dtype, data.device)
    cell_map = Take(cell_ids)
    # Only a cell that is neither flattened nor stretched keeps its corners and its global id.
    cell_map.is_whole = topology.dimension == source.dimension and all(k.step == 1 for k in kept)
    positions = _grid_points(data, source, kept)
    return derive(
        data,
        topology,
        points=Take(point_ids),
        cells=cell_map,
        fields=fields,
        positions=positions,
        keeps_owners=True,
    )


def _kept_indices(source: StructuredTopology, extent: Any, rate: Any) -> list[range]:
    """Along x, y and z, counting from 0."""
    bounds, rates = np.asarray(extent), np.asarray(rate)
    if bounds.dtype.kind not in "iu" or rates.dtype.kind not in "iu":
        raise TypeError(f"extent and rate must hold integers, not {extent!r} and {rate!r}")
    spanned = [axis for axis, count in enumerate(source._dims) if count != 1]
    axes = [0, 1, 2] if bounds.size == 6 else spanned
    if bounds.shape not in ((len(axes), 2), (2 * len(axes),)):
        raise ValueError(f"extent needs a pair of indices for each axis, not {extent!r}")
    if rates.shape not in ((), (len(axes),)) or (rates < 1).any():
        raise ValueError(f"rate must be a positive integer, or one for each axis, not {rate!r}")
    kept = [range(count) for count in source._dims]
    pairs, steps = bounds.reshape(-1, 2).tolist(), np.broadcast_to(rates, len(axes)).tolist()
    for axis, (low, high), step in zip(axes, pairs, steps, strict=True):
        if low > high:
            raise ValueError(f"the range from {low} to {high} in the extent is reversed")
        first = source._start[axis]
        kept[axis] = range(max(low - first, 0), min(high - first + 1, source._dims[axis]), step)
    return kept if all(kept) else [range(0)] * 3


def _grid_points(data: DataSet, source: StructuredTopology, kept: list[range]) -> Operand | None:
    """None for points that are stored, and so follow as any field does."""
    points, device = data.geometry.values, data.device
    if isinstance(points, UniformCoordinates) and points.dims == source._dims:
        is_piece = data.ghosts is not None or data.global_ids is not None
        if is_piece and all(k and k.step == 1 for k in kept):
            frame, start = whole_image(points)
            first = [each + k.start for each, k in zip(start, kept, strict=True)]
            return image_window(frame, first, [len(k) for k in kept], data.dtype, device)
        origin, spacing, *rows = points.frame.numpy().astype(np.float64)
        origin = origin + np.array(rows) @ (spacing * [k.start for k in kept])
        spacing = spacing * [k.step for k in kept]
        return image_points([len(k) for k in kept], origin, spacing, rows, data.dtype, device)
    if isinstance(points, CartesianProduct) and points.dims == source._dims:
        x, y, z = (
            take(ticks, stored(CountingArray(len(k), k.start, k.step), device))
            for ticks, k in zip((points.x, points.y, points.z), kept, strict=True)
        )
        return CartesianProduct(x, y, z, data.dtype, device)
    return None


class _Block(ImplicitArray):
    """The ids, x fastest, of a range of indices along each axis of a box with these `dims`."""

    def __init__(
        self, kept: Sequence[range], dims: Sequence[int], type: ScalarType, device: Device
    ) -> None:
        x, y, z = kept
        super().__init__(len(x) * len(y) * len(z), type, device)
        self.nx, self.ny = len(x), len(y)
        self.first = x.start + dims[0] * (y.start + dims[1] * z.start)
        self.strides = x.step, y.step * dims[0], z.step * dims[0] * dims[1]

    @func
    def _value(self, k: Id) -> Any:
        i, j, layer = grid_indices(self.dtype(k), self.nx, self.ny)
        dx, dy, dz = self.strides
        return self.dtype(self.first + i * dx + j * dy + layer * dz)
