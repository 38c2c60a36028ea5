"""The kernels of the segment functions, which share long segments among iterations.

A long segment is cut, from its own start, into pieces of 256 elements and a rest of 1 to 256.
One iteration takes each piece, and one takes each segment's rest and joins its pieces in order.
The order of a sum thus depends on the segment's length alone. No two pieces start in the same
256 elements of the array, so a piece's start over 256 is a slot of its own.
"""

from typing import Any

from tack.algorithms.operands import new_array
from tack.arrays.operands import Operand, dtype_of, element_of
from tack.frontend.intrinsics import select
from tack.frontend.library.primitives import from_bits, like, to_bits
from tack.ir.types import i64, u64
from tack.lang.array_kernels import sum_type
from tack.lang.constant import constant
from tack.lang.elements import element_type, parts_of
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.runtime.dispatch import Device

_PIECE = constant(256)


@device_class
class Segments:
    """Segments of `n` elements. Bad offsets are clamped, so that no access leaves the arrays."""

    offsets: Any

    def __init__(self, offsets: Operand, n: int, *, is_cut: bool = True) -> None:
        self.offsets, self.n, self.count = offsets, n, offsets.size - 1
        self.slots = n // _PIECE if is_cut and self.count else 0

    @func
    def extent(self, segment: Any) -> Any:
        """Where a segment starts, where its rest starts, and where it stops."""
        start = min(max(i64(self.offsets[segment]), 0), self.n)
        stop = min(max(i64(self.offsets[segment + 1]), start), self.n)
        whole = max(stop - start - 1, 0) // _PIECE if self.slots else 0
        return start, start + whole * _PIECE, stop

    @func
    def piece(self, slot: Any) -> Any:
        """The segment of a slot's piece, the piece's start or else -1, and whether it is first."""
        covered = slot * _PIECE + (_PIECE - 1)  # By any piece that starts in this slot.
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
    # An object's own values for these are compiled in.
    is_min = is_max = is_mean = is_float = False

    def __init__(self, op: str, values: Operand) -> None:
        type = dtype_of(values)
        self.is_min, self.is_max, self.is_mean = op == "min", op == "max", op == "mean"
        self.is_float = type.is_float
        self.type = sum_type(type) if self.is_mean else type  # A wrapped sum gives a wrong mean.
        self._element = element_type(self.type, parts_of(element_of(values))[1])

    @func
    def combine(self, a: Any, b: Any) -> Any:
        """As in `Array.min` and `max`, a NaN wins and -0.0 is below 0.0."""
        if not (self.is_min or self.is_max):
            return a + b
        if not self.is_float:
            return min(a, b) if self.is_min else max(a, b)
        tie = from_bits(to_bits(a) | to_bits(b) if self.is_min else to_bits(a) & to_bits(b))
        wins = a < b if self.is_min else a > b
        return select(a == b, tie, select(wins or a != a, a, b))

    @func
    def fold(self, total: Any, values: Any, start: Any, stop: Any) -> Any:
        for k in range(start, stop):
            total = self.combine(total, self.type(values[k]))
        return total

    @func
    def total(self, values: Any, start: Any, stop: Any) -> Any:
        return self.fold(self.type(values[start]), values, start + 1, stop)

    @func
    def finish(self, total: Any, length: Any) -> Any:
        if not self.is_mean:
            return total
        if self.is_float:
            return total / self.type(length)
        magnitude = u64(abs(total)) // u64(length)  # So that the mean truncates, as a cast does.
        return select(total < self.type(0), -self.type(magnitude), self.type(magnitude))


def reduce(
    segments: Segments,
    values: Operand,
    op: str,
    out: Operand,
    filler: Array,
    keeps: bool,
    device: Device,
) -> None:
    operation = _Operation(op, values)
    totals = _piece_totals(segments, values, operation, device)
    _reduce(segments, values, operation, totals, out, filler, keeps)


def scan(
    segments: Segments, values: Operand, op: str, inclusive: bool, out: Operand, device: Device
) -> None:
    operation = _Operation(op, values)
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
def _total_pieces(segments: Any, values: Any, operation: Any, totals: Any) -> None:
    for slot in range(segments.slots):
        _segment, start, _is_first = segments.piece(slot)
        if start >= 0:
            totals[slot] = operation.total(values, start, start + _PIECE)


@kernel
def _reduce(
    segments: Any, values: Any, operation: Any, totals: Any, out: Any, filler: Any, keeps: Any
) -> None:
    for segment in range(segments.count):
        start, rest, stop = segments.extent(segment)
        if start < stop:
            total = operation.total(values, rest, stop)
            if start < rest:
                before = operation.total(totals, start // _PIECE, rest // _PIECE)
                total = operation.combine(before, total)
            out[segment] = like(filler[0], operation.finish(total, stop - start))
        elif not keeps:
            out[segment] = filler[0]


@func
def _scan_stretch(
    values: Any,
    start: Any,
    stop: Any,
    operation: Any,
    carry: Any,
    is_first: Any,
    inclusive: Any,
    out: Any,
) -> None:
    running = select(is_first, like(carry, 0), carry)
    for k in range(start, stop):
        before, value = running, values[k]
        running = select(is_first and k == start, value, operation.combine(running, value))
        out[k] = select(inclusive, running, before)


@kernel
def _scan(
    segments: Any, values: Any, operation: Any, totals: Any, inclusive: Any, out: Any
) -> None:
    for segment in range(segments.count):
        start, rest, stop = segments.extent(segment)
        if start < stop:
            carry = totals[start // _PIECE] if start < rest else values[start]
            for slot in range(start // _PIECE + 1, rest // _PIECE):
                total = totals[slot]
                totals[slot] = carry
                carry = operation.combine(carry, total)
            _scan_stretch(values, rest, stop, operation, carry, start == rest, inclusive, out)
    for slot in range(segments.slots):
        _segment, first, is_first = segments.piece(slot)
        if first >= 0:
            end = first + _PIECE
            _scan_stretch(values, first, end, operation, totals[slot], is_first, inclusive, out)


@kernel
def broadcast(segments: Any, values: Any, out: Any) -> None:
    for segment in range(segments.count):
        _start, rest, stop = segments.extent(segment)
        for k in range(rest, stop):
            out[k] = values[segment]
    for slot in range(segments.slots):
        owner, first, _is_first = segments.piece(slot)
        if first >= 0:
            for k in range(first, first + _PIECE):
                out[k] = values[owner]
