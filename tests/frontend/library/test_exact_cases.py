"""Results that must be exact: special values, and those that a user can work out by hand."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support.elementary import (
    DTYPES,
    UNARY,
    any_bits,
    apply,
    around,
    assert_same_bits,
    floats,
    pairs,
    special_values,
    thinned,
)

pytestmark = [pytest.mark.parametrize("dtype", DTYPES), pytest.mark.denormals]

INF, NAN, PI = math.inf, math.nan, math.pi

# From annex F of the C standard: the results at -inf, -0, +0 and +inf.
LIMITS = {
    "exp": (0, 1, 1, INF),
    "exp2": (0, 1, 1, INF),
    "log": (NAN, -INF, -INF, INF),
    "log2": (NAN, -INF, -INF, INF),
    "log10": (NAN, -INF, -INF, INF),
    "sin": (NAN, -0.0, 0, NAN),
    "cos": (NAN, 1, 1, NAN),
    "tan": (NAN, -0.0, 0, NAN),
    "asin": (NAN, -0.0, 0, NAN),
    "acos": (NAN, PI / 2, PI / 2, NAN),
    "atan": (-PI / 2, -0.0, 0, PI / 2),
    "sinh": (-INF, -0.0, 0, INF),
    "cosh": (INF, 1, 1, INF),
    "tanh": (-1, -0.0, 0, 1),
}

AT_ONE_AND_MINUS_ONE = {
    "log": (0, NAN),
    "log2": (0, NAN),
    "log10": (0, NAN),
    "asin": (PI / 2, -PI / 2),
    "acos": (0, PI),
    "atan": (PI / 4, -PI / 4),
}


def check(name, expected, *arguments):
    assert_same_bits(apply(name, *arguments), expected, *arguments)


def nans(dtype):
    """Quiet and signalling ones, of both signs."""
    unsigned = f"u{np.dtype(dtype).itemsize}"
    return (any_bits(dtype, 24, 0).view(unsigned) | floats(dtype, INF).view(unsigned)).view(dtype)


@pytest.mark.parametrize("name", UNARY)
def test_special_values(engine, name, dtype):
    info, limits = np.finfo(dtype), LIMITS[name]
    check(name, limits, floats(dtype, [-INF, -0.0, 0, INF]))
    check(name, [NAN] * 24, nans(dtype))
    if name in AT_ONE_AND_MINUS_ONE:
        check(name, AT_ONE_AND_MINUS_ONE[name], floats(dtype, [1, -1]))

    tiny = floats(dtype, [info.smallest_subnormal, info.tiny, 1e-20])
    huge = floats(dtype, [1e15, 2.0**64, info.max])
    if name.startswith("log"):
        check(name, [NAN] * 6, -floats(dtype, tiny, huge))
        return
    tiny = floats(dtype, tiny, -tiny)
    check(name, [limits[2]] * 6 if limits[2] else tiny, tiny)
    if name in ("asin", "acos"):
        huge = floats(dtype, 1 + info.eps, huge[1:])
    if name not in ("sin", "cos", "tan", "atan"):
        check(name, [limits[0]] * 3 + [limits[3]] * 3, floats(dtype, -huge, huge))


def test_special_values_of_atan2(engine, dtype):
    y, x = pairs(*[special_values(dtype)] * 2)
    is_special = (abs(y) == abs(x)) | np.isin(abs(x), [0, INF]) | np.isin(abs(y), [0, INF])
    is_special |= np.isnan(x) | np.isnan(y)
    y, x = y[is_special], x[is_special]
    check("atan2", list(map(math.atan2, y.tolist(), x.tolist())), y, x)


def c_power(x, y):
    """CPython follows C, but raises where C signals."""
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return NAN
        return math.copysign(INF, x) if y % 2 == 1 else INF


def test_special_values_of_pow(engine, dtype):
    x, y = pairs(*[special_values(dtype)] * 2)
    expected = floats(dtype, list(map(c_power, x.tolist(), y.tolist())))
    is_special = np.isin(abs(expected), [0, 1, INF]) | np.isnan(expected)
    assert is_special.sum() > 500
    check("pow", expected[is_special], x[is_special], y[is_special])


@pytest.mark.parametrize("name", ["pow", "atan2", "floordiv", "mod"])
def test_the_bits_of_a_nan_do_not_matter(engine, name, dtype):
    nan, other = pairs(nans(dtype), floats(dtype, [-1, 0, 1, INF]))
    is_power = name == "pow"
    check(name, np.where((other == 0) & is_power, 1, NAN), nan, other)
    check(name, np.where((other == 1) & is_power, 1, NAN), other, nan)


def test_every_power_of_two(engine, dtype):
    info = np.finfo(dtype)
    [k] = thinned(engine, np.arange(info.minexp - info.nmant, info.maxexp))
    powers, k = floats(dtype, np.ldexp(1.0, k)), k.astype(dtype)
    check("exp2", powers, k)
    check("log2", k, powers)
    check("pow", powers, np.full_like(k, 2), k)
    check("pow", powers, np.full_like(k, 0.5), -k)


def test_log10_of_the_float_nearest_each_power_of_ten(engine, dtype):
    reach = 37 if dtype is np.float32 else 307
    k = np.arange(-reach, reach + 2)
    check("log10", k, floats(dtype, [float(f"1e{each}") for each in k]))


def test_a_power_that_the_type_holds_is_exact(engine, dtype):
    end = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(10, k, 10**k) for k in range(23) if 5**k < end]
    for base in range(3, 400):
        for k in (k for k in range(2, 34) if base**k < end):
            fraction = Fraction(base, 256)
            cases += [(-base, k, (-base) ** k), (fraction, k, fraction**k)]
            cases += [(base**2, k / 2, base**k), (fraction**2, 0.5, fraction)]
    x, y, expected = thinned(engine, *[floats(dtype, each) for each in zip(*cases, strict=True)])
    check("pow", expected, x, y)


def test_the_first_power_changes_nothing(engine, dtype):
    [x] = thinned(engine, np.concatenate([any_bits(dtype, 100_000, 1), special_values(dtype)]))
    check("pow", x, x, np.ones_like(x))


def test_results_stay_in_their_range(engine, dtype):
    """Otherwise acos(cos(x)) or sqrt(cosh(x) - 1) could be a NaN."""
    random = np.random.default_rng(2)
    small = np.exp2(random.uniform(-30, 0, 20_000))
    peaks = floats(dtype, around(dtype, np.arange(1, 2000) * PI / 2), small, PI / 2 + small)
    peaks, small, wide = thinned(engine, peaks, floats(dtype, small), floats(dtype, 1 / small))
    assert abs(apply("sin", peaks)).max() <= 1
    assert abs(apply("cos", peaks)).max() <= 1
    assert apply("cosh", small).min() >= 1
    assert apply("exp", -small).max() <= 1
    assert apply("tanh", wide).max() <= 1
    assert apply("atan", wide).max() <= dtype(PI / 2)
