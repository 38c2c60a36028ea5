"""Rows that teams of a GPU's threads share. The CPU's scalar code is the oracle for their bits."""

from math import exp

import numpy as np
import pytest
from support.devices import threads
from support.devices.threads import Threads, planned, threads_device
from support.engines import DEVICE, engine_device
from support.native_path import go_native

import tack
from tack.codegen.c.emitter import toolchain_of
from tack.codegen.c.metal import METAL
from tack.ir import nodes as ir
from tack.ir.passes.gpu.rows.plans import plan_loops
from tack.ir.passes.gpu.threads import lower_to_threads
from tack.runtime.calls.planner import steps_of

# Two workgroups of small teams, and teams of several subgroups with a tile and a bit.
SHAPES = [(9, 77), (2, 1090)]
if DEVICE != "cpu":
    SHAPES += [(0, 50), (5, 0), (5, 63), (1, 64), (77, 256), (2, 9001), (9000, 130), (600, 4096)]


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(0, 3, shape).astype(dtype)


def arguments(a):
    return a, noise(a.shape[1], dtype=a.dtype), np.ones_like(a), np.ones((len(a), 4), a.dtype)


def results(kernel, device, arrays):
    with device:
        copies = {id(each): tack.array(each) for each in arrays}
        kernel(*[copies[id(each)] for each in arrays])
        return [each.numpy() for each in copies.values()]


def assert_same_bits(kernel, arrays, device=None):
    found = results(kernel, device or threads_device(), arrays)
    for ours, expected in zip(found, results(kernel, engine_device("scalar"), arrays), strict=True):
        np.testing.assert_array_equal(ours, expected)
        assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(expected[ours == 0]))


def teams_of(kernel, *arrays):
    tilings = [launch.tiling for launch in planned(kernel, *arrays).launches]
    return next((tiling for tiling in tilings if isinstance(tiling, ir.Teams)), None)


@tack.kernel
def times_vector(a, x, b, out):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, 0] += a[i, j] * x[j]


@tack.kernel
def softmax(a, x, b, out):
    for i in range(len(a)):
        highest, total = -99.0, 0.0
        for j in range(a.shape[1]):
            highest = max(highest, a[i, j])
        for j in range(a.shape[1]):
            b[i, j] = exp(a[i, j] - highest)
            total += b[i, j]
        for j in range(a.shape[1]):
            b[i, j] /= total


@tack.kernel
def scans(a, x, b, out):
    for i in range(len(a)):
        level = 0.0
        for j in range(a.shape[1]):
            if level > 4:
                level = 0.0
            elif a[i, j] > 0:
                level += a[i, j]
            b[i, j] = level * x[j]
        for j in range(1, a.shape[1]):
            b[i, j] += b[i, j - 1]


@tack.kernel
def by_generators(a, x, b, out):
    for i in range(len(a)):
        n = a.shape[1]
        mean = sum(a[i, j] for j in range(n)) / max(n, 1)
        out[i, 0] = sum((a[i, j] - mean) * x[j] for j in range(n) if x[j] > -2)


@tack.kernel
def survey(a, x, b, out):
    for i in range(len(a)):
        lowest, highest, first, last, count, seen = 9.0, -9.0, -1, -1, 0, -1
        for j in range(a.shape[1]):
            lowest = min(a[i, j], lowest)
            if a[i, j] > highest:
                highest, first = a[i, j], j
            if a[i, j] < 0:
                count += 1
                seen = j
        out[i, 0], out[i, 1], out[i, 2] = lowest, highest, first + 10_000 * count
        for j in range(a.shape[1]):
            if x[j] > 0 and a[i, j] >= highest:
                highest, last = a[i, j], j
        out[i, 3] = last + 10_000 * seen


@tack.kernel
def uneven(a, x, b, out):
    for i in range(len(a)):
        if i % 4 == 1:
            continue
        for k in range(min(len(a), 2)):
            total = out[i, k]
            for j in range(3 * i, a.shape[1]):
                total = 0.5 * total + a[i, j] * a[k, j]
            out[i, k + 1] = total


KERNELS = [times_vector, softmax, scans, by_generators, survey, uneven]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
def test_teams_keep_the_bits(kernel):
    assert teams_of(kernel, *arguments(noise(40, 40)))
    for shape in SHAPES:
        assert_same_bits(kernel, arguments(noise(*shape)))


@pytest.mark.parametrize("kernel", [times_vector, by_generators], ids=lambda each: each.__name__)
def test_in_double_precision(kernel):
    assert_same_bits(kernel, arguments(noise(2, 600, dtype=np.float64)))


def test_ties_and_nans_are_settled_as_in_order():
    a = np.random.default_rng(0).choice(np.float32([0.0, -0.0, np.nan]), (4, 530))
    a[1], a[2, [40, 72, 300, 529]] = np.nan, 1
    assert_same_bits(survey, arguments(a))


@pytest.mark.skipif(DEVICE != "cpu", reason="it is interpreted")
@pytest.mark.parametrize("kernel", [by_generators, survey], ids=lambda kernel: kernel.__name__)
def test_without_subgroups_the_parts_merge_through_shared_memory(kernel, monkeypatch):
    monkeypatch.setattr(threads, "CUDA", METAL)
    with tack.Device(Threads()) as device:
        assert_same_bits(kernel, arguments(noise(1, 550)), device)


