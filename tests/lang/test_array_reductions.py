import math
from fractions import Fraction

import numpy as np
import pytest
from support.arrays import FLOATS, INTEGERS, LAYOUTS, sample
from support.engines import LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("device")


def reductions(a):
    """As text, which tells -0.0 from 0.0, matches NaN, and tells a float from an int."""
    return [repr(result) for result in (a.sum(), a.min(), a.max(), a.mean())]


def integer_oracle(host):
    values = host.reshape(-1).tolist()
    total = sum(values)
    return [repr(x) for x in (total, min(values), max(values), total / len(values))]


def assert_sum_is_within_its_bound(a, host):
    values = [Fraction(x) for x in host.reshape(-1).tolist()]
    error = len(values) * Fraction(float(np.finfo(host.dtype).eps)) / 2
    assert abs(Fraction(a.sum()) - sum(values)) <= error / (1 - error) * sum(map(abs, values))
    assert a.sum() == float(host.dtype.type(a.sum()))
    assert a.mean() == a.sum() / len(values)


@pytest.mark.parametrize("scalar", INTEGERS, ids=repr)
def test_integers_reduce_to_exact_integers(scalar, engine):
    limits = np.iinfo(scalar.numpy_dtype)
    hosts = [sample(n, scalar, seed=n) for n in (*LENGTHS[1:], 600)]
    hosts += [np.full(5, extreme, limits.dtype) for extreme in (limits.min, limits.max)]
    for host in hosts:
        assert reductions(tack.array(host)) == integer_oracle(host)


@pytest.mark.parametrize("scalar", FLOATS, ids=repr)
def test_floats_sum_in_their_own_precision(scalar, engine):
    for n in (*LENGTHS[1:], 600):
        for host in (sample(n, scalar, seed=n), -abs(sample(n, scalar)), abs(sample(n, scalar))):
            a = tack.array(host)
            assert (a.min(), a.max()) == (host.min(), host.max())
            assert_sum_is_within_its_bound(a, host)
    largest = np.finfo(scalar.numpy_dtype).max
    assert tack.full(2, largest).sum() == math.inf


@pytest.mark.parametrize("scalar", FLOATS, ids=repr)
@pytest.mark.denormals
def test_special_values_count_wherever_they_are(scalar, engine):
    tiny, inf = float(np.finfo(scalar.numpy_dtype).smallest_subnormal), math.inf
    for rest, one, total, least, greatest in [
        (1.0, math.nan, math.nan, math.nan, math.nan),
        (inf, -math.nan, math.nan, math.nan, math.nan),
        (0.0, -0.0, 0.0, -0.0, 0.0),
        (-0.0, 0.0, 0.0, -0.0, 0.0),
        (-inf, inf, math.nan, -inf, inf),
        (inf, inf, inf, inf, inf),
        (-inf, -inf, -inf, -inf, -inf),
        (0.0, -tiny, -tiny, -tiny, 0.0),
    ]:
        for position in (0, 17, 66):
            host = np.full(67, rest, scalar.numpy_dtype)
            host[position] = one
            expected = [repr(x) for x in (total, least, greatest, total / 67)]
            assert reductions(tack.array(host)) == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_component_counts(layout):
    for scalar in (tack.i8, tack.i64, tack.u64):
        host = sample((7, 3, 2, 3), scalar)
        a = tack.array(host, tack.mat(2, 3, scalar), layout=layout)
        assert reductions(a) == integer_oracle(host)
    for element, expected in [
        ([0.0, -0.0], ["0.0", "-0.0", "0.0", "0.0"]),
        ([-0.0, 0.0], ["0.0", "-0.0", "0.0", "0.0"]),
        ([1.0, math.nan], ["nan"] * 4),
        ([math.nan, 1.0], ["nan"] * 4),
        ([2.0**127, 2.0**127], ["inf", repr(2.0**127), repr(2.0**127), "inf"]),
    ]:
        assert reductions(tack.array([element], tack.vec2(), layout=layout)) == expected


def test_an_array_without_dimensions_reduces_to_its_element():
    assert reductions(tack.array(-2.5)) == ["-2.5"] * 4
    assert reductions(tack.array([1, 4], tack.vec2(tack.i32))) == ["5", "1", "4", "2.5"]


@pytest.mark.parametrize("dtype", [tack.f32, tack.u8, tack.vec3(tack.f64)], ids=repr)
def test_an_empty_array_has_a_sum_but_no_extremes(dtype, engine):
    for shape in [(0,), (3, 0)]:
        a = tack.empty(shape, dtype)
        assert (repr(a.sum()), repr(a.mean())) == ("0" if dtype is tack.u8 else "0.0", "nan")
        for name in ("min", "max"):
            with pytest.raises(ValueError, match=f"an empty array has no {name}"):
                getattr(a, name)()


@pytest.mark.parametrize("reduce", [np.sum, np.mean, np.min, np.max])
def test_numpys_functions_reduce_stored_and_implicit_arrays(reduce):
    host = np.arange(5, dtype=np.float32)
    for a in (tack.array(host), tack.arrays.CountingArray(5, dtype=tack.f32)):
        assert reduce(a) == reduce(host)
    for name, value in (("axis", 0), ("keepdims", True), ("out", np.zeros(()))):
        with pytest.raises(TypeError, match=rf"takes no '{name}'.*\.numpy\(\)"):
            reduce(tack.arrays.CountingArray(5), **{name: value})


def test_a_large_array_is_reduced_whole():
    host = sample(3_000_001, tack.i32)
    a = tack.array(host)
    assert (a.sum(), a.min(), a.max()) == (host.sum(dtype=np.int64), host.min(), host.max())
    # One running f32 total would stop growing at 2**24.
    assert tack.ones(2**24 + 2**20).sum() == 2**24 + 2**20


def test_a_float_sum_has_the_same_bits_for_any_thread_count():
    host = sample(1_000_003, tack.f32)
    sums = set()
    for threads in (1, 2, 5):
        with tack.device("cpu", num_threads=threads):
            sums.update(tack.array(host).sum() for _ in range(3))
    assert len(sums) == 1
