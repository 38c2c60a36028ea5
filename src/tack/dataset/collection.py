"""Meshes that belong together, by name."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from types import MappingProxyType
from typing import Any, Self, TypeAlias

import numpy as np

from tack.dataset.dataset import DataSet
from tack.dataset.drawable import Drawable
from tack.dataset.field import Field
from tack.dataset.fields import FieldLacking, Key, NoSuchField, keys_of
from tack.dataset.joining.appending import appended
from tack.dataset.joining.batches import Part
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.spaces import Constant
from tack.lang.internal import Device, HostArray
from tack.surface import public

Block: TypeAlias = "DataSet | PartitionedDataSet | Collection | None"
Path: TypeAlias = tuple[
    str | int, ...
]  # The names that lead to a block, and then a piece's number.

_MOST_LISTED = 20


@public(
    "datasets", "merged", "fields", "num_points", "num_cells", "bounds", "time", "field_data",
    "to_device", "plot", "to_pyvista",
)  # fmt: skip
class Collection(Drawable, MutableMapping[str, Any]):
    """An ordered mapping from names to blocks, which is what a multiblock file becomes.

    A block is a dataset, a `PartitionedDataSet`, a collection, or None if it is empty. An integer
    picks one by its position. `time` and `field_data` describe the whole, as a dataset's do.
    """

    # How a file or a VTK object held the blocks, in plain data, so that they go back the same way.
    _file_notes: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, blocks: Mapping[str, Block] | Iterable[tuple[str, Block]] = ()) -> None:
        self._blocks: dict[str, Block | Part] = {}
        self.update(blocks)
        self.field_data: dict[str, HostArray] = {}
        self.time: float | None = None

    # --- Blocks ---

    def __getitem__(self, name: str | int) -> Any:
        name = list(self._blocks)[name] if isinstance(name, (int, np.integer)) else name
        if name not in self._blocks:
            raise KeyError(f"there is no block {name!r}: the blocks are {_some(list(self))}")
        if isinstance(block := self._blocks[name], Part):
            block = self._blocks[name] = block.batch.dataset(block.number)
        return block

    def __setitem__(self, name: str, block: Block) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a block's name is a string, not {name!r}")
        if not isinstance(block, (DataSet, PartitionedDataSet, Collection, type(None))):
            raise TypeError(
                f"the block {name!r} must be a DataSet, a PartitionedDataSet, a Collection or "
                f"None, not {type(block).__name__}"
            )
        if isinstance(block, Collection) and block._holds(self):
            raise ValueError(f"a collection cannot hold itself, as it would at {name!r}")
        self._blocks[name] = block

    def __delitem__(self, name: str) -> None:
        del self._blocks[name]

    def __contains__(self, name: object) -> bool:
        return name in self._blocks

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def _holds(self, other: "Collection") -> bool:
        inner = (block for block in self._blocks.values() if isinstance(block, Collection))
        return self is other or any(block._holds(other) for block in inner)

    def datasets(self) -> list[DataSet]:
        """Every dataset within that has points, at any depth and in order."""
        return [leaf for _, leaf in leaves_of(self) if leaf.num_points]

    def merged(self, fields: Any = None) -> DataSet:
        """One unstructured dataset of `datasets()`, whose numbers are in the cell field "block".

        No points are merged. `fields` chooses those to keep. Where a block lacks one, it is NaN,
        so that integers become floats, or for text the empty string.
        """
        parts = self.datasets()
        parts = [part.to_device(parts[0].device) for part in parts]
        keys = None if fields is None else present_keys(parts, fields)
        chosen = keys and [
            [x for key in own for x in part.fields.matching(key)]
            for part, own in zip(parts, keys, strict=True)
        ]
        result, layout = appended(parts, chosen)
        name = "block"
        while name in result.fields:
            name = f"mesh_{name}"
        for _, field in result.fields.matching("block"):
            result.fields[name, field.space] = result.fields.pop(("block", field.space))
        result.fields["block", Constant] = Field(Constant(result), layout.part_of_cell)
        result.field_data.update(self.field_data)
        result.time = result.time if self.time is None else self.time
        return result

    def to_device(self, device: str | Device) -> "Collection":
        """A collection of each dataset's `to_device`."""
        moved = {path: leaf.to_device(device) for path, leaf in leaves_of(self)}
        result: Collection = with_leaves(self, moved)
        return result

    # --- Description ---

    @property
    def fields(self) -> "BlockFields":
        """The blocks' fields. Each is read and set as a dict by block, as `gradients` gives it."""
        return BlockFields(self)

    @property
    def num_points(self) -> int:
        """The number of points in all blocks."""
        return sum(data.num_points for data in self.datasets())

    @property
    def num_cells(self) -> int:
        """The number of cells in all blocks."""
        return sum(data.num_cells for data in self.datasets())

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least and greatest world x, then y, then z. With no points, VTK's 1 and -1."""
        boxes = [data.bounds for data in self.datasets()] or [(1.0, -1.0) * 3]
        return tuple(max(x) if k % 2 else min(x) for k, x in enumerate(zip(*boxes, strict=True)))

    def __repr__(self) -> str:
        lines = [f"Collection of {len(self):,} blocks"]
        for name in list(self)[:_MOST_LISTED]:
            block = self[name]
            text = repr(block.topology if isinstance(block, DataSet) else block).strip("<>")
            lines.append(f"  {name!r}: " + text.replace("\n", "\n  "))
        return "<" + "\n".join(lines + ["  ..."] * (len(self) > _MOST_LISTED)) + ">"

    def _description(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}

    def _describe(self, description: Mapping[str, Any]) -> Self:
        vars(self).update(description, field_data=dict(description["field_data"]))
        return self


