"""A mesh in pieces, of which each process holds some."""

from collections.abc import Iterable, Iterator
from typing import Any

from tack.communication.world import World
from tack.dataset.dataset import DataSet
from tack.dataset.drawable import Drawable


class PartitionedDataSet(Drawable):
    """This rank's `partitions` of a mesh, on any devices, in `world` or else in this process.

    The pieces of the whole are numbered from rank 0's first to the last rank's last. Making one
    does not communicate, but every rank must call an algorithm that is given one.
    """

    def __init__(self, partitions: Iterable[DataSet], world: World | None = None) -> None:
        if not isinstance(partitions, Iterable):
            raise TypeError(f"partitions must list datasets, not {type(partitions).__name__}")
        if world is not None and not isinstance(world, World):
            raise TypeError(f"world must be a tack.communication.World, not {world!r}")
        self.partitions, self.world = list(partitions), World() if world is None else world
        for piece in self.partitions:
            check_piece(piece)
        self._kept: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.partitions)

    def __getitem__(self, index: Any) -> Any:
        return self.partitions[index]

    def __iter__(self) -> Iterator[DataSet]:
        return iter(self.partitions)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}}

    def __repr__(self) -> str:
        cells = sum(piece.num_cells for piece in self.partitions)
        place = f" on rank {self.world.rank} of {self.world.size}" * (self.world.size > 1)
        return f"<PartitionedDataSet: {len(self):,} pieces with {cells:,} cells{place}>"


def check_piece(piece: Any) -> DataSet:
    if not isinstance(piece, DataSet):
        raise TypeError(f"a partition must be a DataSet, not {type(piece).__name__}")
    return piece
