"""One dataset with the points, cells and fields of several, in turn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, dtype_of, element_of
from tack.arrays.parameters import as_scalar_type
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.joining.labels import among_strings, common_labels
from tack.dataset.joining.layout import Layout, concatenated, copy_into
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.origins import shifted
from tack.dataset.placement import stored
from tack.dataset.sets import Set
from tack.dataset.spaces import Space
from tack.lang.creation import full, zeros
from tack.lang.elements import element_type, parts_of
from tack.lang.internal import Device, f32, f64, i64, resolve_device, u8
from tack.lang.ndarray import Array

JOINED = ("points", "cells", "corners")  # Faces and edges would be numbered anew.


def appended(
    parts: Sequence[DataSet], fields: Sequence[Iterable[tuple[str, Field]]] | None = None
) -> tuple[DataSet, Layout]:
    """The parts are on one device. `fields` has those to take from each, by default all."""
    device = parts[0].device if parts else resolve_device(None)
    layout = Layout([part.topology for part in parts], device)
    columns: dict[tuple[Any, ...], dict[int, Field]] = {}
    for k, pairs in enumerate(fields or [part.fields.pairs() for part in parts]):
        for name, field in pairs:
            if (on := field.space.on) in JOINED:
                columns.setdefault((name, on), {})[k] = field
    positions = _positions(parts, layout, device)
    topology = layout.topology(positions)
    result = parts[0].successor(topology, positions) if parts else DataSet(topology, positions)
    for (name, _), column in columns.items():
        space = next(iter(column.values())).space.like(topology)
        result.fields[name, space] = _joined_field(name, column, space, layout)
    _join_sets(parts, layout, result)
    _join_marks(parts, layout, result)
    return result, layout


def _positions(parts: Sequence[DataSet], layout: Layout, device: Device) -> Array:
    """They count from the first part's origin, and are in f64 if another part's differs."""
    if any(part.geometry.space.on != "points" for part in parts):
        raise NotImplementedError("a dataset whose geometry is in L2 cannot be joined to others")
    arrays = [part.geometry.values for part in parts]
    real = f64 if any(part.dtype is f64 for part in parts) else f32
    for k, part in enumerate(parts):
        if part.origin != parts[0].origin:
            real = f64 if device._backend.supports_f64 else real
            shift = np.subtract(part.origin, parts[0].origin)
            arrays[k] = shifted(stored(arrays[k], device).astype(real), shift, device)
    return layout.positions(arrays, real)


def _joined_field(name: str, column: Mapping[int, Field], space: Space, layout: Layout) -> Field:
    device, starts = space.topology.device, layout.starts[space.on].tolist()
    arrays = {k: field.values for k, field in column.items()}
    has_gaps = sum(values.size for values in arrays.values()) < space.size
    elements = set(map(element_of, arrays.values()))
    scalars, shapes = zip(*map(parts_of, elements), strict=True)
    if len(set(shapes)) > 1:
        raise ValueError(
            f"the blocks' fields {name!r} differ in their number of components: "
            "rename one, or leave them out with fields="
        )
    labels = common_labels(name, [field.labels() for field in column.values()])
    types, gap = [scalar.numpy_dtype for scalar in scalars], 0.0
    if "strings" in labels:
        if has_gaps:  # They are zeros, and so get the first string.
            labels["strings"] = tuple(dict.fromkeys(["", *labels["strings"]]))
        strings = labels["strings"]
        if any(field.strings != strings for field in column.values()):
            arrays = {k: among_strings(field, strings) for k, field in column.items()}
            types = [np.dtype(np.int32)]
    elif has_gaps:  # Only a float has a value that says "none".
        types, gap = [*types, np.dtype(np.float32)], np.nan
    if np.result_type(*types).kind == "f":
        _check_exact_as_floats(name, arrays.values())
    element = element_type(as_scalar_type(np.result_type(*types)), shapes[0])
    if has_gaps:
        labels.pop("_formula", None)  # Some parts may lack its inputs.
        values = full(space.size, gap, element, device=device)
    else:
        values = new_array(space.size, element, device)
    copy_into(values, ((each, starts[k]) for k, each in arrays.items()))
    if space.on == "corners":
        layout.turn_corners(values)
    return Field.labelled(space, values, labels)


def _check_exact_as_floats(name: str, arrays: Iterable[Operand]) -> None:
    for values in arrays:
        is_wide = dtype_of(values).is_integer and dtype_of(values).bits == 64
        if is_wide and values.size and max(-values.min(), values.max()) > 2**53:
            raise ValueError(
                f"the field {name!r} would have to be of floats, as some blocks lack it or have "
                "another type, but its integers are too large for that: leave it out with fields="
            )


def _join_sets(parts: Sequence[DataSet], layout: Layout, result: DataSet) -> None:
    for name, on in {name: x.on for part in parts for name, x in part.sets.items()}.items():
        if on in JOINED:
            flags = [
                (members.flags(), start)
                for part, start in zip(parts, layout.starts[on].tolist(), strict=False)
                if (members := part.sets.get(name)) is not None and members.on == on
            ]
            none = zeros(layout.count(on), u8, device=result.device)
            result.sets[name] = Set.from_flags(result, on, copy_into(none, flags))


def _join_marks(parts: Sequence[DataSet], layout: Layout, result: DataSet) -> None:
    """A part without ghost marks has zeros. Global ids stay only if every part has them."""
    marks, ids = {}, {}
    for on in ("cells", "points"):
        starts = layout.starts[on].tolist()
        given: list[Any] = [
            (getattr(part.ghosts, on, None), k) for part, k in zip(parts, starts, strict=False)
        ]
        if given := [pair for pair in given if pair[0] is not None]:
            marks[on] = copy_into(zeros(starts[-1], u8, device=result.device), given)
        numbers: list[Any] = [getattr(part.global_ids, on, None) for part in parts]
        if parts and all(each is not None for each in numbers):
            ids[on] = concatenated(numbers, i64, result.device)
    if ghosts := [part.ghosts for part in parts if part.ghosts is not None]:
        result.ghosts, layers = Ghosts(**marks), {each._has_layer for each in ghosts}
        result.ghosts._has_layer = False if False in layers else all(layers) or None
        result.ghosts._lost = frozenset().union(*(each._lost for each in ghosts))
    if ids:
        result.global_ids = (parts[0].global_ids or GlobalIds()).like(**ids)
