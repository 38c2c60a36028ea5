"""Rewrite the language's total arithmetic as machine operations that never trap.

Back ends then have nothing to guard, and cannot disagree about a corner case. The guards are
selects, not branches, so they also hold in SIMD lanes that are switched off.
"""

import math

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Interval, Ranges
from tack.ir.builder import Builder, is_power_of_two
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import UNSIGNED, ScalarType, boolean, f32, i32


def expand_arithmetic(body: ir.Body) -> ir.Body:
    return _Expander(Ranges(body)).rewrite(body)


def extremum(builder: Builder, op: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`min` or `max` as a select: hardware's own differ on NaN and on the sign of zero."""
    a_wins = builder.op("lt", a, b) if op == "min" else builder.op("lt", b, a)
    if a.type.is_float:
        a_wins = builder.op("or", a_wins, builder.op("ne", b, b))
    return builder.op("select", a_wins, a, b)


def combined(builder: Builder, op: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """One step of a reduction, or of gathered atomics, in machine operations."""
    return extremum(builder, op, a, b) if op in ("min", "max") else builder.op(op, a, b)


class _Expander(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self._ranges = ranges

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        builder, first, last = self.builder, operands[0], operands[-1]
        match node.op:
            case "floordiv" | "mod":
                ranges = self._ranges.of(node.operands[0]), self._ranges.of(node.operands[1])
                return self._divide(node.op, first, last, *ranges)
            case "shift_left" | "shift_right":
                return self._shift(node.op, first, last, self._ranges.of(node.operands[1]))
            case "min" | "max" if node.type.is_integer and self._are_ordered(*node.operands):
                return first if node.op == "min" else last
            case "min" | "max" if node.type.is_integer and self._are_ordered(*node.operands[::-1]):
                return last if node.op == "min" else first
            case "min" | "max":
                return extremum(builder, node.op, first, last)
            case "abs" if node.type.is_integer:
                is_negative = builder.with_number("lt", first, 0)
                return builder.op("select", is_negative, builder.op("neg", first), first)
            # Some vendors' compilers have faults with negation, so it has just one form.
            case "sub" if node.type.is_integer and _is(first, 0):
                return builder.op("neg", last)
            case "mul" if node.type.is_integer and (_is(first, -1) or _is(last, -1)):
                return builder.op("neg", last if _is(first, -1) else first)
            case "cast" if first.type.is_float and node.type.is_integer:
                return self._saturate(first, node.type)
            case _:
                return super().operation(node, *operands)

    def _are_ordered(self, lower: ir.Value, higher: ir.Value) -> bool:
        return self._ranges.of(lower)[1] <= self._ranges.of(higher)[0]

    def _divide(
        self, op: str, a: ir.Value, b: ir.Value, a_range: Interval, b_range: Interval
    ) -> ir.Value:
        make, with_number, type = self.builder.op, self.builder.with_number, a.type
        zero, one = ir.const(type, 0), ir.const(type, 1)
        if isinstance(b, ir.Const) and is_power_of_two(b):
            if op == "mod":
                return with_number("and", a, b.value - 1)
            return with_number("shr", a, int(b.value).bit_length() - 1)

        # The machine traps on a zero divisor, and on the lowest integer over -1. Ranges choose
        # only between forms that are both safe, as they do not hold in switched-off lanes.
        is_zero = make("eq", b, zero)
        is_negation = with_number("eq", b, -1) if type.is_signed else ir.const(boolean, False)
        divisor = make("select", make("or", is_zero, is_negation), one, b)
        quotient = make("quot", a, divisor)
        result = quotient if op == "floordiv" else make("sub", a, make("mul", quotient, divisor))
        if a_range[0] < 0 or b_range[0] < 0:
            # The machine truncates, and so rounds up if the remainder opposes the divisor.
            remainder = make("sub", a, make("mul", quotient, divisor))
            if b_range[0] < 0:
                is_negative = make("lt", divisor, zero)
                remainder = make("select", is_negative, make("neg", remainder), remainder)
            rounded_up = make("lt", remainder, zero)
            floored = make("sub", result, one) if op == "floordiv" else make("add", result, divisor)
            result = make("select", rounded_up, floored, result)
        if op == "mod":
            return result
        if b_range[0] < 0:
            result = make("select", is_negation, make("neg", a), result)
        return make("select", is_zero, zero, result)

    def _shift(self, op: str, a: ir.Value, count: ir.Value, count_range: Interval) -> ir.Value:
        builder, type = self.builder, a.type
        machine_op = "shl" if op == "shift_left" else "shr"
        masked = builder.with_number("and", builder.cast(count, type), type.bits - 1)
        shifted = builder.op(machine_op, a, masked)
        if count_range[0] >= 0 and count_range[1] < type.bits:
            return shifted
        unsigned = builder.cast(count, UNSIGNED[count.type.bits])
        emptied: ir.Value = ir.const(type, 0)
        if op == "shift_right" and type.is_signed:
            emptied = builder.with_number("shr", a, type.bits - 1)
        is_within = builder.with_number("lt", unsigned, type.bits)
        return builder.op("select", is_within, shifted, emptied)

    def _saturate(self, value: ir.Value, type: ScalarType) -> ir.Value:
        builder, source = self.builder, value.type
        # The last float below the integers' end; above it the result is their highest.
        precision = 24 if source is f32 else 53
        spare_bits = max(type.highest.bit_length() - precision, 0)
        top = ir.const(source, type.highest >> spare_bits << spare_bits)
        bottom = ir.const(source, type.lowest)
        number = value
        if type.is_signed:  # Otherwise NaN goes to the bottom, which is already 0.
            is_nan = builder.op("ne", value, value)
            number = builder.op("select", is_nan, ir.const(source, 0), value)
        clamped = extremum(builder, "min", extremum(builder, "max", number, bottom), top)
        machine_type = type if type.bits >= 32 else i32
        result = builder.cast(builder.op("truncate", clamped, type=machine_type), type)
        if not spare_bits:
            return result
        beyond = builder.op("le", ir.const(source, math.ldexp(1, type.highest.bit_length())), value)
        return builder.op("select", beyond, ir.const(type, type.highest), result)


def _is(value: ir.Value, number: int) -> bool:
    return isinstance(value, ir.Const) and value.value == number
