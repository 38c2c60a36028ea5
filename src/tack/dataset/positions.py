"""The positions of a mesh's points: their type, their checks and their bounding box."""

import math
from typing import Any

import numpy as np

from tack.arrays.operands import Operand, dtype_of, element_of
from tack.arrays.parameters import scalar_or_default
from tack.dataset.field import Field, check_belongs
from tack.dataset.spaces import H1
from tack.dataset.topology import Topology
from tack.lang.creation import array, empty
from tack.lang.elements import parts_of, vec3
from tack.lang.host_data import unmasked
from tack.lang.internal import Device, HostArray, ScalarType, f32, f64, like
from tack.lang.kernel import kernel
from tack.lang.roles import In, Out


def real_type(dtype: Any) -> ScalarType:
    type = scalar_or_default(dtype)
    if not type.is_float:
        raise TypeError(f"dtype must be f32 or f64, not {type!r}")
    return type


def coordinate_type(dtype: Any, device: Device, *host_data: Any) -> ScalarType:
    """`dtype` if there is one. Otherwise the widest float of any array, or the default float."""
    if dtype is not None:
        return real_type(dtype)
    types = (
        dtype_of(x).numpy_dtype if isinstance(x, Operand) else getattr(x, "dtype", None)
        for x in host_data
    )
    sizes = [x.itemsize for x in types if isinstance(x, np.dtype) and x.kind == "f"]
    if max(sizes, default=real_type(None).itemsize) <= f32.itemsize:
        return f32
    check_has_f64(device)
    return f64


def check_has_f64(device: Device) -> None:
    if not device._backend.supports_f64:
        raise device._backend.lacking(f64, ", which this data is: pass dtype=tack.f32 to narrow it")


def host_positions(positions: Any) -> HostArray:
    data = unmasked(positions)
    if data.shape == (0,):
        return data.reshape(0, 3)
    if data.ndim != 2 or data.shape[1] != 3 or data.dtype.kind not in "fiu":
        raise TypeError(f"positions are numbers of shape (n, 3), not {data.dtype} {data.shape}")
    return data


def as_geometry(topology: Topology, geometry: Any, dtype: ScalarType) -> Field:
    if not isinstance(geometry, (Field, Operand)):
        geometry = array(host_positions(geometry), vec3(dtype), device=topology.device)
    values = geometry.values if isinstance(geometry, Field) else geometry
    scalar, shape = parts_of(element_of(values))
    if shape != (3,) or not scalar.is_float:
        raise TypeError(f"a geometry holds 3-vectors of f32 or f64, not {element_of(values)!r}")
    if not isinstance(geometry, Field):
        if values.size != topology.num_points:
            raise ValueError(
                f"the topology has {topology.num_points} points, but the geometry has "
                f"{values.size}: if some are in no cell, give the topology num_points"
            )
        return Field(H1(topology), values)
    check_belongs(geometry, topology, "the geometry")
    if geometry.space.on not in ("points", "corners"):
        raise ValueError(f"a geometry is in H1, or L2 of order 1, not on the {geometry.space.on}")
    return geometry


def bounding_box(positions: Operand, device: Device) -> HostArray:
    """The lower and the upper corner in f64, without the NaNs. With no points they are infinite."""
    if not positions.size:
        return np.array([[math.inf] * 3, [-math.inf] * 3])
    box = empty(2, vec3(dtype_of(positions)), device=device)
    _find_box(positions, box)
    return box.numpy().astype(np.float64)


@kernel
def _find_box(positions: In, box: Out) -> None:
    far = like(positions[0].x, math.inf)
    x0, y0, z0, x1, y1, z1 = far, far, far, -far, -far, -far
    for p in range(positions.size):
        x, y, z = positions[p]
        x0 = min(x0, x)
        y0 = min(y0, y)
        z0 = min(z0, z)
        x1 = max(x1, x)
        y1 = max(y1, y)
        z1 = max(z1, z)
    box[0], box[1] = [x0, y0, z0], [x1, y1, z1]
