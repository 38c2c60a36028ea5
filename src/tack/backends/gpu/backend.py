"""The base of every GPU back end."""

from abc import ABC
from collections.abc import Callable
from typing import Any, TypeVar

from tack.backends.gpu.pool import BlockPool
from tack.codegen.c.dialect import Dialect
from tack.ir.target import GPU
from tack.runtime.backend import Backend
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

    @classmethod
    def check_ordinal(cls, ordinal: int) -> None:
        if ordinal >= (count := cls.device_count()):
            devices = "1 device" if count == 1 else f"{count} devices"
            raise RuntimeError(f"there is no {cls.name}:{ordinal}: the driver reports {devices}")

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
