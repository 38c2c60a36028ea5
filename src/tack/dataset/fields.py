"""Fields, and the mapping in which a dataset keeps them."""

from collections.abc import Iterator, MutableMapping
from typing import Any, TypeAlias

from tack.arrays.operands import Operand, element_of, flat
from tack.dataset.placement import check_on
from tack.dataset.spaces import Space
from tack.dataset.topology import Topology


class Field:
    """Scalars, vectors or matrices in a space. `values` is a Tack or implicit array, not copied."""

    def __init__(self, space: Space, values: Operand, unit: Any = None) -> None:
        if not isinstance(space, Space):
            raise TypeError(f"space must be a space such as H1(data), not {space!r}")
        if not isinstance(values, Operand):
            raise TypeError(
                f"a field's values are a Tack or implicit array, not {type(values).__name__}: "
                "make one with tack.array(...)"
            )
        if values.size != space.size:
            is_table = len(values.shape) == 2 and values.shape[0] == space.size
            hint = f": for vectors, use the dtype tack.vec({values.shape[-1]})" if is_table else ""
            raise ValueError(
                f"{type(space).__name__} needs {space.size} values, for the {space.on}, "
                f"not {values.size}{hint}"
            )
        check_on(space.topology.device, values, "the values")
        self._space, self._values, self.unit = space, flat(values), unit

    @property
    def space(self) -> Space:
        """Where the values are, and what the field is between them."""
        return self._space

    @property
    def values(self) -> Operand:
        """The array, with `space.size` elements."""
        return self._values

    def __repr__(self) -> str:
        unit = "" if self.unit is None else f" in {self.unit}"
        kind = f"{type(self.space).__name__} on {self.space.on}"
        return f"<Field: {self.space.size:,} {element_of(self.values)!r}{unit}, {kind}>"


Key: TypeAlias = str | tuple[str, Space | type[Space]]


def is_qualified(key: Any) -> bool:
    """Whether this is a name with a space or a class of spaces."""
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], str)):
        return False
    return isinstance(key[1], Space) or (isinstance(key[1], type) and issubclass(key[1], Space))


def check_belongs(field: Any, topology: Topology, role: str = "the field") -> None:
    if not isinstance(field, Field):
        raise TypeError(
            f"{role} must be a Field, not {type(field).__name__}: use Field(space, values)"
        )
    if field.space.topology is not topology:
        raise ValueError(f"{role} belongs to another topology than the dataset's")


class Fields(MutableMapping[Key, Field]):
    """A dataset's fields in order, by name, or by `(name, space)` where a name has several."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._named: dict[str, list[Field]] = {}

    def _matching(self, key: Any) -> list[tuple[str, Field]]:
        if isinstance(key, str):
            return [(key, field) for field in self._named.get(key, ())]
        if not is_qualified(key):
            return []
        return [pair for pair in self._matching(key[0]) if _is_in(pair[1], key[1])]

    def _all_of(self, key: Any) -> list[tuple[str, Field]]:
        if not (found := self._matching(key)):
            raise KeyError(f"there is no field {key!r}: the fields are {list(self._named)}")
        return found

    def _pairs(self) -> list[tuple[str, Field]]:
        return [(name, field) for name, fields in self._named.items() for field in fields]

    def __getitem__(self, key: Key) -> Field:
        (name, field), *others = found = self._all_of(key)
        if others:
            spaces = " and ".join(type(each.space).__name__ for _, each in found)
            raise KeyError(
                f"the name {name!r} has fields in {spaces}: "
                f"choose one, as in ({name!r}, {type(field.space).__name__})"
            )
        return field

    def __setitem__(self, key: Key, field: Field) -> None:
        """A bare name replaces its one field. Otherwise only the one in the same space goes."""
        if not isinstance(key, str) and not is_qualified(key):
            raise TypeError(f"a field's key is a name or (name, space), not {key!r}")
        name = key if isinstance(key, str) else key[0]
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
        self._named[name].remove(field)
        if not self._named[name]:
            del self._named[name]

    def __contains__(self, key: object) -> bool:
        return bool(self._matching(key))

    def __iter__(self) -> Iterator[Key]:
        for name, field in self._pairs():
            yield name if len(self._named[name]) == 1 else (name, field.space)

    def __len__(self) -> int:
        return sum(map(len, self._named.values()))

    def __repr__(self) -> str:
        return repr(dict(self))


def _is_in(field: Field, space: Space | type[Space]) -> bool:
    return isinstance(field.space, space) if isinstance(space, type) else field.space is space
