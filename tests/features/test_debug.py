import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from array_support import LAYOUTS, assert_holds, sample
from engines import DEVICE, LENGTHS
from process_support import run_script

import tack
from tack.runtime.dispatch import is_debugging

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(autouse=True)
def debugging():
    before = is_debugging()
    tack.set_debug()
    yield
    tack.set_debug(before)


def outside(index, extent, rest=""):
    return pytest.raises(
        IndexError, match=re.escape(f"index {index} is outside [0, {extent}){rest}")
    )


@tack.kernel
def gather(out, x, ids):
    for i in range(len(ids)):
        out[i] = x[ids[i]] + 1


@tack.kernel
def scatter(out, ids):
    for i in range(len(ids)):
        out[ids[i]] = 1


def test_the_report_says_where_and_what(load):
    module = load("""
        @tack.func
        def right_of(values, k):
            return values[k + 1]

        @tack.kernel
        def differences(x, out):
            for i in range(len(out)):
                out[i] = right_of(x, i) - x[i]
    """)
    with pytest.raises(IndexError) as caught:
        module.differences(tack.ones(8), tack.zeros(8))
    assert str(caught.value).splitlines() == [
        f"{module.__file__}:6: in kernel 'differences', values[k + 1]: "
        "index 8 is outside [0, 8) in dimension 0",
        "    return values[k + 1]",
        "           ^^^^^^^^^^^^^",
        "in right_of, line 6, column 12",
        f"called from {module.__file__}:11 in differences",
        "hint: the access was skipped, as well as 0 others",
    ]
    assert len(caught.traceback) <= 2


def test_a_failing_load_gives_zero_and_the_launch_goes_on():
    x = np.arange(10, 15, dtype=np.int32)
    for n in LENGTHS[2:]:
        ids = np.arange(n) % 8 - 1
        is_bad = (ids < 0) | (ids >= 5)
        out = tack.zeros(n, tack.i32)
        with pytest.raises(IndexError, match=r"index (-1|5|6) is outside \[0, 5\)") as caught:
            gather(out, tack.array(x), tack.array(ids))
        assert f"as well as {is_bad.sum() - 1} other" in str(caught.value)
        assert_holds(out, np.where(is_bad, 0, x[ids % 5]) + np.int32(1))


@pytest.mark.parametrize("index", [-1, 4, 2**31, 2**32, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)])
def test_a_failing_store_changes_nothing(index):
    out = tack.zeros(4, tack.i32)
    with outside(index, 4):
        scatter(out, tack.array([0, index, 3], tack.i64))
    assert out.numpy().tolist() == [1, 0, 0, 1]


def test_nothing_is_inside_an_empty_array():
    with outside(0, 0):
        scatter(tack.zeros(0, tack.i32), tack.array([0], tack.i64))


def test_each_dimension_is_checked_against_its_own_extent():
    @tack.kernel
    def poke(grid, i, j, k):
        for _ in range(1):
            grid[[i, j], k] = 1

    grid = tack.zeros((2, 3, 4))
    for index, axis in [((2, 0, 0), 0), ((0, 3, 0), 1), ((0, 0, 4), 2), ((1, 1, -1), 2)]:
        with outside(index[axis], grid.shape[axis], f" in dimension {axis}"):
            poke(grid, *index)
    assert grid.sum() == 0
    poke(grid, 1, 2, 3)
    assert grid.sum() == grid[1, 2, 3] == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_flat_index_is_checked_against_the_element_count(layout):
    grid = tack.zeros((2, 3), tack.vec2(), layout=layout)
    with outside(6, 6, " as a flat index"):
        scatter(grid, tack.array([5, 6]))
    assert grid.numpy().reshape(-1).tolist() == [0] * 10 + [1, 1]


def test_a_failing_atomic_gives_zero_and_changes_nothing():
    @tack.kernel
    def bump(counts, ids, olds):
        for i in range(len(ids)):
            olds[i] = tack.atomic_add(counts, ids[i], 1)

    counts, olds = tack.full(2, 5), tack.full(2, -1)
    with outside(2, 2):
        bump(counts, tack.array([1, 2]), olds)
    assert (counts.numpy().tolist(), olds.numpy().tolist()) == ([5, 6], [5, 0])

    vectors = tack.full(2, 7, tack.vec3(tack.i32))
    with outside(6, 6, " as a flat index"):  # A scalar atomic counts components.
        bump(vectors, tack.array([5, 6]), olds)
    assert (vectors.numpy().tolist(), olds.numpy().tolist()) == ([[7, 7, 7], [7, 7, 8]], [7, 0])


