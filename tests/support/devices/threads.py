"""Runs a GPU's threads: on the device under test, or on the CPU as IR for the interpreter."""

import numpy as np

import tack
from support.engines import DEVICE
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.threads import as_threads
from tack.runtime.plan import Plan


class Threads(InterpreterBackend):
    """Interprets what the C emitter is given, and refuses any index out of bounds."""

    def __init__(self):
        super().__init__()
        self.tilings = {}  # Of each kernel's first launch.

    def compile(self, plan, *, is_disjoint):
        launches = plan.program.launches
        self.tilings[plan.program.name] = launches[0].tiling
        threads = [as_threads(x, CUDA.shared_atomics, is_disjoint=is_disjoint) for x in launches]
        body = tuple(node for launch in threads for node in launch.body)
        lowered = Plan(plan.outline, plan.load_program, unoptimized=body)
        return super().compile(lowered, is_disjoint=is_disjoint)


_threads = Threads()
_interpreted = tack.Device(_threads)


def run(kernel, tiling, *arguments):
    """Checks the type of the tiling, and updates the NumPy arrays among the arguments."""
    with _interpreted if DEVICE == "cpu" else tack.device(DEVICE):
        arrays = {id(a): tack.array(a) for a in arguments if isinstance(a, np.ndarray)}
        kernel(*[arrays.get(id(each), each) for each in arguments])
    assert DEVICE != "cpu" or isinstance(_threads.tilings[kernel.__name__], tiling)
    for each in arguments:
        if id(each) in arrays:
            each[...] = arrays[id(each)].numpy()


def integers(shape, low=-99, high=99, dtype=np.int32):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)
