"""Finding a *witness*: an iteration that is certain to fail a check, or two certain to race.

A few likely iterations are tried, with the call's own scalars. Only what has been seen to happen is
reported, so a call is never refused because a proof was too weak.
"""

import itertools
import operator
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.routes import Route, Routes, Test, Turn
from tack.ir.arithmetic import convert
from tack.ir.interpreter import call_routine
from tack.ir.operations import evaluate
from tack.ir.races import Race

_MOST_POINTS = 256  # Of one statement.
_ENOUGH_POINTS = 6  # With fewer, a test is seldom true, and more are drawn at random.
_MOST_DRAWS = 200
_MOST_VISITS = 32  # To one element, that a further one is compared with.
_MOST_TRIALS = 3_000

Point: TypeAlias = dict[ir.Index, int]  # A round of each loop around a statement.
_Points: TypeAlias = Mapping[ir.Access, Sequence[Point]]  # Some that reach each access.
_Addresses: TypeAlias = Mapping[ir.Buffer, int]  # Where each buffer starts.
_MayRace: TypeAlias = Callable[[ir.Access, ir.Access], bool]
_Trial: TypeAlias = tuple[ir.Access, Point, ir.Access, Point]  # The write comes first.


class _Unknown(NamedTuple):
    """A value that is computed from arrays. Equal formulas, as hashes, give equal numbers."""

    formula: int


