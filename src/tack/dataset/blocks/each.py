"""Filters and derived fields, block by block."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tack.dataset.blocks.grouping import grouped
from tack.dataset.collection import Path, at_path, by_block, leaves_of, with_leaves
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import FieldLacking, NoSuchField, keys_of
from tack.dataset.joining.batches import PART, Batch, Part
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.sets import Set

Function = Callable[..., Any]


def filter_each(
    local: Function, pieces: Function | None, is_batched: bool, data: Any, *args: Any, **kwargs: Any
) -> Any:
    """`pieces` takes a whole `PartitionedDataSet`. Without it, each piece is a block of its own."""
    call = _Call(local, pieces, data, args, kwargs)
    return with_leaves(data, call.results(batches=is_batched))


def derive_each(local: Function, data: Any, *args: Any, **kwargs: Any) -> Any:
    """A result with several fields, such as `FlowQuantities`, has a dict by block for each."""
    results = _Call(local, None, data, args, kwargs).results(batches=False)
    first = next(iter(results.values()), None)
    if not isinstance(first, tuple):
        return by_block(data, results)
    columns = ({path: x[k] for path, x in results.items()} for k in range(len(first)))
    return type(first)(*(by_block(data, column) for column in columns))


def _is_by_block(argument: Any) -> bool:
    if isinstance(argument, list):
        return any(isinstance(each, (Field, Set)) for each in argument)
    return isinstance(argument, dict)


def _check_formulas(block: DataSet | PartitionedDataSet) -> None:
    """A formula that has lost an input is a fault of its block, and no reason to leave that out."""
    for _, data in leaves_of(block):
        for _, field in data.fields.pairs():
            field.computed(data)


class _Call:
    def __init__(
        self,
        local: Function,
        pieces: Function | None,
        data: Any,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> None:
        self._local, self._pieces, self._data = local, pieces, data
        signature = inspect.signature(local)
        bound = signature.bind(data, *args, **kwargs)
        # Each block gets the `fields` that it has, so that argument is kept apart from the others.
        is_list = any(
            x.name == "fields" and x.default is None for x in signature.parameters.values()
        )
        fields = bound.arguments.pop("fields", None) if is_list else None
        self._keys = None if fields is None else keys_of(fields)
        self._faces = bound.arguments.get("faces")
        self._args, self._kwargs = bound.args[1:], bound.kwargs
        self._found_keys: list[Any] = []

    def results(self, *, batches: bool) -> dict[Path, Any]:
        """By path, for the blocks that have the fields that the algorithm needs."""
        arguments = [*self._args, *self._kwargs.values()]
        # Faces are given by their numbers, which in a batch would be others.
        is_own = any(map(_is_by_block, arguments))
        batches &= not is_own and self._faces is None
        options = {"whole_pieces": self._pieces is not None, "unmade": batches}
        leaves, results, lack = dict(leaves_of(self._data, **options, path=())), {}, None
        for paths, leaf in grouped(leaves, batches=batches):
            try:
                if isinstance(leaf, Batch):
                    made = Batch(self._run(leaf.whole, (), [PART]), leaf.descriptions)
                    results.update({path: Part(made, k) for k, path in enumerate(paths)})
                else:
                    results[paths[0]] = self._run(leaf, paths[0], [])
            except FieldLacking as error:
                _check_formulas(leaf.whole if isinstance(leaf, Batch) else leaf)
                lack = lack or error
            except Exception as error:
                others = f", or one of {len(paths) - 1} like it" * (len(paths) > 1)
                error.add_note(f"in the block {'/'.join(map(str, paths[0]))!r}{others}")
                raise
        if lack is not None and not results:
            raise NoSuchField(f"no block has what this needs. In the first, {lack.args[0]}")
        for key in self._keys or () if results else ():
            if key not in self._found_keys:
                raise NoSuchField(f"fields= has {key!r}, but no block that is left has that field")
        return {path: results[path] for path in leaves if path in results}

    def _run(self, leaf: DataSet | PartitionedDataSet, path: Path, also: list[str]) -> Any:
        def own(argument: Any) -> Any:
            if not _is_by_block(argument):
                return argument
            if (found := at_path(argument, path)) is None:
                raise NoSuchField("a field that was given by block is missing")
            return found

        kwargs = {name: own(argument) for name, argument in self._kwargs.items()}
        if self._keys is not None:
            parts = [leaf] if isinstance(leaf, DataSet) else leaf
            keys = [key for key in self._keys if any(key in part.fields for part in parts)]
            self._found_keys += [key for key in keys if key not in self._found_keys]
            kwargs["fields"] = keys + also
        function = self._local if isinstance(leaf, DataSet) else self._pieces
        assert function is not None
        return function(leaf, *map(own, self._args), **kwargs)
