"""The points that a clip takes to be on its level, so that it makes no flat cells beside them.

A point that is near the level in one cut cell is on it in all its cells, so that they still meet.
"""

import math

from tack.dataset.filters.cutting.levels import NEAR, WHOLE
from tack.dataset.topology import Topology
from tack.lang.func import func
from tack.lang.internal import i32, isfinite
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Obj, Out


@func
def mark_corners_on_level(arrays: Obj, level: Obj, cell: Id, is_on: Out) -> None:
    """An infinite value is no part of the cell's range, or every corner would be near."""
    low, high = level.real(math.inf), level.real(-math.inf)
    for j in range(arrays.size(cell)):
        height = level.height(arrays.point(cell, j))
        if isfinite(height):
            low, high = min(low, height), max(high, height)
    for j in range(arrays.size(cell)):
        distance = abs(level.height(arrays.point(cell, j)))
        if (distance < NEAR * high - NEAR * low) | (distance == 0):
            is_on[arrays.point(cell, j)] = 1


def keep_corners_on_level(topology: Topology, cases: Array, is_on: Array, is_kept: Array) -> None:
    """Those that no piece of a cut cell uses may still be in a cell that stays whole."""
    if _is_any_unkept(is_on, is_kept):
        _keep_corners(topology.links(), cases, is_on, is_kept)


@kernel
def _is_any_unkept(is_on: In, is_kept: In) -> int:
    found = i32(0)
    for p in range(len(is_on)):
        found = max(found, is_on[p] > is_kept[p])
    return int(found)


@kernel
def _keep_corners(links: Obj, cases: In, is_on: In, is_kept: Out) -> None:
    for cell in range(len(cases)):
        if cases[cell] == WHOLE:
            key = links.key_of(cell)
            for j in range(links.num_points(key)):
                if is_on[links.point_id(key, j)]:
                    is_kept[links.point_id(key, j)] = 1
