"""The GPU of a Mac, as a device."""

import math
from collections.abc import Sequence
from typing import Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.metal.command_buffers import CommandBuffers
from tack.backends.metal.executable import MetalExecutable
from tack.backends.metal.framework import Framework, fork_guard
from tack.backends.metal.memory import Block, Memory, MetalBuffer, MetalTexture
from tack.backends.metal.queue import MetalQueue
from tack.codegen.c.metal import METAL
from tack.ir.types import SCALAR_TYPES, ScalarType, f32
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.exported import ExportedMemory
from tack.runtime.plan import Plan

_LARGEST_TEXTURE = 2048  # Texels along an axis, in every family of GPU.


class MetalBackend(GpuBackend):
    name = "metal"
    label = "Metal"
    is_numbered = False
    dialect = METAL
    supported_dtypes = frozenset(type for type in SCALAR_TYPES if type in METAL.types)
    supported_atomic_dtypes = frozenset(type for _, type in METAL.atomics)
    flushed_dtypes = frozenset({f32})
    max_iterations = 2**32
    max_local_array_bytes = 64 * 1024
    max_shared_array_bytes = 32 * 1024
    dlpack_device = (DeviceType.CPU.value, 0)
    dlpack_refusal = "its kernels need an MTLBuffer, and a pointer does not make one"
    buffer_class, texture_class = MetalBuffer, MetalTexture

    def __init__(self) -> None:
        framework = self._framework = Framework()
        self.model = framework.model
        self.memory_domain = self.code_key = (self.name, self.token)
        memory = Memory(framework, CommandBuffers(framework))
        self.commands, self.pool = MetalQueue(memory), memory.pool
        self._filters_f32 = bool(framework.device.supports32BitFloatFiltering())

    @classmethod
    def device_count(cls) -> int:
        Framework()
        return 1

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> MetalBuffer:
        fork_guard.check()
        if not (hasattr(ptr, "gpuAddress") and hasattr(ptr, "contents")):
            raise TypeError(
                f"Metal wraps pyobjc's MTLBuffer objects, not {type(ptr).__name__}: "
                "for host memory, pass device='cpu'"
            )
        framework, size = self._framework, math.prod(shape)
        with framework.calls():
            if ptr.device().registryID() != framework.device.registryID():
                raise ValueError(f"the MTLBuffer belongs to another GPU than {self.model}")
        if ptr.storageMode() != framework.metal.MTLStorageModeShared:
            raise ValueError("the MTLBuffer must have MTLStorageModeShared, so the CPU can read it")
        if (nbytes := size * dtype.itemsize) > ptr.length():
            raise ValueError(f"the array takes {nbytes:,} bytes, the MTLBuffer {ptr.length():,}")
        buffer = MetalBuffer(self.commands, dtype, size)
        buffer.wrap(Block(ptr))
        return buffer

    def addresses_dlpack(self, device_type: int, device_id: int) -> bool:
        return False

    def export_memory(self, buffer: DeviceBuffer) -> ExportedMemory:
        assert isinstance(buffer, MetalBuffer)
        buffer.leave_pool()
        buffer.share()
        block = buffer.block
        handle = int(self._framework.objc.pyobjc_id(block.native))
        return ExportedMemory(self.name, buffer.nbytes, block.contents.nbytes, handle, "mtl_buffer")

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        return self._filters_f32 and max(shape_3d) <= _LARGEST_TEXTURE

    def cache_target(self) -> str:
        return "MSL 3.0"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        """Metal hands out no compiled library. It keeps a cache of its own, by source text."""
        return [self.source(plan, is_disjoint=is_disjoint).encode()]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> MetalExecutable:
        return MetalExecutable(self._framework, plan, artifact[0].decode())
