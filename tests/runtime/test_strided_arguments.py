"""Strided arrays as the arguments of kernels, on both call paths."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from support.engines import DEVICE
from support.native_path import go_native, in_python
from support.strides import numbered

import tack
from tack.ir.diagnostics import RaceError
from tack.lang.creation import broadcast_to
from tack.runtime.devices import is_debugging

on_the_host = pytest.mark.skipif(DEVICE != "cpu", reason="the same whatever the device")


def fresh(kernel):
    """One that has compiled nothing."""
    return tack.kernel(kernel.__wrapped__)


@tack.kernel
def mix(source, target):
    for i, j in tack.ndindex(target.shape[0], target.shape[1]):
        target[i, j] += source[i, j] * 2 + i


@tack.kernel
def increment(source, target):
    for i in range(len(target)):
        target[i] = source[i] + 1


def mixed(source, target):
    rows = np.arange(len(target)).reshape(-1, *[1] * (target.ndim - 1))
    target += source * 2 + rows.astype(target.dtype)


VIEWS = [  # Each gives 5 by 19 of 40 by 40.
    lambda a: a[1:6, 2:21],
    lambda a: a[9:4:-1, 3:22],
    lambda a: a[:10:2, :38:2],
    lambda a: (
        a[20:1:-1, 30:35].swapaxes(0, 1) if isinstance(a, np.ndarray) else a[20:1:-1, 30:35].T
    ),
    lambda a: a[::-8, 18::-1],
]


@pytest.mark.parametrize("kind", ["scalars", "aos", "soa"])
def test_a_kernel_reads_and_writes_views(engine, kind):
    values = numbered((40, 40) if kind == "scalars" else (40, 40, 2))
    options = {} if kind == "scalars" else {"dtype": tack.vec2(tack.i32), "layout": kind}
    source, target, expected = (
        tack.array(values, **options),
        tack.array(-values, **options),
        -values,
    )
    for view in VIEWS if kind == "scalars" else VIEWS[1:4:2]:
        mix(view(source), view(target))
        mixed(view(values), view(expected))
    assert_array_equal(target.numpy(), expected)


def test_flat_indices_rows_atomics_and_objects_follow_the_strides(engine):
    @tack.device_class
    class Holder:
        def __init__(self, array):
            self.array = array

    @tack.kernel
    def use(holder, vectors, flat, rows, bins, lone):
        for k in range(flat.shape[0]):
            flat[k] = holder.array.flat[k] + vectors.flat[k] + lone[()]
            tack.atomic_add(bins, k % 3, holder.array[k % 4].flat[1])
        for i in range(len(rows)):
            rows[i] = holder.array[i] * 2

    values, out = numbered((6, 8)), np.zeros((12, 8), np.int32)
    array, results = tack.array(values), tack.array(out)
    vectors = tack.array(values.reshape(6, 4, 2), tack.vec2(tack.i32))
    holder = Holder(array[::-2, 1::2].T)
    use(
        holder,
        vectors[::2, ::-2],
        results[::-1, 0],
        results[:4, 5:0:-2],
        results[:9:3, 7],
        array[2, 3, ...],
    )

    held = values[::-2, 1::2].T
    out[::-1, 0] = held.ravel() + values.reshape(6, 4, 2)[::2, ::-2].ravel() + values[2, 3]
    out[:4, 5:0:-2] = held * 2
    np.add.at(out[:9:3, 7], np.arange(12) % 3, held[np.arange(12) % 4, 1])
    assert_array_equal(results.numpy(), out)


def test_colliding_updates_leave_the_gaps_of_a_view_alone(device):
    @tack.kernel
    def count(keys, bins):
        for i in range(len(keys)):
            bins[keys[i]] += 1

    keys = np.random.default_rng(1).integers(0, 7, 50_000, np.int32)
    table, expected = tack.full((8, 3), 5), np.full((8, 3), 5)
    count(tack.array(keys)[::-1], table[:0:-1, 1])
    expected[:0:-1, 1] += np.bincount(keys)
    assert_array_equal(table.numpy(), expected)


@on_the_host
def test_numpy_views_are_used_in_place_on_the_native_path():
    values, target, expected = (numbered((40, 40)) for _ in range(3))
    kernel = fresh(mix)
    for view in VIEWS:
        native = go_native(kernel, view(values), view(target))
        native(view(values[::-1]), view(target[::-1]))
        mixed(view(values), view(expected))
        mixed(view(values[::-1]), view(expected[::-1]))
    assert_array_equal(target, expected)


@pytest.mark.skipif(DEVICE == "metal", reason="Metal has no native call path")
def test_many_strides_share_code_and_the_native_path(device):
    kernel, values = fresh(increment), numbered((1000,))
    source, target = tack.array(values), tack.zeros(10, tack.i32)
    kernel(source[::7], target)
    native = go_native(kernel, source[::5], target)
    for step in [*range(5, 55), *range(-55, -5)]:
        native(source[::step], target)
        assert_array_equal(target.numpy(), values[::step][:10] + 1)
    assert kernel._variants.compilations <= 2


def test_a_contiguous_view_runs_the_code_of_a_whole_array():
    array = tack.zeros((4, 64), device="cpu")
    assert tack.inspect(increment, array[1], array[2, 3:]) == tack.inspect(
        increment, array[1].copy(), array[2].copy()
    )


def test_rows_of_a_view_keep_their_contiguous_loads():
    source, target = (np.zeros((100, 100), np.float32)[1:-1, 1:-1] for _ in range(2))
    code = tack.inspect(mix, source, target)
    assert "SIMD" in code and "gather" not in code and "scatter" not in code


@on_the_host
def test_a_transposed_array_gets_lanes_down_its_columns_and_other_strides_still_work():
    @tack.kernel
    def row_sums(a, out):
        for i in range(len(a)):
            out[i] = sum(a[i])

    values, out = numbered((80, 120)), np.zeros(40, np.int64)
    assert "strided view" not in tack.inspect(row_sums, values.T[:40], out)
    for view in [values.T[:40]] * 12 + [values.T[::3], values[::2, ::5], values.T[40:80, ::-1]]:
        row_sums(view, out)
        assert_array_equal(out, view.sum(axis=1))


@pytest.mark.parametrize("make", [np.array, tack.array])
@pytest.mark.usefixtures("device")
def test_interleaved_views_are_apart_and_shifted_ones_race(make):
    kernel, array = fresh(increment), make(numbered((40,)))
    native = go_native(kernel, array[::2], array[1::2])
    native(array[::2], array[1::2])
    table = array.reshape(10, 4)
    kernel(table[:, 0], table[:, 1])
    assert all(each.executables.keys() == {True} for each in _variants(kernel))
    assert_array_equal(np.asarray(array), numbered((40,)))
    for source, target in [
        (array[::2], array[2::2]),
        (array[:26:2], array[1::3]),
        (array[::-1], array),
    ]:
        with pytest.raises(RaceError, match=r"target\[\d+\]"):
            kernel(source, target)
    kernel(array[::2], array[::2])
    assert np.asarray(array)[:4].tolist() == [1, 1, 3, 3]


def _variants(kernel):
    return [each for family in kernel._variants._variants.values() for each in family.current]


@on_the_host
def test_an_array_whose_elements_overlap_is_read_but_not_written():
    kernel, memory, source = fresh(mix), np.zeros(40, np.int32), numbered((3, 3))
    go_native(kernel, source, as_strided(memory, (3, 3), (24, 8)))
    for strides in [(0, 8), (8, 8), (16, 8), (-8, 8)]:
        repeating = as_strided(memory[10:], (3, 3), strides)
        with pytest.raises(ValueError, match=r"'target'.*broadcast"):
            kernel(source, repeating)
        kernel(repeating, found := np.zeros((3, 3), np.int32))
        mixed(repeating, expected := np.zeros((3, 3), np.int32))
        assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="broadcast"):
        kernel(source, broadcast_to(tack.from_dlpack(memory)[:3, None], (3, 3)))


def test_self_overlap_is_judged_exactly():
    dice, memory = random.Random(1), numbered((200,))
    for _ in range(300):
        shape = [dice.randint(1, 4) for _ in range(3)]
        view = as_strided(memory[100:], shape, [4 * dice.randint(-9, 9) for _ in shape])
        is_writable = all(tack.from_dlpack(view)._writable)
        assert is_writable == (len(set(view.flat)) == view.size)


def test_a_broadcast_column_is_read(engine):
    column, target = numbered((5, 1)), tack.zeros((5, 19), tack.i32)
    mix(broadcast_to(tack.array(column), (5, 19)), target)
    mixed(column, expected := np.zeros((5, 19), np.int32))
    assert_array_equal(target.numpy(), expected)


def test_a_field_of_packed_records_is_refused():
    records = np.zeros(4, [("tag", "u1"), ("value", "f4")])
    with pytest.raises(ValueError, match="'source' has strides"):
        increment(records["value"], np.zeros(4, np.float32))


def test_positions_beyond_32_bits_are_reached():
    memory = np.zeros(2**31 + 2**20, np.uint8)  # The system commits only the pages in use.
    increment(np.arange(3, dtype=np.uint8), memory[:: -(2**30)])
    assert memory[:: -(2**30)].tolist() == [1, 2, 3]


@on_the_host
def test_strided_tensors_stay_on_the_native_path():
    torch = pytest.importorskip("torch")
    values, expected = numbered((40, 40)), numbered((40, 40))
    source, target = torch.tensor(values), torch.tensor(values)
    native = go_native(kernel := fresh(mix), source[:5, :35:5], target[:7, :5].T)
    native(source[1:8, 1::7], target[2:8, 3:10].T)
    mixed(values[:5, :35:5], expected[:7, :5].T)
    mixed(values[1:8, 1::7], expected[2:8, 3:10].T)
    assert_array_equal(target.numpy(), expected)
    with pytest.raises(ValueError, match="broadcast"):
        kernel(source[:5, :35:5], target[:1, :35:5].expand(5, 7))


def test_debug_mode_names_the_element_of_a_view_that_races():
    @tack.kernel
    def scatter(ids, target):
        for i in range(len(ids)):
            target[ids[i], 1] = i

    target = np.zeros((8, 8), np.int32)[::-2, ::3]
    before = is_debugging()
    tack.set_debug()
    try:
        in_python(scatter)(np.array([2, 1], np.int32), target)
        with pytest.raises(RaceError, match=r"target\[2, 1\]"):
            scatter(np.array([2, 1, 2], np.int32), target)
    finally:
        tack.set_debug(before)
    assert target[:, 1].tolist() == [0, 1, 0, 0]
