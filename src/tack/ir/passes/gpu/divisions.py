"""Take `i // n` and `(x + dx) % n` with 32-bit multiplications, and no branch.

All divisions by one period share a reciprocal, and a quotient shares its work with its remainder.
A sum may need 33 bits, and a GPU divides in 64 bits with a long routine, so each term is reduced
by itself.
"""

from collections.abc import Container

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind, changing_values
from tack.ir.analysis.loops import repeated_operations
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder, is_power_of_two
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64, u32, u64

_MOST_TERMS = 4
_MOST_STEPS = 3  # Up to this far, a neighbour is reached round the period one step at a time.
_LIFT = 2**31  # Makes any i32 a u32.

_Term = tuple[int, ir.Value]  # A sign, and a value that fits an i32.


def multiply_for_divisions(body: ir.Body) -> ir.Body:
    if not (divisions := repeated_operations(body, "floordiv", "mod")):
        return body
    ranges, loops = Ranges(body), [node for node in body if isinstance(node, ir.Parallel)]
    changing = set().union(*map(changing_values, loops))
    # The host also computes such a count of an inner loop, and it has only the machine's division.
    inner = [node.count for node in ir.walk(body) if isinstance(node, ir.For)]
    for_the_host = set(arithmetic_behind(inner, body)) - changing
    divisions = [node for node in divisions if node not in for_the_host]
    sums = {node: terms for node in divisions if (terms := _terms(node, ranges, changing))}
    counts = {i: n for loop in loops for i, n in zip(loop.indices, loop.counts, strict=True)}
    return _Multiplier(sums, ranges, counts).rewrite(body) if sums else body


def _terms(division: ir.Op, ranges: Ranges, changing: Container[object]) -> list[_Term]:
    """There are none if the machine's own division is as good, or the operands are too wide."""
    dividend, period = division.operands
    if division.type not in (i32, i64) or not ranges.fits(period, i32):
        return []
    if isinstance(period, ir.Const) and is_power_of_two(period):
        return []
    is_narrow = ranges.fits(dividend, i32)
    if is_narrow and (isinstance(period, ir.Const) or period in changing):
        return []
    if division.op == "floordiv":
        return [(1, dividend)] if is_narrow else []
    parts = _parts(dividend, 1, ranges)
    if parts and isinstance(parts[1][1], ir.Const) and all(ranges.fits(x, i32) for _, x in parts):
        return parts  # So that `x - 1` and `x + 1` share the work on x.
    terms: list[_Term] = []
    pending = [(1, dividend)]
    while pending and len(terms) + len(pending) <= _MOST_TERMS:
        sign, value = pending.pop()
        if ranges.fits(value, i32):
            terms.append((sign, value))
        elif parts := _parts(value, sign, ranges):
            pending += reversed(parts)
        else:
            return []
    return [] if pending else terms


def _parts(value: ir.Value, sign: int, ranges: Ranges) -> list[_Term]:
    """Of a sum or a difference that cannot wrap."""
    if not (isinstance(value, ir.Op) and value.op in ("add", "sub") and ranges.never_wraps(value)):
        return []
    return [(sign, value.operands[0]), (sign if value.op == "add" else -sign, value.operands[1])]


