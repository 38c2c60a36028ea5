"""What CUDA and HIP do alike. Their queues are streams, and their drivers launch the same way."""

import ctypes
import math
import os
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.executable import GpuExecutable
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.queue import GpuQueue
from tack.backends.gpu.shared_words import KernelRecord, QueueRecord, Record
from tack.ir.types import ScalarType
from tack.runtime.plan import Call, Plan, Step
from tack.runtime.pointers import as_address
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.backends.gpu import launcher
else:
    launcher = LateModule("tack.backends.gpu.launcher")

_LAUNCH = QueueRecord.LAUNCH.value


class StreamQueue(GpuQueue):
    fill_widths = (4, 2, 1)
    launcher = "tack_gpu_launch", launcher

    def __init__(self, stream: int, device: int, set_current: int, launch: int) -> None:
        """`stream` is the driver's handle. See `QueueRecord` for the rest."""
        super().__init__()
        self.stream = stream
        self.record = (ctypes.c_int64 * len(QueueRecord))(device, set_current, launch, stream)
        os.register_at_fork(after_in_child=partial(self.record.__setitem__, _LAUNCH, 0))

    @property
    def is_usable(self) -> bool:
        return bool(self.record[_LAUNCH])  # Quicker than the guard, which asks for the process id.

    @abstractmethod
    def load(self, image: bytes, names: Sequence[bytes], owner: object) -> list[Any]:
        """The driver's functions of these names in some machine code, while `owner` lives."""

    @abstractmethod
    def launch_function(self, function: Any, shape: tuple[int, ...], arguments: int) -> None:
        """`shape` is the grid, the block and the shared bytes. `arguments` points to pointers."""


class StreamExecutable(GpuExecutable):
    def __init__(self, queue: StreamQueue, plan: Plan, image: bytes) -> None:
        super().__init__(plan)
        self.functions = queue.load(image, [step.entry.encode() for step in plan.steps], self)
        self._records = list(map(_kernel_record, self.functions, plan.steps))

    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        packed = call.pack(self.steps[number])
        base = ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0
        pointers = (ctypes.c_void_p * (len(packed) // 8))(*range(base, base + len(packed), 8))
        shape = groups, 1, 1, threads, 1, 1, 0
        backend.commands.launch_function(self.functions[number], shape, ctypes.addressof(pointers))

    def native_records(self, backend: Any) -> list[Record]:
        return self._records


def _kernel_record(function: Any, step: Step) -> Record:
    parameters = len(step.buffers) + len(step.params)
    return (ctypes.c_int64 * len(KernelRecord))(int(function), parameters, step.groups is not None)


class StreamBackend(GpuBackend):
    supports_subgroups = True
    commands: StreamQueue
    dlpack_anywhere: tuple[int, ...]  # The DLPack device types that all its GPUs can address.

    def __init__(self, ordinal: int) -> None:
        self.check_ordinal(ordinal)
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> StreamExecutable:
        return self.retrying(StreamExecutable, self.commands, plan, artifact[0])

    @abstractmethod
    def locate(self, address: int) -> tuple[str, int | None]:
        """The memory space of an address and, if that is a GPU's own, which GPU's."""

    def can_reach(self, address: int) -> bool:
        """For the host's memory, whether it is pinned or managed."""
        return self.locate(address)[0] != "cpu"

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        return device_type in self.dlpack_anywhere or (device_type, device_id) == self.dlpack_device

    def memory_space(self, ptr: int) -> str:
        return self.locate(as_address(ptr, may_be_null=True))[0]

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> GpuBuffer:
        address = as_address(ptr, may_be_null=0 in shape)
        space, owner = self.locate(address)
        if address and space == "cpu":
            raise ValueError(
                f"{address:#x} is in ordinary host memory, which {self} cannot address"
            )
        if space == self.name and owner != self.ordinal:
            raise ValueError(f"{address:#x} is in the memory of {space}:{owner}, not of {self}")
        address = self.device_address(address, space)
        buffer = self.buffer_class(self.commands, dtype, math.prod(shape), address)
        buffer.is_shared = True
        return buffer

    def device_address(self, address: int, space: str) -> int:
        """Where kernels see the memory that the host sees at `address`."""
        return address
