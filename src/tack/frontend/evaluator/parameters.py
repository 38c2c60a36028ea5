"""From a signature to the values that a kernel's parameters start with."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tack.frontend import signature as specs
from tack.frontend.constants import ArrayConstant
from tack.frontend.evaluator.outside_names import Names
from tack.frontend.structs import Leaf, StructType
from tack.frontend.values import storage_types
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.kinds import (
    ArrayRef,
    Function,
    Host,
    Number,
    ObjectRef,
    Placement,
    Refused,
    Tensor,
    Tuple,
    Value,
)
from tack.frontend.values.layouts import flatten, shape_of, unflatten
from tack.frontend.values.literals import literal, plain, table
from tack.ir import nodes as ir
from tack.ir.types import ScalarType, f32, f64, i32, i64, u64


def precision_of(signature: Sequence[specs.Spec], result_type: ScalarType | None) -> ScalarType:
    """The type of every float that has none of its own."""
    leaves = list(specs.leaves(signature))
    elements = {spec.element.loaded.part for spec in leaves if isinstance(spec, specs.ArraySpec)}
    annotations = {spec.dtype for spec in leaves if isinstance(spec, specs.ScalarSpec)}
    for spec in leaves:
        if isinstance(spec, (specs.StructSpec, specs.StructArraySpec)):
            types = {leaf.type.loaded.part for leaf in spec.type.leaves}
            (annotations if isinstance(spec, specs.StructSpec) else elements).update(types)
    if f64 in (*elements, *annotations, result_type and result_type.part):
        return f64
    return f64 if elements & {i64, u64} and f32 not in elements else f32


class Parameters:
    """Hands out scalar and buffer slots, in the order that `signature` lays down."""

    def __init__(self, scalars: ComplexScalars, names: Names) -> None:
        self._scalars, self._names = scalars, names
        self._objects: list[ObjectRef] = []
        self._scalar_slots = itertools.count()
        self._buffer_slots = itertools.count()

    def values(self, names: Sequence[str], signature: Sequence[specs.Spec]) -> list[Value]:
        """Those of the named parameters. The hidden arguments go to where they are looked up."""
        values = list(map(self.value, names, signature))
        for hidden in signature[len(names) :]:
            assert isinstance(hidden, specs.HiddenSpec)
            value, place = self.value(hidden.name, hidden.spec), hidden.place
            if isinstance(place, specs.Member):
                self._objects[place.owner].members[place.key] = value
            else:
                self._names.hidden[place] = value
        return values

    def value(self, name: str, spec: specs.Spec | specs.RefusedSpec) -> Value:
        match spec:
            case specs.ScalarSpec():
                param = ir.Param(self._scalars.resolved(spec.type), next(self._scalar_slots), name)
                number = Number(param, is_plain=param.type.is_integer)
                return self._scalars.cast(number, spec.dtype) if spec.dtype else number
            case specs.ComplexSpec():
                parts = [flatten(self.value(name, spec.part))[0] for _ in range(2)]
                return self._scalars.from_parts(*parts)
            case specs.ArraySpec():
                return self._array(name, spec, self._extents(name, spec))
            case specs.StructSpec():
                leaves = spec.type.leaves
                scalars = [self._of_leaf(name, leaf) for leaf in leaves for _ in range(leaf.width)]
                return unflatten(spec.type, iter(scalars))
            case specs.StructArraySpec():
                array = _struct_array(name, spec.type, iter(self._leaf_arrays(name, spec)))
                return replace(array, is_lent_struct=spec.is_lent_struct)
            case specs.ConstantSpec():
                return replace(literal(_number(spec), spec.dtype), is_structural=True)
            case specs.TableSpec():
                numbers = [_number(entry) for entry in spec.entries]
                items = table(ArrayConstant(numbers, spec.shape, spec.entries[0].dtype)).items
                return Tensor(spec.shape, tuple(replace(n, is_structural=True) for n in items))
            case specs.KnownSpec():
                known = self._names.value(spec.value(), name)
                if type(known) is Host:
                    shown = getattr(known.object, "__name__", known.object)
                    problem = f"'{name}' is {shown}, which kernel code does not have"
                    return Refused(TypeError, f"{problem}: pass a @tack.func, or one of Tack's")
                return known
            case specs.TupleSpec():
                return self._tuple(name, spec)
            case specs.ObjectSpec():
                cls = spec.cls()
                assert cls is not None  # The call's arguments hold it.
                self._objects.append(instance := ObjectRef(cls, {}))
                instance.members.update({k: self.value(f"{name}.{k}", s) for k, s in spec.members})
                return instance
        assert isinstance(spec, specs.RefusedSpec)
        return Refused(*spec)

    def _tuple(self, name: str, spec: specs.TupleSpec) -> Value:
        whole = Tuple(tuple(self.value(f"{name}[{k}]", s) for k, s in enumerate(spec.items)))
        match spec.meaning, whole.items:
            case "method", (Function(target), ObjectRef() as receiver):
                return Function(target, receiver)
            case "method", _:
                return Refused(TypeError, f"'{name}' is a method of no device object")
            case "vector", (Number() | Tensor() as first, *_):
                return Tensor((len(whole.items), *shape_of(first)), tuple(flatten(whole)))
        return whole

    def _of_leaf(self, name: str, leaf: Leaf) -> Number:
        """One scalar of a struct. Any but a float travels as a signed integer with its bits."""
        if leaf.type.is_complex:
            part = leaf._replace(type=leaf.type.part)
            return self._scalars.from_parts(self._of_leaf(name, part), self._of_leaf(name, part))
        stored, builder = leaf.type.stored, self._scalars.builder
        type = stored if stored.is_float else i64 if stored.bits == 64 else i32
        param = ir.Param(type, next(self._scalar_slots), ".".join((name, *leaf.path)))
        value = builder.cast(param, stored)
        is_coded = leaf.type.is_storage_only
        return Number(storage_types.decoded(builder, value, leaf.type) if is_coded else value)

    def _leaf_arrays(self, name: str, spec: specs.StructArraySpec) -> list[ArrayRef]:
        """They share their extents, so one check of an index serves them all."""
        memory, arrays = spec.memory, []
        extents = self._extents(name, memory)
        is_placed = memory.striding and not memory.is_soa
        records = self._placement(name, memory, memory.element_shape[0]) if is_placed else None
        for leaf in spec.type.leaves:
            own = memory._replace(element=leaf.type, element_shape=leaf.shape)
            if not memory.is_soa:
                own = own._replace(striding=specs.Striding.DENSE)
            arrays.append(self._array(".".join((name, *leaf.path)), own, extents))
            if not memory.is_soa:
                first = arrays[0].buffers[0].slot
                arrays[-1] = self._in_records(arrays[-1], leaf, memory, records, first)
        return arrays

    def _in_records(
        self,
        array: ArrayRef,
        leaf: Leaf,
        memory: specs.ArraySpec,
        records: Placement | None,
        first_field: int,
    ) -> ArrayRef:
        """A leaf's array, moved to its place in each record. Without `records`, those are dense."""
        builder, [buffer], size = self._scalars.builder, array.buffers, leaf.type.itemsize
        ratio, offset = memory.element.itemsize // size, ir.const(i64, leaf.offset // size)
        pitch = ir.const(i64, memory.element_shape[0] * ratio)

        def scaled(words: ir.Value) -> ir.Value:
            return builder.with_number("mul", builder.cast(words, i64), ratio)

        if records is None:
            length = (*buffer.length[:-1], pitch)
            strides: list[ir.Value] = [pitch]
            for extent in array.extents[:0:-1]:
                strides.insert(0, builder.op("mul", strides[0], builder.cast(extent.value, i64)))
            placement = Placement(offset, length, tuple(strides[: memory.rank]))
        else:
            length = (*records.length, ir.const(i64, ratio))
            start = builder.op("add", scaled(records.offset), offset)
            placement = Placement(start, length, tuple(map(scaled, records.strides)))
        buffer = replace(buffer, length=length, is_strided=True, first_field=first_field)
        return replace(array, buffers=(buffer,), placements=(placement,))

    def _extents(self, name: str, spec: specs.ArraySpec) -> list[ir.Param]:
        type = i32 if spec.is_small else i64
        return [
            ir.Param(type, next(self._scalar_slots), f"{name}.shape[{axis}]", is_extent=True)
            for axis in range(spec.rank)
        ]

    def _array(self, name: str, spec: specs.ArraySpec, extents: list[ir.Param]) -> ArrayRef:
        components = math.prod(spec.element_shape)
        count, width = (components, 1) if spec.is_soa else (1, components)
        placements = [self._placement(name, spec, width) for _ in range(count) if spec.striding]
        buffers = [
            ir.Buffer(
                spec.element.accessed,
                name,
                ir.Space.ARGUMENT,
                next(self._buffer_slots),
                is_small=spec.is_small,
                length=placements[k].length if placements else (*extents, ir.const(i64, width)),
                is_strided=bool(placements),
                declared=spec.element,
            )
            for k in range(count)
        ]
        shape = tuple(map(plain, extents))
        return ArrayRef(
            name, tuple(buffers), spec.element_shape, shape, placements=tuple(placements)
        )

    def _placement(self, name: str, spec: specs.ArraySpec, width: int) -> Placement:
        type, slots = i32 if spec.is_small else i64, self._scalar_slots
        offset, length = (ir.Param(type, next(slots), f"{name}.{x}") for x in ("offset", "length"))
        strides: list[ir.Value] = [
            ir.Param(type, next(slots), f"{name}.strides[{axis}]") for axis in range(spec.rank)
        ]
        if strides and spec.striding is not specs.Striding.ANY:
            strides[-1] = ir.const(i64, width if spec.striding is specs.Striding.ROWS else 0)
        return Placement(offset, (length,), tuple(strides))


def _struct_array(name: str, struct: StructType, leaves: Iterator[ArrayRef]) -> ArrayRef:
    fields = {
        key: _struct_array(f"{name}.{key}", type, leaves)
        if isinstance(type, StructType)
        else next(leaves)
        for key, type, _, _ in struct.fields.values()
    }
    first = next(iter(fields.values()))
    return ArrayRef(name, first.buffers[:1], (), first.extents, struct=struct, fields=fields)


def _number(spec: specs.ConstantSpec) -> int | float:
    return float(spec.text) if spec.is_float else int(spec.text)
