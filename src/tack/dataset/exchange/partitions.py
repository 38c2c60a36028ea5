"""VTK's containers of pieces."""

from collections.abc import Iterable, Mapping
from typing import Any

from tack.dataset.exchange.library import is_a, model


def partitions_of(partitioned: Any) -> list[Any]:
    """Without the empty slots, which stand for the pieces of other ranks."""
    count = 0 if partitioned is None else partitioned.GetNumberOfPartitions()
    slots = (partitioned.GetPartitionAsDataObject(k) for k in range(count))
    return [piece for piece in slots if piece is not None]


def blocks_of(collection: Any) -> dict[str, Any]:
    """By name. One that has none, or that of an earlier block, is named with its number."""
    blocks, key = {}, model.vtkCompositeDataSet.NAME()
    for k in range(collection.GetNumberOfPartitionedDataSets()):
        given = collection.GetMetaData(k).Get(key) if collection.HasMetaData(k) else None
        name = given or f"block_{k}"
        while name in blocks:
            name += f"_{k}"
        blocks[name] = collection.GetPartitionedDataSet(k)
    return blocks


def partitioned_of(grids: Iterable[Any]) -> Any:
    partitioned = model.vtkPartitionedDataSet()
    for k, grid in enumerate(grids):
        partitioned.SetPartition(k, grid)
    return partitioned


def collection_of(blocks: Mapping[str, Any]) -> Any:
    collection = model.vtkPartitionedDataSetCollection()
    for k, (name, block) in enumerate(blocks.items()):
        if not isinstance(name, str) or not is_a(block, "vtkPartitionedDataSet"):
            raise TypeError(f"a collection maps strings to datasets or pieces, unlike at {name!r}")
        collection.SetPartitionedDataSet(k, block)
        collection.GetMetaData(k).Set(model.vtkCompositeDataSet.NAME(), name)
    return collection
