"""Compiling and queueing kernels on an Intel GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.memory import GpuBuffer
from tack.backends.level_zero import gpus, ocloc, structures as types
from tack.backends.level_zero.executable import LevelZeroExecutable, native_binary
from tack.backends.level_zero.gpus import Gpu, fork_guard
from tack.backends.level_zero.queue import LevelZeroQueue
from tack.backends.level_zero.textures import LevelZeroTexture, can_filter
from tack.codegen.c.dialect import DIRECT
from tack.codegen.c.opencl import OPENCL, for_intel, without_f64, without_wide_atomics
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType, f32, f64
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.plan import Plan
from tack.runtime.pointers import as_address

# Memory has addresses here, so a part of the scratch memory is passed as any array is.
LEVEL_ZERO = replace(for_intel(without_wide_atomics(OPENCL)), scratch=DIRECT)

# Intel's compiler adds arguments to a kernel that calls a function, and IGC 1.0.12504 ends the
# process if they do not fit.
HIDDEN_ARGUMENTS = 16


class LevelZeroBackend(GpuBackend):
    name = "level_zero"
    label = "Level Zero"
    device_options = frozenset({"external_context"})
    device_memory_spaces = frozenset({"level_zero"})
    supported_atomic_dtypes = frozenset(type for _, type in LEVEL_ZERO.atomics)
    max_local_array_bytes = 64 * 1024  # The driver sets this aside for every resident thread.
    dialect = LEVEL_ZERO
    texture_class = LevelZeroTexture
    commands: LevelZeroQueue

    def __init__(self, ordinal: int, external_context: object = None) -> None:
        if external_context is None:
            self.check_ordinal(ordinal)
            self.commands = LevelZeroQueue.open(gpus.numbered_gpu(ordinal))
        else:
            gpu, handle = gpus.external_gpu(external_context)
            if ordinal not in (0, gpu.ordinal):  # A spec with no number arrives as 0.
                raise ValueError(
                    f"external_context names level_zero:{gpu.ordinal}, not level_zero:{ordinal}"
                )
            self.commands = LevelZeroQueue.open(gpu, handle)
        self.ordinal, self.pool = self.commands.gpu.ordinal, self.commands.pool
        # Another library may have destroyed its context by the time that Python exits.
        self.is_usable_at_exit = not self.commands.list.is_guest
        self.memory_domain = self.code_key = (self.name, self.commands.identity)
        self.dlpack_device = (DeviceType.ONE_API.value, self.ordinal)
        self._declare(self.commands.gpu)

    def _declare(self, gpu: Gpu) -> None:
        self.model = gpu.general.name.decode(errors="replace")
        self.max_iterations = gpu.compute.maxGroupCountX * WORKGROUP_SIZE
        self.max_arguments = gpu.module.maxArgumentsSize // 8 - HIDDEN_ARGUMENTS
        self.max_shared_array_bytes = min(
            self.max_shared_array_bytes, gpu.compute.maxSharedLocalMemory
        )
        if not gpu.module.flags & types.DeviceModuleFlag.FP64:
            self.supported_dtypes -= {f64}
            self.dialect = without_f64(self.dialect)
        flags = {f32: gpu.module.fp32flags, f64: gpu.module.fp64flags}
        self.flushed_dtypes = self.supported_dtypes.intersection(
            type for type in flags if not flags[type] & types.DeviceFpFlag.DENORM
        )
        self.rounds_f32_division = bool(flags[f32] & types.DeviceFpFlag.ROUNDED_DIVIDE_SQRT)

    @classmethod
    def device_count(cls) -> int:
        count = gpus.gpu_count()
        ocloc.version()  # A GPU is of no use without the compiler.
        return count

    # --- Memory ---

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> GpuBuffer:
        if address := as_address(ptr, may_be_null=0 in shape, bits=64):
            self.commands.check_addressable(address)
        buffer = GpuBuffer(self.commands, dtype, math.prod(shape), address)
        if not address:  # Driver 22.43 refuses a null argument, even for an empty buffer.
            buffer.borrow(self.pool)
        buffer.is_shared = True
        return buffer

    def memory_space(self, ptr: int) -> str:
        address = as_address(ptr, may_be_null=True, bits=64)
        return self.name if self.commands.knows(address) else "cpu"

    def release_memory(self) -> None:
        self.commands.list.collect()
        super().release_memory()

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        return can_filter(self.commands.gpu, shape_3d)

    # --- Kernels ---

    def cache_target(self) -> str:
        gpu = self.commands.gpu
        model = f"{gpu.general.vendorId:04x}:{gpu.general.deviceId:04x}"
        has_f64 = " f64" if self.supports_f64 else ""  # The driver can be told to emulate it.
        return f"{model}{has_f64} driver {gpu.driver_version} ocloc {ocloc.version()}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        fork_guard.check()
        source = self.source(plan, is_disjoint=is_disjoint)
        spirv = ocloc.compile_source(source, has_f64=self.supports_f64)
        return [spirv, self.retrying(native_binary, self.commands.list, spirv)]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> LevelZeroExecutable:
        fork_guard.check()
        return self.retrying(LevelZeroExecutable, self.commands.list, plan, artifact)
