"""Which loop gets the SIMD lanes, if any does, and how many."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import polls
from tack.ir.analysis.loops import carried_locals, exits_from, has_looked_up_count
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.cost import Estimate
from tack.ir.analysis.size import size_of
from tack.ir.machine import MOST_INNER_LANES, Choice, Machine
from tack.ir.operations import OPERATIONS
from tack.ir.passes.cpu.chains import Chain, split_chain
from tack.ir.passes.cpu.folds import Fold, as_folds
from tack.ir.passes.cpu.independence import Guard, as_parallel, guard_for, has_plain_effects
from tack.ir.passes.cpu.loop_forms import LoopForms, Vectors, can_duplicate
from tack.ir.passes.cpu.searches import as_search
from tack.ir.passes.cpu.width import vectors_for
from tack.ir.types import i32, i64

_EDGE_SHARE = 0.125  # The share of vectors that are taken to cross an edge.
_REQUIRED_GAIN = 1.15
_ROWS_DOUBT, _GATHER_DOUBT = 4, 1.3  # The factors by which an estimate may well be out.
_SURE_GAIN = 2
_FEWEST_CARRIED = 12  # Scalar code is through fewer rounds before the lanes could be joined.
_COSTLY_TERMS = 8  # Instructions.
_MOST_NESTED_SUMS = 1  # In an inner loop with lanes, their partial sums have to fit the stack.
_INNER_YIELD = 0.75  # An inner loop keeps this much of its gain, as its last rounds are scalar.
_LOCAL_BYTES = 512 * 1024  # For the local arrays of all lanes.


class InnerLoop(NamedTuple):
    """A sequential loop whose rounds are to run in lanes."""

    rounds: ir.Parallel  # What the lanes do of it. Its index counts the rounds in `vectors`.
    vectors: Vectors
    guard: Guard
    gain: float
    folds: Sequence[Fold] = ()  # The locals that it carries are either joined afterwards,
    chain: Chain | None = None  # or left to this.
    fewest_rounds: int = 0  # With either, a shorter loop runs as plain scalar code.


# By the loop's index, which stays the same when its body is edited.
InnerLoops: TypeAlias = Mapping[ir.Index, InnerLoop]


class _Outlook(NamedTuple):
    gain: float  # The speed of SIMD code over that of scalar code.
    reason: str
    estimate: Estimate


def choose(forms: LoopForms, machine: Machine, inner_loops: InnerLoops) -> list[Choice]:
    """The likeliest choice, and then the other one if the estimate is in doubt.

    The alternative to lanes along the parallel loop is scalar code with `inner_loops`.
    """
    loop, lanes = forms.loop, machine.register_bits // 32
    if (obstacle := _obstacle(loop, lanes)) is not None:
        return [Choice(1, obstacle)]
    if machine.policy != "auto":
        return [Choice(lanes if machine.policy == "simd" else 1, "as requested")]
    row = loop.counts[-1]
    if isinstance(row, ir.Const) and row.value < lanes / 2:
        return [Choice(1, f"the last axis has {row.value} iterations, too few for {lanes} lanes")]
    outlook = _outlook(forms, machine, inner_loops)
    wider = _widened(loop, outlook.estimate)
    while wider > lanes and isinstance(row, ir.Const) and row.value <= wider // 2:
        wider //= 2
    choices, estimate = [Choice(wider, outlook.reason), Choice(1, outlook.reason)], outlook.estimate
    has_rows = estimate.has_tiles and not estimate.gathers_in_loops
    if outlook.gain < _REQUIRED_GAIN:
        choices.reverse()
    elif has_rows and inner_loops and outlook.gain < _ROWS_DOUBT:
        # Lanes across rows need many rows. Lanes along them are never far behind, if they do well.
        if _outlook(forms, machine, {}).gain > _SURE_GAIN * outlook.gain:
            choices = [Choice(1, f"{outlook.reason}, but needs many rows"), choices[0]]
    # How rows fare depends on their number and length, and gathers on where their elements lie.
    is_open = has_rows and outlook.gain > 1 / _ROWS_DOUBT
    if estimate.gathers_in_loops:
        is_open = 1 / _GATHER_DOUBT < outlook.gain / _REQUIRED_GAIN < _GATHER_DOUBT
    return choices if is_open else choices[:1]


def choose_inner_loops(
    body: ir.Body, ranges: Ranges, machine: Machine, *, is_disjoint: bool
) -> InnerLoops:
    """The loops that gain from lanes when `body` is scalar code."""
    chosen: dict[ir.Index, InnerLoop] = {}
    for node in body:
        within: dict[ir.Index, InnerLoop] = {}
        for nested in ir.bodies_of(node):
            within |= choose_inner_loops(nested, ranges, machine, is_disjoint=is_disjoint)
        if isinstance(node, ir.For) and _may_have_lanes(node, ranges, machine, is_disjoint):
            if (inner := _inner_loop(node, ranges, machine, within)) is not None:
                # Many rounds of a grouped sum stay scalar, so the loops in them keep their lanes.
                within = {**(within if node.is_grouped else {}), node.index: inner}
        chosen |= within
    return chosen


def _may_have_lanes(loop: ir.For, ranges: Ranges, machine: Machine, is_disjoint: bool) -> bool:
    if machine.policy not in ("auto", "inner") or not can_duplicate(loop.body):
        return False
    nodes = list(ir.walk(loop.body))
    if not is_disjoint and any(isinstance(node, ir.Store) for node in nodes):
        return False
    # The parts of a reduction are too few to repay the time that vectors take to compile.
    if not loop.is_grouped and any(b.space is ir.Space.SCRATCH for b in ir.buffers_of(loop.body)):
        return False
    sums = [local for n in nodes if isinstance(n, ir.For) and n.is_grouped for local in n.sums]
    fewest = ir.SUM_RUN if loop.is_grouped else machine.register_bits // 32
    is_long = ranges.of(loop.count)[1] >= fewest
    return is_long and len(sums) <= _MOST_NESTED_SUMS and has_plain_effects(loop)


def _inner_loop(
    loop: ir.For, ranges: Ranges, machine: Machine, within: InnerLoops
) -> InnerLoop | None:
    lanes, longest = machine.register_bits // 32, ranges.of(loop.count)[1]
    if (shared := _shared_out(loop, ranges, machine)) is None:
        return None
    forms, declarations, folds, chain = shared
    if (guard := guard_for(forms.loop, forms.general.shape)) is None:
        return None
    if loop.is_grouped and guard.body:  # Plain scalar rounds could not stand in for its lanes.
        return None
    guard = guard._replace(body=(*declarations, *guard.body))
    outlook = _outlook(forms, machine, {})
    gain = _outlook(forms, machine, within).gain if within else outlook.gain
    if chain is not None:
        gain = _gain_with_chain(forms, chain, machine, gain)
    if loop.is_grouped:
        lanes = ir.SUM_RUN
    elif machine.policy == "auto":
        if gain * _INNER_YIELD < _REQUIRED_GAIN or ((folds or chain) and longest < 2 * lanes):
            return None
        wider = min(_widened(forms.loop, outlook.estimate), MOST_INNER_LANES)
        if outlook.estimate.innermost:  # Rounds that fill no vector are scalar code, and costly.
            wider = min(wider, 2 * lanes)
        if folds:  # Two registers fill each other's waits. More would take longer to join.
            bits = max(32, *(fold.local.type.bits for fold in folds))
            wider = max(min(2 * machine.register_bits // bits, MOST_INNER_LANES), lanes)
        lanes = min(wider, 1 << longest.bit_length() - 1)
    gain = gain if chain else outlook.gain
    if (folds or chain or forms.retry) and has_looked_up_count(loop):
        gain = min(gain, 1 / _INNER_YIELD)
    # A grouped sum has scalar rounds anyway. Only short rows notice the way that leads to them.
    fewest = ir.SUM_RUN * has_looked_up_count(loop) if loop.is_grouped else _FEWEST_CARRIED
    return InnerLoop(forms.loop, forms.vectors(lanes), guard, gain, folds, chain, fewest)


class _Shared(NamedTuple):
    forms: LoopForms
    declarations: ir.Body = ()
    folds: Sequence[Fold] = ()
    chain: Chain | None = None


def _shared_out(loop: ir.For, ranges: Ranges, machine: Machine) -> _Shared | None:
    """What the lanes do of a loop, and what becomes of the locals that it carries."""
    forms = partial(LoopForms, around=ranges, is_disjoint=True)
    if exits_from(loop):
        search = as_search(loop, retry := ir.Label("retry"))
        return None if search is None else _Shared(forms(as_parallel(search), retry=retry))
    rounds, carried = as_parallel(loop), carried_locals(loop)
    if not carried:
        return _Shared(forms(rounds))
    # Vectors with elements of one width can share their masks.
    is_narrow = all(local.type.bits <= 32 for local in carried) and ranges.fits(loop.count, i32)
    clock = i32 if is_narrow and ranges.of(loop.count)[0] >= 0 else i64
    if (folded := as_folds(rounds, carried, loop.sums, clock)) is not None:
        own = [fold.local for fold in folded.folds]
        return _Shared(forms(folded.rounds, carried=own), folded.declarations, folded.folds)
    if loop.is_grouped or size_of(loop.body) < _COSTLY_TERMS:
        return None
    terms, chain = split_chain(rounds, carried)
    is_simple = not any(isinstance(node, (ir.For, ir.Loop)) for node in ir.walk(chain.body))
    if not is_simple or _work(terms.body) < _COSTLY_TERMS:
        return None
    return _Shared(forms(terms), chain=chain)


def _work(body: ir.Body) -> int:
    """The float operations. A few of them hide in the time that a chain waits for itself."""
    nodes = [node for node in ir.walk(body) if isinstance(node, (ir.Op, ir.Call))]
    costs = (OPERATIONS[n.op].cost if isinstance(n, ir.Op) else size_of((n,)) for n in nodes)
    return sum(cost for node, cost in zip(nodes, costs, strict=True) if node.type.is_float)


def _gain_with_chain(forms: LoopForms, chain: Chain, machine: Machine, gain: float) -> float:
    """`gain` is that of the terms alone."""
    terms = Estimate(forms.general, (), machine, {}).body(forms.loop.body).scalar
    links = size_of(chain.body) - len(chain.terms)
    return (terms + links) / (terms / gain + links)


def _outlook(forms: LoopForms, machine: Machine, inner_loops: InnerLoops) -> _Outlook:
    loop, lanes = forms.loop, machine.register_bits // 32
    speedups = {index: max(inner.gain * _INNER_YIELD, 1) for index, inner in inner_loops.items()}
    estimate = Estimate(forms.general, forms.copied, machine, speedups)
    cost = estimate.body(loop.body)
    if (interior := forms.interior(lanes)) is not None:
        estimate = Estimate(interior, forms.copied, machine, {})
        cost = cost.scaled(1, _EDGE_SHARE) + estimate.body(interior.body).scaled(0, 1 - _EDGE_SHARE)
    gain = (cost.scalar + 2) * lanes / (cost.vector + 2)
    reason = f"SIMD is estimated at {gain:.1f} times the speed of "
    reason += "SIMD in its inner loops" if inner_loops else "scalar code"
    if estimate.remark is not None:
        what, span = estimate.remark
        reason += f"; line {span.line} has {what}"
    return _Outlook(gain, reason, estimate)


def _widened(loop: ir.Parallel, estimate: Estimate) -> int:
    wider = estimate.lanes * vectors_for(loop.body, estimate)
    while wider > estimate.lanes and _obstacle(loop, wider):
        wider //= 2
    return wider


def _obstacle(loop: ir.Parallel, lanes: int) -> str | None:
    if not loop.indices:
        return "it runs once, between parallel loops"
    for node in ir.walk(loop.body):
        if isinstance(node, ir.Print):
            return f"line {node.span.line} prints"
        if polls(node):  # Lanes in step could wait forever.
            return f"the loop on line {node.span.line} may wait for another iteration's atomic"
    private = [buffer for buffer in ir.buffers_of(loop.body) if buffer.space is ir.Space.PRIVATE]
    if sum(buffer.nbytes for buffer in private) * lanes > _LOCAL_BYTES:
        return "the local arrays are too large to hold one set per lane"
    return None
