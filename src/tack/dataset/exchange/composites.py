"""From Tack's datasets, pieces and collections to VTK's objects."""

from collections.abc import Callable, Mapping
from typing import Any

from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.exporting import Exporter, describe_whole, kinds_for
from tack.dataset.exchange.library import model
from tack.dataset.partitioned import PartitionedDataSet


def dataset_to_vtk(
    data: DataSet | PartitionedDataSet | Mapping[str, Any],
    copy: bool = True,
    polydata: bool = False,
) -> Any:
    """A `vtkImageData`, `vtkRectilinearGrid`, `vtkStructuredGrid` or `vtkUnstructuredGrid`.

    It has world positions, and the fields on points and cells. With `copy=False` it shares the
    host arrays that need no conversion. `polydata=True` gives a `vtkPolyData`, which holds no
    solids, and lists vertices first, then lines, then polygons.

    This rank's part of a `PartitionedDataSet` gives a `vtkPartitionedDataSet`, and a `Collection`
    gives a `vtkMultiBlockDataSet`. A dict of datasets or pieces by name, or a `Collection` that
    came from a `vtkPartitionedDataSetCollection`, gives one of those.
    """

    def export(leaf: DataSet) -> Any:
        return Exporter(leaf, copy=copy).grid("PolyData" if polydata else kinds_for(leaf)[0])

    return composite_of(data, export)


def composite_of(data: Any, export: Callable[[DataSet], Any], *, is_nested: bool = False) -> Any:
    """`export` converts one dataset."""
    if isinstance(data, PartitionedDataSet):
        # A vtkMultiBlockDataSet takes partitions only in this subclass.
        result = model.vtkMultiPieceDataSet() if is_nested else model.vtkPartitionedDataSet()
        for k, piece in enumerate(data):
            result.SetPartition(k, export(piece))
        return result
    if not isinstance(data, Mapping):
        check_dataset(data)
        return export(data)
    kind = data._file_notes.get("kind") if isinstance(data, Collection) else "dict"
    is_flat = not is_nested and not any(isinstance(block, Mapping) for block in data.values())
    if is_flat and kind in ("dict", "PartitionedDataSetCollection"):
        result = model.vtkPartitionedDataSetCollection()
        for k, block in enumerate(data.values()):
            if not isinstance(block, PartitionedDataSet):
                block = PartitionedDataSet([] if block is None else [block])
            result.SetPartitionedDataSet(k, composite_of(block, export))
    else:
        result = model.vtkMultiBlockDataSet()
        for k, block in enumerate(data.values()):
            result.SetBlock(
                k, None if block is None else composite_of(block, export, is_nested=True)
            )
    for k, name in enumerate(block_names(data)):
        if name is not None:
            result.GetMetaData(k).Set(model.vtkCompositeDataSet.NAME(), name)
    if isinstance(data, Collection):
        describe_whole(result, data, names_all=True)
    return result


def block_names(blocks: Mapping[str, Any]) -> list[str | None]:
    """A block that came with no name, or with that of another, goes back as it came."""
    for name in blocks:
        if not isinstance(name, str):
            raise TypeError(f"a collection maps strings to datasets or pieces, unlike at {name!r}")
    renamed = blocks._file_notes.get("block_names", {}) if isinstance(blocks, Collection) else {}
    return [renamed.get(name, name) for name in blocks]


def blocks_in(data: Any) -> list[DataSet | PartitionedDataSet]:
    """The datasets and partitioned datasets within, at any depth and in order."""
    if isinstance(data, Mapping):
        return [leaf for block in data.values() if block is not None for leaf in blocks_in(block)]
    if not isinstance(data, PartitionedDataSet):
        check_dataset(data)
    return [data]


def datasets_in(data: Any) -> list[DataSet]:
    """Those of this rank, also the empty ones."""
    return [x for leaf in blocks_in(data) for x in ([leaf] if isinstance(leaf, DataSet) else leaf)]
