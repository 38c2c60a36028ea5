"""Float `//` and `%`. NumPy runs CPython's method in the operands' own type."""

import numpy as np
import pytest
from support.elementary import (
    DTYPES,
    any_bits,
    apply,
    assert_same_bits,
    floats,
    pairs,
    special_values,
    thinned,
)

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.denormals]


def check(a, b):
    with np.errstate(all="ignore"):
        quotient, remainder = np.floor_divide(a, b), np.remainder(a, b)
    assert_same_bits(apply("floordiv", a, b), quotient, a, b)
    assert_same_bits(apply("mod", a, b), remainder, a, b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_and_zero_divisors(dtype):
    check(*pairs(*[special_values(dtype)] * 2))


@pytest.mark.parametrize("dtype", DTYPES)
def test_quotients_of_every_size(engine, dtype):
    check(*thinned(engine, any_bits(dtype, 20_000, 1), any_bits(dtype, 20_000, 2)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_quotients_that_are_nearly_whole(engine, dtype):
    """Here floor(a / b) is wrong, and past the type's precision so is the true floor."""
    info, random, count = np.finfo(dtype), np.random.default_rng(3), 60_000
    scales = random.choice([1.0, float(info.tiny) / 64, float(info.max) / 2**60], count)
    b = floats(dtype, random.uniform(-4, 4, count) * scales)
    whole = np.rint(np.exp2(random.uniform(-2, info.nmant + 4, count)))
    a = floats(dtype, b * whole * random.choice([-1, 1], count))
    a *= floats(dtype, 1 + random.integers(-1, 2, count) * float(info.eps))
    check(*thinned(engine, a, b, keep=400))


def test_doubles_match_cpython_itself():
    dividends = [1, -1, 0.3, 6, -6, 5.5, -1e-300, 1e16, -1e22, 1e308, 0.0, -0.0]
    a, b = pairs(np.array(dividends), np.array([0.1, -0.1, 3, -3, 1e-5, 1e300]))
    quotients, remainders = zip(*map(divmod, a.tolist(), b.tolist()), strict=True)
    assert_same_bits(apply("floordiv", a, b), quotients, a, b)
    assert_same_bits(apply("mod", a, b), remainders, a, b)
