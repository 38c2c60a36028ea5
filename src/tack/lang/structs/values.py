"""Structs on the host: instances, and reading Python's and NumPy's data as records."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from tack.frontend.source.outer import STRUCT_MARK
from tack.frontend.structs import Field, StructType
from tack.ir.types import ScalarType, bf16
from tack.lang import bfloat
from tack.lang.host_data import to_host, unmasked
from tack.pickles import pickled
from tack.runtime.buffers import HostArray
from tack.runtime.recording import this_thread
from tack.runtime.storage import StructValue
from tack.runtime.structs import is_structured

_SPARE_BYTES = 8  # See `StructValue`.


class Instance(StructValue):
    """The base of every struct class. A vector, a matrix or a struct in a field is a view of it."""

    __slots__ = ()
    _tack_defaults: HostArray  # A record.

    def __init__(self, /, *values: Any, **keywords: Any) -> None:
        struct = vars(type(self)).get(STRUCT_MARK)
        if struct is None:
            raise TypeError(f"{type(self).__name__} derives from a struct: decorate it as one too")
        self._record = _padded(self._tack_defaults)
        for name, value in _by_name(struct, values, keywords).items():
            store_field(self._record, struct.fields[name], value)

    @classmethod
    def _over(cls, record: HostArray) -> Self:
        self = object.__new__(cls)
        self._record = record
        return self

    def __repr__(self) -> str:
        fields = self._tack_struct.fields.values()
        shown = [f"{field.name}={_shown(self, field)}" for field in fields]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        names = self._tack_struct.fields
        pairs = [(getattr(self, name), getattr(other, name)) for name in names]
        return all(np.all(first == second) for first, second in pairs)

    __hash__ = None  # type: ignore[assignment]  # It can change.

    def __copy__(self) -> Self:
        return self._over(_padded(self._record))

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        """By its fields' names, so that it still loads once the class has more of them."""
        fields = {name: getattr(self, name) for name in self._tack_struct.fields}
        return pickled("lang.struct", type(self), fields)


def field_property(field: Field) -> property:
    name, type = field.name, field.type

    def get(self: Instance) -> Any:
        value = self._record[name]
        if isinstance(type, StructType):
            return element_of(type, value)
        if type is bf16:  # NumPy has no such type, so this is a copy, where a write would be lost.
            value = bfloat.widened(value)
            value.flags.writeable = False
        return value if field.shape else value.item()

    def set(self: Instance, value: Any) -> None:
        if not self._record.flags.writeable:
            raise AttributeError(
                f"this {self._tack_struct.name} is a copy of an array's element, so a change would "
                f"be lost: write a.{name}[i] = value, or change a copy.copy() of it"
            )
        store_field(self._record, field, value)

    return property(get, set)


def element_of(struct: StructType, record: HostArray) -> Any:
    """An instance over the record or, for a type with no class, NumPy's own scalar."""
    cls: Any = struct.cls
    return record[()] if cls is None else cls._over(record)


def frozen_element(struct: StructType, record: HostArray) -> Any:
    copy = _padded(record)
    copy.flags.writeable = False
    return element_of(struct, copy)


def _padded(record: HostArray) -> HostArray:
    memory = np.zeros(record.itemsize + _SPARE_BYTES, np.uint8)
    copy: HostArray = np.ndarray((), record.dtype, memory)
    copy[...] = record
    return copy


def _shown(instance: Instance, field: Field) -> str:
    """With the fewest digits that tell each number from its neighbours in its own type."""

    def text(value: Any) -> str:
        return f"[{', '.join(map(text, value))}]" if value.ndim else str(value[()])

    if isinstance(field.type, StructType):
        return repr(getattr(instance, field.name))
    value = instance._record[field.name]
    return text(bfloat.widened(value) if field.type is bf16 else value)


