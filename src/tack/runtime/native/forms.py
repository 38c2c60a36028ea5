"""Turning a call that the Python path has run into a form that the dispatcher can repeat."""

import ctypes
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tack.ir import nodes as ir
from tack.ir.types import boolean, f32, u8
from tack.runtime.backend import HOST_MEMORY, Backend, NativeLaunches
from tack.runtime.dispatch import default_device_token, is_debugging
from tack.runtime.native.guards import Guards, Instructions, Unguardable
from tack.runtime.native.table import LARGEST, MAX_CELLS, SCRATCH_BYTES, Form, Op, Result
from tack.runtime.plan import Outline, Step
from tack.runtime.variants import Variants, failure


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
        backend = guards.placement(None)
        plan, executable, is_disjoint, _ = variants.prepare(guards, backend)
        outline, launches = plan.outline, executable.native(backend)
        is_host = backend.memory_domain == HOST_MEMORY
        # A GPU call that has to wait gains little here, and must not hold the GIL meanwhile.
        must_wait = not is_host and (outline.result or any(b.is_shared for b in guards.buffers))
        if launches is None or must_wait or is_debugging() or token != default_device_token():
            raise Unguardable

        guards.unbox_floats({p.slot: p.type.bits for step in outline.steps for p in step.params})
        for slot, extent in outline.pinned.items():
            program.expect(guards.scalar_cells[slot], int(extent))
        slots = [*outline.written, *(slot for slot in outline.used if slot not in outline.written)]
        buffers = program.list([guards.buffer_cells[slot] for slot in slots])
        program.emit(Op.DISJOINT, y=buffers, z=len(outline.written), w=is_disjoint)
        records = _launch_records(program, guards, outline, backend, launches)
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
            Form.LAUNCHER: launches.launcher,
            Form.DEVICE: launches.device,
            Form.ON_ERROR: program.own(on_error),
            Form.RESULT: _result_kind(outline),
            Form.RESULT_BITS: outline.result.bits if outline.result else id(None),
            Form.LAUNCHES: len(records),
        }
        words = [*(fields[field] for field in Form), *records]
        self._words = (ctypes.c_int64 * len(words))(*words)
        self.address = ctypes.addressof(self._words)
        self._owned = (program.owned, executable, backend)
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
    return program, Guards(program, cells, values)


def _result_kind(outline: Outline) -> Result:
    type = outline.result
    if type is None:
        return Result.NONE
    if type.is_float:
        return Result.SINGLE if type is f32 else Result.DOUBLE
    return Result.SIGNED if type.is_signed else Result.UNSIGNED


def _launch_records(
    program: Instructions,
    guards: Guards,
    outline: Outline,
    backend: Backend,
    launches: NativeLaunches,
) -> list[int]:
    if backend.memory_domain == HOST_MEMORY:
        if outline.scratch_bytes > SCRATCH_BYTES:
            raise Unguardable
        scratch = {
            b: program.emit(Op.SCRATCH, y=at, outputs=1) for b, at in outline.offsets.items()
        }
    elif outline.offsets:
        # Calls can share it: each queues all its launches before it gives up the GIL.
        memory = backend.allocate_array(u8, (outline.scratch_bytes,))
        program.own(memory)
        scratch = {b: program.constant(memory.address + at) for b, at in outline.offsets.items()}
    else:
        scratch = {}
    sizes, records = _Sizes(program, guards.scalar_cells), []
    for step, record in zip(outline.steps, launches.records, strict=True):
        cells = [scratch[b] if b in scratch else guards.buffer_cells[b.slot] for b in step.buffers]
        cells += [guards.scalar_cells[param.slot] for param in step.params]
        records.append(program.record([record, sizes.count(step, backend), len(cells), *cells]))
    return records


class _Sizes:
    """A launch's size, computed exactly. Wherever Python's would wrap or raise, the form fails."""

    def __init__(self, program: Instructions, scalar_cells: Mapping[int, int]) -> None:
        self._program, self._scalar_cells = program, scalar_cells
        self._cells: dict[ir.Value, int] = {}

    def count(self, step: Step, backend: Backend) -> int:
        program = self._program
        for node in step.operations:
            self._cells[node] = self._operation(node)
        limit = min(backend.max_iterations, LARGEST)
        total = self._cell(step.counts[0]) if step.counts else program.constant(1)
        program.emit(Op.RANGE, total, 0, limit)
        for count in step.counts[1:]:
            program.emit(Op.RANGE, self._cell(count), 0, limit)
            total = program.emit(Op.MUL, total, self._cell(count), 0, limit, outputs=1)
        if step.needs_whole_workgroups:
            program.emit(Op.AND, total, program.constant(ir.WORKGROUP_SIZE - 1), 0, 0, outputs=1)
        return total if step.groups is None else self._cell(step.groups)

    def _cell(self, value: ir.Value) -> int:
        if value not in self._cells:
            if value.type.is_float or (isinstance(value, ir.Const) and abs(value.value) > LARGEST):
                raise Unguardable
            if isinstance(value, ir.Const):
                self._cells[value] = self._program.constant(int(value.value))
            else:
                assert isinstance(value, ir.Param)
                self._cells[value] = self._scalar_cells[value.slot]
                if value.type.bits == 64:
                    self._program.emit(Op.RANGE, self._cells[value], -LARGEST, LARGEST)
        return self._cells[value]

    def _operation(self, node: ir.Op | ir.Call) -> int:
        if isinstance(node, ir.Call) or node.type.is_float:
            raise Unguardable
        program, op, cells = self._program, node.op, [self._cell(v) for v in node.operands]
        bounds = max(node.type.lowest, -LARGEST), min(node.type.highest, LARGEST)
        if op == "cast":
            program.emit(Op.RANGE, cells[0], *bounds)
            return cells[0]
        if op == "select":
            return program.emit(Op.SELECT, *cells, outputs=1)
        if op == "neg":
            op, cells = "sub", [program.constant(0), *cells]
        elif op == "not":
            op, cells = "xor", [*cells, program.constant(1 if node.type is boolean else -1)]
        if op.upper() not in Op.__members__:
            raise Unguardable
        return program.emit(Op[op.upper()], cells[0], cells[1], *bounds, outputs=1)
