"""Selecting cells by their ids."""

from typing import Any

from tack.algorithms.compaction import flagged
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import clear_hidden
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.subset import keep_cells
from tack.dataset.sets import Set


def extract_cells(data: DataSet, cells: Any, fields: Any = None) -> DataSet:
    """The cells given by ids, by a `Set` or by a set's name, in the order that they have now."""
    chosen = set_of(data, "cells", cells)
    if data.ghosts is None:
        return keep_cells(data, chosen.ids, fields)
    clear_hidden(data, flags := chosen.flags())
    return keep_cells(data, flagged(flags, data.id_dtype), fields)


def set_of(data: DataSet, on: str, members: Any) -> Set:
    """From a set of this dataset's topology, the name of one, or ids."""
    check_dataset(data)
    found = data.sets[members] if isinstance(members, str) else members
    if not isinstance(found, Set):
        return Set(data, on, found)
    if found.topology is not data.topology:
        raise ValueError("the set belongs to another topology than the dataset's")
    if found.on != on:
        raise ValueError(f"this needs a set of {on}, not of {found.on}")
    return found
