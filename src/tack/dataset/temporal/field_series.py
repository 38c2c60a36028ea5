"""Following some fields from step to step, in each block and piece by itself."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from tack.arrays.operands import element_of
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.authoring.field_types import with_scalar
from tack.dataset.collection import Collection, Path, leaves_of, with_leaves
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import keys_of
from tack.dataset.pieces.group import portable_key
from tack.dataset.placement import interleaved
from tack.dataset.temporal.steps import datasets_of, have_same_cells, time_of
from tack.dataset.topology import Topology
from tack.lang.elements import DType, parts_of
from tack.lang.ndarray import Array


class _Record(NamedTuple):
    topology: Topology
    element: DType
    state: Any


class FieldSeries(ABC):
    """A step that is refused changes nothing."""

    def __init__(self, fields: Any) -> None:
        keys = keys_of(fields)
        if any(isinstance(key, Field) for key in keys):
            raise TypeError("a Field belongs to one step: give the name that it has in all")
        self._keys = [portable_key(key) for key in keys]
        self._count = 0
        self._time: float | None = None
        self._records: dict[tuple[Path, str, str], _Record] = {}

    @abstractmethod
    def _follow(
        self, data: DataSet, field: Field, state: Any, interval: float
    ) -> tuple[Any, dict[str, Field]]:
        """The field's new state, and the results by suffix. At first `state` is None."""

    def _step(self, data: Any) -> Any:
        parts, records = datasets_of(data), {}
        # A rank may have no part of the mesh, and so no time either.
        time = time_of(data, self._time) if parts else self._time
        interval = math.nan if time is None or self._time is None else time - self._time
        for key in self._keys:
            if parts and not any(key in part.fields for part in parts):
                selected_fields(parts[0], [key])  # This raises, and lists the fields.

        def follow(place: Path, part: DataSet) -> DataSet | None:
            is_optional = isinstance(data, Collection) or not part.num_points
            keys = [key for key in self._keys if key in part.fields or not is_optional]
            result = shallow_copy(part)
            for name, field in selected_fields(part, keys):
                entry = place, name, field.space.on
                state, made = self._follow(part, field, self._state(entry, field), interval)
                records[entry] = _Record(part.topology, element_of(field.values), state)
                for suffix, each in made.items():
                    result.fields[f"{name}_{suffix}", each.space] = each
            return result if keys or not isinstance(data, Collection) else None

        made = {place: follow(place, part) for place, part in leaves_of(data)}
        result = with_leaves(data, {place: x for place, x in made.items() if x is not None})
        for entry in self._records:
            if entry not in records:
                raise ValueError(f"this step is another mesh: it lacks {_named(*entry)}")
        self._records, self._time, self._count = records, time, self._count + 1
        return result

    def _state(self, entry: tuple[Path, str, str], field: Field) -> Any:
        if field.is_discrete:
            raise TypeError(f"{_named(*entry)} holds text or ids, which have no arithmetic")
        if not self._count:
            return None
        if (record := self._records.get(entry)) is None:
            raise ValueError(f"this step is another mesh: the first lacked {_named(*entry)}")
        if not have_same_cells(record.topology, field.space.topology):
            raise ValueError(
                f"this step is another mesh: {_named(*entry)} is on other cells, or on another "
                "device, than before. To compare such steps, probe each with one mesh"
            )
        if (element := element_of(field.values)) != record.element:
            raise ValueError(f"{_named(*entry)} held {record.element!r}, but now {element!r}")
        return record.state


def _named(place: Path, name: str, on: str) -> str:
    where = "".join(f" of {'block' if isinstance(x, str) else 'piece'} {x!r}" for x in place[::-1])
    return f"the field {name!r} on the {on}{where}"


def components_of(field: Field) -> Array:
    """All in one row, so that one kernel serves scalars, vectors and matrices. It may be a view."""
    return interleaved(field.values, field.space.topology.device)._as_scalars()


def shaped_like(field: Field, components: Array, unit: Any) -> Field:
    """It gets no roles, which stay with the field itself."""
    element = with_scalar(field.values, parts_of(components.dtype)[0])
    values = Array(element, (field.space.size,), components._buffers[0], True, components.device)
    return Field(field.space, values, unit, component_names=field.component_names)
