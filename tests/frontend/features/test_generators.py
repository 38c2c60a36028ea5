"""`sum`, `min`, `max`, `any` and `all` over generators."""

import math

import numpy as np
import pytest
from support.engines import engine_device

import tack

pytestmark = pytest.mark.scalar_fallback
on_every_engine = pytest.mark.usefixtures("engine")


def in_documented_order(terms):
    """Along the last axis, in the terms' own precision."""
    count = terms.shape[-1]
    whole, total = count - count % 32, np.zeros(terms.shape[:-1], terms.dtype)
    for first in range(0, whole, 512):
        runs = range(first, min(first + 512, whole), 32)
        partials = sum(terms[..., run : run + 32] for run in runs)
        while half := partials.shape[-1] // 2:
            partials = partials[..., :half] + partials[..., half:]
        total = total + partials[..., 0]
    for k in range(whole, count):
        total = total + terms[..., k]
    return total


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@tack.kernel
def row_sums(a, out):
    for i in range(len(out)):
        out[i] = sum(a[i, j] for j in range(a.shape[1]))


@on_every_engine
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_sum_has_the_documented_order(dtype):
    for width in (0, 7, 31, 32, 33, 512, 543, 1100):
        a, out = noise(5, width, dtype=dtype), tack.empty(5, dtype)
        row_sums(tack.array(a), out)
        assert np.array_equal(out.numpy(), in_documented_order(a)), width


@tack.kernel
def sums_of_known_length(a, out):
    for i in range(len(out)):
        scratch = tack.local_array(tack.f32, 32)
        for j in range(32):
            scratch[j] = a[i, j]
        out[i, 0] = sum(scratch[j] for j in range(32))
        out[i, 1] = sum(a[i, j] for j in range(5))
        out[i, 2] = sum(a[i, j] for j in range(69, -1, -1) if a[i, j] > 0)


@on_every_engine
def test_a_known_length_or_a_filter_does_not_change_the_order():
    a, out = noise(9, 70), tack.empty((9, 3))
    sums_of_known_length(tack.array(a), out)
    parts = a[:, :32], a[:, :5], np.maximum(a, 0)[:, ::-1]
    assert np.array_equal(out.numpy().T, [in_documented_order(part) for part in parts])


def survey(a, out):
    for i in range(len(out)):
        n = a.shape[1]
        out[i, 0] = sum(a[i, j] * a[i, j] for j in range(n))
        out[i, 1] = min(a[i, j] - j for j in range(n))
        out[i, 2] = max((a[i, j] for j in range(i, n) if a[i, j] % 7 == 0), default=-99)
        out[i, 3] = any(a[i, j] == 13 for j in range(n))
        out[i, 4] = all(a[i, j] != 5 for j in range(1, n, 2))
        out[i, 5] = sum((a[i, j] > a[i, k] for j in range(n) for k in range(j)), 1000)
        out[i, 6] = max(sum(a[i, j + k] for k in range(3)) for j in range(n - 2))
        out[i, 7] = sum((a[r, c] for r, c in tack.ndindex(i, 3)), start=i)
        out[i, 8] = sum(n for n in range(n)) + sum(sum(i for i in range(i)) for i in range(i)) + n


@on_every_engine
def test_integer_results_are_pythons(monkeypatch):
    a = np.random.default_rng(0).integers(-30, 30, (19, 37))
    out, expected = tack.empty((19, 9), tack.i64), np.empty((19, 9), np.int64)
    tack.kernel(survey)(tack.array(a, tack.i32), out)
    monkeypatch.setattr(tack, "ndindex", np.ndindex)
    survey(a, expected)
    assert np.array_equal(out.numpy(), expected)


@tack.kernel
def byte_sums(a, out):
    for i in range(len(out)):
        out[i] = sum(a[j] for j in range(len(a)))


