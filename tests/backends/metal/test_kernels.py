"""Kernels as MSL, run as C++, against the interpreter and NumPy. None of them may need f64."""

import itertools
import math
import platform
import re

import numpy as np
import pytest
from fuzz import compare
from fuzz.writing.generate import generate
from numpy.testing import assert_allclose, assert_array_equal
from support.elementary import BINARY, DIVISIONS, UNARY, any_bits, assert_same_bits, special_values

import tack
from tack import algorithms, arrays, random
from tack.backends.interpreter import InterpreterBackend
from tack.backends.metal import BACKEND

INTERPRETER = tack.Device(InterpreterBackend())


def results(kernel, *arguments):
    """Each NumPy argument, after a call with a copy on the default device."""
    copies = [tack.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
    kernel(*copies)
    return [each.numpy() for each in copies if isinstance(each, tack.Array)]


def assert_as_interpreted(kernel, *arguments):
    with INTERPRETER:
        expected = results(kernel, *arguments)
    for got, wanted in zip(results(kernel, *arguments), expected, strict=True):
        assert_array_equal(got, wanted)


def test_generated_kernels_give_the_oracles_bits(gpu, monkeypatch):
    device, others = tack.get_default_device(), compare._device
    monkeypatch.setattr(
        compare, "_device", lambda name: device if name == "metal" else others(name)
    )
    checked = 0
    for seed in itertools.count():
        case, expected = generate(seed)
        if "f64" in case.source or "float64" in str(case):
            continue
        failure = compare.compare(case, expected, ["metal"])
        # Arrays of 64-bit integers can make the kernel's precision f64.
        if failure is None or not re.search("has no (atomics on|f64)", failure.detail):
            assert failure is None, f"seed {seed}: {failure}\n{case}"
            if (checked := checked + 1) == 30:
                break


@tack.func
def first_factor(n):
    for a in range(2, n):
        b = a
        while a * b <= n:
            if a * b == n:
                return a
            b += 1
            if b % 7 == 0:
                continue
            if b > 40:
                break
    return -1


@tack.kernel
def wander(out):
    for i in range(len(out)):
        if i % 11 == 0:
            continue
        for k in range(i):
            if first_factor(i + k) < 0:
                continue
            if k > 3:
                break
            out[i] += first_factor(i + k) * k


def test_break_continue_and_return_leave_nested_loops(gpu):
    assert_as_interpreted(wander, np.zeros(60, np.int32))


@tack.kernel
def every_function(out, x, y):
    for i in range(len(x)):
        a, b = x[i], y[i]
        out[0, i], out[1, i], out[2, i] = tack.exp(a), tack.exp2(a), tack.log(a)
        out[3, i], out[4, i], out[5, i] = tack.log2(a), tack.log10(a), tack.sin(a)
        out[6, i], out[7, i], out[8, i] = tack.cos(a), tack.tan(a), tack.asin(a)
        out[9, i], out[10, i], out[11, i] = tack.acos(a), tack.atan(a), tack.sinh(a)
        out[12, i], out[13, i], out[14, i] = tack.cosh(a), tack.tanh(a), tack.atan2(a, b)
        out[15, i], out[16, i], out[17, i] = tack.pow(a, b), a // b, a % b
        out[18, i] = tack.sqrt(a) / b + (math.pi / 3) ** 0.1 * random.normal(random.seed(i, 1))[0]


def hard_arguments(count):
    specials, rng = special_values(np.float32), np.random.default_rng(0)
    return [
        np.concatenate(
            [special, any_bits(np.float32, count, seed), rng.normal(0, 30, count)]
        ).astype(np.float32)
        for seed, special in enumerate([specials, np.roll(specials, 5)])
    ]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_elementary_functions_give_the_interpreters_bits(gpu):
    x, y = hard_arguments(25)
    arguments = np.zeros((19, len(x)), np.float32), x, y
    with INTERPRETER:
        expected = results(every_function, *arguments)[0]
    for got, wanted in zip(results(every_function, *arguments)[0], expected, strict=True):
        assert_same_bits(got, wanted, x, y)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stand-in flushes only on x86")
@pytest.mark.filterwarnings("ignore:invalid value")
def test_flushing_denormals_spares_normal_arguments_and_results(gpu):
    x, y = hard_arguments(20_000)
    arguments = np.zeros((19, len(x)), np.float32), x, y
    exact = results(every_function, *arguments)[0]
    gpu.flushes_denormals = True
    flushed = results(every_function, *arguments)[0]

    def is_normal(values):
        return (values == 0) | ~(abs(values) < np.finfo(np.float32).tiny)

    assert not is_normal(exact[0]).all() and is_normal(flushed[0]).all()
    for name, got, wanted in zip((*UNARY, *BINARY, *DIVISIONS), flushed, exact, strict=False):
        kept = is_normal(x) & is_normal(y) & is_normal(wanted)
        if name in DIVISIONS:  # Below this, a remainder on the way can be denormal.
            kept &= abs(y) >= 2.0**-103
        assert_same_bits(got[kept], wanted[kept], x[kept], y[kept])


@tack.kernel
def reload_after_store(a, b, out):
    for i in range(len(out)):
        before = a[i]
        b[i] = before + 1
        out[i] = a[i] - before


def test_arguments_may_be_the_same_array(gpu):
    a, out = tack.array(np.arange(300, dtype=np.int32)), tack.empty(300, tack.i32)
    reload_after_store(a, a, out)
    assert_array_equal(out.numpy(), 1)


@tack.kernel
def atomics(x, cells, olds):
    for _ in range(1):  # The previous values depend on the order.
        for i in range(len(x)):
            olds[i, 0] = tack.atomic_add(cells, 0, x[i] if x[i] == x[i] else 0)
            olds[i, 1] = tack.atomic_min(cells, 1, x[i])
            olds[i, 2] = tack.atomic_max(cells, 2, x[i])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.float32])
