"""The reference interpreter as a device, so that one test suite runs on it and on the others."""

from collections.abc import Sequence

from tack.backends.host import HostBackend
from tack.ir import nodes as ir
from tack.ir.arithmetic import STRUCT_CODES
from tack.ir.interpreter import CheckFailed, interpret
from tack.ir.printer import format_body
from tack.ir.target import GPU
from tack.runtime.buffers import DeviceBuffer, HostBuffer
from tack.runtime.plan import Call, Plan
from tack.runtime.system.locks import deep_stack


class InterpreterBackend(HostBackend):
    name = code_key = "interpreter"
    label = "interpreter"
    prefers_workgroups = True
    supports_subgroups = True
    supports_shared_atomics = True
    target = GPU

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return format_body(plan.unoptimized)

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        return []

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> "_Interpreted":
        return _Interpreted(plan)


class _Interpreted:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def run(self, backend: InterpreterBackend, call: Call) -> None:
        outline = self._plan.outline  # Its launches may have nodes of their own for one argument.
        buffers = [*outline.used.values(), *(b for step in outline.steps for b in step.buffers)]
        memory = {b: _cells(call.buffers[b.slot], b) for b in buffers if b.slot >= 0}
        if call.scratch is not None:
            for buffer, start in call.offsets.items():
                memory[buffer] = _cells(call.scratch, buffer, slice(start, start + buffer.nbytes))
        try:
            with deep_stack():
                interpret(self._plan.unoptimized, call.scalars, memory)
        except CheckFailed as failed:
            name, consequence = self._plan.outline.name, "the kernel stopped there"
            raise failed.fault.exception(name, failed.index, failed.extent, consequence) from None

    def native(self, backend: InterpreterBackend) -> None:
        return None


def _cells(memory: DeviceBuffer, buffer: ir.Buffer, part: slice = slice(None)) -> memoryview:
    memory = memory.spanned()
    assert isinstance(memory, HostBuffer)
    raw = memoryview(memory.values.reshape(-1).view("u1")[part].data)
    if not raw.nbytes:
        return raw
    cells: memoryview = raw.cast(STRUCT_CODES[buffer.element.name])  # type: ignore[call-overload]
    return cells
