"""Integrals over all pieces."""

from typing import Any

import numpy as np

from tack.algorithms.summation import exact_sum
from tack.dataset.analysis.integrate import Integrals, integrate as over_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.group import Group, keys_for, portable_key


def integrate(data: PartitionedDataSet, fields: Any = None) -> Integrals:
    """Given pieces, every rank gets the integrals over the whole, and a key has a space's class."""
    group = Group(data)
    keys = group.agreed_fields(fields)

    def measure(_: int, piece: DataSet) -> tuple[int, Integrals]:
        found = over_dataset(piece, keys_for(piece, keys))
        values = {portable_key(key): value for key, value in found.values.items()}
        units = {portable_key(key): unit for key, unit in found.units.items()}
        dimension = piece.topology.dimension if piece.num_cells else -1
        return dimension, found._replace(values=values, units=units)

    every = group.gather(measure)
    top = max((dimension for dimension, _ in every.values()), default=-1)
    parts = [part for dimension, part in every.values() if dimension == top]
    if top < 0:
        return max(parts, key=lambda x: len(x.values), default=Integrals(0.0, None, {}, {}))
    group.check_alike({gid: _widths(x) if k == top else None for gid, (k, x) in every.items()})
    values = {key: total([part.values[key] for part in parts]) for key in parts[0].values}
    return parts[0]._replace(measure=exact_sum([part.measure for part in parts]), values=values)


def _widths(part: Integrals) -> dict[str, str]:
    return {f"the field {key!r}": f"{np.size(x)} wide" for key, x in part.values.items()}


def total(values: list[Any]) -> float | tuple[float, ...]:
    if isinstance(values[0], tuple):
        return tuple(exact_sum(list(column)) for column in zip(*values, strict=True))
    return exact_sum(values)