class BlockFields(MutableMapping[Key, Any]):
    """A field of a collection is a dict by block name, with a list for the pieces of a block."""

    def __init__(self, blocks: Collection) -> None:
        self._blocks = blocks

    def _having(self, key: Key) -> dict[Path, DataSet]:
        leaves = dict(leaves_of(self._blocks))
        present_keys(list(leaves.values()), key)
        return {path: leaf for path, leaf in leaves.items() if key in leaf.fields}

    def __getitem__(self, key: Key) -> Any:
        return by_block(
            self._blocks, {path: x.fields[key] for path, x in self._having(key).items()}
        )

    def __setitem__(self, key: Key, fields: Any) -> None:
        """An expression that only names its inputs goes to each block that has those."""
        is_portable = isinstance(fields, Field) and fields.is_portable
        if not (is_portable or isinstance(fields, Mapping)):
            raise TypeError(
                f"a collection's field is a dict of fields by block, not {type(fields).__name__}"
            )
        leaves, lacks = list(leaves_of(self._blocks)), []
        for path, leaf in leaves:
            if (field := fields if is_portable else at_path(fields, path)) is not None:
                try:
                    leaf.fields[key] = field
                except FieldLacking as error:
                    lacks.append(error)
        if lacks and len(lacks) == len(leaves):
            raise lacks[0]

    def __delitem__(self, key: Key) -> None:
        for leaf in self._having(key).values():
            del leaf.fields[key]

    def __contains__(self, key: object) -> bool:
        return any(key in leaf.fields for _, leaf in leaves_of(self._blocks))

    def __iter__(self) -> Iterator[Key]:
        keys = (key for _, leaf in leaves_of(self._blocks) for key in leaf.fields)
        return iter({x if isinstance(x, str) else (x[0], type(x[1])): None for x in keys})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<the fields of a collection: {list(self)}>"


def _some(names: list[str]) -> str:
    return str(names[:_MOST_LISTED]) + " and more" * (len(names) > _MOST_LISTED)


def present_keys(parts: Sequence[DataSet], fields: Any) -> list[list[Any]]:
    """For each part, the keys among `fields` that it has. Some part must have each."""
    keys = keys_of(fields)
    for key in keys:
        if parts and not any(key in part.fields for part in parts):
            raise no_such_field(repr(key), parts)
    return [[key for key in keys if key in part.fields] for part in parts]


def no_such_field(subject: str, parts: Iterable[DataSet]) -> NoSuchField:
    names = {name: None for part in parts for name, _ in part.fields.pairs()}
    return NoSuchField(f"no block has the field {subject}: their fields are {list(names)}")


# --- Walking through blocks and pieces ---


def leaves_of(
    block: Any, *, whole_pieces: bool = False, unmade: bool = False, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """Each dataset within, or `PartitionedDataSet` if it is to stay whole, or `unmade` `Part`."""
    if isinstance(block, Collection):
        for name, inner in block._blocks.items():
            inner = block[name] if isinstance(inner, Part) and not unmade else inner
            if isinstance(inner, (DataSet, Part)):
                yield (*path, name), inner
            else:
                options = {"whole_pieces": whole_pieces, "unmade": unmade}
                yield from leaves_of(inner, **options, path=(*path, name))
    elif isinstance(block, PartitionedDataSet) and not whole_pieces:
        yield from (((*path, k), piece) for k, piece in enumerate(block))
    elif block is not None:
        yield path, block


def with_leaves(block: Any, leaves: Mapping[Path, Any], path: Path = ()) -> Any:
    """The same structure around other leaves. A block that loses all of its own is left out."""
    if path in leaves:
        return leaves[path]
    if isinstance(block, PartitionedDataSet):
        kept = [x for k in range(len(block)) if (x := leaves.get((*path, k))) is not None]
        pieces = [x.batch.dataset(x.number) if isinstance(x, Part) else x for x in kept]
        return PartitionedDataSet(pieces, block.world) if pieces or not (path and block) else None
    if not isinstance(block, Collection):
        return None
    result = Collection()._describe(block._description())
    for name, inner in block._blocks.items():
        if (made := with_leaves(inner, leaves, (*path, name))) is not None or inner is None:
            result._blocks[name] = made
    is_emptied = len(result) < len(block) and all(x is None for x in result._blocks.values())
    return None if path and is_emptied else result


def by_block(block: Any, values: Mapping[Path, Any]) -> Any:
    """Values for some leaves, in dicts by name. Pieces have a list, with None where one lacks."""
    if isinstance(block, PartitionedDataSet):
        return [values.get((k,)) for k in range(len(block))]
    inner: dict[Any, dict[Path, Any]] = {}
    for path, value in values.items():
        inner.setdefault(path[0], {})[path[1:]] = value
    return {k: x[()] if () in x else by_block(block._blocks[k], x) for k, x in inner.items()}


def at_path(values: Any, path: Path) -> Any:
    """The value that `by_block` placed for a leaf, or None."""
    for step in path:
        if isinstance(values, Mapping):
            values = values.get(step)
        elif values is not None:
            values = values[step]
    return values
