"""The pipeline. A pass takes a body and returns a new one with the same meaning."""

from collections.abc import Callable
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import check_barriers
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.gpu.divisions import multiply_for_divisions
from tack.ir.passes.gpu.grids import recover_grids
from tack.ir.passes.gpu.guards import guard_slow_arms
from tack.ir.passes.gpu.tiling import tile
from tack.ir.passes.narrow import narrow_integers
from tack.ir.passes.short_axes import absorb_short_axes
from tack.ir.passes.simplify import simplify
from tack.ir.passes.split import split_launches
from tack.ir.passes.wraparound import shortcut_wraparound
from tack.ir.types import i32
from tack.ir.verifier import verify

PASSES: tuple[Callable[[ir.Body], ir.Body], ...] = (
    simplify,
    absorb_short_axes,
    recover_grids,
    remove_dead_code,
    shortcut_wraparound,
    narrow_integers,
    remove_dead_code,
    multiply_for_divisions,
    guard_slow_arms,
    expand_arithmetic,
    remove_dead_code,
)
_FOR_CPUS = (absorb_short_axes, shortcut_wraparound)
_FOR_GPUS = (recover_grids, multiply_for_divisions, guard_slow_arms)


def optimize(body: ir.Body, *, is_for_gpu: bool = False) -> ir.Body:
    verify(body, after="the front end")
    for step in PASSES:
        if step in (_FOR_CPUS if is_for_gpu else _FOR_GPUS):
            continue
        before, body = body, step(body)
        if body is not before:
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
    is_for_gpu = group_size == ir.WORKGROUP_SIZE
    launches = split_launches(optimize(body, is_for_gpu=is_for_gpu), group_size)
    for launch in launches:
        verify(launch.body, after="split_launches")
        check_barriers(launch.loop, launch.setup)
    return ir.Program(name, tuple(map(tile, launches)) if is_for_gpu else launches, fast_math)
