"""Statistics and integrals over all the blocks of a collection."""

from collections.abc import Iterator
from typing import Any

from tack.dataset.analysis.integrate import Integrals, integrate as over_dataset
from tack.dataset.analysis.statistics import Statistics, combined, described, moments_of
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.blocks.grouping import grouped
from tack.dataset.collection import Collection, leaves_of, no_such_field, with_leaves
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import Key, keys_of
from tack.dataset.joining.batches import Batch
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.group import portable_key
from tack.dataset.pieces.integrate import integrate as over_pieces, total
from tack.dataset.pieces.statistics import moments_of_pieces


def statistics(data: Collection, field: Any, weights: Any = None) -> Statistics:
    """Given a collection, they are those of all the blocks that have the field."""
    data, key = _by_name(data, field, "the field")
    data, weights = (data, None) if weights is None else _by_name(data, weights, "the weights")
    blocks = _having(data, [key])
    places = {x.fields[key].space.on for block in blocks for x in _filled(block)}
    if len(places) > 1:
        raise ValueError(
            f"the field {key!r} is on the {' and on the '.join(sorted(places))}: "
            "choose one, as in (name, H1)"
        )
    top = max(map(_dimension, blocks), default=0)
    every = [
        (moments_of if isinstance(block, DataSet) else moments_of_pieces)(block, key, weights, top)
        for block in blocks
    ]
    return described(combined(every))


def integrate(data: Collection, fields: Any = None) -> Integrals:
    """Given a collection, the blocks of the highest dimension count, among those with any of the
    `fields`. Each field is integrated over the blocks that have it.
    """
    keys = None if fields is None else [portable_key(key) for key in keys_of(fields)]
    blocks = _having(data, keys or [])
    top = max(map(_dimension, blocks), default=0)
    blocks = [block for block in blocks if _dimension(block) == top]
    parts, values, units = [], dict[Any, list[Any]](), {}
    for block in blocks:
        own = keys and [key for key in keys if _has(block, key)]
        parts.append((over_dataset if isinstance(block, DataSet) else over_pieces)(block, own))
        for key, value in parts[-1].values.items():
            values.setdefault(portable_key(key), []).append(value)
            units[portable_key(key)] = parts[-1].units[key]
    for key in keys or ():
        if not any(_has(block, key) for block in blocks):
            raise ValueError(
                f"the field {key!r} is only on blocks of a lower dimension than the other fields: "
                "integrate it on its own"
            )
    sums = {key: total(each) for key, each in values.items()}
    measure = sum(part.measure for part in parts)
    return Integrals(float(measure), parts[0].measure_unit if parts else None, sums, units)


def _by_name(data: Collection, field: Any, name: str) -> tuple[Collection, Key]:
    """An expression, or a dict of fields by block, goes into a copy of the collection."""
    if not isinstance(field, (dict, Field)):
        return data, portable_key(field)
    copy = with_leaves(data, {path: shallow_copy(leaf) for path, leaf in leaves_of(data)})
    copy.fields[name] = field
    return copy, name


def _having(data: Collection, keys: list[Any]) -> list[Any]:
    """The datasets, batches of them and whole sets of pieces that have any of the fields."""
    leaves = dict(leaves_of(data, whole_pieces=True, unmade=True))
    blocks = [x.whole if isinstance(x, Batch) else x for _, x in grouped(leaves, batches=True)]
    for key in keys:
        if not any(_has(block, key) for block in blocks):
            raise no_such_field(repr(key), data.datasets())
    return [x for x in blocks if not keys or any(_has(x, key) for key in keys)]


def _filled(block: DataSet | PartitionedDataSet) -> Iterator[DataSet]:
    return (x for x in ([block] if isinstance(block, DataSet) else block) if x.num_points)


def _has(block: DataSet | PartitionedDataSet, key: Any) -> bool:
    """All ranks get the same answer for pieces, as they must agree on what to do next."""
    if isinstance(block, DataSet):
        return key in block.fields
    return any(block.world._gather(lambda: any(key in piece.fields for piece in block)))


def _dimension(block: DataSet | PartitionedDataSet) -> int:
    if isinstance(block, DataSet):
        return block.topology.dimension if block.num_cells else -1
    return max(block.world._gather(lambda: max(map(_dimension, block), default=-1)))
