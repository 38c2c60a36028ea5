"""The *route* of loops and tests to each check and access, and who can compute each value."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.builder import falls_through
from tack.ir.types import boolean


class Turn(NamedTuple):
    """A step into a round of a loop."""

    counter: ir.Index
    rounds: ir.Value


class Test(NamedTuple):
    condition: ir.Value
    holds: bool


Step: TypeAlias = Turn | Test


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    """The last step of the way to a statement. Every step so far is known to have been taken."""

    before: "Route | None"
    step: Step | None
    is_sure: bool  # Taking the steps is also enough, and none of them depends on an array's data.
    loop: ir.Parallel | None  # The one that the statement is in.

    def steps(self) -> list[Step]:
        found, route = [], self
        while route.before is not None:
            found += [route.step] if route.step else []
            route = route.before
        return found[::-1]


class Routes:
    def __init__(self, body: ir.Body) -> None:
        self.to: dict[ir.Check | ir.Access, Route] = {}  # In program order.
        self.rounds: dict[ir.Index, ir.Value] = {}
        self.positions: dict[object, int] = {}  # A value comes after all that it is computed from.
        self._merged_locals: dict[ir.Local, tuple[ir.Value, ...]] = {}
        self._merges: dict[ir.Value, tuple[ir.Value, ...]] = {}
        self._on_host: set[ir.Value] = set()
        self._from_indices: set[ir.Value] = set()
        self._escapes: dict[ir.Statement, set[ir.Label]] = {}
        self._assignments: Counter[ir.Local] = Counter()
        self._survey(body)
        self._follow(body, Route(None, None, is_sure=True, loop=None))

    def is_on_host(self, value: ir.Value) -> bool:
        """Whether it is an integer or a condition that follows from the call's integers alone."""
        if isinstance(value, (ir.Const, ir.Param)):
            return not value.type.is_float
        return value in self._on_host

    def is_computable(self, value: ir.Value) -> bool:
        """Whether it follows from the call's scalars and the counters of the loops around it."""
        return isinstance(value, (ir.Const, ir.Param, ir.Index)) or value in self._from_indices

    def as_choice(self, value: ir.Value) -> tuple[ir.Value, ...] | None:
        """The condition and both results, of a select or of a local that one branch sets."""
        if isinstance(value, ir.Op) and value.op == "select":
            return value.operands
        return self._merges.get(value)

    def parts_of(self, test: Test) -> list[Test]:
        """The simpler tests that all follow from this one, if it joins or negates others."""
        condition, holds = test
        match condition:
            case ir.Op("not", _, (operand,)):
                return [Test(operand, not holds)]
            case ir.Op("and" | "or" as op, _, operands) if holds == (op == "and"):
                return [Test(operand, holds) for operand in operands]
            case _ if choice := self.as_choice(condition):  # Python's `and` and `or` become these.
                chooser, then, otherwise = choice
                if otherwise is ir.const(boolean, not holds):
                    return [Test(chooser, True), Test(then, holds)]
                if then is ir.const(boolean, not holds):
                    return [Test(chooser, False), Test(otherwise, holds)]
        return []

    def _survey(self, body: ir.Body) -> set[ir.Label]:
        """Gives the labels by which the body can be left."""
        labels: set[ir.Label] = set()
        for node in body:
            if isinstance(node, ir.Exit):
                labels.add(node.label)
            elif isinstance(node, ir.Assign):
                self._assignments[node.local] += 1
            elif inner := ir.bodies_of(node):
                own = {node.label} if isinstance(node, ir.Block) else set()
                self._escapes[node] = set().union(*map(self._survey, inner)) - own
                labels |= self._escapes[node]
        return labels

    def _follow(self, body: ir.Body, route: Route) -> None:
        declared: dict[ir.Local, ir.Value] = {}
        for node in body:
            self.positions[node] = len(self.positions)
            if isinstance(node, (ir.Op, ir.Call, ir.Subscript)):
                self._classify(node)
            elif isinstance(node, (ir.Check, ir.Access)):
                self.to[node] = route
                if isinstance(node, ir.Load) and node.buffer.values:
                    self._classify(node)
            elif isinstance(node, ir.Declare):
                declared[node.local] = node.value
            elif isinstance(node, ir.Read) and node.local in self._merged_locals:
                choice = self._merges[node] = self._merged_locals[node.local]
                if all(map(self.is_computable, choice)):
                    self._from_indices.add(node)
            elif isinstance(node, ir.Compound):
                route = self._enter(node, route)
                if isinstance(node, ir.If):
                    self._note_merges(node, declared)

    def _enter(self, node: ir.Compound, route: Route) -> Route:
        """Gives the route to the next statement."""
        unsure = Route(route, None, is_sure=False, loop=route.loop)
        match node:
            case ir.If():
                arms = [self._after(route, Test(node.condition, holds)) for holds in (True, False)]
                self._follow(node.then, arms[0])
                self._follow(node.otherwise, arms[1])
                # `simplify` leaves an arm that always exits first, and alone.
                if node.then and not falls_through(node.then[-1]) and not node.otherwise:
                    return arms[1]
            case ir.Parallel():
                inside = Route(route, None, route.is_sure, node)
                for index, count in zip(node.indices, node.counts, strict=True):
                    inside = self._after(inside, Turn(index, count))
                self._follow(node.body, inside)
            case ir.For():  # If a round can leave the loop, the later ones may not run.
                start = unsure if self._escapes[node] else route
                self._follow(node.body, self._after(start, Turn(node.index, node.count)))
            case _:
                self._follow(node.body, unsure if isinstance(node, ir.Loop) else route)
        return unsure if self._escapes[node] else route

    def _after(self, route: Route, step: Step) -> Route:
        if isinstance(step, Turn):
            self.rounds[step.counter] = step.rounds
            self.positions[step.counter] = len(self.positions)
        decisive = step.rounds if isinstance(step, Turn) else step.condition
        return Route(route, step, route.is_sure and self.is_computable(decisive), route.loop)

    def _classify(self, node: ir.Computed) -> None:
        operands = ir.operands_of(node)
        if all(map(self.is_computable, operands)):
            self._from_indices.add(node)
            is_integer_op = isinstance(node, ir.Op) and not node.type.is_float
            if is_integer_op and all(map(self.is_on_host, operands)):
                self._on_host.add(node)

    def _note_merges(self, branch: ir.If, declared: dict[ir.Local, ir.Value]) -> None:
        """For the locals that were `declared` beside this branch, and that only its arms set."""
        arms = [
            {node.local: node.value for node in arm if isinstance(node, ir.Assign)}
            for arm in (branch.then, branch.otherwise)
        ]
        for local in (arms[0].keys() | arms[1].keys()) & declared.keys():
            if self._assignments[local] == (local in arms[0]) + (local in arms[1]):
                results = [arm.get(local, declared[local]) for arm in arms]
                self._merged_locals[local] = (branch.condition, *results)
