"""Giving each piece copies of the cells around it."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.arrays.parameters import as_count
from tack.communication.delivery import Message
from tack.communication.world import World
from tack.dataset.authoring.ghosts import cells_at, negated, with_bit
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Key
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.assemble import assemble
from tack.dataset.pieces.directory import Entries, Matches
from tack.dataset.pieces.global_ids import (
    agreed_tolerance,
    flags_in,
    identify,
    mark_shared_points,
    point_directory,
)
from tack.dataset.pieces.group import Group, keys_for
from tack.dataset.pieces.model import Model
from tack.dataset.pieces.parcels import IDS, Parcel
from tack.dataset.pieces.remove_ghosts import without_duplicates
from tack.lang.creation import concat
from tack.lang.internal import i64
from tack.lang.ndarray import Array


def ghost_cells(
    pds: Any, layers: int = 1, world: World | None = None, fields: Any = None, tolerance: float = 0
) -> PartitionedDataSet:
    """New pieces, each with `layers` of the other pieces' cells in place of any that it had.

    A layer is the cells that share a point with those so far. Points are matched by their global
    ids, or if a piece has none, by being at most `tolerance` apart. A grid stays a grid if it is
    still a box. Otherwise its own points and cells come first, in their order.
    """
    group = Group(pds, world)
    layers = group.agreed("layers", lambda: as_count(layers, "layers"))
    model, _ = own_parts(group, group.agreed_fields(fields), agreed_tolerance(group, tolerance))
    directory = point_directory(group)
    asked = directory.match()
    mark_shared_points(group, asked)

    exchange = _Exchange(group, model)
    for layer in range(layers):
        if layer:
            asked = directory.match(exchange.frontiers)
        exchange.add_layer(asked)

    def extended(gid: int, piece: DataSet) -> DataSet:
        result = assemble(exchange.parcels[gid], model, piece.device, extends_first=True)
        assert result.ghosts is not None
        result.ghosts._has_layer = layers > 0 or group.blocks.count == 1
        return result

    group.replace(extended)
    return group.result()


def own_parts(group: Group, keys: list[Key] | None, tolerance: float) -> tuple[Model, set[str]]:
    """Leaves each piece its own cells, these fields, and global ids. `identify` gives the set."""
    group.replace(lambda _, piece: without_duplicates(piece, keys_for(piece, keys)))
    given = identify(group, tolerance)
    return Model(group), given


class _Exchange:
    """Each piece's `parcels`, its own first, and in `frontiers` the points of its latest layer."""

    def __init__(self, group: Group, model: Model) -> None:
        self._group, self._model = group, model
        self._sent: dict[tuple[int, int], Array] = {}
        self.parcels = group.each(lambda gid, piece: [Parcel.of(gid, piece)])
        self.frontiers: dict[int, Entries] = {}

    def add_layer(self, asked: Matches) -> None:
        def unpack(gid: int, piece: DataSet) -> Entries:
            new = [Parcel.received(*x, self._model, piece.device) for x in arrived[gid].items()]
            self.parcels[gid] += new
            ids = [message[IDS["points"]] for message in arrived[gid].values()]
            return Entries(concat([new_array(0, i64, piece.device), *ids]))

        arrived = self._group.deliver(lambda gid: self._copies(gid, asked))
        self.frontiers = self._group.each(unpack)

    def _copies(self, gid: int, asked: Matches) -> dict[int, Message]:
        piece, messages = self._group.pieces[gid], {}
        for other, points in asked.sends[gid].items():
            if other != gid:
                new = near = cells_at(piece, flags_in(piece, "points", points))
                if (earlier := self._sent.get((gid, other))) is not None:
                    new, near = negated(with_bit(negated(near), earlier)), with_bit(near, earlier)
                self._sent[gid, other] = near
                if (cells := flagged(new, i64)).size:
                    messages[other] = self.parcels[gid][0].copy_of(cells).message()
        return messages
