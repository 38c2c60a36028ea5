"""Whether neighbouring rounds of a sequential loop can run side by side, in SIMD lanes.

Vectors still run in order, so only rounds that share a vector must not depend on each other.
The arguments are taken not to overlap.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.analysis.dependencies import dependencies
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.arithmetic import convert
from tack.ir.machine import MOST_INNER_LANES
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import SIGNED, UNSIGNED, boolean, i64

_LONGEST_STRIDE = 2**16  # A vector's indices then cannot wrap around and meet.
_MOST_COMPARISONS = 512

_Access: TypeAlias = ir.Load | ir.Store


class Guard(NamedTuple):
    """Pure statements to run before the loop, and whether they find its rounds independent."""

    body: ir.Body
    holds: ir.Value


class _Pair(NamedTuple):
    """Two indices into one buffer, which both advance by `stride` in each round."""

    first: ir.Value
    second: ir.Value
    stride: int


def has_plain_effects(loop: ir.For) -> bool:
    """Whether a round can affect a later one only through locals, exits and stores to arrays."""
    for node in ir.walk(loop.body):
        if isinstance(node, (ir.Atomic, ir.Accumulate, ir.Print)):
            return False
        if isinstance(node, (ir.Load, ir.Store)) and node.buffer.space is ir.Space.PRIVATE:
            return False
    return True


def as_parallel(loop: ir.For) -> ir.Parallel:
    """The same rounds, counted by an i64 as the iterations of a parallel loop are."""
    index, rewriter = ir.Index(i64, loop.index.name), Rewriter()
    rewriter.builder.span = loop.span
    rewriter.values[loop.index] = rewriter.builder.cast(index, loop.index.type)
    rewriter.statements(loop.body)
    return ir.Parallel((index,), (loop.count,), rewriter.builder.scope.body, loop.span)


def guard_for(loop: ir.Parallel, shape: Lanes) -> Guard | None:
    """For a loop with plain effects. None if no guard can show its accesses independent."""
    statements = list(ir.walk(loop.body))
    repeated = _in_nested_loops(loop.body)
    ops: dict[ir.Value, ir.Op | ir.Call] = {n: n for n in statements if isinstance(n, ir.Op)}
    by_buffer: defaultdict[ir.Buffer, list[_Access]] = defaultdict(list)
    for node in statements:
        if isinstance(node, (ir.Load, ir.Store)):
            by_buffer[node.buffer].append(node)

    doubtful: list[_Pair] = []
    for accesses in by_buffer.values():
        stores = [node for node in accesses if isinstance(node, ir.Store)]
        # Lanes store in order, so one store for each round may go anywhere.
        if not stores or (len(accesses) == 1 and stores[0] not in repeated):
            continue
        # Otherwise each access has to stay with one element in a round, and all advance in step.
        indices = [node.index for node in accesses]
        stride, *others = {shape.strides.get(index, 0) for index in indices}
        if others or not 0 < abs(stride) <= _LONGEST_STRIDE:
            return None
        if not repeated.isdisjoint(_inputs(indices, ops)):
            return None
        if (pairs := _doubtful_pairs(stores, indices, stride, dependencies(indices, ops))) is None:
            return None
        doubtful += pairs

    # What the loop itself loads is not known before it starts.
    compared = [index for pair in doubtful for index in (pair.first, pair.second)]
    if len(doubtful) > _MOST_COMPARISONS or not _inputs(compared, ops).isdisjoint(statements):
        return None
    return _guard(loop, doubtful, dependencies(compared, ops))


def _in_nested_loops(body: ir.Body) -> set[object]:
    """The statements and indices that one run of `body` may reach several times."""
    found: set[object] = set()
    for node in ir.walk(body):
        if isinstance(node, (ir.For, ir.Loop)) and node not in found:
            found.update(ir.walk(node.body))
        if isinstance(node, ir.For):
            found.add(node.index)
    return found


def _inputs(values: Sequence[ir.Value], ops: dict[ir.Value, ir.Op | ir.Call]) -> set[ir.Value]:
    """What `ops` compute `values` from."""
    operands = (operand for node in dependencies(values, ops) for operand in node.operands)
    return {*values, *operands} - ops.keys()


def _doubtful_pairs(
    stores: Sequence[ir.Store],
    indices: Sequence[ir.Value],
    stride: int,
    arithmetic: Sequence[ir.Statement],
) -> list[_Pair] | None:
    """Those whose distance is unknown until they run. None if two are known to be too close."""
    sums = Affine(tuple(arithmetic), indices[0].type.bits)
    pairs: dict[Sum, _Pair] = {}
    stored = dict.fromkeys(store.index for store in stores)
    for first, second in product(stored, dict.fromkeys(indices)):
        distance = sums.of(first) - sums.of(second)
        if not distance.terms:
            rounds, rest = divmod(convert(distance.offset, SIGNED[first.type.bits]), stride)
            if not rest and 0 < abs(rounds) < MOST_INNER_LANES:
                return None
        elif -distance not in pairs:
            pairs[distance] = _Pair(first, second, stride)
    return list(pairs.values())


def _guard(loop: ir.Parallel, pairs: Sequence[_Pair], needed: Sequence[ir.Statement]) -> Guard:
    """A pair's distance is the same in every round, so round 0 tells."""
    round_zero = Rewriter()
    round_zero.values[loop.indices[0]] = ir.const(i64, 0)
    builder = round_zero.builder
    holds: ir.Value = ir.const(boolean, 1)
    round_zero.statements(tuple(needed))
    for first, second, stride in pairs:
        reach = abs(stride) * MOST_INNER_LANES
        distance = builder.op("sub", round_zero.new(first), round_zero.new(second))
        # Read as unsigned, one comparison tests both -reach <= distance and distance <= reach.
        shifted, unsigned = builder.with_number("add", distance, reach), UNSIGNED[first.type.bits]
        is_near = builder.with_number("le", builder.cast(shifted, unsigned), 2 * reach)
        is_equal = builder.with_number("eq", distance, 0)
        holds = builder.op("and", holds, builder.op("or", is_equal, builder.op("not", is_near)))
    return Guard(builder.scope.body, holds)
