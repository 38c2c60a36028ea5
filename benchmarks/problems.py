"""What is computed: each problem's inputs, its sizes, and its answer in NumPy.

To add one, describe it here and give each contender a kernel of the same name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from benchmarks import references


class Mismatch(Exception):
    """Two results differ, so their times mean nothing."""


@dataclass(frozen=True)
class Problem:
    name: str
    kernel: str  # Problems that differ only in types or layouts share one.
    inputs: Callable  # From a generator and a size to the arguments. The last is the output.
    reference: Callable  # From the arguments to what the output must become.
    sizes: dict[str, int]  # By device; "check" is small enough for the reference.
    kind: str = "call"  # What limits it: "compute", "streaming", "stencil" or "irregular" access.
    updates: int = 0  # How many of the last arguments are both read and written.
    elements: dict[int, int] = field(
        default_factory=dict
    )  # By position: 1 for vectors, 2 matrices.
    tolerance: float = 1e-5  # Relative to the largest expected magnitude.
    outliers: float = 0  # The share that may differ, where rounding decides when a loop ends.

    def arguments(self, size):
        """The same in every process."""
        return self.inputs(np.random.default_rng(0), self.sizes[size])

    def traffic(self, size):
        """The bytes that have to cross the memory bus."""
        sizes = [getattr(each, "nbytes", 0) for each in self.arguments(size)]
        return sum(sizes) + sum(sizes[len(sizes) - self.updates :])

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


def _copy(random, n):
    return _uniform(random, n), _zeros(n)


def _saxpy(random, n):
    return 0.5, _uniform(random, n), _uniform(random, n)


def _particles(random, n):
    return 0.01, _uniform(random, (n, 3), -1, 1), _uniform(random, (n, 3))


def _stencil_2d(random, n):
    return _uniform(random, (n, n)), _zeros(n, n)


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


def _histogram(random, n):
    return random.normal(0.5, 0.1, n).astype(np.float32), np.zeros(256, np.int32)


def _particle_to_grid(random, n):
    """Eight particles to a cell, in no order, in the middle half of each axis of the grid."""
    count = n**3
    positions, velocities = _uniform(random, (count, 3), 0.25, 0.75), _uniform(random, (count, 3))
    return positions, velocities, _uniform(random, (count, 3, 3), -1, 1), _zeros(n, n, n, 4)


def _monte_carlo(_, n):
    return 256, _zeros(n)


def _ray_march(_, n):
    side = n // 4
    z, y, x = np.ogrid[0 : 9 : side * 1j, 0 : 9 : side * 1j, 0 : 9 : side * 1j]
    gyroid = np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)
    return np.exp(-4 * gyroid**2).astype(np.float32), 128, _zeros(n, n)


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


def _d3q19(random, n):
    weights = references.WEIGHTS_3D.astype(np.float32)
    before = _uniform(random, (19, n, n, n), 0.9, 1.1)
    before *= weights[:, None, None, None]
    cx, cy, cz = np.array(references.DIRECTIONS_3D, np.int32).T.copy()
    return cx, cy, cz, weights, 1.25, before, _zeros(19, n, n, n)


def _axpby(random, n):
    return 0.5, _uniform(random, n), 0.25, _uniform(random, n), _zeros(n)


def _clamp(random, n):
    return _uniform(random, n), 0.25, 0.75, _zeros(n)


def _objects(random, n):
    """13 scalars, then 30 arrays."""
    return *random.random(13).tolist(), *(_uniform(random, n) for _ in range(29)), _zeros(n)


def _by_component(array):
    """The same vectors, with all x first, then all y, then all z."""
    return np.asfortranarray(array) if isinstance(array, np.ndarray) else array


_VARIANTS = {"": lambda argument: argument, "_f64": _widened, "_soa": _by_component}


def _problem(inputs, check, cpu, cuda, kind="call", variant="", **details):
    def arguments(random, n):
        return tuple(map(_VARIANTS[variant], inputs(random, n)))

    kernel = inputs.__name__.removeprefix("_")
    name, sizes = kernel + variant, {"check": check, "cpu": cpu, "cuda": cuda}
    reference = getattr(references, kernel)
    return name, Problem(name, kernel, arguments, reference, sizes, kind, **details)


_PARTICLES = {"updates": 2, "elements": {1: 1, 2: 1}}

# The GPU sizes fill an H100, and those of kernels bound by memory far exceed its 50 MB cache.
KERNELS = dict(
    [
        _problem(_copy, 1003, 2**24, 2**27, "streaming"),
        _problem(_saxpy, 1003, 2**24, 2**26, "streaming", updates=1),
        _problem(_particles, 203, 2**22, 2**24, "streaming", **_PARTICLES),
        _problem(_particles, 203, 2**22, 2**24, "streaming", "_soa", **_PARTICLES),
        _problem(_stencil_2d, 75, 4000, 10_000, "stencil"),
        _problem(_stencil, 21, 240, 416, "stencil"),
        _problem(_cavity, 37, 1008, 3072, "stencil"),
        _problem(_d3q19, 11, 100, 200, "stencil"),
        _problem(_csr, 503, 2**19, 2**22, "irregular"),
        _problem(_histogram, 1003, 2**23, 2**25, "irregular"),
        _problem(_particle_to_grid, 9, 64, 160, "irregular", elements={0: 1, 1: 1, 2: 2, 3: 1}),
        _problem(_mandelbrot, 75, 1024, 4096, "compute", outliers=0.01),
        _problem(_black_scholes, 1003, 2**21, 2**25, "compute"),
        _problem(_black_scholes, 1003, 2**20, 2**24, "compute", "_f64"),
        _problem(_nbody, 203, 8192, 2**17, "compute", tolerance=1e-4),
        _problem(_nbody, 203, 4096, 2**17, "compute", "_f64", tolerance=1e-6),
        _problem(_sphere_tracing, 75, 512, 4096, "compute", tolerance=5e-3, outliers=0.01),
        _problem(_monte_carlo, 203, 2**16, 2**22, "compute", tolerance=1e-4, outliers=0.01),
        # A GPU's texture units keep only 8 bits of each weight.
        _problem(_ray_march, 75, 256, 1024, "compute", tolerance=5e-3, outliers=0.01),
    ]
)
# So small that only the call, or the compilation, takes time.
CALLS = dict(_problem(inputs, 8, 8, 8) for inputs in (_axpby, _clamp, _objects))
PROBLEMS = KERNELS | CALLS
