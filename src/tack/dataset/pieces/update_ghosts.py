"""Copying the owners' values over those of the duplicates."""

from typing import Any

from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.arrays.base import Raveled
from tack.communication.exchange_plan import Plan
from tack.communication.failures import check_ranks_agree
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.authoring.ghosts import DUPLICATE, negated, without_bits
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Key
from tack.dataset.partitioned import PartitionedDataSet, check_piece
from tack.dataset.pieces.directory import Directory, Entries
from tack.dataset.pieces.global_ids import ids_of
from tack.dataset.pieces.group import Group, portable_key
from tack.lang.internal import i64
from tack.lang.ndarray import Array

_PLACES = ("points", "cells")


def update_ghosts(pds: PartitionedDataSet, *fields: Any) -> None:
    """Overwrite the values at duplicate points and cells with their owners', in place.

    The pieces are those of `ghost_cells`, or of `split` with ghost layers. Without names, all
    fields on points and cells are updated. The first call works out the exchange for later ones.
    """
    if not isinstance(pds, PartitionedDataSet):
        raise TypeError(
            f"update_ghosts needs the PartitionedDataSet from ghost_cells, not {type(pds).__name__}"
        )
    arrays: list[dict[str, dict[str, Array]]] = []
    marks: list[Any] = []

    def check() -> tuple[bool, set[Any], list[Key]]:
        arrays.extend(_arrays_of(check_piece(piece), fields) for piece in pds)
        marks.extend((piece.topology, piece.ghosts, piece.global_ids) for piece in pds)
        kinds = {frozenset(_types(x).items()) for k, x in enumerate(arrays) if pds[k].num_points}
        return pds._kept.get("marks") == marks, kinds, list(map(portable_key, fields))

    # A solver calls this at every step, so the usual case is one small gather.
    are_planned, kinds, keys = zip(*pds.world._gather(check), strict=True)
    check_ranks_agree("fields", keys)
    if not all(are_planned) or len(set[Any]().union(*kinds)) > 1:
        group = Group(pds)
        types = dict(zip(group.pieces, map(_types, arrays), strict=True))
        group.check_alike(group.gather(lambda gid, x: types[gid] if x.num_points else None))
        group.each(lambda _, piece: _check_marked(piece))
        pds._kept = {on: _plan(group, on) for on in _PLACES}
        pds._kept.update(marks=marks, blocks=group.blocks.local)
    for on in _PLACES:
        if any(each[on] for each in arrays):  # Or else no piece of this rank is in the plan.
            pds._kept[on].run({g: x[on] for g, x in zip(pds._kept["blocks"], arrays, strict=True)})


def _types(arrays: dict[str, dict[str, Array]]) -> dict[str, Any]:
    return {name: array.dtype for on in _PLACES for name, array in arrays[on].items()}


def _arrays_of(piece: DataSet, fields: tuple[Any, ...]) -> dict[str, dict[str, Array]]:
    arrays: dict[str, dict[str, Array]] = {on: {} for on in _PLACES}
    for name, field in selected_fields(piece, fields or None) if piece.num_points else ():
        on, values = field.space.on, field.values
        values = values.view if isinstance(values, Raveled) else values
        if on in arrays and isinstance(values, Array):
            values._check_writable()
            arrays[on][f"the {type(field.space).__name__} field {name!r} on the {on}"] = values
        elif fields and on in arrays:
            raise TypeError(f"the field {name!r} is an implicit array, which cannot be overwritten")
        elif fields:
            raise NotImplementedError(
                f"update_ghosts takes fields on the points or cells, but {name!r} is on the {on}"
            )
    return arrays


def _check_marked(piece: DataSet) -> None:
    parts = [getattr(x, on, None) for x in (piece.ghosts, piece.global_ids) for on in _PLACES]
    if piece.num_points and any(part is None for part in parts):
        raise ValueError(
            "update_ghosts needs ghost marks and global ids for the points and the cells: "
            "give it the result of ghost_cells"
        )


def _plan(group: Group, on: str) -> Plan:
    def entries(piece: DataSet, flags: Array) -> Entries:
        places = flagged(flags, i64)
        return Entries(take(ids_of(piece, on), places), places)

    owned = group.each(lambda _, piece: without_bits(piece, on, DUPLICATE))
    directory = Directory(group, group.each(lambda gid, piece: entries(piece, owned[gid])))
    copies = group.each(lambda gid, piece: entries(piece, negated(owned[gid])))
    return Plan(group.blocks, *directory.match(copies))
