"""A compiled kernel, and the launches of its steps."""

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.records import Record
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.backend import NativeLaunches
from tack.runtime.locks import import_late
from tack.runtime.plan import Call, Plan


class GpuExecutable(ABC):
    def __init__(self, plan: Plan) -> None:
        self.steps = plan.steps
        self.prints = any(step.prints for step in plan.steps)

    @abstractmethod
    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        """Queue step `number`. A whole workgroup is as good as the `threads` that it needs."""

    def run(self, backend: GpuBackend, call: Call) -> None:
        if self.prints:  # Python's own output comes first.
            sys.stdout.flush()
        for number, size in enumerate(call.sizes):
            if size.iterations:
                groups = size.groups or -(-size.iterations // WORKGROUP_SIZE)
                threads = WORKGROUP_SIZE if size.groups else min(size.iterations, WORKGROUP_SIZE)
                backend.retrying(self.launch, backend, number, call, groups, threads)
        if self.prints:
            # A driver may hand printed lines to C's stdout only during a wait.
            try:
                backend.synchronize()
            finally:
                ctypes.CDLL(None).fflush(None)
        elif any(buffer.is_shared for buffer in call.buffers):
            backend.synchronize()

    def native(self, backend: Any) -> NativeLaunches | None:
        return None if self.prints else self._native(backend)

    @abstractmethod
    def _native(self, backend: Any) -> NativeLaunches | None:
        """As `native`, for a kernel that does not print, and so need not wait."""


def native_launches(
    package: str, queue: Record, kernels: Sequence[Record], recover: Callable[[int], None]
) -> NativeLaunches:
    """Through the `launcher` module of a package in `tack.backends`, which reads those records."""
    jit = import_late("tack.runtime.jit")  # LLVM is needed only once some kernel is called often.
    launcher = jit.load_helper(f"tack_{package}_launch", f"tack.backends.{package}.launcher")
    records = [ctypes.addressof(record) for record in kernels]
    return NativeLaunches(launcher, ctypes.addressof(queue), records, recover)
