"""Start the inner sums of four rounds side by side, in a loop that has to run in order.

Each step of a float sum waits for the last, so four sums take no longer than one. In a triangular
solve or a factorization, a round needs the results of those just before it only at the end of its
sum. So every fourth round first runs the steps that it and the next three have in common, if a test
of the addresses shows that no store in between would change what those steps load. Each round then
takes up its own sum from there. The arguments must not overlap.
"""

from collections.abc import Container
from dataclasses import replace
from functools import reduce
from itertools import product

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.locks import has_lock
from tack.ir.analysis.loops import (
    carried_locals,
    even_steps,
    exits_from,
    has_assertion,
    is_arithmetic_on,
)
from tack.ir.analysis.ranges import Ranges
from tack.ir.builder import Builder
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import extremum
from tack.ir.passes.rewriter import Copier, edited
from tack.ir.types import boolean, i32

_ABREAST = 4
_FEWEST_STEPS = 12  # Fewer do not repay the test.
_LONGEST_STEP = 24  # Statements. In a longer one, the wait hardly shows.
_MOST_ADDRESSES = 12

_Interval = tuple[ir.Value, ir.Value]


def with_head_starts(body: ir.Body, ranges: Ranges, spared: Container[ir.Index]) -> ir.Body:
    """For scalar code. The loops with a `spared` index have lanes."""
    loops = [node for node in ir.walk(body) if isinstance(node, ir.For)]
    with_lanes = {node for loop in loops if loop.index in spared for node in ir.walk((loop,))}

    def edit(loop: ir.Statement) -> ir.Statement:
        if not isinstance(loop, ir.For) or loop in with_lanes:
            return loop
        inner = next((node for node in loop.body if isinstance(node, ir.For)), None)
        if inner is None or inner in with_lanes or not _waits(inner, ranges):
            return loop
        nest = _Nest(loop, inner)
        return nest.rewritten() if nest.can_start_early(ranges) else loop

    return edited(body, lambda _: True, edit)


def _waits(loop: ir.For, ranges: Ranges) -> bool:
    """Whether its time goes on waiting for a float that it carries."""
    lowest, highest = ranges.of(loop.count)
    is_long = lowest >= 0 and highest >= 2 * _FEWEST_STEPS and not loop.is_grouped
    is_straight = all(isinstance(n, (ir.Op, ir.Load, ir.Read, ir.Assign)) for n in loop.body)
    is_short = is_straight and len(loop.body) <= _LONGEST_STEP
    return is_long and is_short and any(local.type.is_float for local in carried_locals(loop))


