"""The points that each rank brings to a collective: where to probe, or the seeds to trace."""

from typing import Any

import numpy as np

from tack.arrays.operands import Operand
from tack.dataset.dataset import DataSet
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.group import Group
from tack.lang.internal import Device, HostArray, resolve_device


class Visitors:
    """A guest of the `group` for this rank's points, or for each of them if they are in pieces."""

    def __init__(self, data: PartitionedDataSet, points: Any, locator: Any) -> None:
        self._are_pieces = isinstance(points, PartitionedDataSet)
        every = list(points) if self._are_pieces else [points]

        def devices() -> list[Device]:
            if locator is not None:
                raise ValueError("a locator serves one dataset, so pieces take none")
            home = data[0].device if len(data) else resolve_device(None)
            return [x.device if isinstance(x, (DataSet, Operand)) else home for x in every]

        self.group = Group(data, guests=devices)
        self.points = dict(zip(self.group.guests, every, strict=True))

    def everywhere(self, values: dict[int, Any], otherwise: Any) -> dict[int, Any]:
        """An entry for each of this rank's blocks, as `Routing` needs."""
        return {gid: values.get(gid, otherwise) for gid in self.group.blocks.local}

    def positions(self, of_guests: dict[int, HostArray]) -> dict[int, HostArray]:
        return self.everywhere(of_guests, np.empty((0, 3)))

    def result(self, answers: dict[int, DataSet]) -> DataSet | PartitionedDataSet:
        if self._are_pieces:
            return PartitionedDataSet(answers.values(), self.group.world)
        [answer] = answers.values()
        return answer
