"""The pieces that take part in one collective call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from tack.communication.blocks import Blocks
from tack.communication.delivery import Letter, Message
from tack.communication.failures import check_ranks_agree, odd_one_out
from tack.communication.world import World
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import Key, is_qualified, keys_of
from tack.dataset.origins import middle_if_far
from tack.dataset.partitioned import PartitionedDataSet, check_piece
from tack.lang.internal import Device

Value = TypeVar("Value")


class Group:
    """A block for each piece, whose number is its `gid`. A step that raises does so on all ranks.

    `guests` gives the devices of further blocks, which hold no piece: from those a rank asks
    questions, even if it has no part of the mesh.
    """

    def __init__(
        self, data: Any, world: World | None = None, guests: Callable[[], Iterable[Device]] = tuple
    ) -> None:
        partitions: list[DataSet] = []

        def devices() -> Iterator[Device]:
            if not isinstance(data, Iterable):
                raise TypeError(f"expected a PartitionedDataSet, not {type(data).__name__}")
            partitions.extend(map(check_piece, data))
            yield from (piece.device for piece in partitions)
            yield from guests()

        if world is None and isinstance(data, PartitionedDataSet):
            world = data.world
        self.blocks = Blocks(devices(), world)
        self.world = self.blocks.world
        self.pieces = dict(zip(self.blocks.local, partitions, strict=False))
        self.guests = self.blocks.local[len(partitions) :]

    def each(self, step: Callable[[int, DataSet], Value]) -> dict[int, Value]:
        """The results for this rank's pieces."""
        return self.world._agree(lambda: {gid: step(gid, x) for gid, x in self.pieces.items()})

    def gather(self, step: Callable[[int, DataSet], Value]) -> dict[int, Value]:
        """The results for all pieces, in their order. They are pickled, so they should be small."""
        parts = self.world._gather(lambda: [(gid, step(gid, x)) for gid, x in self.pieces.items()])
        return dict(chain.from_iterable(parts))

    def agreed(self, role: str, check: Callable[[], Value]) -> Value:
        """An argument that all ranks must give alike, in the form that `check` returns."""
        every = self.world._gather(check)
        check_ranks_agree(role, every)
        return every[0]

    def agreed_field(self, field: Any) -> Key:
        """A `field` argument, in a form that serves every piece."""
        if isinstance(field, Field) and field.is_portable:
            expression, field = field, repr(field)

            def with_field(_: int, piece: DataSet) -> DataSet:
                result = shallow_copy(piece)
                if piece.num_points:
                    result.fields[field] = expression
                return result

            self.replace(with_field)
        return self.agreed("field", lambda: self._present([field])[0])

    def agreed_fields(self, fields: Any) -> list[Key] | None:
        """A `fields` argument, in a form that serves every piece."""

        def check() -> list[Key]:
            keys = self._present(keys_of(fields))
            return sorted(keys, key=repr) if isinstance(fields, Set) else keys  # Hashes differ.

        return self.agreed("fields", lambda: None if fields is None else check())

    def _present(self, given: list[Any]) -> list[Key]:
        keys = [portable_key(key) for key in given]
        for piece in self.pieces.values():
            selected_fields(piece, keys_for(piece, keys))
        return keys

    def check_alike(self, facts: Mapping[int, Mapping[Any, Any] | None]) -> None:
        """`facts` has values by subject for every piece, or None for one that has no say."""
        stated = {gid: each for gid, each in facts.items() if each is not None}
        if pair := odd_one_out(stated):
            odd, usual = (stated[gid] for gid in pair)
            subject = next(x for x in {**odd, **usual} if odd.get(x) != usual.get(x))
            first, second = (
                f"{stated[gid].get(subject, 'absent')} in piece {list(facts).index(gid)}"
                for gid in pair
            )
            raise ValueError(
                f"{self.blocks._blame(pair[0])}the pieces differ in {subject}: it is {first}, "
                f"but {second}{self.blocks._where(pair[1])}"
            )

    def replace(self, step: Callable[[int, DataSet], DataSet]) -> None:
        self.pieces = self.each(step)

    def share_origin(self) -> None:
        """Rebases the pieces if their origins differ, as those made apart and far from zero do."""
        origins = self.gather(lambda _, piece: piece.origin if piece.num_points else None)
        if len(set(origins.values()) - {None}) > 1:
            bounds = self.gather(lambda _, piece: piece.bounds if piece.num_points else None)
            boxes = np.array([box for box in bounds.values() if box])
            middle = middle_if_far(boxes[:, ::2].min(axis=0), boxes[:, 1::2].max(axis=0))
            self.replace(lambda _, piece: piece.rebased(np.zeros(3) if middle is None else middle))

    def deliver(
        self, write: Callable[[int], Mapping[int, Message]]
    ) -> dict[int, dict[int, Message]]:
        """`write` gives a block's messages by destination. Each block gets its own, by source."""
        return self.blocks._deliver(
            lambda: (
                Letter(gid, destination, message)
                for gid in self.blocks.local
                for destination, message in write(gid).items()
            )
        )

    def result(self) -> PartitionedDataSet:
        return PartitionedDataSet(self.pieces.values(), self.world)


def portable_key(key: Any) -> Key:
    """A field's name, or that with the class of its space, since a space belongs to one piece."""
    if isinstance(key, str):
        return key
    if is_qualified(key):
        return key[0], key[1] if isinstance(key[1], type) else type(key[1])
    if isinstance(key, Field):
        raise TypeError("a Field belongs to one piece: give the name that it has in all")
    raise TypeError(f"a field of pieces is a name or (name, space), not {type(key).__name__}")


def keys_for(piece: DataSet, keys: list[Key] | None) -> list[Key] | None:
    """An empty piece may lack the fields, and keeps whichever it has."""
    return keys if piece.num_points else None
