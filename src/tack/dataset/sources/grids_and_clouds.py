"""Datasets that need no connectivity: images, rectilinear grids and clouds of points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for
from tack.arrays.generated import CountingArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates, padded
from tack.arrays.operands import Operand, home_of
from tack.arrays.parameters import as_scalar_type
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.origins import box_of, image_box, middle_if_far
from tack.dataset.positions import coordinate_type, host_positions, real_type
from tack.dataset.shapes import Vertex
from tack.dataset.spaces import H1
from tack.dataset.topology import UnstructuredTopology, grid_counts, grid_topology, uniform_topology
from tack.lang.creation import DeviceLike, array
from tack.lang.elements import element_type
from tack.lang.host_data import unmasked
from tack.lang.internal import Device, ScalarType, f32, i32, resolve_device, u8
from tack.lang.ndarray import Array


def uniform_grid(
    dims: Sequence[int],
    origin: Sequence[float] = (0.0, 0.0, 0.0),
    spacing: Sequence[float] = (1.0, 1.0, 1.0),
    direction: Any = None,
    dtype: Any = None,
    device: DeviceLike = None,
    unit: Any = None,
) -> DataSet:
    """An image, with point (i, j, k) at `origin + direction @ ([i, j, k] * spacing)`.

    `dims` has one to three counts of points. A count of 1 drops its axis from the cells, and 0
    leaves the grid empty. An f32 image that is far from zero counts its positions from its middle.
    """
    topology = grid_topology(dims, device=device)
    type, first = real_type(dtype), np.array(padded(origin, "origin", len(grid_counts(dims)), 0.0))
    positions, middle = image_points(dims, first, spacing, direction, type, topology.device), None
    if type is f32 and first.any():
        steps, *rows = positions.frame.numpy()[1:].astype(np.float64)
        middle = middle_if_far(*image_box(first, np.array(rows) * steps, positions.dims))
    if middle is not None:
        positions = image_points(dims, first - middle, spacing, direction, type, topology.device)
    return DataSet(topology, positions, origin=middle, unit=unit)


def image_points(
    dims: Sequence[int], origin: Any, spacing: Any, direction: Any, type: ScalarType, device: Device
) -> UniformCoordinates:
    """As the constructor, which takes no count of 0."""
    counts = grid_counts(dims)
    for name, given in (("origin", origin), ("spacing", spacing), ("direction", direction)):
        if given is not None and not np.isfinite(np.asarray(given, np.float64)).all():
            raise ValueError(f"{name} must be finite, not {given!r}")
    points = UniformCoordinates([n or 1 for n in counts], origin, spacing, direction, type, device)
    if 0 in counts:
        points.size, points.shape, points.dims = 0, (0,), (*counts, 1, 1)[:3]
    return points


def rectilinear_grid(
    x: Any,
    y: Any = (0.0,),
    z: Any = (0.0,),
    dtype: Any = None,
    device: DeviceLike = None,
    unit: Any = None,
) -> DataSet:
    """A grid with point (i, j, k) at `(x[i], y[j], z[k])`. An axis of one value has no cells.

    The axes keep their precision, unless `dtype` gives another. A grid of host data that is far
    from zero in f32 counts its positions from its middle.
    """
    stored = [axis for axis in (x, y, z) if isinstance(axis, Operand)]
    home = resolve_device(home_of(*stored) if device is None else device)
    type = coordinate_type(dtype, home, x, y, z)
    positions, middle = CartesianProduct(x, y, z, type, home), None
    if type is f32 and positions.size and not stored:
        axes = [np.asarray(axis, np.float64) for axis in (x, y, z)]
        middle = middle_if_far(*np.array([(axis.min(), axis.max()) for axis in axes]).T)
        if middle is not None:
            x, y, z = (axis - at for axis, at in zip(axes, middle, strict=True))
            positions = CartesianProduct(x, y, z, type, home)
    return DataSet(grid_topology(positions.dims, device=home), positions, origin=middle, unit=unit)


def point_cloud(
    positions: Any,
    fields: Mapping[str, Any] | None = None,
    origin: Sequence[float] | None = None,
    dtype: Any = None,
    unit: Any = None,
    units: Mapping[str, Any] | None = None,
) -> DataSet:
    """A vertex cell at each of the `(n, 3)` positions, which count from `origin`.

    Without one, host positions that are far from zero count from the floor of their lower corner.
    `fields` maps names to host or Tack arrays, with a value for each point, and `units` maps them
    to their units. A second axis makes vectors. Host floats keep their precision, unless `dtype`
    gives another.
    """
    fields, units = fields or {}, units or {}
    for name in units.keys() - fields.keys():
        raise KeyError(f"units has {name!r}, but the fields are {list(fields)}")
    if isinstance(positions, Operand):
        device, type = resolve_device(home_of(positions)), real_type(dtype)
    else:
        device = resolve_device(None)
        type, positions = coordinate_type(dtype, device, positions), host_positions(positions)
        if origin is None and positions.dtype == np.float64:
            low, high = box_of(positions)
            if middle_if_far(low, high) is not None:
                origin, positions = np.floor(low).tolist(), positions - np.floor(low)
    count = positions.size if isinstance(positions, Operand) else len(positions)
    data = DataSet(vertices(count, device), positions, dtype=type, origin=origin, unit=unit)
    for name, values in fields.items():
        if not isinstance(values, Operand):
            values = uploaded(values, coordinate_type(dtype, device, values), device)
        data.fields[name] = Field(H1(data), values, units.get(name))
    return data


def vertices(count: int, device: Device, id_dtype: ScalarType = i32) -> UnstructuredTopology:
    """A cell for each point, with nothing stored."""
    ids = CountingArray(count, dtype=id_type_for(count, at_least=id_dtype))
    return uniform_topology(Vertex, ids, count, device)


def uploaded(values: Any, real: ScalarType, device: Device) -> Array:
    """Host values of a field. Floats become `real`, and integers stay."""
    data = unmasked(values)
    if not 1 <= data.ndim <= 3 or data.dtype.kind not in "fiub":
        raise TypeError(
            f"a field lists numbers, vectors or matrices, not {data.dtype} of shape {data.shape}"
        )
    if data.dtype.kind == "f":
        scalar = real
    else:
        scalar = u8 if data.dtype.kind == "b" else as_scalar_type(data.dtype.newbyteorder("="))
    return array(data, element_type(scalar, data.shape[1:]), device=device)
