"""From a signature to the values that a kernel's parameters start with."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from tack.frontend import signature as specs
from tack.frontend.constants import ArrayConstant
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.values.kinds import (
    ArrayRef,
    Function,
    Number,
    ObjectRef,
    Placement,
    Tensor,
    Tuple,
    Value,
)
from tack.frontend.values.literals import literal, plain, table
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.types import ScalarType, f32, f64, i32, i64, u64


def precision_of(signature: Sequence[specs.Spec], result_type: ScalarType | None) -> ScalarType:
    """The type of every float that has none of its own."""
    leaves = list(specs.leaves(signature))
    elements = {spec.element.loaded.part for spec in leaves if isinstance(spec, specs.ArraySpec)}
    annotations = {spec.dtype for spec in leaves if isinstance(spec, specs.ScalarSpec)}
    if f64 in (*elements, *annotations, result_type):
        return f64
    return f64 if elements & {i64, u64} and f32 not in elements else f32


class Parameters:
    """Hands out scalar and buffer slots, in the order that `signature` lays down."""

    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self._scalar_slots = itertools.count()
        self._buffer_slots = itertools.count()

    def value(self, name: str, spec: specs.Spec) -> Value:
        match spec:
            case specs.ScalarSpec():
                param = ir.Param(self._scalars.resolved(spec.type), next(self._scalar_slots), name)
                number = Number(param, is_plain=param.type.is_integer)
                return self._scalars.cast(number, spec.dtype) if spec.dtype else number
            case specs.ArraySpec():
                return self._array(name, spec)
            case specs.ConstantSpec():
                return replace(literal(_number(spec), spec.dtype), is_structural=True)
            case specs.TableSpec():
                numbers = [_number(entry) for entry in spec.entries]
                items = table(ArrayConstant(numbers, spec.shape, spec.entries[0].dtype)).items
                return Tensor(spec.shape, tuple(replace(n, is_structural=True) for n in items))
            case specs.KnownSpec():
                known = spec.value()
                return Function(known) if isinstance(known, DeviceFunction) else known
            case specs.TupleSpec():
                return Tuple(tuple(self.value(f"{name}[{k}]", s) for k, s in enumerate(spec.items)))
            case specs.ObjectSpec():
                cls = spec.cls()
                assert cls is not None  # The call's arguments hold it.
                return ObjectRef(cls, {k: self.value(f"{name}.{k}", s) for k, s in spec.members})

    def _array(self, name: str, spec: specs.ArraySpec) -> ArrayRef:
        type = i32 if spec.is_small else i64
        extents = [
            ir.Param(type, next(self._scalar_slots), f"{name}.shape[{axis}]", is_extent=True)
            for axis in range(spec.rank)
        ]
        components = math.prod(spec.element_shape)
        count, width = (components, 1) if spec.is_soa else (1, components)
        placements = [self._placement(name, spec, width) for _ in range(count) if spec.striding]
        buffers = [
            ir.Buffer(
                spec.element.stored,
                name,
                ir.Space.ARGUMENT,
                next(self._buffer_slots),
                is_small=spec.is_small,
                length=(placements[k].length,) if placements else (*extents, ir.const(i64, width)),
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
        return Placement(offset, length, tuple(strides))


def _number(spec: specs.ConstantSpec) -> int | float:
    return float(spec.text) if spec.is_float else int(spec.text)
