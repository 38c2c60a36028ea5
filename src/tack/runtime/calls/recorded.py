"""A call while its thread records a graph: the same checks and code, but no launch."""

from functools import partial

from tack.ir.faults import FaultRecord
from tack.ir.types import u8, u32
from tack.runtime.backend import Backend
from tack.runtime.calls import running
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variants
from tack.runtime.operations import HostAction, KernelCall
from tack.runtime.plan import Call
from tack.runtime.recording import Recording


def record(
    recording: Recording, variants: Variants, arguments: Arguments, backend: Backend
) -> None:
    plan, executable, sizes = running.prepare(variants, arguments, backend)[:3]
    outline, buffers, scalars = plan.outline, arguments.buffers, arguments.scalars
    if outline.result is not None:
        subject = "" if variants.kernel.is_library else f"kernel '{outline.name}'"
        recording.refuse("it has to wait for the number that it returns", subject)
    if not any(size.iterations for size in sizes):
        return
    if (search := running.race_search(variants, arguments, backend)) is not None:
        recording.add(HostAction(partial(search.refuse_races, backend, buffers, scalars)))
    own_record = None
    if outline.sites:
        if (fault_record := backend.fault_record()) is None:
            fault_record = own_record = backend.allocate_array(u32, (FaultRecord.SIZE,))
        buffers, scalars = [*buffers, fault_record], [*scalars, plan.number]
    scratch = backend.allocate_array(u8, (outline.scratch_bytes,)) if outline.offsets else None
    call = Call(buffers, scalars, sizes, scratch, outline.offsets)
    recording.add(KernelCall(backend, plan, executable, call, own_record, variants.kernel))
