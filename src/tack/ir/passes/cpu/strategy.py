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
from tack.ir.analysis.simd.forms import Form, form_of
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.workgroups import uses_workgroup
from tack.ir.machine import MOST_COPIES, Choice, Machine
from tack.ir.passes.blocking.panels import lanes_for_panels
from tack.ir.passes.cpu.choice import InnerLoops, choose, choose_inner_loops
from tack.ir.passes.cpu.group_lanes import Groups, groups_for
from tack.ir.passes.cpu.head_starts import with_head_starts
from tack.ir.passes.cpu.loop_forms import LoopForms, Vectors, with_sums_spelled
from tack.ir.passes.cpu.registers import with_elements_in_locals
from tack.ir.passes.rewriter import edited
from tack.ir.types import i32, i64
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
    inner_loops: InnerLoops  # These then have lanes instead.
    copies: Mapping[ir.Buffer, Copy]
    on_heap: list[ir.Buffer]  # The local arrays that the stack has no room for.
    groups: Groups | None = None  # If the loop has workgroups. Its lanes are then in there.

    @property
    def loop(self) -> ir.Parallel:
        """The launch's loop, as it is emitted."""
        if self.groups is not None:
            return self.groups.loop
        return replace(self.launch.loop, body=self.vectors.general.body)

    def __post_init__(self) -> None:
        """The launch itself is verified already. This covers the IR that was derived from it."""
        launch, loop, whole = self.launch, self.loop, self.vectors.whole
        if self.groups is not None:
            spread = edited((*launch.setup, loop), lambda _: True, self._in_whole_vectors)
            verify((*launch.setup, loop), after="split_at_barriers")
            verify(spread, after="speculate")
        elif loop.body is not launch.loop.body:
            verify((*launch.setup, loop), after="preparing the inner loops")
        if whole is not None and whole.retry is not None:
            verify((*launch.setup, replace(loop, body=_retried(whole, loop))), after="speculate")
        if self.inner_loops:
            spread = edited((*launch.setup, loop), lambda _: True, self._spread)
            verify(spread, after="choose_inner_loops")
        for copy in self.copies.values():
            verify((*launch.setup, *copy.counting), after="find_accumulators")
        combiners = [each.combine for each in launch.partials.values()]
        combiners += [fold.join for inner in self.inner_loops.values() for fold in inner.folds]
        for routine in (*ir.routines_of(launch.body), *combiners):
            verify(routine.body, after=f"making the routine {routine.name}")

    def _in_whole_vectors(self, node: ir.Statement) -> ir.Statement:
        if not (self.groups and isinstance(node, ir.For) and node.index in self.groups.sweeps):
            return node
        vectors = self.groups.sweeps[node.index]
        return replace(node, body=_retried(vectors.whole or vectors.general, node))

    def _spread(self, node: ir.Statement) -> ir.Statement:
        """In place of an inner loop with lanes, the IR that is emitted for its vectors."""
        if not isinstance(node, ir.For) or node.index not in self.inner_loops:
            return node
        rounds, vectors, guard, _, _, chain, _ = self.inner_loops[node.index]
        body, once = _retried(vectors.whole or vectors.general, node), ir.const(i64, 1)
        if chain is not None:
            terms = ir.Block(ir.Label("terms"), body, node.span)
            body = (ir.For(chain.first, once, (terms, *chain.body), node.span),)
        loop = ir.For(rounds.indices[0], once, body, node.span)
        guarded = ir.If(guard.holds, (loop,), (), node.span)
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
    setup = Ranges(launch.setup)
    if machine.policy in ("auto", "simd") and (lanes := lanes_for_panels(launch.loop, machine)):
        loop = replace(launch.loop, body=with_sums_spelled(launch.loop.body))
        vectors = Vectors(lanes, LoopForms(loop, setup, is_disjoint).general)
        choice = Choice(lanes, "blocked, so that rows and columns share their operands")
        yield Strategy(launch, is_disjoint, choice, vectors, {}, {}, [*_beyond_the_stack(vectors)])
        return
    accumulators = dict(islice(find_accumulators(launch.loop).items(), MOST_COPIES))
    copies = {b: _copy(each, launch.loop) for b, each in accumulators.items() if is_disjoint}
    if uses_workgroup(launch.loop.body):
        groups = groups_for(launch, machine, accumulators, is_disjoint=is_disjoint)
        vectors = Vectors(1, LoopForms(groups.loop, setup, is_disjoint).general)
        # On the stack, LLVM would take an unwritten element for undefined, and drop checks of it.
        shared = [b for b in ir.buffers_of(groups.loop.body) if b.space is ir.Space.SHARED]
        yield Strategy(launch, is_disjoint, groups.choice, vectors, {}, copies, shared, groups)
        return

    def analyzed(is_disjoint: bool) -> tuple[LoopForms, InnerLoops]:
        loop = with_elements_in_locals(launch.loop) if is_disjoint else launch.loop
        forms = LoopForms(loop, setup, is_disjoint, accumulators if is_disjoint else ())
        ranges = forms.general.ranges
        return forms, choose_inner_loops(loop.body, ranges, machine, is_disjoint=is_disjoint)

    forms, inner_loops = analyzed(is_disjoint)
    # The lanes decide the order of a float reduction, so they are chosen as if nothing overlapped.
    deciding = analyzed(True) if launch.partials and not is_disjoint else (forms, inner_loops)
    for choice in choose(deciding[0], machine, deciding[1]):
        spread: InnerLoops = {}
        if choice.lanes > 1:
            vectors = forms.vectors(choice.lanes)
        else:
            body = forms.loop.body
            if is_disjoint:
                body = with_head_starts(body, forms.general.ranges, spared=inner_loops)
            body = with_sums_spelled(body, spared=inner_loops)
            vectors = Vectors(1, forms.with_body(body).general)
            loops = [n for n in ir.walk(body) if isinstance(n, ir.For) and n.index in inner_loops]
            spread = {loop.index: inner_loops[loop.index] for loop in loops}
            choice = choice._replace(inner_lines=sorted({loop.span.line for loop in loops}))
        on_heap = list(_beyond_the_stack(vectors))
        yield Strategy(launch, is_disjoint, choice, vectors, spread, copies, on_heap)


