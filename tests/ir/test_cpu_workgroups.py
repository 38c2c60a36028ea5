"""Workgroups on the CPU: their threads, their lanes, and debug mode's search for races."""

import numpy as np
import pytest
from fuzz.compare import compare
from fuzz.families.workgroups import generate

import tack
from tack.runtime.dispatch import backend_of


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with tack.device("cpu", num_threads=3):
        yield


@pytest.fixture
def debugging():
    tack.set_debug()
    yield
    tack.set_debug(False)


@tack.kernel
def pass_on(x, ids, out) -> int:
    total = 0
    for i in range(len(x)):
        tile = tack.shared(tack.i32, 256)
        own = x[i]
        tile[tack.thread_id()] = own
        tack.barrier()
        out[i] = tile[ids[i]] - own
        total += own
    return total


def test_many_groups_on_threads_and_on_the_native_path():
    rng = np.random.default_rng(0)
    x, ids = rng.integers(0, 256, (2, 1201 * 256), np.int32)
    expected = np.take_along_axis(x.reshape(-1, 256), ids.reshape(-1, 256), 1).ravel() - x
    for _ in range(12):
        out = np.zeros_like(x)
        assert pass_on(x, ids, out) == x.sum()
        assert np.array_equal(out, expected)
    assert tack.inspect(pass_on, x, ids, out).startswith("; launch 0: SIMD")
    ids[70_000] = 256
    with pytest.raises(IndexError, match="256"):
        pass_on(x, ids, out)


def test_a_last_group_may_be_partial_and_rows_may_be_short():
    @tack.kernel
    def places(wide, narrow):
        for i, j, k in tack.ndindex(wide.shape):
            wide[i, j, k] += tack.thread_id()
        for i, j in tack.ndindex(len(narrow), 3):
            narrow[i, j] += tack.thread_id()

    arrays = np.zeros((37, 41, 43), np.int32), np.zeros((50_001, 3), np.int32)
    places(*arrays)
    for each in arrays:
        assert np.array_equal(each.ravel(), np.arange(each.size) % 256)


def test_iterations_print_in_order_between_barriers(capsys):
    @tack.kernel
    def talk(n):
        for i in range(n):
            if i < 2:
                print("before", i)
            tack.barrier()
            if i < 2:
                print("after", i)

    talk(256)
    assert capsys.readouterr().out.splitlines() == ["before 0", "before 1", "after 0", "after 1"]


@pytest.mark.parametrize("seed", range(3))
def test_generated_kernels(seed):
    assert compare(*generate(seed), ["simd8", *["debug"] * (seed == 0)]) is None


def test_the_libraries_keep_their_plain_loops():
    assert backend_of("cpu").supports_workgroups
    with tack.profile() as profile:
        tack.algorithms.histogram(tack.zeros(5000), 16, (0.0, 4.0))
    assert profile.kernels and not any("workgroups" in name for name in profile.kernels)


@tack.kernel
def rotate(x, waits, reach):
    for i in range(len(x)):
        tile = tack.shared(tack.i32, 256)
        lane = tack.thread_id()
        tile[lane] = x[i]
        if waits:
            tack.barrier()
        x[i] = tile[(lane + 1) & 255]
        tack.barrier()
        taken = x[i - i % reach + (i + 1) % reach]
        tack.barrier()
        x[i] = taken


def test_debug_mode_knows_what_a_barrier_orders(debugging):
    x = np.arange(512, dtype=np.int32)
    with pytest.raises(RuntimeError, match=r"(?s)race on tile\[1\].*tack.barrier\(\)"):
        rotate(x, 0, 256)
    with pytest.raises(RuntimeError, match=r"race on x\[256\].*iteration 256 .* iteration 255"):
        rotate(x, 1, 512)
    rotate(x, 1, 256)
    assert np.array_equal(x, np.roll(np.arange(512).reshape(2, -1), -2, 1).ravel())


def test_debug_mode_sees_a_store_to_what_several_have_read(debugging):
    @tack.kernel
    def overwrite(x, waits):
        for i in range(len(x)):
            first = x[0]
            if waits:
                tack.barrier()
            x[i] = first + i + 1

    x = np.zeros(256, np.int32)
    with pytest.raises(RuntimeError, match=r"race on x\[0\]"):
        overwrite(x, 0)
    overwrite(x, 1)
    assert np.array_equal(x, np.arange(1, 257))
