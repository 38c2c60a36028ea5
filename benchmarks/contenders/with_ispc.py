"""Builds kernels.ispc for this processor, with its tasks on OpenMP's threads."""

import ctypes
import platform
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

from benchmarks.contenders.base import Contender
from tack.runtime.jit import jit

_HERE = Path(__file__).parent
_TRIALS = 5


class Ispc(Contender):
    """Each kernel gets the quickest of ISPC's default width and of several vectors at a time."""

    def __init__(self, device):
        super().__init__(device)
        self._libraries = [_build(target) for target in ("host", *_wider_targets())]

    def bind(self, problem, arguments):
        sizes = [arguments[-1].shape[-1]]
        if problem.kernel == "ray_march":
            sizes.append(len(arguments[0]))
        bound = [_as_c(each) for each in (*arguments, *sizes)]

        def seconds(function):
            return min(timeit.repeat(lambda: function(*bound), number=1, repeat=_TRIALS))

        quickest = min((library[problem.name] for library in self._libraries), key=seconds)
        arguments[-1].fill(0)  # The result that is checked must be this one's own.
        return quickest, bound


def _wider_targets():
    if platform.machine().lower() in ("aarch64", "arm64"):
        return ["neon-i32x8"]
    bits = jit().machine.register_bits
    if bits >= 512:
        return ["avx2-i32x16", "avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"]
    return ["avx2-i32x16" if bits >= 256 else "sse4-i32x8"]


def _build(target):
    with tempfile.TemporaryDirectory() as folder:
        ispc = ["ispc", "-O3", "--pic", f"--target={target}", "--woff", _HERE / "kernels.ispc"]
        subprocess.run([*ispc, "-o", "kernels.o"], cwd=folder, check=True)
        cc = ["cc", "-O2", "-fopenmp", "-fPIC", "-shared", _HERE / "ispc_tasks.c", "kernels.o"]
        subprocess.run([*cc, "-lm", "-o", "kernels.so"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/kernels.so")


def _as_c(argument):
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_float(argument) if isinstance(argument, float) else argument
