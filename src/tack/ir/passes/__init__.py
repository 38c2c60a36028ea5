"""The pipeline. A pass takes a body and returns a new one with the same meaning."""

from collections.abc import Callable
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import check_barriers
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.narrow import narrow_integers
from tack.ir.passes.simplify import simplify
from tack.ir.passes.split import split_launches
from tack.ir.types import i32
from tack.ir.verifier import verify

PASSES: tuple[Callable[[ir.Body], ir.Body], ...] = (
    simplify,
    remove_dead_code,
    narrow_integers,
    remove_dead_code,
    expand_arithmetic,
    remove_dead_code,
)


def optimize(body: ir.Body) -> ir.Body:
    verify(body, after="the front end")
    for step in PASSES:
        body = step(body)
        verify(body, after=step.__name__)
    return body


def optimize_routine(routine: ir.Routine) -> ir.Routine:
    """A routine's last statement declares its result, which a store keeps alive meanwhile."""
    *body, last = routine.body
    assert isinstance(last, ir.Declare)
    sink = ir.Buffer(last.value.type, "result", ir.Space.SCRATCH, size=1)
    *body, store = optimize((*body, ir.Store(sink, ir.const(i32, 0), last.value, last.span)))
    assert isinstance(store, ir.Store)
    return replace(routine, body=(*body, replace(last, value=store.value)))


def build_program(name: str, body: ir.Body, *, group_size: int, fast_math: bool) -> ir.Program:
    """Optimize a kernel and cut it into launches. See `split_launches` for `group_size`."""
    launches = split_launches(optimize(body), group_size)
    for launch in launches:
        verify(launch.body, after="split_launches")
        check_barriers(launch.loop, launch.setup)
    return ir.Program(name, launches, fast_math)
