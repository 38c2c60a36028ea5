"""One call on the Python path: its checks, the choice of its code, and its launches."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tack.ir.assumptions import Assumptions
from tack.ir.diagnostics import RaceError, render
from tack.ir.faults import FaultRecord
from tack.ir.types import ScalarType, u8, u32
from tack.runtime.backend import Backend, Executable
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.calls.overlaps import (
    are_disjoint,
    broken_by_overlap,
    check_alignment,
    check_writable,
    overlaps,
)
from tack.runtime.calls.tables import with_tables
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variants
from tack.runtime.calls.verdicts import verdict_on
from tack.runtime.devices import is_debugging
from tack.runtime.fault_reports import raise_if_reported
from tack.runtime.plan import Call, Outline, Plan, Size
from tack.runtime.profiling import timed_compilation, timed_launch
from tack.runtime.system.locks import LateModule, compiling, however_deep

if TYPE_CHECKING:
    from tack.runtime.borrowed_streams import BorrowedStream
    from tack.runtime.calls import rehearsal
else:
    rehearsal = LateModule("tack.runtime.calls.rehearsal")


class Prepared(NamedTuple):
    plan: Plan
    executable: Executable
    sizes: list[Size]
    assumptions: Assumptions  # Those by which the plan was chosen.
    is_disjoint: bool
    is_for_any_scalars: bool


def prepare(variants: Variants, arguments: Arguments, backend: Backend) -> Prepared:
    """Make every check. They all come before the first launch, so a refusal changes nothing."""
    variant = variants.find(arguments, backend)
    outline = variant.plan.outline
    check_alignment(outline, arguments.buffers, backend)
    check_writable(outline, arguments.buffers, arguments.writable)
    is_disjoint = are_disjoint(outline, arguments.buffers)
    false_claims, is_for_any_scalars = outline.assumptions.false_claims(arguments.scalars), True
    if false_claims or not is_disjoint:
        verdict = verdict_on(variants, variant, arguments, backend, false_claims, is_disjoint)
        false_claims, is_for_any_scalars = verdict
        variant = variants.without_claims(variant, arguments, backend, false_claims)
    # The sizes come last, because the first plan may count in 32 bits, and this call may need 64.
    sizes = variant.plan.sizes(arguments.scalars)
    for step, size in zip(variant.plan.outline.steps, sizes, strict=True):
        if size.iterations > backend.max_iterations:
            problem = (
                f"{size.iterations:,} iterations are too many: "
                f"one {backend.label} launch takes at most {backend.max_iterations:,}"
            )
            raise ValueError(render(step.span, problem, "move some into an inner loop"))
    assumptions = outline.assumptions
    if (
        is_disjoint
        and (special := with_tables(variants, variant, arguments, backend)) is not variant
    ):
        variant, sizes = special, special.plan.sizes(arguments.scalars)
        assumptions = assumptions.joined(special.plan.outline.assumptions)
    executable = variant.executables.get(is_disjoint)
    executable = executable or variants.compile(variant, arguments, backend, is_disjoint)
    return Prepared(variant.plan, executable, sizes, assumptions, is_disjoint, is_for_any_scalars)


def inspected(variants: Variants, arguments: Arguments, backend: Backend) -> Plan:
    """What a call would run, even if it would be refused for an index or a race."""
    variant = variants.find(arguments, backend)
    outline = variant.plan.outline
    check_alignment(outline, arguments.buffers, backend)
    false_claims = outline.assumptions.false_claims(arguments.scalars)
    if not (is_disjoint := are_disjoint(outline, arguments.buffers)):
        false_claims |= broken_by_overlap(outline, arguments.buffers)
    variant = variants.without_claims(variant, arguments, backend, false_claims)
    return (with_tables(variants, variant, arguments, backend) if is_disjoint else variant).plan


def run(variants: Variants, arguments: Arguments, backend: Backend) -> int | float | None:
    if (stream := backend.commands.capturing_stream()) is not None:
        _capture(variants, arguments, backend, stream)
        return None
    plan, executable, sizes = prepare(variants, arguments, backend)[:3]
    outline, buffers, scalars = plan.outline, arguments.buffers, arguments.scalars
    if (search := race_search(variants, arguments, backend)) is not None:
        search.refuse_races(backend, buffers, scalars)
    _report_writes(outline, buffers)
    own_record = None
    try:
        if outline.sites:
            if (record := backend.fault_record()) is None:
                record = own_record = backend.allocate_array(u32, (FaultRecord.SIZE,))
                record.write(np.zeros(FaultRecord.SIZE, np.uint32))
            buffers, scalars = [*buffers, record], [*scalars, plan.number]
        scratch = backend.allocate_array(u8, (outline.scratch_bytes,)) if outline.offsets else None
        stream = arguments.stream
        handle = None if stream is None else stream.handle
        call = Call(buffers, scalars, sizes, scratch, outline.offsets, handle)
        with timed_launch(variants.kernel, backend):
            if stream is not None and uses_own_memory(outline, arguments):
                with stream.in_turn():
                    backend.commands.launch(executable, backend, call)
            else:
                backend.commands.launch(executable, backend, call)
        if own_record is not None:
            raise_if_reported(own_record.read_range(0, FaultRecord.SIZE).tobytes(), plan.number)
        elif outline.sites and is_debugging():
            backend.synchronize()
        if scratch is None or (type := outline.result) is None:
            return None
        return read_result(scratch, type)
    except RuntimeError as error:
        # On a GPU this is the driver's error. On the CPU it can only be a signal handler's.
        if isinstance(error, RaceError) or not backend.target.is_gpu:
            raise
        raise failure(outline.name, backend, error) from error


def read_result(scratch: DeviceBuffer, type: ScalarType) -> int | float:
    result: int | float = scratch.read_range(0, type.itemsize).view(type.numpy_dtype).item()
    return result


def uses_own_memory(outline: Outline, arguments: Arguments) -> bool:
    """Whether a call on a borrowed stream touches memory whose other work is in Tack's queue."""
    return bool(outline.offsets) or not all(buffer.is_borrowed for buffer in arguments.buffers)


