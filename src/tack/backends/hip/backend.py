"""Compiling and queueing kernels on an AMD GPU."""

import functools

from rocm.bindings import hip

from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.staging import Stager
from tack.backends.gpu.streams import StreamBackend
from tack.backends.hip import hiprtc
from tack.backends.hip.queue import HipQueue, call, start_runtime
from tack.backends.hip.textures import HipTexture
from tack.codegen.c.hip import HIP
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.plan import Plan

_SPACES = {
    hip.hipMemoryType.hipMemoryTypeDevice: "hip",
    hip.hipMemoryType.hipMemoryTypeHost: "hip_pinned",
    hip.hipMemoryType.hipMemoryTypeManaged: "hip_managed",
}
_MAX_GROUPS = (2**32 - 1) // WORKGROUP_SIZE  # A dispatch counts its threads in 32 bits.


class HipBackend(StreamBackend):
    name = "hip"
    label = "HIP"
    dialect = HIP
    device_memory_spaces = frozenset(_SPACES.values())
    supported_atomic_dtypes = frozenset(type for _, type in HIP.atomics)
    # A lane's whole stack, spilled registers included, must stay under 128 KiB.
    max_local_array_bytes = 64 * 1024
    dlpack_anywhere = (DeviceType.ROCM_HOST,)
    texture_class = HipTexture
    commands: HipQueue

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self.dlpack_device = (DeviceType.ROCM.value, ordinal)
        queue = self.commands = HipQueue(ordinal, stream=0)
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
        queue.stager = Stager(
            lambda size: int(queue.call(hip.hipHostMalloc, size, 0)), self.can_reach
        )

    @classmethod
    def device_count(cls) -> int:
        start_runtime()
        return int(call(hip.hipGetDeviceCount))

    @classmethod
    def current_ordinal(cls) -> int:
        start_runtime()
        return int(call(hip.hipGetDevice))

    def device_address(self, address: int, space: str) -> int:
        if space == "hip_pinned":  # Memory that was pinned in place has a second address.
            return int(self.commands.call(hip.hipHostGetDevicePointer, address, 0))
        return address

    def locate(self, address: int) -> tuple[str, int | None]:
        self.commands.check_usable()
        status, found = hip.hipPointerGetAttributes(address)
        if status != hip.hipError_t.hipSuccess:  # Some releases say "unregistered" instead.
            hip.hipGetLastError()
            return "cpu", None
        return "hip_managed" if found.isManaged else _SPACES.get(found.type, "cpu"), found.device

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        limits = (self.commands.attribute(f"MaxTexture3D{a}") for a in ("Width", "Height", "Depth"))
        return self._filters_textures and all(
            extent <= limit for extent, limit in zip(shape_3d, limits, strict=True)
        )

    @functools.cached_property
    def _filters_textures(self) -> bool:
        """gfx942 has no images. gfx90a declares them, but refuses to filter one."""
        if not self.commands.attribute("ImageSupport"):
            return False
        try:
            self.create_texture_image((2, 2, 2))
        except RuntimeError:
            return False
        return True

    def cache_target(self) -> str:
        return self._target

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        source, fast_math = self.source(plan, is_disjoint=is_disjoint), plan.program.fast_math
        return [hiprtc.compile_source(source, self.architecture, fast_math=fast_math)]
