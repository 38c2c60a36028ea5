"""Choose how a GPU's threads share the iterations of a launch, and count the workgroups.

Memory runs at full speed only with about 16 bytes on their way to each thread, and one short
iteration asks for fewer. `threads/layouts.py` writes the code for what is chosen here.
"""

import math
from collections import defaultdict
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import find_accumulators, polls
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.dependencies import changing_values
from tack.ir.analysis.divergence import Divergence
from tack.ir.analysis.size import size_of
from tack.ir.analysis.workgroups import uses_workgroup
from tack.ir.builder import Builder
from tack.ir.passes.expand import extremum
from tack.ir.types import boolean, i64

_MOST_INTERLEAVED = 640  # Statements, of all the iterations together.
_MOST_IN_A_BRICK = 1_200
_MOST_DEEP, _BYTES_IN_FLIGHT = 8, 32
_LONG_ROW = 4 * ir.SUBGROUP_SIZE  # In so long a row, alignment is worth some idle threads.
_PATCH_ROWS = 4

_MOST_IN_ROUNDS = 400  # Statements.
_MOST_GATHERED = 16  # Atomics in an iteration. More are a scatter onto some large grid.
_MOST_GATHERING_GROUPS = 2048
_COPY_BYTES = 16 * 1024

_Choice = tuple[ir.Tiling, ir.Value | None]  # With the number of workgroups.


def tile(launch: ir.Launch) -> ir.Launch:
    """The iterations of a reduction, or of a loop that knows its workgroup, keep their places."""
    loop = launch.loop
    known = [count.value for count in loop.counts if isinstance(count, ir.Const)]
    is_one_group = len(known) == len(loop.counts) and math.prod(known) <= ir.WORKGROUP_SIZE
    if is_one_group or launch.partials or uses_workgroup(loop.body):
        return launch
    builder, sums = Builder(), Affine(loop.body, 32)
    builder.span = loop.span
    for choose in (_rounds, _patches, _bricks, _interleaved):
        if choice := choose(builder, loop, sums):
            setup = (*launch.setup, *builder.scope.body)
            return replace(launch, setup=setup, tiling=choice[0], groups=choice[1])
    return launch


def _rounds(builder: Builder, loop: ir.Parallel, sums: Affine) -> _Choice | None:
    """For atomics that many iterations aim at few elements."""
    accumulators = find_accumulators(loop)
    updates = [each for accumulator in accumulators.values() for each in accumulator.updates]
    rate = sum(
        factor * math.prod(count.value for count in counts if isinstance(count, ir.Const))
        for factor, counts in updates
    )
    if not updates or rate > _MOST_GATHERED or size_of(loop.body) > _MOST_IN_ROUNDS:
        return None
    if any(map(polls, ir.walk(loop.body))):  # A later round could wait for a group yet to start.
        return None
    atomics = [node for node in _accesses(loop.body) if isinstance(node, ir.Atomic)]
    atomics = [node for node in atomics if node.buffer in accumulators]
    changing = changing_values(loop)
    if len(loop.indices) == 1 and all(sums.of(n.index).stride(loop.indices[0]) for n in atomics):
        return None
    fixed = tuple(node for node in atomics if node.index not in changing)
    copied = tuple(dict.fromkeys(node.buffer for node in atomics if node.index in changing))
    capacity = _COPY_BYTES // max(sum(buffer.element.itemsize for buffer in copied), 1)
    are_small: ir.Value = ir.const(boolean, True)
    for buffer in copied:
        fits = builder.with_number("le", builder.product(buffer.length), capacity)
        are_small = builder.op("and", are_small, fits)
    groups = builder.parts(builder.product(loop.counts), ir.WORKGROUP_SIZE)
    groups = extremum(builder, "min", groups, ir.const(i64, _MOST_GATHERING_GROUPS))
    return ir.Rounds(fixed, copied, capacity, are_small), groups


def _patches(_: Builder, loop: ir.Parallel, __: Affine) -> _Choice | None:
    """For rays and orbits. Near ones run equally long, and sample the same part of a texture."""
    if len(loop.indices) < 2:
        return None
    statements = list(ir.walk(loop.body))
    loops = tuple(node for node in statements if isinstance(node, (ir.For, ir.Loop)))
    if not loops or any(_accesses(each.body) for each in loops):  # Memory prefers whole rows.
        return None
    divergence = Divergence(loop.body, loop.indices, lambda _: False)
    constructs = (node for node in statements if isinstance(node, (ir.For, ir.Block)))
    samples = any(isinstance(node, ir.Intrinsic) and node.op == "sample" for node in statements)
    is_uneven = samples or any(map(divergence.diverges, constructs))
    return (ir.Patches(_PATCH_ROWS), None) if is_uneven else None


