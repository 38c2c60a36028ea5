"""Give a launch a second form, with a team for each row, and let the host pick one for a call."""

import functools
from dataclasses import replace
from typing import TypeGuard

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import changing_values
from tack.ir.analysis.divergence import Divergence
from tack.ir.analysis.size import size_of
from tack.ir.analysis.workgroups import uses_workgroup
from tack.ir.builder import Builder
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import extremum
from tack.ir.passes.gpu.rows.elements import carry_elements_in_locals, written_tracks
from tack.ir.passes.gpu.rows.loops import LEAST_WIDTH, argument_accesses, find_row_loops
from tack.ir.passes.gpu.rows.plans import LoopPlan, plan_loops
from tack.ir.passes.gpu.rows.straighten import straighten
from tack.ir.types import boolean, f64, i64

import os
_LONGEST_ROW = 1_500  # Statements.
_MOST_FOR_THE_OWNER = 400  # Statements that it runs outside the shared loops.

# Only one subgroup in a workgroup runs chains. With longer ones than this, in statements, a thread
# for each row is faster once there are rows enough to fill the device.
_SHORT_CHAIN = 16
_MOST_CHAINED = 2**20  # The rows, times a longer chain's statements.

_LIGHT_LOOP = 48  # Statements, of which those of a loop with f64 count twice.

_FILLING = 2**17  # The threads that keep a large GPU busy.
_MOST_CACHED = 6_000  # Rounds. Of longer rows, a GPU's cache holds too few to keep it busy.
_MOST_GROUPS = 2**23  # Every device can launch so many.
_SUBGROUP_BITS, _WORKGROUP_BITS = (n.bit_length() - 1 for n in (ir.SUBGROUP_SIZE, ir.WORKGROUP_SIZE))

# What the native call path can compute.
_HOST_OPERATIONS = {"add", "sub", "mul", "neg", "quot", "shl", "shr", "cast", "select"}
_HOST_OPERATIONS |= {"and", "or", "xor", "not", "eq", "ne", "lt", "le"}


def with_teams(launch: ir.Launch) -> tuple[ir.Launch, ...]:
    """The launch alone, or else its two forms, each with the condition under which it runs."""
    return _forms(launch) or (launch,)


