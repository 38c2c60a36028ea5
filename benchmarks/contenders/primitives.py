"""The parallel primitives of Tack and of each peer, called as their users call them.

A sum or a variance ends as a Python float. A scan writes to an array that exists already.
"""

import importlib
import timeit
import tracemalloc

import numpy as np

import tack
from benchmarks.contenders.base import Contender

BINS, RANGE = 256, (0, 1)
_COMPARED = 100_003  # At most so many elements of a result, evenly spaced.


def inputs(name, n):
    generator = np.random.default_rng(0)
    if name == "scan":
        return generator.integers(-100, 100, n, np.int32), np.zeros(n, np.int32)
    if name == "argsort":
        return (generator.integers(-(2**31), 2**31, n, np.int32),)
    return (generator.random(n, np.float32),)


class _Library(Contender):
    """Has a method for each primitive."""

    def solve(self, name, n):
        function, arguments = getattr(self, name), [self.upload(each) for each in inputs(name, n)]
        self._call = lambda: function(*arguments)
        self._timer, self._count = timeit.Timer(self._call), 1
        result = self._call()
        values = np.array([result]) if isinstance(result, float) else self.download(result)
        return values[:: -(-len(values) // _COMPARED)].astype(np.float64)

    def extra_bytes(self):
        """The most host memory that a call holds at once, with its result."""
        tracemalloc.start()
        self._call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak


class Tack(_Library):
    def upload(self, array):
        return tack.array(array, device=self.device)

    def download(self, array):
        return array.numpy()

    def synchronize(self):
        tack.sync()

    def sum(self, x):
        return x.sum()

    def variance(self, x):
        return tack.algorithms.var(x)

    def scan(self, x, out):
        tack.algorithms.inclusive_scan(x, out, x.size, total=False)
        return out

    def argsort(self, keys):
        return tack.algorithms.argsort(keys)

    def histogram(self, x):
        return tack.algorithms.histogram(x, BINS, RANGE)[0]


class NumPy(_Library):
    library = np

    def sum(self, x):
        return float(x.sum())

    def variance(self, x):
        return float(x.var())

    def scan(self, x, out):
        return self.library.cumsum(x, dtype=x.dtype, out=out)

    def argsort(self, keys):
        return self.library.argsort(keys, kind="stable")

    def histogram(self, x):
        return self.library.histogram(x, BINS, RANGE)[0]


class CuPy(NumPy):
    def __init__(self, device):
        super().__init__(device)
        self.library = importlib.import_module("cupy")

    def upload(self, array):
        return self.library.asarray(array)

    def download(self, array):
        return array.get()

    def synchronize(self):
        self.library.cuda.Device().synchronize()


class PyTorch(_Library):
    def __init__(self, device):
        super().__init__(device)
        self.library = importlib.import_module("torch")

    def upload(self, array):
        return self.library.from_numpy(array).to(self.device)

    def download(self, array):
        return array.cpu().numpy()

    def synchronize(self):
        self.library.cuda.synchronize()

    def sum(self, x):
        return x.sum().item()

    def variance(self, x):
        return x.var(correction=0).item()

    def scan(self, x, out):
        return self.library.cumsum(x, 0, dtype=x.dtype, out=out)

    def argsort(self, keys):
        return keys.argsort(stable=True)

    def histogram(self, x):
        return x.histc(BINS, *RANGE)
