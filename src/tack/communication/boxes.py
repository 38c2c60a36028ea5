"""Finding which of the blocks' boxes meet a box, or hold a point."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from tack.lang.internal import HostArray

Box: TypeAlias = list[list[float]]  # The lower corner and the upper.

_RELATIVE_SLACK = 1e-6


def as_box(gid: int, box: Any) -> Box | None:
    if box is None:
        return None
    problem = f"the box of block {gid} must be two corners of equal length, not {box!r}"
    try:
        corners = np.array(box, np.float64)
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if corners.ndim != 2 or len(corners) != 2 or not corners.size or np.isnan(corners).any():
        raise ValueError(problem)
    if (corners[0] > corners[1]).any():
        raise ValueError(f"the box of block {gid} has its lower corner above its upper: {box!r}")
    result: Box = corners.tolist()
    return result


def dimension_of(box: Box | None) -> int | None:
    return None if box is None else len(box[0])


def with_slack(box: Box | None) -> Box | None:
    """Grown enough to hold a point that rounding has put just outside."""
    if box is None:
        return None
    sides = [high - low for low, high in zip(*box, strict=True)]
    slack = _RELATIVE_SLACK * max([1.0, *filter(np.isfinite, sides)])
    return [[low - slack for low in box[0]], [high + slack for high in box[1]]]


class BoxIndex:
    """Boxes of one dimension, sorted along one axis so that a search looks at a slab of them."""

    def __init__(self, boxes: Sequence[Box | None], dimension: int) -> None:
        gids = np.array([gid for gid, box in enumerate(boxes) if box is not None], np.int64)
        corners = np.array([boxes[gid] for gid in gids]).reshape(len(gids), 2, dimension)
        self._axis = max(range(dimension), key=lambda axis: len(np.unique(corners[:, 0, axis])))
        order = np.argsort(corners[:, 0, self._axis])
        self._gids = gids[order]
        # An axis to a row: NumPy is slow over short rows.
        self._lower, self._upper = corners[order].transpose(1, 2, 0).copy()
        self._reach = np.maximum.accumulate(self._upper[self._axis])

    def meeting(self, box: Box, margin: float) -> list[int]:
        """The blocks within `margin` on every axis, ascending."""
        return sorted(self._gids[self._near(np.array(box), margin)].tolist())

    def holding(self, points: HostArray) -> Iterator[tuple[int, HostArray]]:
        """Each block whose box holds any of the points, ascending, with their positions."""
        if not len(points):
            return
        order = np.argsort(points[:, self._axis])
        columns = points[order].T.copy()
        bounds = np.array([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])
        near = self._near(bounds, 0.0)
        for k in near[np.argsort(self._gids[near])]:
            lower, upper = self._lower[:, k, None], self._upper[:, k, None]
            start = columns[self._axis].searchsorted(lower[self._axis, 0], "left")
            stop = columns[self._axis].searchsorted(upper[self._axis, 0], "right")
            slab = columns[:, start:stop]
            inside = order[start:stop][((lower <= slab) & (slab <= upper)).all(axis=0)]
            if inside.size:
                yield int(self._gids[k]), np.sort(inside)

    def _near(self, box: HostArray, margin: float) -> HostArray:
        low, high = box[:, :, None]
        start = self._reach.searchsorted(low[self._axis, 0] - 2 * margin, "left")
        stop = self._lower[self._axis].searchsorted(high[self._axis, 0] + 2 * margin, "right")
        lower, upper = self._lower[:, start:stop], self._upper[:, start:stop]
        is_near = _reaches(high, lower, margin) & _reaches(upper, low, margin)
        return np.flatnonzero(is_near.all(axis=0)) + int(start)


def _reaches(upper: HostArray, lower: HostArray, margin: float) -> HostArray:
    """With either box grown. The two round differently, and neighbours must be mutual."""
    return (lower <= upper + margin) | (lower - margin <= upper) if margin else lower <= upper