@pytest.mark.parametrize(
    ("statement", "access"),
    [
        ("v[n] = [1.0, 2.0]", "v[n]"),
        ("v[n].y = 1.0", "v[n].y"),
        ("v[n][i] += 1.0", "v[n][i]"),
        ("x[n] += 1.0", "x[n]"),
        ("x[n], s = 1.0, 2.0", "x[n]"),
        ("x[i] = v[n].norm()", "v[n]"),
        ("s = x[n]", "x[n]"),
        ("x[i] = x[n] * 0.0", "x[n]"),
        ("x[i] = x[x[i] + n]", "x[x[i] + n]"),
        ("tack.atomic_max(v, n, [1.0, 2.0])", "tack.atomic_max(v, n, [1.0, 2.0])"),
        ("t = tack.local_array(tack.f32, 3); t[n] = 1.0", "t[n]"),
        ("t = tack.local_array(tack.f32, 3); x[i] = t[3]", "t[3]"),
    ],
)
def test_every_form_of_access_is_checked_and_quoted(statement, access, load):
    module = load(f"@tack.kernel\ndef form(x, v, n):\n    for i in range(1):\n        {statement}")
    x, v = tack.zeros(3), tack.zeros(3, tack.vec2())
    with pytest.raises(IndexError, match=re.escape(f"'form', {access}: index 3 is outside [0, 3)")):
        module.form(x, v, 3)
    assert not x.numpy().any() and not v.numpy().any()


@pytest.mark.workgroups
def test_shared_arrays_are_checked_and_barriers_still_meet():
    @tack.kernel
    def shift(out):
        for i in range(len(out)):
            tile = tack.shared(tack.f32, 256)
            tile[tack.thread_id()] = 1.0
            tack.barrier()
            out[i] = tack.block_sum(tile[tack.thread_id() + 1])

    out = tack.zeros(512)
    with outside(256, 256) as caught:
        shift(out)
    assert "as well as 1 other" in str(caught.value)
    assert_holds(out, np.full(512, 255, np.float32))


TABLE = tack.constant([10, 20, 30])


def test_guarded_accesses_tables_textures_and_components_are_not_reported():
    @tack.kernel
    def careful(x, texture, out):
        for i in range(len(out)):
            value = x[i] if i < len(x) else 0
            if i < len(x) and x[i] > 0:
                value += 1
            out[i] = value + TABLE[i] + [100, 200][i] + texture.sample(i, -i, 9.0)

    out = tack.zeros(5, tack.i32)
    careful(tack.array([1, 2]), tack.texture3d(tack.full((2, 2, 2), 1000.0)), out)
    assert out.numpy().tolist() == [1112, 1223, 1230, 1230, 1230]


def test_statements_outside_the_loops_and_the_result_are_checked():
    @tack.kernel
    def around(x, before, between, after) -> int:
        first = x[before]
        for i in range(len(x)):
            x[i] = first + 1
        x[between] = 9
        for i in range(len(x)):
            x[i] += 1
        return x[after]

    assert around(tack.zeros(40, tack.i32), 0, 1, 1) == 10
    for indices in [(40, 1, 1), (0, 40, 1), (0, 1, 40)]:
        with outside(40, 40) as caught:
            around(tack.zeros(40, tack.i32), *indices)
        assert "as well as 0 others" in str(caught.value)


def test_an_access_before_an_empty_loop_is_still_checked():
    @tack.kernel
    def spread_first(x):
        first = x[0]
        for i in range(1, len(x)):
            x[i] = first

    with outside(0, 0):
        spread_first(tack.zeros(0))


def test_debug_code_is_kept_apart_serves_every_length_and_gives_the_same_bits():
    @tack.kernel
    def smooth(x, out):
        for i in range(1, len(x) - 1):
            out[i] = x[i - 1] * 0.3 + x[i + 1]

    for n in LENGTHS:
        x = tack.array(sample(n, tack.f32))
        checked, unchecked = tack.zeros(n), tack.zeros(n)
        smooth(x, checked)
        tack.set_debug(False)
        smooth(x, unchecked)
        assert "atomic" not in tack.inspect(smooth, x, unchecked, mode="ir")
        tack.set_debug(True)
        assert "atomic" in tack.inspect(smooth, x, checked, mode="ir")
        assert_holds(checked, unchecked.numpy())
    assert smooth._variants.compilations == 2


def test_each_thread_gets_its_own_report():
    device, start = tack.get_default_device(), threading.Barrier(3, timeout=60)

    def work(index):
        with device:
            out, ids = tack.zeros(4, tack.i32), tack.array([index] * 50, tack.i64)
            start.wait()
            for _ in range(20):
                if index < 4:
                    scatter(out, ids)
                else:
                    with outside(index, 4) as caught:
                        scatter(out, ids)
                    assert "as well as 49 others" in str(caught.value)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 7, 9]))


@pytest.mark.parametrize("engine", [DEVICE], indirect=True)
@pytest.mark.parametrize(("setting", "output"), [("1", "refused\n"), ("Off", "ran\n")])
def test_the_environment_turns_debug_mode_on(setting, output, tmp_path):
    script = f"""
        import tack

        @tack.kernel
        def past_the_row(grid):
            for i in range(1):
                grid[0, 2] = 1

        try:
            past_the_row(tack.zeros((2, 2), device="{DEVICE}"))
            print("ran")
        except IndexError:
            print("refused")
    """
    assert run_script(tmp_path, script, prelude="", TACK_DEBUG=setting) == output
