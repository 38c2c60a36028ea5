"""Meshes that belong together, by name."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from tack.dataset.dataset import DataSet
from tack.dataset.drawable import Drawable
from tack.dataset.partitioned import PartitionedDataSet
from tack.runtime.buffers import HostArray

Block: TypeAlias = "DataSet | PartitionedDataSet | Collection | None"


class Collection(Drawable, MutableMapping[str, Any]):
    """Named blocks in order: datasets, partitioned datasets, collections, or None for an empty one.

    `field_data` maps names to NumPy arrays that describe the whole, and `time` is its time.
    """

    # How a file or a VTK object held the blocks, in plain data, so that they go back the same way.
    _file_notes: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, blocks: Mapping[str, Block] | Iterable[tuple[str, Block]] = ()) -> None:
        self._blocks: dict[str, Block] = {}
        self.update(blocks)
        self.field_data: dict[str, HostArray] = {}
        self.time: float | None = None

    def __getitem__(self, name: str) -> Any:
        return self._blocks[name]

    def __setitem__(self, name: str, block: Block) -> None:
        self._blocks[name] = block

    def __delitem__(self, name: str) -> None:
        del self._blocks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def datasets(self) -> list[DataSet]:
        """Every dataset within that has points, at any depth and in order."""
        found = []
        for block in self._blocks.values():
            if isinstance(block, Collection):
                found += block.datasets()
            elif block is not None:
                pieces = block if isinstance(block, PartitionedDataSet) else [block]
                found += [piece for piece in pieces if piece.num_points]
        return found

    def _description(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}

    def _describe(self, description: Mapping[str, Any]) -> Self:
        vars(self).update(description, field_data=dict(description["field_data"]))
        return self
