"""asinh, erf, gamma and their kin. One kernel computes them all, as each takes long to compile."""

import functools
import math

import numpy as np
import pytest
from support.elementary import (
    DTYPES,
    SPECIAL,
    any_bits,
    around,
    assert_same_bits,
    error_in_ulp,
    floats,
    mp,
    special_values,
    thinned,
)

import tack

pytestmark = pytest.mark.denormals


@tack.kernel
def each_function(x, y, out):
    for i in range(len(x)):
        v = x[i]
        out[0, i], out[1, i], out[2, i] = tack.asinh(v), math.acosh(v), atanh(v)  # noqa: F821
        out[3, i], out[4, i], out[5, i] = tack.expm1(v), tack.log1p(v), math.cbrt(v)
        out[6, i], out[7, i] = math.erf(v), tack.erfc(v)
        out[8, i], out[9, i], out[10, i] = math.gamma(v), tack.lgamma(v), math.hypot(v, y[i])


def results(x, y=None):
    out = tack.array(np.zeros((len(SPECIAL), len(x)), x.dtype))
    each_function(tack.array(x), tack.array(x if y is None else y), out)
    return dict(zip(SPECIAL, out.numpy(), strict=True))


@functools.cache
def arguments(dtype):
    """Random ones of every size, and those where a method or the range changes."""
    info, random = np.finfo(dtype), np.random.default_rng(1)
    edges = [0.3466, 0.5, 1, 1.5, 2, 2.5, 4, 6, 7.5, 8, 10.125, 27.25, 35.04, 171.62, 2.0**60]
    x = floats(
        dtype,
        np.exp2(random.uniform(info.minexp - info.nmant, info.maxexp, 40)),
        np.exp2(random.uniform(-info.nmant, 10, 50)),
        1 + random.choice([-1, 1], 20) * np.exp2(random.uniform(-info.nmant, 0, 20)),
        random.uniform(0, 3, 50),
        random.uniform(0, 45, 40),
        around(dtype, [*edges, info.maxexp * math.log(2), info.tiny])[::2],
        [info.max, info.smallest_subnormal, 2.457024738, 180.5],
    )
    x = np.concatenate([x, -x])
    return x, floats(dtype, x * random.uniform(-1, 1, len(x)) ** 3)


@functools.cache
def exact(name, x, y):
    """None outside the domain. mpmath would spend long on a result that no float comes near."""
    is_outside = {"acosh": x < 1, "atanh": abs(x) >= 1, "log1p": x <= -1}.get(name)
    if is_outside or (name.endswith("gamma") and x <= 0 and x == int(x)):
        return None
    if name in ("erf", "erfc", "expm1") or (name == "gamma" and x > 0):
        x = max(-800, min(800, x))
    if name == "cbrt":
        return mp.sign(x) * mp.cbrt(abs(x))
    if name == "lgamma":
        return mp.loggamma(x).real
    return mp.hypot(x, y) if name == "hypot" else getattr(mp, name)(x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_errors_are_within_the_promise(engine, dtype):
    x, y = thinned(engine, *arguments(dtype), keep=40)
    for name, row in results(x, y).items():
        for got, a, b in zip(row.tolist(), x.tolist(), y.tolist(), strict=True):
            if (true := exact(name, a, b)) is None:
                continue
            error = error_in_ulp(got, true, dtype)
            if name == "lgamma" and a < 0 and abs(true) < 1:
                error = abs(got - true) / np.finfo(dtype).eps
            assert error <= 4, f"{name}({a!r}) is {got!r}, off by {error} ULP"


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_follow_c(engine, dtype):
    inf, nan = math.inf, math.nan
    x = floats(dtype, [0.0, -0.0, inf, -inf, nan, 1, -1, 2, -2, -1e30])
    found = results(x)
    with np.errstate(all="ignore"):
        for name in SPECIAL[:6]:
            expected = getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)(x)
            is_special = ~np.isfinite(expected) | (expected == 0) | np.isinf(x)
            assert_same_bits(found[name][is_special], expected[is_special], x[is_special])
    assert_same_bits(found["erf"][:5], [0.0, -0.0, 1, -1, nan], x)
    assert_same_bits(found["erfc"][:5], [1, 1, 0, 2, nan], x)
    assert_same_bits(found["gamma"], [inf, -inf, inf, nan, nan, 1, nan, 1, nan, nan], x)
    assert_same_bits(found["lgamma"], [inf, inf, inf, inf, nan, 0, inf, 0, inf, inf], x)
    a = floats(dtype, [inf, nan, nan, 1, -0.0, -3, 5, 0])
    b = floats(dtype, [nan, -inf, 1, nan, -0.0, 4, -12, -7])
    assert_same_bits(results(a, b)["hypot"], [inf, inf, nan, nan, 0, 5, 13, 7], a, b)


@pytest.mark.parametrize(("dtype", "last"), [(np.float32, 14), (np.float64, 23)])
def test_factorials_and_cubes_are_exact(engine, dtype, last):
    whole = np.arange(1, last + 1).astype(dtype)
    assert results(whole)["gamma"].tolist() == [math.factorial(k) for k in range(last)]
    assert results(-(whole**3) / 8)["cbrt"].tolist() == (-whole / 2).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_engines_agree(engine, dtype):
    random = np.random.default_rng(2)
    parts = [any_bits(dtype, 3000, 3), floats(dtype, random.normal(0, 6, 6000))]
    mixed = np.concatenate([*parts, np.tile(special_values(dtype), 9)])
    x, y = thinned(engine, random.permutation(mixed), random.permutation(mixed), keep=30)
    with tack.device("cpu"):
        expected = results(x, y)
    for name, row in results(x, y).items():
        assert_same_bits(row, expected[name], x, y)


def test_vectors_integers_and_more_sides(engine):
    @tack.kernel
    def mixed(v, out):
        for i in range(len(v)):
            out[i] = tack.log1p(v[i]) + math.hypot(2, v[i], 6) + math.gamma(4)

    v = np.arange(15, dtype=np.float32).reshape(5, 3)
    out = tack.zeros((5, 3))
    mixed(tack.array(v), out)
    np.testing.assert_allclose(out.numpy(), np.log1p(v) + np.sqrt(40 + v * v) + 6, rtol=1e-6)
