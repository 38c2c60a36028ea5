"""Boxes around positions, and around the indices of a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.communication.boxes import BoxIndex
from tack.dataset.dataset import DataSet
from tack.dataset.links import grid_indices
from tack.dataset.locator.parametric import NEAR
from tack.dataset.positions import bounding_box
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import HostArray, i64, intrinsics, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Int, Out, Vec


def box_of_piece(data: DataSet) -> HostArray | None:
    """The two corners, counted from the origin. None if there are no points."""
    box = bounding_box(data.geometry.values, data.device)
    return box if (box[0] <= box[1]).all() else None


def reach_of_cells(data: DataSet) -> HostArray | None:
    """A box with every point at which a locator finds a cell. None if there are no cells."""
    if not data.num_cells or (box := box_of_piece(data)) is None:
        return None
    return grown(box, 2 * float(NEAR) * float(np.linalg.norm(box[1] - box[0])))


def grown(box: HostArray, margin: float) -> HostArray:
    return np.array([box[0] - margin, box[1] + margin])


def on_device(box: HostArray, data: DataSet) -> Array:
    with np.errstate(over="ignore"):
        return array(box, vec3(data.dtype), device=data.device)


class Neighbourhood:
    """The boxes of all pieces."""

    def __init__(self, boxes: Mapping[int, HostArray | None]) -> None:
        self.boxes = {gid: box for gid, box in boxes.items() if box is not None}
        listed = [self.boxes.get(gid) for gid in range(max(self.boxes, default=-1) + 1)]
        self._index = BoxIndex([None if box is None else box.tolist() for box in listed], 3)

    def around(self, gid: int, margin: float) -> dict[int, HostArray]:
        """The other pieces within `margin` of one, with their boxes grown by that."""
        near = self._index.meeting(self.boxes[gid].tolist(), margin) if gid in self.boxes else []
        return {other: grown(self.boxes[other], margin) for other in near if other != gid}


def within(positions: Operand, box: Array) -> Array:
    flags = new_array(positions.size, u8, box.device)
    _flag_within(positions, box, flags)
    return flags


@func
def is_within(p: Vec, box: In) -> Any:
    return intrinsics.all((box[0] <= p) & (p <= box[1]))


@kernel
def _flag_within(positions: In, box: In, flags: Out) -> None:
    for k in range(flags.size):
        flags[k] = is_within(positions[k], box)


def index_box(ids: Array, dims: Sequence[int]) -> HostArray:
    """The least and the greatest indices of some entities of a grid, which count x fastest."""
    box = new_array(2, vec3(i64), ids.device)
    _find_index_box(ids, dims[0], dims[1], box)
    return box.numpy()


@kernel
def _find_index_box(ids: In, nx: Int, ny: Int, box: Out) -> None:
    low = grid_indices(i64(ids[0]), nx, ny)
    high = low
    for k in range(ids.size):
        low = min(low, grid_indices(i64(ids[k]), nx, ny))
        high = max(high, grid_indices(i64(ids[k]), nx, ny))
    box[0], box[1] = low, high
