"""Builds kernels.ispc for this processor, with its tasks on OpenMP's threads."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.contenders.base import Contender

_HERE = Path(__file__).parent


class Ispc(Contender):
    def __init__(self, device):
        super().__init__(device)
        with tempfile.TemporaryDirectory() as folder:
            ispc = ["ispc", "-O3", "--pic", "--target=host", "--woff", _HERE / "kernels.ispc"]
            subprocess.run([*ispc, "-o", "kernels.o"], cwd=folder, check=True)
            cc = ["cc", "-O2", "-fopenmp", "-fPIC", "-shared", _HERE / "ispc_tasks.c", "kernels.o"]
            subprocess.run([*cc, "-lm", "-o", "kernels.so"], cwd=folder, check=True)
            self._library = ctypes.CDLL(f"{folder}/kernels.so")

    def bind(self, problem, arguments):
        sizes = [arguments[-1].shape[-1]]
        if problem.kernel == "ray_march":
            sizes.append(len(arguments[0]))
        return self._library[problem.name], [_as_c(each) for each in (*arguments, *sizes)]


def _as_c(argument):
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_float(argument) if isinstance(argument, float) else argument
