"""A field from a function of position."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_device_function
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.analysis.project import average_corners, project
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.authoring.launch import edge_view, face_view
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.placement import widest_real
from tack.dataset.spaces import Space, check_space
from tack.lang.creation import array
from tack.lang.elements import as_dtype, vec3
from tack.lang.func import DeviceCallable, device_class
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Out


def interpolate(
    data: DataSet, function: DeviceCallable, space: Space, dtype: Any = None, unit: Any = None
) -> Field:
    """A `@tack.func` of world position, sampled at the nodes of `space`.

    Those are the points, the corners of cells, or the centres of cells, faces or edges. `dtype`
    is by default the dataset's: pass a type such as `tack.vec3()` for vectors. Where the dataset
    has an origin, the position is in f64, if the device has that.
    """
    check_dataset(data)
    check_space(space, data.topology)
    real = widest_real(data.device) if any(data.origin) else data.dtype
    origin = array([data.origin], vec3(real), device=data.device)
    sampler = _Sampler(as_device_function(function), origin)
    values = new_array(space.size, data.dtype if dtype is None else as_dtype(dtype), data.device)
    sampler.sample(nodes_of(data, space), values)
    return Field(space, values, unit)


@device_class
class _Sampler:
    def __init__(self, function: DeviceCallable, origin: Array) -> None:
        self.function, self.origin = function, origin

    @kernel
    def sample(self, nodes: In, values: Out) -> None:
        for k in range(values.size):
            values[k] = self.function(self.origin[0] + nodes[k])


def nodes_of(data: DataSet, space: Space) -> Operand:
    """The position of each value of a field, relative to the origin."""
    if space.on == "points":
        return positions_of(data)
    if space.on == "cells":
        return cell_centers(data).values
    if space.on == "corners":
        return project(data, data.geometry, space).values
    nodes = new_array(space.size, vec3(data.dtype), data.device)
    entities = face_view(data) if space.on == "faces" else edge_view(data)
    average_corners(entities, entities.geometry, nodes)
    return nodes
