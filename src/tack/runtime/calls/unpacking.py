"""Taking a call's arguments apart: a signature, and the scalars and buffers it leaves open."""

import math
import sys
import weakref
from collections.abc import Hashable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from tack.frontend import limits, signature as specs
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant
from tack.frontend.declaring import intrinsic_of
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.source.outer import (
    DEVICE_CLASS_MARK,
    Outer,
    is_data,
    is_device_method,
    is_sequence,
    is_shaped_type,
)
from tack.ir.types import ARRAY_TYPES, ScalarType, f32, i32, integer_type_for
from tack.runtime.backend import HOST_MEMORY, Backend
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.devices import Device, backend_of, get_backend
from tack.runtime.reads import Reads
from tack.runtime.storage import Proxy, Storage, StructValue, described
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime import structs, windows
    from tack.runtime.borrowed_streams import BorrowedStream
    from tack.runtime.disk.fingerprint import Fingerprint
    from tack.runtime.dlpack import exchange, importing
else:
    exchange = LateModule("tack.runtime.dlpack.exchange")
    importing = LateModule("tack.runtime.dlpack.importing")
    structs = LateModule("tack.runtime.structs")
    windows = LateModule("tack.runtime.windows")

SCALAR_TYPE_OF = {type.numpy_dtype: type for type in ARRAY_TYPES}

_INTEGERS = (int, np.integer, np.bool_)
_FLOATS = (float, np.floating)
_NUMBERS = _INTEGERS + _FLOATS
_COMPLEX = (complex, np.complexfloating)
_I32, _FLOAT = specs.ScalarSpec(i32), specs.ScalarSpec(specs.ANY_FLOAT)

LARGEST_F32 = float(np.finfo(np.float32).max)