@on_every_engine
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_an_integer_sum_has_64_bits(dtype):
    a, out = np.full(3, np.iinfo(dtype).max // 2, dtype), tack.empty(1, tack.u64)
    byte_sums(tack.array(a), out)
    assert out[0] == sum(a.tolist()) % 2**64


@tack.kernel
def around(points, sums, lows):
    for i in range(len(points)):
        sums[i] = sum(points[j] - points[i] for j in range(len(points)))
        lows[i] = min(points[j] for j in range(i + 1))


@on_every_engine
def test_terms_may_be_vectors():
    points = noise(40, 3)
    points[0, 1] = np.nan
    sums, lows = tack.empty(40, tack.vec3()), tack.empty(40, tack.vec3())
    around(tack.array(points, tack.vec3()), sums, lows)
    expected = in_documented_order(points.T[None] - points[:, :, None])
    assert np.array_equal(sums.numpy(), expected, equal_nan=True)
    assert np.array_equal(lows.numpy(), np.fmin.accumulate(points), equal_nan=True)


@tack.func
def visit(a, visits, i, j):
    visits[i] += 1
    return a[j]


@tack.kernel
def search(a, visits, out):
    for i in range(len(out)):
        out[i] = any(visit(a, visits, i, j) == i for j in range(len(a) + 5))


@on_every_engine
def test_any_stops_at_the_term_that_decides_it():
    visits, out = tack.zeros(4, tack.i32), tack.zeros(4, tack.i32)
    search(tack.array([2, 0, 3, 1]), visits, out)
    assert (visits.numpy().tolist(), out.numpy().tolist()) == ([2, 4, 1, 3], [1] * 4)


@tack.kernel
def highest(a, limit, out):
    for i in range(len(out)):
        out[i] = max(a[j] for j in range(limit)) + min(a[j] for j in range(len(a)) if a[j] > i)


@on_every_engine
@pytest.mark.parametrize(
    ("limit", "count", "kind", "message"),
    [
        (0, 1, ValueError, r"max\(\) has no terms"),
        (2, 4, ValueError, r"min\(\) has no terms"),
        (4, 1, IndexError, r"a\[j\]: index 3 is outside"),
    ],
)
def test_errors_name_their_cause(limit, count, kind, message):
    with pytest.raises(kind, match=message):
        highest(tack.array([1, 3, 2]), limit, tack.zeros(count, tack.i32))
        tack.sync()


@tack.func
def dot(a, b):
    return sum(a[k] * b[k] for k in range(len(a)))


@tack.kernel
def summarize(a, out):
    mean = sum(a[k] for k in range(len(a))) / len(a)
    out[0] = mean
    out[1] = dot(a, a)
    out[2] = max(a[k] - mean for k in range(len(a)))
    out[3] = sum(a[k] > 0 for k in range(len(a)))
    out[4] = any(a[k] > 3.5 for k in range(len(a))) + 2 * all(a[k] > -9 for k in range(len(a)))


@on_every_engine
def test_outside_a_parallel_loop_it_has_the_same_bits_everywhere():
    a, out = noise(4500), tack.empty(5)
    a[-1] = 4
    summarize(tack.array(a), out)
    mean = math.fsum(a) / len(a)
    expected = [mean, math.fsum(a.astype(float) ** 2), a.max() - mean, np.sum(a > 0), 3]
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-6, atol=1e-7)
    with engine_device("interpreter"):
        reference = tack.empty(5)
        summarize(tack.array(a), reference)
    assert np.array_equal(out.numpy(), reference.numpy())


@tack.kernel
def total(a) -> float:
    return sum(a[i, j] for i, j in tack.ndindex(a.shape[0], a.shape[1]))


def test_outside_a_parallel_loop_it_runs_in_parallel(device):
    assert "parallel for segment" in tack.inspect(total, tack.ones((3, 3)), mode="ir")
    for shape in (0, 3), (3, 0), (1, 1), (2500, 40):
        assert total(tack.ones(shape)) == math.prod(shape)


@tack.kernel(fast_math=True)
def mixed(a, out):
    for i in range(len(out)):
        plain, decaying, watched, peak = 0.0, 0.0, 0.0, 0.0
        for j in range(a.shape[1]):
            plain += a[i, j] * a[i, j]
            decaying = 0.5 * decaying + a[i, j]
            watched += a[i, j]
            peak = max(peak, watched)
        out[i] = [plain, decaying, watched, peak]


def test_fast_math_regroups_no_local_that_is_more_than_a_sum(device):
    a, out = noise(6, 700), tack.empty(6, tack.vec(4))
    mixed(tack.array(a), out)
    running = a.cumsum(axis=1, dtype=float)
    decayed = a @ 0.5 ** np.arange(699, -1, -1)
    expected = [(a * a).sum(axis=1), decayed, running[:, -1], running.max(axis=1, initial=0)]
    np.testing.assert_allclose(out.numpy().T, expected, rtol=1e-4, atol=1e-4)


@tack.kernel
def after_a_loop(out):
    for i in range(len(out)):
        k = 100
        for j in range(2):
            k += j
        out[i] = sum(j + k for j in range(3)) + sum(k for k in range(4)) + k


def test_its_variables_are_its_own(device):
    out = tack.empty(2, tack.i32)
    after_a_loop(out)
    assert out.numpy().tolist() == [3 + 303 + 6 + 101] * 2


def test_a_pair_is_refused_with_a_way_to_find_the_place():
    @tack.kernel
    def with_pairs(a) -> int:
        return max((a[i], i) for i in range(len(a)))[1]

    @tack.kernel
    def as_hinted(a) -> int:
        best = max(a)
        return min(i for i in range(len(a)) if a[i] == best)

    a = np.array([1, 7, 3, 7])
    with pytest.raises(tack.UnsupportedSyntaxError, match=r"(?s)compare tuples.*best = max\(a\)"):
        with_pairs(a)
    assert as_hinted(a) == a.argmax()
