"""Compiling and queueing kernels on an NVIDIA GPU."""

import math
from collections.abc import Sequence

from cuda.bindings import driver

from tack.backends.cuda import nvrtc
from tack.backends.cuda.exportable import ExportableBlock
from tack.backends.cuda.graphs import CudaGraph
from tack.backends.cuda.memory import CudaBuffer, CudaTexture
from tack.backends.cuda.queue import CudaQueue, call, start_driver
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.staging import Stager
from tack.backends.gpu.streams import StreamBackend
from tack.codegen.c.cuda import CUDA
from tack.ir import nodes as ir
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.exported import ExportedMemory
from tack.runtime.operations import DeviceOperation, Replay
from tack.runtime.plan import Plan


class CudaBackend(StreamBackend):
    name = "cuda"
    label = "CUDA"
    dialect = CUDA
    device_memory_spaces = frozenset({"cuda", "cuda_pinned", "cuda_managed"})
    supported_atomic_dtypes = frozenset(type for _, type in CUDA.atomics)
    # The driver sets this much aside for every thread that can be resident: 17 GB on an H100.
    max_local_array_bytes = 64 * 1024
    dlpack_anywhere = DeviceType.CUDA_HOST, DeviceType.CUDA_MANAGED
    buffer_class, texture_class = CudaBuffer, CudaTexture
    commands: CudaQueue

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self.dlpack_device = (DeviceType.CUDA.value, ordinal)
        queue = self.commands = CudaQueue(ordinal, stream=0)
        self.model = call(driver.cuDeviceGetName, 256, queue.device).partition(b"\0")[0].decode()
        major, minor = (queue.attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.supports_locks = major >= 7  # From Volta on, a warp's threads advance independently.
        self.max_iterations = queue.attribute("MAX_GRID_DIM_X") * ir.WORKGROUP_SIZE
        self.pool = BlockPool(
            lambda size: int(queue.call(driver.cuMemAlloc, size)),
            lambda address: queue.call(driver.cuMemFree, address),
            wait=queue.finish,
            limit=queue.call(driver.cuMemGetInfo)[1] // 4,
        )
        queue.stager = Stager(
            lambda size: int(queue.call(driver.cuMemHostAlloc, size, 0)), self.can_reach
        )

    @classmethod
    def device_count(cls) -> int:
        start_driver()
        return int(call(driver.cuDeviceGetCount))

    @classmethod
    def current_ordinal(cls) -> int:
        start_driver()
        return int(call(driver.cuCtxGetDevice)) if int(call(driver.cuCtxGetCurrent)) else 0

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> GpuBuffer:
        if not exportable:
            return super().allocate_array(dtype, shape)
        size = math.prod(shape)
        block = self.retrying(ExportableBlock, self.commands, size * dtype.itemsize)
        buffer = CudaBuffer(self.commands, dtype, size, block.address)
        buffer.exportable = block
        return buffer

    def export_memory(self, buffer: DeviceBuffer) -> ExportedMemory:
        assert isinstance(buffer, CudaBuffer)
        block = buffer.exportable or self.retrying(ExportableBlock, self.commands, buffer.nbytes)
        buffer.exportable = block
        if buffer.address != block.address:
            CudaBuffer(self.commands, buffer.dtype, buffer.size, block.address).copy_from(buffer)
            # Memory whose address someone else knows has to stay where it is.
            if buffer.is_pooled and not buffer.is_shared:
                buffer.address, buffer.owner = block.address, block
                buffer.give_back()
        buffer.share()  # This also tells its arrays of the new address.
        return block.export(buffer.nbytes)

    def locate(self, address: int) -> tuple[str, int | None]:
        kind = self._pointer_attribute(address, "MEMORY_TYPE")
        if kind is None:
            return "cpu", None
        if self._pointer_attribute(address, "IS_MANAGED"):
            return "cuda_managed", None
        if kind == driver.CUmemorytype.CU_MEMORYTYPE_HOST:
            return "cuda_pinned", None
        return "cuda", self._pointer_attribute(address, "DEVICE_ORDINAL")

    def _pointer_attribute(self, address: int, attribute: str) -> int | None:
        """None for memory that the driver does not know."""
        self.commands.enter()
        which = getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{attribute}")
        status, value = driver.cuPointerGetAttribute(which, address)
        return int(value) if status == driver.CUresult.CUDA_SUCCESS else None

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        limits = (
            self.commands.attribute(f"MAXIMUM_TEXTURE3D_{a}") for a in ("WIDTH", "HEIGHT", "DEPTH")
        )
        return all(extent <= limit for extent, limit in zip(shape_3d, limits, strict=True))

    def prepare_replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        return CudaGraph(self.commands, operations)

    def cache_target(self) -> str:
        versions = f"NVRTC {nvrtc.version()} driver {call(driver.cuDriverGetVersion)}"
        return f"sm_{self.architecture} {versions}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        source = self.source(plan, is_disjoint=is_disjoint)
        return [nvrtc.compile_source(source, self.architecture, fast_math=plan.program.fast_math)]
