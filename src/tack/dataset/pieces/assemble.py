"""Making one dataset of parcels, with each point and cell once."""

import itertools
from collections.abc import Sequence

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import put, take
from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand
from tack.communication.sorting import stable_order
from tack.dataset.authoring.ghosts import DUPLICATE, ghosts_with, negated
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.marks import GlobalIds
from tack.dataset.pieces.model import Column, Model
from tack.dataset.pieces.parcels import (
    CONNECTIVITY,
    IDS,
    MARKS,
    POSITIONS,
    SIZES,
    TYPES,
    Parcel,
    corners_of,
)
from tack.dataset.pieces.regrid import fit
from tack.dataset.placement import stored
from tack.dataset.sets import Set
from tack.dataset.shapes import Vertex
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    Topology,
    mixed_topology,
    uniform_topology,
)
from tack.lang.creation import concat
from tack.lang.elements import DType, vec3
from tack.lang.internal import Device, i32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Int, Out


def assemble(
    parcels: Sequence[Parcel], model: Model, device: Device, *, extends_first: bool = False
) -> DataSet:
    """Grids that fill a box give a grid. Otherwise entities are in the order of their global ids,
    or with `extends_first` those of the first parcel come first, all of them and in their order.
    """
    parcels = [parcel for parcel in parcels if parcel.count("points")]

    def joined(column: Column, element: DType) -> Array:
        parts = [stored(parcel.columns[column], device) for parcel in parcels]
        return concat([new_array(0, element, device), *parts])

    ids = {on: joined(column, i64) for on, column in IDS.items()}
    marks = {on: joined(column, u8) for on, column in MARKS.items()}
    kept, survivors, copies = {}, {}, {}
    for on in ids:
        fixed = parcels[0].count(on) if extends_first and parcels else 0
        order = stable_order(ids[on]).astype(i64)
        survivors[on], copies[on] = (new_array(order.size, x, device) for x in (i64, u8))
        _choose(ids[on], order, marks[on], DUPLICATE, fixed, survivors[on], copies[on])
        if extends_first:
            kept[on] = flagged(negated(copies[on]), i64)
        else:
            kept[on] = take(order, flagged(negated(take(copies[on], order)), i64))

    repeated, positions = flagged(copies["points"], i64), joined(POSITIONS, vec3(model.dtype))
    box = fit(parcels, model, repeated, take(survivors["points"], repeated), kept)
    if box is not None:
        kept = {"points": box.points, "cells": box.cells}
    if box is None or any(column.on == "corners" for column in model.columns):
        sizes = joined(SIZES, i32)
        starts, _ = offsets_from(sizes, i64)
        offsets, kept["corners"] = corners_of(starts, sizes, kept["cells"], model.id_dtype)
    if box is None:
        links = _connectivity(parcels, kept, survivors["points"], model)
        types = take(joined(TYPES, u8), kept["cells"])
        topology = _topology(model, types, offsets, links, kept["points"].size)
        result = DataSet(topology, take(positions, kept["points"]))
    else:
        result = DataSet(box.topology, box.positions(positions, model))

    for column, element in model.columns.items():
        values = take(joined(column, element), kept[column.on])
        if column.role == "set":
            result.sets[column.name] = Set.from_flags(result, column.on, values)
        else:
            kind, arguments = column.space
            space = kind(result, *arguments)
            result.fields[column.name, space] = Field.labelled(space, values, model.labels[column])
    result.ghosts = ghosts_with(**{on: take(marks[on], kept[on]) for on in ids}, layer=True)
    result.global_ids = GlobalIds(**{on: take(ids[on], kept[on]) for on in ids})
    result.global_ids._names = model.id_names
    return model.describe(result)


def _connectivity(
    parcels: Sequence[Parcel], kept: dict[str, Array], survivors: Array, model: Model
) -> Array:
    device, total = survivors.device, sum(parcel.count("corners") for parcel in parcels)
    type = id_type_for(total, survivors.size, at_least=model.id_dtype)
    new_ids, links = new_array(survivors.size, type, device), new_array(total, type, device)
    put(CountingArray(kept["points"].size, dtype=type), kept["points"], new_ids)
    starts = (
        itertools.accumulate([x.count(on) for x in parcels], initial=0)
        for on in ("points", "corners")
    )
    for parcel, first_point, first_corner in zip(parcels, *starts, strict=False):
        own = parcel.columns[CONNECTIVITY]
        _relink(own, first_point, first_corner, survivors, new_ids, links)
    return take(links, kept["corners"])


def _topology(model: Model, types: Array, offsets: Operand, links: Array, count: int) -> Topology:
    if model.kind in (PolygonalTopology, PolylineTopology):
        chains: Topology = model.kind(offsets, links, count)
        return chains
    mixed = mixed_topology(types, offsets, links, count)
    if len(mixed.shapes) > 1 or not mixed.reference_cells:
        return mixed
    return uniform_topology(mixed.shapes[0] if mixed.shapes else Vertex, links, count)


@kernel
def _choose(
    ids: In, order: In, marks: In, duplicate: Int, fixed: Int, survivors: Out, copies: Out
) -> None:
    """Of those with one id, the first that is no duplicate survives, or else the very first."""
    for start in range(order.size):
        best = order[start]
        if start == 0 or ids[order[start - 1]] != ids[best]:
            end = i64(start) + 1
            while end < order.size and ids[order[end]] == ids[best]:
                if marks[best] & duplicate and not marks[order[end]] & duplicate:
                    best = order[end]
                end += 1
            for place in range(start, end):
                entity = order[place]
                survivors[entity] = entity if entity < fixed else best
                copies[entity] = entity >= fixed and entity != best


@kernel
def _relink(
    own: In, first_point: Id, first_corner: Id, survivors: In, new_ids: In, links: Out
) -> None:
    for k in range(own.size):
        links[i64(first_corner) + k] = new_ids[survivors[i64(first_point) + own[k]]]
