"""The arguments that algorithms have in common."""

from typing import Any

from tack.arrays.operands import Operand, element_of, width_of
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field, check_belongs
from tack.dataset.fields import is_qualified, keys_of
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.spaces import H1


def check_dataset(data: Any) -> None:
    if not isinstance(data, DataSet):
        hint = ": convert it with vtk_to_dataset" if hasattr(data, "GetClassName") else ""
        if isinstance(data, PartitionedDataSet):
            hint = ": call this on each of its pieces, or on merge_pieces(data)"
        elif isinstance(data, Collection):
            hint = ": call this on one of its blocks, or on its merged()"
        raise TypeError(f"data must be a DataSet, not {type(data).__name__}{hint}")


def field_of(data: DataSet, field: Any) -> Field:
    """From a field of this dataset's topology, a name, or a name with a space."""
    check_dataset(data)
    if isinstance(field, Field):
        found = field.computed(data)
        check_belongs(found, data.topology)
        return found
    if not isinstance(field, str) and not is_qualified(field):
        raise TypeError(f"a field is a Field, a name or (name, space), not {type(field).__name__}")
    return data.fields[field].computed(data)


def selected_fields(data: DataSet, fields: Any) -> list[tuple[str, Field]]:
    """From None for all, one key or several. A bare name selects its fields in every space."""
    check_dataset(data)
    if fields is None:
        return data.fields.pairs()
    keys = keys_of(fields)
    for key in keys:
        if not isinstance(key, str) and not is_qualified(key):
            raise TypeError(f"fields lists names or (name, space), not {type(key).__name__}")
    return list(dict.fromkeys(pair for key in keys for pair in data.fields.all_of(key)))


def point_field(data: DataSet, field: Any, role: str) -> Field:
    """A scalar field on the points, which the algorithm `role` needs."""
    check_dataset(data)
    is_on_points = isinstance(field, str) and (field, H1) in data.fields
    found = field_of(data, (field, H1) if is_on_points else field)  # Cells may have the name too.
    if found.space.on != "points":
        raise ValueError(
            f"{role} needs a field on the points, not on the {found.space.on}: "
            "make one with project(data, field, H1(data))"
        )
    if width_of(found.values) is not None:
        raise TypeError(f"{role} needs a field of scalars, not of {element_of(found.values)!r}")
    return found


def positions_of(data: DataSet) -> Operand:
    """The position of each point, relative to the origin."""
    check_dataset(data)
    if data.geometry.space.on != "points":
        raise NotImplementedError(
            "this needs one position per point, but the geometry is in L2: "
            "set data.geometry = project(data, data.geometry, H1(data))"
        )
    return data.geometry.values