class _Nest:
    def __init__(self, outer: ir.For, inner: ir.For) -> None:
        self._outer, self._inner, self._builder = outer, inner, Builder()
        self._position, self._builder.span = outer.body.index(inner), inner.span
        self._sums = {
            local: ir.Buffer(local.type, local.name, ir.Space.SHARED, size=_ABREAST)
            for local in carried_locals(inner)
        }
        # What a round has to run before its inner loop, for the sake of that loop.
        for local, buffer in self._sums.items():
            self._builder.store(buffer, ir.const(i32, 0), self._builder.read(local))
        saving = self._builder.scope.body
        needed = remove_dead_code((*outer.body[: self._position + 1], *saving), keeps_totals=True)
        self._prelude = needed[: -len(saving) - 1]

        accesses = [node for node in ir.walk(outer.body) if isinstance(node, ir.Access)]
        written = {node.buffer for node in accesses if not isinstance(node, ir.Load)}
        early = [n for n in (*self._prelude, *inner.body) if isinstance(n, ir.Load)]
        self._loads = [node for node in early if node.buffer in written]
        loaded = {node.buffer for node in self._loads}
        self._stores = [n for n in accesses if n.buffer in loaded and not isinstance(n, ir.Load)]

    def can_start_early(self, ranges: Ranges) -> bool:
        outer, inner, prelude = self._outer, self._inner, list(ir.walk(self._prelude))
        declared = {node.local for node in prelude if isinstance(node, ir.Declare)}
        used = {node.local for node in inner.body if isinstance(node, (ir.Read, ir.Assign))}
        is_plain = all(
            isinstance(node, (ir.Op, ir.If, ir.Check))
            or (isinstance(node, (ir.Load, ir.Declare)) and node in self._prelude)
            for node in prelude
        )
        if not (is_plain and used <= declared) or exits_from(outer):
            return False
        # A later round's loads must wait for this round's lock, and may rely on its assertion.
        if has_lock(outer.body) or has_assertion(outer.body):
            return False
        places = [node.index for node in (*self._loads, *self._stores)]
        steps = [node.index for node in self._loads if node in inner.body]
        others = [node.index for node in (*self._loads, *self._stores) if node not in inner.body]
        return (
            len(places) <= _MOST_ADDRESSES
            and ranges.of(outer.count)[0] >= 0
            and len({each.type for each in places}) <= 1
            and is_arithmetic_on([inner.count, *others], outer.body, [outer.index])
            and is_arithmetic_on(steps, outer.body, [outer.index, inner.index])
            and all(even_steps(index, inner, ranges) is not None for index in steps)
        )

    def rewritten(self) -> ir.Block:
        outer, inner, builder = self._outer, self._inner, Builder()
        self._builder, builder.span = builder, inner.span
        done = builder.declare("done", ir.const(inner.count.type, 0))  # Steps, of each sum.
        with builder.inside() as scope:
            turn = builder.with_number("and", outer.index, _ABREAST - 1)
            with builder.when(builder.with_number("eq", turn, 0)):
                self._start_four(done)
            builder.splice(outer.body[: self._position])
            self._finish_one(builder.read(done), builder.cast(turn, i32))
            builder.splice(outer.body[self._position + 1 :])
        builder.emit(replace(outer, body=scope.body))
        return ir.Block(ir.Label("nest"), builder.scope.body, outer.span)

    def _at(self, value: ir.Value, ahead: int, step: ir.Value | None = None) -> ir.Value:
        """The value so many rounds `ahead`, in this `step` of that round's inner loop."""
        copier = self._copier(ahead)
        if step is not None:
            copier.values[self._inner.index] = step
        copier.statements(arithmetic_behind([value], self._outer.body))
        return copier.new(value)

    def _copier(self, ahead: int) -> Copier:
        copier, index = Copier(), self._outer.index
        copier.builder = self._builder
        copier.values[index] = self._builder.with_number("add", index, ahead)
        return copier

    def _hull(self, *values: ir.Value) -> _Interval:
        builder = self._builder
        lowest = reduce(lambda a, b: extremum(builder, "min", a, b), values)
        return lowest, reduce(lambda a, b: extremum(builder, "max", a, b), values)

    def _start_four(self, done: ir.Local) -> None:
        builder, outer, inner, make = self._builder, self._outer, self._inner, self._builder.op
        steps = self._hull(*[self._at(inner.count, ahead) for ahead in range(_ABREAST)])[0]
        left = make("sub", outer.count, outer.index)
        are_four = make("le", ir.const(left.type, _ABREAST), left)
        is_long = make("le", ir.const(steps.type, _FEWEST_STEPS), steps)
        builder.assign(done, ir.const(steps.type, 0))
        with builder.when(make("and", are_four, is_long)), builder.when(self._are_apart(steps)):
            builder.assign(done, steps)
            rounds = [self._copier(ahead) for ahead in range(_ABREAST)]
            for round in rounds:
                round.statements(self._prelude)
            with builder.count(steps) as step:
                for round in rounds:
                    round.values[inner.index] = step
                    round.statements(inner.body)
            for ahead, round in enumerate(rounds):
                for local, buffer in self._sums.items():
                    builder.store(buffer, ir.const(i32, ahead), builder.read(round.local(local)))

    def _are_apart(self, steps: ir.Value) -> ir.Value:
        """Whether no round's early loads reach what an earlier one of the four stores."""
        builder, make = self._builder, self._builder.op
        ends = ir.const(steps.type, 0), builder.with_number("sub", steps, 1)
        holds: ir.Value = ir.const(boolean, True)
        for ahead, load, store in product(range(1, _ABREAST), self._loads, self._stores):
            if load.buffer is store.buffer:
                low, high = self._hull(*[self._at(store.index, each) for each in range(ahead)])
                first, last = self._hull(*[self._at(load.index, ahead, step) for step in ends])
                is_apart = make("or", make("lt", last, low), make("lt", high, first))
                holds = make("and", holds, is_apart)
        return holds

    def _finish_one(self, done: ir.Value, turn: ir.Value) -> None:
        builder, inner, copier = self._builder, self._inner, Copier()
        with builder.when(builder.is_nonzero(done)):
            for local, buffer in self._sums.items():
                builder.assign(local, builder.load(buffer, turn))
        with builder.count(builder.op("sub", inner.count, done)) as step:
            copier.builder, copier.values[inner.index] = builder, builder.op("add", done, step)
            copier.statements(inner.body)
