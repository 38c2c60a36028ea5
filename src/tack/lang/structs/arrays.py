"""Arrays of structs. Each keeps its memory in ordinary arrays, which do most of its work."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tack.frontend import signature as specs
from tack.frontend.structs import Leaf, StructType, struct_of_class
from tack.ir.types import ScalarType, u8
from tack.lang.elements import element_type, is_struct, not_for_structs
from tack.lang.host_data import to_host
from tack.lang.ndarray import Array, allocate
from tack.lang.structs.values import as_records, for_numpy, frozen_element, leaf_in
from tack.pickles import pickled
from tack.runtime import structs, windows
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.devices import Device, resolve_device
from tack.runtime.exported import ExportedMemory
from tack.runtime.geometry import Geometry
from tack.runtime.recording import now_and_in_replays
from tack.runtime.storage import described

# These mean nothing for structs, so a field can have such a name.
_FOR_NUMBERS = (
    "sum", "mean", "min", "max", "any", "all", "argmin", "argmax", "real", "imag", "conj",
    "conjugate", "item",
)  # fmt: skip


def is_reserved(name: str) -> bool:
    """Whether an array of structs has an attribute of this name, on the host or in kernels."""
    return name == "flat" or (hasattr(StructArray, name) and name not in _FOR_NUMBERS)


class _Spec(specs.StructArraySpec):
    """Code that asks what numbers an array holds was not written for structs, and stops here."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("element", "element_shape"):
            raise AttributeError(name)
        raise not_for_structs(self.type.name)


