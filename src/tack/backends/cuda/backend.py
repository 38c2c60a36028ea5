"""Compiling and queueing kernels on an NVIDIA GPU."""

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from tack.backends.cuda import nvrtc
from tack.backends.cuda.context import Context, Event, call, raise_for_status, start_driver
from tack.backends.cuda.exportable import ExportableBlock
from tack.backends.cuda.memory import CudaBuffer, CudaTexture, new_mailbox
from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.executable import GpuExecutable, native_launches
from tack.backends.gpu.faults import Mailbox
from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.records import kernel_record, word_addresses
from tack.codegen.c.cuda import CUDA
from tack.ir import nodes as ir
from tack.ir.types import ScalarType
from tack.runtime.addresses import as_address
from tack.runtime.backend import Marker, NativeLaunches
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.exported import ExportedMemory
from tack.runtime.plan import Call, Plan


class CudaBackend(GpuBackend):
    name = "cuda"
    label = "CUDA"
    dialect = CUDA
    device_memory_spaces = frozenset({"cuda", "cuda_pinned", "cuda_managed"})
    supported_atomic_dtypes = frozenset(type for _, type in CUDA.atomics)
    supports_subgroups = True
    supports_shared_atomics = True
    # The driver sets this much aside for every thread that can be resident: 17 GB on an H100.
    max_local_array_bytes = 64 * 1024

    def __init__(self, ordinal: int) -> None:
        self.check_ordinal(ordinal)
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)
        self.dlpack_device = (DeviceType.CUDA.value, ordinal)
        context = self.context = Context(ordinal)
        self.faults = context.faults
        major, minor = (context.attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.max_iterations = context.attribute("MAX_GRID_DIM_X") * ir.WORKGROUP_SIZE
        self.pool = BlockPool(
            lambda size: int(context.call(driver.cuMemAlloc, size)),
            lambda address: context.call(driver.cuMemFree, address),
            wait=context.synchronize,
            limit=context.call(driver.cuMemGetInfo)[1] // 4,
        )

    @functools.cached_property
    def model(self) -> str:  # type: ignore[override]
        name: bytes = call(driver.cuDeviceGetName, 256, self.context.device)
        return name.partition(b"\0")[0].decode()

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
    ) -> CudaBuffer:
        self.context.check_usable()
        size = math.prod(shape)
        if not exportable:
            buffer = CudaBuffer(self.context, 0, dtype, size)
            buffer.address = buffer.borrow(self.pool)
            return buffer
        block = self.retrying(ExportableBlock, self.context, size * dtype.itemsize)
        buffer = CudaBuffer(self.context, block.address, dtype, size)
        buffer.exportable = block
        return buffer

    def export_memory(self, buffer: DeviceBuffer) -> ExportedMemory:
        assert isinstance(buffer, CudaBuffer)
        block = buffer.exportable or self.retrying(ExportableBlock, self.context, buffer.nbytes)
        buffer.exportable = block
        if buffer.address != block.address:
            CudaBuffer(self.context, block.address, buffer.dtype, buffer.size).copy_from(buffer)
            # Memory whose address someone else knows has to stay where it is.
            if buffer.is_borrowed and not buffer.is_shared:
                buffer.move_to(block)
        buffer.share()
        return block.export(buffer.nbytes)

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        is_anywhere = device_type in (DeviceType.CUDA_HOST, DeviceType.CUDA_MANAGED)
        return is_anywhere or super().addresses_dlpack(device_type, device_id)

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> CudaBuffer:
        address = as_address(ptr, may_be_null=0 in shape)
        space = self.memory_space(address)
        if address and space not in self.device_memory_spaces:
            raise ValueError(
                f"{address:#x} is in ordinary host memory, which {self} cannot address"
            )
        if space == "cuda":
            owner = self._pointer_attribute(address, "DEVICE_ORDINAL")
            if owner != self.ordinal:
                raise ValueError(f"{address:#x} is in the memory of cuda:{owner}, not of {self}")
        buffer = CudaBuffer(self.context, address, dtype, math.prod(shape))
        buffer.is_shared = True
        return buffer

    def memory_space(self, ptr: int) -> str:
        kind = self._pointer_attribute(as_address(ptr, may_be_null=True), "MEMORY_TYPE")
        if kind is None:
            return "cpu"
        if self._pointer_attribute(ptr, "IS_MANAGED"):
            return "cuda_managed"
        return "cuda_pinned" if kind == driver.CUmemorytype.CU_MEMORYTYPE_HOST else "cuda"

    def _pointer_attribute(self, address: int, attribute: str) -> int | None:
        """None for memory that the driver does not know."""
        self.context.enter()
        which = getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{attribute}")
        status, value = driver.cuPointerGetAttribute(which, address)
        return int(value) if status == driver.CUresult.CUDA_SUCCESS else None

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        limits = (
            self.context.attribute(f"MAXIMUM_TEXTURE3D_{a}") for a in ("WIDTH", "HEIGHT", "DEPTH")
        )
        return all(extent <= limit for extent, limit in zip(shape_3d, limits, strict=True))

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> CudaTexture:
        return self.retrying(CudaTexture, self.context, shape_3d)

    def cache_target(self) -> str:
        return self._target

    @functools.cached_property
    def _target(self) -> str:
        versions = f"NVRTC {nvrtc.version()} driver {call(driver.cuDriverGetVersion)}"
        return f"sm_{self.architecture} {versions}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        source = self.source(plan, is_disjoint=is_disjoint)
        return [nvrtc.compile_source(source, self.architecture, fast_math=plan.program.fast_math)]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> "CudaExecutable":
        return self.retrying(CudaExecutable, self.context, plan, artifact[0])

    def recover(self, status: int) -> None:
        """After a failed native launch: returns if it is worth another try."""
        if status != driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY or not self.pool.release():
            raise_for_status(status)

    def new_mailbox(self) -> Mailbox:
        return new_mailbox(self.context)

    def synchronize(self) -> None:
        if self.context.is_usable:  # A forked child has queued nothing.
            self.faults.wait(self.context.synchronize)

    def async_marker(self) -> Marker | None:
        return self.faults.marker(lambda: Event(self.context)) if self.context.is_usable else None


class CudaExecutable(GpuExecutable):
    def __init__(self, context: Context, plan: Plan, image: bytes) -> None:
        super().__init__(plan)
        module = context.call(driver.cuModuleLoadData, image)
        weakref.finalize(self, context.dispose, (driver.cuModuleUnload, module)).atexit = False
        self._functions = [
            call(driver.cuModuleGetFunction, module, s.entry.encode()) for s in plan.steps
        ]
        self._records = [
            kernel_record(int(function), step)
            for function, step in zip(self._functions, plan.steps, strict=True)
        ]

    def launch(
        self, backend: CudaBackend, number: int, call: Call, groups: int, threads: int
    ) -> None:
        packed = call.pack(self.steps[number])
        pointers = word_addresses(packed)
        launch = driver.cuLaunchKernel, self._functions[number], groups, 1, 1, threads, 1, 1, 0, 0
        backend.context.call(*launch, ctypes.addressof(pointers), 0)

    def _native(self, backend: CudaBackend) -> NativeLaunches:
        return native_launches("gpu", backend.context.record, self._records, backend.recover)