def reason_to_wait(outline: Outline, arguments: Arguments) -> str | None:
    """Why a call on a GPU cannot return before its launches finish, and how to change that."""
    if outline.result is not None:
        return "it returns a number: store that in a tensor"
    if outline.transcript is not None:
        return "it prints"
    if any(buffer.must_be_awaited for buffer in arguments.buffers):
        return "one of its arrays is wrapped, imported or exported: pass the tensor itself"
    return "debug mode checks its indices" if outline.sites and is_debugging() else None


def _report_writes(outline: Outline, buffers: list[DeviceBuffer]) -> None:
    for slot in outline.written:
        if on_write := buffers[slot].on_write:
            on_write()


def _capture(
    variants: Variants, arguments: Arguments, backend: Backend, stream: "BorrowedStream"
) -> None:
    """Add the call's launches to the graph that another library is capturing."""
    with stream.capture() as capture:
        plan, executable, sizes = prepare(variants, arguments, backend)[:3]
        outline, buffers, scalars = plan.outline, arguments.buffers, arguments.scalars
        if reason := reason_to_wait(outline, arguments):
            raise RuntimeError(
                f"kernel '{outline.name}' cannot join the graph that is being captured. "
                f"Its call has to wait for {backend}, because {reason}"
            )
        _report_writes(outline, buffers)
        # The tensors are left out, as their library may plan to reuse their memory in the graph.
        arrays = [buffer for buffer in buffers if not buffer.is_borrowed]
        capture.keep(plan, executable, *arrays)
        try:
            if outline.sites and (record := backend.fault_record()):
                buffers, scalars = [*buffers, record], [*scalars, plan.number]
            scratch = capture.scratch(outline.scratch_bytes) if outline.offsets else None
            call = Call(buffers, scalars, sizes, scratch, outline.offsets, stream.handle)
            backend.commands.launch(executable, backend, call)
        except RuntimeError as error:
            raise failure(outline.name, backend, error) from error


def race_search(
    variants: Variants, arguments: Arguments, backend: Backend
) -> "rehearsal.Rehearsal | None":
    """Debug mode's search for races, if this call gets one."""
    if not is_debugging() or backend.target.is_gpu or variants.kernel.is_library:
        return None
    variant = variants.find(arguments, backend)
    outline, buffers = variant.plan.outline, arguments.buffers
    shared = [b for (_, b), gap in overlaps(outline, buffers).items() if gap is not None]
    watched = tuple(sorted({*outline.written, *shared}))
    if watched not in variant.rehearsals:
        variants.claims(variant.plan, arguments, backend)  # The rehearsal needs them in the plan.
        with compiling(), timed_compilation(variants.kernel):
            slots = len(buffers), len(arguments.scalars)
            make = partial(rehearsal.Rehearsal, variant.plan, backend, watched, slots)
            variant.rehearsals[watched] = however_deep(make)
    search: rehearsal.Rehearsal = variant.rehearsals[watched]
    return search


def failure(kernel: str, backend: Backend, cause: RuntimeError) -> RuntimeError:
    return RuntimeError(f"kernel '{kernel}' failed on {backend}: {cause}")
