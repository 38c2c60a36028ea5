"""Everything that is decided about a launch on the CPU, as one value that the emitters obey.

All strategies for a launch store the same results, apart from the order of a float reduction. So a
caller may make several, as each `Machine.policy` does, and emit whichever it prefers.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import Accumulator, find_accumulators
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.forms import Form
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.simd.records import Records
from tack.ir.machine import MOST_COPIES, Choice, Machine
from tack.ir.passes.blocking.panels import lanes_for_panels
from tack.ir.passes.cpu.choice import InnerLoop, choose, choose_inner_loops
from tack.ir.passes.cpu.loop_forms import LoopForms, Vectors
from tack.ir.passes.rewriter import edited
from tack.ir.types import i32
from tack.ir.verifier import verify

# Local arrays beyond this go on the heap, as Python allows threads with stacks of 32 KiB.
_STACK_BYTES = 8 * 1024
_MOST_CANDIDATES = 3


class Copy(NamedTuple):
    """A thread's own copy of an array that the loop only accumulates into."""

    op: str
    # An iteration makes about `factor * prod(counts)` updates for each `counts: factor` here.
    updates: Mapping[tuple[ir.Value, ...], float]
    counting: ir.Body  # Computes those counts ahead of the loop. Arithmetic cannot trap.


@dataclass(frozen=True, slots=True, eq=False)
class Strategy:
    launch: ir.Launch
    is_disjoint: bool  # No written array overlaps another.
    choice: Choice
    vectors: Vectors  # With one lane, the parallel loop is scalar code.
    inner_loops: Mapping[ir.For, InnerLoop]  # These then have lanes instead.
    copies: Mapping[ir.Buffer, Copy]
    on_heap: list[ir.Buffer]  # The local arrays that the stack has no room for.

    def __post_init__(self) -> None:
        """The launch itself is verified already. This covers the IR that was derived from it."""
        launch, loop, whole = self.launch, self.launch.loop, self.vectors.whole
        if whole is not None and whole.retry is not None:
            verify((*launch.setup, replace(loop, body=_retried(whole, loop))), after="speculate")
        if self.inner_loops:
            verify(edited(launch.body, lambda _: True, self._spread), after="choose_inner_loops")
        for copy in self.copies.values():
            verify((*launch.setup, *copy.counting), after="find_accumulators")
        combiners = [each.combine for each in launch.partials.values()]
        for routine in (*ir.routines_of(launch.body), *combiners):
            verify(routine.body, after=f"making the routine {routine.name}")

    def _spread(self, node: ir.Statement) -> ir.Statement:
        """In place of an inner loop with lanes, the IR that is emitted for its vectors."""
        if not isinstance(node, ir.For) or node not in self.inner_loops:
            return node
        index, vectors, guard, _ = self.inner_loops[node]
        body = _retried(vectors.whole or vectors.general, node)
        rounds = ir.For(index, ir.const(index.type, vectors.lanes), body, node.span)
        guarded = ir.If(guard.holds, (rounds,), (), node.span)
        return ir.Block(ir.Label("guarded"), (*guard.body, guarded), node.span)


def _retried(form: Form, loop: ir.For | ir.Parallel) -> ir.Body:
    return (ir.Block(form.retry, form.body, loop.span),) if form.retry else form.body


def strategy_for(launch: ir.Launch, machine: Machine, *, is_disjoint: bool) -> Strategy:
    """The likeliest to be fastest."""
    return next(_strategies(launch, machine, is_disjoint))


def candidates_for(launch: ir.Launch, machine: Machine, *, is_disjoint: bool) -> list[Strategy]:
    """That of `strategy_for`, and up to two more that only a measurement can rank against it.

    All store the same bits, unless `fast_math` lets LLVM reorder each one's arithmetic.
    """
    most = 1 if _shows_its_order(launch) else _MOST_CANDIDATES
    return list(islice(_strategies(launch, machine, is_disjoint), most))


def _shows_its_order(launch: ir.Launch) -> bool:
    """Whether the results can depend on which iterations share a vector."""
    has_atomics = any(isinstance(node, ir.Atomic) for node in ir.walk(launch.loop.body))
    return has_atomics or any(reduction.type.is_float for reduction in launch.partials)


def _strategies(launch: ir.Launch, machine: Machine, is_disjoint: bool) -> Iterator[Strategy]:
    loop, setup = launch.loop, Ranges(launch.setup)
    if machine.policy in ("auto", "simd") and (lanes := lanes_for_panels(loop, machine)):
        vectors = Vectors(lanes, LoopForms(loop, setup, (), is_disjoint=is_disjoint).general)
        choice = Choice(lanes, "blocked, so that rows and columns share their operands")
        on_heap = list(_beyond_the_stack(launch, lanes))
        yield Strategy(launch, is_disjoint, choice, vectors, {}, {}, on_heap)
        return
    accumulators = dict(islice(find_accumulators(loop).items(), MOST_COPIES))
    # The lanes decide the order of a float reduction, so they are chosen as if nothing overlapped.
    forms, inner_loops = LoopForms(loop, setup, accumulators, is_disjoint=True), {}
    if is_disjoint or launch.partials:
        inner_loops = choose_inner_loops(loop.body, forms.general.ranges, machine)
    choices = choose(forms, machine, inner_loops)
    if not is_disjoint:
        forms, inner_loops, accumulators = LoopForms(loop, setup, (), is_disjoint=False), {}, {}
    copies = {buffer: _copy(each, loop) for buffer, each in accumulators.items()}
    for choice in choices:
        if choice.lanes > 1:
            vectors, spread = forms.vectors(choice.lanes), {}
        else:
            vectors, spread = Vectors(1, forms.general), inner_loops
            choice = choice._replace(inner_lines=sorted({each.span.line for each in spread}))
        on_heap = list(_beyond_the_stack(launch, choice.lanes))
        yield Strategy(launch, is_disjoint, choice, vectors, spread, copies, on_heap)


def plain_strategy(launch: ir.Launch) -> Strategy:
    """For a draft. It takes no analysis: one iteration at a time, just as the launch has it."""
    nothing = ir.Routine("nothing", (), (), ir.Local(i32, "result"), is_cold=False)
    choice, no_findings = Choice(1, "a draft"), routine_vectors(nothing, 1)
    return Strategy(launch, False, choice, no_findings, {}, {}, list(_beyond_the_stack(launch, 1)))


def _copy(accumulator: Accumulator, loop: ir.Parallel) -> Copy:
    updates: dict[tuple[ir.Value, ...], float] = {}
    for factor, counts in accumulator.updates:
        updates[counts] = updates.get(counts, 0) + factor
    return Copy(accumulator.op, updates, arithmetic_behind(chain(*updates), loop.body))


def _beyond_the_stack(launch: ir.Launch, lanes: int) -> Iterator[ir.Buffer]:
    private, nbytes = [b for b in ir.buffers_of(launch.body) if b.space is ir.Space.PRIVATE], 0
    for buffer in sorted(private, key=lambda buffer: buffer.nbytes):
        nbytes += buffer.nbytes * lanes
        if nbytes > _STACK_BYTES:
            yield buffer


def routine_vectors(routine: ir.Routine, lanes: int) -> Vectors:
    """A routine has the lanes of its caller, and all its parameters vary."""
    shape = Lanes(routine.body, routine.params, None)
    records = Records(routine.body, shape, (), is_disjoint=True)
    return Vectors(lanes, Form(routine.body, shape, records, Ranges(())))
