"""Take a remainder such as `(x + dx) % n` with 32-bit multiplications, and no branch.

The sum may need 33 bits, and a GPU divides in 64 bits with a long routine. So each term is reduced
by itself, with a reciprocal that all remainders by one period share.
"""

from collections.abc import Container

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import changing_values
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder, is_power_of_two
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64, u32, u64

_MOST_TERMS = 4
_LIFT = 2**31  # Makes any i32 a u32.

_Term = tuple[int, ir.Value]  # A sign, and a value that fits an i32.


def multiply_for_remainders(body: ir.Body) -> ir.Body:
    # The host computes the bounds of loops, from the statements around them.
    loops = tuple(node for node in body if isinstance(node, ir.Parallel))
    remainders = [node for node in ir.walk(loops) if isinstance(node, ir.Op) and node.op == "mod"]
    if not remainders:
        return body
    ranges = Ranges(body)
    changing = set().union(*map(changing_values, loops))
    sums = {node: terms for node in remainders if (terms := _terms(node, ranges, changing))}
    return _Multiplier(sums, ranges).rewrite(body) if sums else body


def _terms(remainder: ir.Op, ranges: Ranges, changing: Container[object]) -> list[_Term]:
    """There are none if the machine's own division is as good, or the operands are too wide."""
    dividend, period = remainder.operands
    if remainder.type not in (i32, i64) or not ranges.fits(period, i32):
        return []
    if isinstance(period, ir.Const) and is_power_of_two(period):
        return []
    if ranges.fits(dividend, i32) and (isinstance(period, ir.Const) or period in changing):
        return []
    terms: list[_Term] = []
    pending = [(1, dividend)]
    while pending and len(terms) + len(pending) <= _MOST_TERMS:
        sign, value = pending.pop()
        if ranges.fits(value, i32):
            terms.append((sign, value))
        elif isinstance(value, ir.Op) and value.op in ("add", "sub") and ranges.never_wraps(value):
            first, last = value.operands
            pending += [(sign if value.op == "add" else -sign, last), (sign, first)]
        else:
            return []
    return [] if pending else terms


class _Multiplier(Rewriter):
    def __init__(self, sums: dict[ir.Op, list[_Term]], ranges: Ranges) -> None:
        super().__init__()
        self._sums, self._ranges = sums, ranges

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node not in self._sums:
            return super().operation(node, *operands)
        builder = self.builder
        ring = _Ring(
            builder, builder.cast(operands[1], i32), self._may_be_negative(node.operands[1])
        )
        parts, total = [], ring.shift
        for sign, term in self._sums[node]:
            bits = builder.cast(builder.cast(self.new(term), i32), u32)
            if sign < 0:
                lift, bits = _LIFT - 1, builder.with_number("xor", bits, _LIFT - 1)
            elif self._may_be_negative(term):
                lift, bits = _LIFT, builder.with_number("xor", bits, _LIFT)
            else:
                lift = 0
            parts.append(ring.reduced(bits))
            if lift:
                total = ring.sum(total, ring.negated(ring.reduced(ir.const(u32, lift))))
        for part in parts:  # Last, so that the work so far is the same for every such sum.
            total = ring.sum(total, part)
        return builder.cast(builder.cast(builder.op("sub", total, ring.shift), i32), node.type)

    def _may_be_negative(self, value: ir.Value) -> bool:
        return self._ranges.of(value)[0] < 0


class _Ring:
    """Arithmetic on u32 modulo the size of a period. A period of 0 counts as 1, and so gives 0."""

    def __init__(self, builder: Builder, period: ir.Value, may_be_negative: bool) -> None:
        self._builder, make = builder, builder.op
        size = builder.cast(make("abs", period) if may_be_negative else period, u32)
        self._size = builder.with_number("max", size, 1)
        self._reciprocal = builder.cast(
            make("floordiv", ir.const(u32, u32.highest), self._size), u64
        )
        # A negative period's remainders are a positive one's, moved down so that they end at 0.
        self.shift: ir.Value = ir.const(u32, 0)
        if may_be_negative:
            last = builder.with_number("sub", self._size, 1)
            self.shift = make("select", builder.with_number("lt", period, 0), last, self.shift)

    def reduced(self, value: ir.Value) -> ir.Value:
        """The reciprocal is rounded down, so the quotient may be short by 1."""
        builder = self._builder
        product = builder.op("mul", builder.cast(value, u64), self._reciprocal)
        quotient = builder.cast(builder.with_number("shift_right", product, 32), u32)
        return self._below_size(builder.op("sub", value, builder.op("mul", quotient, self._size)))

    def sum(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return b if a is ir.const(u32, 0) else self._below_size(self._builder.op("add", a, b))

    def negated(self, value: ir.Value) -> ir.Value:
        return self._below_size(self._builder.op("sub", self._size, value))

    def _below_size(self, value: ir.Value) -> ir.Value:
        """For a value below twice the size. Where the difference wraps, it is the larger."""
        return self._builder.op("min", value, self._builder.op("sub", value, self._size))
