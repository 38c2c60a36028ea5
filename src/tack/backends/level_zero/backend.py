"""Compiling and queueing kernels on an Intel GPU."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tack.backends.gpu.backend import GpuBackend
from tack.backends.gpu.faults import Mailbox
from tack.backends.level_zero import devices, ocloc, structures as types
from tack.backends.level_zero.context import Context
from tack.backends.level_zero.devices import Gpu, fork_guard
from tack.backends.level_zero.loader import raise_for_status
from tack.backends.level_zero.memory import (
    LevelZeroBuffer,
    LevelZeroTexture,
    can_filter,
    new_mailbox,
)
from tack.backends.level_zero.modules import LevelZeroExecutable, native_binary
from tack.backends.level_zero.records import CLOSED
from tack.codegen.c.dialect import DIRECT
from tack.codegen.c.opencl import OPENCL, for_intel, without_f64, without_wide_atomics
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType, f32, f64
from tack.runtime.addresses import as_address
from tack.runtime.backend import Marker
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.plan import Plan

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
    supports_shared_atomics = True
    max_local_array_bytes = 64 * 1024  # The driver sets this aside for every resident thread.
    dialect = LEVEL_ZERO

    def __init__(self, ordinal: int, external_context: object = None) -> None:
        if external_context is None:
            self.check_ordinal(ordinal)
            self.context = Context.open(devices.numbered_gpu(ordinal))
        else:
            gpu, handle = devices.external_gpu(external_context)
            if ordinal not in (0, gpu.ordinal):  # A spec with no number arrives as 0.
                raise ValueError(
                    f"external_context names level_zero:{gpu.ordinal}, not level_zero:{ordinal}"
                )
            self.context = Context.open(gpu, handle)
        self.ordinal, self.pool = self.context.gpu.ordinal, self.context.pool
        self.faults = self.context.faults
        # Another library may have destroyed its context by then.
        self.is_usable_at_exit = not self.context.queue.is_guest
        self.memory_domain = self.code_key = (self.name, self.context.identity)
        self.dlpack_device = (DeviceType.ONE_API.value, self.ordinal)
        self._declare(self.context.gpu)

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
        count = devices.gpu_count()
        ocloc.version()  # A GPU is of no use without the compiler.
        return count

    # --- Memory ---

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> LevelZeroBuffer:
        fork_guard.check()
        return LevelZeroBuffer(self.context, dtype, math.prod(shape))

    def wrap_ptr(self, ptr: Any, dtype: ScalarType, shape: tuple[int, ...]) -> LevelZeroBuffer:
        if address := as_address(ptr, may_be_null=0 in shape, bits=64):
            self.context.check_addressable(address)
        buffer = LevelZeroBuffer(self.context, dtype, math.prod(shape), address)
        buffer.is_shared = True
        return buffer

    def memory_space(self, ptr: int) -> str:
        address = as_address(ptr, may_be_null=True, bits=64)
        return self.name if self.context.knows(address) else "cpu"

    def release_memory(self) -> None:
        self.context.queue.collect()
        super().release_memory()

    def texture_in_hardware(self, shape_3d: tuple[int, ...]) -> bool:
        return can_filter(self.context.gpu, shape_3d)

    def create_texture_image(self, shape_3d: tuple[int, ...]) -> LevelZeroTexture:
        return self.retrying(LevelZeroTexture, self.context, shape_3d)

    # --- Kernels ---

    def cache_target(self) -> str:
        return self._target

    @functools.cached_property
    def _target(self) -> str:
        gpu = self.context.gpu
        model = f"{gpu.general.vendorId:04x}:{gpu.general.deviceId:04x}"
        has_f64 = " f64" if self.supports_f64 else ""  # The driver can be told to emulate it.
        return f"{model}{has_f64} driver {gpu.driver_version} ocloc {ocloc.version()}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        fork_guard.check()
        source = self.source(plan, is_disjoint=is_disjoint)
        spirv = ocloc.compile_source(source, has_f64=self.supports_f64)
        return [spirv, self.retrying(native_binary, self.context.queue, spirv)]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> LevelZeroExecutable:
        fork_guard.check()
        return self.retrying(LevelZeroExecutable, self.context.queue, plan, artifact)

    def recover(self, status: int) -> None:
        """Raise for a status of the native launcher, or return to have the launch tried again."""
        if status == CLOSED:
            self.context.queue.open_to_launcher()
        elif status != types.Result.ERROR_OUT_OF_DEVICE_MEMORY or not self.pool.release():
            raise_for_status(status, "the launch")

    def new_mailbox(self) -> Mailbox:
        return new_mailbox(self.context)

    def synchronize(self) -> None:
        if fork_guard.is_usable:  # A forked child has queued nothing.
            self.faults.wait(self.context.queue.synchronize)

    def async_marker(self) -> Marker | None:
        return self.faults.marker(self.context.queue.marker) if fork_guard.is_usable else None
