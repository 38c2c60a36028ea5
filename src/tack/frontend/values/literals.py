"""Python's numbers and tables as values."""

from dataclasses import replace

from tack.frontend.constants import ArrayConstant
from tack.frontend.values.kinds import Number, Tensor
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import ScalarType, f32, f64, i64, integer_type_for


def literal(value: int | float, dtype: ScalarType | None = None) -> Number:
    """A Python number as kernel code sees it, under the cast `dtype` if there is one."""
    if dtype is not None:
        return Number(ir.const(dtype, convert(value, dtype)))
    if isinstance(value, float):
        single, double = ir.const(f32, convert(value, f32)), ir.const(f64, value)
        return Number(single, double, is_literal=True, is_weak=True)
    type = integer_type_for(value, value)
    if type is None:
        return Number(ir.const(i64, 0), is_literal=True, is_plain=True, huge=value)
    return plain(ir.const(type, value))


def plain(value: ir.Value) -> Number:
    """An integer that acts as a literal does, such as an extent."""
    return Number(value, is_literal=True, is_plain=True)


def structural(number: int) -> Number:
    """A constant that the types of the arguments decide. Only the chosen side of a test is read."""
    return replace(literal(number), is_structural=True)


def table(constant: ArrayConstant) -> Tensor:
    """An untyped table has one kind of entry: weak floats, or one type of integer."""
    entries, shape = constant.components, constant.shape
    if constant.dtype is not None:
        return Tensor(shape, tuple(literal(entry, constant.dtype) for entry in entries))
    if (type := constant._integer_type) is None:
        return Tensor(shape, tuple(literal(float(entry)) for entry in entries))
    return Tensor(shape, tuple(plain(ir.const(type, entry)) for entry in entries))
