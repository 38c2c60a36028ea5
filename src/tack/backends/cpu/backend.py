"""Compiling and running kernels on the CPU."""

import ctypes
import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tack.backends.cpu.cores import usable_cores
from tack.backends.cpu.machine_code import Linked, MachineCode, ScheduleRecord, new_schedule
from tack.backends.cpu.memory import LARGE_BYTES, LargeBuffer
from tack.backends.cpu.workers import Launcher, pool_address
from tack.backends.host import HostBackend
from tack.ir.machine import Machine, Policy
from tack.ir.target import CPU
from tack.ir.types import ScalarType
from tack.runtime.backend import NativeLaunches
from tack.runtime.buffers import HostBuffer
from tack.runtime.disk.entries import code_key
from tack.runtime.jit import jit, load_helper
from tack.runtime.native import site
from tack.runtime.operations import DeviceOperation, Replay
from tack.runtime.plan import Call, Plan
from tack.runtime.system import environment
from tack.runtime.system.locks import LateModule, compiling

if TYPE_CHECKING:
    from tack.backends.cpu import block_copy, building, replay, scheduler, tuning
else:  # A process that finds all its code in the cache, tuned, needs none of these.
    block_copy = LateModule("tack.backends.cpu.block_copy")
    building = LateModule("tack.backends.cpu.building")
    replay = LateModule("tack.backends.cpu.replay")
    scheduler = LateModule("tack.backends.cpu.scheduler")
    tuning = LateModule("tack.backends.cpu.tuning")

_MAX_THREADS = 4096


class CpuBackend(HostBackend):
    name = "cpu"
    label = "CPU"
    device_options = frozenset({"num_threads"})
    supports_shared_atomics = True
    target = CPU

    def __init__(
        self,
        num_threads: int | None = None,
        policy: Policy = "auto",
        machine: Machine | None = None,
    ) -> None:
        """Tests set `policy` and `machine`, to reach code that this processor would not get."""
        if num_threads is None:
            num_threads = environment.integer("TACK_CPU_THREADS")
        elif not hasattr(num_threads, "__index__"):
            raise ValueError(f"num_threads must be an integer, not {num_threads!r}")
        threads = usable_cores() if num_threads is None else operator.index(num_threads)
        self.num_threads = min(max(threads, 1), _MAX_THREADS)
        with compiling():
            self.machine = (machine or jit().machine)._replace(policy=policy)
            self.pool = pool_address(self.num_threads)
            self.launcher = load_helper("tack_cpu_launch", scheduler)
        self.launch = Launcher(self.launcher)
        self.code_key = (self.name, self.machine)

    def prepare_native_calls(self) -> None:
        site.prepare()

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> HostBuffer:
        buffer = HostBuffer.allocate(dtype, shape)
        if buffer.nbytes < LARGE_BYTES or self.num_threads == 1:
            return buffer
        return LargeBuffer(dtype, buffer.values, self._copy_blocks)

    def _copy_blocks(self, arguments: bytes, count: int) -> None:
        self.launch(_block_copy_schedule(), self.pool, arguments, count)

    def replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        return replay.CpuReplay(self, operations)

    def cache_target(self) -> str | None:
        return jit().identity if self.machine == jit().machine else None

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return building.likeliest_module(plan.program, self.machine, is_disjoint=is_disjoint).text

    def optimized_source(self, plan: Plan, *, is_disjoint: bool) -> str:
        module = building.likeliest_module(plan.program, self.machine, is_disjoint=is_disjoint)
        return f"{module.summary}{jit().optimize(module.text)}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        return building.tuned(plan.program, self.machine, is_disjoint=is_disjoint).artifact()

    def build_draft(self, plan: Plan, *, is_disjoint: bool) -> list[bytes] | None:
        if self.machine.policy != "auto":
            return None
        code = building.draft(plan.program, self.machine, is_disjoint=is_disjoint)
        return None if code is None else code.artifact()

    def is_draft(self, executable: "CpuExecutable") -> bool:
        return executable.code.is_draft

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> "CpuExecutable":
        return CpuExecutable(self, plan, MachineCode.of(artifact))


class CpuExecutable:
    def __init__(self, backend: CpuBackend, plan: Plan, code: MachineCode) -> None:
        self.choices, self._steps = code.versions[0].choices, plan.steps
        self.code: Linked | tuning.Tuner
        if code.is_complete and len(code.versions) == 1:
            self.code = Linked(code.versions[0], plan.steps)
        else:
            key = code_key(plan.digest, backend.cache_target(), code.is_disjoint)
            self.code = tuning.Tuner(plan, code, backend.machine, key, backend.launch)
        self._schedules = self.code.schedules

    def run(self, backend: CpuBackend, call: Call) -> None:
        for step, schedule, size in zip(self._steps, self._schedules, call.sizes, strict=True):
            if size.iterations:
                backend.launch(
                    schedule, backend.pool, call.pack(step), size.groups or size.iterations
                )

    def native(self, backend: CpuBackend) -> NativeLaunches:
        records = [ctypes.addressof(schedule) for schedule in self._schedules]
        return NativeLaunches(backend.launcher, backend.pool, records, recover=None)


@functools.cache
def _block_copy_schedule() -> ScheduleRecord:
    with compiling():
        return new_schedule(load_helper("tack_copy_blocks", block_copy), 1, True)