def test_atomics_give_the_previous_values(gpu, dtype):
    x = np.random.default_rng(1).integers(-(2**31), 2**31, 300).astype(dtype)
    cells = np.zeros(3, dtype)
    if dtype is np.float32:
        x[5] = cells[1] = math.nan
    assert_as_interpreted(atomics, x, cells, np.zeros((300, 3), dtype))


@tack.kernel
def reversed_tiles(x, out):
    for i in range(len(x)):
        tile = tack.shared(tack.f32, 256)
        narrow = tack.shared(tack.i8, 256)
        own = tack.local_array(tack.f32, 3)
        t = tack.thread_id()
        tile[t], narrow[t] = x[i], t
        for k in range(len(x)):
            tack.barrier()
            own[k % 3] = tile[255 - t] + narrow[(t + k) % 256]
            if k == 2:
                break
        out[i] = own[t % 3] + tack.block_max(x[i])


def test_workgroups_share_arrays_across_barriers(gpu):
    x = np.arange(512, dtype=np.float32)
    assert_as_interpreted(reversed_tiles, x, np.zeros_like(x))


@tack.kernel
def extremes(x, out) -> tack.f32:
    low, high, total = x[0, 0], tack.i8(0), 0.0
    for i, j in tack.ndindex(x.shape[0], x.shape[1]):
        low = min(low, x[i, j])
    for i, j in tack.ndindex(x.shape[0], x.shape[1]):
        high = max(high, tack.i8(x[i, j]))
        total += x[i, j] - low
    out[0] = high
    return total


@pytest.mark.parametrize(
    "rows", [1, 700]
)  # Few groups are folded by a thread, and many by a group.
def test_reductions_pass_from_launch_to_launch(gpu, rows):
    x, out = np.random.default_rng(2).integers(-9, 99, (rows, 31)), tack.empty(1, tack.i32)
    assert extremes(tack.array(x, tack.f32), out) == (x - x.min()).sum()
    assert out[0] == x.max()


@tack.kernel
def difference(first, second, points, out):
    for i in range(len(out)):
        u, v, w = points[i]
        out[i] = first.sample(u, v, w) - second.sample(u, v, w)


@pytest.mark.parametrize(("filters", "width"), [(True, 5), (False, 5), (True, 2049)])
def test_textures_are_in_hardware_where_it_can_filter_them(install, filters, width):
    gpu = install(filters_f32=filters).gpu
    z, y, x = np.mgrid[0:1:4j, 0:1:3j, 0 : 1 : width * 1j].astype(np.float32)
    points = np.random.default_rng(3).uniform(-0.2, 1.2, (40, 3))
    with tack.Device(BACKEND()):
        source, out = tack.array(x + 2 * y), tack.empty(40)
        textures = [tack.texture3d(a, (width, 3, 4)) for a in (source, tack.array(4 * z))]
        source.fill(0)
        difference(*textures, tack.array(points, tack.vec3()), out)
        del textures
        assert_allclose(out.numpy(), points.clip(0, 1) @ [1, 2, -4], atol=0.01)
    assert ("_image" in gpu.sources[-1]) == (filters and width <= 2048)


def test_a_short_array_is_refused_before_anything_changes(gpu):
    a, short = tack.zeros(300, tack.i32), tack.zeros(299, tack.i32)
    with pytest.raises(IndexError, match="299"):
        reload_after_store(a, short, a)
    assert_array_equal(short.numpy(), 0)