class StructArray(Array):
    """An array of structs. Each field is an attribute, and gives a view of that field's values.

    With the layout "aos", its one store has a vector of words for each record. With "soa", it has
    a store for each leaf.
    """

    __slots__ = ("_stores", "_struct")

    def __init__(self, struct: StructType, stores: Sequence[Array], *, is_soa: bool) -> None:
        self._struct, self._stores = struct, tuple(stores)
        shape = self._shape = stores[0]._shape
        self._device = stores[0]._device
        if is_soa:
            memory = tuple([each for store in stores for each in store._memory])
            spec, self._scalars = described(u8, (len(memory),), shape, memory, is_soa=True)
            self._writable = tuple([each for store in stores for each in store._writable])
        else:
            whole, self._scalars, memory = structs.described_records(
                struct, shape, stores[0]._memory[0]
            )
            spec = whole.memory
            self._writable = stores[0]._writable * len(memory)
        self._spec = _Spec(weakref.ref(struct), spec)  # type: ignore[assignment]
        self._memory = memory
        self._summarize()
        for buffer in memory if is_soa else memory[:1]:
            buffer.note_view(self)

    # --- Description ---

    @property
    def dtype(self) -> Any:
        """The struct's class, or NumPy's structured dtype if it has none."""
        return self._struct.cls or self._struct.numpy_dtype

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take, with any padding between their fields."""
        return sum(store.nbytes for store in self._stores)

    @property
    def _is_view(self) -> bool:
        return self._stores[0]._is_view

    @property
    def _buffers(self) -> tuple[DeviceBuffer, ...]:
        raise not_for_structs(self._struct.name)

    # --- Fields ---

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._struct.fields:
            raise AttributeError(self._no_field(name))
        return self._field(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or is_reserved(name):
            super().__setattr__(name, value)
        else:
            getattr(self, name)[...] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._struct.fields]

    def _no_field(self, name: str) -> str:
        fields = ", ".join(self._struct.fields)
        return f"an array of {self._struct.name} has no field '{name}': its fields are {fields}"

    def _field(self, name: str) -> Array:
        if name not in self._struct.fields:
            raise ValueError(self._no_field(name))  # As NumPy's `a[name]` does.
        field = self._struct.fields[name]
        leaves = [leaf for leaf in self._struct.leaves if leaf.path[0] == name]
        if not isinstance(inner := field.type, StructType):
            return self._leaf(leaves[0])
        if self._spec.is_soa:
            return StructArray(inner, [self._leaf(leaf) for leaf in leaves], is_soa=True)
        words = Leaf((name,), structs.word_of(inner), (_words_in(inner),), field.offset)
        return StructArray(inner, [self._leaf(words)], is_soa=False)

    def _leaf(self, leaf: Leaf) -> Array:
        if self._spec.is_soa:
            return self._stores[self._struct.leaves.index(leaf)]
        place = structs.field_geometry(self._stores[0]._window(), leaf)
        return self._stores[0]._view(place, element_type(leaf.type, leaf.shape))

    # --- Reading on the host ---

    def numpy(self) -> HostArray:
        """A copy, as one of NumPy's structured arrays. It waits for the device."""
        return for_numpy(self._struct, self._values())

    def _values(self) -> HostArray:
        dtype = self._struct.numpy_dtype
        if not self._spec.is_soa:
            return self._stores[0]._values().reshape(-1).view(dtype).reshape(self._shape)
        records = np.zeros(self._shape, dtype)
        for leaf, store in zip(self._struct.leaves, self._stores, strict=True):
            leaf_in(records, leaf.path)[...] = store._values().reshape(store._host_shape)
        return records

    def __getitem__(self, index: Any) -> Any:
        """A view as for any array, or a field's by its name. One element is a read-only copy."""
        if isinstance(index, str):
            return self._field(index)
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) != self.ndim or not all(map(_is_a_position, parts)):
            return self._with(lambda store: store[index])
        record = np.zeros((), self._struct.numpy_dtype)
        for store, column in zip(self._stores, self._columns(record), strict=True):
            column[...] = to_host(store[index], store.scalar_dtype)
        return frozen_element(self._struct, record)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, str):
            self._field(index)[...] = value
            return
        source = self._alike(value)
        if source is not None:
            for store, part in zip(self._stores, source._stores, strict=True):
                store[index] = part
            return
        columns = self._columns(as_records(self._struct, value))
        for store, column in zip(self._stores, columns, strict=True):
            store[index] = column

    # --- Views ---

    def _with(self, change: Callable[[Array], Array]) -> "StructArray":
        stores = [change(store) for store in self._stores]
        return StructArray(self._struct, stores, is_soa=self._spec.is_soa)

    def _parts(self) -> Sequence[Array]:
        return [part for store in self._stores for part in store._parts()]

    def _viewed(self, change: Callable[[Geometry], Geometry], is_writable: bool = True) -> Array:
        return self._with(lambda store: store._viewed(change, is_writable))

    def _reshaped(self, shape: tuple[int, ...]) -> Array:
        return self._with(lambda store: store._reshaped(shape))

    def _window(self) -> windows.Window:
        raise not_for_structs(self._struct.name)

    # --- Writing ---

    def _columns(self, records: HostArray) -> list[HostArray]:
        """What each store holds of the records."""
        if not self._spec.is_soa:
            return [records[..., None].view(self._stores[0].scalar_dtype.numpy_dtype)]
        return [leaf_in(records, leaf.path) for leaf in self._struct.leaves]

    def _alike(self, value: Any) -> "StructArray | None":
        """An array of structs as one with stores like this one's. None for host data."""
        if not isinstance(value, Array):
            return None
        if not (isinstance(value, StructArray) and self._struct.accepts(value._struct)):
            raise TypeError(f"cannot copy {describe(value)} into an array of {self._struct.name}")
        self._check_same_device(value)
        if (value._struct, value.layout) == (self._struct, self.layout):
            return value
        result = new_array(value._shape, self._struct, self._device, self.layout)
        sources = {leaf.path: value._leaf(leaf) for leaf in value._struct.leaves}
        for leaf in self._struct.leaves:
            result._leaf(leaf)._assign(sources[leaf.path])
        return result

    def _assign(self, value: Any) -> None:
        self[...] = value

    def fill(self, value: Any) -> None:
        """Set every element to one struct, or every scalar of each to a number."""
        self._check_writable()
        record = as_records(self._struct, value)
        if record.ndim:
            raise ValueError(f"an array is filled with one struct, not with shape {record.shape}")
        for store, column in zip(self._stores, self._columns(record), strict=True):
            store._fill(column.flatten())

    def _write(self, values: HostArray) -> None:
        for store, column in zip(self._stores, self._columns(values), strict=True):
            store._write(column)

    def _copy_from(self, source: Array, offset: int = 0) -> None:
        alike = self._alike(source)
        assert alike is not None
        for store, part in zip(self._stores, alike._stores, strict=True):
            store._copy_from(part, offset)

    # --- New arrays ---

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("lang.structs", self._values(), self.dtype, self._device, self.layout)

    def _element_for(self, dtype: Any) -> Any:
        return dtype

    _convertible_element = _element_for

    def _converted(self, dtype: Any, device: Device, layout: str) -> Array:
        struct = self._struct if dtype is self.dtype else as_struct_type(dtype)
        if struct is None or not struct.accepts(self._struct):
            raise TypeError(f"{describe(self)} cannot convert to {dtype!r}")
        result = new_array(self._shape, struct, device, layout)
        if self._is_on(device):
            result._copy_from(self)
        else:
            result._write(as_records(struct, self._values()))
        return result

    # --- Sharing memory ---

    def __dlpack__(self, **options: Any) -> NoReturn:
        example = ".".join(self._struct.leaves[0].path)
        raise BufferError(f"DLPack has no structs: export one field, such as a.{example}")

    def export_memory(self) -> ExportedMemory:
        """As for any array. The records lie as the `dtype` of the struct's class says."""
        if self._spec.is_soa:
            raise BufferError("an SoA array is not one run of memory: export each field")
        return self._stores[0].export_memory()