def _forms(launch: ir.Launch) -> tuple[ir.Launch, ...] | None:
    rows = launch.loop
    if not rows.indices or launch.partials or not (loops := find_row_loops(rows)):
        return None
    if not _can_be_dealt_out(rows.body):
        return None
    builder = Builder()
    builder.span = rows.span
    host = _Host(builder, launch)
    widths = [host.estimate(loop.count) for loop in loops.shared]
    if None in widths:
        return None

    body = carry_elements_in_locals(rows.body, loops.shared)
    if not (loops := find_row_loops(replace(rows, body=body))):
        return None
    body, shared = straighten(body, loops)
    body = remove_dead_code(body)
    plans = plan_loops(body, shared)
    if not plans or not all(_suits_a_team(plan, body) for plan in plans):
        return None
    changing = changing_values(replace(rows, body=body))
    if any(_is_outer(node, shared) and node.count in changing for node in ir.walk(body)):
        return None
    if _owner_size(body, shared) > _MOST_FOR_THE_OWNER:
        return None

    least = functools.partial(extremum, builder, "min")
    width = functools.reduce(least, [builder.cast(each, i64) for each in widths if each])
    count = builder.product(rows.counts)
    bits = _team_bits(builder, plans, count, width)
    threads = builder.op("shl", least(count, ir.const(i64, 2**40)), bits)
    groups = builder.parts(threads, ir.WORKGROUP_SIZE)
    tests = [builder.op("le", ir.const(i64, LEAST_WIDTH), width)]
    tests.append(builder.with_number("le", groups, _MOST_GROUPS))
    chain = max((size_of(plan.stages.chain) for plan in _in_order(plans)), default=0)
    if chain > _SHORT_CHAIN:
        tests.append(builder.with_number("le", count, _MOST_CHAINED // chain))
    is_wanted = functools.reduce(functools.partial(builder.op, "and"), tests)
    is_unwanted = builder.op("not", is_wanted)
    launch = replace(launch, setup=(*launch.setup, *builder.scope.body))
    tiling = ir.Teams(body, tuple(shared), bits, waits_for_chains=_waits_for_chains(plans))
    forms = (
        replace(launch, condition=is_unwanted),
        replace(launch, condition=is_wanted, tiling=tiling, groups=groups),
    )
    return tuple(form for form in forms if form.condition is not ir.const(boolean, False))


def _can_be_dealt_out(body: ir.Body) -> bool:
    nodes = list(ir.walk(body))
    if len(nodes) > _LONGEST_ROW or uses_workgroup(body):
        return False
    if any(isinstance(node, (ir.Atomic, ir.Print)) for node in nodes):
        return False
    # A thread that fails a check goes on with a made-up value, and the others do not know of it.
    # That value must not keep one of them in a `while`, or have it report a fault of its own.
    faults = {node.fault for node in nodes if isinstance(node, ir.Check)}
    if faults and any(isinstance(node, ir.Loop) for node in nodes):
        return False
    return len(faults) < 2 or not _checks_what_locals_hold(body)


def _checks_what_locals_hold(body: ir.Body) -> bool:
    reads = [node for node in ir.walk(body) if isinstance(node, ir.Read)]
    doubt = Divergence(body, reads, lambda _: False)
    doubtful = tuple(node for node in ir.walk(body) if doubt.diverges(node))
    return any(isinstance(node, ir.Check) for node in ir.walk(doubtful))


def _suits_a_team(plan: LoopPlan, row: ir.Body) -> bool:
    """The team must be able to make all the accesses, in any order of the rounds."""
    tracks = written_tracks(plan.loop, row).values()
    chain = plan.stages.chain
    if argument_accesses(chain) or any(isinstance(n, (ir.For, ir.Loop)) for n in ir.walk(chain)):
        return False
    return all(track and track.rounds_are_apart for track in tracks)


def _owner_size(body: ir.Body, shared: list[ir.Index]) -> int:
    """A loop of constant length counts once for each round, unless it holds a shared loop."""
    size = 0
    for node in body:
        if not (isinstance(node, ir.For) and node.index in shared):
            inner = sum(_owner_size(each, shared) for each in ir.bodies_of(node))
            count = node.count if isinstance(node, ir.For) and not _is_outer(node, shared) else None
            size += 1 + inner * (int(count.value) if isinstance(count, ir.Const) else 1)
    return size


def _is_outer(node: ir.Statement, shared: list[ir.Index]) -> TypeGuard[ir.For]:
    inside = ir.walk(node.body) if isinstance(node, ir.For) else ()
    return any(isinstance(each, ir.For) and each.index in shared for each in inside)


def _in_order(plans: list[LoopPlan]) -> list[LoopPlan]:
    return [plan for plan in plans if plan.folds is None and not plan.loop.index.is_cold]


def _waits_for_chains(plans: list[LoopPlan]) -> bool:
    """Its loops are so light that the number of chains under way decides their speed."""
    weights = [
        size_of(plan.loop.body) * (2 if any(getattr(n, "type", None) is f64 for n in plan.loop.body) else 1)
        for plan in plans
    ]
    return bool(_in_order(plans)) and max(weights) <= _LIGHT_LOOP


def _team_bits(
    builder: Builder, plans: list[LoopPlan], rows: ir.Value, width: ir.Value
) -> ir.Value:
    """A team has 2 to the power of this many threads, from a subgroup to the whole workgroup.

    Large teams fill the device when rows are few. They also keep fewer rows under way at once, so
    that a second pass finds its row in the cache. But they leave fewer chains to run side by side.
    """
    if not _in_order(plans):
        most, rounds = _WORKGROUP_BITS, 16
    elif sum(not plan.loop.index.is_cold for plan in plans) > 1:
        most, rounds = _WORKGROUP_BITS - 1, 32
    else:
        most, rounds = _SUBGROUP_BITS, 32
    if "BITS" in os.environ:
        return builder.op("select", builder.with_number("le", width, 2**20), ir.const(i64, int(os.environ["BITS"])), ir.const(i64, 8))
    bits: ir.Value = ir.const(i64, _SUBGROUP_BITS)
    for more in range(_SUBGROUP_BITS + 1, _WORKGROUP_BITS + 1):
        pays = builder.op("le", ir.const(i64, 8 << more), width)
        pays = builder.op("and", pays, builder.with_number("le", rows, _FILLING >> more))
        if more <= most:
            is_wide = builder.op("le", ir.const(i64, rounds << more), width)
            if _in_order(plans):
                is_wide = builder.op("and", is_wide, builder.with_number("le", width, _MOST_CACHED))
            pays = builder.op("or", pays, is_wide)
        bits = builder.op("select", pays, ir.const(i64, more), bits)
    return bits


class _Host:
    """Guesses a loop's count from a call's scalars. A wrong guess costs only time."""

    def __init__(self, builder: Builder, launch: ir.Launch) -> None:
        self._builder = builder
        self._known: dict[ir.Value, ir.Value | None] = {}
        for node in launch.setup:
            if isinstance(node, ir.Op):
                self._known[node] = node if self._is_plain(node) and self._has_all(node) else None
        # Where the count moves with the row, as in a triangle, that of the middle row stands in.
        for index, count in zip(launch.loop.indices, launch.loop.counts, strict=True):
            self._known[index] = builder.with_number("shr", count, 1)

    def estimate(self, value: ir.Value) -> ir.Value | None:
        if isinstance(value, (ir.Const, ir.Param)):
            return value
        if value not in self._known:
            self._known[value] = self._computed(value) if isinstance(value, ir.Op) else None
        return self._known[value]

    def _computed(self, node: ir.Op) -> ir.Value | None:
        if self._is_plain(node) and self._has_all(node):
            operands = filter(None, map(self.estimate, node.operands))
            return self._builder.op(node.op, *operands, type=node.type)
        # A failed check, or a branch, may have made the count 0.
        is_optional = node.op == "select" and node.operands[2] is ir.const(node.type, 0)
        return self.estimate(node.operands[1]) if is_optional else None

    def _has_all(self, node: ir.Op) -> bool:
        return all(map(self.estimate, node.operands))

    @staticmethod
    def _is_plain(node: ir.Op) -> bool:
        types = [node.type, *(operand.type for operand in node.operands)]
        return node.op in _HOST_OPERATIONS and all(t.is_signed or t is boolean for t in types)