class Witnesses:
    def __init__(self, routes: Routes, scalars: Sequence[int | float]) -> None:
        self._routes, self._scalars = routes, scalars
        self._found: dict[Route, list[Point]] = {}

    def numbers(self, values: Sequence[ir.Value]) -> list[Any]:
        """Of values that follow from the scalars alone."""
        return [self._at({}, value) for value in values]

    def failure(self, check: ir.Check) -> tuple[int, int] | None:
        """The index and the extent with which a check that is sure to run fails."""
        for point in self._points(check):
            index, extent = (self._at(point, value) for value in (check.index, check.extent))
            if not 0 <= index < extent:
                return index, extent
        return None

    def race(
        self, accesses: Sequence[ir.Access], may_race: _MayRace, addresses: _Addresses
    ) -> Race | None:
        """Among accesses of one loop that are sure to run. `may_race` gets the write first."""
        points = {node: self._points(node) for node in accesses}
        trials = itertools.chain(
            itertools.islice(self._meetings(points, may_race, addresses), _MOST_TRIALS),
            itertools.islice(self._aimed(points, may_race, addresses), _MOST_TRIALS),
        )
        for write, point, other, guess in trials:
            loop = self._routes.to[write].loop
            assert loop is not None and isinstance(write.index, ir.Subscript)
            first, second = ([each[index] for index in loop.indices] for each in (point, guess))
            if first == second or not (self._reaches(guess, other) and self._reaches(point, write)):
                continue
            meet = self._address(point, write, addresses) == self._address(guess, other, addresses)
            if meet and not self._is_harmless(write, point, other, guess):
                indices = write.index.indices[write.buffer.is_strided :]
                indices = indices[:-1] if write.buffer.holds_pairs else indices
                element = tuple(self._at(point, index) for index in indices)
                return Race(write, other, element, (tuple(first), tuple(second)))
        return None

    def _meetings(
        self, points: _Points, may_race: _MayRace, addresses: _Addresses
    ) -> Iterator[_Trial]:
        """Pairs of the given points that reach one element. Finding them takes linear time."""
        visits: defaultdict[int, list[tuple[ir.Access, Point]]] = defaultdict(list)
        for node, own in points.items():
            for point in own:
                earlier = visits[self._address(point, node, addresses)]
                for visit in earlier[:_MOST_VISITS]:
                    for first, second in itertools.permutations([visit, (node, point)]):
                        if first[1] != second[1] and may_race(first[0], second[0]):
                            yield *first, *second
                earlier.append((node, point))

    def _aimed(
        self, points: _Points, may_race: _MayRace, addresses: _Addresses
    ) -> Iterator[_Trial]:
        """Pairs with one point solved for, as accesses may meet many iterations apart."""
        writes = [node for node in points if not isinstance(node, ir.Load)][:_MOST_VISITS]
        for rank in range(max(map(len, points.values()), default=0)):
            for write, other in itertools.product(writes, points):
                if not may_race(write, other):
                    continue
                for point in points[write][rank : rank + 1]:
                    for guess in self._guesses(write, point, other, points[other], addresses):
                        yield write, point, other, guess
                for point in points[other][rank : rank + 1]:  # As for `x[i] /= x[k]`.
                    for guess in self._guesses(other, point, write, points[write], addresses):
                        yield write, guess, other, point

    def _is_harmless(self, write: ir.Access, point: Point, other: ir.Access, guess: Point) -> bool:
        """Two stores are, unless they are seen to store different things."""
        if not (isinstance(write, ir.Store) and isinstance(other, ir.Store)):
            return False
        first, second = self._at(point, write.value), self._at(guess, other.value)
        return first is None or second is None or repr(first) == repr(second)

    # --- Iterations to try ---

    def _points(self, node: ir.Check | ir.Access) -> list[Point]:
        """Some that reach the node: first those at the ends and the middle of each loop."""
        route = self._routes.to[node]
        if route not in self._found:
            turns = [step for step in route.steps() if isinstance(step, Turn)]
            corners = itertools.product((0, -1), repeat=len(turns))
            inside = itertools.product((None, 1, -2), repeat=len(turns))
            likely = list(itertools.islice(itertools.chain(corners, inside), _MOST_POINTS))
            found: dict[tuple[int, ...], Point] = {}
            for tried, picks in enumerate(itertools.chain(likely, self._draws(route, len(turns)))):
                if tried >= len(likely) and len(found) >= _ENOUGH_POINTS:
                    break
                point: Point = {}
                for (counter, count), pick in zip(turns, picks, strict=True):
                    rounds = self._at(point, count) % 2**64 or 1
                    point[counter] = rounds // 2 if pick is None else pick % rounds
                if (key := tuple(point.values())) not in found and self._reaches(point, node):
                    found[key] = point
            self._found[route] = list(found.values())
        return self._found[route]

    def _draws(self, route: Route, turns: int) -> Iterator[Sequence[int | None]]:
        """Half are near sums of the numbers in the tests, as `i % 1000 == 417` needs."""
        pending = [step.condition for step in route.steps() if isinstance(step, Test)]
        if not pending:
            return
        marks, seen = {0}, set(pending)
        for value in pending:
            if self._routes.is_on_host(value):
                marks.add(int(self._at({}, value)))
            elif isinstance(value, ir.Computed):
                inputs = self._routes.as_choice(value) or ir.operands_of(value)
                pending += [each for each in inputs if each not in seen]
                seen.update(inputs)
        dice, landmarks = random.Random(0), sorted(marks)  # Seeded, so a verdict never varies.
        for _ in range(_MOST_DRAWS):
            yield [
                sum(dice.choices(landmarks, k=2)) + dice.choice((-1, 0, 0, 1))
                if dice.getrandbits(1)
                else dice.getrandbits(63)
                for _ in range(turns)
            ]

    def _guesses(
        self,
        known: ir.Access,
        point: Point,
        other: ir.Access,
        starts: Sequence[Point],
        addresses: _Addresses,
    ) -> Iterator[Point]:
        """Points at which `other` may reach the element that `known` does at `point`."""
        if not starts:
            return
        loop, target = self._routes.to[known].loop, self._address(point, known, addresses)
        assert loop is not None
        here = {counter: point.get(counter, round) for counter, round in starts[0].items()}
        yield self._solved(other, here, target, addresses)
        for counter, step in itertools.product(loop.indices, (1, -1)):
            beside = {**here, counter: here[counter] + step}
            yield beside
            yield self._solved(other, beside, target, addresses, kept=counter)

    def _solved(
        self,
        node: ir.Access,
        start: Point,
        target: int,
        addresses: _Addresses,
        kept: ir.Index | None = None,
    ) -> Point:
        """Move towards the target address along each loop in turn, the longest stride first."""
        address, point = self._address(start, node, addresses), dict(start)
        strides = {
            counter: self._address({**start, counter: round + 1}, node, addresses) - address
            for counter, round in start.items()
            if counter is not kept
        }
        for counter in sorted(filter(strides.get, strides), key=lambda c: -abs(strides[c])):
            steps = (2 * (target - address) + strides[counter]) // (2 * strides[counter])
            point[counter] += steps
            address += steps * strides[counter]
        return point

    def _reaches(self, point: Point, node: ir.Check | ir.Access) -> bool:
        return all(
            0 <= point[step.counter] < self._at(point, step.rounds) % 2**64
            if isinstance(step, Turn)
            else bool(self._at(point, step.condition)) == step.holds
            for step in self._routes.to[node].steps()
        )

    # --- Values at a point ---

    def _address(self, point: Point, node: ir.Access, addresses: _Addresses) -> int:
        position = int(self._at(point, node.index))
        return addresses[node.buffer] + position * node.buffer.element.itemsize

    def _at(self, point: Point, value: ir.Value, known: dict[ir.Value, Any] | None = None) -> Any:
        """A number, an `_Unknown`, or None if not even the formula is known."""
        if isinstance(value, ir.Const):
            return value.value
        if isinstance(value, ir.Param):
            return convert(self._scalars[value.slot], value.type)
        if isinstance(value, ir.Index):
            return point.get(value)
        known = {} if known is None else known
        if value not in known:
            known[value] = self._compute(point, value, known)
        return known[value]

    def _compute(self, point: Point, node: ir.Computed, known: dict[ir.Value, Any]) -> Any:
        choice = self._routes.as_choice(node)
        operands = [self._at(point, each, known) for each in choice or ir.operands_of(node)]
        if choice and isinstance(operands[0], int):
            return operands[1 if operands[0] else 2]
        if None in operands:
            return None
        are_numbers = not any(isinstance(each, _Unknown) for each in operands)
        source: object = "choice"
        match node:
            case ir.Op() if are_numbers:
                return evaluate(node.op, node.type, node.operands[0].type, operands)
            case ir.Call() if are_numbers:
                return call_routine(node.routine, operands)
            case ir.Load() if are_numbers and node.buffer.values:
                return node.buffer.values[operands[0]]
            case ir.Subscript() if are_numbers:
                rank = len(node.indices)
                return sum(map(operator.mul, operands[:rank], operands[2 * rank :]))
            case ir.Op(op=source) | ir.Call(routine=source):
                pass
            case ir.Load() if node.buffer.space is not ir.Space.PRIVATE:
                source = node.buffer
            case _ if not (choice or isinstance(node, ir.Subscript)):
                return None
        return _Unknown(hash((source, *map(repr, operands))))
