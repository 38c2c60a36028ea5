"""What Python gets from an array or an algorithm is the right number, or a refusal."""

import itertools
import math
import pickle
import statistics
from fractions import Fraction

import numpy as np
import pytest
from support.dlpack import consume

import tack
from tack import algorithms, dataset as td
from tack.arrays import ConstantArray, CountingArray, View
from tack.backends.cpu.backend import CpuBackend
from tack.lang.dlpack import array_to_dlpack, dlpack_to_array

pytestmark = pytest.mark.usefixtures("device")

STAMPS = 1_700_000_000_000_000_001 + np.arange(8) ** 2
TENTH = float(np.float32(0.1))


class WithoutF64(CpuBackend):
    supported_dtypes = CpuBackend.supported_dtypes - {tack.f64}


# --- Integers ---


@pytest.mark.parametrize(
    "host",
    [STAMPS, np.array([-(2**63), -(2**63), 5]), np.array([2**64 - 1, 2**64 - 3], np.uint64)],
    ids=["stamps", "lowest", "highest"],
)
def test_integers_give_exact_results(host):
    a, numbers = tack.array(host), host.tolist()
    results = a.sum(), a.min(), a.max(), algorithms.absmax(a), algorithms.dot(a, a)
    squares = sum(x * x for x in numbers)
    assert results == (sum(numbers), min(numbers), max(numbers), max(map(abs, numbers)), squares)
    assert {type(result) for result in results} == {int}
    assert a.mean() == statistics.mean(map(Fraction, numbers)).__float__()
    assert algorithms.var(a) == float(statistics.pvariance(map(Fraction, numbers)))
    assert algorithms.norm(a) == math.sqrt(squares)


def test_a_sum_of_more_integers_than_one_launch_takes():
    n = 2**30 + 5
    assert ConstantArray(2**31 - 1, n).sum() == n * (2**31 - 1)


def test_a_dot_product_of_signed_and_unsigned_integers():
    a, b = np.array([-(2**31), 2**31 - 1], np.int32), np.array([2**32 - 1, 3], np.uint32)
    assert algorithms.dot(tack.array(a), tack.array(b)) == a.astype(object) @ b.astype(object)


# --- Floats ---


def test_a_long_float_sum_is_accurate():
    n = 2 * 10**8
    tenths, close = ConstantArray(0.1, n), pytest.approx(n * TENTH, rel=4e-7)
    assert tenths.sum() == close
    assert algorithms.norm(tenths, 1) == close
    assert algorithms.dot(tenths, ConstantArray(1.0, n)) == close


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_sums_around_every_tile_edge(dtype):
    for n in (1, 511, 513, 8191, 8192, 8193, 8192 * 128 + 1):
        host = np.full(n, 0.1, dtype)
        exact = float(n * Fraction(host.item(0)))
        assert tack.array(host).sum() == pytest.approx(exact, rel=3 * float(np.finfo(dtype).eps))


def test_a_long_segment_or_run_is_accurate():
    n = 10**7
    tenths, offsets = tack.full(n, 0.1), tack.array([0, n])
    close = pytest.approx(n * TENTH, rel=1e-6)
    assert algorithms.segment_reduce(tenths, offsets)[0] == close
    assert algorithms.segment_scan(tenths, offsets)[-1] == close
    assert algorithms.reduce_by_key(tack.zeros(n, tack.i32), tenths)[1][0] == close


def test_an_infinity_survives_a_long_segment():
    host = np.ones(2000, np.float32)
    host[300] = np.inf
    assert algorithms.segment_reduce(tack.array(host), tack.array([0, 2000]))[0] == np.inf


# --- Histograms ---


def check_histogram(host, bins, bounds):
    counts, edges = algorithms.histogram(tack.array(host), bins, bounds)
    inside = np.clip(host.astype(np.float64), edges[0], edges[-1])
    assert counts.numpy().tolist() == np.histogram(inside, edges)[0].tolist()


