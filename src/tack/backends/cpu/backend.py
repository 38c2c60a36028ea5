"""Compiling and running kernels on the CPU."""

import ctypes
import functools
import json
import operator
import struct
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tack.backends.cpu.cores import usable_cores
from tack.backends.cpu.memory import LARGE_BYTES, LargeBuffer
from tack.backends.cpu.shared_words import Schedule
from tack.backends.cpu.workers import Launcher, pool_address
from tack.backends.host import HostBackend
from tack.codegen.interface import PRINTER
from tack.ir.machine import Choice, Machine, Policy
from tack.ir.target import CPU
from tack.ir.texts import format_values
from tack.ir.types import SCALAR_TYPES, ScalarType
from tack.runtime.backend import NativeLaunches
from tack.runtime.buffers import HostBuffer
from tack.runtime.jit import jit, load_helper
from tack.runtime.operations import DeviceOperation, Replay
from tack.runtime.plan import Call, Plan
from tack.runtime.system import environment
from tack.runtime.system.locks import LateModule, compiling

if TYPE_CHECKING:
    from tack.backends.cpu import block_copy, replay, scheduler
    from tack.codegen.llvm import module as generator
    from tack.ir.passes.cpu import strategy
else:  # A process that finds all its code in the cache needs none of these.
    block_copy = LateModule("tack.backends.cpu.block_copy")
    replay = LateModule("tack.backends.cpu.replay")
    scheduler = LateModule("tack.backends.cpu.scheduler")
    generator = LateModule("tack.codegen.llvm.module")
    strategy = LateModule("tack.ir.passes.cpu.strategy")

_MAX_THREADS = 4096


class CpuBackend(HostBackend):
    name = "cpu"
    label = "CPU"
    device_options = frozenset({"num_threads"})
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

    def allocate_array(
        self, dtype: ScalarType, shape: tuple[int, ...], exportable: bool = False
    ) -> HostBuffer:
        buffer = super().allocate_array(dtype, shape)
        if buffer.nbytes < LARGE_BYTES or self.num_threads == 1:
            return buffer
        return LargeBuffer(dtype, buffer.values, self._copy_blocks)

    def _copy_blocks(self, arguments: bytes, count: int) -> None:
        self.launch(_block_copy_schedule(), self.pool, arguments, count)

    def replay(self, operations: Sequence[DeviceOperation]) -> Replay:
        return replay.CpuReplay(self, operations)

    def cache_target(self) -> str | None:
        return jit().identity if self.machine == jit().machine else None

    def _module(self, plan: Plan, is_disjoint: bool) -> "generator.Module":
        program, machine, choose = plan.program, self.machine, strategy.strategy_for
        strategies = [choose(each, machine, is_disjoint=is_disjoint) for each in program.launches]
        return generator.Module(program, machine, strategies)

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return self._module(plan, is_disjoint).text

    def optimized_source(self, plan: Plan, *, is_disjoint: bool) -> str:
        module = self._module(plan, is_disjoint)
        return f"{module.summary}{jit().optimize(module.text)}"

    def build(self, plan: Plan, *, is_disjoint: bool) -> list[bytes]:
        module = self._module(plan, is_disjoint)
        description = json.dumps([module.choices, module.local_bytes, module.exports])
        return [description.encode(), jit().assemble(module.text)]

    def load(self, plan: Plan, artifact: Sequence[bytes]) -> "CpuExecutable":
        return CpuExecutable(plan, *artifact)


class CpuExecutable:
    def __init__(self, plan: Plan, description: bytes, image: bytes) -> None:
        choices, local_bytes, exports = json.loads(description)
        self.choices, self._steps = [Choice(*each) for each in choices], plan.steps
        self._library = jit().link(image, exports, {PRINTER: id(_print)})
        self._schedules = []
        for step, choice, nbytes in zip(plan.steps, self.choices, local_bytes, strict=True):
            grain = choice.lanes if step.groups is None else 1
            schedule = _schedule(self._library[step.entry], grain, step.is_predictable)
            schedule[Schedule.LOCAL_BYTES] = nbytes
            if f"{step.entry}.open" in exports:
                schedule[Schedule.OPEN] = self._library[f"{step.entry}.open"]
                schedule[Schedule.MERGE] = self._library[f"{step.entry}.merge"]
            self._schedules.append(schedule)

    def run(self, backend: CpuBackend, call: Call) -> None:
        for step, schedule, size in zip(self._steps, self._schedules, call.sizes, strict=True):
            if size.iterations:
                backend.launch(
                    schedule, backend.pool, call.pack(step), size.groups or size.iterations
                )

    def native(self, backend: CpuBackend) -> NativeLaunches:
        records = [ctypes.addressof(schedule) for schedule in self._schedules]
        return NativeLaunches(backend.launcher, backend.pool, records, recover=None)


def _schedule(entry: int, grain: int, is_predictable: bool) -> "ctypes.Array[ctypes.c_int64]":
    schedule = (ctypes.c_int64 * Schedule.SIZE)()
    schedule[Schedule.ENTRY], schedule[Schedule.GRAIN] = entry, grain
    schedule[Schedule.IS_PREDICTABLE], schedule[Schedule.RATE] = is_predictable, -1
    return schedule


@functools.cache
def _block_copy_schedule() -> "ctypes.Array[ctypes.c_int64]":
    with compiling():
        return _schedule(load_helper("tack_copy_blocks", block_copy), 1, True)


def _print(description: bytes, record: int) -> None:
    template, codes, names = json.loads(description)
    values = struct.unpack(codes, ctypes.string_at(record, struct.calcsize(codes)))
    types = [next(type for type in SCALAR_TYPES if type.name == name) for name in names]
    sys.stdout.write(format_values(template, zip(values, types, strict=True)))