class Arguments:
    stream: "BorrowedStream | None" = None  # That of the tensors, on which the call then launches.
    # `Variants.complete` sets these: what the kernel reads, and its fingerprint if that took one.
    reads: Reads
    fingerprint: "Fingerprint | None" = None

    def __init__(
        self,
        names: Sequence[str],
        values: Sequence[Any],
        annotations: Mapping[str, ScalarType] | None = None,
    ) -> None:
        """`annotations` has the types to which parameters convert their arguments."""
        self._annotations = annotations or {}
        self.scalars: list[int | float] = []
        self.buffers: list[DeviceBuffer] = []
        self.writable: list[bool] = []
        self.devices: list[Device | None] = []  # None for a NumPy array.
        self.referents: list[weakref.ref[Any]] = []  # What the signature refers to weakly.
        self._enclosing: list[int] = []
        self._objects = self._sequence_items = 0
        self._withheld: dict[specs.Member, tuple[str, Any]] = {}
        self.hidden: dict[Hashable, object] = {}  # By place.
        self.signature = tuple([self._argument(n, v) for n, v in zip(names, values, strict=True)])

    def add_hidden(self, reads: Reads) -> bool:
        """Append what the code reads besides its arguments. Gives whether any of that is new."""
        if not (reads.has_outer or self._withheld):
            return False
        count = len(self.hidden)
        for member in [each for each in self._withheld if each.key in reads.attributes]:
            self.hide(member, *self._release(member))
        for outer in reads.outer():
            if (place := outer.place) not in self.hidden:
                self.hide(place, outer.path, self._read(outer))
        return len(self.hidden) > count

    def hide(self, place: Hashable, name: str, value: object) -> None:
        """Append one hidden argument."""
        self._annotations, self.hidden[place] = {}, value
        parts: list[list[Any]] = [self.scalars, self.buffers, self.writable, self.devices]
        lengths, objects = list(map(len, parts)), self._objects
        spec: specs.Spec | specs.RefusedSpec
        try:
            spec = self._argument(name, value)
        except (TypeError, ValueError) as error:
            spec = self._refused(error)
            for part, length in zip(parts, lengths, strict=True):
                del part[length:]
            self._withheld = {k: v for k, v in self._withheld.items() if k.owner < objects}
            self._objects, self._sequence_items, self._enclosing = objects, 0, []
        self.signature += (specs.HiddenSpec(name, place, spec),)

    def _read(self, outer: Outer) -> object:
        return outer.read()

    def _withhold(self, member: specs.Member, name: str, value: object) -> None:
        """Objects also keep host data for their own use, which must not decide a call's device."""
        self._withheld[member] = name, value

    def _release(self, member: specs.Member) -> tuple[str, Any]:
        return self._withheld.pop(member)

    def _refused(self, error: Exception) -> specs.RefusedSpec:
        return specs.RefusedSpec(type(error), str(error).removeprefix("argument "))

    def placement(self, preferred: Backend | None) -> Backend:
        """The default device if it can address the arrays, and otherwise theirs."""
        backend = preferred or get_backend()
        domains = {HOST_MEMORY if d is None else d._backend.memory_domain for d in self.devices}
        if not domains or domains == {backend.memory_domain}:
            return backend
        if len(domains) == 1 and preferred is None:
            return backend_of(next(filter(None, self.devices), "cpu"))
        places = {str(device or "the host (NumPy)") for device in self.devices}
        places.update([str(preferred)] if preferred else [])
        where = "on different devices:" if len(places) > 1 else "in different contexts of"
        raise ValueError(
            f"the arrays are {where} {' and '.join(sorted(places))}. "
            "Bring them to one with .to_device(device) or tack.array(values, device=device)"
        )

    def _argument(self, name: str, value: Any) -> specs.Spec:
        if (annotation := self._annotations.get(name)) is not None and value is not None:
            if annotation.is_storage_only and isinstance(value, _NUMBERS):  # The kernel casts it.
                return self._scalar(name, value)._replace(dtype=annotation)
            if annotation.is_complex and isinstance(value, _NUMBERS + _COMPLEX):
                return self._complex(
                    name, value, specs.ScalarSpec(annotation.part, annotation.part)
                )
            return self._annotated(name, value, annotation)
        if isinstance(value, Storage):
            return self._storage(name, value)
        if isinstance(value, _NUMBERS):
            return self._scalar(name, value)
        if isinstance(value, np.ndarray):
            if value.dtype.names is not None and structs.is_structured(value.dtype):
                return self._records(name, value)
            return self._numpy(name, value)
        if isinstance(value, StructValue):
            return self._struct(name, value)
        if isinstance(value, Proxy) or is_device_object(value):
            return self._object(name, value)
        if isinstance(value, _COMPLEX):
            return self._complex(name, value, _FLOAT)
        if isinstance(value, np.void) and structs.is_structured(value.dtype):
            return self._record(name, value)
        if hasattr(type(value), "__dlpack__"):
            return self._foreign(name, value)
        if is_sequence(value):
            return self._sequence(name, value)
        if _is_known(value):
            return self._constant(name, value)
        if is_device_method(value):
            return specs.TupleSpec(self._each(self._method_parts(name, value)), "method")
        if isinstance(value, (FunctionType, MethodType)):
            remedy = "decorate it with @tack.func"
        elif type(value).__module__ == "builtins":
            remedy = (
                "kernels take numbers, arrays, textures, device objects, device functions, types, "
                "None, and tuples and lists of those"
            )
        else:
            remedy = "if it is a class of yours, decorate it with @tack.device_class"
        raise TypeError(f"argument '{name}' cannot be of type {type(value).__name__}: {remedy}")

    def _sequence(self, name: str, value: Sequence[Any]) -> specs.TupleSpec:
        """Numbers make a vector, and vectors of one length a matrix. Others stay a tuple."""
        is_outermost = not self._sequence_items
        self._sequence_items += len(value)
        if self._sequence_items > limits.SEQUENCE_ITEMS or name.count("[") > limits.SEQUENCE_DEPTH:
            raise ValueError(
                f"argument '{name.partition('[')[0]}' has more than the limit of "
                f"{limits.SEQUENCE_ITEMS} items, or of {limits.SEQUENCE_DEPTH} levels: "
                "make an array of it with tack.array(...)"
            )
        items = self._each(self._items(name, value))
        if is_outermost:
            self._sequence_items = 0
        lengths = {len(item.items) if _is_vector(item) else 0 for item in items}
        is_matrix = len(lengths) == 1 and 0 < min(lengths) <= limits.MAX_MATRIX_SIDE >= len(items)
        vector = specs.TupleSpec(items, "vector")
        return vector if is_matrix or _is_vector(vector) else specs.TupleSpec(items)

    def _each(self, items: list[tuple[str, Any]]) -> tuple[specs.Spec, ...]:
        return tuple([self._argument(*item) for item in items])

    def _method_parts(self, name: str, method: MethodType) -> list[tuple[str, Any]]:
        return [(f"{name}.__func__", method.__func__), (f"{name}.__self__", method.__self__)]

    def _scalar(self, name: str, value: Any) -> specs.ScalarSpec:
        if isinstance(value, _FLOATS):
            self.scalars.append(float(value))
            return _FLOAT
        number = int(value)
        self.scalars.append(number)
        if isinstance(value, np.integer):
            return specs.ScalarSpec(_integer_type(name, number), SCALAR_TYPE_OF.get(value.dtype))
        if i32.lowest <= number <= i32.highest:
            return _I32
        return specs.ScalarSpec(_integer_type(name, number))

    def _complex(self, name: str, value: Any, part: specs.ScalarSpec) -> specs.ComplexSpec:
        number = complex(value)
        self.scalars += number.real, number.imag
        return specs.ComplexSpec(part)

    def _annotated(self, name: str, value: Any, type: ScalarType) -> specs.ScalarSpec:
        is_any_float = type is specs.ANY_FLOAT
        subject = f"argument '{name}' is annotated {'float' if is_any_float else repr(type)}"
        if not isinstance(value, _NUMBERS):
            raise TypeError(
                f"{subject}, so it takes a {'real ' * isinstance(value, _COMPLEX)}number, "
                f"but its type is {value.__class__.__name__}: "
                "for an array, remove the annotation or write tack.Array"
            )
        number = float(value) if isinstance(value, _FLOATS) else int(value)
        if not _fits(number, type):
            raise ValueError(
                f"{subject}, which cannot hold {number}: pass a number that it holds, "
                "or change or remove the annotation"
            )
        if type.is_float:
            self.scalars.append(float(number))
            return _FLOAT if is_any_float else specs.ScalarSpec(type, type)
        self.scalars.append(int(number))
        return specs.ScalarSpec(_integer_type(name, int(number)), type)

    def _storage(self, name: str, array: Storage) -> specs.ArraySpec:
        self.scalars += array._scalars
        self.buffers += array._memory
        self.writable += array._writable
        self.devices.append(array._device)
        if isinstance(array._spec, specs.StructArraySpec):
            self.referents.append(array._spec.struct)
        return array._spec

    def _numpy(self, name: str, array: HostArray) -> specs.ArraySpec:
        element = SCALAR_TYPE_OF.get(array.dtype)
        if element is None or hasattr(array, "mask"):
            what = f"has dtype {array.dtype}" if element is None else "is a masked array"
            remedy = "convert it to a plain array of native integers, float32 or float64"
            raise TypeError(f"argument '{name}' {what}, which kernels cannot use: {remedy}")
        memory: DeviceBuffer
        if array.flags.c_contiguous:
            memory = HostBuffer(element, np.asarray(array))
        else:
            memory = windows.over_numpy(np.asarray(array), element, f"argument '{name}'")
        return self._lent(memory, array.shape, array.flags.writeable, None)

    def _records(self, name: str, array: HostArray) -> specs.StructArraySpec:
        """One of NumPy's structured arrays."""
        if hasattr(type(array), "mask"):
            raise TypeError(f"argument '{name}' is a masked array, which kernels cannot use")
        struct, memory = structs.numpy_records(np.asarray(array), f"argument '{name}'")
        spec, scalars, buffers = structs.described_records(struct, array.shape, memory)
        self.scalars += scalars
        self.buffers += buffers
        self.writable += [array.flags.writeable and not memory.repeats_scalars()] * len(buffers)
        self.devices.append(None)
        return spec

    def _record(self, name: str, value: np.void) -> specs.StructSpec:
        spec, scalars = structs.read_record(value, f"argument '{name}'")
        self.scalars += scalars
        return spec

    def _struct(self, name: str, value: StructValue) -> specs.StructSpec:
        spec, unpacker, _ = value._tack_reader
        self.scalars += unpacker.unpack_from(value._record.tobytes())
        self.referents.append(spec.struct)
        return spec

    def _foreign(self, name: str, value: Any) -> specs.ArraySpec:
        """Another library's array, borrowed for this call."""
        try:
            subject = f"argument '{name}'"
            tensor = self._borrowed(name, value) or importing.ForeignTensor(value, subject)
        except BufferError as refusal:
            raise ValueError(f"argument '{name}' will not share its memory: {refusal}") from None
        device = tensor.placement()
        is_writable = tensor.is_writable and not tensor.is_copy  # Stores would be lost.
        return self._lent(tensor.wrap(device), tensor.shape, is_writable, device)

    def _lent(
        self, memory: DeviceBuffer, shape: tuple[int, ...], is_writable: bool, device: Device | None
    ) -> specs.ArraySpec:
        spec, scalars = described(memory.dtype, (), shape, [memory])
        self.scalars += scalars
        self.buffers.append(memory)
        self.writable.append(is_writable and not memory.repeats_scalars())
        self.devices.append(device)
        return spec

    def _borrowed(self, name: str, value: Any) -> "exchange.BorrowedTensor | None":
        tensor = exchange.borrow(value, f"argument '{name}'", self.stream)
        if tensor is not None and tensor.stream is not None:
            self.stream = tensor.stream
        return tensor

    # --- Device objects ---

    def _object(self, name: str, value: Any) -> specs.ObjectSpec:
        if isinstance(value, Proxy):
            value = self._stand_in(name, value)
        if id(value) in self._enclosing:
            raise ValueError(f"'{name}' holds itself: device objects must form a tree")
        if len(self._enclosing) >= limits.INLINING_DEPTH:
            raise ValueError(
                f"device objects nest deeper than the limit of {limits.INLINING_DEPTH}"
            )
        self._enclosing.append(id(value))
        own, shared = self._attributes(name, value)
        members, number = [], self._objects
        self._objects += 1
        for key in sorted([key for key in shared.keys() | own.keys() if key[:1] != "_"]):
            inherited = shared.get(key)
            if key not in own and isinstance(inherited, DeviceFunction):
                continue  # A method, which the compiler looks up in the class.
            item = own.get(key, inherited)
            if is_visible(item):
                is_constant = is_compiled_in(key, own, shared)
                members.append((key, self._member(f"{name}.{key}", item, is_constant)))
            elif is_passed_if_named(item):
                self._withhold(specs.Member(number, key), f"{name}.{key}", item)
        self._enclosing.pop()
        return specs.ObjectSpec(self._refer(type(value)), tuple(members))

    def _stand_in(self, name: str, value: Proxy) -> object:
        return value._stand_in

    def _attributes(self, name: str, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return attributes_of(value)

    def _member(self, name: str, value: Any, is_constant: bool) -> specs.Spec:
        if isinstance(value, tuple) and not is_device_object(value):
            items = [self._member(*item, is_constant) for item in self._items(name, value)]
            return specs.TupleSpec(tuple(items))
        if isinstance(value, _COMPILED_IN) or (is_constant and isinstance(value, _NUMBERS)):
            return self._constant(name, value)
        return self._argument(name, value)

    def _items(self, name: str, value: Sequence[Any]) -> list[tuple[str, Any]]:
        return [(f"{name}[{position}]", item) for position, item in enumerate(value)]

    def _constant(self, name: str, value: Any) -> specs.Spec:
        if isinstance(value, ArrayConstant):
            entries = [_constant_spec(name, entry) for entry in value.components]
            return specs.TableSpec(value.shape, tuple(entries))
        if isinstance(value, (DeviceFunction, ScalarType)):
            return specs.KnownSpec(self._refer(value))
        if _is_known(value):
            return specs.KnownSpec(specs.Lasting(value))
        return _constant_spec(name, value)

    def _refer(self, value: Any) -> weakref.ref[Any]:
        self.referents.append(weakref.ref(value))
        return self.referents[-1]


_COMPILED_IN = (ArrayConstant, DeviceFunction, ScalarType)
_VISIBLE = (*_NUMBERS, *_COMPLEX, *_COMPILED_IN, Storage, Proxy, StructValue)


def attributes_of(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The object's own, and its class's."""
    shared: dict[str, Any] = {}
    for base in reversed(type(value).__mro__[:-1]):  # All but `object`.
        shared.update(vars(base))
    own = dict(getattr(value, "__dict__", ()))
    for key, item in shared.items():
        if type(item) is MemberDescriptorType and hasattr(value, key):  # From __slots__.
            own[key] = getattr(value, key)
    if isinstance(value, tuple):  # A NamedTuple.
        own.update(zip(getattr(value, "_fields", ()), value, strict=False))
    return own, shared


def is_compiled_in(key: str, own: Mapping[str, Any], shared: Mapping[str, Any]) -> bool:
    """Whether the numbers in an attribute are, which goes for those that its class has too."""
    return key not in own or _is_constant(shared.get(key))


def is_visible(value: object) -> bool:
    if isinstance(value, _VISIBLE) or is_device_object(value):
        return True
    return isinstance(value, tuple) and all(map(is_visible, value))


def is_passed_if_named(value: object) -> bool:
    """Whether an attribute that is not always visible goes to a kernel whose code names it."""
    return is_data(value) or _is_known(value)


def _is_known(value: object) -> bool:
    """Whether an argument is compiled in. The compiler refuses the functions that it lacks."""
    if isinstance(value, FunctionType):
        return intrinsic_of(value) is not None
    if isinstance(value, BuiltinFunctionType):
        return value.__module__ in ("builtins", "math", "cmath")
    if isinstance(value, type):
        return value in (int, float, complex, bool) or issubclass(value, (np.generic, StructValue))
    is_numpy = isinstance(value, (np.ufunc, np.dtype))
    return value is None or is_numpy or isinstance(value, _COMPILED_IN) or is_shaped_type(value)


def _is_vector(spec: specs.Spec) -> TypeGuard[specs.TupleSpec]:
    items = spec.items if isinstance(spec, specs.TupleSpec) else ()
    return bool(items) and all(
        type(item) in (specs.ScalarSpec, specs.ComplexSpec) for item in items
    )


def is_device_object(value: object) -> bool:
    return hasattr(type(value), DEVICE_CLASS_MARK)


def _is_constant(value: object) -> bool:
    return (
        all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, _NUMBERS)
    )


def _constant_spec(name: str, value: Any) -> specs.ConstantSpec:
    dtype = value.dtype if isinstance(value, (IntConstant, FloatConstant)) else None
    if isinstance(value, _FLOATS):
        return specs.ConstantSpec(repr(float(value)), True, dtype)
    _integer_type(name, int(value))
    return specs.ConstantSpec(str(int(value)), False, dtype)


def _fits(number: int | float, type: ScalarType) -> bool:
    """A float type may round the number, but not make it infinite."""
    if type.is_integer:
        return type.lowest <= number <= type.highest and number == int(number)
    if isinstance(number, float) and not math.isfinite(number):
        return True
    return abs(number) <= (LARGEST_F32 if type is f32 else sys.float_info.max)


def _integer_type(name: str, number: int) -> ScalarType:
    type = integer_type_for(number, number)
    if type is None:
        raise TypeError(f"'{name}' is an integer that does not fit in 64 bits: pass it as a float")
    return type
