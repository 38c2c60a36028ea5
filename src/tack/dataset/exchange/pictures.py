"""Drawing with PyVista."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from ctypes import CDLL
from typing import Any, TypeAlias

import numpy as np

from tack.arrays.generated import CountingArray
from tack.arrays.operands import to_host
from tack.dataset.authoring.carry import Same, Take, derive
from tack.dataset.authoring.common_arguments import field_of
from tack.dataset.collection import Collection, at_path, leaves_of
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.exporting import Exporter, describe_whole, natural_kind
from tack.dataset.exchange.library import pyvista
from tack.dataset.field import Field
from tack.dataset.fields import FieldLacking
from tack.dataset.placement import stored
from tack.dataset.spaces import H1
from tack.dataset.topology import relinked
from tack.lang.creation import array

Named: TypeAlias = tuple[str, Field]
_DRAWN = "points", "corners", "cells"  # The first wins if a name has fields in several places.


def to_pyvista(data: Any) -> Any:
    return _wrapped(pyvista("to_pyvista()"), data)


def plot(data: Any, field: Any, **options: Any) -> Any:
    library = pyvista("plot()")
    if options.get("screenshot"):
        options.setdefault("off_screen", True)
    paths, leaves = [path for path, _ in leaves_of(data)], [leaf for _, leaf in leaves_of(data)]
    keys = [at_path(field, x) if isinstance(field, (dict, list)) else field for x in paths]
    chosen = [None if key is None else _chosen(x, key) for x, key in zip(leaves, keys, strict=True)]
    if found := [pair for pair in chosen if pair]:
        name, first = found[0]
        options["scalars"] = name
        options.setdefault("preference", "cell" if first.space.on == "cells" else "point")
        if first.strings is not None:
            chosen = _as_categories(chosen, options)
    elif field is not None:
        if len(leaves) == 1:
            field_of(leaves[0], field)  # It says best what is wrong.
        known = list(dict.fromkeys(name for leaf in leaves for name, _ in leaf.fields.pairs()))
        raise KeyError(f"no block has the field {field!r}: the fields are {known}")
    grids = [
        library.wrap(_grid_of(leaf, [pair] if pair else [] if found else None))
        for leaf, pair in zip(leaves, chosen, strict=True)
        if leaf.num_points or len(leaves) == 1
    ]
    if not can_draw():
        raise RuntimeError(
            "plot() needs a display, or else libEGL or libOSMesa to draw without one: "
            "on Debian, install libegl1 and libegl-mesa0"
        )
    for grid in grids if options.get("smooth_shading") else ():
        # PyVista 0.49 fails to shade a surface whose normals have any other name.
        if (normals := grid.point_data.active_normals) is not None:
            grid.point_data.set_array(np.array(normals), "Normals")
            grid.point_data.active_normals_name = "Normals"
    if len(grids) == 1:
        return grids[0].plot(**options)
    # The blocks are not nested, since PyVista 0.49 fails on a nested one without the field.
    return library.MultiBlock(grids).plot(**{"color_missing_with_nan": bool(found), **options})


def can_draw() -> bool:
    """VTK crashes where it has no OpenGL at all, as on many servers."""
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        return True
    for name in ("libEGL.so.1", "libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so"):
        with suppress(OSError):
            return bool(CDLL(name))
    return False


def _as_categories(chosen: list[Named | None], options: dict[str, Any]) -> list[Named | None]:
    """Text as numbers that mean the same in every block, with a colour and a label for each."""
    texts = sorted({text for pair in chosen if pair for text in pair[1].strings or ()})
    legend: dict[str, Any] = {
        "annotations": dict(enumerate(texts)),
        "scalar_bar_args": {"n_labels": 0},
    }
    legend |= {"n_colors": len(texts), "clim": (-0.5, len(texts) - 0.5)}
    options.update(legend | options)

    def numbered(name: str, field: Field) -> Named:
        numbers = np.searchsorted(texts, field.strings or ()).astype(np.float32)
        values = array(numbers[to_host(field.values)], device=field.space.topology.device)
        return name, Field(field.space, values)

    return [pair and numbered(*pair) for pair in chosen]


def _chosen(data: DataSet, key: Any) -> Named | None:
    if not isinstance(key, Field):
        found = data.fields.matching(key)
    elif key.is_portable:
        try:
            found = [("values", key.computed(data))]
        except FieldLacking:
            found = []
    elif key.space.topology is data.topology:
        found = [(next((name for name, x in data.fields.pairs() if x is key), "values"), key)]
    else:
        found = []
    drawn = [pair for on in _DRAWN for pair in found if pair[1].space.on == on]
    if found and not drawn:
        raise ValueError(
            f"the field {found[0][0]!r} is on the {found[0][1].space.on}, but a picture shows "
            "fields on points, cells or corners. extract_surface puts those of faces on its cells"
        )
    return drawn[0] if drawn else None


def _grid_of(data: DataSet, fields: list[Named] | None) -> Any:
    shown = [data.geometry, *(field for _, field in fields or ())]
    if any(field.space.on == "corners" for field in shown):
        data, fields = _separated(data, data.fields.pairs() if fields is None else fields), None
    return Exporter(data, copy=True, fields=fields).grid(natural_kind(data))


def _separated(data: DataSet, fields: list[Named]) -> DataSet:
    """With a point for each corner, which is the only way that VTK can show a jump at a face."""
    ids = stored(data.topology.connectivity, data.device)
    topology = relinked(data.topology, CountingArray(ids.size, dtype=data.id_dtype), ids.size)
    points = Take(ids)

    def moved(field: Field) -> Field:
        if field.space.on == "cells":
            return field.like(field.space.like(topology), field.values)
        values = points.apply(field.values) if field.space.on == "points" else field.values
        return field.like(H1(topology), values)

    positions = moved(data.geometry)
    result = derive(data, topology, points=points, cells=Same(), fields=[], positions=positions)
    for name, field in fields:
        if field.space.on in _DRAWN:
            carried = moved(field)
            result.fields[name, carried.space] = carried
    return result


def _wrapped(library: Any, data: Any) -> Any:
    """Pieces become a MultiBlock too, since PyVista can neither nest nor draw VTK's partitions."""
    if data is None or isinstance(data, DataSet):
        return None if data is None else library.wrap(_grid_of(data, None))
    blocks = library.MultiBlock()
    pairs = data.items() if isinstance(data, Mapping) else ((None, piece) for piece in data)
    for name, block in pairs:
        blocks.append(_wrapped(library, block), name)
    if isinstance(data, Collection):
        describe_whole(blocks, data, names_all=True)
    return blocks
