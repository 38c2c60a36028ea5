"""Fields, and the mapping in which a dataset keeps them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, TypeAlias

from tack.arrays.operands import Operand, dtype_of, element_of, flat, width_of
from tack.dataset.arithmetic import Arithmetic
from tack.dataset.placement import check_on
from tack.dataset.spaces import Space
from tack.dataset.topology import StructuredTopology, Topology

# The attributes of VTK, in the order of its numbers for them.
ROLES = (
    "scalars", "vectors", "normals", "texture_coordinates", "tensors", "global_ids",
    "pedigree_ids", "edge_flags", "tangents", "rational_weights", "higher_order_degrees",
    "process_ids",
)  # fmt: skip
_NAMING_ROLES = "global_ids", "pedigree_ids", "process_ids"
_LABELS = "unit", "roles", "component_names", "strings", "_file_notes"


class Field(Arithmetic):
    """Scalars, vectors or matrices in a space. `values` is a Tack or implicit array, not copied.

    On a grid, an array of several dimensions has the grid's shape reversed: `(nz, ny, nx)`.
    `roles` says what the values are to VTK, such as the active "scalars", or "normals".
    `component_names` has a name, or None, for each component. With `strings`, the field is text,
    and its values are positions in that list. Filters and files keep all of these.

    Expressions take the derivatives from `gradient`, if there is one. Operators and NumPy's ufuncs
    on fields build expressions, which are fields too.
    """

    roles: frozenset[str] = frozenset()
    component_names: tuple[str | None, ...] | None = None
    strings: tuple[str, ...] | None = None
    # How a file or a VTK object held the values, in plain data, so that they go back the same way.
    _file_notes: Mapping[str, Any] = MappingProxyType({})
    _gradient: "Field | None" = None
    # The terms of an expression that a dataset keeps in the place of values.
    _formula: Any = None

    def __init__(
        self,
        space: Space,
        values: Operand,
        unit: Any = None,
        *,
        roles: str | Iterable[str] = (),
        component_names: Iterable[str | None] | None = None,
        strings: Iterable[str] | None = None,
        gradient: "Field | Operand | None" = None,
    ) -> None:
        if not isinstance(space, Space):
            raise TypeError(f"space must be a space such as H1(data), not {space!r}")
        if not isinstance(values, Operand):
            raise TypeError(
                f"a field's values are a Tack or implicit array, not {type(values).__name__}: "
                "make one with tack.array(...)"
            )
        if values.shape != (space.size,):
            _check_shape(space, values)
        check_on(space.topology.device, values, "the values")
        self._space, self._values, self.unit = space, flat(values), unit
        if roles:
            self.roles = _checked_roles(roles)
        if component_names is not None:
            self.component_names = _checked_names(component_names, values)
        if strings is not None:
            self.strings = _checked_strings(strings, values)
        if gradient is not None:
            self.gradient = gradient

    def _labels(self) -> dict[str, Any]:
        """All that describes the values, apart from the labels that have their defaults."""
        return {name: x for name, x in vars(self).items() if name in _LABELS and x is not None}

    @staticmethod
    def _labelled(space: Space, values: Operand, labels: Mapping[str, Any]) -> "Field":
        if "_formula" in labels:
            field: Field = labels["_formula"]._in(None, space)
            labels = {name: x for name, x in labels.items() if name != "_formula"}
        else:
            field = Field(space, values)
        vars(field).update(labels)
        return field

    def _like(self, space: Space, values: Operand) -> "Field":
        """The same quantity elsewhere, and so with the same labels."""
        return self._labelled(space, values, self._labels())

    # Expressions override these. `data` is a dataset, which this module cannot name.

    def _computed(self, data: Any) -> "Field":
        """With stored values. Any names that it has are those of the fields of `data`."""
        return self

    def _kept_in(self, data: Any, name: str) -> "Field":
        """What the fields of `data` hold, if this is put there."""
        return self

    def _in(self, data: Any, space: Space, *, is_snapshot: bool = False) -> "Field":
        """A formula as one of `data`. A snapshot computes its values only once."""
        return self

    def _can_follow(self, result: Any, *, is_copy: bool) -> bool:
        """Whether this is a formula that means the same in `result`, with the fields it has."""
        return False

    @property
    def _is_portable(self) -> bool:
        """Whether it only names its inputs, and so serves any dataset that has them."""
        return False

    @property
    def _is_discrete(self) -> bool:
        """Whether the values only name things, so that a mean of them is meaningless."""
        return self.strings is not None or not self.roles.isdisjoint(_NAMING_ROLES)

    @property
    def space(self) -> Space:
        """Where the values are, and what the field is between them."""
        return self._space

    @property
    def values(self) -> Operand:
        """The array, with `space.size` elements."""
        return self._values

    @property
    def gradient(self) -> "Field | None":
        """Its component 3i + j is the derivative of component i along axis j. Filters drop it."""
        return self._gradient

    @gradient.setter
    def gradient(self, gradient: "Field | Operand | None") -> None:
        self._gradient = None if gradient is None else _checked_gradient(gradient, self)

    def __repr__(self) -> str:
        unit = "" if self.unit is None else f" in {self.unit}"
        kind = f"{type(self.space).__name__} on {self.space.on}"
        element = repr(element_of(self.values)) if self.strings is None else "strings"
        roles = "".join(f", {role}" for role in ROLES if role in self.roles)
        return f"<Field: {self.space.size:,} {element}{unit}, {kind}{roles}>"


def _check_shape(space: Space, values: Operand) -> None:
    if values.size != space.size:
        is_table = len(values.shape) > 1 and values.size == space.size * values.shape[-1]
        hint = f": for vectors, use the dtype tack.vec({values.shape[-1]})" if is_table else ""
        raise ValueError(
            f"{type(space).__name__} needs {space.size} values, for the {space.on}, "
            f"not {values.size}{hint}"
        )
    given, wanted = tuple(n for n in values.shape if n != 1), _shape_of(space)
    if len(given) < 2 or not values.size or given == tuple(n for n in wanted if n != 1):
        return
    if len(wanted) > 1 and given == tuple(n for n in wanted[::-1] if n != 1):
        hint = "x runs fastest, so transpose an array that is indexed [x, y, z]"
    else:
        hint = "if they are in the right order, pass values.reshape(-1)"
    raise ValueError(
        f"values for the {space.on} of this mesh need the shape {wanted}, "
        f"not {values.shape}: {hint}"
    )


def _shape_of(space: Space) -> tuple[int, ...]:
    topology = space.topology
    if space.on == "corners" and topology.num_cells and topology._links().SIZE:
        return topology.num_cells, space.size // topology.num_cells
    if isinstance(topology, StructuredTopology) and space.on in ("points", "cells"):
        return (topology.point_dims if space.on == "points" else topology.cell_dims)[::-1]
    return (space.size,)


def _checked_roles(roles: str | Iterable[str]) -> frozenset[str]:
    given = frozenset([roles] if isinstance(roles, str) else roles)
    if not given.issubset(ROLES):
        raise ValueError(f"roles must be among {', '.join(ROLES)}, unlike {roles!r}")
    return given


def _checked_names(names: Iterable[str | None], values: Operand) -> tuple[str | None, ...]:
    given, width = (names,) if isinstance(names, str) else tuple(names), width_of(values) or 1
    if len(given) != width or not all(name is None or isinstance(name, str) for name in given):
        raise ValueError(f"component_names needs a string for each of {width}, not {names!r}")
    return given


def _checked_strings(strings: Iterable[str], values: Operand) -> tuple[str, ...]:
    given = (strings,) if isinstance(strings, str) else tuple(strings)
    if dtype_of(values).is_float or not all(isinstance(text, str) for text in given):
        raise TypeError("a field of text needs a list of strings, and integers that index it")
    if values.size and not 0 <= values.min() <= values.max() < len(given):
        raise ValueError(f"the values must be positions among the {len(given)} strings")
    return tuple(map(str, given))


def _checked_gradient(gradient: Field | Operand, field: Field) -> Field:
    found = Field(field.space, gradient) if isinstance(gradient, Operand) else gradient
    if isinstance(found, Field):
        found = found._computed(None)
    check_belongs(found, field.space.topology, "the gradient")
    width = 3 * (width_of(field.values) or 1)
    if width_of(found.values) != width:
        raise TypeError(f"the gradient needs {width} components, not {element_of(found.values)!r}")
    if found.space.on in ("faces", "edges"):
        raise ValueError(f"a gradient is on the points, cells or corners, not the {found.space.on}")
    return found


Key: TypeAlias = str | tuple[str, Space | type[Space]]


def is_qualified(key: Any) -> bool:
    """Whether this is a name with a space or a class of spaces."""
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], str)):
        return False
    return isinstance(key[1], Space) or (isinstance(key[1], type) and issubclass(key[1], Space))


def keys_of(fields: Any) -> list[Any]:
    return [fields] if isinstance(fields, (str, Field)) or is_qualified(fields) else list(fields)


def check_belongs(field: Any, topology: Topology, role: str = "the field") -> None:
    if not isinstance(field, Field):
        raise TypeError(
            f"{role} must be a Field, not {type(field).__name__}: use Field(space, values)"
        )
    if field.space.topology is not topology:
        raise ValueError(f"{role} belongs to another topology than the dataset's")


class FieldLacking(Exception):
    """The base of the errors for which a block is left out of a collection's result."""


class NoSuchField(KeyError, FieldLacking):
    """A key that a dataset's fields do not have."""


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

    def _matching(self, key: Any) -> list[tuple[str, Field]]:
        if isinstance(key, str):
            return [(key, self._found(field)) for field in self._named.get(key, ())]
        if not is_qualified(key):
            return []
        return [pair for pair in self._matching(key[0]) if _is_in(pair[1], key[1])]

    def _all_of(self, key: Any) -> list[tuple[str, Field]]:
        if not (found := self._matching(key)):
            raise NoSuchField(f"there is no field {key!r}: the fields are {list(self._named)}")
        return found

    def _pairs(self) -> list[tuple[str, Field]]:
        return [(name, self._found(x)) for name, fields in self._named.items() for x in fields]

    def _carry(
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
                self[name, type(field.space)] = field._in(None, field.space._like(self._topology))
            elif carried := carry(field._computed(None)):
                self[name, carried.space] = carried
        for name, _ in chosen:
            if name in self._named:
                self._named[name] = self._named.pop(name)  # Back into their order.

    def __getitem__(self, key: Key) -> Field:
        (name, field), *others = found = self._all_of(key)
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
