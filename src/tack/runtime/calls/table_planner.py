"""Making the plan that has a call's short arrays compiled in, from the plan for any arrays."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tack.frontend.lowering import lower_kernel
from tack.frontend.options import Options
from tack.frontend.source.definition import Definition
from tack.ir import nodes as ir
from tack.ir.analysis.claims import Claims
from tack.ir.assumptions import Assumptions
from tack.ir.diagnostics import Diagnostic
from tack.ir.passes import analyze, build_program, decide
from tack.ir.passes.assume import assumptions_for
from tack.ir.passes.tables import specialize, under_guard
from tack.ir.types import ScalarType
from tack.runtime.backend import Backend
from tack.runtime.calls.planner import check_capabilities, steps_of
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.plan import Plan


def make_plan(
    general: Plan,
    kernel: Definition,
    result_type: ScalarType | None,
    options: Options,
    arguments: Arguments,
    backend: Backend,
    contents: Mapping[int, Sequence[int | float]],
    scalars: Mapping[int, int],
) -> Plan:
    """If there is no gain it is a copy of `general`, so that the cache can remember that too."""
    outline, target = general.outline, backend.target
    # The special code would leave some races to the host's search, which it does not get.
    if any(site.kind == "race" for site in outline.sites):
        return replace(general)
    lowered = lower_kernel(kernel, result_type, arguments.signature, arguments.scalars, options)
    if not (special := specialize(lowered.body, contents, scalars)):
        return replace(general)
    claims, slots = analyze(special.body), (len(arguments.buffers), len(arguments.scalars))
    if (unused := _claims_to_forgo(claims, general.program)) is None:
        return replace(general)
    body, fast_math = decide(claims, unused).body, options.fast_math
    fast = build_program(
        outline.name, body, target, fast_math=fast_math, slots=slots, is_separate=True
    )
    program = under_guard(special, fast, general.program, target, slots)
    try:
        check_capabilities(replace(lowered, body=()), program, backend)
    except Diagnostic:  # The guard's verdict may be one argument too many.
        return replace(general)

    steps = steps_of(program)
    scratch = {b: None for step in steps for b in step.buffers if b.space is ir.Space.SCRATCH}
    starts = [0, *itertools.accumulate(-(-buffer.nbytes // 8) * 8 for buffer in scratch)]
    channels = [launch.faults for launch in program.launches if launch.faults]
    names = ", ".join(dict.fromkeys(table.name for table, _ in special.elements))
    note = f"{names}: compiled in, for the calls at which launch 0 finds the same contents"
    outline = replace(
        outline,
        steps=steps,
        offsets=dict(zip(scratch, starts, strict=False)),
        scratch_bytes=starts[-1],
        assumptions=_relied_on(assumptions_for(claims)),
        sites=channels[0].sites if channels else (),
        notes=[*outline.notes, note],
        tables=None,
    )
    return Plan(outline, lambda: program, unoptimized=general.unoptimized)


def _claims_to_forgo(claims: Claims, general: ir.Program) -> set[int] | None:
    """Those that would make a plain store of a float update that is atomic in the general code.

    A store fuses `a[k] += x * y` and an atomic does not, so the bits would depend on the tables'
    history. None if an update would become atomic only in the special code.
    """
    statements = (node for launch in general.launches for node in ir.walk(launch.body))
    atomic = {(node.span, node.buffer.slot) for node in statements if isinstance(node, ir.Atomic)}
    unused = set()
    for number, claim in enumerate(claims.all):
        for node in claim.nodes if claim.kind == "owned" else ():
            if isinstance(node, ir.Update):
                was_atomic = (node.span, node.buffer.slot) in atomic
                if claim.conditions is None and not was_atomic:
                    return None
                if was_atomic and node.buffer.element.is_float:
                    unused.add(number)
    return unused


def _relied_on(assumptions: Assumptions) -> Assumptions:
    """Without those that only tell the host when to look for a race."""
    races = set(assumptions.races)
    items = [item for item in assumptions.items if not races.issuperset(item.claims)]
    return replace(assumptions, items=items, races=[])
