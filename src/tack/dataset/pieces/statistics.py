"""The moments of a field over all pieces."""

import math
from typing import Any

from tack.dataset.analysis.statistics import (
    Moments,
    Statistics,
    described,
    moments_of,
)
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

    parts = [part for part in group.gather(measure).values() if part is not None]
    return combined(parts) if parts else None


def combined(parts: list[Moments]) -> Moments:
    """Each piece's sums are moved to one centre by the binomial theorem, in order."""
    if len(parts) == 1:
        return parts[0]
    low, high = _extreme(min, [x.low for x in parts]), _extreme(max, [x.high for x in parts])
    scale = max(high / 2 - low / 2, *(x.scale for x in parts if x.low < x.high), math.ulp(0.0))
    heavy = [part for part in parts if part.weight]
    weight, centre, means = math.fsum(part.weight for part in heavy), 0.0, [0.0] * 4
    if heavy:
        centre = heavy[0].centre
        centre += sum(x.weight / weight * (x.centre / 2 - centre / 2) for x in heavy) * 2
    for part in heavy:
        ratio = part.scale / scale if part.low < part.high else 0.0
        shift = (part.centre / 2 - centre / 2) / scale * 2 if part.centre != centre else 0.0
        own = [1.0, *(mean * ratio**power for power, mean in enumerate(part.means, 1))]
        for power in range(1, 5):
            terms = (math.comb(power, k) * own[k] * shift ** (power - k) for k in range(power + 1))
            means[power - 1] += part.weight / weight * sum(terms)
    return Moments(sum(x.n for x in parts), low, high, weight, centre, scale, means, parts[0].unit)


def _extreme(choose: Any, values: list[float]) -> float:
    return math.nan if any(map(math.isnan, values)) else choose(values)
