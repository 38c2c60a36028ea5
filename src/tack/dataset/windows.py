"""The points of a block of an image, with the bits that they have in the whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.arrays.grids import UniformCoordinates
from tack.lang.creation import array
from tack.lang.func import func
from tack.lang.internal import Device, HostArray, ScalarType
from tack.lang.ndarray import Array
from tack.lang.roles import Vec


def image_window(
    frame: HostArray, start: Sequence[int], dims: Sequence[int], type: ScalarType, device: Device
) -> UniformCoordinates:
    """`dims` points from the indices `start` on, of the image with this `frame`."""
    if any(start):
        return _Window(frame, start, dims, type, device)
    return UniformCoordinates(dims, frame[0].tolist(), frame[1].tolist(), frame[2:], type, device)


def whole_image(points: UniformCoordinates) -> tuple[HostArray, tuple[int, ...]]:
    """The frame of the image that the points are a window on, and where in that they start."""
    frame, start = stored_frame(points)
    return frame.numpy(), start


def stored_frame(points: UniformCoordinates) -> tuple[Array, tuple[int, ...]]:
    """As `whole_image`, with the frame left on its device."""
    if isinstance(points, _Window):
        return points.whole, points.start
    return points.frame, (0, 0, 0)


class _Window(UniformCoordinates):
    """An origin of its own would round, and a plane between two blocks could then miss both."""

    def __init__(
        self,
        frame: HostArray,
        start: Sequence[int],
        dims: Sequence[int],
        type: ScalarType,
        device: Device,
    ) -> None:
        origin, spacing, *rows = frame.astype(np.float64)
        super().__init__(
            dims, origin + np.array(rows) @ (spacing * start), spacing, rows, type, device
        )
        self.whole, self.start = array(frame, self._element, device=device), tuple(map(int, start))

    @func
    def get_ijk(self, v: Vec) -> Any:
        x, y, z = self.start
        return self._point_in(self.whole, [v[0] + x, v[1] + y, v[2] + z])