def test_a_flat_array_whose_width_is_a_quotient():
    @tack.kernel
    def row_sums(a, out):
        for i in range(len(out)):
            n = len(a) // len(out)
            for j in range(i * n, (i + 1) * n):
                out[i] += a[j]

    assert teams_of(row_sums, noise(210), noise(3))
    assert_same_bits(row_sums, [noise(210), noise(3)])


def test_a_round_sees_what_the_last_one_stored_under_another_name():
    @tack.kernel
    def shifted(a, b):
        for i in range(len(a)):
            for j in range(1, a.shape[1]):
                b[i, j] = a[i, j - 1] + 1

    a = np.zeros((3, 70), np.float32)
    assert teams_of(shifted, a, a.copy())
    assert (results(shifted, threads_device(), [a, a])[0] == np.arange(70)).all()


def test_a_load_ahead_of_the_chain_stays_inside_its_array():
    @tack.kernel(check_bounds=False)
    def until_full(a, out, n):
        for i in range(len(out)):
            total = 0
            for j in range(n):
                if total < 40:
                    total += a[i, j]
            out[i] = total

    with threads_device():
        out = tack.zeros(3, tack.i32)
        until_full(tack.ones((3, 40), tack.i32), out, 300)
        assert out.numpy().tolist() == [40] * 3


@pytest.mark.parametrize("culprit", ["picks", "width"])
def test_a_failed_check_is_reported_and_strands_no_barrier(culprit):
    @tack.kernel
    def gather(a, picks, x, out, widths):
        for i in range(len(a)):
            total = 0.0
            for j in range(a.shape[1] + i // widths):
                total += a[i, j] * x[picks[j]]
            out[i] = total

    a, picks = noise(3, 70), np.zeros(80, np.int32)
    picks[37] = 7 * (culprit == "picks")
    message = "index 7 is outside" if culprit == "picks" else "index 70 is outside"
    with threads_device(), pytest.raises(IndexError, match=message):
        arrays = map(tack.array, (a, picks, noise(5), noise(3)))
        gather(*arrays, 9 if culprit == "picks" else 2)
        tack.sync()


def test_many_terms_fit_the_shared_memory_of_every_device():
    @tack.kernel
    def spread(a, b):
        for i in range(len(a)):
            total = a[i, 0]
            for j in range(a.shape[1]):
                total += a[i, j]
                b[i, j] = total

    class Planner(Threads):
        def compile(self, plan, *, is_disjoint):
            self.program = plan.program
            return super().compile(plan, is_disjoint=is_disjoint)

    a, backend = noise(2, 300, 4, dtype=np.float64), Planner()
    with tack.Device(backend):
        b = tack.zeros((2, 300), tack.vec4(tack.f64))
        spread(tack.array(a, tack.vec4(tack.f64)), b)
    assert np.array_equal(b.numpy(), np.cumsum(np.hstack([a[:, :1], a]), axis=1)[:, 1:])
    _, body = lower_to_threads(backend.program, toolchain_of(METAL), is_disjoint=True)
    shared = [each.nbytes for each in ir.buffers_of(body) if each.space is ir.Space.SHARED]
    assert 0 < sum(shared) <= 32 * 1024


def test_only_a_chain_whose_order_shows_is_left_to_one_thread():
    for kernel, expected in (softmax, [True, False, True]), (survey, [True, True]):
        tiling = teams_of(kernel, *arguments(noise(40, 40)))
        plans = plan_loops(tiling.body, tiling.shared)
        assert [plan.folds is not None for plan in plans] == expected


def test_the_host_leaves_short_rows_to_one_thread_each():
    program = planned(times_vector, *arguments(noise(40, 40)))
    for width, has_teams in (20, False), (200, True):
        scalars = [50, width, width, 50, width, 50, 4]
        (step,) = (step for step in steps_of(program) if step.size(scalars).iterations)
        assert step.has_teams == has_teams


@pytest.mark.skipif(DEVICE == "cpu", reason="the interpreter has no native call path")
def test_a_native_call_runs_only_one_of_the_two_forms():
    for width in 20, 200:
        with threads_device():
            a, x, out = tack.ones((3, width)), tack.ones(width), tack.zeros((3, 4))
        natively = go_native(times_vector, a, x, a, out)
        out.fill(0)
        natively(a, x, a, out)
        assert out.numpy()[:, 0].tolist() == [width] * 3


def columns(a, x, b, out):
    for j in range(a.shape[1]):
        for i in range(len(a)):
            x[j] += a[i, j]


def bodies(a, x, b, out):
    for i in range(len(out)):
        for j in range(len(x)):
            out[i, 0] += x[j] - x[i]


def compressed_rows(a, x, b, out):
    for i in range(len(out) - 1):
        for j in range(int(x[i]), int(x[i + 1])):
            out[i, 0] += a[0, j]


def search(a, x, b, out):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] > 0:
                break
            b[i, j] = 0


def two_back(a, x, b, out):
    for i in range(len(a)):
        for j in range(2, a.shape[1]):
            b[i, j] = b[i, j - 2] + a[i, j]


@pytest.mark.parametrize("loops", [columns, bodies, compressed_rows, search, two_back])
def test_other_loops_get_no_teams(loops):
    assert teams_of(tack.kernel(loops), *arguments(noise(40, 40))) is None
