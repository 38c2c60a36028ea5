"""A mesh with its geometry, fields and sets."""

import copy
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from tack.arrays.operands import Operand, dtype_of, element_of, to_host
from tack.arrays.parameters import as_real, as_scalar_type
from tack.dataset.drawable import Drawable
from tack.dataset.fields import Field, Fields, Key, check_belongs
from tack.dataset.marks import Ghosts, GlobalIds, Marks
from tack.dataset.origins import as_origin, box_of, middle_if_far, shifted
from tack.dataset.placement import moved, share_memory
from tack.dataset.sets import Set, Sets
from tack.dataset.spaces import H1
from tack.dataset.topology import Topology
from tack.lang.creation import array, empty
from tack.lang.elements import parts_of, vec3
from tack.lang.host_data import unmasked
from tack.lang.internal import Device, HostArray, ScalarType, f32, f64, like, resolve_device
from tack.lang.kernel import kernel

_DESCRIPTION = "_origin", "unit", "time", "time_unit", "field_data", "_file_notes"


class DataSet(Drawable):
    """A topology, the positions of its points, and fields and sets on it, all on one device.

    `geometry` is host data of shape `(n, 3)`, which is copied and keeps its precision unless
    `dtype` gives another, or a Tack or implicit array of 3-vectors, or a `Field` of them. Positions
    count from `origin`, three doubles, so that f32 serves a mesh far from zero. If none is given,
    host data that is far from zero in f32 gets its middle. `field_data` maps names to NumPy arrays
    that describe the dataset as a whole.
    """

    # How a file or a VTK object held the dataset, in plain data, so that it goes back the same way.
    _file_notes: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        topology: Topology,
        geometry: Any,
        fields: Mapping[Key, Field] | None = None,
        sets: Mapping[str, Set] | None = None,
        dtype: Any = None,
        ghosts: Ghosts | None = None,
        global_ids: GlobalIds | None = None,
        origin: Sequence[float] | HostArray | None = None,
        unit: Any = None,
        time: float | None = None,
        time_unit: Any = None,
    ) -> None:
        if not isinstance(topology, Topology):
            raise TypeError(f"topology must be a topology, not {type(topology).__name__}")
        self._topology = topology
        self._kept: dict[object, Any] = {}
        real = f32 if dtype is None else real_type(dtype)
        if isinstance(geometry, Field):
            geometry = geometry._computed(None)
        elif not isinstance(geometry, Operand):
            real = coordinate_type(dtype, topology.device, geometry)
            geometry = host_positions(geometry)
            if origin is None and real is f32:
                origin = middle_if_far(*box_of(geometry))
                geometry = geometry if origin is None else geometry - origin
        self._geometry = _geometry_of(topology, geometry, real)
        self._fields, self._sets = Fields(topology), Sets(topology)
        if sets:
            self._sets.update(sets)
        self.ghosts, self.global_ids, self.origin = ghosts, global_ids, origin
        self.unit = self._geometry.unit if unit is None else unit
        self.time, self.time_unit = None if time is None else as_real(time, "time"), time_unit
        self.field_data: dict[str, HostArray] = {}
        if fields:  # Last, as an expression among them may read the rest.
            self.fields.update(fields)

    # --- Parts ---

    @property
    def topology(self) -> Topology:
        """Which points make up each cell."""
        return self._topology

    @property
    def fields(self) -> Fields:
        """The fields by name, or by `(name, space)` where one name is in several spaces."""
        return self._fields._of(self)

    @property
    def sets(self) -> Sets:
        """The sets by name."""
        return self._sets

    @property
    def geometry(self) -> Field:
        """The positions, relative to `origin`. It takes whatever the constructor does."""
        return self._geometry

    @geometry.setter
    def geometry(self, geometry: Any) -> None:
        geometry = geometry._computed(self) if isinstance(geometry, Field) else geometry
        self._geometry = _geometry_of(self._topology, geometry, self.dtype)
        self._kept.clear()

    @property
    def origin(self) -> tuple[float, float, float]:
        """The point in world coordinates from which positions count."""
        return self._origin

    @origin.setter
    def origin(self, origin: Any) -> None:
        self._origin = as_origin(origin)

    @property
    def ghosts(self) -> Ghosts | None:
        """Which cells and points are copies, or hidden."""
        return self._ghosts

    @ghosts.setter
    def ghosts(self, ghosts: Ghosts | None) -> None:
        self._check_marks(ghosts, Ghosts)
        self._ghosts = ghosts

    @property
    def global_ids(self) -> GlobalIds | None:
        """The ids of the cells and points in a whole, of which this is a piece."""
        return self._global_ids

    @global_ids.setter
    def global_ids(self, ids: GlobalIds | None) -> None:
        self._check_marks(ids, GlobalIds)
        self._global_ids = ids

    def _check_marks(self, marks: Marks | None, kind: type[Marks]) -> None:
        if marks is not None:
            if not isinstance(marks, kind):
                raise TypeError(f"expected {kind.__name__} or None, not {type(marks).__name__}")
            marks._check_fits(self._topology)

    # --- Description ---

    @property
    def num_points(self) -> int:
        """The number of points, including those that no cell uses."""
        return self._topology.num_points

    @property
    def num_cells(self) -> int:
        """The number of cells, of every dimension."""
        return self._topology.num_cells

    @property
    def dtype(self) -> ScalarType:
        """The type of one coordinate."""
        return dtype_of(self._geometry.values)

    @property
    def id_dtype(self) -> ScalarType:
        """The type of the ids of points and cells."""
        return self._topology.id_dtype

    @property
    def device(self) -> Device:
        """Where the arrays are, and so where algorithms run."""
        return self._topology.device

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least and greatest world x, then y, then z. With no points, VTK's 1 and -1."""
        if not self._geometry.values.size:
            return (1.0, -1.0) * 3
        box = empty(2, vec3(self.dtype), device=self.device)
        _find_box(self._geometry.values, box)
        return tuple((box.numpy() + np.array(self._origin)).T.ravel().tolist())

    def positions(self) -> HostArray:
        """A NumPy copy of the geometry, of shape `(n, 3)`."""
        return to_host(self._geometry.values)

    def world_positions(self) -> HostArray:
        """The positions plus `origin`, in float64."""
        positions: HostArray = self.positions() + np.array(self._origin)
        return positions

    def __repr__(self) -> str:
        lines = [f"{repr(self._topology)[1:-1]}, {self.dtype!r} on {self.device}"]
        lines += [f"  {name!r}: {repr(field)[1:-1]}" for name, field in self._fields._pairs()]
        lines += [f"  {name!r}: {repr(members)[1:-1]}" for name, members in self._sets.items()]
        return "<DataSet of " + "\n".join(lines) + ">"

    # --- Copies ---

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}}

    def to_device(self, device: str | Device) -> "DataSet":
        """This dataset if `device` can address it, and otherwise a copy there."""
        target = resolve_device(device)
        if share_memory(target, self.device):
            return self
        topology = self._topology._on_device(target)

        def move(field: Field) -> Field:
            result = field._like(field.space._like(topology), moved(field.values, target))
            result.gradient = field.gradient and move(field.gradient)
            return result

        result = self._successor(topology, move(self._geometry))
        result.fields._carry(self.fields._pairs(), move, is_copy=True)
        for name, each in self._sets.items():
            result.sets[name] = Set._of_sorted(topology, each.on, each.ids.to_device(target))
        result.ghosts = self._ghosts and self._ghosts._on_device(target)
        result.global_ids = self._global_ids and self._global_ids._on_device(target)
        return result

    def rebased(self, origin: Sequence[float] | HostArray) -> "DataSet":
        """The same mesh and fields, in the same place, with positions that count from `origin`."""
        new, old = as_origin(origin), self._geometry
        positions = shifted(old.values, np.subtract(self._origin, new), self.device)
        result = self._successor(self._topology, old._like(old.space, positions))
        result.fields._carry(self.fields._pairs(), lambda field: field, is_copy=True)
        result.sets.update(self._sets)
        result.ghosts, result.global_ids = copy.copy(self._ghosts), copy.copy(self._global_ids)
        result.origin = new
        return result

    def _successor(self, topology: Topology, geometry: Any) -> "DataSet":
        """A dataset with only what describes this one as a whole."""
        return DataSet(topology, geometry, origin=self._origin)._describe(self._description())

    def _description(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in _DESCRIPTION}

    def _describe(self, description: Mapping[str, Any]) -> Self:
        vars(self).update(description, field_data=dict(description["field_data"]))
        return self


