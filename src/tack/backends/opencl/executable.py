"""A built OpenCL program, and the launches of its kernels."""

import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

import pyopencl as cl

from tack.backends.gpu.executable import GpuExecutable
from tack.backends.gpu.shared_words import Record
from tack.backends.opencl.driver import checked, keep_in_forks
from tack.backends.opencl.memory import OpenclBuffer
from tack.backends.opencl.shared_words import Source
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.plan import Call, Plan, Step


class OpenclExecutable(GpuExecutable):
    def __init__(self, plan: Plan, program: Any) -> None:
        super().__init__(plan)
        self._program = program
        self._kernels = self._new_kernels()
        keep_in_forks(self)
        self._lock = threading.Lock()  # A kernel object has one set of arguments at a time.

    def _new_kernels(self) -> list[Any]:
        return [checked(cl.Kernel, self._program, step.entry) for step in self.steps]

    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        arguments = _arguments(self.steps[number], call)
        backend.commands.submit(self._enqueue, self._kernels[number], arguments, groups)

    def _enqueue(self, queue: Any, kernel: Any, arguments: Iterator[Any], groups: int) -> None:
        with self._lock:
            for position, argument in enumerate(arguments):
                kernel.set_arg(position, argument)
            cl.enqueue_nd_range_kernel(queue, kernel, (groups * WORKGROUP_SIZE,), (WORKGROUP_SIZE,))

    def native_records(self, backend: Any) -> list[Record]:
        return [record for _, record in self._native_kernels]

    @functools.cached_property
    def _native_kernels(self) -> list[tuple[Any, Record]]:
        """The native launcher takes no lock, so it has kernel objects of its own."""
        pairs = []
        for kernel, step in zip(self._new_kernels(), self.steps, strict=True):
            sources = list(_sources(step))
            words = [kernel.int_ptr, step.groups is not None, step is self.steps[0], len(sources)]
            words += [word for source in sources for word in source]
            pairs.append((kernel, (ctypes.c_int64 * len(words))(*words)))
        return pairs


def _sources(step: Step) -> Iterator[tuple[Source, int, int]]:
    """The kernel's arguments, as the dialect declares them: see `KernelRecord`."""
    for position, buffer in enumerate(step.buffers):
        yield Source.MEMORY, position, 8
        if buffer.slot < 0:
            yield Source.OFFSET, position, 8
    positions = {param.slot: k for k, param in enumerate(step.params, len(step.buffers))}
    yield from ((Source.WORD, positions[param.slot], param.type.itemsize) for param in step.params)
    yield from ((Source.WORD, positions[slot], 8) for slot in step.textures)


def _arguments(step: Step, call: Call) -> Iterator[Any]:
    """The same, from Python. Only here can a buffer be a sub-buffer, which has no table entry."""
    for buffer in step.buffers:
        own = call.buffers[buffer.slot].whole if buffer.slot >= 0 else call.scratch
        assert isinstance(own, OpenclBuffer)
        yield own.memory
        if buffer.slot < 0:
            yield call.offsets[buffer].to_bytes(8, "little")
    words = call.pack(step)
    for position, param in enumerate(step.params, len(step.buffers)):
        yield words[8 * position : 8 * position + param.type.itemsize]
    for slot in step.textures:
        yield cl.Image.from_int_ptr(int(call.scalars[slot]))
