"""A mesh with its geometry, fields and sets."""

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from tack.arrays.operands import Operand, dtype_of, to_host
from tack.arrays.parameters import as_real
from tack.dataset.drawable import Drawable
from tack.dataset.field import Field
from tack.dataset.fields import Fields, Key
from tack.dataset.marks import Ghosts, GlobalIds, Marks
from tack.dataset.origins import as_origin, box_of, middle_if_far, shifted
from tack.dataset.placement import moved, share_memory
from tack.dataset.positions import (
    as_geometry,
    bounding_box,
    coordinate_type,
    host_positions,
    real_type,
)
from tack.dataset.sets import Set, Sets
from tack.dataset.topology import Topology
from tack.lang.internal import Device, HostArray, ScalarType, f32, resolve_device
from tack.surface import public

_DESCRIPTION = "_origin", "unit", "time", "time_unit", "field_data", "_file_notes"


@public(
    "bounds", "device", "dtype", "field_data", "fields", "geometry", "ghosts", "global_ids",
    "id_dtype", "num_cells", "num_points", "origin", "plot", "positions", "rebased", "sets", "time",
    "time_unit", "to_device", "to_pyvista", "topology", "unit", "world_positions",
)  # fmt: skip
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
        real = real_type(dtype)
        if isinstance(geometry, Field):
            geometry = geometry.computed(None)
        elif not isinstance(geometry, Operand):
            real = coordinate_type(dtype, topology.device, geometry)
            geometry = host_positions(geometry)
            if origin is None and real is f32:
                origin = middle_if_far(*box_of(geometry))
                geometry = geometry if origin is None else geometry - origin
        self._geometry = as_geometry(topology, geometry, real)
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
        geometry = geometry.computed(self) if isinstance(geometry, Field) else geometry
        self._geometry = as_geometry(self._topology, geometry, self.dtype)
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
        box = bounding_box(self._geometry.values, self.device)
        return tuple((box + np.array(self._origin)).T.ravel().tolist())

    def positions(self) -> HostArray:
        """A NumPy copy of the geometry, of shape `(n, 3)`."""
        return to_host(self._geometry.values)

    def world_positions(self) -> HostArray:
        """The positions plus `origin`, in float64."""
        positions: HostArray = self.positions() + np.array(self._origin)
        return positions

    def __repr__(self) -> str:
        lines = [f"{repr(self._topology)[1:-1]}, {self.dtype!r} on {self.device}"]
        lines += [f"  {name!r}: {repr(field)[1:-1]}" for name, field in self._fields.pairs()]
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
            result = field.like(field.space.like(topology), moved(field.values, target))
            result.gradient = field.gradient and move(field.gradient)
            return result

        result = self.successor(topology, move(self._geometry))
        result.fields.carry(self.fields.pairs(), move, is_copy=True)
        for name, each in self._sets.items():
            result.sets[name] = Set._of_sorted(topology, each.on, each.ids.to_device(target))
        result.ghosts = self._ghosts and self._ghosts._on_device(target)
        result.global_ids = self._global_ids and self._global_ids._on_device(target)
        return result

    def rebased(self, origin: Sequence[float] | HostArray) -> "DataSet":
        """The same mesh and fields, in the same place, with positions that count from `origin`."""
        new, old = as_origin(origin), self._geometry
        positions = shifted(old.values, np.subtract(self._origin, new), self.device)
        result = self.successor(self._topology, old.like(old.space, positions))
        result.fields.carry(self.fields.pairs(), lambda field: field, is_copy=True)
        result.sets.update(self._sets)
        result.ghosts, result.global_ids = copy.copy(self._ghosts), copy.copy(self._global_ids)
        result.origin = new
        return result

    def successor(self, topology: Topology, geometry: Any) -> "DataSet":
        """A dataset with only what describes this one as a whole."""
        return DataSet(topology, geometry, origin=self._origin)._describe(self._description())

    def _description(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in _DESCRIPTION}

    def _describe(self, description: Mapping[str, Any]) -> Self:
        vars(self).update(description, field_data=dict(description["field_data"]))
        return self
