"""Compiling and running kernels on the CPU."""

import ctypes
import json
import operator
import struct
import sys
from dataclasses import replace
from typing import Literal

from tack.backends.cpu.cores import usable_cores
from tack.backends.cpu.jit import jit
from tack.backends.cpu.schedule import Schedule
from tack.backends.host import HostBackend
from tack.codegen.interface import Interface, entry_name
from tack.codegen.llvm.module import Module
from tack.codegen.llvm.scalar import PRINT_FUNCTION
from tack.ir import nodes as ir
from tack.ir.printer import format_line
from tack.runtime import environment
from tack.runtime.plan import Call, Plan

_MAX_THREADS = 4096


class CpuBackend(HostBackend):
    name = "cpu"
    label = "CPU"
    device_options = frozenset({"num_threads"})
    reduction_group_size = 32

    def __init__(
        self, num_threads: int | None = None, policy: Literal["auto", "scalar", "simd"] = "auto"
    ) -> None:
        if num_threads is None:
            num_threads = environment.integer("TACK_CPU_THREADS")
        elif not hasattr(num_threads, "__index__"):
            raise ValueError(f"num_threads must be an integer, not {num_threads!r}")
        threads = usable_cores() if num_threads is None else operator.index(num_threads)
        self.num_threads = min(max(threads, 1), _MAX_THREADS)
        self._policy = policy
        self.code_key = (self.name, policy)

    def _module(self, plan: Plan, is_disjoint: bool) -> Module:
        machine = replace(jit().machine, policy=self._policy)
        return Module(plan.program, machine, is_disjoint=is_disjoint)

    def source(self, plan: Plan, *, is_disjoint: bool) -> str:
        return self._module(plan, is_disjoint).text

    def optimized_source(self, plan: Plan, *, is_disjoint: bool) -> str:
        module = self._module(plan, is_disjoint)
        return module.summary + str(jit().optimize(module.text))

    def compile(self, plan: Plan, *, is_disjoint: bool) -> "CpuExecutable":
        return CpuExecutable(plan.program, self._module(plan, is_disjoint))


class CpuExecutable:
    def __init__(self, program: ir.Program, module: Module) -> None:
        names = [entry_name(program, number) for number in range(len(program.launches))]
        imports = {PRINT_FUNCTION: ctypes.cast(_PRINT_CALLBACK, ctypes.c_void_p).value or 0}
        self._library = jit().load(module.text, names, imports) if names else None
        self.choices = module.choices
        self._launches = []
        for name, launch, choice in zip(names, program.launches, module.choices, strict=True):
            assert self._library is not None
            has_loops = any(isinstance(n, (ir.For, ir.Loop)) for n in ir.walk(launch.loop.body))
            grain = 1 if launch.partials else choice.lanes
            schedule = Schedule(self._library[name], grain, is_predictable=not has_loops)
            self._launches.append((Interface(launch), schedule))

    def run(self, backend: CpuBackend, call: Call) -> None:
        for (interface, schedule), size in zip(self._launches, call.sizes, strict=True):
            if size.iterations:
                arguments = interface.pack(call.addresses(interface.buffers), call.scalars)
                schedule.run(arguments, size.groups or size.iterations, backend.num_threads)


def _print(description: bytes, record: int) -> None:
    """Through Python's stdout, so that lines keep their order with the script's own."""
    texts, codes = json.loads(description)
    values = struct.unpack(codes, ctypes.string_at(record, struct.calcsize(codes)))
    sys.stdout.write(format_line(texts, list(values)))


_PRINT_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(_print)
