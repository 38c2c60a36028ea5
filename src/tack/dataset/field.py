"""A field: values in a space, with the labels that describe them."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from tack.arrays.operands import Operand, dtype_of, element_of, flat, width_of
from tack.dataset.arithmetic import Arithmetic
from tack.dataset.placement import check_on
from tack.dataset.spaces import Space
from tack.dataset.topology import StructuredTopology, Topology
from tack.surface import public

# The attributes of VTK, in the order of its numbers for them.
ROLES = (
    "scalars", "vectors", "normals", "texture_coordinates", "tensors", "global_ids",
    "pedigree_ids", "edge_flags", "tangents", "rational_weights", "higher_order_degrees",
    "process_ids",
)  # fmt: skip
_NAMING_ROLES = "global_ids", "pedigree_ids", "process_ids"
_LABELS = "unit", "roles", "component_names", "strings", "_file_notes"


@public("space", "values", "unit", "roles", "component_names", "strings", "gradient")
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
        if (scalar := dtype_of(values)).stored is not scalar:
            raise TypeError(
                f"a field holds integers, f32 or f64, not {scalar!r}: convert it with .astype()"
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

    def labels(self) -> dict[str, Any]:
        """All that describes the values, apart from the labels that have their defaults."""
        return {name: x for name, x in vars(self).items() if name in _LABELS and x is not None}

    @staticmethod
    def labelled(space: Space, values: Operand, labels: Mapping[str, Any]) -> "Field":
        if "_formula" in labels:
            field: Field = labels["_formula"]._in(None, space)
            labels = {name: x for name, x in labels.items() if name != "_formula"}
        else:
            field = Field(space, values)
        vars(field).update(labels)
        return field

    def like(self, space: Space, values: Operand) -> "Field":
        """The same quantity elsewhere, and so with the same labels."""
        return self.labelled(space, values, self.labels())

    # Expressions override these. `data` is a dataset, which this module cannot name.

    def computed(self, data: Any) -> "Field":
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
    def is_portable(self) -> bool:
        """Whether it only names its inputs, and so serves any dataset that has them."""
        return False

    @property
    def is_discrete(self) -> bool:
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
    if space.on == "corners" and topology.num_cells and topology.links().SIZE:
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
        found = found.computed(None)
    check_belongs(found, field.space.topology, "the gradient")
    width = 3 * (width_of(field.values) or 1)
    if width_of(found.values) != width:
        raise TypeError(f"the gradient needs {width} components, not {element_of(found.values)!r}")
    if found.space.on in ("faces", "edges"):
        raise ValueError(f"a gradient is on the points, cells or corners, not the {found.space.on}")
    return found


def check_belongs(field: Any, topology: Topology, role: str = "the field") -> None:
    if not isinstance(field, Field):
        raise TypeError(
            f"{role} must be a Field, not {type(field).__name__}: use Field(space, values)"
        )
    if field.space.topology is not topology:
        raise ValueError(f"{role} belongs to another topology than the dataset's")
