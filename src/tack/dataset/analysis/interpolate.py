"""A field from a function of position."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_device_function
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.authoring.launch import edge_view, face_view, launch
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Space
from tack.lang.creation import array
from tack.lang.elements import as_dtype, vec3
from tack.lang.func import DeviceCallable, device_class
from tack.lang.internal import f64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


def interpolate(
    data: DataSet, function: DeviceCallable, space: Space, dtype: Any = None, unit: Any = None
) -> Field:
    """A `@tack.func` of world position, sampled at the nodes of `space`.

    Those are the points, the corners of cells, or the centres of cells, faces or edges. `dtype`
    is by default the dataset's: pass a type such as `tack.vec3()` for vectors. Where the dataset
    has an origin, the position is in f64, if the device has that.
    """
    check_dataset(data)
    if not isinstance(space, Space):
        raise TypeError(f"space must be a space such as H1(data), not {space!r}")
    if space.topology is not data.topology:
        raise ValueError("the space belongs to another topology than the dataset's")
    is_wide = any(data.origin) and data.device._backend.supports_f64
    origin = array([data.origin], vec3(f64 if is_wide else data.dtype), device=data.device)
    sampler = _Sampler(as_device_function(function), origin)
    values = new_array(space.size, data.dtype if dtype is None else as_dtype(dtype), data.device)
    sampler.sample(nodes_of(data, space), values)
    return Field(space, values, unit)


@device_class
class _Sampler:
    function: Any
    origin: Any

    def __init__(self, function: DeviceCallable, origin: Array) -> None:
        self.function, self.origin = function, origin

    @kernel
    def sample(self, nodes: Any, values: Any) -> None:
        for k in range(values.size):
            values[k] = self.function(self.origin[0] + nodes[k])


def nodes_of(data: DataSet, space: Space) -> Operand:
    """The position of each value of a field, relative to the origin."""
    if space.on == "points":
        return positions_of(data)
    if space.on == "cells":
        return cell_centers(data).values
    nodes = new_array(space.size, vec3(data.dtype), data.device)
    if space.on == "corners":
        launch(_place_corners, data, nodes)
    else:
        _place_means(face_view(data) if space.on == "faces" else edge_view(data), nodes)
    return nodes


@kernel
def _place_corners(cells: Any, nodes: Any) -> None:
    for c in cells:
        for j in range(cells.num_points(c)):
            nodes[cells.corner_index(c, j)] = cells.corner_position(c, j)


@kernel
def _place_means(entities: Any, nodes: Any) -> None:
    for i in entities:
        total = entities.corner_position(i, 0)
        for j in range(1, entities.num_points(i)):
            total += entities.corner_position(i, j)
        nodes[i] = total / entities.num_points(i)
