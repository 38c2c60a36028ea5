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
from tack.ir.passes.gpu.rows.folds import Contest
from tack.ir.passes.gpu.rows.loops import LEAST_WIDTH, RowLoops, argument_accesses, find_row_loops
from tack.ir.passes.gpu.rows.plans import MOST_TEAMS, LoopPlan, plan_loops
from tack.ir.passes.gpu.rows.straighten import straighten
from tack.ir.passes.gpu.rows.widths import estimate_width
from tack.ir.types import boolean, f64, i64

_LONGEST_ROW = 1_500  # Statements.
_MOST_FOR_THE_OWNER = 400  # Statements that it runs outside the shared loops.

# Only one subgroup in a workgroup runs chains. With longer ones than this, in statements, a thread
# for each row is faster once there are rows enough to fill the device.
_SHORT_CHAIN = 16
_MOST_CHAINED = 2**20  # The rows, times a longer chain's statements.

_LIGHT_LOOP, _HEAVY_LOOP = 48, 160  # Statements in a round.

_FEW_ROWS = 2**13  # With a thread each, they would leave most multiprocessors idle.
_FILLING = 2**17  # The threads that keep a large GPU busy.
_MOST_CACHED = 6_000  # Rounds. Of longer rows, a GPU's cache holds too few to keep it busy.
_MOST_GROUPS = 2**23  # Every device can launch so many.
_MOST_ROWS = _MOST_GROUPS * MOST_TEAMS
_SUBGROUP_BITS = ir.SUBGROUP_SIZE.bit_length() - 1
_WORKGROUP_BITS = ir.WORKGROUP_SIZE.bit_length() - 1


def with_teams(launch: ir.Launch) -> tuple[ir.Launch, ...]:
    """The launch alone, or else its two forms, each with the condition under which it runs."""
    rows = launch.loop
    loops = find_row_loops(rows) if rows.indices and not launch.partials else None
    if not (loops and _can_be_dealt_out(rows.body)):
        return (launch,)
    builder = Builder()
    builder.span = rows.span
    width = estimate_width(builder, launch, loops.shared)
    if width is None or not (prepared := _prepared(rows, loops)):
        return (launch,)
    body, plans = prepared

    count = extremum(builder, "min", builder.product(rows.counts), ir.const(i64, _MOST_ROWS + 1))
    bits = _team_bits(builder, plans, count, width)
    groups = builder.parts(builder.op("shl", count, bits), ir.WORKGROUP_SIZE)
    tests = [
        builder.op("le", _least_width(builder, plans, count), width),
        builder.with_number("le", count, _most_rows(plans)),
        builder.with_number("le", groups, _MOST_GROUPS),
    ]
    is_wanted = functools.reduce(functools.partial(builder.op, "and"), tests)
    is_unwanted = builder.op("not", is_wanted)

    launch = replace(launch, setup=(*launch.setup, *builder.scope.body))
    shared = tuple(plan.loop.index for plan in plans)
    tiling = ir.Teams(body, shared, bits, _groups_at_once(plans))
    forms = (
        replace(launch, condition=is_unwanted),
        replace(launch, condition=is_wanted, tiling=tiling, groups=groups),
    )
    return tuple(form for form in forms if form.condition is not ir.const(boolean, False))


def _prepared(rows: ir.Parallel, loops: RowLoops) -> tuple[ir.Body, list[LoopPlan]] | None:
    """A row's statements as teams run them, if they can."""
    body = carry_elements_in_locals(rows.body, loops.shared)
    if not (new_loops := find_row_loops(replace(rows, body=body))):
        return None
    body, shared = straighten(body, new_loops)
    body = remove_dead_code(body)
    plans = plan_loops(body, shared)
    if not plans or not all(_suits_a_team(plan, body) for plan in plans):
        return None
    changing = changing_values(replace(rows, body=body))
    if any(_is_outer(node, shared) and node.count in changing for node in ir.walk(body)):
        return None  # The threads would not reach the same barriers.
    return (body, plans) if _owner_size(body, shared) <= _MOST_FOR_THE_OWNER else None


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
    """The statements that the owner runs outside the shared loops.

    A loop of constant length counts once for each round, unless it holds a shared loop.
    """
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


