"""The segment functions against NumPy, one segment at a time."""

import itertools
import math

import numpy as np
import pytest
from support.algorithms import DTYPES, FLOATS, around, assert_same, random_values
from support.engines import DEVICE, engine_device

import tack
from tack.algorithms import segment_broadcast, segment_ids, segment_reduce, segment_scan
from tack.arrays import ConstantArray, CountingArray

UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
LENGTHS = [0, 1, 2, 0, 0, *around(256, 512), 1500, 3, 0]


def layout(lengths, seed=0):
    """Offsets for the lengths in some order, which leave elements outside at both ends."""
    offsets = np.cumsum([5, *np.random.default_rng(seed).permutation(lengths)])
    return offsets.astype(np.int32), int(offsets[-1]) + 300


def running(host, offsets, op):
    pairs = itertools.pairwise(offsets)
    return [UFUNCS[op].accumulate(host[start:stop], dtype=host.dtype) for start, stop in pairs]


def check_segments(host, offsets, op):
    values, bounds, parts = tack.array(host), tack.array(offsets), running(host, offsets, op)
    totals = np.array([part[-1] if len(part) else 9 for part in parts], host.dtype)
    assert_same(segment_reduce(values, bounds, op, empty=9), totals)

    expected = host.copy()
    expected[offsets[0] : offsets[-1]] = np.concatenate(parts)
    if op == "sum":
        before = np.roll(expected, 1)
        before[: offsets[0]] = before[offsets[-1] :] = before[offsets] = 0
        assert_same(segment_scan(values, bounds, inclusive=False), before)
    assert segment_scan(values, bounds, op, out=values) is values
    assert_same(values, expected)


@pytest.mark.parametrize(
    ("dtype", "op"),
    [(dtype, "sum") for dtype in DTYPES]
    + [("int8", "min"), ("uint64", "max"), ("float32", "max"), ("float64", "min")],
)
def test_every_type_around_every_edge(device, dtype, op):
    for seed in range(10):
        offsets, n = layout(LENGTHS, seed)
        is_inexact = dtype in FLOATS and op == "sum"
        host = random_values("int8" if is_inexact else dtype, n, seed).astype(dtype)
        check_segments(host, offsets, op)


def test_every_engine(engine):
    offsets, n = layout([0, 1, 256, 257, 800])
    check_segments(random_values("int32", n), offsets, "sum")
    expected = np.r_[[-1] * 5, np.repeat(np.arange(5), np.diff(offsets)), [-1] * 300]
    assert_same(segment_ids(tack.array(offsets), n), expected.astype(np.int32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_short_or_ordered_segments_add_in_order(device, dtype):
    offsets, n = layout([1, 100, 255, 256, 256])
    check_segments(random_values(dtype, n), offsets, "sum")

    offsets, n = layout([257, 3000])
    host = random_values(dtype, n)
    totals = np.array([part[-1] for part in running(host, offsets, "sum")])
    for op, expected in (("sum", totals), ("mean", totals / np.diff(offsets).astype(dtype))):
        assert_same(
            segment_reduce(tack.array(host), tack.array(offsets), op, ordered=True), expected
        )


def test_a_long_segment_has_the_same_bits_on_any_device_and_at_any_position():
    host, results = random_values("float32", 1300), []
    devices = engine_device("interpreter"), tack.device(DEVICE), tack.device("cpu", num_threads=3)
    for device, start in zip(devices, (0, 255, 300), strict=True):
        with device:
            values, offsets = tack.array(np.pad(host, start)), tack.array([start, start + 1300])
            sums = segment_scan(values, offsets).numpy()[start : start + 1300]
            results.append(np.append(sums, segment_reduce(values, offsets).numpy()))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
    exact = np.cumsum(host, dtype=np.float64)
    np.testing.assert_allclose(results[0], np.append(exact, exact[-1]), atol=1e-6 * abs(host).sum())


def test_empty_segments(device):
    offsets = tack.array([0, 0, 1], tack.i64)
    defaults = {
        "sum": (0, 0),
        "mean": (math.nan, 0),
        "min": (math.inf, 127),
        "max": (-math.inf, -128),
    }
    for op, fillers in defaults.items():
        for dtype, filler in zip(("float32", "int8"), fillers, strict=True):
            assert_same(
                segment_reduce(tack.ones(1, dtype), offsets, op), np.array([filler, 1], dtype)
            )
    out = tack.full(3, 7.0)
    assert segment_reduce(tack.ones(1), offsets, out=out, empty="keep") is out
    assert out.numpy().tolist() == [7, 1, 7]


def test_no_segments_and_no_elements(device):
    assert segment_reduce(tack.ones(300), tack.array([3])).shape == (0,)
    assert segment_ids(tack.array([3]), 300).numpy().tolist() == [-1] * 300
    assert segment_reduce(tack.ones(0), tack.array([0, 0])).numpy().tolist() == [0]
    assert segment_scan(tack.ones(0), tack.array([0, 0])).shape == (0,)


def test_an_integer_mean_truncates_and_does_not_wrap(device):
    values, offsets = tack.array([127, 126, -128, -127], tack.i8), tack.array([0, 2, 4])
    assert segment_reduce(values, offsets, "mean").numpy().tolist() == [126, -127]
    assert segment_reduce(values.astype(tack.u8), offsets, "mean").numpy().tolist() == [126, 128]


def test_nan_wins_and_negative_zero_is_less(device):
    values = tack.array([0.0, -0.0, -0.0, 0.0, 1.0, math.nan, math.nan, 1.0])
    for op, zero in (("min", -0.0), ("max", 0.0)):
        expected = np.array([zero, zero, math.nan, math.nan], np.float32)
        assert_same(segment_reduce(values, CountingArray(5, 0, 2), op), expected)


def test_vectors_go_by_component(device):
    offsets, n = layout([2, 600, 7])
    host = random_values("int8", (n, 2)).astype(np.float32)
    values = tack.array(host, tack.vec2(tack.f32), layout="soa")
    for op in ("sum", "min"):
        parts = running(host, offsets, op)
        assert_same(
            segment_reduce(values, tack.array(offsets), op), np.array([p[-1] for p in parts])
        )
        scanned = segment_scan(values, tack.array(offsets), op)
        assert_same(scanned.numpy()[5:-300], np.concatenate(parts))


def test_broadcasts_and_ids(device):
    for seed in range(10):
        offsets, n = layout(LENGTHS, seed)
        ids = np.full(n, -1)
        ids[5:-300] = np.repeat(np.arange(len(LENGTHS)), np.diff(offsets))
        assert_same(segment_ids(tack.array(offsets, tack.i64), n), ids.astype(np.int64))
        assert_same(segment_ids(tack.array(offsets), n, tack.i16), ids.astype(np.int16))

        host, out = random_values("float64", len(LENGTHS)), tack.full(n, 7, tack.f64)
        assert segment_broadcast(tack.array(host), tack.array(offsets), n, out) is out
        assert_same(out, np.where(ids < 0, 7, host[ids]))
    assert segment_broadcast(ConstantArray(4, 1), tack.array([1, 2]), 3).numpy().tolist() == [
        0,
        4,
        0,
    ]
