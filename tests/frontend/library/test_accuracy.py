"""Finite arguments, against mpmath."""

import functools
import math

import numpy as np
import pytest
from support.elementary import (
    DTYPES,
    UNARY,
    any_bits,
    apply,
    around,
    closest_to_quarter_turns,
    error_in_ulp,
    exact,
    floats,
    mp,
    thinned,
)

import tack

pytestmark = pytest.mark.denormals
each_type = pytest.mark.parametrize("dtype", DTYPES)


def assert_accurate(engine, name, *arguments):
    promise = 2 if name in ("exp", "log", "sin", "cos") else 4
    arguments = thinned(engine, *arguments)
    results = apply(name, *arguments)
    assert len(results) >= 50
    for got, *given in zip(results.tolist(), *[a.tolist() for a in arguments], strict=True):
        error = error_in_ulp(got, exact(name, *given), results.dtype)
        assert error <= promise, f"{name}{tuple(given)} is {got!r}, off by {error} ULP"


def finite_bits(dtype, count, seed):
    values = any_bits(dtype, 2 * count, seed)
    return values[np.isfinite(values)][:count]


@functools.cache
def hard_arguments(name, dtype):
    """Random ones of every size, and those where a method, an exponent or the range changes."""
    info, random = np.finfo(dtype), np.random.default_rng(1)
    limits = np.array([info.maxexp, info.maxexp + 1, info.minexp, info.minexp - info.nmant - 1])
    steps = np.concatenate([limits, np.arange(-5, 6) / 2, limits - 0.5])
    parts = [
        finite_bits(dtype, 200, 2),
        random.uniform(0, 1, 150),
        random.uniform(0, 10, 150),
        np.exp2(random.uniform(-info.nmant, 30, 150)),
        np.exp2(random.uniform(info.minexp - info.nmant, info.minexp, 20)),
        around(dtype, [info.smallest_subnormal, info.tiny, 0.5, 1, info.max]),
    ]
    if name in ("sin", "cos", "tan"):
        parts += [around(dtype, [*np.arange(1, 17) * math.pi / 4, 2**17, 2**26])]
        parts += [closest_to_quarter_turns(dtype)]
    elif name.startswith("log") or name in ("asin", "acos"):
        parts += [around(dtype, np.sqrt([0.125, 0.5, 2, 8])), random.uniform(0.45, 1.5, 150)]
        parts += [1 + sign * np.exp2(random.uniform(-info.nmant, 0, 50)) for sign in (-1, 1)]
    elif name != "atan":
        unit = 1 if name == "exp2" else math.log(2)
        parts += [around(dtype, steps * unit), around(dtype, 20)]
        parts += [random.uniform(limits[3], limits[2], 50) * unit]
        parts += [random.uniform(0, info.maxexp, 100) * unit]
    x = np.abs(floats(dtype, *parts))
    if name.startswith("log"):
        return x[x > 0]
    if name in ("asin", "acos"):
        x = x[x <= 1]
    elif name.startswith("exp") or name.endswith("h"):
        x = x[x < 1e15]  # Larger ones are slow in mpmath, and are among the special values.
    return np.concatenate([x, -x])


@each_type
@pytest.mark.parametrize("name", UNARY)
def test_one_argument(engine, name, dtype):
    assert_accurate(engine, name, hard_arguments(name, dtype))


@each_type
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_angles_that_cancel_most(engine, name, dtype):
    angles = closest_to_quarter_turns(dtype)
    gaps = [float(abs(exact("sin", x) * exact("cos", x))) for x in angles.tolist()]
    assert min(gaps) < (2**-29 if dtype is np.float32 else 2**-60)
    assert_accurate(engine, name, angles[np.argsort(gaps)[:60]])


@each_type
def test_atan2_in_every_quadrant_and_at_every_ratio(engine, dtype):
    random, extremes = np.random.default_rng(3), finite_bits(dtype, 400, 4)
    near_diagonal = around(dtype, [1, -1])
    with np.errstate(over="ignore"):
        similar = (extremes * random.uniform(-1, 1, 400)).astype(dtype)
    y = floats(dtype, random.normal(size=600), extremes, extremes, near_diagonal)
    x = floats(dtype, random.normal(size=600), extremes[::-1], similar, np.ones(10))
    assert_accurate(engine, "atan2", y, x)


@each_type
def test_pow_for_every_size_of_result(engine, dtype):
    """The logarithm's error is multiplied most where the result is extreme."""
    info, random = np.finfo(dtype), np.random.default_rng(5)
    x = floats(
        dtype,
        np.abs(finite_bits(dtype, 300, 6)),
        np.exp2(random.uniform(info.minexp - info.nmant, info.minexp, 50)),
        random.uniform(0.69, 0.72, 200),
        random.uniform(1.39, 1.43, 200),
        1 + random.choice([-1, 1], 200) * np.exp2(random.uniform(-info.nmant, -1, 200)),
    )
    lowest, doublings = info.minexp - info.nmant - 3, np.log2(x.astype(np.float64))
    sizes = [
        random.uniform(lowest, info.maxexp, len(x)),
        random.uniform(lowest, info.minexp + 3, len(x)),
        random.uniform(info.maxexp - 2, info.maxexp + 1, len(x)),
    ]
    assert_accurate(engine, "pow", np.tile(x, 3), floats(dtype, *[s / doublings for s in sizes]))


@each_type
def test_pow_of_negative_bases_and_of_any_bits(engine, dtype):
    random = np.random.default_rng(7)
    x = floats(dtype, random.uniform(-9, 0, 300), np.abs(finite_bits(dtype, 300, 8)))
    y = floats(dtype, random.integers(-40, 41, 300), finite_bits(dtype, 300, 9))
    assert_accurate(engine, "pow", x, y)


@tack.kernel(fast_math=True)
def reassociated(x, out):
    for i in range(len(x)):
        out[i] = tack.exp(x[i]) + tack.sin(x[i] + 9.0) + tack.log(x[i]) + x[i] ** x[i] + 9.0


@each_type
def test_fast_math_does_not_undo_the_reductions(engine, dtype):
    """Reassociation inside a routine would cancel the constants that round to a whole number."""
    x = np.linspace(0.1, 6, 67).astype(dtype)
    out = tack.array(np.zeros_like(x))
    reassociated(tack.array(x), out)
    expected = np.exp(x) + np.sin(x + 9) + np.log(x) + x**x + 9
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-4)


@each_type
def test_the_measure_counts_places(dtype):
    info = np.finfo(dtype)
    assert error_in_ulp(1 + 3 * float(info.eps), mp.one, dtype) == 3
    assert error_in_ulp(5 * float(info.smallest_subnormal), mp.zero, dtype) == 5
    assert error_in_ulp(math.inf, mp.mpf(float(info.max)), dtype) == 1
    assert error_in_ulp(math.inf, mp.one, dtype) > 4
    assert error_in_ulp(math.nan, mp.one, dtype) > 4
