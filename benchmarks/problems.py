"""What is computed: each problem's inputs, its sizes, and its answer in NumPy.

To add one, describe it here and give each contender a kernel of the same name.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import references


class Mismatch(Exception):
    """Two results differ, so their times mean nothing."""


@dataclass(frozen=True)
class Problem:
    name: str
    inputs: Callable  # From a generator and a size to the arguments. The last is the output.
    reference: Callable  # From the arguments to what the output must become.
    sizes: dict[str, int]  # By device; "check" is small enough for the reference.
    tolerance: float = 1e-5  # Relative to the largest expected magnitude.
    outliers: float = 0  # The share that may differ, where rounding decides when a loop ends.

    def arguments(self, size):
        """The same in every process."""
        return self.inputs(np.random.default_rng(0), self.sizes[size])

    def expected(self, size):
        return self.reference(*map(_widened, self.arguments(size)))

    def compare(self, actual, expected, who):
        compare(actual, expected, f"{self.name}, {who}", self.tolerance, self.outliers)


def compare(actual, expected, what, tolerance, outliers=0):
    if actual.shape != expected.shape:
        raise Mismatch(f"{what}: the shapes are {actual.shape} and {expected.shape}")
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        raise Mismatch(f"{what}: not every value is finite")
    is_wrong = np.abs(actual - expected) > tolerance * np.abs(expected).max()
    if (count := np.count_nonzero(is_wrong)) > outliers * expected.size:
        first = tuple(map(int, np.unravel_index(is_wrong.argmax(), is_wrong.shape)))
        raise Mismatch(
            f"{what}: {count:,} of {expected.size:,} values differ;"
            f" at {first}, {actual[first]} against {expected[first]}"
        )


def _widened(argument):
    is_f32 = isinstance(argument, np.ndarray) and argument.dtype == np.float32
    return argument.astype(np.float64) if is_f32 else argument


def _uniform(random, shape, low=0, high=1):
    values = random.random(shape, np.float32)
    values *= high - low
    values += low
    return values


def _zeros(*shape):
    return np.zeros(shape, np.float32)


def _saxpy(random, n):
    return 0.5, _uniform(random, n), _uniform(random, n)


def _stencil(random, n):
    return _uniform(random, (n, n, n)), _zeros(n, n, n)


def _csr(random, n):
    """Rows of 4 to 28 entries near the diagonal, as on a mesh."""
    lengths = random.integers(4, 29, n)
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    columns = np.repeat(np.arange(n, dtype=np.int32), lengths)
    columns += random.integers(-2000, 2001, len(columns), np.int32)
    columns %= n
    return offsets, columns, _uniform(random, len(columns)), _uniform(random, n), _zeros(n)


def _mandelbrot(_, n):
    return 256, np.zeros((n, n), np.int32)


def _black_scholes(random, n):
    spot, strike, years = (_uniform(random, n, *span) for span in ((5, 30), (1, 100), (0.25, 10)))
    return spot, strike, years, 0.02, 0.3, _zeros(2, n)


def _nbody(random, n):
    """A body is x, y, z and mass."""
    return _uniform(random, (n, 4)), 0.01, _zeros(3, n)


def _sphere_tracing(_, n):
    return 96, _zeros(n, n)


def _cavity(random, n):
    before = _uniform(random, (9, n, n), 0.9, 1.1)
    before *= references.WEIGHTS[:, None, None].astype(np.float32)
    return before, 1.25, _zeros(9, n, n)


def _axpby(random, n):
    return 0.5, _uniform(random, n), 0.25, _uniform(random, n), _zeros(n)


def _clamp(random, n):
    return _uniform(random, n), 0.25, 0.75, _zeros(n)


def _objects(random, n):
    """13 scalars, then 30 arrays."""
    return *random.random(13).tolist(), *(_uniform(random, n) for _ in range(29)), _zeros(n)


def _problem(inputs, check, cpu, cuda, **tolerances):
    name = inputs.__name__.removeprefix("_")
    sizes = {"check": check, "cpu": cpu, "cuda": cuda}
    return name, Problem(name, inputs, getattr(references, name), sizes, **tolerances)


# The GPU sizes fill an H100, and those of kernels bound by memory far exceed its 50 MB cache.
KERNELS = dict(
    [
        _problem(_saxpy, 1003, 2**24, 2**26),
        _problem(_stencil, 21, 240, 416),
        _problem(_csr, 503, 2**19, 2**22),
        _problem(_mandelbrot, 75, 1024, 4096, outliers=0.01),
        _problem(_black_scholes, 1003, 2**21, 2**25),
        _problem(_nbody, 203, 8192, 2**18, tolerance=1e-4),
        _problem(_sphere_tracing, 75, 512, 4096, tolerance=5e-3, outliers=0.01),
        _problem(_cavity, 37, 1008, 3072),
    ]
)
# So small that only the call, or the compilation, takes time.
CALLS = dict(_problem(inputs, 8, 8, 8) for inputs in (_axpby, _clamp, _objects))
PROBLEMS = KERNELS | CALLS