class _Multiplier(Rewriter):
    def __init__(
        self, sums: dict[ir.Op, list[_Term]], ranges: Ranges, counts: dict[ir.Index, ir.Value]
    ) -> None:
        super().__init__()
        self._sums, self._ranges, self._counts = sums, ranges, counts

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node not in self._sums:
            return super().operation(node, *operands)
        builder, terms, period = self.builder, self._sums[node], node.operands[1]
        neighbour = self._as_neighbour(terms, period) if node.op == "mod" else None
        if neighbour and self._counts_to(neighbour[0], period):
            start, size = (builder.cast(self.new(x), u32) for x in (neighbour[0], period))
            return builder.cast(_stepped(builder, start, neighbour[1], size), node.type)
        ring = _Ring(builder, builder.cast(operands[1], i32), self._may_be_negative(period))
        if neighbour and len(terms) > 1:
            start = builder.cast(self.new(neighbour[0]), i32)
            if not self._is_remainder(neighbour[0], period):
                start = ring.divided(start, self._may_be_negative(neighbour[0]))[1]
            return builder.cast(ring.stepped(start, neighbour[1]), node.type)
        if len(terms) > 1:
            return builder.cast(self._remainder(ring, terms, period), node.type)
        dividend = builder.cast(operands[0], i32)
        quotient, remainder = ring.divided(dividend, self._may_be_negative(node.operands[0]))
        if node.op == "mod":
            return builder.cast(remainder, node.type)
        return builder.op("mul", *(builder.cast(x, node.type) for x in (quotient, ring.sign())))

    def _remainder(self, ring: "_Ring", terms: list[_Term], period: ir.Value) -> ir.Value:
        builder, parts, total = self.builder, [], ring.shift
        for sign, term in terms:
            bits = builder.cast(builder.cast(self.new(term), i32), u32)
            if sign > 0 and self._is_remainder(term, period):
                parts.append(ring.raised(bits) if self._may_be_negative(term) else bits)
                continue
            if sign < 0:
                lift, bits = _LIFT - 1, builder.with_number("xor", bits, _LIFT - 1)
            elif self._may_be_negative(term):
                lift, bits = _LIFT, builder.with_number("xor", bits, _LIFT)
            else:
                lift = 0
            if isinstance(term, ir.Const):
                total = ring.sum(total, ring.reduced(bits))
            else:
                parts.append(ring.reduced(bits))
            if lift:
                total = ring.sum(total, ring.negated(ring.reduced(ir.const(u32, lift))))
        for part in parts:  # Last, so that the work so far is the same for every such sum.
            total = ring.sum(total, part)
        return builder.cast(builder.op("sub", total, ring.shift), i32)

    def _as_neighbour(self, terms: list[_Term], period: ir.Value) -> tuple[ir.Value, int] | None:
        """A value that fits an i32 and a few steps, if the sum is that modulo the period."""
        period, steps, others = self._uncast(period), 0, []
        for sign, term in terms:
            for part_sign, part in _parts(term, sign, self._ranges) or [(sign, term)]:
                if isinstance(part, ir.Const):
                    steps += part_sign * int(part.value)
                elif self._uncast(part) is not period:
                    others.append((part_sign, self._uncast(part)))
        match others:
            case [(1, start)] if abs(steps) <= _MOST_STEPS and self._ranges.fits(start, i32):
                return start, steps
        return None

    def _counts_to(self, value: ir.Value, period: ir.Value) -> bool:
        """Whether it is the index of a `range(period)`."""
        count = self._counts.get(value) if isinstance(value, ir.Index) else None
        return count is not None and self._limit(count) is self._uncast(period)

    def _limit(self, count: ir.Value) -> ir.Value:
        """The n of a `range(n)`."""
        match self._uncast(count):
            case ir.Op("max", _, (limit, ir.Const(_, 0))):
                return self._uncast(limit)
        return self._uncast(count)

    def _is_remainder(self, value: ir.Value, period: ir.Value) -> bool:
        match self._uncast(value):
            case ir.Op("mod", _, (_, divisor)):
                return self._uncast(divisor) is self._uncast(period)
        return False

    def _uncast(self, value: ir.Value) -> ir.Value:
        """Without the conversions that change no value."""
        while isinstance(value, ir.Op) and value.op == "cast":
            if not (value.type.is_integer and self._ranges.fits(value.operands[0], value.type)):
                break
            value = value.operands[0]
        return value

    def _may_be_negative(self, value: ir.Value) -> bool:
        return self._ranges.of(value)[0] < 0


