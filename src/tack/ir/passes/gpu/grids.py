"""Loop over the grid of a stencil that takes a flat index apart with `//` and `%`.

Its coordinates then cost no division, and it can have bricks. The flat loop stays, for the calls
whose count is no whole number of planes, or whose grid is too thin. The host picks one of the two.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Container
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder
from tack.ir.passes.gpu.stencils import with_stencil_axes
from tack.ir.passes.gpu.tiling import brick_sides
from tack.ir.passes.rewriter import Rewriter
from tack.ir.passes.simplify import simplify
from tack.ir.types import i32, i64

_MOST_AXES = 4

_Stride = Counter[ir.Value]  # A product, as the powers of its factors. Constants are primes.
_Digits = tuple[_Stride, _Stride | None]  # `i % second // first`, and None takes no remainder.


def recover_grids(body: ir.Body) -> ir.Body:
    result = tuple(new for node in body for new in _alternatives(node, body) or (node,))
    return body if result == body else simplify(result)  # Which gives each copy its own locals.


def _alternatives(loop: ir.Statement, body: ir.Body) -> ir.Body:
    if not isinstance(loop, ir.Parallel) or len(loop.indices) != 1:
        return ()
    digits = _digits(loop)
    strides = _strides(digits)
    # With a count of 32 bits, and a plane that is no larger, no product has wrapped.
    if not 1 < len(strides) <= _MOST_AXES or not Ranges(body).fits(loop.counts[0], i32):
        return ()
    builder = Builder()
    builder.span = loop.span
    extents = [_extent(builder, outer - inner) for outer, inner in itertools.pairwise(strides)]
    counts = [extent for extent in extents if extent is not None]
    if len(counts) < len(extents):
        return ()
    (total,) = loop.counts
    counts.insert(0, functools.reduce(functools.partial(builder.op, "floordiv"), counts, total))
    indices = tuple(ir.Index(i64, "axis") for _ in counts)
    rewriter = _Coordinates(digits, strides, indices, counts)
    grid = ir.Parallel(indices, tuple(counts), rewriter.copy(loop), loop.span)
    grid = with_stencil_axes(grid, (*body, *builder.scope.body))
    if not (sides := brick_sides(grid)):
        return ()

    is_grid = builder.op("eq", builder.product(counts), total)
    for count, least in zip(counts, (*sides[:-1], ir.SUBGROUP_SIZE), strict=True):
        is_grid = builder.op("and", is_grid, builder.op("le", ir.const(i64, least), count))
    zero = ir.const(i64, 0)
    planes = builder.op("select", is_grid, counts[0], zero)
    others = builder.op("select", is_grid, zero, total)
    loops = replace(grid, counts=(planes, *counts[1:])), replace(loop, counts=(others,))
    return (*builder.scope.body, *(each for each in loops if each.counts[0] is not zero))


def _digits(loop: ir.Parallel) -> dict[ir.Value, _Digits]:
    """The values that are a run of the index's digits, in the mixed base of some grid."""
    found: dict[ir.Value, _Digits] = {loop.indices[0]: (Counter(), None)}
    for node in ir.walk(loop.body):
        if not (isinstance(node, ir.Op) and node.operands[0] in found and _is_wide(node)):
            continue
        lowest, end = found[node.operands[0]]
        if node.op == "cast":
            found[node] = lowest, end
        elif node.op in ("floordiv", "mod") and (divisor := _factors(node.operands[1])):
            cut = lowest + divisor
            if end is None or cut <= end:
                found[node] = (cut, end) if node.op == "floordiv" else (lowest, cut)
        elif node.op == "sub" and (product := _factors(node.operands[1], found)):
            for quotient in found.keys() & product:  # As in `i - y * nx`, for `y = i // nx`.
                cut = lowest + product - Counter([quotient])
                if found[quotient] == (cut, end):
                    found[node] = lowest, cut
    return found


def _strides(digits: dict[ir.Value, _Digits]) -> list[_Stride]:
    """From the outermost axis. There are none unless each is a multiple of the next."""
    cuts = [cut for pair in digits.values() for cut in pair if cut is not None]
    strides = [cut for cut, _ in itertools.groupby(sorted(cuts, key=Counter.total, reverse=True))]
    return strides if all(outer > inner for outer, inner in itertools.pairwise(strides)) else []


def _factors(value: ir.Value, others: Container[ir.Value] = ()) -> _Stride | None:
    """If the host can compute them, such as `nx` and `ny + 2`, or they are among the `others`."""
    if not _is_wide(value):
        return None
    match value:
        case ir.Const(_, number):
            return Counter(ir.const(i64, prime) for prime in _primes(int(number)))
        case _ if isinstance(value, ir.Param) or value in others:
            return Counter([value])
        case ir.Op("add" | "sub", _, (ir.Param(), ir.Const())) if value.type is i32:
            return Counter([value])
        case ir.Op("add" | "sub", _, (ir.Op("cast", _, (ir.Param(type),)), ir.Const())) if (
            type is i32
        ):
            return Counter([value])
        case ir.Op("cast", _, (operand,)):
            return _factors(operand, others)
        case ir.Op("mul", _, operands):
            first, second = (_factors(operand, others) for operand in operands)
            return first + second if first and second else None
    return None


def _primes(number: int) -> list[int]:
    found, prime = [], 2
    while 1 < number <= i32.highest:
        prime = prime if prime * prime <= number else number
        if number % prime:
            prime += 1
        else:
            found.append(prime)
            number //= prime
    return found


def _is_wide(value: ir.Value) -> bool:
    return value.type in (i32, i64)


def _extent(builder: Builder, factors: _Stride) -> ir.Value | None:
    """In a form that cannot overflow, as the host would refuse the call."""
    match list(factors.elements()):
        case [ir.Op(op, _, operands)]:
            extent = builder.op(op, *(builder.cast(operand, i64) for operand in operands))
        case each if len(each) == 1 or all(isinstance(factor, ir.Const) for factor in each):
            extent = builder.product(each)
        case _:
            return None
    return builder.with_number("max", extent, 0)


class _Coordinates(Rewriter):
    """Builds each run of digits from the grid's indices."""

    def __init__(
        self,
        digits: dict[ir.Value, _Digits],
        strides: list[_Stride],
        indices: tuple[ir.Index, ...],
        counts: list[ir.Value],
    ) -> None:
        super().__init__()
        self._digits, self._axes = digits, list(zip(strides, indices, counts, strict=True))

    def copy(self, loop: ir.Parallel) -> ir.Body:
        with self.builder.inside() as scope:
            self.builder.span = loop.span
            self.values[loop.indices[0]] = self._joined(loop.indices[0])
            self.statements(loop.body)
        return scope.body

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        return self._joined(node) if node in self._digits else super().operation(node, *operands)

    def _joined(self, value: ir.Value) -> ir.Value:
        builder, (lowest, end) = self.builder, self._digits[value]
        total: ir.Value = ir.const(i32, 0)
        for stride, index, count in self._axes:
            if lowest <= stride and (end is None or stride < end):
                scaled = builder.op("mul", total, builder.cast(count, i32))
                total = builder.op("add", scaled, builder.cast(index, i32))
        return builder.cast(total, value.type)
