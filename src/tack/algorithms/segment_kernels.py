"""The kernels of the segment functions, which share long segments among iterations.

A long segment is cut, from its own start, into pieces of 256 elements and a rest of 1 to 256.
One iteration takes each piece, and one takes each segment's rest and joins its pieces in order.
A join of floats carries what each addition rounded off, so a sum stays accurate at any length.
The order of a sum thus depends on the segment's length alone. No two pieces start in the same
256 elements of the array, so a piece's start over 256 is a slot of its own.
"""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, dtype_of, element_of
from tack.arrays.views import Transform
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.elements import element_type, parts_of
from tack.lang.func import device_class, func
from tack.lang.internal import Device, ScalarType, from_bits, i64, isfinite, like, select, to_bits
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.reductions import high_half, low_half
from tack.lang.roles import Flag, Id, In, InOut, Obj, Out, Val, compiled_in

_RUN = constant(16)
_PIECE = constant(_RUN * _RUN)
_LONGEST_MEAN = 2**31  # An i64 holds the sum of so many numbers of 32 bits.


@device_class
class Segments:
    """Segments of `n` elements. The offsets are clamped, so that no access leaves the arrays."""

    def __init__(self, offsets: Operand, n: int, *, is_cut: bool = True) -> None:
        self.offsets, self.n, self.count = offsets, n, offsets.size - 1
        self.slots = n // _PIECE if is_cut and self.count else 0

    @func
    def extent(self, segment: Id) -> Any:
        """Where a segment starts, where its rest starts, and where it stops."""
        start = min(max(i64(self.offsets[segment]), 0), self.n)
        stop = min(max(i64(self.offsets[segment + 1]), start), self.n)
        whole = max(stop - start - 1, 0) // _PIECE if self.slots else 0
        return start, start + whole * _PIECE, stop

    @func
    def piece(self, slot: Id) -> Any:
        """The segment of a slot's piece, the piece's start or else -1, and whether it is first."""
        # Any piece that starts in this slot has this element.
        covered = slot * _PIECE + (_PIECE - 1)
        segment, last = i64(0), i64(self.count - 1)
        while segment < last:
            middle = (segment + last + 1) >> 1
            if self.offsets[middle] <= covered:
                segment = middle
            else:
                last = middle - 1
        start, rest, _ = self.extent(segment)
        first = covered - (covered - start) % _PIECE if start <= covered < rest else -1
        return segment, first, first == start


@device_class
class _Operation:
    is_min = is_max = is_mean = is_float = rounds = compiled_in(False)

    def __init__(self, op: str, values: Operand, type: ScalarType) -> None:
        self.is_min, self.is_max, self.is_mean = op == "min", op == "max", op == "mean"
        self.is_float, self.type = type.is_float, type
        self.rounds = type.is_float and op in ("sum", "mean")
        self._element = element_type(type, parts_of(element_of(values))[1])

    @func
    def combine(self, a: Val, b: Val) -> Any:
        """As in `Array.min` and `max`, a NaN wins and -0.0 is below 0.0."""
        if not (self.is_min or self.is_max):
            return a + b
        if not self.is_float:
            return min(a, b) if self.is_min else max(a, b)
        tie = from_bits(to_bits(a) | to_bits(b) if self.is_min else to_bits(a) & to_bits(b))
        wins = a < b if self.is_min else a > b
        return select(a == b, tie, select(wins or a != a, a, b))

    @func
    def fold(self, total: Val, values: In, start: Id, stop: Id) -> Any:
        for k in range(start, stop):
            total = self.combine(total, self.type(values[k]))
        return total

    @func
    def total(self, values: In, start: Id, stop: Id) -> Any:
        return self.fold(self.type(values[start]), values, start + 1, stop)

    @func
    def piece_total(self, values: In, start: Id) -> Any:
        if not self.rounds:
            return self.total(values, start, start + _PIECE)
        total = self.total(values, start, start + _RUN)
        for run in range(1, _RUN):
            total += self.total(values, start + run * _RUN, start + (run + 1) * _RUN)
        return total

    @func
    def join(self, total: Val, excess: Val, part: Val) -> Any:
        """The new total, and by how much rounding has made it too large: Kahan's summation."""
        if not self.rounds:
            return self.combine(total, part), excess
        addend = part - excess
        joined = total + addend
        excess = (joined - total) - addend
        return joined, select(isfinite(excess), excess, like(excess, 0))


def reduce(
    segments: Segments,
    values: Operand,
    op: str,
    out: Operand,
    filler: Array,
    keeps: bool,
    device: Device,
) -> None:
    """The results are formed in the type of `filler`."""
    operation = _Operation(op, values, filler.scalar_dtype)
    totals = _piece_totals(segments, values, operation, device)
    _reduce(segments, values, operation, totals, out, filler, keeps)


