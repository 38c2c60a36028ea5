"""The contract between the runtime and a type of device."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from tack.frontend import limits
from tack.ir.target import Target
from tack.ir.types import SCALAR_TYPES, ScalarType, f64
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.operations import DeviceOperation, Replay, in_turn
from tack.runtime.plan import Call, Plan
from tack.runtime.recording import refuse_wait
from tack.surface import public, showing

if TYPE_CHECKING:
    from tack.runtime.borrowed_streams import BorrowedStream, StreamSource
    from tack.runtime.exported import ExportedMemory

__all__ = ["Backend"]
__dir__ = showing(__all__)

HOST_MEMORY = ("host",)

# A point in a queue. Calling it blocks, on any thread, until the work before that point is done.
Marker = Callable[[], object]

_tokens = itertools.count(1)


class Lack(NamedTuple):
    """A type that a device does not have, or has no atomics on.

    The error that refuses such work is a plain `TypeError`, with this as its `_lack`, so that a
    caller can tell it from others without reading its text.
    """

    label: str  # The back end's.
    dtype: ScalarType
    is_atomic: bool = False

    def noted_on(self, error: Exception) -> Exception:
        vars(error)["_lack"] = self
        return error


class NativeLaunches(NamedTuple):
    """`launcher(record, device, arguments, count)` runs one launch, and gives 0 on success."""

    launcher: int
    device: int
    records: list[int]
    # Raises for a status, or returns to have the launch retried. None if the launcher raises.
    recover: Callable[[int], None] | None


class Executable(Protocol):
    def run(self, backend: Any, call: Call) -> None:
        """Run or queue every launch, on a back end with the `code_key` it was compiled for."""

    def native(self, backend: Any) -> NativeLaunches | None:
        """How the native call path runs the launches, if it can."""


class Queue:
    """The order of one device's work. Each piece of work sees the results of all earlier ones.

    This class serves a device whose work has finished by the time that its call returns. One whose
    work outlasts the call, as a GPU's does, has a subclass, which its transfers go through too.
    """

    dlpack_stream: int | None = None  # Its number in the DLPack protocol, if it has one.
    capture_watch = 0  # The address of its `CaptureWatch`, if it can borrow streams.

    def launch(self, executable: Executable, backend: "Backend", call: Call) -> None:
        """Run or queue all the launches of one call."""
        executable.run(backend, call)

    def synchronize(self) -> None:
        """Wait for all the work so far, and raise if a launch failed a check."""

    def settle(self) -> None:
        """Wait for all the work so far, but leave a failed check for the next wait to raise."""

    def marker(self) -> Marker | None:
        """The point after all the work so far, or None if there is never anything to wait for."""
        return None

    def borrow_stream(self, source: "StreamSource") -> "BorrowedStream":
        """A library's current stream. Only CUDA's and HIP's queues are asked."""
        raise NotImplementedError

    def capturing_stream(self) -> "BorrowedStream | None":
        """Where a library that has lent a stream is capturing this thread's work as a graph."""
        return None

    def result_in_host_memory(self, type: ScalarType) -> tuple[int, Callable[[], object]] | None:
        """An address at which launches can leave a number, and a function that waits for it.

        That spares a copy. None if the device cannot write to the host's memory.
        """
        return None


class TextureImage(Protocol):
    """A 3D f32 image that the device's texture units filter. It is freed when dropped."""

    handle: int

    def upload(self, buffer: DeviceBuffer) -> None:
        """Queue a copy of the buffer into the image."""


