"""Launches the CUDA C of kernels.cu through CuPy, with CuPy's default compiler options."""

from pathlib import Path

import cupy
import numpy as np

from benchmarks.contenders.base import Contender

# Threads per block along x, y and z. Rays and orbits diverge least within compact tiles.
_BLOCKS = {
    "stencil": (32, 4, 2),
    "mandelbrot": (8, 16),
    "sphere_tracing": (8, 16),
    "cavity": (256, 1),
}


class CuPy(Contender):
    def __init__(self, device):
        super().__init__(cupy.cuda.Device())
        self._module = cupy.RawModule(code=Path(__file__).with_name("kernels.cu").read_text())

    def bind(self, name, arguments):
        size = arguments[-1].shape[-1]  # Every problem is a line, a square or a cube.
        block = _BLOCKS.get(name, (min(size, 256),))
        grid = tuple(-(-size // threads) for threads in block)
        return self._module.get_function(name), (grid, block, (*arguments, np.int32(size)))

    def upload(self, array):
        return cupy.asarray(array)

    def download(self, array):
        return cupy.asnumpy(array)

    def scalar(self, number):
        return np.float32(number) if isinstance(number, float) else np.int32(number)

    def synchronize(self):
        self.device.synchronize()
