"""Launches the CUDA C of kernels.cu through CuPy, with CuPy's default compiler options."""

from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import runtime, texture

from benchmarks.contenders.base import Contender

# Threads per block along x, y and z. Rays and orbits diverge least within compact tiles.
_BLOCKS = {
    "stencil_2d": (64, 4),
    "stencil": (32, 4, 2),
    "mandelbrot": (8, 16),
    "sphere_tracing": (8, 16),
    "ray_march": (8, 16),
    "cavity": (256, 1),
}


class CuPy(Contender):
    def __init__(self, device):
        super().__init__(cupy.cuda.Device())
        self._module = cupy.RawModule(code=Path(__file__).with_name("kernels.cu").read_text())

    def bind(self, problem, arguments):
        threads = size = arguments[-1].shape[-1]  # Along each axis of a line, a square or a cube.
        sizes = [size]
        match problem.kernel:
            case "copy":
                threads = -(-size // 4)
            case "d3q19":
                threads = size**3
            case "histogram" | "particles":
                sizes = [threads := len(arguments[-2])]
            case "particle_to_grid":
                sizes = [threads := len(arguments[0]), len(arguments[-1])]
            case "ray_march":
                sizes.append(len(arguments[0]))
                arguments = [_as_texture(arguments[0]), *arguments[1:]]
        block = _BLOCKS.get(problem.kernel, (min(threads, 256),))
        grid = tuple(-(-threads // each) for each in block)
        function = self._module.get_function(problem.name)
        return function, (grid, block, (*arguments, *map(np.int32, sizes)))

    def upload(self, array, element_rank=0):
        return cupy.asarray(array)

    def download(self, array):
        return cupy.asnumpy(array)

    def scalar(self, number):
        return np.float32(number) if isinstance(number, float) else np.int32(number)

    def synchronize(self):
        self.device.synchronize()


def _as_texture(volume):
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    image = texture.CUDAarray(channel, *volume.shape[::-1])
    image.copy_from(volume)
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=image)
    sampling = texture.TextureDescriptor(
        (runtime.cudaAddressModeClamp,) * 3,
        runtime.cudaFilterModeLinear,
        runtime.cudaReadModeElementType,
    )
    return texture.TextureObject(resource, sampling)
