"""Runs a GPU's threads: on the device under test, or on the CPU as IR for the interpreter."""

from dataclasses import replace

import numpy as np

import tack
from support.engines import DEVICE
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import toolchain_of
from tack.ir.passes.gpu.threads import lower_to_threads
from tack.runtime.plan import Plan


class Threads(InterpreterBackend):
    """Interprets what the emitter is given for CUDA, and refuses a stray or misaligned access."""

    def __init__(self):
        super().__init__()
        self.tilings = {}  # Of each kernel's first launch.

    def compile(self, plan, *, is_disjoint):
        self.tilings[plan.program.name] = plan.program.launches[0].tiling
        threads = lower_to_threads(plan.program, toolchain_of(CUDA), is_disjoint=is_disjoint)
        body = tuple(node for each in threads for node in each)
        records = [launch.faults.record for launch in plan.program.launches if launch.faults]
        used = plan.outline.used | {record.slot: record for record in records}
        lowered = Plan(replace(plan.outline, used=used), plan.load_program, unoptimized=body)
        return super().compile(lowered, is_disjoint=is_disjoint)


_threads = Threads()
_interpreted = tack.Device(_threads)


def threads_device():
    return _interpreted if DEVICE == "cpu" else tack.device(DEVICE)


def planned(kernel, *arrays):
    """The program that a GPU gets for a call with these NumPy arrays."""
    programs = []

    class Planner(InterpreterBackend):
        def source(self, plan, *, is_disjoint):
            programs.append(plan.program)
            return ""

    with tack.Device(Planner()):
        tack.inspect(kernel, *map(tack.array, arrays))
    return programs[0]


def run(kernel, tiling, *arguments):
    """Checks the type of the tiling, and updates the NumPy arrays among the arguments."""
    with threads_device():
        arrays = {id(a): tack.array(a) for a in arguments if isinstance(a, np.ndarray)}
        kernel(*[arrays.get(id(each), each) for each in arguments])
    assert DEVICE != "cpu" or isinstance(_threads.tilings[kernel.__name__], tiling)
    for each in arguments:
        if id(each) in arrays:
            each[...] = arrays[id(each)].numpy()


def integers(shape, low=-99, high=99, dtype=np.int32):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)
