"""Spare a periodic index, such as `(x + dx) % n`, its division.

Such a sum is nearly always its own remainder. One comparison in 32 bits shows that, and only the
others are divided.
"""

import functools

from tack.ir import nodes as ir
from tack.ir.analysis.loops import repeated_operations
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder, as_offset, is_power_of_two
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import UNSIGNED, i32, i64, u32

_LONGEST_PERIOD = 2**28
# Up to this size, a sum lies within the period whenever its low 32 bits do.
_LARGEST_SUM = 2**32 - _LONGEST_PERIOD
_SHORTEST_CONSTANT_PERIOD = 32  # Sums often span several shorter ones.
_MOST_TERMS = 6
_SPREADING_OPS = ("mul", "shift_left", "xor")  # As in a hash or a flat index.
_SMALL_TERM = 2**10
_MOST_INLINE_DIVISIONS = 8

_Term = tuple[str, ir.Value]  # "add" or "sub", and what.


def shortcut_wraparound(body: ir.Body) -> ir.Body:
    if not (remainders := repeated_operations(body, "mod")):
        return body
    ranges = Ranges(body)
    sums = [node for node in remainders if _looks_periodic(node, ranges)]
    # Unrolling leaves `x % n` beside `(x + 1) % n`. It is no sum, but gets the shortcut too.
    axes = set(map(_axis, sums))
    periodic = {node for node in remainders if _axis(node) in axes}
    return _Shortcuts(periodic, ranges).rewrite(body) if periodic else body


def _axis(remainder: ir.Op) -> tuple[ir.Value, ir.Value]:
    return as_offset(remainder.operands[0])[0], remainder.operands[1]


def _terms(value: ir.Value) -> list[_Term]:
    terms: list[_Term] = []
    while isinstance(value, ir.Op) and value.op in ("add", "sub") and len(terms) < _MOST_TERMS - 1:
        terms.append((value.op, value.operands[1]))
        value = value.operands[0]
    return [("add", value), *reversed(terms)]


def _looks_periodic(remainder: ir.Op, ranges: Ranges) -> bool:
    dividend, period = remainder.operands
    if remainder.type not in (i32, i64) or not ranges.fits(period, i32):
        return False
    if isinstance(period, ir.Const) and (
        period.value < _SHORTEST_CONSTANT_PERIOD or is_power_of_two(period)
    ):
        return False
    terms = [term for _, term in _terms(dividend)]
    spread = [term for term in terms if isinstance(term, ir.Op) and term.op in _SPREADING_OPS]
    return len(terms) > 1 and all(max(map(abs, ranges.of(each))) < _SMALL_TERM for each in spread)


@functools.cache
def _remainder_routine() -> ir.Routine:
    builder, a, b = Builder(), ir.Param(i64, 0, "a"), ir.Param(i64, 1, "b")
    result = builder.declare("result", builder.op("mod", a, b))
    body = expand_arithmetic(builder.scope.body)
    return ir.Routine("remainder", (a, b), body, result, is_cold=True)


class _Shortcuts(Rewriter):
    def __init__(self, periodic: set[ir.Op], ranges: Ranges) -> None:
        super().__init__()
        self._periodic, self._ranges = periodic, ranges

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node not in self._periodic:
            return super().operation(node, *operands)
        builder, make = self.builder, self.builder.op
        period = builder.cast(builder.cast(operands[1], i32), u32)
        is_safe = builder.with_number("le", period, _LONGEST_PERIOD)
        total, is_safe = self._bounded_sum(node, is_safe)
        low = builder.cast(total, i32)
        result = builder.declare("wrapped", low)
        # Read as unsigned, a negative sum is past the period too, and every sum is past 0.
        end = make("select", is_safe, period, ir.const(u32, 0))
        is_far = make("le", end, builder.cast(low, u32))
        with builder.when(is_far):
            builder.assign(result, builder.cast(self._divide(*operands), i32))
        return builder.cast(builder.read(result), node.type)

    def _bounded_sum(self, node: ir.Op, is_safe: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The dividend less any term that is the period, and whether it is small enough."""
        builder, (dividend, period) = self.builder, node.operands
        terms = [term for term in _terms(dividend) if term[1] is not period]
        sizes = [max(map(abs, self._ranges.of(value))) for _, value in terms]
        # The program's own sum must not wrap either.
        periods = len(_terms(dividend)) - len(terms)
        largest = min(_LARGEST_SUM, node.type.highest - periods * _LONGEST_PERIOD)
        total: ir.Value = ir.const(node.type, 0)
        for position, (sign, value) in enumerate(terms):
            total = builder.op(sign, total, self.new(value))
            if sum(sizes) > largest and sizes[position] > _LONGEST_PERIOD:
                sizes[position] = _LONGEST_PERIOD
                is_safe = builder.op("and", is_safe, self._is_small(value))
        return total, is_safe

    def _is_small(self, value: ir.Value) -> ir.Value:
        """Whether the magnitude is at most `_LONGEST_PERIOD`, in one comparison."""
        builder, type = self.builder, i32 if self._ranges.fits(value, i32) else i64
        lifted = builder.with_number("add", builder.cast(self.new(value), type), _LONGEST_PERIOD)
        return builder.with_number(
            "le", builder.cast(lifted, UNSIGNED[type.bits]), 2 * _LONGEST_PERIOD
        )

    def _divide(self, dividend: ir.Value, period: ir.Value) -> ir.Value:
        builder = self.builder
        if len(self._periodic) <= _MOST_INLINE_DIVISIONS:
            return builder.op("mod", dividend, period)
        operands = builder.cast(dividend, i64), builder.cast(period, i64)
        return builder.emit(ir.Call(_remainder_routine(), operands, builder.span))
