"""The same kernels in Tack and in each peer.

Every contender uses the same algorithm, with one output element to an iteration, on the same data
layout, in f32 and without fast math. Within that, each is written to suit its compiler.

To add one, subclass `Contender` in a module of its own, and list it in `ENTRIES`.
"""

import importlib.util
from dataclasses import dataclass

from benchmarks.worker import Worker


@dataclass(frozen=True)
class Entry:
    """Names a contender, which only its own process imports."""

    name: str
    package: str
    factory: str
    devices: tuple[str, ...]

    @property
    def is_installed(self):
        return importlib.util.find_spec(self.package) is not None

    def start(self, device):
        return Worker(self.factory, device)


TACK = Entry("Tack", "tack", f"{__name__}.with_tack:Tack", ("cpu", "cuda"))
NUMBA = Entry("Numba", "numba", f"{__name__}.with_numba:Numba", ("cpu",))
TAICHI = Entry("Taichi", "taichi", f"{__name__}.with_taichi:Taichi", ("cpu",))
CUDA_C = Entry("CUDA C", "cupy", f"{__name__}.with_cupy:CuPy", ("cuda",))
ENTRIES = (TACK, NUMBA, TAICHI, CUDA_C)

# For the latency suite: NumPy arrays passed straight to the kernel.
TACK_ON_NUMPY = Entry("Tack on NumPy", "tack", f"{__name__}.with_tack:TackOnNumpy", ("cpu",))
TAICHI_ON_NUMPY = Entry("Taichi", "taichi", f"{__name__}.with_taichi:TaichiOnNumpy", ("cpu",))