def _field_or_refusal(name: str) -> property:
    def get(self: StructArray) -> Any:
        def refuse(*arguments: object, **options: object) -> NoReturn:
            raise not_for_structs(self._struct.name, f"{name}()")

        return self._field(name) if name in self._struct.fields else refuse

    return property(get)


for _name in _FOR_NUMBERS:
    if hasattr(Array, _name):
        setattr(StructArray, _name, _field_or_refusal(_name))


def _is_a_position(part: Any) -> bool:
    is_scalar = hasattr(part, "__index__") and not getattr(part, "ndim", 0)
    return is_scalar and not isinstance(part, (bool, np.bool_))


def _words_in(struct: StructType) -> int:
    return struct.numpy_dtype.itemsize // struct.alignment


def describe(array: Array) -> str:
    return f"an array of {array._struct.name if isinstance(array, StructArray) else array.dtype}"


def as_struct_type(dtype: Any) -> StructType | None:
    """From a struct's class, or what NumPy takes as a structured dtype."""
    if is_struct(dtype) and not isinstance(dtype, type):
        return structs.aligned(structs.struct_of_dtype(np.dtype(dtype)))
    return struct_of_class(dtype)


def new_array(
    shape: tuple[int, ...],
    struct: StructType,
    device: Device,
    layout: str,
    exportable: bool = False,
) -> StructArray:
    backend = device._backend
    for leaf in struct.leaves:
        if leaf.type.stored not in backend.supported_dtypes:
            raise backend.lacking(leaf.type)

    def store(type: ScalarType, element: tuple[int, ...], layout: str) -> Array:
        return allocate(shape, element_type(type, element), device, layout, exportable)

    if layout != "soa":
        words = store(structs.word_of(struct), (_words_in(struct),), layout)
        return StructArray(struct, [words], is_soa=False)
    stores = [store(x.type, x.shape, "soa" if x.shape else "aos") for x in struct.leaves]
    return StructArray(struct, stores, is_soa=True)


def empty(
    shape: tuple[int, ...], dtype: Any, device: Device, layout: str, exportable: bool
) -> Array:
    struct = as_struct_type(dtype)
    if struct is None:
        raise TypeError(f"{dtype.__name__} derives from a struct: decorate it as one too")
    return new_array(shape, struct, device, layout, exportable)


def array(values: Any, dtype: Any, device: str | Device | None, layout: str | None) -> Array:
    """`tack.array`, where the values or the dtype are structs."""
    if isinstance(values, StructArray):
        device = values.device if device is None else resolve_device(device)
        return values._converted(dtype, device, values.layout if layout is None else layout)
    struct = as_struct_type(dtype)
    if struct is None or isinstance(values, Array):
        given = describe(values) if isinstance(values, Array) else "structs"
        raise TypeError(f"{given} cannot convert to {getattr(dtype, '__name__', dtype)}")
    records = as_records(struct, values)
    result = new_array(records.shape, struct, resolve_device(device), layout or "aos")
    now_and_in_replays(result._write, records)
    return result
