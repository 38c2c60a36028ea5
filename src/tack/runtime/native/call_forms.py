"""Turning a call that the Python path has run into a form that the dispatcher can repeat."""

import ctypes
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tack.frontend.annotations import resolved_types
from tack.ir import nodes as ir
from tack.ir.diagnostics import RaceError
from tack.ir.types import f32, u8
from tack.runtime.backend import HOST_MEMORY, Backend, NativeLaunches
from tack.runtime.calls.overlaps import are_spans_apart
from tack.runtime.calls.running import (
    failure,
    prepare,
    read_result,
    reason_to_wait,
    uses_own_memory,
)
from tack.runtime.calls.variants import Variants
from tack.runtime.devices import default_device_token, is_debugging
from tack.runtime.fault_reports import RECORD_BYTES, raise_if_reported
from tack.runtime.native.argument_guards import Guards, Instructions, Unguardable
from tack.runtime.native.name_guards import guard_names
from tack.runtime.native.scalar_guards import Arithmetic
from tack.runtime.native.table import MAX_CELLS, SCRATCH_BYTES, Form, Op, Result
from tack.runtime.plan import Outline, Plan


class NativeForm:
    """It holds no argument, class or function alive, and is void once one it relies on dies."""

    def __init__(
        self,
        variants: Variants,
        signature: inspect.Signature,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        token = default_device_token()
        program, guards = _guard_arguments(signature, args, kwargs)
        variants.complete(guards)
        backend = guards.placement(None)
        if backend.commands.capturing_stream() is not None:
            raise Unguardable  # A form allocates memory, which would spoil the capture.
        prepared = prepare(variants, guards, backend)
        plan, executable = prepared.plan, prepared.executable
        outline, launches = plan.outline, executable.native(backend)
        if launches is None or is_debugging() or token != default_device_token():
            raise Unguardable

        guard_names(program, guards.reads)
        guards.unbox_floats({p.slot: p.type.bits for step in outline.steps for p in step.params})
        for slot, extent in outline.pinned.items():
            program.expect(guards.scalar_cells[slot], int(extent))
        buffers = program.list([guards.buffer_cells[slot] for slot in outline.spans])
        written = sum(slot in outline.written for slot in outline.spans)
        are_apart = are_spans_apart(outline, guards.buffers)
        program.emit(Op.DISJOINT, y=buffers, z=written, w=are_apart)
        guards.expect_distinct_elements(outline.written)
        arithmetic = Arithmetic(program, guards.scalar_cells)
        arithmetic.expect_the_same(prepared.assumptions, guards.scalars)
        if not are_apart:
            _expect_the_same_overlaps(program, guards, outline)
        for slot, number in enumerate(() if prepared.is_for_any_scalars else guards.scalars):
            if isinstance(number, int):
                program.expect(guards.scalar_cells[slot], number)
        own_record = _add_fault_channel(program, guards, plan, backend) if outline.sites else None
        if backend.memory_domain == HOST_MEMORY:
            scratch, wait = _host_scratch(program, outline), None
        else:
            scratch, wait = _gpu_scratch_and_wait(program, guards, outline, backend)
        records = _launch_records(program, guards, arithmetic, outline, backend, launches, scratch)
        device, records = _on_their_stream(program, guards, outline, launches, records)
        reports = guards.write_reports(outline.written)
        program.emit(Op.END)
        if program.cells >= MAX_CELLS:
            raise Unguardable

        on_error = launches.recover and partial(_recover, launches.recover, outline.name, backend)
        fields = {
            Form.DEFAULT_DEVICE: token,
            Form.POSITIONAL: len(args),
            Form.KEYWORDS: len(kwargs),
            Form.INSTRUCTIONS: program.record(program.words),
            Form.HELD: program.list(guards.held),
            Form.TENSORS: program.list(guards.tensors) if guards.tensors else 0,
            Form.DEVICE: device,
            Form.ON_ERROR: program.own(on_error),
            Form.FAULT_RECORD: own_record or 0,
            Form.ON_FAULT: program.own(own_record and partial(_raise_fault, plan.number)),
            Form.RESULT: _result_kind(outline),
            Form.RESULT_BITS: outline.result.bits if outline.result else id(None),
            Form.ON_WRITE: program.list(reports),
            Form.WAIT: program.own(partial(_wait, wait, outline.name, backend)) if wait else 0,
            Form.IS_BUSY: False,
            Form.CAPTURE_WATCH: 0 if guards.stream else backend.commands.capture_watch,
            Form.LAUNCHES: len(records),
        }
        words = [*(fields[field] for field in Form), *records]
        self._words = (ctypes.c_int64 * len(words))(*words)
        self.address = ctypes.addressof(self._words)
        self._owned = (program.owned, plan, executable, backend)
        self._watches = [
            weakref.ref(each, partial(_void, self._words)) for each in set(program.watched)
        ]

    @property
    def is_void(self) -> bool:
        return bool(self._words[Form.DEFAULT_DEVICE] < 0)


def _void(words: Any, _: object, field: int = Form.DEFAULT_DEVICE.value) -> None:
    words[field] = -1  # It also runs during shutdown, when this module's globals are gone.


def _recover(recover: Callable[[int], None], name: str, backend: Backend, status: int) -> None:
    try:
        recover(status)
    except RuntimeError as error:
        raise failure(name, backend, error) from error


def _wait(wait: Callable[[], object], name: str, backend: Backend) -> object:
    try:
        return wait()
    except RuntimeError as error:
        if isinstance(error, RaceError):
            raise
        raise failure(name, backend, error) from error


def _raise_fault(kernel: int, address: int) -> None:
    raise_if_reported(ctypes.string_at(address, RECORD_BYTES), kernel)


def _add_fault_channel(
    program: Instructions, guards: Guards, plan: Plan, backend: Backend
) -> int | None:
    """Gives the cell with the record's address, if each call has a record of its own."""
    guards.scalar_cells[len(guards.scalars)] = program.constant(plan.number)
    if (record := backend.fault_record()) is not None:
        guards.buffer_cells.append(program.constant(record.address))
        return None
    if plan.outline.scratch_bytes + RECORD_BYTES > SCRATCH_BYTES:
        raise Unguardable
    guards.buffer_cells.append(program.emit(Op.SCRATCH, y=plan.outline.scratch_bytes, outputs=1))
    return guards.buffer_cells[-1]


def _expect_the_same_overlaps(program: Instructions, guards: Guards, outline: Outline) -> None:
    """The call was examined for races with its arrays just so far apart."""
    buffers = guards.buffers
    for a, b in [(a, b) for a in outline.written for b in outline.used if a != b]:
        first, second = guards.buffer_cells[a], guards.buffer_cells[b]
        if buffers[a].spans_meet(buffers[b]):
            distance = buffers[b].address - buffers[a].address
            program.emit(Op.SUB, second, first, distance, distance, outputs=1)
            guards.expect_the_same_geometry(a, b)
        else:
            program.emit(Op.DISJOINT, y=program.list([first, second]), z=1, w=True)


def _guard_arguments(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Instructions, Guards]:
    given = len(args) + len(kwargs)
    program = Instructions(cells=given + 1)
    if kwargs:
        first = program.emit(Op.TUPLE, given, len(kwargs), outputs=len(kwargs))
        for position, keyword in enumerate(kwargs):
            program.expect(first + position, program.own(keyword))
    positions = signature.bind(
        *range(len(args)), **{k: len(args) + n for n, k in enumerate(kwargs)}
    )
    objects, cells, values = [*args, *kwargs.values()], {}, []
    for name, parameter in signature.parameters.items():
        if name in positions.arguments:
            cells[name] = positions.arguments[name]
            values.append(objects[cells[name]])
        else:
            cells[name] = program.constant(program.own(parameter.default))
            values.append(parameter.default)
    return program, Guards(program, cells, values, resolved_types(signature))


def _result_kind(outline: Outline) -> Result:
    type = outline.result
    if type is None:
        return Result.NONE
    if type.stored is not type:
        raise Unguardable
    if type.is_float:
        return Result.SINGLE if type is f32 else Result.DOUBLE
    return Result.SIGNED if type.is_signed else Result.UNSIGNED


def _host_scratch(program: Instructions, outline: Outline) -> dict[ir.Buffer, int]:
    """The cells with the addresses of the scratch buffers."""
    if outline.scratch_bytes > SCRATCH_BYTES:
        raise Unguardable
    return {b: program.emit(Op.SCRATCH, y=at, outputs=1) for b, at in outline.offsets.items()}


def _gpu_scratch_and_wait(
    program: Instructions, guards: Guards, outline: Outline, backend: Backend
) -> tuple[dict[ir.Buffer, int], Callable[[], object] | None]:
    """The same on a GPU and, if the call has to wait, a function that does and gives its result.

    That function is Python's, and most of it runs while the GPU is still at work.
    """
    wait: Callable[[], object] | None
    wait = backend.commands.synchronize if reason_to_wait(outline, guards) else None
    if not outline.offsets:
        return {}, wait
    # Calls can share it: each queues all its launches before it gives up the GIL.
    memory = backend.allocate_array(u8, (outline.scratch_bytes,))
    program.own(memory)
    addresses = {buffer: memory.address + at for buffer, at in outline.offsets.items()}
    if outline.result is not None:
        if place := backend.commands.result_in_host_memory(outline.result):
            result = next(iter(addresses))
            addresses[result], wait = place
        else:
            wait = partial(read_result, memory, outline.result)
    return {buffer: program.constant(address) for buffer, address in addresses.items()}, wait


def _on_their_stream(
    program: Instructions,
    guards: Guards,
    outline: Outline,
    launches: NativeLaunches,
    records: list[int],
) -> tuple[int, list[int]]:
    """The cell with the launcher's device, and the launches with any that order two streams."""
    if guards.stream is None or guards.stream_cell is None:
        return program.constant(launches.device), records
    native = guards.stream.native()
    fields = guards.stream_cell, native.borrow, launches.device
    device = program.emit(Op.STREAM, *fields, outputs=1 + native.room_words)
    if not uses_own_memory(outline, guards):
        return device, records
    before, after = (
        program.record([native.hand_over, record, program.constant(1), 0])
        for record in (native.before, native.after)
    )
    return device, [before, *records, after]


def _launch_records(
    program: Instructions,
    guards: Guards,
    arithmetic: Arithmetic,
    outline: Outline,
    backend: Backend,
    launches: NativeLaunches,
    scratch: Mapping[ir.Buffer, int],
) -> list[int]:
    records = []
    for step, record in zip(outline.steps, launches.records, strict=True):
        cells = [scratch[b] if b in scratch else guards.buffer_cells[b.slot] for b in step.buffers]
        cells += [guards.scalar_cells[param.slot] for param in step.params]
        count = arithmetic.launch_size(step, backend)
        records.append(program.record([launches.launcher, record, count, len(cells), *cells]))
    return records
