"""What every GPU back end does alike: one queue, pooled memory and launches of workgroups."""

import ctypes
import os
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np

from tack.codegen.c.dialect import Dialect
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.backend import Backend, NativeLaunches
from tack.runtime.buffers import DeviceBuffer, HostArray, QueuedBuffer
from tack.runtime.locks import import_late
from tack.runtime.plan import Call, Plan
from tack.runtime.pool import Block, BlockPool

Result = TypeVar("Result")


class GpuBackend(Backend, ABC):
    is_numbered = True
    supports_workgroups = True
    supports_device_reductions = True
    reduction_group_size = WORKGROUP_SIZE

    dialect: Dialect
    pool: BlockPool[Any]

    @classmethod
    def check_ordinal(cls, ordinal: int) -> None:
        if ordinal >= (count := cls.device_count()):
            raise RuntimeError(f"there is no {cls.name}:{ordinal}: the driver reports {count} GPUs")

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        emitter = import_late("tack.codegen.c.emitter")  # A process with a warm cache needs none.
        return str(emitter.emit_source(plan.program, self.dialect, is_disjoint=is_disjoint))

    def release_memory(self) -> None:
        self.pool.release()

    def retrying(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Code, images and launches need memory too, which the pool may be holding."""
        try:
            return action(*arguments)
        except MemoryError:
            self.release_memory()
            return action(*arguments)


class GpuBuffer(QueuedBuffer):
    """Transfers in terms of four driver operations, none of which is ever asked for no bytes."""

    fill_widths: ClassVar[tuple[int, ...]]  # The bytes that `_fill` can repeat, the best first.

    _pool: BlockPool[Any] | None = None  # While its memory is borrowed.

    @abstractmethod
    def _download(self, values: HostArray, start_byte: int) -> None:
        """Fill `values`, once the queued work has finished."""

    @abstractmethod
    def _upload(self, values: HostArray) -> None:
        """Queue an overwrite of everything, and return once `values` may change."""

    @abstractmethod
    def _copy(self, source: Any, start_byte: int) -> None:
        """Queue a copy of all of `source`, a buffer of this class."""

    @abstractmethod
    def _fill(self, unit: bytes) -> None:
        """Queue an overwrite of everything with `unit`, repeated."""

    def borrow(self, pool: BlockPool[Block]) -> Block:
        """Memory for this buffer, which goes back to the pool when the buffer is dropped."""
        block, size = pool.take(self.nbytes)
        self._pool, self._block = pool, block
        self._give_back = weakref.finalize(self, pool.give_back, block, size)
        self._give_back.atexit = False
        return block

    @property
    def is_borrowed(self) -> bool:
        return self._pool is not None

    def give_back(self) -> None:
        """For a buffer whose contents have moved out of the pool's memory."""
        self._pool = None
        self._give_back()

    def share(self) -> None:
        if self._pool is not None:
            self._pool.note_shared(self._block)
        super().share()

    def read_range(self, start: int, count: int) -> HostArray:
        values = np.empty(count, self.dtype.numpy_dtype)
        if count:
            self._download(values, start * self.dtype.itemsize)
        return values

    def write(self, values: HostArray) -> None:
        if self.nbytes:
            self._upload(np.ascontiguousarray(values))
            self._finish_if_shared()

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        if source.nbytes:
            self._copy(source, offset * self.dtype.itemsize)
            if self.is_shared or source.is_shared:
                self.synchronize()

    def fill_bytes(self, pattern: bytes) -> bool:
        for width in self.fill_widths:
            unit = pattern[:width]
            if pattern == unit * (len(pattern) // width) and self.address % width == 0:
                if self.nbytes:
                    self._fill(unit)
                    self._finish_if_shared()
                return True
        return False

    def _finish_if_shared(self) -> None:
        if self.is_shared:
            self.synchronize()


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
            backend.synchronize()
            ctypes.CDLL(None).fflush(None)
        elif any(buffer.is_shared for buffer in call.buffers):
            backend.synchronize()

    def native(self, backend: Any) -> NativeLaunches | None:
        return None


class ForkGuard:
    """A driver's threads do not survive a fork, so a child that called it could hang."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._started_in: int | None = None

    def start(self) -> None:
        self.check()
        self._started_in = os.getpid()

    @property
    def is_usable(self) -> bool:
        return self._started_in in (None, os.getpid())

    def check(self) -> None:
        if not self.is_usable:
            raise RuntimeError(
                f"{self._label} cannot be used in a child that was forked after it started: "
                "use multiprocessing's 'spawn' start method"
            )
