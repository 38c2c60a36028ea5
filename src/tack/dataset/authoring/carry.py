"""Making a filter's output: a new topology, with what follows its points and cells there."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

from tack.algorithms.allocation import new_array
from tack.algorithms.moves import take
from tack.arrays.operands import Operand, element_of
from tack.arrays.views import ExtractComponent, View
from tack.dataset.authoring.blending import between
from tack.dataset.authoring.common_arguments import positions_of, selected_fields
from tack.dataset.authoring.ghosts import (
    DUPLICATE,
    OF_ITS_CELL,
    bits_of,
    has_layer,
    marks_of,
    settle_inner_points,
)
from tack.dataset.connectivity.incidence import list_corners
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.placement import stored
from tack.dataset.sets import Set
from tack.dataset.topology import Topology
from tack.lang.creation import full
from tack.lang.internal import u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, In, Out

Deferred: TypeAlias = Operand | Callable[[], Operand]


class Mapping(ABC):
    """Where the points, or the cells, of an output come from."""

    blends = False  # Values are mixed, which those of sets and global ids cannot be.
    is_whole = False  # Each is one entity of the input, and a cell has the same corners.

    @abstractmethod
    def apply(self, values: Operand) -> Operand:
        """From a value for each entity of the input to one for each of the output."""

    def pick(self, values: Operand) -> Operand | None:
        """As `apply`, for values that only name things. None if they could only be mixed."""
        return None if self.blends else self.apply(values)

    def ghost_marks(self, marks: Array) -> Operand:
        """A new point has those of a point of every cell that makes it, or `OF_ITS_CELL`."""
        return self.apply(marks)


class Same(Mapping):
    """They are the input's, whose arrays the output shares."""

    is_whole = True

    def apply(self, values: Operand) -> Operand:
        return values


class Pieces(Mapping):
    """Cell k is a part of the input's cell `ids[k]`."""

    def __init__(self, ids: Deferred) -> None:
        self._ids = ids

    @cached_property
    def ids(self) -> Operand:
        return _computed(self._ids)

    def apply(self, values: Operand) -> Operand:
        return take(values, self.ids)


class Take(Pieces):
    """Entity k is the input's entity `ids[k]`."""

    is_whole = True


class Blend(Mapping):
    """Values are mixed by the functions of `blending`, which can also pick one of them."""

    blends = True

    @abstractmethod
    def _mix(self, values: Operand, picks: bool) -> Operand: ...

    def apply(self, values: Operand) -> Operand:
        return self._mix(values, False)

    def pick(self, values: Operand) -> Operand:
        return self._mix(values, True)


class Interpolate(Blend):
    """Point k lies `weights[k]` of the way between the two points `ends[k]`.

    All pieces must list an edge's ends in one order. Unless `are_shared`, a point has one cell.
    """

    def __init__(self, ends: Deferred, weights: Deferred, *, are_shared: bool = True) -> None:
        self._ends, self._weights, self._are_shared = ends, weights, are_shared

    @cached_property
    def _arrays(self) -> tuple[Operand, Operand]:
        return _computed(self._ends), _computed(self._weights)

    def _mix(self, values: Operand, picks: bool) -> Operand:
        ends, weights = self._arrays
        result = new_array(weights.size, element_of(values), weights.device)
        _interpolate(values, ends, weights, picks, result)
        return result

    def ghost_marks(self, marks: Array) -> Operand:
        ends, _ = self._arrays
        if self._are_shared:
            return take(marks, ExtractComponent(ends, 0))
        return full(ends.size, OF_ITS_CELL, u8, device=marks.device)


def _computed(values: Deferred) -> Operand:
    return values if isinstance(values, Operand) else values()


def needs(data: DataSet, fields: Any, on: str) -> bool:
    """Whether anything but the geometry would follow the "points" or the "cells"."""
    places = {field.space.on for _, field in selected_fields(data, fields)}
    places.update(members.on for members in data.sets.values())
    places.update({data.geometry.space.on} - {"points"})
    is_marked = any(
        getattr(marks, on, None) is not None for marks in (data.ghosts, data.global_ids)
    )
    return is_marked or on in places or (on == "cells" and "corners" in places)


