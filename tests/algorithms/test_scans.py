"""Prefix sums against `np.cumsum`."""

import numpy as np
import pytest
from support.algorithms import DTYPES, FLOATS, around, assert_same, random_values
from support.engines import DEVICE, engine_device

import tack
from tack.algorithms import exclusive_scan, inclusive_scan
from tack.algorithms.compaction import offsets_from
from tack.arrays import ConstantArray, CountingArray, Permutation, Strided, View

TILE = 4096
SIZES = [0, 1, *around(16, 32, 256, 2048, TILE, 2 * TILE, 33 * TILE)]


def check_scans(host):
    """Both scans of all but the last value, which must stay unread, as must the spare outputs."""
    n, type = len(host) - 1, host.dtype
    sums = np.concatenate([[0], np.cumsum(host[:n], dtype=type)], dtype=type, casting="unsafe")
    source, out = tack.array(host), tack.full(n + 2, 7, type)

    assert inclusive_scan(source, out, n) == sums[-1]
    assert_same(out, np.append(sums[1:], np.full(2, 7, type)))
    assert exclusive_scan(source, out, n, close=True) == sums[-1]
    assert_same(out, np.append(sums, type.type(7)))


def exactly_summable(dtype, n):
    """Integers that wrap, or floats whose sums are exact in any order."""
    return random_values("int8" if dtype in FLOATS else dtype, n).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_around_every_edge(device, dtype):
    for n in SIZES:
        check_scans(exactly_summable(dtype, n + 1))


@pytest.mark.parametrize(("dtype", "sizes"), [("int32", (0, 33, 4097)), ("float64", (1, 4095))])
def test_every_engine(engine, dtype, sizes):
    for n in sizes:
        check_scans(exactly_summable(dtype, n + 1))


@pytest.mark.parametrize("threads", [1, 3])
def test_integers_in_one_pass_and_in_two(threads):
    with tack.device("cpu", num_threads=threads):
        for n in (31 * TILE, 32 * TILE + 1, 36 * TILE, 37 * TILE - 1):
            check_scans(random_values("int32", n + 1))
        counts = np.full(40 * TILE, 3 * 2**13 + 2**11, np.int32)  # They wrap, and end up positive.
        offsets, total = offsets_from(tack.array(counts))
        assert total == counts.sum(dtype=np.int64) > 2**32
        assert_same(offsets, np.append(0, np.cumsum(counts, dtype=np.int64)))


def test_totals_that_need_several_tiles_themselves(device):
    for n in around(TILE * (TILE + 1)):
        out = tack.empty(n, tack.u8)
        assert inclusive_scan(ConstantArray(3, n), out, n) == 3 * n % 256
        assert np.array_equal(out.numpy(), np.cumsum(np.full(n, 3, np.uint8), dtype=np.uint8))


@pytest.mark.parametrize("dtype", FLOATS)
def test_up_to_2048_floats_add_in_order(device, dtype):
    for n in (33, 2047, 2048):
        check_scans(random_values(dtype, n + 1))


def test_signed_zeros_and_nan_are_as_numpys(device):
    host = np.array([-0.0, -0.0, 0.0, np.inf, -np.inf, 1], np.float32)
    out = tack.empty(6)
    assert np.isnan(inclusive_scan(tack.array(host), out, 6))
    with np.errstate(invalid="ignore"):
        assert_same(out, np.cumsum(host))


def scanned(host, device):
    with device:
        values = tack.array(host)
        total = inclusive_scan(values, values, len(host))
        assert total == values[-1]
        return values.numpy()


def test_long_float_scans_are_accurate_and_the_same_for_any_device_or_thread_count():
    threads = [tack.device("cpu", num_threads=count) for count in (1, 2, 5)]
    for n, other in ((2 * TILE + 300, engine_device("interpreter")), (10**6, tack.device(DEVICE))):
        host = random_values("float32", n)
        first, *others = (scanned(host, device) for device in (other, *threads))
        error = np.abs(first - np.cumsum(host, dtype=np.float64))
        assert np.all(error <= 1e-6 * np.cumsum(np.abs(host), dtype=np.float64))
        for result in others:
            assert_same(result, first)


def test_values_convert_to_the_outputs_type_before_they_add(device):
    out = tack.empty(3, tack.i64)
    assert inclusive_scan(tack.array([2**31 - 1] * 3), out, 3) == 3 * (2**31 - 1)
    assert exclusive_scan(tack.array([1.9, 1.9, -0.9]), out, 3) == 2
    assert out.numpy().tolist() == [0, 1, 2]


def test_totals_are_python_numbers_or_none(device):
    floats, integers = tack.ones(3), tack.ones(3, tack.u8)
    totals = [inclusive_scan(a, a, n) for a in (floats, integers) for n in (0, 2)]
    assert [repr(each) for each in totals] == ["0.0", "2.0", "0", "2"]
    assert exclusive_scan(floats, floats, 3, total=False) is None
    assert floats.numpy().tolist() == [0, 1, 3]


def test_implicit_arrays_on_both_sides(device):
    n, out = TILE + 5, tack.zeros(2 * (TILE + 5), tack.i32)
    exclusive_scan(CountingArray(n), Strided(out, 2), n)
    assert_same(out.numpy()[::2], np.cumsum(np.arange(n), dtype="i4") - np.arange(n, dtype="i4"))
    assert not out.numpy()[1::2].any()


def test_an_input_that_the_output_overlaps_is_read_first(device):
    n = 3 * TILE
    host = random_values("int32", n)
    data = tack.array(host)
    inclusive_scan(Permutation(CountingArray(n, n - 1, -1), data), data, n)
    assert_same(data, np.cumsum(host[::-1], dtype="i4"))

    data = tack.array(host)
    inclusive_scan(data, View(data, 1, n - 1), n - 1)
    assert_same(data.numpy()[1:], np.cumsum(host[:-1], dtype="i4"))