def _by_name(
    struct: StructType, values: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    given = dict(zip(struct.fields, values, strict=False))
    problems = [f"is given {len(values)} values"] * (len(values) > len(given))
    problems += [f"is given two values for '{name}'" for name in keywords if name in given]
    problems += [f"has no field '{name}'" for name in keywords if name not in struct.fields]
    if problems:
        raise TypeError(f"{struct.name} {problems[0]}: its fields are {', '.join(struct.fields)}")
    return {**given, **keywords}


def store_field(record: HostArray, field: Field, value: Any) -> None:
    """A scalar fills a vector or a matrix."""
    try:
        if isinstance(field.type, StructType):
            values = as_records(field.type, value)
        else:
            values = to_host(getattr(value, "tolist", lambda: value)(), field.type)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the field '{field.name}': {error}") from None
    if values.shape not in ((), field.shape):
        problem = f"the field '{field.name}' has shape {field.shape}"
        raise ValueError(f"{problem}, but its value has shape {values.shape}")
    record[field.name] = values


def as_records(struct: StructType, values: Any) -> HostArray:
    """From instances, tuples of fields, NumPy's records, or lists of those.

    Records match by their fields' names. As in NumPy, a number stands for every scalar of one.
    """
    if isinstance(values, Instance) and struct.accepts(values._tack_struct):
        values = values._record
    if isinstance(values, (np.ndarray, np.void)) and is_structured(values.dtype):
        return _converted(struct, unmasked(values))
    record = np.zeros((), struct.numpy_dtype)
    if isinstance(values, list) or (isinstance(values, np.ndarray) and values.dtype.kind == "O"):
        items = [as_records(struct, each) for each in values]
        result = np.zeros((len(items), *(items[0].shape if items else ())), record.dtype)
        for position, item in enumerate(items):
            if item.shape != items[0].shape:
                raise ValueError("the lists of structs have different lengths")
            result[position] = item
        return result
    if isinstance(values, tuple) and values and all(_is_whole(struct, each) for each in values):
        return as_records(struct, list(values))
    if isinstance(values, (numbers.Number, np.bool_)):
        values = (values,) * len(struct.fields)
    if not (isinstance(values, tuple) and len(values) == len(struct.fields)):
        given = f"a tuple of {len(values)}" if isinstance(values, tuple) else type(values).__name__
        raise TypeError(
            f"a {struct.name} cannot be made from {given}: give an instance, a tuple of its "
            f"fields ({', '.join(struct.fields)}) or NumPy's records with those"
        )
    for field, value in zip(struct.fields.values(), values, strict=True):
        store_field(record, field, value)
    return record


def _is_whole(struct: StructType, value: object) -> bool:
    return isinstance(value, Instance) and struct.accepts(value._tack_struct)


def _converted(struct: StructType, records: HostArray) -> HostArray:
    if (recording := this_thread.recording) is not None:
        recording.check_settled(records)
    if records.dtype == struct.numpy_dtype:
        return records
    if set(records.dtype.names or ()) != struct.fields.keys():
        raise TypeError(
            f"the records have the fields {', '.join(records.dtype.names or ())}, "
            f"but {struct.name} has {', '.join(struct.fields)}"
        )
    result = np.zeros(records.shape, struct.numpy_dtype)
    for name, type, shape, _ in struct.fields.values():
        column = records[name]
        if (given := column.shape[records.ndim :]) != shape:
            raise ValueError(f"the field '{name}' has shape {shape}, but the records' has {given}")
        if isinstance(type, StructType):
            result[name] = _converted(type, column)
        else:
            result[name] = column if column.dtype == type.numpy_dtype else to_host(column, type)
    return result


def leaf_in(records: HostArray, path: Sequence[str]) -> HostArray:
    return leaf_in(records[path[0]], path[1:]) if path else records


def for_numpy(struct: StructType, records: HostArray) -> HostArray:
    """With float32 for bf16, which NumPy lacks."""
    if not any(leaf.type is bf16 for leaf in struct.leaves):
        return records
    result = np.zeros(records.shape, _without_bf16(struct))
    for path, type, _, _ in struct.leaves:
        column = leaf_in(records, path)
        leaf_in(result, path)[...] = bfloat.widened(column) if type is bf16 else column
    return result


def _without_bf16(type: StructType | ScalarType) -> np.dtype[Any]:
    if isinstance(type, ScalarType):
        return np.dtype(np.float32) if type is bf16 else type.numpy_dtype
    fields = type.fields.values()
    return np.dtype([(f.name, _without_bf16(f.type), f.shape) for f in fields], align=True)