def _stepped(builder: Builder, value: ir.Value, steps: int, size: ir.Value) -> ir.Value:
    """`(value + steps) % size`, for a u32 below `size`. Whichever candidate wraps is the larger."""
    for _ in range(abs(steps)):
        value = builder.with_number("add" if steps > 0 else "sub", value, 1)
        value = builder.op("min", value, builder.op("sub" if steps > 0 else "add", value, size))
    return value


class _Ring:
    """Arithmetic on u32 modulo the size of a period. A period of 0 counts as 1, and so gives 0."""

    def __init__(self, builder: Builder, period: ir.Value, may_be_negative: bool) -> None:
        self._builder, self._period, make = builder, period, builder.op
        size = builder.cast(make("abs", period) if may_be_negative else period, u32)
        # Not `max`, which ranges could remove: they do not hold in an iteration that is masked off.
        self._size = make("select", builder.is_nonzero(size), size, ir.const(u32, 1))
        self._reciprocal = builder.cast(make("quot", ir.const(u32, u32.highest), self._size), u64)
        # A negative period's remainders are a positive one's, moved down so that they end at 0.
        self.shift: ir.Value = ir.const(u32, 0)
        if may_be_negative:
            last = builder.with_number("sub", self._size, 1)
            self.shift = make("select", builder.with_number("lt", period, 0), last, self.shift)

    def sign(self) -> ir.Value:
        builder = self._builder
        return builder.with_number("min", builder.with_number("max", self._period, -1), 1)

    def divided(self, value: ir.Value, may_be_negative: bool) -> tuple[ir.Value, ir.Value]:
        """Of an i32: the quotient, yet to be multiplied by the `sign`, and the remainder."""
        builder, make = self._builder, self._builder.op
        bits = builder.cast(value, u32)
        flip: ir.Value = ir.const(u32, 0)
        if may_be_negative:  # Then a // n is ~(~a // n).
            is_below = make("lt", value, make("neg", builder.cast(self.shift, i32)))
            flip = make("select", is_below, ir.const(u32, u32.highest), flip)
        quotient, rest = self._nearly_divided(make("xor", make("add", bits, self.shift), flip))
        quotient = make("add", quotient, builder.cast(make("le", self._size, rest), u32))
        quotient = make("xor", quotient, flip)
        remainder = make("sub", bits, make("mul", quotient, self._size))
        return builder.cast(quotient, i32), builder.cast(remainder, i32)

    def stepped(self, remainder: ir.Value, steps: int) -> ir.Value:
        """From one remainder to another, both as i32."""
        builder = self._builder
        start = builder.op("add", builder.cast(remainder, u32), self.shift)
        end = _stepped(builder, start, steps, self._size)
        return builder.cast(builder.op("sub", end, self.shift), i32)

    def reduced(self, value: ir.Value) -> ir.Value:
        return self._below_size(self._nearly_divided(value)[1])

    def raised(self, remainder: ir.Value) -> ir.Value:
        """As `reduced`, for the bits of an i32 that is within a size of 0."""
        return self._builder.op("min", remainder, self._builder.op("add", remainder, self._size))

    def sum(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return b if a is ir.const(u32, 0) else self._below_size(self._builder.op("add", a, b))

    def negated(self, value: ir.Value) -> ir.Value:
        return self._below_size(self._builder.op("sub", self._size, value))

    def _nearly_divided(self, value: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The reciprocal is rounded down, so the quotient may be short by 1."""
        builder = self._builder
        product = builder.op("mul", builder.cast(value, u64), self._reciprocal)
        quotient = builder.cast(builder.with_number("shift_right", product, 32), u32)
        return quotient, builder.op("sub", value, builder.op("mul", quotient, self._size))

    def _below_size(self, value: ir.Value) -> ir.Value:
        """For a value below twice the size. Where the difference wraps, it is the larger."""
        return self._builder.op("min", value, self._builder.op("sub", value, self._size))