def integer_means(
    segments: Segments, values: Operand, out: Operand, filler: Array, keeps: bool, device: Device
) -> None:
    """They truncate, as a cast does. Values of 64 bits are summed in halves, which cannot wrap."""
    type, wide = dtype_of(values), element_type(i64, parts_of(element_of(values))[1])
    if type.bits >= 32 and values.size > _LONGEST_MEAN:
        raise ValueError("a mean of more than 2**31 such integers needs an out of floats")

    def sums_of(terms: Operand) -> Array:
        sums = new_array(segments.count, wide, device)
        reduce(segments, terms, "sum", sums, zeros(1, wide, device=device), False, device)
        return sums

    if type.bits == 64:
        highs, lows = (sums_of(Transform(half, values, i64)) for half in (high_half, low_half))
        _divide_halves(segments, highs, lows, out, filler, keeps)
    else:
        _divide(segments, sums_of(values), out, filler, keeps)


def scan(
    segments: Segments,
    values: Operand,
    op: str,
    type: ScalarType,
    inclusive: bool,
    out: Operand,
    device: Device,
) -> None:
    operation = _Operation(op, values, type)
    totals = _piece_totals(segments, values, operation, device)
    _scan(segments, values, operation, totals, inclusive, out)


def _piece_totals(
    segments: Segments, values: Operand, operation: _Operation, device: Device
) -> Array:
    totals = new_array(segments.slots, operation._element, device)
    if segments.slots:
        _total_pieces(segments, values, operation, totals)
    return totals


@kernel
def _total_pieces(segments: Obj, values: In, operation: Obj, totals: Out) -> None:
    for slot in range(segments.slots):
        _segment, start, _is_first = segments.piece(slot)
        if start >= 0:
            totals[slot] = operation.piece_total(values, start)


@kernel
def _reduce(
    segments: Obj, values: In, operation: Obj, totals: In, out: Out, filler: In, keeps: Flag
) -> None:
    for segment in range(segments.count):
        start, rest, stop = segments.extent(segment)
        if start < stop:
            total = operation.total(values, rest, stop)
            if start < rest:
                before, excess = totals[start // _PIECE], like(total, 0)
                for slot in range(start // _PIECE + 1, rest // _PIECE):
                    before, excess = operation.join(before, excess, totals[slot])
                total, excess = operation.join(before, excess, total)
            out[segment] = total / operation.type(stop - start) if operation.is_mean else total
        elif not keeps:
            out[segment] = filler[0]


@kernel
def _divide(segments: Obj, sums: In, out: Out, filler: In, keeps: Flag) -> None:
    for segment in range(segments.count):
        start, _rest, stop = segments.extent(segment)
        if start < stop:
            total = sums[segment]
            magnitude = abs(total) // (stop - start)
            out[segment] = select(total < 0, -magnitude, magnitude)
        elif not keeps:
            out[segment] = filler[0]


@kernel
def _divide_halves(segments: Obj, highs: In, lows: In, out: Out, filler: In, keeps: Flag) -> None:
    """Long division of `high * 2**32 + low`. A u64's bits pass through the i64 unchanged."""
    for segment in range(segments.count):
        start, _rest, stop = segments.extent(segment)
        if start < stop:
            length, low = stop - start, lows[segment]
            high = highs[segment] + high_half(low)
            rest = (high % length << 32) + low_half(low)
            floor = (high // length << 32) + rest // length
            out[segment] = floor + select(high < 0, rest % length != 0, 0)
        elif not keeps:
            out[segment] = filler[0]


@func
def _scan_stretch(
    values: In,
    start: Id,
    stop: Id,
    operation: Obj,
    carry: Val,
    is_first: Flag,
    inclusive: Flag,
    out: Out,
) -> None:
    running = select(is_first, like(carry, 0), carry)
    own = -like(carry, 0)  # This adds to any float without changing a bit.
    for k in range(start, stop):
        before, value = running, operation.type(values[k])
        if operation.rounds:  # Small values would be lost, added one by one to a large carry.
            own += value
            running = select(is_first, own, carry + own)
        else:
            running = select(is_first and k == start, value, operation.combine(running, value))
        out[k] = select(inclusive, running, before)


@kernel
def _scan(
    segments: Obj, values: In, operation: Obj, totals: InOut, inclusive: Flag, out: Out
) -> None:
    for segment in range(segments.count):
        start, rest, stop = segments.extent(segment)
        if start < stop:
            carry = totals[start // _PIECE] if start < rest else operation.type(values[start])
            excess = like(carry, 0)
            for slot in range(start // _PIECE + 1, rest // _PIECE):
                total = totals[slot]
                totals[slot] = carry
                carry, excess = operation.join(carry, excess, total)
            _scan_stretch(values, rest, stop, operation, carry, start == rest, inclusive, out)
    for slot in range(segments.slots):
        _segment, first, is_first = segments.piece(slot)
        if first >= 0:
            end = first + _PIECE
            _scan_stretch(values, first, end, operation, totals[slot], is_first, inclusive, out)


@kernel
def broadcast(segments: Obj, values: In, out: Out) -> None:
    for segment in range(segments.count):
        _start, rest, stop = segments.extent(segment)
        for k in range(rest, stop):
            out[k] = values[segment]
    for slot in range(segments.slots):
        owner, first, _is_first = segments.piece(slot)
        if first >= 0:
            for k in range(first, first + _PIECE):
                out[k] = values[owner]
