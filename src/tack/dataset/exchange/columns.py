"""One of VTK's arrays as plain data, with all that describes it, and the way back."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from tack.dataset.exchange.arrays import host_values, vtk_array_over
from tack.dataset.exchange.library import core, is_a, numpy_support
from tack.dataset.field import ROLES
from tack.lang.internal import HostArray

# The numbers of components that VTK allows for a role. Scalars may have any, and the rest have 1.
_WIDTHS = {
    **dict.fromkeys(("vectors", "normals", "tangents", "higher_order_degrees"), (3,)),
    "texture_coordinates": (1, 2, 3),
    "tensors": (6, 9),
}


class Column(NamedTuple):
    """`values` has a row for each tuple, of numbers or of Python strings.

    `labels` are those of a `Field`. Their `_file_notes` have the array's "vtk_type", and for an
    array that had no name, the "stand_in" that it was given.
    """

    name: str
    values: HostArray
    labels: Mapping[str, Any]

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "OU"

    @property
    def width(self) -> int:
        return int(np.prod(self.values.shape[1:]))

    @property
    def roles(self) -> frozenset[str]:
        return frozenset(self.labels.get("roles", ()))

    @property
    def notes(self) -> Mapping[str, Any]:
        notes: Mapping[str, Any] = self.labels.get("_file_notes", {})
        return notes


def labels_of(vtk_type: int, unit: Any, roles: Any, component_names: list[Any]) -> dict[str, Any]:
    names = tuple(name or None for name in component_names) if any(component_names) else None
    labels = {"unit": unit, "roles": frozenset(roles), "component_names": names}
    return {key: x for key, x in labels.items() if x} | {"_file_notes": {"vtk_type": vtk_type}}


def unused_name(wanted: str, taken: Container[str], number: int) -> str:
    while wanted in taken:
        wanted += f"_{number}"
    return wanted


def text_of(text: Any) -> Any:
    """VTK gives bytes for what is not UTF-8, which older files have in Latin-1."""
    return text.decode("latin-1") if isinstance(text, bytes) else text


# --- From VTK ---


def columns_of(table: Any) -> list[Column]:
    """The arrays of a `vtkFieldData`, each with a name of its own."""
    arrays = [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays() if table else 0)]
    has_roles = is_a(table, "vtkDataSetAttributes")
    holders = {role: table.GetAbstractAttribute(k) for k, role in enumerate(ROLES) if has_roles}
    given = {text_of(each.GetName()) for each in arrays if each is not None}
    columns: dict[str, Column] = {}
    for k, source in enumerate(arrays):
        if source is None:
            continue
        roles = [role for role, holder in holders.items() if holder is source]
        name, values, labels = column_of(source, roles)
        if not name or name in columns:
            wanted = name or (roles[0] if roles else f"array_{k}")
            stand_in = unused_name(wanted, given | columns.keys(), k)
            labels["_file_notes"].update({} if name else {"stand_in": stand_in})
            name = stand_in
        columns[name] = Column(name, values, labels)
    return list(columns.values())


def column_of(source: Any, roles: Any = ()) -> Column:
    width, key = source.GetNumberOfComponents(), core.vtkDataArray.UNITS_LABEL()
    if is_a(source, "vtkDataArray"):
        values = host_values(source)
    else:
        texts = (source.GetVariantValue(k).ToString() for k in range(source.GetNumberOfValues()))
        values = np.array([text_of(each) for each in texts], object)
        values = values if width == 1 else values.reshape(-1, width)
    has_unit = source.HasInformation() and source.GetInformation().Has(key)
    unit = text_of(source.GetInformation().Get(key)) if has_unit else None
    named = range(width if source.HasAComponentName() else 0)
    names = [text_of(source.GetComponentName(k)) for k in named]
    labels = labels_of(source.GetDataType(), unit, roles, names)
    return Column(text_of(source.GetName()) or "", values, labels)


# --- To VTK ---


def narrowed(column: Column) -> Column:
    """In the type that VTK had for it, if that changes no value."""
    vtk_type = column.notes.get("vtk_type", core.VTK_BIT)
    if vtk_type == core.VTK_BIT:
        return column
    with np.errstate(all="ignore"):
        values = column.values.astype(numpy_support.get_numpy_array_type(vtk_type), copy=False)
    is_exact = values is column.values or np.array_equal(values, column.values, equal_nan=True)
    return column._replace(values=values) if is_exact else column


def vtk_array_of(column: Column) -> Any:
    """A note on the type counts only while it fits, since the values may have been replaced."""
    name, values, labels = column
    noted = column.notes.get("vtk_type")
    if column.is_text:
        result = _string_array(column)
    elif noted == core.VTK_BIT and values.dtype == np.uint8 and values.max(initial=0) <= 1:
        result = core.vtkBitArray()
        result.DeepCopy(vtk_array_over(values))
    else:
        types = numpy_support.get_vtk_to_numpy_typemap()
        fits = noted != core.VTK_BIT and noted in types and values.dtype == types[noted]
        result = vtk_array_over(values, vtk_type=noted if fits else None)
    result.SetName(name or None)
    if len(names := labels.get("component_names") or ()) == column.width:
        for k, component in enumerate(names):
            if component is not None:
                result.SetComponentName(k, component)
    if labels.get("unit") is not None:
        result.GetInformation().Set(core.vtkDataArray.UNITS_LABEL(), str(labels["unit"]))
    return result


def _string_array(column: Column) -> Any:
    strings = core.vtkStringArray()
    strings.SetNumberOfComponents(column.width)
    for text in column.values.ravel().tolist():
        if not isinstance(text, str) or "\0" in text:
            raise ValueError(f"VTK cannot hold {text!r} among the strings of {column.name!r}")
        strings.InsertNextValue(text)
    return strings


def fill_table(table: Any, columns: list[Column], *, names_all: bool) -> None:
    """Unless `names_all`, an array that had no name has none again. A later role wins."""
    names: set[str] = set()
    for column in columns:
        if column.name in names:
            raise ValueError(f"VTK cannot hold two arrays named {column.name!r} in one place")
        names.add(column.name)
        is_unnamed = not names_all and column.notes.get("stand_in") == column.name
        place = table.AddArray(vtk_array_of(column._replace(name="") if is_unnamed else column))
        for role in column.roles:
            is_wide_enough = role == "scalars" or column.width in _WIDTHS.get(role, (1,))
            if not is_wide_enough or (column.is_text and role != "pedigree_ids"):
                kind = "text" if column.is_text else f"{column.width} components"
                raise ValueError(f"VTK cannot take {column.name!r}, with {kind}, as its {role}")
            table.SetActiveAttribute(place, ROLES.index(role))
