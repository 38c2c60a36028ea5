"""Fitting parcels of structured grids together as one grid."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tack.algorithms.allocation import id_type_for
from tack.algorithms.moves import put, take
from tack.arrays.grids import CartesianProduct
from tack.arrays.operands import Operand
from tack.dataset.links import grid_indices
from tack.dataset.pieces.boxes import index_box
from tack.dataset.pieces.model import Grid, Model
from tack.dataset.pieces.parcels import PLACES, Parcel
from tack.dataset.placement import stored
from tack.dataset.topology import StructuredTopology, grid_topology
from tack.dataset.windows import image_window
from tack.lang.creation import array, concat, full
from tack.lang.internal import HostArray, i64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import InOut, Int


class Fit(NamedTuple):
    """The grid, and for each of its points and cells a number among those of all parcels."""

    topology: StructuredTopology
    points: Array
    cells: Array
    grids: list[Grid]
    lower: HostArray  # In the indices of the first parcel's piece.

    def positions(self, of_parcels: Array, model: Model) -> Operand:
        """Images make an image, and rectilinear grids a rectilinear one."""
        first, dims, device = self.grids[0], self.topology._dims, self.topology.device
        frames = [grid.frame for grid in self.grids]
        if first.frame is not None and all(
            frame is not None and (frame[1:] == first.frame[1:]).all() for frame in frames
        ):
            start = (self.lower + first.window).tolist()
            return image_window(first.frame, start, dims, model.dtype, device)
        positions = take(of_parcels, self.points)
        if not all(grid.is_rectilinear for grid in self.grids):
            return positions
        x, y, z = (
            take(positions, array(np.arange(count) * stride, i64, device=device)).numpy()[:, k]
            for k, (count, stride) in enumerate(zip(dims, np.cumprod([1, *dims[:2]]), strict=True))
        )
        return CartesianProduct(x, y, z, model.dtype, device)


def fit(
    parcels: Sequence[Parcel], model: Model, copies: Array, originals: Array, kept: dict[str, Array]
) -> Fit | None:
    """None unless the `kept` entities fill a box. The points `copies` are the `originals` again."""
    grids = [grid for parcel in parcels if (grid := model.grids[parcel.source])]
    if len(grids) < len(parcels) or len({tuple(np.equal(x.dims, 1)) for x in grids}) != 1:
        return None
    device = parcels[0].device
    places = [stored(parcel.columns[PLACES["points"]], device) for parcel in parcels]
    if (shifts := _shifts(places, grids, copies, originals)) is None:
        return None
    boxes = np.array([index_box(x, grid.dims) for x, grid in zip(places, grids, strict=True)])
    lower = (boxes[:, 0] + shifts).min(axis=0)
    dims = (boxes[:, 1] + shifts).max(axis=0) + 1 - lower

    orders = {}
    for on, less in (("points", 0), ("cells", 1)):
        sizes = np.maximum(dims - less, 1).tolist()
        if np.prod(sizes, dtype=object) != kept[on].size:
            return None
        targets = []
        for parcel, grid, shift in zip(parcels, grids, (shifts - lower).tolist(), strict=True):
            nx, ny, _ = (max(count - less, 1) for count in grid.dims)
            targets.append(array(parcel.columns[PLACES[on]]))
            _move_into(targets[-1], nx, ny, *shift, *sizes[:2])
        orders[on] = full(kept[on].size, -1, i64, device=device)
        put(kept[on], take(concat(targets), kept[on]), orders[on])
        if orders[on].min() < 0:
            return None
    id_type = id_type_for(kept["points"].size, at_least=model.id_dtype)
    topology = grid_topology(dims.tolist(), (lower + grids[0].start).tolist(), device, id_type)
    return Fit(topology, orders["points"], orders["cells"], grids, lower)


def _shifts(
    places: list[Array], grids: list[Grid], copies: Array, originals: Array
) -> HostArray | None:
    """From each parcel's indices to the first one's. None if shared points do not settle that."""
    everything, ends = concat(places), np.cumsum([each.size for each in places])
    dims = np.array([grid.dims for grid in grids])

    def locate(points: Array) -> tuple[HostArray, HostArray]:
        parcel, ids = ends.searchsorted(points.numpy(), "right"), take(everything, points).numpy()
        nx, ny, _ = dims[parcel].T
        return parcel, np.stack([ids % nx, ids // nx % ny, ids // (nx * ny)], axis=1)

    (first, here), (second, there) = locate(copies), locate(originals)
    steps = there - here
    links = defaultdict(list)
    for k in np.unique(first * len(places) + second, return_index=True)[1]:
        links[int(second[k])].append((int(first[k]), steps[k]))
        links[int(first[k])].append((int(second[k]), -steps[k]))
    found, pending = {0: np.zeros(3, np.int64)}, [0]
    for parcel in pending:
        for other, step in links[parcel]:
            if other not in found:
                found[other] = found[parcel] + step
                pending.append(other)
    if len(found) < len(places):
        return None
    shifts = np.array([found[parcel] for parcel in range(len(places))])
    return shifts if (shifts[first] - shifts[second] == steps).all() else None


@kernel
def _move_into(ids: InOut, nx: Int, ny: Int, dx: Int, dy: Int, dz: Int, wx: Int, wy: Int) -> None:
    for n in range(ids.size):
        i, j, k = grid_indices(i64(ids[n]), nx, ny)
        ids[n] = i + dx + wx * (j + dy + wy * (k + dz))