def derive(
    data: DataSet,
    topology: Topology,
    *,
    points: Mapping | None,
    cells: Mapping | None,
    fields: Any = None,
    positions: Operand | Field | None = None,
    corners: Mapping | None = None,
    keeps_owners: bool = False,
) -> DataSet:
    """The output on `topology`, with whatever the two mappings can take there.

    The geometry follows too, unless `positions` replaces it. Corners follow whole cells in their
    order, unless `corners` gives another. With `keeps_owners`, the output has each point that it
    should own, whatever the cells of other pieces are.
    """
    carrier = _Carrier(data, topology, points, cells, corners)
    chosen = selected_fields(data, fields)
    if positions is None:
        positions = carrier.field(data.geometry) or positions_of(data)
    result = data.successor(topology, positions)
    result.fields.carry(chosen, carrier.field)
    for name, members in data.sets.items():
        if (followed := carrier.members(members)) is not None:
            result.sets[name] = followed
    result.global_ids = carrier.ids(data.global_ids)
    if data.ghosts is not None:
        _carry_ghosts(data, data.ghosts, result, points, cells, keeps_owners=keeps_owners)
    return result


def shallow_copy(data: DataSet, fields: Any = None) -> DataSet:
    return derive(data, data.topology, points=Same(), cells=Same(), fields=fields)


def _carry_ghosts(
    data: DataSet,
    given: Ghosts,
    result: DataSet,
    points: Mapping | None,
    cells: Mapping | None,
    *,
    keeps_owners: bool,
) -> None:
    result.ghosts = ghosts = Ghosts()
    is_same = isinstance(points, Same) and isinstance(cells, Same)
    ghosts._has_layer, ghosts._lost = given._has_layer if is_same else has_layer(data), given._lost
    if given.cells is not None and cells is not None:
        ghosts.cells = cells.ghost_marks(marks_of(data, "cells"))
    elif given.points is None and bits_of(data, "cells", DUPLICATE) is not None:
        ghosts._lost |= {"cells"}  # New cells could get their owners only from their points.
    if given.points is None or points is None:
        return
    follows_cells = not (isinstance(points, Same) or cells is None or isinstance(cells, Same))
    if follows_cells and not keeps_owners and not ghosts._has_layer:
        # The owner of a point may lack the cell for whose sake the whole would keep or make it.
        ghosts._lost |= {"points", "cut"} if points.blends else {"points"}
        return
    ghosts.points = points.ghost_marks(marks_of(data, "points"))
    if points.blends:
        settle_inner_points(result)


class _Carrier:
    """Each method gives None for what cannot follow."""

    def __init__(
        self,
        data: DataSet,
        topology: Topology,
        points: Mapping | None,
        cells: Mapping | None,
        corners: Mapping | None,
    ) -> None:
        self._target = topology
        self._mappings = {"points": points, "cells": cells, "corners": corners}
        if topology is data.topology:
            self._mappings.update(corners=Same(), faces=Same(), edges=Same())
        elif corners is None and cells is not None and cells.is_whole:
            # A closure over `self` would be a cycle, which would keep both meshes alive.
            self._mappings["corners"] = Take(lambda: _corners_of(data.topology, topology, cells))

    def field(self, field: Field) -> Field | None:
        if (mapping := self._mappings.get(field.space.on)) is None:
            return None
        values = (mapping.pick if field.is_discrete else mapping.apply)(field.values)
        return None if values is None else field.like(field.space.like(self._target), values)

    def members(self, members: Set) -> Set | None:
        mapping = self._mappings.get(members.on)
        if mapping is None or mapping.blends:
            return None
        if isinstance(mapping, Same):
            return Set._of_sorted(self._target, members.on, members.ids)
        return Set.from_flags(self._target, members.on, mapping.apply(members.flags()))

    def ids(self, ids: GlobalIds | None) -> GlobalIds | None:
        carried = {}
        for on in ("cells", "points"):
            values, mapping = getattr(ids, on, None), self._mappings[on]
            if values is not None and mapping is not None and mapping.is_whole:
                carried[on] = mapping.apply(values)
        return ids.like(**carried) if ids and carried else None


def _corners_of(source: Topology, target: Topology, cells: Mapping) -> Array:
    """For each corner of the output's cells, its place among those of the input's."""
    offsets = stored(source.offsets, source.device)
    starts = cells.apply(View(offsets, 0, source.num_cells))
    corners = new_array(target.connectivity.size, offsets.dtype, target.device)
    list_corners(starts, target.offsets, corners)
    return corners


@kernel
def _interpolate(values: In, ends: In, weights: In, picks: Flag, out: Out) -> None:
    for k in range(out.size):
        first, second = ends[k]
        out[k] = between(values[first], values[second], weights[k], picks)
