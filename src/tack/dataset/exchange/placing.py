"""Where imported points lie, and the origin that f32 positions need if that is far from zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tack.dataset.exchange.snapshots import Mesh
from tack.dataset.origins import FAR, box_of, image_box, middle_if_far
from tack.lang.internal import HostArray, ScalarType, f32, f64


def dims_of(mesh: Mesh) -> list[int]:
    bounds = zip(mesh.extent[::2], mesh.extent[1::2], strict=True)
    return [max(high - low + 1, 0) for low, high in bounds]


def first_point(frame: HostArray, start: Any) -> HostArray:
    """VTK's origin of an image is at index zero, wherever its extent starts."""
    point: HostArray = frame[0] + (frame[2:] * frame[1]) @ start
    return point


def own_type(mesh: Mesh) -> ScalarType:
    """An image has no array of coordinates, and VTK places it with doubles."""
    return f32 if {axis.values.dtype.name for axis in mesh.coordinates} == {"float32"} else f64


def common_origin(
    meshes: list[Mesh], real: ScalarType | None, gather: Callable[[Any], list[Any]]
) -> HostArray:
    """For the meshes of all ranks, whose values `gather` lists. `real` is the type asked for."""
    narrow = [mesh for mesh in meshes if (real or own_type(mesh)) is f32]

    def box(*, samples: bool) -> tuple[HostArray, HostArray]:
        corners = [corner for mesh in narrow for corner in _box_of(mesh, samples=samples)]
        every = np.reshape([corner for each in gather(corners) for corner in each], (-1, 3))
        return box_of(every)

    # If a sample of the points is well within the limit, then the whole is within it too.
    low, high = box(samples=True)
    if np.abs([low, high]).max() <= FAR / 2 * (high - low).max():
        return np.zeros(3)
    low, high = box(samples=False)
    if (middle := middle_if_far(low, high)) is None:
        return np.zeros(3)
    if not all(gather(all(own_type(mesh) is f32 for mesh in narrow))):
        return middle
    # The difference of two floats is exact if they are within a factor of two of each other.
    # So these points keep their bits, and only an axis that is near zero anyway stays unmoved.
    is_exact = np.abs(middle) > 2 * (high - low)
    return np.where(is_exact, middle.astype(np.float32), 0).astype(np.float64)


def _box_of(mesh: Mesh, *, samples: bool) -> tuple[HostArray, ...]:
    """No corners if it has no points, or has them in a shape that is refused later."""
    if mesh.frame is not None:
        first, steps = first_point(mesh.frame, mesh.extent[::2]), mesh.frame[2:] * mesh.frame[1]
        return image_box(first, steps, dims_of(mesh)) if all(dims_of(mesh)) else ()
    axes = [axis.values for axis in mesh.coordinates]
    if not all(axis.size for axis in axes):
        return ()
    if len(axes) == 3:
        return tuple(np.array([(axis.min(), axis.max()) for axis in axes], np.float64).T)
    points = axes[0][:: 1 + len(axes[0]) // 64 * samples]
    return box_of(points) if points.shape[1:] == (3,) else ()
