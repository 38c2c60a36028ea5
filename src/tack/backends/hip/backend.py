"""Compiling and queueing kernels on an AMD GPU."""

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from rocm.bindings import hip

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.executable import GpuExecutable, native_launches
from tack.backends.gpu.faults import Mailbox
from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.records import kernel_record, word_addresses
from tack.backends.hip import hiprtc
from tack.backends.hip.memory import HipBuffer, HipTexture, new_mailbox
from tack.backends.hip.queue import STREAM, Event, Queue, call, raise_for_status, start_runtime
from tack.codegen.c.hip import HIP
from tack.ir.faults import FaultRecord
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType, u32
from tack.runtime.addresses import as_address
from tack.runtime.backend import Marker, NativeLaunches
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.plan import Call, Plan

_SPACES = {
    hip.hipMemoryType.hipMemoryTypeDevice: "hip",
    hip.hipMemoryType.hipMemoryTypeHost: "hip_pinned",
    hip.hipMemoryType.hipMemoryTypeManaged: "hip_managed",
}
_MAX_GROUPS = (2**32 - 1) // WORKGROUP_SIZE  # A dispatch counts its threads in 32 bits.


class HipBackend(GpuBackend):
    name = "hip"
    label = "HIP"
    dialect = HIP
    device_memory_spaces = frozenset(_SPACES.values())
    supported_atomic_dtypes = frozenset(type for _, type in HIP.atomics)
    supports_subgroups = True
    supports_shared_atomics = True
    # A lane's whole stack, spilled registers included, must stay under 128 KiB.
    max_local_array_bytes = 64 * 1024

    def __init__(self, ordinal: int) -> None:
        self.check_ordinal(ordinal)
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)
        self.dlpack_device = (DeviceType.ROCM.value, ordinal)
        queue = self.queue = Queue(ordinal)
        self.faults = queue.faults
        properties = queue.call(hip.hipGetDeviceProperties, ordinal)
        self.architecture: str = properties.gcnArchName
        self.model = f"{properties.name} ({self.architecture})"
        runtime = call(hip.hipRuntimeGetVersion)
        self._target = f"{self.architecture} hipRTC {hiprtc.version()} runtime {runtime}"
        self.max_iterations = min(queue.attribute("MaxGridDimX"), _MAX_GROUPS) * WORKGROUP_SIZE
        # Not HIP's own pool: in ROCm 7.1 each hipMallocAsync is slower than the last.
        self.pool = BlockPool(
            lambda size: int(queue.call(hip.hipMalloc, size)),
            lambda address: queue.call(hip.hipFree, address),
            wait=lambda: queue.call(hip.hipDeviceSynchronize),
            limit=properties.totalGlobalMem // 4,
        )

    @classmethod
    def device_count(cls) -> int:
        start_runtime()
        return int(call(hip.hipGetDeviceCount))

    @classmethod
    def current_ordinal(cls) -> int:
        start_runtime()
        return int(call(hip.hipGetDevice))

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> HipBuffer:
        self.queue.check_usable()
        buffer = HipBuffer(self.queue, dtype, math.prod(shape))
        buffer.address = buffer.borrow(self.pool)
        return buffer

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        is_pinned = device_type == DeviceType.ROCM_HOST
        return is_pinned or super().addresses_dlpack(device_type, device_id)

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> HipBuffer:
        address = as_address(ptr, may_be_null=0 in shape)
        space, owner = self._locate(address)
        if address and space == "cpu":
            raise ValueError(
                f"{address:#x} is in ordinary host memory, which {self} cannot address"
            )
        if space == "hip" and owner != self.ordinal:
            raise ValueError(f"{address:#x} is in the memory of hip:{owner}, not of {self}")
        if space == "hip_pinned":  # Memory that was pinned in place has a second address.
            address = int(self.queue.call(hip.hipHostGetDevicePointer, address, 0))
        buffer = HipBuffer(self.queue, dtype, math.prod(shape))
        buffer.address, buffer.is_shared = address, True
        return buffer

    def memory_space(self, ptr: int) -> str:
        return self._locate(as_address(ptr, may_be_null=True))[0]

    def _locate(self, address: int) -> tuple[str, int | None]:
        """The memory space, and the device that allocated there."""
        self.queue.check_usable()
        status, found = hip.hipPointerGetAttributes(address)
        if status != hip.hipError_t.hipSuccess:  # Some releases say "unregistered" instead.
            hip.hipGetLastError()
            return "cpu", None
        return "hip_managed" if found.isManaged else _SPACES.get(found.type, "cpu"), found.device

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        limits = (self.queue.attribute(f"MaxTexture3D{a}") for a in ("Width", "Height", "Depth"))
        return self._filters_textures and all(
            extent <= limit for extent, limit in zip(shape_3d, limits, strict=True)
        )

    @functools.cached_property
    def _filters_textures(self) -> bool:
        """gfx942 has no images. gfx90a declares them, but refuses to filter one."""
        if not self.queue.attribute("ImageSupport"):
            return False
        try:
            self.create_texture_image((2, 2, 2))
        except RuntimeError:
            return False
        return True

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> HipTexture:
        return self.retrying(HipTexture, self.queue, shape_3d)

    def cache_target(self) -> str:
        return self._target

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        source, fast_math = self.source(plan, is_disjoint=is_disjoint), plan.program.fast_math
        return [hiprtc.compile_source(source, self.architecture, fast_math=fast_math)]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> "HipExecutable":
        return self.retrying(HipExecutable, self.queue, plan, artifact[0])

    def recover(self, status: int) -> None:
        """After a failed native launch: returns if it is worth another try."""
        if status != hip.hipError_t.hipErrorOutOfMemory or not self.pool.release():
            raise_for_status(status)
        hip.hipGetLastError()

    def new_mailbox(self) -> Mailbox:
        return new_mailbox(self.queue, self.allocate_array(u32, (FaultRecord.SIZE,)))

    def synchronize(self) -> None:
        if self.queue.is_usable:  # A forked child has queued nothing.
            self.faults.wait(self.queue.synchronize)

    def async_marker(self) -> Marker | None:
        return self.faults.marker(lambda: Event(self.queue)) if self.queue.is_usable else None


class HipExecutable(GpuExecutable):
    def __init__(self, queue: Queue, plan: Plan, image: bytes) -> None:
        super().__init__(plan)
        module = queue.call(hip.hipModuleLoadData, image)
        weakref.finalize(self, _unload, queue, module, image).atexit = False
        self._records, self._functions = [], []
        for step in plan.steps:
            function = call(hip.hipModuleGetFunction, module, step.entry.encode())
            self._functions.append(function)
            self._records.append(kernel_record(int(function), step))

    def launch(
        self, backend: HipBackend, number: int, call: Call, groups: int, threads: int
    ) -> None:
        packed = call.pack(self.steps[number])
        words = word_addresses(packed)
        shape = groups, 1, 1, threads, 1, 1, 0  # Grid, block, shared bytes.
        launch = hip.hipModuleLaunchKernel, self._functions[number], *shape, STREAM
        backend.queue.call(*launch, ctypes.addressof(words), None)

    def _native(self, backend: HipBackend) -> NativeLaunches:
        return native_launches("gpu", backend.queue.record, self._records, backend.recover)


def _unload(queue: Queue, module: Any, image: bytes) -> None:
    """This holds `image` until now, as HIP does not promise to copy it."""
    queue.dispose((hip.hipModuleUnload, module))
