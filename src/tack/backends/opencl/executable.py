"""A built OpenCL program, and the launches of its kernels."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import pyopencl as cl

from tack.backends.gpu import GpuExecutable
from tack.backends.opencl.driver import checked
from tack.backends.opencl.memory import OpenclBuffer, OpenclTexture
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.plan import Call, Plan, Step


class OpenclExecutable(GpuExecutable):
    def __init__(self, plan: Plan, program: Any) -> None:
        super().__init__(plan)
        self._kernels = [checked(cl.Kernel, program, step.entry) for step in plan.steps]
        self._lock = threading.Lock()  # A kernel object has one set of arguments at a time.

    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        arguments = _arguments(self.steps[number], call, backend.textures)
        checked(self._enqueue, backend.queue, self._kernels[number], arguments, groups)

    def _enqueue(self, queue: Any, kernel: Any, arguments: Iterator[Any], groups: int) -> None:
        with self._lock:
            for position, argument in enumerate(arguments):
                kernel.set_arg(position, argument)
            cl.enqueue_nd_range_kernel(queue, kernel, (groups * WORKGROUP_SIZE,), (WORKGROUP_SIZE,))
        queue.flush()  # Or the driver may hold the launch back until the next wait.


def _arguments(step: Step, call: Call, textures: Mapping[int, OpenclTexture]) -> Iterator[Any]:
    """As the dialect declares them: a scratch buffer is a memory object and an offset."""
    for buffer in step.buffers:
        own = call.buffers[buffer.slot] if buffer.slot >= 0 else call.scratch
        assert isinstance(own, OpenclBuffer)
        yield own.memory
        if buffer.slot < 0:
            yield call.offsets[buffer].to_bytes(8, "little")
    words = call.pack(step)
    for position, param in enumerate(step.params, len(step.buffers)):
        yield words[8 * position : 8 * position + param.type.itemsize]
    for slot in step.textures:
        yield textures[int(call.scalars[slot])].image
