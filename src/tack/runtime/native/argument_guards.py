"""The instructions that recognize a call as being like an earlier one."""

import ctypes
import gc
import inspect
import math
import operator
import struct
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MemberDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from tack.frontend import signature as specs
from tack.frontend.constants import FloatConstant, IntConstant
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.source.outer import MISSING, Key, Outer, follow
from tack.ir.types import ScalarType, f32, i32, i64
from tack.runtime.buffers import HostArray
from tack.runtime.calls.unpacking import LARGEST_F32, Arguments, is_visible
from tack.runtime.native.table import (
    NUMPY_FLAGS,
    NUMPY_ITEM_SHIFT,
    NUMPY_STRIDING_SHIFT,
    Borrowed,
    Op,
    Part,
    Tensor,
)
from tack.runtime.storage import Proxy, Storage, StructValue
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime import structs
    from tack.runtime.dlpack.exchange import BorrowedTensor
else:
    structs = LateModule("tack.runtime.structs")

_ON_WRITE = operator.methodcaller("on_write")


class Unguardable(Exception):
    """The dispatcher cannot recognize this form of call, so it stays on the Python path."""


class Instructions:
    """A form's instructions, and the objects whose addresses are in them."""

    def __init__(self, cells: int) -> None:
        self.words: list[int] = []
        self.cells = self.given = cells  # The first are filled from the call itself.
        self.owned: list[object] = []  # Kept alive by the form.
        self.watched: list[object] = []  # The form is void once one of them dies.

    def emit(
        self, op: Op, x: int = 0, y: int = 0, z: int = 0, w: int = 0, *, outputs: int = 0
    ) -> int:
        """Gives the first output cell."""
        out = self.reserve(outputs)
        self.words += [op, out, x, y, z, w]
        return out

    def reserve(self, cells: int) -> int:
        first, self.cells = self.cells, self.cells + cells
        return first

    def constant(self, word: int) -> int:
        return self.emit(Op.CONSTANT, y=word, outputs=1)

    def expect(self, cell: int, word: int) -> None:
        self.emit(Op.RANGE, cell, word, word)

    def own(self, value: object) -> int:
        self.owned.append(value)
        return id(value)

    def watch(self, value: object) -> int:
        self.watched.append(value)
        return id(value)

    def record(self, words: Sequence[int]) -> int:
        memory = (ctypes.c_int64 * len(words))(*words)
        self.owned.append(memory)
        return ctypes.addressof(memory)

    def list(self, words: Sequence[int]) -> int:
        return self.record([len(words), *words])


