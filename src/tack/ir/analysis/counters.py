"""Which of the i64 locals that loops carry never leave 32 bits.

Suppose that each fits. If every value that it is given then fits too, it does, by induction.
That takes the tests on the way into account: after `count < limit`, there is room for `count + 1`.
A local that moves by small steps in a `For` also has the bound that the number of rounds gives.
"""

from collections import defaultdict
from collections.abc import Iterator

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Interval, Ranges
from tack.ir.analysis.routes import Routes, Test
from tack.ir.builder import falls_through
from tack.ir.types import i32, i64

_MOST_SWEEPS = 4
_DEEPEST = 6  # Of the operations that are followed back, from a test or a new value.
_ANY_I32 = (i32.lowest, i32.highest)


def ranges_with_counters(body: ir.Body) -> Ranges:
    """These hold only where a value is really computed, and not in a lane that is switched off."""
    ranges = Ranges(body)
    supposed = {local for local in ranges.carried if local.type is i64}
    if not supposed:
        return ranges
    routes, stepped = Routes(body), _stepped(body, ranges)
    supposed -= stepped.keys()
    for _ in range(_MOST_SWEEPS):
        attempt = _Supposing(body, routes, stepped | dict.fromkeys(supposed, _ANY_I32))
        if (fitting := set(filter(attempt.holds, supposed))) == supposed:
            return attempt
        supposed = fitting
    return ranges


def _stepped(body: ir.Body, ranges: Ranges) -> dict[ir.Local, Interval]:
    """What locals hold at the start of a round, if each round only adds to them, and that fits."""
    statements = list(ir.walk(body))
    assigned: defaultdict[ir.Local, list[ir.Value]] = defaultdict(list)
    for node in statements:
        if isinstance(node, ir.Assign):
            assigned[node.local].append(node.value)
    found = {}
    for inner in (body, *(each for node in statements for each in ir.bodies_of(node))):
        starts = {node.local: node.value for node in inner if isinstance(node, ir.Declare)}
        for loop in (node for node in inner if isinstance(node, ir.For)):
            for read in loop.body:
                if not (isinstance(read, ir.Read) and read.local in starts and read.type is i64):
                    continue
                steps = [_step(value, read, ranges, _DEEPEST) for value in assigned[read.local]]
                ends = [end for step in steps if step is not None for end in step]
                fewest, most = ranges.of(loop.count)
                if None in steps or fewest < 0:
                    continue
                (lowest, highest), before_last = ranges.of(starts[read.local]), max(most - 1, 0)
                span = (
                    lowest + before_last * min([0, *ends]),
                    highest + before_last * max([0, *ends]),
                )
                if all(map(i32.holds, span)) and _reads(loop, read.local) == 1:
                    found[read.local] = span
    return found


def _reads(loop: ir.For, local: ir.Local) -> int:
    return sum(isinstance(node, ir.Read) and node.local is local for node in ir.walk(loop.body))


def _step(value: ir.Value, start: ir.Value, ranges: Ranges, depth: int) -> Interval | None:
    """The range of `value - start`."""
    match value:
        case _ if value is start:
            return 0, 0
        case ir.Op("add" | "sub" as op, _, (base, amount)) if depth:
            low, high = ranges.of(amount)
            low, high = (low, high) if op == "add" else (-high, -low)
            if (step := _step(base, start, ranges, depth - 1)) is not None:
                return step[0] + low, step[1] + high
        case ir.Op("select", _, (_, *arms)) if depth:
            first, second = (_step(arm, start, ranges, depth - 1) for arm in arms)
            if first is not None and second is not None:
                return min(first[0], second[0]), max(first[1], second[1])
    return None


class _Supposing(Ranges):
    def __init__(self, body: ir.Body, routes: Routes, supposed: dict[ir.Local, Interval]) -> None:
        self._routes, self._supposed = routes, supposed
        self._tested: dict[ir.Value, Interval] = {}  # What the tests on the way here have shown.
        super().__init__(body)

    def holds(self, local: ir.Local) -> bool:
        return all(map(i32.holds, self._known[local]))

    def of(self, value: ir.Value) -> Interval:
        return self._tested.get(value) or super().of(value)

    def _of_carried(self, local: ir.Local) -> Interval | None:
        return self._supposed.get(local)

    def _in_order(self, body: ir.Body) -> Iterator[ir.Statement]:
        outer = self._tested
        for node in body:
            yield node
            if isinstance(node, ir.If):
                before = self._tested
                for holds, arm in ((True, node.then), (False, node.otherwise)):
                    self._tested = dict(before)
                    self._learn(Test(node.condition, holds), _DEEPEST)
                    yield from self._in_order(arm)
                if not node.then or falls_through(node.then[-1]):
                    self._tested = before
            else:
                for inner in ir.bodies_of(node):
                    yield from self._in_order(inner)
        self._tested = outer

    def _learn(self, test: Test, depth: int) -> None:
        match test.condition:
            case ir.Op("lt" | "le" as op, _, (a, b)) if a.type is i64:
                low, high = (a, b) if test.holds else (b, a)
                gap = int((op == "lt") == test.holds)
                (low_from, low_to), (high_from, high_to) = self.of(low), self.of(high)
                if low_from + gap <= high_to:  # Otherwise no call gets here.
                    self._tested[low] = low_from, min(low_to, high_to - gap)
                    self._tested[high] = max(high_from, low_from + gap), high_to
        for part in self._routes.parts_of(test) if depth else ():
            self._learn(part, depth - 1)
