"""Which loop gets the SIMD lanes, if any does, and how many."""

from collections.abc import Mapping
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import polls
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.cost import Estimate
from tack.ir.machine import MOST_INNER_LANES, Choice, Machine
from tack.ir.passes.cpu.independence import Guard, as_parallel, guard_for, keeps_to_itself
from tack.ir.passes.cpu.loop_forms import LoopForms, Vectors, can_duplicate
from tack.ir.passes.cpu.width import vectors_for

_EDGE_SHARE = 0.125  # The share of vectors that are taken to cross an edge.
_REQUIRED_GAIN = 1.15
_DOUBT = 4  # An estimate that rests on guesses may be out by this factor.
_INNER_YIELD = 0.75  # An inner loop keeps this much of its gain, as its last rounds are scalar.
_LOCAL_BYTES = 512 * 1024  # For the local arrays of all lanes.


class InnerLoop(NamedTuple):
    """A sequential loop whose rounds are to run in lanes."""

    counter: ir.Index  # It counts the rounds in the forms of `vectors`.
    vectors: Vectors
    guard: Guard
    gain: float


class _Outlook(NamedTuple):
    gain: float  # The speed of SIMD code over that of scalar code.
    reason: str
    estimate: Estimate


def choose(
    forms: LoopForms, machine: Machine, inner_loops: Mapping[ir.For, InnerLoop]
) -> list[Choice]:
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
    choices = [Choice(wider, outlook.reason), Choice(1, outlook.reason)]
    if outlook.gain < _REQUIRED_GAIN:
        choices.reverse()
    # What a gather costs in an inner loop depends on the lengths and the places of its rows.
    is_guess = outlook.estimate.remark is not None and outlook.estimate.innermost
    return choices if is_guess and 1 / _DOUBT < outlook.gain < _DOUBT else choices[:1]


def choose_inner_loops(body: ir.Body, ranges: Ranges, machine: Machine) -> dict[ir.For, InnerLoop]:
    """The loops that gain from lanes when `body` is scalar code. None lies within another."""
    chosen: dict[ir.For, InnerLoop] = {}
    for node in body:
        within: dict[ir.For, InnerLoop] = {}
        for nested in ir.bodies_of(node):
            within |= choose_inner_loops(nested, ranges, machine)
        if isinstance(node, ir.For) and (inner := _inner_loop(node, ranges, machine, within)):
            within = {node: inner}
        chosen |= within
    return chosen


def _inner_loop(
    loop: ir.For, ranges: Ranges, machine: Machine, within: Mapping[ir.For, InnerLoop]
) -> InnerLoop | None:
    lanes, longest = machine.register_bits // 32, ranges.of(loop.count)[1]
    if machine.policy not in ("auto", "inner") or longest < lanes or not keeps_to_itself(loop):
        return None
    if not can_duplicate(loop.body):
        return None
    forms = LoopForms(as_parallel(loop), ranges, (), is_disjoint=True)
    if (guard := guard_for(forms.loop, forms.general.shape)) is None:
        return None
    if machine.policy == "inner":
        return InnerLoop(forms.loop.indices[0], forms.vectors(lanes), guard, 1)
    outlook = _outlook(forms, machine, {})
    gain_over_within = _outlook(forms, machine, within).gain if within else outlook.gain
    if gain_over_within * _INNER_YIELD < _REQUIRED_GAIN:
        return None
    wider = min(_widened(forms.loop, outlook.estimate), MOST_INNER_LANES)
    if outlook.estimate.innermost:  # Rounds that fill no vector run as scalar code, and are costly.
        wider = min(wider, 2 * lanes)
    vectors = forms.vectors(min(wider, 1 << longest.bit_length() - 1))
    return InnerLoop(forms.loop.indices[0], vectors, guard, outlook.gain)


def _outlook(
    forms: LoopForms, machine: Machine, inner_loops: Mapping[ir.For, InnerLoop]
) -> _Outlook:
    loop, lanes = forms.loop, machine.register_bits // 32
    speedups = {each.index: inner.gain * _INNER_YIELD for each, inner in inner_loops.items()}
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
