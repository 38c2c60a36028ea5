"""From a signature to the values that a kernel's parameters start with."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tack.frontend import signature as specs
from tack.frontend.constants import ArrayConstant
from tack.frontend.definition import DeviceFunction
from tack.frontend.values import (
    ArrayRef,
    Function,
    Number,
    ObjectRef,
    Tensor,
    Tuple,
    Value,
    literal,
    table,
)
from tack.ir import nodes as ir
from tack.ir.types import ScalarType, f32, f64, i32, i64


def precision_of(signature: Sequence[specs.Spec]) -> ScalarType:
    """The type of float arguments: f64 if any array has f64 components."""
    return f64 if any(array.element is f64 for array in _arrays(signature)) else f32


def _arrays(signature: Sequence[specs.Spec]) -> Iterator[specs.ArraySpec]:
    for spec in signature:
        if isinstance(spec, specs.ArraySpec):
            yield spec
        elif isinstance(spec, specs.TupleSpec):
            yield from _arrays(spec.items)
        elif isinstance(spec, specs.ObjectSpec):
            yield from _arrays([member for _, member in spec.members])


class Parameters:
    """Hands out scalar and buffer slots, in the order that `signature` lays down."""

    def __init__(self, precision: ScalarType) -> None:
        self._precision = precision
        self._scalar_slots = itertools.count()
        self._buffer_slots = itertools.count()

    def value(self, name: str, spec: specs.Spec) -> Value:
        match spec:
            case specs.ScalarSpec():
                type = spec.type or self._precision
                return Number(ir.Param(type, next(self._scalar_slots), name))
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
        buffers = [
            ir.Buffer(
                spec.element,
                name,
                ir.Space.ARGUMENT,
                next(self._buffer_slots),
                is_small=spec.is_small,
                length=(*extents, ir.const(i64, width)),
            )
            for _ in range(count)
        ]
        numbers = tuple(Number(extent, is_literal=True) for extent in extents)
        return ArrayRef(name, tuple(buffers), spec.element_shape, numbers)


def _number(spec: specs.ConstantSpec) -> int | float:
    return float(spec.text) if spec.is_float else int(spec.text)
