"""Sorting, permuting, runs of keys, and copies, against NumPy."""

import numpy as np
import pytest
from support.algorithms import DTYPES, around, assert_same, random_values

import tack
from tack.algorithms import (
    argsort,
    copy,
    fill_value,
    gather,
    radix,
    reduce_by_key,
    scatter,
    sort_by_key,
    unique,
)
from tack.algorithms.copy import copy_with_offset
from tack.arrays import CountingArray, Strided, View

KEY_TYPES = ("int32", "uint32", "int64", "uint64")


def key_patterns(dtype, n):
    anything, limits = random_values(dtype, n), np.iinfo(dtype)
    yield anything
    yield np.sort(anything)
    yield np.sort(anything)[::-1]
    yield np.full(n, limits.max, dtype)
    yield anything % 300
    yield np.array([limits.max, 0, limits.min, 1], dtype)[anything % 4]


def check_argsort(host):
    assert_same(argsort(tack.array(host)), np.argsort(host, kind="stable").astype(np.int32))


@pytest.mark.parametrize("dtype", KEY_TYPES)
def test_argsort_is_stable_around_every_edge(device, dtype):
    for n in (0, 1, 2, *around(32, 256, 512, 4096, 65536)):
        for host in key_patterns(dtype, n):
            check_argsort(host)
    for n in around(2**18, 2**18 + 4096):
        check_argsort(random_values(dtype, n) >> 12)


@pytest.mark.parametrize(("dtype", "n", "spread"), [("int32", 513, 300), ("uint64", 70, 200)])
def test_sorting_on_every_engine(engine, dtype, n, spread):
    host = random_values(dtype, n) % spread + np.array(np.iinfo(dtype).max - spread, dtype)
    keys, values = sort_by_key(tack.array(host), CountingArray(n))
    assert_same(keys, np.sort(host))
    assert_same(values, np.argsort(host, kind="stable").astype(np.int32))


def test_the_tiles_of_a_long_sort(engine, monkeypatch):
    monkeypatch.setattr(radix, "LONG", 0)
    check_argsort(random_values("int32", 4097) % 200 - 100)


def test_a_device_without_subgroups_or_shared_atomics(engine, monkeypatch):
    backend = tack.runtime.dispatch.get_backend()
    monkeypatch.setattr(backend, "supports_subgroups", False)
    monkeypatch.setattr(backend, "supports_shared_atomics", False)
    host = random_values("int32", 2049) % 300
    check_argsort(host)
    counts, _ = tack.algorithms.histogram(tack.array(host), 300, (0, 300))
    assert_same(counts, np.bincount(host, minlength=300).astype(np.int32))


def test_n_the_index_type_and_implicit_keys(device):
    keys = tack.array([5, -1, 3, -9])
    assert_same(argsort(keys, 3, tack.i64), np.array([1, 2, 0], np.int64))
    assert argsort(CountingArray(4, 0, -1)).numpy().tolist() == [3, 2, 1, 0]
    ordered, values = sort_by_key(keys, n=3)
    assert (ordered.numpy().tolist(), values) == ([-1, 3, 5], None)
    assert keys.numpy().tolist() == [5, -1, 3, -9]


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_whole_vectors_move_with_their_keys(device, layout):
    keys, host = random_values("int64", 1000) % 50, random_values("float64", (1000, 3))
    order = np.argsort(keys, kind="stable")
    values = tack.array(host, tack.vec3(tack.f64), layout=layout)
    _, moved = sort_by_key(tack.array(keys), values)
    assert_same(moved, host[order])
    values.fill(0)
    scatter(moved, tack.array(order), values)
    assert_same(values, host)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gather_scatter_copy_and_fill(device, dtype):
    host, order = random_values(dtype, 100), np.random.default_rng(0).permutation(100)
    data, indices, out = tack.array(host), tack.array(order, tack.u8), tack.zeros(100, dtype)
    assert_same(gather(data, indices, 67), host[order[:67]])
    scatter(data, indices, out)
    assert_same(out.numpy()[order], host)

    fill_value(out, host[0].item(), 100)
    copy(data, out, 9)
    copy_with_offset(data, out, 50, 33)
    assert_same(out, np.r_[host[:9], [host[0]] * 41, host[:33], [host[0]] * 17])


def test_overlapping_arguments_are_read_first(device):
    host = np.arange(10_000, dtype=np.int32)
    data = tack.array(host)
    copy_with_offset(data, data, 1, 9_999)
    assert_same(data.numpy()[1:], host[:-1])
    data = tack.array(host[::-1])
    scatter(data, data, data)
    assert_same(data, host)


def test_copies_convert_and_reach_through_implicit_arrays(device):
    out = tack.zeros(6, tack.i8)
    copy(CountingArray(3, 1.9, 100.0), Strided(out, 2), 3)
    fill_value(View(out, 1, 5), -4, 1)
    copy(out, out, 0)
    assert out.numpy().tolist() == [1, -4, 101, 0, 127, 0]
    vectors = tack.zeros(2, tack.vec2(tack.f64))
    fill_value(vectors, [0.1, 0.2], 1)
    assert vectors.numpy().tolist() == [[0.1, 0.2], [0, 0]]


def check_runs(keys, values):
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    distinct, counts = unique(tack.array(keys))
    assert_same(distinct, keys[starts])
    assert_same(counts, np.diff(np.r_[starts, len(keys)]).astype(np.int32))
    runs = np.split(values, starts[1:]) if len(keys) else []
    for op, ufunc in (("sum", np.add), ("min", np.minimum), ("max", np.maximum)):
        distinct, reduced = reduce_by_key(tack.array(keys), tack.array(values), op=op)
        assert_same(distinct, keys[starts])
        expected = [ufunc.accumulate(run, dtype=run.dtype)[-1] for run in runs]
        assert_same(reduced, np.array(expected, values.dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32"])
def test_runs_around_every_edge(device, dtype):
    for n in (0, 1, *around(32, 4096)):
        # Whole numbers, since only the floats of a short run add in order.
        values = random_values("int8" if dtype == "float32" else dtype, n).astype(dtype)
        for keys in (values, np.sort(random_values("uint8", n) % 5), np.zeros(n)):
            check_runs(keys.astype(dtype), values)


def test_runs_on_every_engine(engine):
    keys, counts = unique(tack.array(np.repeat([4, 9, 4], [30, 1, 9])))
    assert (keys.numpy().tolist(), counts.numpy().tolist()) == ([4, 9, 4], [30, 1, 9])


def test_runs_follow_the_inequality_of_floats_and_of_vectors(device):
    keys = np.array([-0.0, 0.0, np.nan, np.nan, 1, 1], np.float32)
    check_runs(keys, keys[::-1] + np.float32(1))
    keys, counts = unique(tack.array([[1, 2], [1, 2], [1, 3], [1, 3]], tack.vec2(tack.i32)), 3)
    assert (keys.numpy().tolist(), counts.numpy().tolist()) == ([[1, 2], [1, 3]], [2, 1])
