"""The interval that each integer value stays within."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, MutableMapping

from tack.ir import nodes as ir
from tack.ir.types import ScalarType

Interval = tuple[int, int]


class Ranges:
    """One forward sweep. A local that a loop carries can hold anything its type can."""

    def __init__(self, body: ir.Body, around: "Ranges | None" = None) -> None:
        """`around` knows the values that `body` uses but does not define."""
        self._known: MutableMapping[ir.Value | ir.Local, Interval] = {}
        if around is not None:  # Not a copy, which each of a kernel's inner loops would pay for.
            self._known = ChainMap({}, around._known)
        self.carried: set[ir.Local] = set()  # The integers that are read before some assignment.
        # A read is bounded only once the sweep has passed every assignment to its local.
        unseen = Counter(node.local for node in ir.walk(body) if isinstance(node, ir.Assign))
        for node in self._in_order(body):
            match node:
                case ir.Op():
                    if node.type.is_integer:
                        self._record(node, self._of_operation(node))
                case ir.Declare() if node.local.type.is_integer:
                    self._known[node.local] = self.of(node.value)
                case ir.Assign() if node.local.type.is_integer:
                    self._known[node.local] = _hull(self._held(node.local), self.of(node.value))
                    unseen[node.local] -= 1
                case ir.Read() if node.type.is_integer and not unseen[node.local]:
                    self._known[node] = self._held(node.local)
                case ir.Read() if node.type.is_integer:
                    self.carried.add(node.local)
                    if (interval := self._of_carried(node.local)) is not None:
                        self._known[node] = interval
                case ir.Load() if node.buffer.values and node.type.is_integer:
                    self._known[node] = (int(min(node.buffer.values)), int(max(node.buffer.values)))
                case ir.Intrinsic(op="thread_id"):
                    self._known[node] = (0, ir.WORKGROUP_SIZE - 1)
                case ir.Intrinsic(op="uniform") if node.type.is_integer:
                    self._known[node] = self.of(node.operands[0])
                case ir.For():
                    self._count_up(node.index, node.count)
                case ir.Parallel():
                    for index, count in zip(node.indices, node.counts, strict=True):
                        self._count_up(index, count)

    def of(self, value: ir.Value) -> Interval:
        if isinstance(value, ir.Const):
            return (int(value.value), int(value.value))
        if isinstance(value, ir.Param) and value.is_extent:
            return (0, value.type.highest)
        return self._known.get(value) or (value.type.lowest, value.type.highest)

    def fits(self, value: ir.Value, type: ScalarType) -> bool:
        return not value.type.is_float and all(map(type.holds, self.of(value)))

    def never_wraps(self, node: ir.Op) -> bool:
        return node in self._known

    def _held(self, local: ir.Local) -> Interval:
        return self._known.get(local) or (local.type.lowest, local.type.highest)

    def _in_order(self, body: ir.Body) -> Iterable[ir.Statement]:
        return ir.walk(body)

    def _of_carried(self, local: ir.Local) -> Interval | None:
        return None

    def _count_up(self, index: ir.Index, count: ir.Value) -> None:
        # A negative count is read as unsigned. No loop lasts until a 64-bit index wraps.
        lowest, highest = self.of(count)
        if lowest >= 0:
            self._known[index] = (0, max(highest - 1, 0))
        elif index.type.bits == 64:
            self._known[index] = (0, index.type.highest)

    def _record(self, node: ir.Op, interval: Interval | None) -> None:
        if interval is not None and node.type.holds(interval[0]) and node.type.holds(interval[1]):
            self._known[node] = interval  # Otherwise it may wrap.

    def _of_operation(self, node: ir.Op) -> Interval | None:
        op, operands = node.op, node.operands
        if operands[0].type.is_float or operands[-1].type.is_float:
            return None
        if op == "select":
            op, operands = as_extremum(node) or (op, operands)
        first, last = self.of(operands[0]), self.of(operands[-1])
        match op:
            case "cast":
                return first
            case "select":
                return _hull(self.of(node.operands[1]), last)
            case "neg":
                return (-first[1], -first[0])
            case "sub" if is_at_least(*node.operands):  # As in the count of a `range`.
                return (max(first[0] - last[1], 0), first[1] - last[0])
            case "popcount" | "clz":
                return (0, node.type.bits)
            case "abs":
                return (0, max(map(abs, first)))
            case "floordiv" if last[0] >= 0:
                quotients = _corners(int.__floordiv__, first, (max(last[0], 1), max(last[1], 1)))
                return quotients if last[0] else _hull(quotients, (0, 0))
            case "floordiv":
                return (-max(map(abs, first)), max(map(abs, first)))
            case "mod":
                return (min(last[0] + 1, 0), max(last[1] - 1, 0))
            case "and" if first[0] >= 0 or last[0] >= 0:
                return (0, min(high for low, high in (first, last) if low >= 0))
            case "or" | "xor" if first[0] >= 0 and last[0] >= 0:
                return (0, (1 << max(first[1], last[1]).bit_length()) - 1)
            case "shift_left" | "shift_right" if not (0 <= last[0] and last[1] < node.type.bits):
                return None
            case _ if op in _MONOTONIC:
                return _corners(_MONOTONIC[op], first, last)
        return None


# With either operand fixed these are monotonic in the other, so the extremes lie at corners.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "min": min,
    "max": max,
    "shift_left": int.__lshift__,
    "shift_right": int.__rshift__,
}


def is_at_least(value: ir.Value, floor: ir.Value) -> bool:
    extremum = as_extremum(value)
    return extremum is not None and extremum[0] == "max" and floor in extremum[1]


def as_extremum(value: ir.Value) -> tuple[str, tuple[ir.Value, ...]] | None:
    """A `min` or `max`, also after it has been expanded to a select."""
    match value:
        case ir.Op("min" | "max" as op, _, operands):
            return op, operands
        case ir.Op("select", _, (ir.Op("lt", _, (a, b)), *arms)) if arms in ([a, b], [b, a]):
            return "min" if arms[0] is a else "max", (a, b)
    return None


def _corners(function: Callable[[int, int], int], first: Interval, second: Interval) -> Interval:
    (a, b), (c, d) = first, second
    results = function(a, c), function(a, d), function(b, c), function(b, d)
    return (min(results), max(results))


def _hull(first: Interval, second: Interval) -> Interval:
    return (min(first[0], second[0]), max(first[1], second[1]))
