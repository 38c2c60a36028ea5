"""The devices that the language tests run on.

By default: the reference interpreter, scalar CPU code and SIMD CPU code. With
`TACK_TEST_DEVICE=cuda`, that device instead.
"""

import functools
import importlib.util
import os
from pathlib import Path

import pytest
from corpus.recording import recorded

import tack
from support.devices.pocl_choice import choose_a_working_pocl
from support.toolchains import ARE_DEMANDED
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.ir import passes
from tack.runtime.calls import planner

passes.verifies_each_pass = True

DEVICE = os.environ.get("TACK_TEST_DEVICE", "cpu")
NAMES = ("interpreter", "scalar", "simd") if DEVICE == "cpu" else (DEVICE,)

# Lengths on both sides of every lane count in use (4 to 64).
LENGTHS = (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67)

HAS_NVRTC = importlib.util.find_spec("cuda") is not None
if ARE_DEMANDED and not HAS_NVRTC:
    raise RuntimeError("CI must compile the test kernels with NVRTC: install the cuda extra")

if DEVICE.startswith("opencl"):
    try:
        choose_a_working_pocl(DEVICE)
    except (pytest.skip.Exception, pytest.fail.Exception) as reason:
        raise RuntimeError(f"TACK_TEST_DEVICE={DEVICE} {reason}") from None

if corpus_folder := os.environ.get("TACK_TEST_CORPUS"):
    planner.make_plan = recorded(planner.make_plan, Path(corpus_folder).resolve())


class Scalar(CpuBackend):
    repeats_the_interpreter = True  # So the corpus has its kernels already.


class Drafting(CpuBackend):
    """Starts every kernel that has a draft on it, whoever wrote it and whatever the call's size."""

    repeats_the_interpreter = True

    def __init__(self, num_threads=None):
        super().__init__(num_threads)
        self.code_key = (self.code_key, "drafts")

    def cache_target(self):
        return None

    def build(self, plan, *, is_disjoint):
        draft = self.build_draft(plan, is_disjoint=is_disjoint)
        return draft or super().build(plan, is_disjoint=is_disjoint)


class SimdOnly(CpuBackend):
    """Fails any test in which a parallel loop falls back to scalar code."""

    allows_fallback = False
    repeats_the_interpreter = True

    def compile(self, plan, *, is_disjoint):
        executable = super().compile(plan, is_disjoint=is_disjoint)
        for launch, choice in zip(plan.program.launches, executable.choices, strict=True):
            is_vectorized = choice.lanes > 1 or not launch.loop.indices
            assert is_vectorized or self.allows_fallback, f"{plan.program.name} is {choice}"
        return executable


@functools.cache
def engine_device(name):
    if name == "interpreter":
        return tack.Device(InterpreterBackend())
    if name == "scalar":
        return tack.Device(Scalar(policy="scalar"))
    if name == "draft":
        return tack.Device(Drafting())
    if name == "simd":
        return tack.Device(SimdOnly(policy="simd"))
    return tack.device(name)
