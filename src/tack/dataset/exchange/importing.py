"""From VTK's objects, or snapshots of them, to Tack's datasets, pieces and collections."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.communication.world import World
from tack.dataset.collection import Block, Collection
from tack.dataset.exchange.columns import unused_name
from tack.dataset.exchange.library import is_a
from tack.dataset.exchange.meshes import Importer, Options, describe_whole
from tack.dataset.exchange.placing import common_origin
from tack.dataset.exchange.snapshots import Blocks, Mesh, Pieces, Snapshot, meshes_in, snapshot_of
from tack.dataset.origins import as_origin
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.positions import real_type


def vtk_to_dataset(
    grid: Any,
    dtype: Any = None,
    polyhedral: bool | None = None,
    orient: bool | None = None,
    id_dtype: Any = None,
    origin: Sequence[float] | None = None,
    copy: bool = True,
    *,
    merge_points: bool = False,
) -> Any:
    """A dataset on the default device, from a VTK or PyVista image, grid or `vtkPolyData`.

    Every array keeps its type, unless `dtype` gives one for the floats. Unstructured cells that
    are inside out are repaired: `orient=False` keeps them, and `orient=True` also reverses a
    left-handed grid. Positions count from `origin`, which is by default zero, or the middle of
    f32 data that lies far from zero. With `copy=False`, the arrays that need no conversion are
    read-only views of VTK's. `merge_points` joins points with equal positions.

    A `vtkPartitionedDataSet` gives a `PartitionedDataSet`, and a `vtkMultiBlockDataSet` or a
    `vtkPartitionedDataSetCollection` gives a `Collection`. All their parts have one origin.
    """
    if not any(is_a(grid, name) for name in ("vtkDataSet", "vtkCompositeDataSet")):
        raise TypeError(
            "expected a vtkImageData, vtkRectilinearGrid, vtkStructuredGrid, vtkUnstructuredGrid, "
            f"vtkPolyData or a composite of those, not {type(grid).__name__}"
        )
    options = checked_options(
        dtype, polyhedral, orient, id_dtype, origin, copy, merge_points=merge_points
    )
    return imported(snapshot_of(grid), options, World())


def checked_options(
    dtype: Any = None,
    polyhedral: bool | None = None,
    orient: bool | None = None,
    id_dtype: Any = None,
    origin: Sequence[float] | None = None,
    copy: bool = True,
    *,
    merge_points: bool = False,
) -> Options:
    if polyhedral:
        raise NotImplementedError("polyhedral topologies are not supported")
    real = None if dtype is None else real_type(dtype)
    at = None if origin is None else np.array(as_origin(origin))
    return Options(real, orient, id_dtype, at, merge_points, "copied" if copy else "viewed")


def imported(snapshot: Snapshot, options: Options, world: World) -> Any:
    """Every rank of `world` calls this, with its own pieces."""
    meshes = meshes_in(snapshot)

    def gather(own: Any) -> list[Any]:
        return world._gather(lambda: own)

    if options.origin is None:
        movable = [mesh for mesh in meshes if not options.views_points_of(mesh)]
        options = options._replace(origin=common_origin(movable, options.real, gather))
    # Pieces and blocks can be compared and merged only if a string has one number in all of them.
    strings: dict[str, set[str]] = {}
    columns = [x for mesh in meshes for on in ("points", "cells") for x in mesh.tables[on]]
    for each in gather([(x.name, set(x.values.flat)) for x in columns if x.is_text]):
        for name, texts in each:
            strings.setdefault(name, set()).update(texts)
    tables = {name: tuple(sorted(texts)) for name, texts in strings.items()}

    def convert(part: Snapshot, time: float | None) -> Block:
        if isinstance(part, Mesh):
            data = Importer(part, options, tables).dataset()
            data.time = time if data.time is None else data.time
            return data
        if isinstance(part, Pieces):
            pieces: list[Any] = [convert(mesh, time) for mesh in part.meshes]
            return PartitionedDataSet(pieces, world)
        return None if part is None else collection_of(part, time)

    def collection_of(part: Blocks, time: float | None) -> Collection:
        result, renamed = Collection(), {}
        result.time = part.time
        notes = describe_whole(result, part.whole)
        result.time = time if result.time is None else result.time
        for k, (given, block) in enumerate(part.blocks):
            name = unused_name(given or f"block_{k}", result, k)
            if name != given:
                renamed[name] = given
            try:
                result[name] = convert(block, result.time)
            except ValueError as error:
                raise type(error)(f"in the block {name!r}, {error}") from None
        if result.time is None and len(times := {x.time for x in result.datasets()}) == 1:
            result.time = times.pop()
        result._file_notes = {**notes, "kind": part.kind, "block_names": renamed}
        return result

    return world._agree(lambda: convert(snapshot, None))
