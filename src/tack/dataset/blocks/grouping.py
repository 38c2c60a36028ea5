"""Finding the blocks that are small and alike, which then run as one batch."""

from collections.abc import Iterator, Mapping
from typing import Any

from tack.arrays.operands import element_of
from tack.dataset.authoring.ghosts import has_layer
from tack.dataset.collection import Path
from tack.dataset.dataset import DataSet
from tack.dataset.joining.appending import JOINED
from tack.dataset.joining.batches import Batch, Part

# A filter's launches and allocations take as long as its work on about this many cells.
_SMALL = 8192
_FEWEST = 32  # For fewer blocks, the kernels of a batch would not repay their compilation.


def grouped(leaves: Mapping[Path, Any], *, batches: bool) -> Iterator[tuple[list[Path], Any]]:
    """Each leaf once: on its own, or with `batches` in a `Batch` whose parts have these paths."""
    unmade: dict[Batch, list[Path]] = {}
    for path, leaf in leaves.items():
        if isinstance(leaf, Part):
            unmade.setdefault(leaf.batch, []).append(path)
    rest = dict(leaves)
    for batch, paths in unmade.items():
        numbers = [leaves[path].number for path in paths]
        # Some filters go by a dataset's highest dimension, which in a mixed batch is not a part's.
        is_even = len({shape.DIMENSION for shape in batch.whole.topology.shapes}) < 2
        if batches and is_even and numbers == list(range(len(batch.descriptions))):
            yield paths, batch
            for path in paths:
                del rest[path]
        else:
            rest.update(zip(paths, map(batch.dataset, numbers), strict=True))
    for paths in _alike(rest) if batches and len(rest) >= _FEWEST else ():
        if len(paths) >= _FEWEST:
            parts = [rest.pop(path) for path in paths]
            batch = Batch.of(parts)
            if batch.whole.ghosts is not None:
                batch.whole.ghosts._has_layer = has_layer(parts[0])
            yield paths, batch
    yield from (([path], leaf) for path, leaf in rest.items())


def _alike(leaves: Mapping[Path, Any]) -> list[list[Path]]:
    groups: dict[Any, list[tuple[Any, list[Path]]]] = {}
    for path, data in leaves.items():
        if isinstance(data, DataSet) and (traits := _traits_of(data)) is not None:
            kind, labels = traits
            candidates = groups.setdefault(kind, [])
            for other, paths in candidates:
                if other == labels:
                    paths.append(path)
                    break
            else:
                if (
                    len(candidates) < _FEWEST
                ):  # Or blocks that all differ would take quadratic time.
                    candidates.append((labels, [path]))
    return [paths for candidates in groups.values() for _, paths in candidates]


def _traits_of(data: DataSet) -> tuple[tuple[Any, ...], list[Any]] | None:
    """What a filter's output depends on, apart from the arrays. None if it cannot be in a batch.

    The fields' labels come second, as they have no hash.
    """
    topology, geometry, ghosts, ids = data.topology, data.geometry, data.ghosts, data.global_ids
    is_small = topology.num_points <= _SMALL and topology.num_cells <= _SMALL
    if not is_small or data.sets.data or geometry.space.on != "points":
        return None
    kind = [
        type(topology),
        frozenset([shape.DIMENSION for shape in topology.shapes]),
        topology.id_dtype,
        topology.device._backend,
        data.origin,
        data.dtype,
        ghosts and (ghosts.cells is None, ghosts.points is None, ghosts._lost, has_layer(data)),
        ids and (ids.cells is None, ids.points is None, *ids._names.items()),
    ]
    labels = []
    for name, field in data.fields.pairs():
        space = field.space
        if space.on not in JOINED:
            return None
        kind += name, type(space), space.on, element_of(field.values)
        labels.append(field.labels())
    return tuple(kind), labels
