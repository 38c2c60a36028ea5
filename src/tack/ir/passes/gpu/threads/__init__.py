"""The passes from a launch's iterations to the code of one GPU thread, ready to be spelled.

They run when source is wanted, as they depend on the vendor's compiler and on whether a call's
arrays overlap. Each leaves a launch's setup, followed by one parallel loop over its threads.
"""

from functools import partial

from tack.ir import nodes as ir
from tack.ir.passes.gpu.threads.accesses import tune_accesses
from tack.ir.passes.gpu.threads.gates import pass_gate
from tack.ir.passes.gpu.threads.layouts import as_threads
from tack.ir.passes.gpu.threads.reductions import fold_in_workgroups
from tack.ir.passes.gpu.threads.restructuring import Restructurer
from tack.ir.passes.gpu.threads.shortcuts import take_shortcuts
from tack.ir.passes.gpu.threads.toolchain import Toolchain
from tack.ir.passes.gpu.threads.unrolling import unroll_light_loops
from tack.ir.verifier import verify


def lower_to_threads(
    program: ir.Program, toolchain: Toolchain, *, is_disjoint: bool
) -> list[ir.Body]:
    """One body for each launch. `is_disjoint` promises that no arguments overlap."""
    restructurer, bodies = Restructurer(toolchain), []
    for launch in program.launches:
        body = as_threads(launch, toolchain, is_disjoint=is_disjoint)
        verify(body, after="as_threads")
        for step in (
            partial(unroll_light_loops),
            partial(fold_in_workgroups, launch=launch),
            partial(pass_gate, gate=launch.gate),
            partial(take_shortcuts, toolchain=toolchain, fast_math=program.fast_math),
            partial(tune_accesses, toolchain=toolchain, is_disjoint=is_disjoint),
            partial(restructurer.restructure),
        ):
            before, body = body, step(body)
            if body is not before:
                verify(body, after=step.func.__name__)
        bodies.append(body)
    return bodies