def plain_strategy(launch: ir.Launch) -> Strategy:
    """For a draft. It takes no analysis: one iteration at a time, just as the launch has it."""
    nothing = ir.Routine("nothing", (), (), ir.Local(i32, "result"), is_cold=False)
    no_findings = routine_vectors(nothing, 1).general
    vectors = Vectors(1, no_findings._replace(body=with_sums_spelled(launch.loop.body)))
    return Strategy(
        launch, False, Choice(1, "a draft"), vectors, {}, {}, [*_beyond_the_stack(vectors)]
    )


def _copy(accumulator: Accumulator, loop: ir.Parallel) -> Copy:
    updates: dict[tuple[ir.Value, ...], float] = {}
    for factor, counts in accumulator.updates:
        updates[counts] = updates.get(counts, 0) + factor
    return Copy(accumulator.op, updates, arithmetic_behind(chain(*updates), loop.body))


def _beyond_the_stack(vectors: Vectors) -> Iterator[ir.Buffer]:
    buffers = ir.buffers_of(vectors.general.body)
    private, nbytes = [buffer for buffer in buffers if buffer.space is ir.Space.PRIVATE], 0
    for buffer in sorted(private, key=lambda buffer: buffer.nbytes):
        nbytes += buffer.nbytes * vectors.lanes
        if nbytes > _STACK_BYTES:
            yield buffer


def routine_vectors(routine: ir.Routine, lanes: int) -> Vectors:
    """A routine has the lanes of its caller, and all its parameters vary."""
    shape = Lanes(routine.body, routine.params, None)
    return Vectors(lanes, form_of(routine.body, shape, Ranges(()), (), is_disjoint=True))
