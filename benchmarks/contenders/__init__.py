"""The same kernels in Tack and in each peer.

Every contender uses the same algorithm, with one output element to an iteration, on the same data
layout and precision, without fast math. Within that, each is written to suit its compiler.

To add one, subclass `Contender` in a module of its own, and list it in `ENTRIES`.
"""

import importlib.util
import shutil
from dataclasses import dataclass

from benchmarks.worker import Worker


@dataclass(frozen=True)
class Entry:
    """Names a contender, which only its own process imports."""

    name: str
    needs: str  # A package, or a program.
    factory: str
    devices: tuple[str, ...]
    only_kind: str | None = None  # Of problem, if it does not have them all.

    @property
    def is_installed(self):
        return bool(importlib.util.find_spec(self.needs) or shutil.which(self.needs))

    def solves(self, problem):
        return self.only_kind in (None, problem.kind)

    def start(self, device, **variables):
        return Worker(self.factory, device, **variables)


TACK = Entry("Tack", "tack", f"{__name__}.with_tack:Tack", ("cpu", "cuda"))
NUMBA = Entry("Numba", "numba", f"{__name__}.with_numba:Numba", ("cpu",))
TAICHI = Entry("Taichi", "taichi", f"{__name__}.with_taichi:Taichi", ("cpu",))
QUADRANTS = Entry("Quadrants", "quadrants", f"{__name__}.with_quadrants:contender", ("cpu",))
CUDA_C = Entry("CUDA C", "cupy", f"{__name__}.with_cupy:CuPy", ("cuda",))
ISPC = Entry("ISPC", "ispc", f"{__name__}.with_ispc:Ispc", ("cpu",), only_kind="compute")
ENTRIES = (TACK, NUMBA, TAICHI, QUADRANTS, ISPC, CUDA_C)

# For the latency suite: NumPy arrays passed straight to the kernel.
TACK_ON_NUMPY = Entry("Tack on NumPy", "tack", f"{__name__}.with_tack:TackOnNumpy", ("cpu",))
TAICHI_ON_NUMPY = Entry("Taichi", "taichi", f"{__name__}.with_taichi:TaichiOnNumpy", ("cpu",))
