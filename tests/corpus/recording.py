"""Recording what the suite lowers."""

import functools
import os

from corpus.entries import write_entry
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.passes import build_program


def recorded(make_plan, folder):
    """`planner.make_plan`, which also writes each program to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    @functools.wraps(make_plan)
    def make_and_record(kernel, result_type, arguments, record, backend, **options):
        plan = make_plan(kernel, result_type, arguments, record, backend, **options)
        if not getattr(backend, "repeats_the_interpreter", False):
            test = os.environ.get("PYTEST_CURRENT_TEST", "a module's import").rsplit(" (", 1)[0]
            write_entry(folder, test, _as_on_a_gpu(plan, backend))
        return plan

    return make_and_record


def _as_on_a_gpu(plan, backend):
    program = plan.program
    if backend.reduction_group_size == WORKGROUP_SIZE:
        return program
    return build_program(
        program.name, plan.unoptimized, group_size=WORKGROUP_SIZE, fast_math=program.fast_math
    )
