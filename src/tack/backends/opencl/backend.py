"""One OpenCL device, with a context and an in-order queue of its own."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.gpu.pool import BlockPool
from tack.backends.opencl import traits
from tack.backends.opencl.driver import (
    POCL_METHOD,
    checked,
    devices,
    fork_guard,
    keep_in_forks,
    new_queue,
)
from tack.backends.opencl.executable import OpenclExecutable
from tack.backends.opencl.memory import (
    TEXEL_FORMAT,
    AddressSpace,
    OpenclBuffer,
    OpenclTexture,
    Region,
)
from tack.backends.opencl.queue import OpenclQueue
from tack.backends.opencl.shared_words import OFFSET_BITS
from tack.frontend.limits import SHARED_ARRAY_BYTES
from tack.ir.types import SCALAR_TYPES, ScalarType
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.plan import Plan


class OpenclBackend(GpuBackend):
    name = "opencl"
    label = "OpenCL"
    arguments_per_scratch = 2  # A memory object, and an offset into it.
    buffer_class = OpenclBuffer
    texture_class = OpenclTexture
    commands: OpenclQueue

    def __init__(self, ordinal: int) -> None:
        self.check_ordinal(ordinal)
        device = self._device = devices()[ordinal]
        self.ordinal, self.model = ordinal, f"{device.name.strip()} ({device.platform.name})"
        if reason := traits.shortcoming(device):
            raise RuntimeError(f"{self}, {self.model}, cannot run kernels: it {reason}")
        self.context = checked(cl.Context, [device])
        self.queue = new_queue(self.context)
        keep_in_forks(self)
        self.memory_domain = self.code_key = (self.name, self.token)
        self.dlpack_device = (DeviceType.OPENCL.value, ordinal)

        self.dialect = traits.dialect(device)
        self.supported_dtypes = frozenset(SCALAR_TYPES).intersection(self.dialect.types)
        self.supported_atomic_dtypes = frozenset(type for _, type in self.dialect.atomics)
        self.flushed_dtypes = traits.flushed_dtypes(device)
        self.rounds_f32_division = traits.rounds_f32_division(device)
        self.supports_locks = traits.supports_locks(device)
        self.max_iterations = traits.max_iterations(device)
        self.max_local_array_bytes = traits.max_local_array_bytes(device)
        self.max_shared_array_bytes = min(device.local_mem_size, SHARED_ARRAY_BYTES)
        self.max_table_bytes = device.max_constant_buffer_size
        self.max_arguments = device.max_parameter_size // 8
        self._options = traits.build_options(device)

        self._addresses = AddressSpace()
        self.commands = OpenclQueue(self.queue, self._addresses.handles.ctypes.data)
        # A plain buffer may get its memory only at its first use, too late for a `MemoryError`.
        # Not in the main queue, where NVIDIA's driver hangs on an allocation behind a user event.
        self._allocations = checked(cl.CommandQueue, self.context)
        self._allocator = ImmediateAllocator(self._allocations)
        # This keeps the pool's regions alive. Otherwise the collector could free one, and its
        # address, together with a buffer that it found in a cycle.
        self._pooled: set[Region] = set()
        self.pool = BlockPool(
            self._allocate,
            self._pooled.remove,  # Dropping it is enough: OpenCL waits for the queue itself.
            wait=self.commands.finish,
            limit=device.global_mem_size // 4,
        )

    @classmethod
    def device_count(cls) -> int:
        return len(devices())

    # --- Memory ---

    def _allocate(self, nbytes: int) -> Region:
        if nbytes > (largest := min(self._device.max_mem_alloc_size, 2**OFFSET_BITS)):
            raise MemoryError(f"an array on {self} has at most {largest:,} bytes, not {nbytes:,}")
        try:
            memory = checked(self._allocator, nbytes)
        except MemoryError:
            # What the pool has dropped is freed only once the queue is past it.
            self.commands.finish()
            memory = checked(self._allocator, nbytes)
        checked(self._allocations.finish)
        self._pooled.add(region := self._addresses.region_of(memory))
        return region

    def release_memory(self) -> None:
        if fork_guard.is_usable:
            super().release_memory()

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> OpenclBuffer:
        fork_guard.check()
        if not isinstance(ptr, cl.MemoryObjectHolder) or ptr.type != cl.mem_object_type.BUFFER:
            given = type(ptr).__name__
            raise TypeError(
                f"OpenCL's memory has no addresses: pass a pyopencl.Buffer, not {given}"
            )
        size = math.prod(shape)
        self._check_memory(ptr, size * dtype.itemsize)
        buffer = OpenclBuffer(self.commands, dtype, size)
        buffer.place(self._addresses.region_of(ptr))
        buffer.is_shared = True
        return buffer

    def wrap_dlpack(self, data: int, byte_offset: int, dtype: ScalarType, size: int) -> GpuBuffer:
        if not size:
            return self.allocate_array(dtype, (0,))
        assert not byte_offset  # A tensor that starts inside a memory object is a view of it.
        return self.wrap_ptr(checked(cl.MemoryObject.from_int_ptr, data), dtype, (size,))

    def _check_memory(self, memory: Any, nbytes: int) -> None:
        if memory.context != self.context:
            raise ValueError(
                f"the buffer is of another OpenCL context: make it in backend_of('{self}').context"
            )
        if memory.size < nbytes:
            raise ValueError(f"the buffer holds {memory.size:,} bytes, and {nbytes:,} are needed")

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        device = self._device
        if not device.image_support or shape_3d[2] < 2:  # A 3D image needed two layers until 1.2.
            return False
        kind = cl.mem_flags.READ_ONLY, cl.mem_object_type.IMAGE3D
        limits = device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
        fits = all(extent <= limit for extent, limit in zip(shape_3d, limits, strict=True))
        return fits and TEXEL_FORMAT in checked(cl.get_supported_image_formats, self.context, *kind)

    # --- Kernels ---

    def cache_target(self) -> str:
        device = self._device
        versions = device.platform.version, device.version, device.driver_version
        return " ".join([self.model, *versions, *self._options, os.getenv(POCL_METHOD, "")])

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        program = self._built(plan, self.source(plan, is_disjoint=is_disjoint))
        return [checked(program.get_info, cl.program_info.BINARIES)[0]]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> OpenclExecutable:
        return OpenclExecutable(plan, self._built(plan, [self._device], list(artifact)))

    def compile(self, plan: Plan, *, is_disjoint: bool) -> OpenclExecutable:
        """Asking for the binary makes some drivers compile a second time."""
        return OpenclExecutable(plan, self._built(plan, self.source(plan, is_disjoint=is_disjoint)))

    def _built(self, plan: Plan, *origin: Any) -> Any:
        options = self._options
        if any(step.needs_whole_workgroups or step.has_teams for step in plan.steps):
            options = options + traits.barrier_options(self._device)
        program = checked(cl.Program, self.context, *origin)
        with warnings.catch_warnings():
            # Some drivers log every build, and a user can do nothing about generated source.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return checked(program.build, options, cache_dir=False)
