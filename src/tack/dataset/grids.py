"""Datasets that need no connectivity: images, rectilinear grids and clouds of points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tack.arrays.generated import CountingArray
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, home_of
from tack.arrays.parameters import as_scalar_type
from tack.dataset.compaction import id_type_for
from tack.dataset.dataset import DataSet, host_positions, real_type
from tack.dataset.fields import Field
from tack.dataset.shapes import Vertex
from tack.dataset.spaces import H1
from tack.dataset.topology import UnstructuredTopology, grid_counts, grid_topology, uniform_topology
from tack.ir.types import ScalarType, f32, i32, u8
from tack.lang.creation import DeviceLike, array
from tack.lang.elements import element_type
from tack.lang.host_data import unmasked
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device, resolve_device


def uniform_grid(
    dims: Sequence[int],
    origin: Sequence[float] = (0.0, 0.0, 0.0),
    spacing: Sequence[float] = (1.0, 1.0, 1.0),
    direction: Any = None,
    dtype: Any = f32,
    device: DeviceLike = None,
    unit: Any = None,
) -> DataSet:
    """An image, with point (i, j, k) at `origin + direction @ ([i, j, k] * spacing)`.

    `dims` has one to three counts of points. A count of 1 drops its axis from the cells, and 0
    leaves the grid empty.
    """
    topology = grid_topology(dims, device=device)
    positions = image_points(dims, origin, spacing, direction, real_type(dtype), topology.device)
    return DataSet(topology, positions, unit=unit)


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
    dtype: Any = f32,
    device: DeviceLike = None,
    unit: Any = None,
) -> DataSet:
    """A grid with point (i, j, k) at `(x[i], y[j], z[k])`. An axis of one value has no cells."""
    positions = CartesianProduct(x, y, z, real_type(dtype), device)
    return DataSet(grid_topology(positions.dims, device=positions.device), positions, unit=unit)


def point_cloud(
    positions: Any,
    fields: Mapping[str, Any] | None = None,
    origin: Sequence[float] | None = None,
    dtype: Any = f32,
) -> DataSet:
    """A vertex cell at each of the `(n, 3)` positions, which count from `origin`.

    `fields` maps names to host or Tack arrays, with a value for each point. Host floats become
    `dtype`, and a second axis makes vectors.
    """
    type = real_type(dtype)
    if isinstance(positions, Operand):
        count, device = positions.size, resolve_device(home_of(positions))
    else:
        count, device = len(host_positions(positions)), resolve_device(None)
    data = DataSet(vertices(count, device), positions, dtype=type, origin=origin)
    for name, values in (fields or {}).items():
        is_host = not isinstance(values, Operand)
        data.fields[name] = Field(H1(data), uploaded(values, type, device) if is_host else values)
    return data


def vertices(count: int, device: Device, id_dtype: ScalarType = i32) -> UnstructuredTopology:
    """A cell for each point, with nothing stored."""
    ids = CountingArray(count, dtype=id_type_for(count, at_least=id_dtype))
    return uniform_topology(Vertex, ids, count, device)


def uploaded(values: Any, real: ScalarType | None, device: Device) -> Array:
    """Host values of a field. Floats become `real` if there is one, and integers stay."""
    data = unmasked(values)
    if not 1 <= data.ndim <= 3 or data.dtype.kind not in "fiub":
        raise TypeError(
            f"a field lists numbers, vectors or matrices, not {data.dtype} of shape {data.shape}"
        )
    if data.dtype.kind == "f" and real is not None:
        scalar = real
    else:
        scalar = u8 if data.dtype.kind == "b" else as_scalar_type(data.dtype.newbyteorder("="))
    return array(data, element_type(scalar, data.shape[1:]), device=device)
