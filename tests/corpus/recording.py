"""Recording what the suite lowers."""

import functools
import os

from corpus.entries import write_entry
from tack.ir.passes import build_program, decide
from tack.ir.target import GPU


def recorded(make_plan, folder):
    """`planner.make_plan`, which also writes each program to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    @functools.wraps(make_plan)
    def make_and_record(kernel, result_type, arguments, backend, **options):
        plan = make_plan(kernel, result_type, arguments, backend, **options)
        if not getattr(backend, "repeats_the_interpreter", False):
            test = os.environ.get("PYTEST_CURRENT_TEST", "a module's import").rsplit(" (", 1)[0]
            write_entry(folder, test, _as_on_a_gpu(plan, backend, arguments, options))
        return plan

    return make_and_record


def _as_on_a_gpu(plan, backend, arguments, options):
    program = plan.program
    if backend.target.is_gpu:
        return program
    body = decide(plan.claims, options["false_claims"]).body
    slots = len(arguments.buffers), len(arguments.scalars)
    return build_program(program.name, body, GPU, fast_math=program.fast_math, slots=slots)