@pytest.mark.parametrize("has_f64", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_counts_agree_with_the_edges(device, has_f64, dtype):
    ranges = [(0, 82), (0, 1), (-0.7, 0.3), (10**9, 10**9 + 410), (-3e9, 3e9), (1e-40, 5e-40)]
    with device if has_f64 else tack.Device(WithoutF64()):
        for (low, high), bins in itertools.product(ranges, (2, 10, 41)):
            edges = np.linspace(low, high, bins + 1)
            if dtype is np.float32:
                near = [np.nextafter(edges.astype(dtype), dtype(x)) for x in (-np.inf, np.inf)]
            else:
                near = [edges - 1, edges + 1]
            values = np.concatenate([edges, *near]).clip(-(2**31), 2**31 - 1).astype(dtype)
            if not (low == 1e-40 and tack.get_default_device()._backend.flushed_dtypes):
                check_histogram(np.tile(values, 30), bins, (low, high))


def test_counts_of_doubles_agree_with_the_edges():
    for low, high in [(0, 1), (0.1, 0.7), (1e15, 1e15 + 7), (-1e307, 1e308)]:
        edges = np.linspace(low, high, 11)
        check_histogram(np.r_[edges, np.nextafter(edges, -np.inf)], 10, (low, high))


# --- Segments ---


def test_a_segment_adds_in_the_type_of_out():
    values, offsets = tack.full(602, 200, tack.u8), tack.array([0, 2, 602])
    for dtype in (tack.i64, tack.f32):
        sums = algorithms.segment_reduce(values, offsets, out=tack.empty(2, dtype))
        assert sums.numpy().tolist() == [400, 120_000]
    running = algorithms.segment_scan(values, offsets, out=tack.empty(602, tack.i64))
    assert running.numpy().tolist() == [200, 400, *range(200, 120_001, 200)]
    means = algorithms.segment_reduce(tack.array([1, 2]), tack.array([0, 2]), "mean", tack.empty(1))
    assert means[0] == 1.5


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_segments_mean_does_not_wrap(dtype):
    limits, offsets = np.iinfo(dtype), [0, 3, 5, 12, 612]
    host = np.random.default_rng(0).integers(limits.min, limits.max, 612, dtype)
    host[:5] = [limits.max] * 3 + [limits.min, limits.min + 1]
    parts = [host[start:stop].tolist() for start, stop in itertools.pairwise(offsets)]
    means = algorithms.segment_reduce(tack.array(host), tack.array(offsets), "mean")
    assert means.numpy().tolist() == [int(Fraction(sum(part), len(part))) for part in parts]


# --- What is refused on the way in ---

MASKED = np.ma.masked_equal([3.0, -9999.0, 4.0], -9999.0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tack.array(MASKED),
        lambda: tack.asarray([MASKED, MASKED], tack.vec3()),
        lambda: tack.copyto(tack.zeros(3), MASKED),
        lambda: tack.full(2, MASKED, tack.vec3()),
        lambda: tack.zeros(3).fill(np.ma.masked),
        lambda: tack.from_dlpack(MASKED),
        lambda: tack.from_dlpack(MASKED, copy=True),
        lambda: dlpack_to_array(MASKED),
        lambda: tack.array_from_ptr(MASKED, 3, tack.f64),
        lambda: View(MASKED, 0, 3),
        lambda: td.point_cloud(MASKED.reshape(1, 3)),
        lambda: td.point_cloud(np.eye(3), {"depth": MASKED}),
        lambda: td.PolylineTopology([0, 3], np.ma.masked_equal([0, 1, 2], 1)),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match="masked entries"):
        call()


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_a_list_of_masked_numbers_is_refused():
    with pytest.raises(ValueError, match="masked entries"):
        tack.array([list(MASKED)])


def test_a_masked_array_with_nothing_masked_is_plain_data():
    assert tack.array(np.ma.masked_equal([3, 4], -1), tack.i32).sum() == 7


@pytest.mark.parametrize("number", [256, -1, 2**70, 300.0, math.nan])
def test_a_python_number_must_fit(number):
    a = tack.ones(2, tack.u8)
    for call in (
        lambda: tack.array([[0, number]], tack.u8),
        lambda: tack.full(2, number, tack.u8),
        lambda: tack.full_like(a, number),
        lambda: a.fill(number),
        lambda: tack.copyto(a, [0, number]),
        lambda: algorithms.fill_value(a, number, 2),
        lambda: ConstantArray(number, 2, tack.u8),
    ):
        with pytest.raises(ValueError, match=r"does not fit in tack\.u8"):
            call()
    assert a.numpy().tolist() == [1, 1]


def test_the_ends_of_a_range_and_a_huge_integer_must_fit():
    assert tack.arange(256, dtype=tack.u8)[-1] == 255
    for call in (lambda: tack.arange(257, dtype=tack.u8), lambda: tack.array([10**40], tack.f32)):
        with pytest.raises(ValueError, match="does not fit"):
            call()


@pytest.mark.parametrize("host", [np.ones(3, np.float32), np.ones(3, ">i4"), np.ones(12, np.uint8)])
def test_a_numpy_array_is_not_wrapped_as_another_type(host):
    with pytest.raises(TypeError, match=r"cannot be wrapped as tack\.i32.*view\(np\.int32\)"):
        tack.array_from_ptr(host, 3, tack.i32, device="cpu")


# --- On the way out ---


def test_a_write_that_would_be_lost_is_refused():
    a = tack.zeros(2, tack.vec2())
    for read in (a[0], np.asarray(a), np.asarray(CountingArray(2))):
        with pytest.raises(ValueError, match="read-only"):
            read[0] = 5
    for copy in (a.numpy(), np.array(a), np.array(CountingArray(2))):
        copy[0] = 5
    assert a.max() == 0


def test_a_type_equals_numpys_spellings_of_it():
    dtype = tack.zeros(1).dtype
    for same in (np.float32, np.dtype("f4"), "float32", pickle.loads(pickle.dumps(dtype))):
        assert dtype == same and same == dtype and not dtype != same
    for other in (np.float64, np.int32, float, tack.f64, tack.vec3(), "no type", None, 4):
        assert dtype != other
    assert tack.f64 != None and tack.f64 == float  # noqa: E711, E721


def test_a_read_only_array_exports_only_what_keeps_it_safe():
    host = np.arange(3.0)
    a = tack.array_from_ptr(host, 3, tack.f64, device="cpu")
    for export in (
        a.__dlpack__,
        lambda: a.__dlpack__(max_version=(0, 8)),
        lambda: array_to_dlpack(a),
    ):
        with pytest.raises(BufferError, match="read-only"):
            export()
    tack.from_dlpack(a.__dlpack__(copy=True)).fill(9)
    assert host.tolist() == [0, 1, 2]
    assert consume(a.__dlpack__(copy=True, max_version=(1, 0))).flags == 2  # Copied, and writable.


def test_a_copy_is_exported_from_any_layout_to_the_host():
    a = tack.array([[1, 2], [3, 4]], tack.vec2(), layout="soa")
    copy = tack.from_dlpack(a.__dlpack__(copy=True, dl_device=(1, 0)))
    assert copy.numpy().tolist() == [[1, 2], [3, 4]]
