"""Random numbers: mostly tame, so that results stay informative, and now and then an edge."""

import math

import numpy as np

from fuzz.oracle.scalars import BITS, FLOATS, LIMITS, NUMPY

_INTEGER_EDGES = [
    sign * 2**bits + step for bits in (7, 8, 15, 16, 24, 31, 32, 53, 63) for sign in (1, -1)
    for step in (-1, 0, 1)
]  # fmt: skip
_FLOAT_EDGES = [0.0, math.inf, math.nan, 0.5, 1.0, 1e-30, 1e30, 127.5, 255.5, 2147483520.0]
_FLOAT_EDGES += [2.0**bits for bits in (7, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64)]


def number(rng, type, wildness):
    """A value of `type`, which is an edge with probability `wildness`."""
    is_wild = rng.random() < wildness
    if type in FLOATS:
        if not is_wild:
            return rng.choice([rng.uniform(-9, 9), rng.uniform(-1, 1), rng.randint(-8, 8) / 2])
        info = np.finfo(NUMPY[type])
        extremes = [float(each) for each in (info.max, info.tiny, info.smallest_subnormal)]
        return rng.choice([1, -1]) * rng.choice(_FLOAT_EDGES + extremes)
    lowest, highest = LIMITS[type]
    if not is_wild:
        return rng.randint(max(lowest, -9), rng.choice([3, 9, 70]))
    edges = [each for each in _INTEGER_EDGES if lowest <= each <= highest]
    extreme = rng.choice([lowest, highest, max(lowest, -1), 0, BITS[type]])
    return rng.choice([extreme, rng.choice(edges), rng.randint(lowest, highest)])


def array(rng, type, shape):
    wildness = rng.choice([0.0, 0.1, 0.3, 0.9])
    numbers = [number(rng, type, wildness) for _ in range(math.prod(shape))]
    return np.array(numbers, NUMPY[type]).reshape(shape)


def spelled(value):
    if math.isfinite(value):
        return f"({value!r})"
    return "math.nan" if value != value else "math.inf" if value > 0 else "(-math.inf)"