@public(
    "name", "label", "model", "ordinal", "memory_domain", "synchronize", "release_memory",
    "device_options", "device_memory_spaces", "supported_dtypes", "supported_atomic_dtypes",
    "supports_f64", "supports_workgroups", "prefers_workgroups", "supports_locks",
    "supports_device_reductions", "supports_print",
    "flushed_dtypes", "rounds_f32_division", "max_iterations", "max_arguments",
    "max_local_array_bytes", "max_shared_array_bytes", "max_table_bytes",
)  # fmt: skip
class Backend(ABC):
    """One device: its memory, its compiler and its launches.

    What a device can do is declared in the attributes below, never discovered by trying.
    """

    name: ClassVar[str]
    label: ClassVar[str]  # For messages.
    is_numbered: ClassVar[bool] = False  # Whether a machine can have several.
    device_options: ClassVar[frozenset[str]] = frozenset()
    device_memory_spaces: ClassVar[frozenset[str]] = frozenset()
    supported_dtypes: frozenset[ScalarType] = frozenset(SCALAR_TYPES)
    supported_atomic_dtypes: frozenset[ScalarType] = frozenset(SCALAR_TYPES)
    supports_workgroups = True
    prefers_workgroups = False  # They are its quickest way to scan, sort and count.
    supports_subgroups = False  # Of 32 iterations, with `ballot` and `shuffle`.
    supports_shared_atomics = False
    supports_locks = True  # An iteration that waits for a lock never holds up the one that has it.
    supports_device_reductions = False
    supports_unaligned_access = False
    supports_print = True
    flushed_dtypes: frozenset[ScalarType] = frozenset()  # Their denormals become zero.
    rounds_f32_division = True  # Correctly, as it does the square root.
    max_iterations = 2**63 - 1  # Per launch.
    max_local_array_bytes = limits.LOCAL_ARRAY_BYTES  # Per iteration.
    max_shared_array_bytes = limits.SHARED_ARRAY_BYTES  # Per workgroup.
    max_table_bytes: int | None = None  # Per kernel.
    max_arguments: int | None = None  # The buffers, scalars and textures of one launch.
    arguments_per_scratch = 1  # What each scratch buffer counts for among those.
    target: ClassVar[Target]

    commands = Queue()  # Not `queue`, under which OpenCL's users find pyopencl's own.
    num_threads = 0  # Those of the host that run its kernels.
    ordinal = 0
    model = ""  # What its maker calls the device.
    memory_domain: tuple[Hashable, ...] = HOST_MEMORY  # Equal domains can use each other's arrays.
    dlpack_device: tuple[int, int]  # The device type and number of its exports.
    dlpack_refusal = ""  # Why it cannot address a tensor, if users would expect it to.
    code_key: Hashable  # Equal keys can run each other's executables.

    @cached_property
    def token(self) -> int:
        """A number that no other back end of this process has had."""
        return next(_tokens)

    @property
    def supports_f64(self) -> bool:
        """Whether `supported_dtypes` has f64."""
        return f64 in self.supported_dtypes

    @classmethod
    def device_count(cls) -> int:
        return 1

    @classmethod
    def current_ordinal(cls) -> int:
        """The device that a spec without a number means on this thread."""
        return 0

    # --- Memory ---

    @abstractmethod
    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> DeviceBuffer:
        """Uninitialized memory, or `MemoryError`. `exportable` spares `export_memory` a copy."""

    @abstractmethod
    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> DeviceBuffer:
        """A buffer over memory that someone else owns."""

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        """Whether `wrap_dlpack` can take a DLPack tensor on that device."""
        return (device_type, device_id) == self.dlpack_device

    def wrap_dlpack(
        self, data: int, byte_offset: int, dtype: ScalarType, size: int
    ) -> DeviceBuffer:
        """A tensor's `data` is an address on most devices."""
        return self.wrap_ptr(data + byte_offset, dtype, (size,))

    def export_memory(self, buffer: DeviceBuffer) -> "ExportedMemory":
        raise RuntimeError(
            f"{self.label} memory has no handle for other GPU APIs: share it through DLPack"
        )

    def lacking(self, dtype: ScalarType, advice: str = "") -> Exception:
        """The error for data of a type that the device does not have."""
        error = TypeError(f"{self.label} has no {dtype.name}{advice}")
        return Lack(self.label, dtype).noted_on(error)

    def memory_space(self, ptr: int) -> str:
        return "cpu"

    def release_memory(self) -> None:  # noqa: B027
        """Give back the memory that is kept for reuse."""

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        return False

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> TextureImage:
        raise NotImplementedError(f"{self.label} has no texture units")

    # --- Kernels ---

    @abstractmethod
    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        """The text that `compile` starts from.

        `is_disjoint` promises that no written array overlaps another array of the call.
        """

    def optimized_source(self, plan: Plan, *, is_disjoint: bool) -> str:
        raise ValueError(f'mode="optimized" is for the CPU; {self.label} optimizes out of sight')

    @abstractmethod
    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        """Machine code, in a form that another process with the same `cache_target` can load."""

    @abstractmethod
    def load(self, plan: Plan, artifact: Sequence[bytes]) -> Executable: ...

    def build_draft(self, plan: Plan, *, is_disjoint: bool) -> list[bytes] | None:
        """Code with the same results that is much quicker to build, if the device has such.

        It is slower to run, and replaces itself once that matters.
        """
        return None

    def is_draft(self, executable: Any) -> bool:
        """Whether it still is."""
        return False

    def compile(self, plan: Plan, *, is_disjoint: bool) -> Executable:
        return self.load(plan, self.build(plan, is_disjoint=is_disjoint))

    def cache_target(self) -> str | None:
        """What machine code depends on besides the kernel, or None to keep it off the disk."""
        return None

    def prepare_native_calls(self) -> None:  # noqa: B027
        """Load, and if need be compile, what the native call path needs, so that no call has to."""

    def execute(self, kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call a kernel on this device."""
        return kernel._run(args, kwargs, self)

    def replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        """The quickest way to repeat a graph's operations on this device's memory."""
        return in_turn([operation.run for operation in operations])

    def synchronize(self) -> None:
        """Wait for every launch so far, and raise if one of them faulted."""
        refuse_wait()
        self.commands.synchronize()

    def fault_record(self) -> DeviceBuffer | None:
        """Where queued launches report a failed check, for the next wait to raise it.

        None if launches finish before their calls return. Each call then has a record of its own.
        """
        return None

    def __str__(self) -> str:
        return f"{self.name}:{self.ordinal}" if self.is_numbered else self.name
