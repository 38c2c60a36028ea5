"""How pickles hold datasets and their parts. A change here needs a new `pickles.FORMAT`.

Pickles of format 1 name the modules of the model, its classes and their attributes instead. So
those must stay, and an attribute that is added needs a default on its class.
"""

import copyreg
from collections.abc import Callable
from typing import Any

from tack.arrays.operands import materialize
from tack.arrays.stored import with_attributes
from tack.dataset.collection import Collection
from tack.dataset.connectivity.cell_lists import Connectivity, shapes_numbered
from tack.dataset.dataset import DataSet
from tack.dataset.expressions.terms import as_rows, from_rows
from tack.dataset.expressions.trees import Expr, Formula
from tack.dataset.field import Field
from tack.dataset.links import GridConnectivity
from tack.dataset.marks import Ghosts, GlobalIds, Marks
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.sets import Set
from tack.dataset.spaces import H1, L2, Constant, Space, Values
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    StructuredTopology,
    Topology,
    UnstructuredTopology,
    grid_topology,
)
from tack.dataset.windows import _Window
from tack.pickles import pickled

_CELL_LISTS = UnstructuredTopology, PolygonalTopology, PolylineTopology
_SPACES, _MARKS = (H1, Constant, L2, Values), (Ghosts, GlobalIds)
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (*_CELL_LISTS, *_SPACES, *_MARKS)}


def _reduce_grid(grid: StructuredTopology) -> Any:
    return pickled("dataset.grid", grid._dims, grid._start, grid.device, grid.id_dtype)


def _reduce_cells(cells: Topology) -> Any:
    """Cells of one shape have no types or offsets to store."""
    names = "types", "offsets", "connectivity"
    arrays = {name: values for name, values in vars(cells).items() if name in names}
    sizes = cells.num_points, cells.num_cells, cells.id_dtype, cells.device
    shapes = [int(shape.ID) for shape in cells.shapes]
    return pickled("dataset.cells", type(cells).__name__, sizes, shapes, arrays)


def _cells(name: str, sizes: tuple[Any, ...], shapes: list[int], arrays: dict[str, Any]) -> Any:
    cells = with_attributes(_CLASSES[name], {**arrays, "shapes": shapes_numbered(shapes)})
    Connectivity.__init__(cells, *sizes)
    return cells


def _reduce_space(space: Space) -> Any:
    return pickled("dataset.space", type(space).__name__, space.topology, *space._arguments)


def _reduce_marks(marks: Marks) -> Any:
    return pickled("dataset.marks", type(marks).__name__, vars(marks))


def _reduce_field(field: Field) -> Any:
    return pickled("dataset.field", field.space, field.values, field.labels(), field.gradient)


def _field(space: Space, values: Any, labels: dict[str, Any], gradient: Field | None) -> Field:
    field = Field.labelled(space, values, labels)
    field.gradient = gradient
    return field


def _reduce_formula(field: Formula) -> Any:
    parts = as_rows(field._term), field._data, field._own_space, Field.labels(field)
    return pickled("dataset.formula", *parts)


def _formula(rows: Any, data: Any, space: Space | None, labels: dict[str, Any]) -> Formula:
    field = Formula(from_rows(rows), data, space)
    vars(field).update(labels)
    return field


def _reduce_dataset(data: DataSet) -> Any:
    parts = data._fields.pairs(), dict(data.sets), data.ghosts, data.global_ids
    return pickled("dataset.dataset", data.geometry, *parts, data._description())


def _dataset(
    geometry: Field, fields: Any, sets: Any, ghosts: Any, ids: Any, description: dict[str, Any]
) -> DataSet:
    named: dict[Any, Field] = {(name, field.space): field for name, field in fields}
    data = DataSet(geometry.space.topology, geometry, named, sets, ghosts=ghosts, global_ids=ids)
    return data._describe(description)


def _reduce_pieces(pieces: PartitionedDataSet) -> Any:
    """A world of one process has nothing to store. Any other is as picklable as its MPI is."""
    world = None if pieces.world._comm is None else pieces.world
    return pickled("dataset.pieces", pieces.partitions, world)


def _reduce_collection(blocks: Collection) -> Any:
    return pickled("dataset.collection", dict(blocks), blocks._description())


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    StructuredTopology: _reduce_grid,
    **dict.fromkeys(_CELL_LISTS, _reduce_cells),
    **dict.fromkeys(_SPACES, _reduce_space),
    **dict.fromkeys(_MARKS, _reduce_marks),
    GridConnectivity: lambda ids: materialize(ids).__reduce__(),
    _Window: lambda points: pickled("dataset.window", vars(points)),
    Field: _reduce_field,
    Expr: lambda tree: pickled("dataset.tree", as_rows(tree._term), tree._data),
    Formula: _reduce_formula,
    Set: lambda members: pickled("dataset.set", members.topology, members.on, members.ids),
    DataSet: _reduce_dataset,
    PartitionedDataSet: _reduce_pieces,
    Collection: _reduce_collection,
}

BUILDERS: dict[str, Callable[..., Any]] = {
    "grid": grid_topology,
    "cells": _cells,
    "space": lambda name, *arguments: _CLASSES[name](*arguments),
    "marks": lambda name, attributes: with_attributes(_CLASSES[name], attributes),
    "window": lambda attributes: with_attributes(_Window, attributes),
    "field": _field,
    "tree": lambda rows, data: Expr(from_rows(rows), data),
    "formula": _formula,
    "set": Set._of_sorted,
    "dataset": _dataset,
    "pieces": PartitionedDataSet,
    "collection": lambda blocks, description: Collection(blocks)._describe(description),
}


def register_pickling() -> None:
    for cls, reducer in _REDUCERS.items():
        copyreg.pickle(cls, reducer)
