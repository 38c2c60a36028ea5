"""Ownership in an output whose points each come from one cell of the input."""

from tack.dataset.authoring.ghosts import DUPLICATE, bits_of, ghosts_with, negated, points_of
from tack.dataset.dataset import DataSet


def with_owners_from_cells(data: DataSet) -> DataSet:
    """A point becomes a duplicate if its cells are, whoever owned the point that it came from."""
    if (given := data.ghosts) is not None:
        copies = bits_of(data, "cells", DUPLICATE)
        points = None if copies is None else negated(points_of(data, negated(copies)))
        data.ghosts = ghosts_with(given.cells, points, layer=True)
        if "cells" in given._lost:
            data.ghosts._lost = frozenset(["points", "cells"])
    return data
