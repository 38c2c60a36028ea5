"""Compiling and queueing kernels on an NVIDIA GPU."""

import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cuda.bindings import driver

from tack.backends.cuda import nvrtc
from tack.backends.cuda.context import Context, Marker, call, raise_for_status, start_driver
from tack.backends.cuda.exportable import ExportableBlock
from tack.backends.cuda.memory import CudaBuffer, CudaTexture, PooledBuffer
from tack.backends.cuda.records import KernelRecord
from tack.backends.host import as_address
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.ir import nodes as ir
from tack.ir.types import ScalarType
from tack.runtime.backend import Backend, NativeLaunches
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.exported import ExportedMemory
from tack.runtime.locks import import_late
from tack.runtime.plan import Call, Plan
from tack.runtime.pool import BlockPool

Result = TypeVar("Result")


class CudaBackend(Backend):
    name = "cuda"
    label = "CUDA"
    is_numbered = True
    device_memory_spaces = frozenset({"cuda", "cuda_pinned", "cuda_managed"})
    supported_atomic_dtypes = frozenset(type for _, type in CUDA.atomics)
    supports_workgroups = True
    supports_subgroups = True
    supports_shared_atomics = True
    supports_device_reductions = True
    # The driver sets this much aside for every thread that can be resident: 17 GB on an H100.
    max_local_array_bytes = 64 * 1024
    reduction_group_size = ir.WORKGROUP_SIZE

    def __init__(self, ordinal: int) -> None:
        if ordinal >= (count := self.device_count()):
            raise RuntimeError(f"there is no cuda:{ordinal}: the driver reports {count} GPUs")
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)
        self.dlpack_device = (DeviceType.CUDA.value, ordinal)
        context = self.context = Context(ordinal)
        major, minor = (context.attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.max_iterations = context.attribute("MAX_GRID_DIM_X") * ir.WORKGROUP_SIZE
        self._pool = BlockPool(
            lambda size: int(context.call(driver.cuMemAlloc, size)),
            lambda address: context.call(driver.cuMemFree, address),
            wait=context.synchronize,
            limit=context.call(driver.cuMemGetInfo)[1] // 4,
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
    ) -> CudaBuffer:
        self.context.check_usable()
        size = math.prod(shape)
        if not exportable:
            return PooledBuffer(self.context, self._pool, dtype, size)
        block = self._retrying(ExportableBlock, self.context, size * dtype.itemsize)
        buffer = CudaBuffer(self.context, block.address, dtype, size)
        buffer.exportable = block
        return buffer

    def export_memory(self, buffer: DeviceBuffer) -> ExportedMemory:
        assert isinstance(buffer, CudaBuffer)
        block = buffer.exportable or self._retrying(ExportableBlock, self.context, buffer.nbytes)
        buffer.exportable = block
        if buffer.address != block.address:
            CudaBuffer(self.context, block.address, buffer.dtype, buffer.size).copy_from(buffer)
            # Memory whose address someone else knows has to stay where it is.
            if isinstance(buffer, PooledBuffer) and not buffer.is_shared:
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
        if space == "cuda" and (owner := self._pointer(address, "DEVICE_ORDINAL")) != self.ordinal:
            raise ValueError(f"{address:#x} is in the memory of cuda:{owner}, not of {self}")
        buffer = CudaBuffer(self.context, address, dtype, math.prod(shape))
        buffer.is_shared = True
        return buffer

    def memory_space(self, ptr: int) -> str:
        kind = self._pointer(as_address(ptr, may_be_null=True), "MEMORY_TYPE")
        if kind is None:
            return "cpu"
        if self._pointer(ptr, "IS_MANAGED"):
            return "cuda_managed"
        return "cuda_pinned" if kind == driver.CUmemorytype.CU_MEMORYTYPE_HOST else "cuda"

    def _pointer(self, address: int, attribute: str) -> int | None:
        """None for memory that the driver does not know."""
        self.context.enter()
        which = getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{attribute}")
        status, value = driver.cuPointerGetAttribute(which, address)
        return int(value) if status == driver.CUresult.CUDA_SUCCESS else None

    def release_memory(self) -> None:
        self._pool.release()

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        limits = (
            self.context.attribute(f"MAXIMUM_TEXTURE3D_{a}") for a in ("WIDTH", "HEIGHT", "DEPTH")
        )
        return all(extent <= limit for extent, limit in zip(shape_3d, limits, strict=True))

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> CudaTexture:
        return self._retrying(CudaTexture, self.context, shape_3d)

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return emit_source(plan.program, CUDA, is_disjoint=is_disjoint)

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
        return self._retrying(CudaExecutable, self.context, plan, artifact[0])

    def _retrying(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Code and images need memory too, which the pool may be holding."""
        try:
            return action(*arguments)
        except MemoryError:
            self.release_memory()
            return action(*arguments)

    def _recover(self, status: int) -> None:
        if status != driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY or not self._pool.release():
            raise_for_status(status)

    def synchronize(self) -> None:
        if self.context.is_usable:  # A forked child has queued nothing.
            self.context.synchronize()

    def async_marker(self) -> Marker | None:
        return Marker(self.context) if self.context.is_usable else None


class CudaExecutable:
    def __init__(self, context: Context, plan: Plan, image: bytes) -> None:
        module = context.call(driver.cuModuleLoadData, image)
        weakref.finalize(self, context.dispose, (driver.cuModuleUnload, module)).atexit = False
        self._steps = plan.steps
        self._prints = any(step.prints for step in plan.steps)
        self._functions = [
            call(driver.cuModuleGetFunction, module, s.entry.encode()) for s in plan.steps
        ]
        self._records = [
            (ctypes.c_int64 * len(KernelRecord))(
                int(function), len(step.buffers) + len(step.params), step.groups is not None
            )
            for function, step in zip(self._functions, plan.steps, strict=True)
        ]

    def run(self, backend: CudaBackend, call: Call) -> None:
        for step, function, size in zip(self._steps, self._functions, call.sizes, strict=True):
            if not size.iterations:
                continue
            packed = call.pack(step)
            base = ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0
            pointers = (ctypes.c_void_p * (len(packed) // 8))(*range(base, base + len(packed), 8))
            groups = size.groups or -(-size.iterations // ir.WORKGROUP_SIZE)
            threads = ir.WORKGROUP_SIZE if size.groups else min(size.iterations, ir.WORKGROUP_SIZE)
            launch = driver.cuLaunchKernel, function, groups, 1, 1, threads, 1, 1, 0, 0
            backend._retrying(backend.context.call, *launch, ctypes.addressof(pointers), 0)
        if self._prints:
            # The driver hands printed lines to C's stdout only during a wait.
            sys.stdout.flush()
            backend.synchronize()
            ctypes.CDLL(None).fflush(None)
        elif any(buffer.is_shared for buffer in call.buffers):
            backend.synchronize()

    def native(self, backend: CudaBackend) -> NativeLaunches | None:
        if self._prints:
            return None
        # LLVM is imported only once some kernel is called often.
        jit = import_late("tack.runtime.jit")
        launcher = jit.load_helper("tack_cuda_launch", "tack.backends.cuda.launcher")
        records = [ctypes.addressof(record) for record in self._records]
        context = ctypes.addressof(backend.context.record)
        return NativeLaunches(launcher, context, records, backend._recover)
