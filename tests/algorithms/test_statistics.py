"""Statistics and histograms against NumPy."""

import math
import statistics
import tracemalloc

import numpy as np
import pytest
from support.algorithms import DTYPES, FLOATS, around, assert_same, random_values

import tack
from tack.algorithms import absmax, count_nonzero, dot, histogram, norm, std, var
from tack.arrays import Components, CountingArray

STATISTICS = (var, std, norm, absmax, count_nonzero)


def check_statistics(data, host, n=None):
    exact = host.astype(np.float64)
    tolerance = 1e-12 if host.dtype == np.float64 else 2e-5
    results = var(data, n), std(data, n), norm(data, 1, n), norm(data, 2, n), dot(data, data, n)
    squares = (exact * exact).sum()
    expected = exact.var(), exact.std(), np.abs(exact).sum(), np.sqrt(squares), squares
    assert results == pytest.approx(expected, rel=tolerance, abs=0)
    greatest = max(map(abs, host.tolist()))
    assert (absmax(data, n), norm(data, math.inf, n)) == (greatest, float(greatest))
    assert count_nonzero(data, n) == np.count_nonzero(host)


def expected_counts(host, bins, low, high):
    inner_edges = np.linspace(low, high, bins + 1)[1:-1]
    values = np.where(host != host, -np.inf, host.astype(np.float64))
    numbers = np.searchsorted(inner_edges, values, side="right")
    return np.bincount(numbers, minlength=bins).astype(np.int32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(device, dtype):
    for n in (1, 2, *around(32, 256, 32 * 256, 1024 * 256)):
        host = random_values(dtype, n + 1)
        host[::7] = 0
        data = tack.array(host)
        check_statistics(data, host[:n], n)
        low, high = float(host[:n].min()), float(host[:n].max())
        counts, edges = histogram(data, 7, n=n)
        assert_same(counts, expected_counts(host[:n], 7, low, high + (low == high)))
        assert_same(edges, np.linspace(low, high + (low == high), 8))


def test_every_engine(engine):
    host = random_values("float32", 300)
    check_statistics(tack.array(host), host)


def test_no_data(device):
    for data, n in ((tack.zeros(0), None), (tack.ones(3), 0)):
        assert math.isnan(var(data, n)) and math.isnan(std(data, n))
        zeros = [norm(data, ord, n) for ord in (1, 2, np.inf)]
        assert [repr(x) for x in (*zeros, absmax(data, n), dot(data, data, n))] == ["0.0"] * 5
        assert repr(count_nonzero(data, n)) == "0"
        assert histogram(data, 3, (0, 1), n)[0].numpy().tolist() == [0, 0, 0]


def test_nan_infinity_and_signed_zero(device):
    with_nan = tack.array([1.0, math.nan, -0.0, 0.0])
    assert all(math.isnan(statistic(with_nan)) for statistic in (var, std, norm, absmax))
    assert count_nonzero(with_nan) == 2
    assert repr(absmax(tack.array([-0.0]))) == "0.0"
    infinite = tack.array([1.0, -math.inf])
    assert math.isnan(var(infinite)) and absmax(infinite) == norm(infinite) == math.inf
    assert var(tack.array([3e30, -3e30])) == math.inf


def test_the_lowest_integer_has_a_magnitude(device):
    assert absmax(tack.array([-128, 5], tack.i8)) == 128


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_variance_survives_a_large_mean_and_a_misleading_sample(device, dtype):
    n = 256 * 1000
    noise = np.random.default_rng(0).normal(size=n)
    misleading = noise.copy()
    misleading[::1000] = 1e4
    for host in (noise + 1e6, misleading, np.arange(n)):
        host = host.astype(dtype)
        tolerance = 100 * float(np.finfo(dtype).eps)
        assert var(tack.array(host)) == pytest.approx(host.astype(float).var(), rel=tolerance)
    for size in (3, 1000, n + 1):
        assert var(tack.full(size, 0.1, dtype)) == 0


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_the_variance_of_integers_that_no_f32_holds(device, dtype):
    limits, noise = np.iinfo(dtype), np.random.default_rng(0).integers(0, 99, 1000).tolist()
    for numbers in (
        [limits.max - each for each in noise],
        [limits.min + each for each in noise],
        [limits.max, limits.min, limits.max],
        [0] + [limits.max - each for each in noise],
    ):
        data = tack.array(np.array(numbers, dtype))
        assert var(data) == pytest.approx(statistics.pvariance(numbers), rel=1e-5)


def test_dot_uses_the_wider_precision(device):
    a, b = tack.array([2**24 + 1, 1]), tack.array(np.array([1.0, 1e-3, 9.0]))
    assert dot(a, b) == 2**24 + 1 + 1e-3
    assert dot(a, tack.array([1, 0])) == 2**24 + 1


def test_vectors_and_matrices_count_as_their_components(device):
    host = random_values("float32", (50, 2, 2))
    pairs = host.reshape(100, 2)
    for data in (
        tack.array(host),
        tack.array(host, tack.mat2(tack.f32)),
        tack.array(host, tack.mat2(tack.f32), layout="soa"),
        Components(pairs[:, 0], pairs[:, 1]),
    ):
        assert var(data) == pytest.approx(host.astype(float).var(), rel=1e-5)
        assert absmax(data, 7) == np.abs(host.ravel()[:7]).max()


def test_an_implicit_f64_array_keeps_its_precision(device):
    data, host = CountingArray(1000, 1e9, 0.125, tack.f64), 1e9 + np.arange(1000) / 8
    check_statistics(data, host)
    assert_same(
        histogram(data, 9, (1e9 + 1, 1e9 + 99))[0], expected_counts(host, 9, 1e9 + 1, 1e9 + 99)
    )


def test_float_statistics_repeat_for_any_thread_count():
    host, results = random_values("float32", 10**6), set()
    for threads in (1, 2, 5):
        with tack.device("cpu", num_threads=threads):
            data = tack.array(host)
            results.add((data.sum(), var(data), norm(data, 1), dot(data, data)))
    assert len(results) == 1


def test_no_statistic_stores_a_value_per_element():
    with tack.device("cpu"):
        data = tack.ones(10**7, tack.u8)  # Large beside what the compiler may allocate meanwhile.
        for statistic in (*STATISTICS, histogram):
            statistic(data)
            tracemalloc.start()
            statistic(data)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert peak < data.nbytes / 10, statistic


def test_histograms_around_every_edge(device):
    for n in around(4096, 65536, 2 * 65536):
        host = random_values("float32", n)
        for bins in (1, 256, 4096, 4097):
            assert_same(
                histogram(tack.array(host), bins, (-3, 5))[0], expected_counts(host, bins, -3, 5)
            )


@pytest.mark.parametrize("bins", [300, 5000])
def test_histograms_on_every_engine(engine, bins):
    host = random_values("float32", 4100)
    host[:4] = np.nan, np.inf, -np.inf, 5
    assert_same(histogram(tack.array(host), bins, (-3, 5))[0], expected_counts(host, bins, -3, 5))


def test_a_histogram_within_its_range_is_numpys(device):
    host = np.random.default_rng(0).integers(0, 1025, 10_000)
    counts, edges = histogram(tack.array(host), 64, (0, 1024))
    expected = np.histogram(host, 64, (0, 1024))
    assert (counts.numpy().tolist(), edges.tolist()) == tuple(each.tolist() for each in expected)


@pytest.mark.parametrize("value", [2.0, 1e30])
def test_equal_values_fall_in_the_first_bin(device, value):
    assert histogram(tack.full(5, value), 2)[0].numpy().tolist() == [5, 0]