def real_type(dtype: Any) -> ScalarType:
    type = f32 if dtype is None else as_scalar_type(dtype)
    if not type.is_float:
        raise TypeError(f"dtype must be f32 or f64, not {type!r}")
    return type


def coordinate_type(dtype: Any, device: Device, *host_data: Any) -> ScalarType:
    """`dtype` if there is one. Otherwise doubles in an array stay doubles, and the rest are f32."""
    if dtype is not None:
        return real_type(dtype)
    types = (
        dtype_of(x).numpy_dtype if isinstance(x, Operand) else getattr(x, "dtype", None)
        for x in host_data
    )
    if not any(isinstance(x, np.dtype) and x.kind == "f" and x.itemsize > 4 for x in types):
        return f32
    check_has_f64(device)
    return f64


def check_has_f64(device: Device) -> None:
    if not device._backend.supports_f64:
        advice = ", which this data is: pass dtype=tack.f32 to narrow it"
        raise device._backend.lacking(f64, advice)


def host_positions(positions: Any) -> HostArray:
    data = unmasked(positions)
    if data.shape == (0,):
        return data.reshape(0, 3)
    if data.ndim != 2 or data.shape[1] != 3 or data.dtype.kind not in "fiu":
        raise TypeError(f"positions are numbers of shape (n, 3), not {data.dtype} {data.shape}")
    return data


def _geometry_of(topology: Topology, geometry: Any, dtype: ScalarType) -> Field:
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


@kernel
def _find_box(positions: Any, box: Any) -> None:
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
