"""Data and comparisons for the tests of `tack.algorithms`."""

import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float64")
DTYPES = INTEGERS + FLOATS


def around(*edges):
    return [edge + step for edge in edges for step in (-1, 0, 1)]


def random_values(dtype, shape, seed=0):
    """Integers from the whole of their range, or floats whose sums depend on their order."""
    generator = np.random.default_rng([seed, *np.atleast_1d(shape)])
    if dtype in FLOATS:
        return (generator.normal(size=shape) * 10 ** generator.uniform(-2, 2, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_same(array, expected):
    """The same type, shape and values, down to the sign of zero."""
    actual = np.asarray(array)
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = actual == actual
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))
