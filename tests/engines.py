"""The devices that the language tests run on.

By default: the reference interpreter, scalar CPU code and SIMD CPU code. With
`TACK_TEST_DEVICE=cuda`, that device instead.
"""

import functools
import importlib.util
import os

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.runtime.environment import flag

DEVICE = os.environ.get("TACK_TEST_DEVICE", "cpu")
NAMES = ("interpreter", "scalar", "simd") if DEVICE == "cpu" else (DEVICE,)

# Lengths on both sides of every lane count in use (4, 8, 16 and 32).
LENGTHS = (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67)

HAS_NVRTC = importlib.util.find_spec("cuda") is not None
if flag("CI") and not HAS_NVRTC:
    raise RuntimeError("CI must compile the test kernels with NVRTC: install the cuda extra")
if HAS_NVRTC:
    from tack.backends.cuda.nvrtc import compile_source


class InterpreterWithNvrtc(InterpreterBackend):
    """Also compiles every kernel for an H100, which needs no GPU, and drops the result."""

    def compile(self, plan, *, is_disjoint):
        types = {buffer.element for buffer in plan.outline.atomic.values()}
        if all(("add", type) in CUDA.atomics for type in types):
            source = emit_source(plan.program, CUDA, is_disjoint=is_disjoint)
            cubin = compile_source(source, 90, fast_math=plan.program.fast_math)
            assert cubin.startswith(b"\x7fELF")
        return super().compile(plan, is_disjoint=is_disjoint)


class SimdOnly(CpuBackend):
    """Fails any test in which a parallel loop falls back to scalar code."""

    allows_fallback = False

    def compile(self, plan, *, is_disjoint):
        executable = super().compile(plan, is_disjoint=is_disjoint)
        for launch, choice in zip(plan.program.launches, executable.choices, strict=True):
            is_vectorized = choice.lanes > 1 or not launch.loop.indices
            assert is_vectorized or self.allows_fallback, f"{plan.program.name} is {choice}"
        return executable


@functools.cache
def engine_device(name):
    if name == "interpreter":
        uses_nvrtc = HAS_NVRTC and not flag("TACK_TEST_SKIP_NVRTC")
        return tack.Device(InterpreterWithNvrtc() if uses_nvrtc else InterpreterBackend())
    if name == "scalar":
        return tack.Device(CpuBackend(policy="scalar"))
    if name == "simd":
        return tack.Device(SimdOnly(policy="simd"))
    return tack.device(name)
