"""Compiling and queueing kernels on an NVIDIA GPU."""

import ctypes
import itertools
import math
import weakref
from typing import Any

from cuda.bindings import driver

from tack.backends.cuda.context import Context, call, start_driver
from tack.backends.cuda.memory import CudaBuffer, CudaTexture
from tack.backends.cuda.nvrtc import compile_source
from tack.backends.host import as_address
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.codegen.interface import Interface, entry_name
from tack.ir import nodes as ir
from tack.ir.types import ScalarType
from tack.runtime.backend import Backend
from tack.runtime.plan import Call, Plan
from tack.runtime.pool import BlockPool


class CudaBackend(Backend):
    name = "cuda"
    label = "CUDA"
    is_numbered = True
    device_memory_spaces = frozenset({"cuda", "cuda_pinned", "cuda_managed"})
    supported_atomic_dtypes = frozenset(type for _, type in CUDA.atomics)
    supports_workgroups = True
    supports_device_reductions = True
    reduction_group_size = ir.WORKGROUP_SIZE

    def __init__(self, ordinal: int) -> None:
        if ordinal >= (count := self.device_count()):
            raise RuntimeError(f"there is no cuda:{ordinal}: the driver reports {count} GPUs")
        self.ordinal = ordinal
        self.memory_domain = self.code_key = (self.name, ordinal)
        context = self.context = Context(ordinal)
        major, minor = (context.attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.max_iterations = context.attribute("MAX_GRID_DIM_X") * ir.WORKGROUP_SIZE
        self._pool = BlockPool(
            lambda size: int(context.call(driver.cuMemAlloc, size)),
            lambda address: context.call(driver.cuMemFree, address),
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

    def allocate_array(self, dtype: ScalarType, shape: tuple[int, ...]) -> CudaBuffer:
        address, size = self._pool.take(math.prod(shape) * dtype.itemsize)
        buffer = CudaBuffer(self.context, address, dtype, math.prod(shape))
        weakref.finalize(buffer, self._pool.give_back, address, size).atexit = False
        return buffer

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> CudaBuffer:
        address = as_address(ptr)
        space = self.memory_space(address)
        if space not in self.device_memory_spaces:
            raise ValueError(
                f"{address:#x} is in ordinary host memory, which {self} cannot address"
            )
        if space == "cuda" and (owner := self._pointer(address, "DEVICE_ORDINAL")) != self.ordinal:
            raise ValueError(f"{address:#x} is in the memory of cuda:{owner}, not of {self}")
        buffer = CudaBuffer(self.context, address, dtype, math.prod(shape))
        buffer.is_shared = True
        return buffer

    def memory_space(self, ptr: int) -> str:
        kind = self._pointer(as_address(ptr), "MEMORY_TYPE")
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
        return CudaTexture(self.context, shape_3d)

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return emit_source(plan.program, CUDA, is_disjoint=is_disjoint)

    def compile(self, plan: Plan, *, is_disjoint: bool) -> "CudaExecutable":
        source = self.source(plan, is_disjoint=is_disjoint)
        image = compile_source(source, self.architecture, fast_math=plan.program.fast_math)
        return CudaExecutable(self.context, plan.program, image)

    def synchronize(self) -> None:
        if self.context.is_usable:  # A forked child has queued nothing.
            self.context.synchronize()


class CudaExecutable:
    def __init__(self, context: Context, program: ir.Program, image: bytes) -> None:
        module = context.call(driver.cuModuleLoadData, image)
        weakref.finalize(self, context.dispose, (driver.cuModuleUnload, module)).atexit = False
        self._launches = []
        for number, launch in enumerate(program.launches):
            function = call(
                driver.cuModuleGetFunction, module, entry_name(program, number).encode()
            )
            interface = Interface(launch)
            sizes = [8] * len(interface.buffers) + [p.type.itemsize for p in interface.params]
            offsets = list(itertools.accumulate(sizes, initial=0))[:-1]
            self._launches.append((function, interface, offsets, ctypes.c_void_p * len(offsets)))

    def run(self, backend: CudaBackend, call: Call) -> None:
        context = backend.context
        for (function, interface, offsets, Pointers), size in zip(
            self._launches, call.sizes, strict=True
        ):
            if not size.iterations:
                continue
            packed = interface.pack(call.addresses(interface.buffers), call.scalars)
            base = ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0
            pointers = Pointers(*[base + offset for offset in offsets])
            groups = size.groups or -(-size.iterations // ir.WORKGROUP_SIZE)
            threads = ir.WORKGROUP_SIZE if size.groups else min(size.iterations, ir.WORKGROUP_SIZE)
            arguments = ctypes.addressof(pointers)
            context.call(
                driver.cuLaunchKernel, function, groups, 1, 1, threads, 1, 1, 0, 0, arguments, 0
            )
        if any(buffer.is_shared for buffer in call.buffers):
            context.synchronize()