class Guards(Arguments):
    """Takes the arguments apart as `Arguments` does, noting a guard for every fact it uses."""

    def __init__(
        self,
        program: Instructions,
        cells: Mapping[str, int],
        values: Sequence[Any],
        annotations: Mapping[str, ScalarType] | None = None,
    ) -> None:
        """`cells` says where the dispatcher finds each argument."""
        self._program = program
        self._cells = dict(cells)  # By the dotted names that `Arguments` gives to things.
        self._class_cells: dict[type, dict[str, int]] = {}
        self._floats: dict[int, tuple[int, int]] = {}  # By scalar slot: the object and its type.
        self._parts: dict[int, Part] = {}  # For those of them that are of complex numbers.
        self._owners: dict[int, tuple[int, int, int]] = {}  # By slot: an array's buffer k of n.
        self._direct = frozenset(cells)
        self._geometries: list[range] = []  # By buffer slot: the slots of its array's scalars.
        self._strided: set[int] = set()  # The buffer slots of arrays that are not dense.
        self._nested: dict[int, int] = {}  # For other libraries' among those, the cell that tells.
        self.scalar_cells: dict[int, int] = {}
        self.buffer_cells: list[int] = []
        self.held: list[int] = []
        self.tensors: list[int] = []  # Their records.
        self.stream_cell: int | None = None
        self._write_counters: dict[int, tuple[Callable[[Any], object], int]] = {}  # By slot.
        self._withheld_cells: dict[specs.Member, int] = {}
        super().__init__(list(cells), values, annotations)
        self._direct = frozenset()  # A hidden argument may have the name of a parameter.

    def unbox_floats(self, widths: Mapping[int, int]) -> None:
        """Only the compiled kernel knows their width, and which of them it uses at all."""
        for slot, (cell, type) in self._floats.items():
            op = {32: Op.SINGLE, 64: Op.DOUBLE}.get(widths.get(slot, 0), Op.TYPE)
            part = self._parts.get(slot, Part.WHOLE)
            self.scalar_cells[slot] = self._program.emit(op, cell, type, part, outputs=1)

    def expect_distinct_elements(self, slots: Iterable[int]) -> None:
        """For written arrays. One of Tack's whose elements overlap is read-only by its kind."""
        for slot in self._nested.keys() & slots:
            if not self.buffers[slot].has_nested_strides:
                raise Unguardable
            self._program.expect(self._nested[slot], True)

    def expect_the_same_geometry(self, *slots: int) -> None:
        """Whether strided arrays share an element depends on it, as well as on their distance."""
        if not self._strided.isdisjoint(slots):
            for scalar in (k for slot in slots for k in self._geometries[slot]):
                self._program.expect(self.scalar_cells[scalar], int(self.scalars[scalar]))

    def write_reports(self, slots: Iterable[int]) -> list[int]:
        """A pair for each such buffer that has an `on_write`. An array's kind tells which do."""
        program, reports = self._program, []
        for slot in slots:
            if slot in self._write_counters:
                reports.append(self._write_counters[slot])
            elif self.buffers[slot].on_write is not None:
                array, position, count = self._owners[slot]
                descriptor = program.constant(program.own(vars(Storage)["_memory"]))
                buffers = program.emit(Op.SLOT, array, descriptor, outputs=1)
                first = program.emit(Op.TUPLE, buffers, count, outputs=count)
                reports.append((_ON_WRITE, first + position))
        return [program.record([program.own(report), cell]) for report, cell in reports]

    def _type(self, value: object) -> int:
        return self._program.watch(type(value))

    def _read(self, outer: Outer) -> object:
        """Its function's bindings keep `outer.home` alive, and `guard_names` watches those."""
        program, home, (root, *steps) = self._program, outer.home, outer.steps
        if outer.read() is MISSING:  # Another thread has deleted it.
            raise Unguardable
        if isinstance(home, dict):
            found, key = home.get(root), program.own(sys.intern(root))
            cell = program.emit(Op.ITEM, program.constant(id(home)), key, outputs=1)
        else:
            found, cell = home.cell_contents, program.emit(Op.CONTENTS, y=id(home), outputs=1)
        for step in steps:
            holder, found, key = found, follow(found, step), program.own(sys.intern(str(step)))
            program.emit(Op.TYPE, cell, self._type(holder))
            if type(step) is Key:
                cell = program.emit(Op.ITEM, cell, key, outputs=1)
            elif is_stored(holder, step, found):
                cell = program.emit(Op.ATTRIBUTE, cell, z=key, outputs=1)
            else:
                raise Unguardable
        self._cells[outer.path] = cell
        return found

    def _withhold(self, member: specs.Member, name: str, value: object) -> None:
        super()._withhold(member, name, value)
        self._withheld_cells[member] = self._cells.get(name, -1)

    def _release(self, member: specs.Member) -> tuple[str, Any]:
        name, value = super()._release(member)
        self._cells[name] = self._withheld_cells[member]
        if self._cells[name] < 0:  # A class's attribute that looks like a method has no cell.
            raise Unguardable
        return name, value

    def _refused(self, error: Exception) -> specs.RefusedSpec:
        raise Unguardable

    def _method_parts(self, name: str, method: MethodType) -> list[tuple[str, Any]]:
        program, cell, parts = self._program, self._cells[name], super()._method_parts(name, method)
        program.emit(Op.TYPE, cell, self._type(method))
        for part, _ in parts:
            key = program.own(sys.intern(part.rpartition(".")[2]))
            self._cells[part] = program.emit(Op.ATTRIBUTE, cell, z=key, outputs=1)
        return parts

    def _integer(self, name: str, value: Any) -> int:
        if isinstance(value, np.bool_):  # There are only two, and they have no __index__.
            self._program.expect(self._cells[name], self._program.own(value))
            return self._program.constant(int(value))
        if not (_is_plain(value) and i64.holds(int(value))):
            raise Unguardable
        is_narrow = i32.holds(int(value))
        return self._program.emit(
            Op.INTEGER, self._cells[name], self._type(value), is_narrow, outputs=1
        )

    def _scalar(self, name: str, value: Any) -> specs.ScalarSpec:
        slot, spec = len(self.scalars), super()._scalar(name, value)
        if spec.type.is_float:
            if not _is_plain(value):
                raise Unguardable
            self._floats[slot] = (self._cells[name], self._type(value))
        else:
            self.scalar_cells[slot] = self._integer(name, value)
        return spec

    def _complex(self, name: str, value: Any, part: specs.ScalarSpec) -> specs.ComplexSpec:
        if type(value) not in (complex, np.complex128):
            raise Unguardable
        for slot, which in enumerate((Part.REAL, Part.IMAGINARY), len(self.scalars)):
            self._floats[slot] = (self._cells[name], self._type(value))
            self._parts[slot] = which
        return super()._complex(name, value, part)

    def _annotated(self, name: str, value: Any, type: ScalarType) -> specs.ScalarSpec:
        slot, spec = len(self.scalars), super()._annotated(name, value, type)
        program, is_float = self._program, isinstance(value, (float, np.floating))
        if not _is_plain(value) or (is_float and type.is_integer):
            raise Unguardable
        if type.is_integer:
            self.scalar_cells[slot] = cell = self._integer(name, value)
            program.emit(Op.RANGE, cell, type.lowest, min(type.highest, i64.highest))
            return spec
        self._floats[slot] = (self._cells[name], self._type(value))
        if not is_float:
            self._integer(name, value)  # Any integer of 64 bits converts to a float.
        elif type is f32:
            # Floats of one sign are in the order of their bits.
            sign = math.copysign(1, value)
            ends = (0.0, LARGEST_F32) if math.isfinite(value) else (abs(value), abs(value))
            bits = program.emit(Op.DOUBLE, *self._floats[slot], outputs=1)
            program.emit(Op.RANGE, bits, *[_bits(math.copysign(end, sign)) for end in ends])
        return spec

    def _constant(self, name: str, value: Any) -> specs.Spec:
        program, cell = self._program, self._cells[name]
        if isinstance(value, (IntConstant, FloatConstant)) or not _is_plain(value):
            is_weak = isinstance(value, DeviceFunction)
            program.expect(cell, program.watch(value) if is_weak else program.own(value))
        elif isinstance(value, (int, np.integer)):
            program.expect(self._integer(name, value), int(value))
        else:
            bits = program.emit(Op.DOUBLE, cell, self._type(value), outputs=1)
            program.expect(bits, _bits(value))
        return super()._constant(name, value)

    def _note_array(
        self, name: str, first: int, spec: specs.ArraySpec | specs.StructArraySpec
    ) -> None:
        """For the array that was last taken apart, whose cells start with `first`."""
        buffers, scalars = len(self.buffers) - len(self.buffer_cells), spec.scalar_slots
        slots = range(len(self.scalars) - scalars, len(self.scalars))
        if spec.striding:
            self._strided.update(range(len(self.buffer_cells), len(self.buffers)))
        self._geometries += [slots] * buffers
        self.buffer_cells += range(first, first + 2 * buffers, 2)
        self.scalar_cells |= {slot: first + 2 * buffers + k for k, slot in enumerate(slots)}
        if name not in self._direct:  # The caller holds its own arguments.
            self.held.append(self._cells[name])

    def _storage(self, name: str, array: Storage) -> specs.ArraySpec:
        if not all(buffer.whole.suits_launchers for buffer in array._memory):
            raise Unguardable
        kind, *words = memoryview(array._summary).cast("q")
        fields = self._cells[name], self._type(array), kind, len(words)
        first = self._program.emit(Op.ARRAY, *fields, outputs=len(words))
        slot, count = len(self.buffers), len(array._memory)
        self._owners |= {slot + k: (self._cells[name], k, count) for k in range(count)}
        spec = super()._storage(name, array)
        self._note_array(name, first, spec)
        return spec

    def _note_lent(self, name: str, first: int, spec: specs.ArraySpec) -> None:
        self._note_array(name, first, spec)
        if spec.striding:
            self._nested[len(self.buffers) - 1] = first + _located_cells(spec) - 1

    def _numpy(self, name: str, array: HostArray) -> specs.ArraySpec:
        program, cell = self._program, self._cells[name]
        spec = super()._numpy(name, array)
        details = array.flags.num & NUMPY_FLAGS | array.itemsize << NUMPY_ITEM_SHIFT
        details |= spec.striding << NUMPY_STRIDING_SHIFT
        program.emit(Op.TYPE, cell, self._type(array))
        op, dtype = Op.STRIDED if spec.striding else Op.NUMPY, program.own(array.dtype)
        first = program.emit(op, cell, dtype, array.ndim, details, outputs=_located_cells(spec))
        self._note_lent(name, first, spec)
        if not (spec.is_small and array.flags.aligned and type(array) is np.ndarray):
            raise Unguardable
        return spec

    def _records(self, name: str, array: HostArray) -> specs.StructArraySpec:
        """The dispatcher measures it in records, and the call needs words."""
        program, cell, slot = self._program, self._cells[name], len(self.buffers)
        spec = super()._records(name, array)
        struct, memory = spec.type, spec.memory
        details = array.flags.num & NUMPY_FLAGS | array.itemsize << NUMPY_ITEM_SHIFT
        details |= spec.striding << NUMPY_STRIDING_SHIFT
        program.emit(Op.TYPE, cell, self._type(array))
        op, dtype = Op.STRIDED if spec.striding else Op.NUMPY, program.own(array.dtype)
        found = program.emit(op, cell, dtype, array.ndim, details, outputs=_located_cells(memory))
        start, end, *scalars = range(found, found + 2 + spec.scalar_slots)
        program.emit(Op.AND, start, program.constant(struct.alignment - 1), 0, 0, outputs=1)
        program.emit(Op.SUB, end, start, 0, structs.most_bytes(struct), outputs=1)
        words = program.constant(memory.element_shape[0])
        count = len(self.buffers) - slot
        first = program.cells
        for source in [start, end] * count + scalars[: array.ndim]:
            program.emit(Op.SELECT, source, source, source, outputs=1)  # A copy.
        for source in scalars[array.ndim :]:
            program.emit(Op.MUL, source, words, -i32.highest, i32.highest, outputs=1)
        self._note_array(name, first, spec)
        if spec.striding:
            is_nested = found + _located_cells(memory) - 1
            self._nested |= dict.fromkeys(range(slot, slot + count), is_nested)
        is_whole = not any(stride % array.itemsize for stride in array.strides)
        is_aligned = not self.buffers[-1].address % struct.alignment
        if not (memory.is_small and is_whole and is_aligned):
            raise Unguardable
        return spec

    def _record(self, name: str, value: np.void) -> specs.StructSpec:
        raise Unguardable  # NumPy's ABI does not say where a scalar record has its bytes.

    def _struct(self, name: str, value: StructValue) -> specs.StructSpec:
        program, cell, places = self._program, self._cells[name], value._tack_reader.places
        program.emit(Op.TYPE, cell, self._type(value))
        descriptor = program.constant(program.own(vars(StructValue)["_record"]))
        record = program.emit(Op.SLOT, cell, descriptor, outputs=1)
        pairs = program.record([x for offset, size in places for x in (offset, 64 - 8 * size)])
        first = program.emit(Op.FIELDS, record, pairs, len(places), outputs=len(places))
        self.scalar_cells |= {len(self.scalars) + k: first + k for k in range(len(places))}
        return super()._struct(name, value)

    def _foreign(self, name: str, value: Any) -> specs.ArraySpec:
        spec, buffer = super()._foreign(name, value), self.buffers[-1]
        if not spec.is_small or buffer.address % buffer.dtype.itemsize:
            raise Unguardable
        self._note_tensor(name, value, self._tensor, spec)
        return spec

    def _borrowed(self, name: str, value: Any) -> "BorrowedTensor":
        tensor = super()._borrowed(name, value)
        # Tensors are borrowed before any instruction has run, such as the one for a default.
        if tensor is None or self._cells[name] >= self._program.given:
            raise Unguardable
        self._tensor = tensor
        return tensor

    def _note_tensor(
        self, name: str, value: Any, tensor: "BorrowedTensor", spec: specs.ArraySpec
    ) -> None:
        program, cell, exchange = self._program, self._cells[name], tensor.exchange
        first = program.reserve(Borrowed.START + _located_cells(spec))
        gives_stream = tensor.stream is not None and self.stream_cell is None
        if gives_stream:
            self.stream_cell = first + Borrowed.STREAM
        _, device, layout = struct.unpack_from("3q", bytes(tensor.managed.tensor))
        fields = {
            Tensor.ARGUMENT: cell,
            Tensor.OUT: first,
            Tensor.TYPE: self._type(value),
            Tensor.EXPORT: exchange.export,
            Tensor.GET_STREAM: exchange.get_stream if gives_stream else 0,
            Tensor.FLAGS: tensor.managed.flags,
            Tensor.DEVICE: device,
            Tensor.LAYOUT: layout,
            Tensor.ITEM_BYTES: tensor.dtype.itemsize,
            Tensor.STRIDING: spec.striding,
            Tensor.FALSE: id(False),
            Tensor.OBJECTIONS: len(exchange.objections),
        }
        objections = map(program.own, exchange.objections)
        self.tensors.append(program.record([*(fields[field] for field in Tensor), *objections]))
        if tensor.count_write is not None:
            self._write_counters[len(self.buffers) - 1] = tensor.count_write, cell
        self._note_lent(name, first + Borrowed.START, spec)

    def _items(self, name: str, value: Sequence[Any]) -> list[tuple[str, Any]]:
        items, cell = super()._items(name, value), self._cells[name]
        self._program.emit(Op.TYPE, cell, self._type(value))
        op = Op.TUPLE if isinstance(value, tuple) else Op.LIST
        first = self._program.emit(op, cell, len(items), outputs=len(items))
        self._cells.update({item: first + k for k, (item, _) in enumerate(items)})
        return items

    def _stand_in(self, name: str, value: Proxy) -> object:
        self._attributes(name, value)
        self._cells[name] = self._cells[f"{name}._stand_in"]
        return super()._stand_in(name, value)

    def _attributes(self, name: str, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        own, shared = super()._attributes(name, value)
        program, cell = self._program, self._cells[name]
        program.emit(Op.TYPE, cell, self._type(value))
        inherited = self._class(type(value))
        cells: dict[str, int] = {}
        fields = getattr(value, "_fields", ()) if isinstance(value, tuple) else ()
        if fields:
            first = program.emit(Op.TUPLE, cell, len(fields), outputs=len(fields))
            cells.update({key: first + k for k, key in enumerate(fields)})
        if hasattr(value, "__dict__"):
            keys = [
                k
                for k in own
                if k not in fields and type(shared.get(k)) is not MemberDescriptorType
            ]
            names = program.list([program.own(key) for key in keys])
            first = program.emit(Op.DICT, cell, names, outputs=len(keys))
            cells.update({key: first + k for k, key in enumerate(keys)})
        for key in inherited:
            if type(shared[key]) is MemberDescriptorType:
                if key not in own:
                    raise Unguardable
                self._keep_kind(f"{name}.{key}", inherited[key], shared[key])
                cells[key] = program.emit(Op.SLOT, cell, inherited[key], outputs=1)
            elif key in own:  # Whether it is a number decides if the object's is compiled in.
                self._keep_kind(f"{name}.{key}", inherited[key], shared[key])
        for key, source in (inherited | cells).items():
            item = own[key] if key in own else shared[key]
            self._cells[f"{name}.{key}"] = source
            if key[:1] != "_" and not is_visible(item):
                self._keep_kind(f"{name}.{key}", source, item)
        return own, shared

    def _keep_kind(self, name: str, cell: int, value: object) -> None:
        """For a value that the kernel does not see, and must not come to see."""
        self._cells[name] = cell
        if isinstance(value, tuple):
            for item_name, item in self._items(name, value):
                self._keep_kind(item_name, self._cells[item_name], item)
        else:
            self._program.emit(Op.TYPE, cell, self._type(value))

    def _class(self, cls: type) -> dict[str, int]:
        """The cells of a class's public attributes, apart from its methods."""
        if cls not in self._class_cells:
            if type(cls).__getattribute__ is not type.__getattribute__:
                raise Unguardable
            program, merged = self._program, {}
            for base in reversed(cls.__mro__[:-1]):
                # The dictionary behind the read-only view lives as long as its class.
                [attributes] = gc.get_referents(vars(base))
                program.watch(base)
                program.emit(Op.DICT_SIZE, y=id(attributes), z=len(attributes))
                merged.update(attributes)
            self._class_cells[cls] = {
                key: program.emit(Op.INHERITED, y=id(cls), z=program.own(key), outputs=1)
                for key, value in merged.items()
                if key[:1] != "_" and not _is_method(value)
            }
        return self._class_cells[cls]


def is_stored(holder: object, name: str, value: object) -> bool:
    """Whether reading it runs no Python code, which the dispatcher cannot allow."""
    if inspect.isfunction(type(holder).__getattribute__):
        return False
    found = inspect.getattr_static(holder, name, MISSING)
    is_field = isinstance(holder, tuple) and name in getattr(holder, "_fields", ())
    return found is value or is_field or type(found) in (staticmethod, MemberDescriptorType)


def _located_cells(spec: specs.ArraySpec) -> int:
    """For another library's array: its two ends, its scalars, and whether strides are nested."""
    return 2 + spec.scalar_slots + bool(spec.striding)


def _bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


def _is_plain(value: object) -> bool:
    """Whether it is a number whose conversion runs no Python code, and cannot fail."""
    kind = type(value)
    if kind.__module__ == "numpy":
        return isinstance(value, np.generic) and value.dtype.kind in "iuf"
    if issubclass(kind, float):
        return kind.__float__ is float.__float__
    return issubclass(kind, int) and kind.__int__ is int.__int__


def _is_method(value: object) -> bool:
    is_descriptor = hasattr(type(value), "__get__") and type(value) is not MemberDescriptorType
    return isinstance(value, DeviceFunction) or (is_descriptor and not is_visible(value))
