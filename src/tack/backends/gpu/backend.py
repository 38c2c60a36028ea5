"""The base of every GPU back end."""

import atexit
import math
import sys
import weakref
from abc import ABC
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.queue import GpuQueue, Mailbox
from tack.backends.gpu.replay import GpuReplay, through_the_launcher
from tack.codegen.c.dialect import Dialect
from tack.ir.faults import FaultRecord
from tack.ir.target import GPU
from tack.ir.types import ScalarType, u32
from tack.runtime.backend import Backend, TextureImage
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.operations import DeviceOperation, Replay
from tack.runtime.plan import Plan
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.codegen.c import emitter
    from tack.runtime import jit
    from tack.runtime.native import site
else:  # A process that finds all its code in the cache does not need the first, nor Metal the rest.
    emitter = LateModule("tack.codegen.c.emitter")
    jit = LateModule("tack.runtime.jit")
    site = LateModule("tack.runtime.native.site")

Result = TypeVar("Result")


class GpuBackend(Backend, ABC):
    is_numbered = True
    prefers_workgroups = True
    supports_shared_atomics = True
    supports_locks = False  # Most run a subgroup's threads in step.
    supports_device_reductions = True
    target = GPU

    dialect: Dialect
    pool: BlockPool[Any]
    commands: GpuQueue
    buffer_class = GpuBuffer
    texture_class: ClassVar[Callable[..., TextureImage]]  # It takes the queue and a shape.
    is_usable_at_exit = True

    @classmethod
    def check_ordinal(cls, ordinal: int) -> None:
        if ordinal >= (count := cls.device_count()):
            devices = "1 device" if count == 1 else f"{count} devices"
            raise RuntimeError(f"there is no {cls.name}:{ordinal}: the driver reports {devices}")

    def prepare_native_calls(self) -> None:
        if hasattr(self.commands, "launcher") and site.prepare():
            jit.load_helper(*self.commands.launcher)

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> GpuBuffer:
        self.commands.check_usable()
        buffer = self.buffer_class(self.commands, dtype, math.prod(shape))
        buffer.borrow(self.pool)
        return buffer

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> TextureImage:
        return self.retrying(type(self).texture_class, self.commands, shape_3d)

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return emitter.emit_source(plan.program, self.dialect, is_disjoint=is_disjoint)

    def replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        return GpuReplay(self, operations)

    def prepare_replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        """For the addresses that the buffers have now."""
        return through_the_launcher(operations)

    def fault_record(self) -> DeviceBuffer:
        return self.commands.fault_record(self._first_mailbox)

    def _first_mailbox(self) -> Mailbox:
        if self.is_usable_at_exit:
            atexit.register(_print_last_fault, weakref.ref(self))
        allocate = partial(self.allocate_array, u32, (FaultRecord.SIZE,))
        return self.retrying(self.commands.new_mailbox, allocate)

    def release_memory(self) -> None:
        self.pool.release()

    def retrying(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Code, images and launches need memory too, which the pool may be holding."""
        try:
            return action(*arguments)
        except MemoryError:
            self.release_memory()
            return action(*arguments)

    def recover(self, status: int) -> None:
        """As the queue's `recover`, but a launch that lacked memory is tried with the pool's."""
        try:
            self.commands.recover(status)
        except MemoryError:
            if not self.pool.release():
                raise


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
