"""What a step of a series is: a dataset, pieces or a collection, at a later time than the last."""

from typing import Any

from tack.arrays.parameters import as_finite
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.locator.checksums import checksums
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.placement import stored
from tack.dataset.topology import StructuredTopology, Topology
from tack.lang.internal import i64


def datasets_of(data: Any) -> list[DataSet]:
    if isinstance(data, Collection):
        return data.datasets()
    if isinstance(data, PartitionedDataSet):
        return [piece for piece in data if piece.num_points]
    check_dataset(data)
    return [data]


def time_of(data: Any, last: float | None) -> float:
    """A collection's own time comes before that of its blocks."""
    parts = datasets_of(data)
    is_timed = isinstance(data, Collection) and data.time is not None
    times = {data.time} if is_timed else {part.time for part in parts}
    if not times or None in times:
        raise ValueError("the step has no time: set data.time, or that of each piece")
    first, *others = sorted(as_finite(time, "data.time") for time in times)
    if others:
        raise ValueError(f"the parts of a step need one time, but have {first} and {others[0]}")
    if last is not None and first <= last:
        raise ValueError(f"data.time must increase from step to step, but {first} follows {last}")
    return first


def have_same_cells(first: Topology, second: Topology) -> bool:
    """Each step that is read from a file has a topology of its own, however alike they are."""
    return first is second or _summary(first) == _summary(second)


def _summary(topology: Topology) -> Any:
    device = topology.device
    if isinstance(topology, StructuredTopology):
        return device, topology._dims

    def sums() -> list[tuple[int, ...]]:
        lists = topology.types, topology.offsets, topology.connectivity
        return [checksums(stored(each, device).astype(i64), device) for each in lists]

    return device, topology.num_points, topology.kept(_summary, sums)
