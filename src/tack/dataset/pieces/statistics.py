"""The moments of a field over all pieces."""

from typing import Any

from tack.dataset.analysis.statistics import Moments, Statistics, combined, described, moments_of
from tack.dataset.dataset import DataSet
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.global_ids import ensure_owners
from tack.dataset.pieces.group import Group, portable_key


def statistics(data: PartitionedDataSet, field: Any, weights: Any = None) -> Statistics:
    """Given pieces, and fields by name, every rank gets the statistics of the whole."""
    return described(moments_of_pieces(data, field, weights))


def moments_of_pieces(
    data: PartitionedDataSet, field: Any, weights: Any, dimension: int | None = None
) -> Moments | None:
    group = Group(data)
    field = group.agreed_field(field)
    weights = group.agreed("weights", lambda: None if weights is None else portable_key(weights))
    places = group.gather(lambda _, x: x.fields[field].space.on if x.num_points else None)
    group.check_alike(
        {
            gid: {f"the field {field!r}": f"on the {on}"} if on else None
            for gid, on in places.items()
        }
    )
    if dimension is None:
        dimension = max(group.gather(lambda _, x: x.topology.dimension).values(), default=0)
    if "points" in places.values():
        ensure_owners(group)

    def measure(_: int, piece: DataSet) -> Moments | None:
        return moments_of(piece, field, weights, dimension) if piece.num_points else None

    return combined(group.gather(measure).values())
