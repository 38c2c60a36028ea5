"""What is sure to have been assigned on the way to the statement at hand.

The evaluator keeps this up as it walks, so a branch that a class constant switches off counts
for nothing. It decides which reads need a check, and which would see another iteration's value.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tack.frontend.errors import IN_ORDER, reduction_hint
from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic, Span, UnsupportedSyntaxError


@dataclass(eq=False, slots=True)
class Fork:
    """A point where paths part. Each that reaches their meeting point brings what it assigned."""

    start: int
    is_reachable: bool
    arrivals: list[set[Hashable]] = field(default_factory=list)


@dataclass(slots=True)
class Iteration:
    """How the body of a parallel loop treats the locals that had a value before it."""

    early_reads: list[ir.Read] = field(default_factory=list)  # It may not have assigned them yet.
    assignments: dict[ir.Local, Span] = field(default_factory=dict)
    components: set[ir.Local] = field(default_factory=set)  # Assigned apart from their vector.
    fields: set[ir.Local] = field(default_factory=set)  # Those of them that belong to a struct.
    reductions: dict[ir.Local, ir.Reduction] = field(default_factory=dict)

    def refuse_carried_locals(self, body: ir.Body) -> None:
        reads = [read for read in self.early_reads if read.local in self.assignments]
        if not reads:
            return
        # Naming a vector reads all its components, and only those that are used count.
        used = {operand for node in ir.walk(body) for operand in ir.operands_of(node)}
        for read in filter(used.__contains__, reads):
            reduction = reduction_hint(read.local.name, in_parts=read.local in self.components)
            if read.local in self.fields:
                reduction = "reduce into a plain local, and assign the field after the loop"
            raise Diagnostic(
                UnsupportedSyntaxError,
                read.span,
                f"'{read.local.name}' would carry a value from one iteration to the next, but they "
                f"run in parallel: line {self.assignments[read.local].line} assigns it, "
                "and this may read it first",
                f"give it its first value inside the loop; or {reduction}; for running totals use "
                f"tack.algorithms.inclusive_scan; or {IN_ORDER}",
            )


class Flow:
    def __init__(self) -> None:
        self.is_reachable = True
        self.iteration: Iteration | None = None  # Inside a parallel loop.
        self.loops: list[bool] = []  # Whether each of those around the statement is a generator.
        self._assigned: set[Hashable] = set()
        self._trail: list[Hashable] = []  # The same in order, so that a fork copies nothing.

    @contextmanager
    def parallel_loop(self) -> Iterator[Iteration]:
        self.iteration = Iteration()
        try:
            yield self.iteration
        finally:
            self.iteration = None

    @contextmanager
    def looping(self, *, is_generator: bool = False) -> Iterator[None]:
        self.loops.append(is_generator)
        try:
            yield
        finally:
            self.loops.pop()

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Around code that may be skipped, so that what it assigns counts only within it."""
        fork = self.fork()
        try:
            yield
        finally:
            self.restart(fork)

    def is_assigned(self, key: Hashable) -> bool:
        return key in self._assigned or not self.is_reachable

    def assign(self, key: Hashable) -> None:
        if key not in self._assigned:
            self._assigned.add(key)
            self._trail.append(key)

    def fork(self) -> Fork:
        return Fork(len(self._trail), self.is_reachable)

    def arrive(self, fork: Fork) -> None:
        """The path at hand goes to the fork's meeting point, and no further."""
        if self.is_reachable:
            fork.arrivals.append(set(self._trail[fork.start :]))
        self.is_reachable = False

    def restart(self, fork: Fork) -> None:
        """Go back to the fork, to take another path."""
        self._assigned.difference_update(self._trail[fork.start :])
        del self._trail[fork.start :]
        self.is_reachable = fork.is_reachable

    def join(self, fork: Fork) -> None:
        """Arrive at the meeting point, and go on from there with what all paths agree on."""
        self.arrive(fork)
        self.restart(fork)
        self.is_reachable = bool(fork.arrivals)
        for key in set.intersection(*fork.arrivals) if fork.arrivals else ():
            self.assign(key)
