"""What has to be true of a call for a kernel to need no checks and no atomics, and have no race."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Sum
from tack.ir.analysis.bounds import Bounds, Conditions
from tack.ir.analysis.host_arithmetic import likely_narrow
from tack.ir.analysis.locks import has_lock
from tack.ir.analysis.nests import writes_in_nests
from tack.ir.analysis.ownership import Ownership
from tack.ir.analysis.routes import Routes, Step, Turn
from tack.ir.analysis.workgroups import barrier_phases, has_barrier
from tack.ir.types import i32


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """It is true of a call for which all `conditions` hold, or that does not take all `steps`.

    `inside`: a check passes. `owned`: no two iterations update one element of a buffer.
    `apart`: among the accesses to a buffer that are sure to run, none races with another.
    `narrow`: these operations on the call's integers give results that fit 32 bits.
    `separate`: no written array overlaps another, so a loop's writes may be put in another order.
    """

    kind: Literal["inside", "owned", "apart", "narrow", "separate"]
    nodes: tuple[ir.Check | ir.Access | ir.Op, ...]
    conditions: Conditions | None  # None if there are none that would make it true.
    steps: tuple[Step, ...]
    is_sure: bool  # The host can find out by itself that it is false, by trying some iterations.


class Claims:
    """For a body that has been simplified. Equal bodies give the same claims, in the same order."""

    def __init__(self, body: ir.Body) -> None:
        self.body = body
        self.routes = routes = Routes(body)
        self.bounds = Bounds(body, routes)
        self.all: list[Claim] = []
        # Those to arguments, by parallel loop. The load of an update does not count.
        self.sure_accesses: defaultdict[ir.Parallel, list[ir.Access]] = defaultdict(list)
        accesses: defaultdict[tuple[ir.Parallel, ir.Buffer], list[ir.Access]] = defaultdict(list)
        olds = [node.old for node in routes.to if isinstance(node, ir.Update)]
        for old in olds:  # A computed component is a choice between loads.
            olds += (routes.as_choice(old) or ())[1:]
        updated = set(olds)
        for node, route in routes.to.items():
            if isinstance(node, ir.Check):
                self._check(node)
            elif route.loop and node not in updated and isinstance(node.index, ir.Subscript):
                accesses[route.loop, node.buffer].append(node)
        loops = {loop for loop, _ in accesses}
        waiting = {loop for loop in loops if has_barrier(loop.body) or has_lock(loop.body)}
        for (loop, buffer), nodes in accesses.items():
            if any(isinstance(node, ir.Update) for node in nodes):
                self._updates(loop, [n for n in nodes if isinstance(n, (ir.Update, ir.Atomic))])
            # A barrier or a lock can order what would otherwise race.
            if buffer.space is ir.Space.ARGUMENT and loop not in waiting:
                self._races(loop, [node for node in nodes if self._is_sure(node)])
        if operations := likely_narrow(body, self.bounds):
            sums = [Sum.of_atom(node) for node in operations]
            room = [each for total in sums for each in (-total + i32.highest, total - i32.lowest)]
            self.all.append(
                Claim("narrow", tuple(operations), self.bounds.doubtful(room), (), False)
            )
        if writes := writes_in_nests(body):
            self.all.append(Claim("separate", writes, frozenset(), (), is_sure=False))

    def _is_sure(self, node: ir.Check | ir.Access) -> bool:
        return self.routes.to[node].is_sure and self.routes.is_computable(node.index)

    def _check(self, node: ir.Check) -> None:
        conditions = self.bounds.conditions_for(node)
        is_sure = self._is_sure(node) and self.routes.is_computable(node.extent)
        if conditions and not is_sure and not all(map(self.bounds.can_hold, conditions)):
            conditions = None
        steps = self.bounds.host_steps(self.routes.to[node])
        self.all.append(Claim("inside", (node,), conditions, steps, is_sure))

    def _updates(self, loop: ir.Parallel, nodes: list[ir.Access]) -> None:
        groups: list[list[ir.Access]] = [nodes]
        counters: tuple[ir.Value, ...] = loop.indices
        if nodes[0].buffer.space is ir.Space.SHARED:  # Only one workgroup sees it.
            statements = ir.walk(loop.body)
            ids = [n for n in statements if isinstance(n, ir.Intrinsic) and n.op == "thread_id"]
            phases, counters = barrier_phases(loop.body), tuple(ids[:1]) or counters
            numbers = sorted({phases[node] for node in nodes})
            groups = [[node for node in nodes if phases[node] == each] for each in numbers]
        found = [Ownership(self.bounds, loop, group).conditions(counters) for group in groups]
        proved = [each for each in found if each is not None]
        conditions = frozenset().union(*proved) if len(proved) == len(found) else None
        self.all.append(Claim("owned", tuple(nodes), conditions, self._steps(loop), is_sure=False))

    def _races(self, loop: ir.Parallel, nodes: list[ir.Access]) -> None:
        # A `cas` usually follows a plain load of its element, and tests that it is still current.
        nodes = [node for node in nodes if not (isinstance(node, ir.Atomic) and node.op == "cas")]
        self.sure_accesses[loop] += nodes
        kinds = {type(node) for node in nodes}
        if ir.Store in kinds or (ir.Load in kinds and len(kinds) > 1):
            conditions = Ownership(self.bounds, loop, nodes).conditions(loop.indices)
            self.all.append(
                Claim("apart", tuple(nodes), conditions, self._steps(loop), is_sure=True)
            )

    def _steps(self, loop: ir.Parallel) -> tuple[Step, ...]:
        """Those into the loop that the host can decide."""
        turns = map(Turn, loop.indices, loop.counts)
        return tuple(turn for turn in turns if self.routes.is_on_host(turn.rounds))
