"""A compiled kernel, and the launches of its steps."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.shared_words import Record
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.backend import NativeLaunches
from tack.runtime.plan import Call, Plan, Size
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime import jit
else:  # Metal does without LLVM.
    jit = LateModule("tack.runtime.jit")


def grid_of(size: Size) -> tuple[int, int]:
    """The workgroups of a launch, and the threads that each needs."""
    groups = size.groups or -(-size.iterations // WORKGROUP_SIZE)
    return groups, WORKGROUP_SIZE if size.groups else min(size.iterations, WORKGROUP_SIZE)


class GpuExecutable(ABC):
    def __init__(self, plan: Plan) -> None:
        self.steps = plan.steps
        self.transcript = plan.outline.transcript
        self.prints = self.transcript is not None

    @abstractmethod
    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        """Queue step `number`. A whole workgroup is as good as the `threads` that it needs."""

    def run(self, backend: GpuBackend, call: Call) -> None:
        for number, size in enumerate(call.sizes):
            if size.iterations:
                backend.retrying(self.launch, backend, number, call, *grid_of(size))

    def native(self, backend: GpuBackend) -> NativeLaunches | None:
        # A kernel that prints has to be waited for, which the native call path never does.
        if self.prints or (kernels := self.native_records(backend)) is None:
            return None
        queue, records = backend.commands, [ctypes.addressof(record) for record in kernels]
        launcher = jit.load_helper(*queue.launcher)
        return NativeLaunches(launcher, ctypes.addressof(queue.record), records, backend.recover)

    @abstractmethod
    def native_records(self, backend: Any) -> Sequence[Record] | None:
        """What the queue's launcher reads of each step, or None if it cannot launch them."""
