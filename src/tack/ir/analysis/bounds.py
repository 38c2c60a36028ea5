"""How high and how low an integer can go on its route, in terms that the host can compute.

The atoms that the host does not know are eliminated one by one, the latest first. Each is replaced
by a limit from its loop, from a test on the route, or from the operation that made it. A result may
rest on *conditions*, which are sums that must not be negative: that a divisor is positive, say, or
that a comparison's operand did not wrap.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.affine import ZERO, Affine, Atom, Sum
from tack.ir.analysis.ranges import Interval, Ranges
from tack.ir.analysis.routes import Route, Routes, Step, Test, Turn

_STEPS_PER_QUESTION = 300  # Each test on a route is another way to try, so the search is cut off.
_FACTS_PER_ATOM = 6
_DEEPEST_CONDITION = 12
_TELLING_RANGE = 2**16  # A wider range comes from the type, and no array is likely to match it.

Conditions: TypeAlias = frozenset[Sum]
NO_CONDITIONS: Conditions = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class Derived:
    """An atom that the host computes from sums, without wrapping: `min`, `max` or `floordiv`."""

    op: str
    operands: tuple[Sum, Sum]
    interval: Interval


class Bound(NamedTuple):
    sum: Sum
    conditions: Conditions = NO_CONDITIONS


class _Fact(NamedTuple):
    """`high - low + offset` is not negative, or with `is_difference`, is not zero."""

    high: ir.Value
    low: ir.Value
    offset: int
    is_difference: bool
    route: Route  # Before the test.


class _Knowledge(NamedTuple):
    facts: dict[Atom, tuple[_Fact, ...]]  # By the latest atom in each.
    host_steps: tuple[Step, ...]


_Case: TypeAlias = tuple[Bound | None, Route]
_Limit: TypeAlias = list[_Case]  # An atom stays within the limit of one of the cases.


class Bounds:
    def __init__(self, body: ir.Body, routes: Routes) -> None:
        self.routes, self._ranges = routes, Ranges(body)
        self.affine = Affine(body, 64, self._ranges)
        self._derived: dict[object, Derived] = {}
        self._knowledge: dict[Route | None, _Knowledge] = {None: _Knowledge({}, ())}
        self._highest: dict[tuple[object, int], Bound | None] = {}
        self._steps_left = 0

    # --- Questions ---

    def conditions_for(self, check: ir.Check) -> Conditions | None:
        """Under which the check cannot fail, or None if no such conditions were found."""
        lowest, highest = self._ranges.of(check.index)
        if lowest >= 0 and highest < self._ranges.of(check.extent)[0]:
            return NO_CONDITIONS
        # A sum that is a valid index has not wrapped, so here it need not be exact.
        index, route = self.affine.of(check.index), self.routes.to[check]
        extent = self.exact(check.extent, route)
        if extent is None:
            return None
        below = Bound(ZERO) if lowest >= 0 and self.affine.is_exact(check.index) else None
        below = below or self.highest(-index, route)
        above = below and self.highest(index - extent.sum + 1, route)
        if below is None or above is None:
            return None
        needed = {-below.sum, -above.sum, *below.conditions, *above.conditions, *extent.conditions}
        return self.doubtful(needed)

    def highest(self, total: Sum, route: Route) -> Bound | None:
        self._steps_left = _STEPS_PER_QUESTION
        return self._upper(total, route)

    def exact(self, value: ir.Value, route: Route) -> Bound | None:
        """A sum that the value equals outright."""
        self._steps_left = _STEPS_PER_QUESTION
        return self._exact(value, route)

    def host_steps(self, route: Route) -> tuple[Step, ...]:
        """Those steps of the route that are taken or not for a whole call."""
        return self._known_on(route).host_steps

    def is_on_host(self, atom: Atom) -> bool:
        return isinstance(atom, Derived) or self.routes.is_on_host(atom)

    def doubtful(self, conditions: Iterable[Sum]) -> Conditions:
        return frozenset([each for each in conditions if not self._always_holds(each)])

    def can_hold(self, condition: Sum) -> bool:
        return self.interval(condition)[1] >= 0

    def interval(self, total: Sum) -> Interval:
        lowest = highest = total.offset
        for product, coefficient in total.terms:
            ends = [coefficient]
            for atom in product:
                span = atom.interval if isinstance(atom, Derived) else self._ranges.of(atom)
                ends = [end * each for end in (min(ends), max(ends)) for each in span]
            lowest, highest = lowest + min(ends), highest + max(ends)
        return lowest, highest

    def positive(self, stride: Sum) -> Bound:
        """The magnitude of a sum of the host's. Arguments are guessed not to be negative."""
        lowest, highest = self.interval(stride)
        if lowest >= 0 or highest <= 0:
            return Bound(stride if lowest >= 0 else -stride)
        size = -stride if all(coefficient < 0 for _, coefficient in stride.terms) else stride
        return Bound(size, frozenset([size]))

    def extremum(self, op: str, first: Sum, second: Sum) -> Sum:
        lowest, highest = self.interval(first - second)
        if lowest >= 0 or highest <= 0:
            return first if (lowest >= 0) == (op == "max") else second
        pick, spans = (max if op == "max" else min), (self.interval(first), self.interval(second))
        interval = pick(spans[0][0], spans[1][0]), pick(spans[0][1], spans[1][1])
        return self._derive(op, first, second, interval)

    def _derive(self, op: str, first: Sum, second: Sum, interval: Interval) -> Sum:
        atom = Derived(op, (first, second), interval)
        return Sum.of_atom(self._derived.setdefault((op, first, second), atom))

    def _always_holds(self, condition: Sum, depth: int = 3) -> bool:
        if self.interval(condition)[0] >= 0:
            return True
        for atom in condition.atoms if depth else ():
            if isinstance(atom, Derived) and atom.op != "floordiv":
                stride, rest = condition.split(atom)
                if not stride.terms:
                    one_is_enough = (atom.op == "max") == (stride.offset > 0)
                    cases = (
                        self._always_holds(rest + x * stride, depth - 1) for x in atom.operands
                    )
                    if any(cases) if one_is_enough else all(cases):
                        return True
        return False

    # --- Elimination ---

    def _latest(self, total: Sum) -> Atom | None:
        unknown = [atom for atom in total.atoms if not self.is_on_host(atom)]
        return max(unknown, key=self.routes.positions.__getitem__, default=None)

    def _upper(self, total: Sum, route: Route) -> Bound | None:
        atom = self._latest(total)
        if atom is None:
            return Bound(total)
        key = total.terms, id(self._known_on(route).facts)
        if key not in self._highest:
            self._steps_left -= 1
            if self._steps_left < 0:
                return None
            self._highest[key] = None  # A question that leads back to itself has no answer.
            self._highest[key] = self._eliminate(Sum(total.terms, 0), atom, route)
        found = self._highest[key]
        return found and Bound(found.sum + total.offset, found.conditions)

    def _eliminate(self, total: Sum, atom: Atom, route: Route) -> Bound | None:
        stride, rest = total.split(atom)
        size = self.positive(stride)
        if size.conditions and self._latest(stride) is not None:
            return None
        candidates = []
        for limit in self._limits(atom, size.sum == stride, route):
            cases = [
                bound and _provided(self._upper(stride * bound.sum + rest, way), bound.conditions)
                for bound, way in limit
            ]
            candidates.append(self.fold("max", cases))
        candidates += self._by_tests(total, atom, stride, route)
        found = [each for each in candidates if each is not None]
        return _provided(self.fold("min", found), size.conditions)

    def fold(self, op: str, bounds: Iterable[Bound | None]) -> Bound | None:
        result = None
        for bound in bounds:
            if bound is None:
                return None
            if result is not None:
                total = self.extremum(op, result.sum, bound.sum)
                bound = Bound(total, result.conditions | bound.conditions)
            result = bound
        return result

    def _by_tests(
        self, total: Sum, atom: Atom, stride: Sum, route: Route
    ) -> Iterator[Bound | None]:
        """Adding a multiple of what a test found not to be negative can cancel the atom."""
        for fact in self._known_on(route).facts.get(atom, ()):
            high, low = self._exact(fact.high, fact.route), self._exact(fact.low, fact.route)
            if high is None or low is None:
                continue
            slack, conditions = high.sum - low.sum + fact.offset, high.conditions | low.conditions
            size = self.positive(stride).sum
            step = slack.stride(atom) or 0
            opposes = (step > 0) != (size == stride)
            if fact.is_difference and step:  # A `!=` that excludes the bound tightens it by 1.
                slack, step = (slack, step) if opposes else (-slack, -step)
                if (end := self._upper(-slack, fact.route)) is None:
                    continue
                distance = self.extremum("max", end.sum, -end.sum)
                slack += end.sum - self.extremum("max", -distance + 1, ZERO)
                opposes, conditions = True, conditions | end.conditions
            if step and opposes and size.is_multiple_of(abs(step)):
                terms = (*size.terms, ((), size.offset))
                times = Sum.of_terms((product, c // abs(step)) for product, c in terms)
                yield _provided(self._upper(total + slack * times, route), conditions)

    def _limits(self, atom: Atom, is_upper: bool, route: Route) -> Iterator[_Limit]:
        if isinstance(atom, ir.Index):
            rounds = self._rounds(self.routes.rounds[atom], route) if is_upper else Bound(ZERO + 1)
            yield [(rounds and Bound(rounds.sum - 1, rounds.conditions), route)]
            return
        if abs(end := self._ranges.of(atom)[is_upper]) <= _TELLING_RANGE:
            yield [(Bound(ZERO + end), route)]
        if (choice := self.routes.as_choice(atom)) is not None:
            ways = [Route(route, Test(choice[0], h), False, route.loop) for h in (True, False)]
            yield [(self._exact(arm, way), way) for arm, way in zip(choice[1:], ways, strict=True)]
        elif isinstance(atom, ir.Op) and all(each.type.is_integer for each in atom.operands):
            yield from self._limits_of_operation(atom, is_upper, route)

    def _limits_of_operation(self, node: ir.Op, is_upper: bool, route: Route) -> Iterator[_Limit]:
        first, last = node.operands[0], node.operands[-1]
        match node.op:
            case "min" | "max":
                cases = [(self._exact(operand, route), route) for operand in node.operands]
                yield from (
                    [[each] for each in cases] if is_upper == (node.op == "min") else [cases]
                )
            case "mod" | "and" if self.routes.is_on_host(last):
                top = self._exact(last, route)
                assert top is not None
                most = top.sum - 1 if node.op == "mod" else top.sum
                yield [(Bound(most if is_upper else ZERO, frozenset([most])), route)]
            case "floordiv" if self.routes.is_on_host(last):
                divisor = self._exact(last, route)
                assert divisor is not None
                yield [(self._quotient(first, divisor.sum, is_upper, route), route)]
            case "shift_right" if isinstance(last, ir.Const) and 0 <= last.value < 64:
                divisor = Bound(ZERO + (1 << int(last.value)))
                yield [(self._quotient(first, divisor.sum, is_upper, route), route)]
            case _ if (unwrapped := self.affine.unwrapped(node)) is not None:
                yield [(self._if_it_fits(unwrapped, node, route), route)]

    def _quotient(
        self, value: ir.Value, divisor: Sum, is_upper: bool, route: Route
    ) -> Bound | None:
        sign, dividend = 1 if is_upper else -1, self._exact(value, route)
        end = dividend and _provided(self._upper(dividend.sum * sign, route), dividend.conditions)
        if end is None:
            return None
        top = end.sum * sign
        if not (top.terms or divisor.terms) and divisor.offset > 0:
            quotient = ZERO + top.offset // divisor.offset
        else:
            lowest, highest = self.interval(top)
            interval = min(lowest, 0), max(highest, 0)
            quotient = top if top == ZERO else self._derive("floordiv", top, divisor, interval)
        return Bound(quotient, end.conditions | {divisor - 1})

    def _rounds(self, count: ir.Value, route: Route) -> Bound | None:
        """The count of a loop that is running, which therefore was not raised to 0."""
        match count:
            case ir.Op("max", _, (distance, ir.Const(_, 0))):
                return self._exact(distance, route)
            case ir.Op("sub", _, (ir.Op("max", _, (stop, start)), again)) if again is start:
                high, low = self._exact(stop, route), self._exact(start, route)
                return high and low and Bound(high.sum - low.sum, high.conditions | low.conditions)
        found = self._exact(count, route)
        if found is None or self._ranges.of(count)[0] >= 0:
            return found
        return Bound(found.sum, found.conditions | {found.sum}) if self.is_on_host(count) else None

    def _exact(self, value: ir.Value, route: Route) -> Bound | None:
        if self.affine.is_exact(value):
            return Bound(self.affine.of(value))
        if self.routes.is_on_host(value):
            return Bound(Sum.of_atom(value))
        return self._if_it_fits(self.affine.of(value), value, route)

    def _if_it_fits(self, total: Sum, value: ir.Value, route: Route) -> Bound | None:
        above, below = self._upper(total, route), self._upper(-total, route)
        if above is None or below is None:
            return None
        room = self.doubtful([-above.sum + value.type.highest, -below.sum - value.type.lowest])
        if not all(map(self.can_hold, room)):
            return None
        return Bound(total, room | above.conditions | below.conditions)

    # --- What the tests on a route have shown ---

    def _known_on(self, route: Route) -> _Knowledge:
        unseen: list[Route] = []
        each: Route | None = route
        while each not in self._knowledge:
            assert each is not None
            unseen.append(each)
            each = each.before
        for each in reversed(unseen):
            self._knowledge[each] = self._learned(each)
        return self._knowledge[route]

    def _learned(self, route: Route) -> _Knowledge:
        (facts, host_steps), step = self._knowledge[route.before], route.step
        if isinstance(step, Turn) and self.routes.is_on_host(step.rounds):
            host_steps += (step,)
        for test in self._parts(step, _DEEPEST_CONDITION) if isinstance(step, Test) else ():
            if self.routes.is_on_host(test.condition):
                host_steps += (test,)
                continue
            assert route.before is not None
            for fact in _facts_of(test, route.before):
                atom = self._latest(self.affine.of(fact.high) - self.affine.of(fact.low))
                if atom is not None:
                    facts = {**facts, atom: (fact, *facts.get(atom, ()))[:_FACTS_PER_ATOM]}
        return _Knowledge(facts, host_steps)

    def _parts(self, test: Test, depth: int) -> list[Test]:
        """Simpler tests that all follow from this one."""
        is_final = not depth or self.routes.is_on_host(test.condition)
        parts = [] if is_final else self.routes.parts_of(test)
        return [each for part in parts for each in self._parts(part, depth - 1)] or [test]


def _facts_of(test: Test, route: Route) -> list[_Fact]:
    match test.condition:
        case ir.Op("lt" | "le" as op, _, (a, b)) if a.type.is_integer:
            gap = -int((op == "lt") == test.holds)
            return [
                _Fact(b, a, gap, False, route) if test.holds else _Fact(a, b, gap, False, route)
            ]
        case ir.Op("eq" | "ne" as op, _, (a, b)) if a.type.is_integer:
            if (op == "eq") == test.holds:
                return [_Fact(a, b, 0, False, route), _Fact(b, a, 0, False, route)]
            return [_Fact(a, b, 0, True, route)]
    return []


def _provided(bound: Bound | None, conditions: Conditions) -> Bound | None:
    return Bound(bound.sum, bound.conditions | conditions) if bound and conditions else bound
