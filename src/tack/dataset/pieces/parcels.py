"""Cells of a piece, with their points and all that is on them, as arrays that can travel."""

from functools import cached_property

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import measure_segments, offsets_from
from tack.algorithms.moves import take
from tack.arrays.operands import Operand
from tack.communication.delivery import Message
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.authoring.ghosts import marks_of, with_bit
from tack.dataset.connectivity.incidence import list_corners
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.subset import renumber_points
from tack.dataset.links import GridConnectivity
from tack.dataset.pieces.global_ids import ids_of
from tack.dataset.pieces.model import CARRIED, Column, Model, column_of
from tack.dataset.placement import interleaved, stored
from tack.dataset.topology import grid_topology
from tack.lang.creation import arange, ones
from tack.lang.internal import Device, ScalarType, i32, i64, u8
from tack.lang.ndarray import Array

POSITIONS, CONNECTIVITY = Column("points", "position"), Column("corners", "point")
TYPES, SIZES = Column("cells", "type"), Column("cells", "size")
# By "points" and "cells". A place is the entity's id in the piece that it came from.
IDS, MARKS, PLACES = (
    {on: Column(on, role) for on in ("points", "cells")} for role in ("id", "mark", "place")
)


class Parcel:
    """`source` is the block of the piece."""

    def __init__(self, source: int, columns: dict[Column, Operand], device: Device) -> None:
        self.source, self.columns, self.device = source, columns, device

    @classmethod
    def of(cls, gid: int, piece: DataSet) -> "Parcel":
        topology, device = piece.topology, piece.device
        columns: dict[Column, Operand] = {
            POSITIONS: stored(positions_of(piece), device),
            CONNECTIVITY: topology.connectivity,
            TYPES: stored(topology.types, device),
            SIZES: new_array(piece.num_cells, i32, device),
        }
        measure_segments(topology.offsets, columns[SIZES])
        for on in ("points", "cells"):
            columns[IDS[on]], columns[MARKS[on]] = ids_of(piece, on), marks_of(piece, on)
            columns[PLACES[on]] = arange(topology.count(on), dtype=i64, device=device)
        for name, field in piece.fields.pairs():
            columns[column_of(name, field)] = field.values
        for name, members in piece.sets.items():
            columns[Column(members.on, "set", name)] = members.flags()
        return cls(gid, {x: values for x, values in columns.items() if x.on in CARRIED}, device)

    @classmethod
    def received(cls, source: int, message: Message, model: Model, device: Device) -> "Parcel":
        if CONNECTIVITY not in message and (grid := model.grids[source]):
            message = {
                **message,
                CONNECTIVITY: grid_topology(grid.dims, device=device).connectivity,
            }
        return cls(source, message, device)

    def message(self) -> Message:
        """A whole grid leaves out its connectivity, which its dimensions give."""
        return {
            column: interleaved(values, self.device)
            for column, values in self.columns.items()
            if not isinstance(values, GridConnectivity)
        }

    def count(self, on: str) -> int:
        return self.columns[CONNECTIVITY if on == "corners" else IDS[on]].size

    @cached_property
    def _offsets(self) -> Array:
        return offsets_from(self.columns[SIZES], i64)[0]

    def copy_of(self, cells: Array) -> "Parcel":
        """Some of the cells and their points, all marked as duplicates."""
        _, corners = corners_of(self._offsets, self.columns[SIZES], cells, i64)
        connectivity = take(self.columns[CONNECTIVITY], corners)
        points = renumber_points(self.count("points"), connectivity)
        kept = {"points": points, "cells": cells, "corners": corners}
        columns: dict[Column, Operand] = {CONNECTIVITY: connectivity}
        for column, values in self.columns.items():
            if column != CONNECTIVITY:
                taken = take(values, kept[column.on])
                is_mark = column.role == "mark"
                columns[column] = (
                    with_bit(taken, ones(taken.size, u8, device=self.device)) if is_mark else taken
                )
        return Parcel(self.source, columns, self.device)


def corners_of(
    offsets: Array, sizes: Operand, cells: Array, type: ScalarType
) -> tuple[Array, Array]:
    """The offsets that these cells have by themselves, and the places of their corners."""
    new_offsets, total = offsets_from(take(sizes, cells), type)
    corners = new_array(total, i64, cells.device)
    list_corners(take(offsets, cells), new_offsets, corners)
    return new_offsets, corners