def test_more_arguments_than_a_command_buffer_holds(gpu, load):
    names = [f"k{k}" for k in range(520)]
    sums = "".join(f"        out[i] += {' + '.join(names[k::20])}\n" for k in range(20))
    header = f"@tack.kernel\ndef add(out, {', '.join(names)}):\n    for i in range(2):\n"
    out = tack.zeros(2, tack.i32)
    load(header + sums).add(out, *range(520))
    assert out.numpy().tolist() == [519 * 260] * 2


def test_a_kernel_with_no_arguments_runs_and_prints(gpu, load, capfd):
    load("@tack.kernel\ndef hello():\n    for i in range(2):\n        print(i, 0.5)").hello()
    assert sorted(capfd.readouterr().out.splitlines()) == ["0 0.5", "1 0.5"]


VALUES = np.random.default_rng(4).integers(-50, 50, 5000).astype(np.float32)


def test_statistics(gpu):
    x = tack.array(VALUES)
    assert (x.sum(), x.min(), x.max()) == (VALUES.sum(), VALUES.min(), VALUES.max())
    assert algorithms.dot(x, x) == VALUES @ VALUES
    assert algorithms.norm(x, 1) == abs(VALUES).sum()
    assert algorithms.count_nonzero(x) == np.count_nonzero(VALUES)
    assert algorithms.var(tack.array(VALUES, tack.i64)) == pytest.approx(VALUES.var(), rel=1e-5)
    counts, _ = algorithms.histogram(x, 16, (-64, 64))
    assert_array_equal(counts.numpy(), np.histogram(VALUES, 16, (-64, 64))[0])


@pytest.mark.parametrize(
    ("dtype", "bins", "low", "high"),
    [
        (np.int32, 7, 10**9, 10**9 + 100),
        (np.int32, 1, 0, 2**30),
        (np.int32, 50, -(2**32), 2**32),
        (np.uint64, 5000, 2**53, 2**64 - 2**20),
        (np.float32, 9, -1e39, 3e38),
    ],
)
def test_a_histogram_beyond_f32_has_the_counts_of_its_edges(gpu, dtype, bins, low, high):
    edges = np.linspace(float(low), float(high), bins + 1)
    if dtype is np.float32:
        centres = edges.clip(-3e38, 3e38).astype(dtype)
        near = [np.nextafter(centres, dtype(end)) for end in (-math.inf, math.inf)]
        values = np.concatenate([centres, *near, special_values(dtype)])
    else:
        info = np.iinfo(dtype)
        near = [int(edge) + step for edge in edges for step in (-1025, -1, 0, 1, 1024)]
        values = np.array(
            [info.min, info.max, *(v for v in near if info.min < v < info.max)], dtype
        )
    counts, edges = algorithms.histogram(tack.array(values), bins, (low, high))
    in_f64 = np.nan_to_num(values.astype(np.float64), nan=-math.inf)
    places = np.searchsorted(edges[1:-1], in_f64, side="right")
    assert_array_equal(counts.numpy(), np.bincount(places, minlength=bins))


def test_a_scan_whose_tile_outgrows_shared_memory(gpu):
    values = VALUES.astype(np.int64) << 40
    x = tack.array(values)
    algorithms.inclusive_scan(x, x, len(values))
    assert_array_equal(x.numpy(), values.cumsum())


def test_scans_sorts_and_segments(gpu):
    x, out = tack.array(VALUES), tack.empty(len(VALUES))
    algorithms.inclusive_scan(x, out, len(VALUES))
    assert_array_equal(out.numpy(), VALUES.cumsum())
    order = algorithms.argsort(x.astype(tack.i32))
    assert_array_equal(order.numpy(), VALUES.argsort(kind="stable"))
    offsets = tack.array([0, 4, 4, 1028], tack.i32)
    means = algorithms.segment_reduce(x, offsets, "mean").numpy()
    assert_array_equal(means, [VALUES[:4].mean(), math.nan, VALUES[4:1028].mean()])


def test_implicit_arrays(gpu):
    steps = np.float32(0.1) * np.arange(9, dtype=np.float32)
    assert_array_equal(arrays.CountingArray(9, 0.3, 0.1).numpy(), np.float32(0.3) + steps)
    grid = arrays.UniformCoordinates((2, 2, 1), origin=(0.5, 0, 0), spacing=(0.25, 1, 1))
    assert grid.numpy()[:, 0].tolist() == [0.5, 0.75, 0.5, 0.75]
    draws = random.np_uniform(random.np_seed(np.arange(9), 7))[0]
    assert_array_equal(arrays.RandomUniform(9, seed=7).numpy(), draws)
