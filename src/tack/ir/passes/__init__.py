"""The pipeline. A pass takes a body and returns a new one with the same meaning."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.claims import Claims
from tack.ir.analysis.workgroups import check_barriers
from tack.ir.passes.blocking import block_nests
from tack.ir.passes.checks import hoist_checks, with_fault_channel, without_checks
from tack.ir.passes.cpu.registers import reuse_tested_loads
from tack.ir.passes.cpu.short_axes import absorb_short_axes
from tack.ir.passes.cpu.wraparound import shortcut_wraparound
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.flatten import flatten
from tack.ir.passes.gpu.divisions import multiply_for_divisions
from tack.ir.passes.gpu.grids import recover_grids
from tack.ir.passes.gpu.guarded_accesses import guard_accesses
from tack.ir.passes.gpu.guards import guard_slow_arms
from tack.ir.passes.gpu.rows.choice import with_teams
from tack.ir.passes.gpu.stencils import mark_stencils
from tack.ir.passes.gpu.tiling import tile
from tack.ir.passes.gpu.transcripts import transcribe
from tack.ir.passes.narrow import assume_narrow, narrow_integers
from tack.ir.passes.simplify import simplify
from tack.ir.passes.split import split_launches
from tack.ir.passes.sums import free_sums, spell_out_sums
from tack.ir.passes.turnstiles import add_turnstiles
from tack.ir.passes.updates import Contended, resolve_updates
from tack.ir.target import CPU, Target
from tack.ir.types import i32
from tack.ir.verifier import verify

Pass = Callable[[ir.Body], ir.Body]

# The verifier always sees the front end's output and the launches. Looking at what lies between
# takes a tenth of the compiler's time, and serves to name the culprit. The tests ask for it.
verifies_each_pass = False

# Claims are made about what these leave, so they are the same for every target.
BEFORE_CLAIMS: Sequence[Pass] = (simplify, remove_dead_code)


def passes_for(target: Target) -> Sequence[Pass]:
    if target.is_gpu:
        return (
            partial(hoist_checks, target=target),
            recover_grids,
            mark_stencils,
            guard_accesses,
            flatten,
            narrow_integers,
            remove_dead_code,
            multiply_for_divisions,
            guard_slow_arms,
            expand_arithmetic,
            remove_dead_code,
        )
    return (
        partial(hoist_checks, target=target),
        absorb_short_axes,
        reuse_tested_loads,
        flatten,
        shortcut_wraparound,
        narrow_integers,
        remove_dead_code,
        expand_arithmetic,
        remove_dead_code,
    )


class Decided(NamedTuple):
    """A body with only the checks that have to run, and no `Update`."""

    body: ir.Body
    contended: set[Contended]
    is_separate: bool  # It may rely on that claim.


def analyze(body: ir.Body) -> Claims:
    """For the front end's output."""
    verify(body, after="the front end")
    return Claims(_run(BEFORE_CLAIMS, body))


def decide(claims: Claims, false_claims: Container[int] = ()) -> Decided:
    """Rely on each claim that has conditions, other than those that are known to be false."""
    proved: set[ir.Statement] = set()
    contended: set[Contended] = set()
    for number, claim in enumerate(claims.all):
        first = claim.nodes[0]
        if claim.conditions is not None and number not in false_claims:
            proved.update(claim.nodes if claim.kind in ("inside", "narrow") else ())
        elif claim.kind == "owned" and isinstance(first, ir.Access):
            loop = claims.routes.to[first].loop
            assert loop is not None
            contended.add((loop.indices[0], first.buffer))
    fitting = {node for node in proved if isinstance(node, ir.Op)}
    steps = (
        partial(add_turnstiles, routes=claims.routes),
        partial(without_checks, proved=proved - fitting),
        partial(assume_narrow, fitting=fitting),
        partial(resolve_updates, contended=contended),
    )
    kept = [claim.kind for number, claim in enumerate(claims.all) if number not in false_claims]
    return Decided(_run(steps, claims.body), contended, "separate" in kept)


def optimize(body: ir.Body, target: Target) -> ir.Body:
    """For a body that has been through `analyze` and `decide`."""
    return _run(passes_for(target), body)


def _run(steps: Sequence[Pass], body: ir.Body) -> ir.Body:
    for step in steps:
        before, body = body, step(body)
        if verifies_each_pass and body is not before:
            verify(body, after=getattr(step, "func", step).__name__)
    return body


def optimize_routine(routine: ir.Routine) -> ir.Routine:
    """A routine's last statement declares its result, which a store keeps alive meanwhile."""
    *body, last = routine.body
    assert isinstance(last, ir.Declare)
    sink = ir.Buffer(last.value.type, "result", ir.Space.SCRATCH, size=1)
    whole = (*body, ir.Store(sink, ir.const(i32, 0), last.value, last.span))
    *body, store = optimize(_run(BEFORE_CLAIMS, whole), CPU)
    assert isinstance(store, ir.Store)
    return replace(routine, body=(*body, replace(last, value=store.value)))


def build_program(
    name: str,
    body: ir.Body,
    target: Target,
    *,
    fast_math: bool,
    slots: tuple[int, int],
    is_separate: bool = False,
) -> ir.Program:
    """Optimize a decided body and cut it into launches.

    `slots` are the first buffer slot and scalar slot that the call's arguments leave free.
    """
    body = _run([free_sums] * fast_math, body)
    body = _run([partial(block_nests, target=target, is_separate=is_separate)], body)
    body, transcript = optimize(body, target), None
    if target.is_gpu:
        body, transcript = transcribe(body)
    launches = split_launches(body, target)
    for launch in launches:
        verify(launch.body, after="split_launches" if verifies_each_pass else "the passes")
        check_barriers(launch.loop, launch.setup)
    if target.is_gpu:
        launches = tuple(each for launch in launches for each in _tiled(launch))
    return ir.Program(name, with_fault_channel(launches, target, *slots), fast_math, transcript)


def _tiled(launch: ir.Launch) -> Iterator[ir.Launch]:
    """A team has its own way of grouping a sum's terms, so only now are sums spelled out."""
    for form in with_teams(launch):
        if (body := spell_out_sums(form.loop.body)) is not form.loop.body:
            form = replace(form, loop=replace(form.loop, body=expand_arithmetic(body)))
        if isinstance(form.tiling, ir.Teams):
            verify((*form.setup, replace(form.loop, body=form.tiling.body)), after="with_teams")
        else:
            form = tile(form)
        if form is not launch:
            verify(form.body, after="tile")
        yield form
