"""The base of every GPU back end."""

import atexit
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from tack.backends.gpu.faults import FaultWatch, Mailbox
from tack.backends.gpu.pool import BlockPool
from tack.codegen.c.dialect import Dialect
from tack.ir.target import GPU
from tack.runtime.backend import Backend
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.locks import import_late
from tack.runtime.plan import Plan

Result = TypeVar("Result")


class GpuBackend(Backend, ABC):
    is_numbered = True
    supports_workgroups = True
    supports_device_reductions = True
    target = GPU

    dialect: Dialect
    pool: BlockPool[Any]
    faults: FaultWatch
    is_usable_at_exit = True

    @classmethod
    def check_ordinal(cls, ordinal: int) -> None:
        if ordinal >= (count := cls.device_count()):
            devices = "1 device" if count == 1 else f"{count} devices"
            raise RuntimeError(f"there is no {cls.name}:{ordinal}: the driver reports {devices}")

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        emitter = import_late("tack.codegen.c.emitter")  # A process with a warm cache needs none.
        return str(emitter.emit_source(plan.program, self.dialect, is_disjoint=is_disjoint))

    @abstractmethod
    def new_mailbox(self) -> Mailbox:
        """With a record that has yet to be zeroed."""

    def fault_record(self) -> DeviceBuffer:
        return self.faults.record(self._first_mailbox)

    def _first_mailbox(self) -> Mailbox:
        if self.is_usable_at_exit:
            atexit.register(_print_last_fault, weakref.ref(self))
        return self.retrying(self.new_mailbox)

    def release_memory(self) -> None:
        self.pool.release()

    def retrying(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Code, images and launches need memory too, which the pool may be holding."""
        try:
            return action(*arguments)
        except MemoryError:
            self.release_memory()
            return action(*arguments)


def _print_last_fault(reference: "weakref.ref[GpuBackend]") -> None:
    """A program that ends without another wait still hears of a check that failed."""
    if (backend := reference()) is None:
        return
    try:
        backend.synchronize()
    except (RuntimeError, MemoryError):
        pass  # The driver's own errors: a lost device has no record left to read.
    except Exception as error:
        heading = f"tack: a launch on {backend} failed after the program's last wait"
        print(f"{heading}\n{type(error).__name__}: {error}", file=sys.stderr)