def brick_sides(loop: ir.Parallel) -> tuple[int, ...] | None:
    """The sides of the box of iterations, or brick, that one thread of a stencil runs."""
    if len(loop.indices) < 2 or not _can_interleave(loop.body):
        return None
    if isinstance(width := loop.counts[-1], ir.Const) and width.value < ir.SUBGROUP_SIZE:
        return None  # A subgroup would span several bricks, and its accesses would have gaps.
    axes = [axis for axis, index in enumerate(loop.indices) if index.shares_loads]
    depth = _depth(_MOST_DEEP, size_of(loop.body), _MOST_IN_A_BRICK)
    if not axes or depth == 1:
        return None
    sides = [1] * len(loop.indices)
    for doubling in range(depth.bit_length() - 1):
        sides[axes[doubling % len(axes)]] *= 2
    return tuple(sides)


def _bricks(builder: Builder, loop: ir.Parallel, sums: Affine) -> _Choice | None:
    if not (sides := brick_sides(loop)):
        return None
    *outer, width = loop.counts
    grid = [builder.parts(count, side) for count, side in zip(outer, sides, strict=False)]
    rows = next(count for count, side in zip(outer, sides, strict=False) if side > 1)

    # With few rows, padding could make more threads than iterations, and too many to launch.
    is_padded = builder.op(
        "and",
        builder.op("le", ir.const(i64, _LONG_ROW), width),
        builder.op("le", ir.const(i64, 4), rows),
    )
    start = ir.const(i64, _first_column(loop, sums) % ir.SUBGROUP_SIZE)
    subgroups = builder.parts(builder.op("add", width, start), ir.SUBGROUP_SIZE)
    padded = builder.with_number("mul", subgroups, ir.SUBGROUP_SIZE)
    grid.append(builder.op("select", is_padded, padded, width))
    lead = builder.op("select", is_padded, start, ir.const(i64, 0))
    groups = builder.parts(builder.product(grid), ir.WORKGROUP_SIZE)
    return ir.Bricks(sides, tuple(grid), lead), groups


def _first_column(loop: ir.Parallel, sums: Affine) -> int:
    """Where the stores start. Were that 1, each subgroup's would straddle two cache lines."""
    places = [sums.of(node.index) for node in _accesses(loop.body) if isinstance(node, ir.Store)]
    return next((place.offset for place in places if place.stride(loop.indices[-1]) == 1), 0)


def _interleaved(builder: Builder, loop: ir.Parallel, sums: Affine) -> _Choice | None:
    if not _can_interleave(loop.body):
        return None
    nbytes = _new_bytes(loop, sums)
    wanted = _depth(4 if nbytes >= 4 else _MOST_DEEP, nbytes, _BYTES_IN_FLIGHT)
    changing = changing_values(loop)
    shared = [n for n in ir.walk(loop.body) if isinstance(n, ir.Op) and n not in changing]
    if any(node.op == "quot" for node in shared):  # Slow, and a thread does it only once.
        wanted = max(wanted, 4)
    depth = _depth(wanted, size_of(loop.body) - len(shared), _MOST_INTERLEAVED)
    if depth == 1:
        return None
    total = builder.product(loop.counts)
    return ir.Interleaved(depth), builder.parts(total, depth * ir.WORKGROUP_SIZE)


def _new_bytes(loop: ir.Parallel, sums: Affine) -> int:
    """What an iteration loads, or else stores, that the one before it has not."""
    accesses = _accesses(loop.body)
    strides: defaultdict[ir.Buffer, list[int]] = defaultdict(list)
    for node in [node for node in accesses if isinstance(node, ir.Load)] or accesses:
        strides[node.buffer].append(abs(sums.of(node.index).stride(loop.indices[-1]) or 0))
    return sum(
        buffer.element.itemsize * min(len(each), min(each) or len(each))
        for buffer, each in strides.items()
    )


def _can_interleave(body: ir.Body) -> bool:
    """Branches become masks, and nothing else may be in the way."""
    for node in ir.walk(body):
        match node:
            case ir.For() | ir.Loop() | ir.Block() | ir.Accumulate():
                return False
            case ir.Load() | ir.Store() if node.buffer.space is ir.Space.PRIVATE:
                return False
    return not uses_workgroup(body)


def _depth(most: int, each: int, limit: int) -> int:
    """The largest power of two, up to `most`, of which so many stay within the limit."""
    while most > 1 and most * each > limit:
        most //= 2
    return most


def _accesses(body: ir.Body) -> list[ir.Load | ir.Store | ir.Atomic]:
    accesses = (node for node in ir.walk(body) if isinstance(node, (ir.Load, ir.Store, ir.Atomic)))
    return [node for node in accesses if node.buffer.space is ir.Space.ARGUMENT]