def _least_width(builder: Builder, plans: list[LoopPlan], rows: ir.Value) -> ir.Value:
    """The fewest rounds in a row for which teams pay.

    A team takes a while to start and to merge, and some of its threads idle at a row's end.
    A thread for each row is slowest where rows are few, and where it stores along them.
    """
    accesses = argument_accesses(tuple(plan.loop for plan in plans))
    folds = [fold for plan in plans for fold in plan.folds or ()]
    if any(isinstance(node, ir.Store) for node in accesses):
        factor = 1 if all(size_of(plan.loop.body) <= _LIGHT_LOOP for plan in plans) else 2
    else:
        factor = 3 if any(isinstance(fold, Contest) for fold in folds) else 2
    factor *= 4 // min([4, *(node.buffer.element.itemsize for node in accesses)])
    widths = (ir.const(i64, each) for each in (LEAST_WIDTH, LEAST_WIDTH * factor))
    return builder.op("select", builder.with_number("le", rows, _FEW_ROWS), *widths)


def _most_rows(plans: list[LoopPlan]) -> int:
    """With rows enough to fill the device, a thread for each is better at heavy arithmetic."""
    limits = [_MOST_ROWS]
    for plan in plans:
        has_loops = any(isinstance(node, (ir.For, ir.Loop)) for node in ir.walk(plan.loop.body))
        if has_loops or size_of(plan.loop.body) > _HEAVY_LOOP:
            limits.append(_FILLING)
    chains = [size_of(plan.stages.chain) for plan in _in_order(plans)]
    return min(limits + [_MOST_CHAINED // size for size in chains if size > _SHORT_CHAIN])


def _groups_at_once(plans: list[LoopPlan]) -> int:
    """With light loops, the number of chains under way decides the speed, and not the registers."""
    nodes = [node for plan in plans for node in plan.loop.body]
    has_f64 = any(isinstance(node, ir.Computed) and node.type is f64 for node in nodes)
    weight = max(size_of(plan.loop.body) for plan in plans) * (2 if has_f64 else 1)
    if not _in_order(plans) or weight > _LIGHT_LOOP:
        return 0
    return 6 if any(isinstance(node, ir.Call) for node in nodes) else 8


def _team_bits(
    builder: Builder, plans: list[LoopPlan], rows: ir.Value, width: ir.Value
) -> ir.Value:
    """A team has 2 to the power of this many threads, from a subgroup to the whole workgroup.

    Large teams fill the device when rows are few. They also keep fewer rows under way at once, so
    that a second pass finds its row in the cache. But they leave fewer chains to run side by side.
    """
    has_chains = bool(_in_order(plans))
    passes = sum(not plan.loop.index.is_cold for plan in plans)
    bits: ir.Value = ir.const(i64, _SUBGROUP_BITS)

    def has_rounds_for(threads: int, each: int) -> ir.Value:
        return builder.op("le", ir.const(i64, threads * each), width)

    for more in range(_SUBGROUP_BITS + 1, _WORKGROUP_BITS + 1):
        are_few = builder.with_number("le", rows, _FILLING >> more)
        pays = builder.op("and", are_few, has_rounds_for(1 << more, 8))
        if not has_chains:
            pays = builder.op("or", pays, has_rounds_for(1 << more, 32))
        elif passes > 1 and more < _WORKGROUP_BITS:
            fits = builder.with_number("le", width, _MOST_CACHED)
            pays = builder.op("or", pays, builder.op("and", fits, has_rounds_for(1 << more, 32)))
        bits = builder.op("select", pays, ir.const(i64, more), bits)
    return bits
