"""The mapping in which a dataset keeps its fields, and the keys that select from it.

Pickles of format 1 look for `Field` here too.
"""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeAlias

from tack.dataset.field import Field, check_belongs
from tack.dataset.spaces import Space
from tack.dataset.topology import Topology
from tack.surface import public

Key: TypeAlias = str | tuple[str, Space | type[Space]]


def is_qualified(key: Any) -> bool:
    """Whether this is a name with a space or a class of spaces."""
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], str)):
        return False
    return isinstance(key[1], Space) or (isinstance(key[1], type) and issubclass(key[1], Space))


def keys_of(fields: Any) -> list[Any]:
    return [fields] if isinstance(fields, (str, Field)) or is_qualified(fields) else list(fields)


class FieldLacking(Exception):
    """The base of the errors for which a block is left out of a collection's result."""


class NoSuchField(KeyError, FieldLacking):
    """A key that a dataset's fields do not have."""


@public("keys", "values", "items", "get", "pop", "popitem", "clear", "update", "setdefault")
class Fields(MutableMapping[Key, Field]):
    """A dataset's fields in order, by name, or by `(name, space)` where a name has several."""

    # Formulas need the dataset. Only the copy that it hands out has it, so that there is no cycle.
    _data: Any = None

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._named: dict[str, list[Field]] = {}

    def _of(self, data: Any) -> "Fields":
        shared = Fields(self._topology)
        shared._named, shared._data = self._named, data
        return shared

    def _found(self, field: Field) -> Field:
        is_stored = field._formula is None or self._data is None
        return field if is_stored else field._in(self._data, field.space, is_snapshot=True)

    def matching(self, key: Any) -> list[tuple[str, Field]]:
        if isinstance(key, str):
            return [(key, self._found(field)) for field in self._named.get(key, ())]
        if not is_qualified(key):
            return []
        return [pair for pair in self.matching(key[0]) if _is_in(pair[1], key[1])]

    def all_of(self, key: Any) -> list[tuple[str, Field]]:
        if not (found := self.matching(key)):
            raise NoSuchField(f"there is no field {key!r}: the fields are {list(self._named)}")
        return found

    def pairs(self) -> list[tuple[str, Field]]:
        return [(name, self._found(x)) for name, fields in self._named.items() for x in fields]

    def carry(
        self,
        chosen: list[tuple[str, Field]],
        carry: Callable[[Field], Field | None],
        *,
        is_copy: bool = False,
    ) -> None:
        """Add another dataset's fields, each as `carry` makes it, or not if that gives None.

        A formula stays one if its inputs have come too, and otherwise its values are carried.
        `is_copy` says that the mesh is the same in all but its device or its origin.
        """
        pending = sorted(chosen, key=lambda pair: pair[1]._formula is not None)
        while pending:
            # A formula may be waiting for a later one, so any that is ready goes first.
            ready = (x for x in pending if x[1]._can_follow(self._data, is_copy=is_copy))
            follower = None if pending[0][1]._formula is None else next(ready, None)
            name, field = pending.pop(pending.index(follower) if follower else 0)
            if follower:
                self[name, type(field.space)] = field._in(None, field.space.like(self._topology))
            elif carried := carry(field.computed(None)):
                self[name, carried.space] = carried
        for name, _ in chosen:
            if name in self._named:
                self._named[name] = self._named.pop(name)  # Back into their order.

    def __getitem__(self, key: Key) -> Field:
        (name, field), *others = found = self.all_of(key)
        if others:
            spaces = " and ".join(type(each.space).__name__ for _, each in found)
            raise KeyError(
                f"the name {name!r} has fields in {spaces}: "
                f"choose one, as in ({name!r}, {type(field.space).__name__})"
            )
        return field._in(self._data, field.space)

    def __setitem__(self, key: Key, field: Field) -> None:
        """A bare name replaces its one field. Otherwise only the one in the same space goes."""
        if not isinstance(key, str) and not is_qualified(key):
            raise TypeError(f"a field's key is a name or (name, space), not {key!r}")
        name = key if isinstance(key, str) else key[0]
        field = field._kept_in(self._data, name) if isinstance(field, Field) else field
        check_belongs(field, self._topology, f"the field {name!r}")
        if not isinstance(key, str) and not _is_in(field, key[1]):
            raise ValueError(f"the field {name!r} is in {field.space!r}, not in {key[1]!r}")
        fields = self._named.setdefault(name, [])
        if isinstance(key, str) and len(fields) == 1:
            fields.clear()
        spaces = [each.space for each in fields]
        place = spaces.index(field.space) if field.space in spaces else len(fields)
        fields[place : place + 1] = [field]

    def __delitem__(self, key: Key) -> None:
        field, name = self[key], key if isinstance(key, str) else key[0]
        self._named[name] = [x for x in self._named[name] if x.space is not field.space]
        if not self._named[name]:
            del self._named[name]

    def __contains__(self, key: object) -> bool:
        return bool(self.matching(key))

    def __iter__(self) -> Iterator[Key]:
        for name, field in self.pairs():
            yield name if len(self._named[name]) == 1 else (name, field.space)

    def __len__(self) -> int:
        return sum(map(len, self._named.values()))

    def __repr__(self) -> str:
        return repr(dict(self))


def _is_in(field: Field, space: Space | type[Space]) -> bool:
    return isinstance(field.space, space) if isinstance(space, type) else field.space is space
