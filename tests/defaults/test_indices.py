"""Every index is checked, by proof, on the host, or on the device."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from support.engines import DEVICE, LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("engine")
OFTEN = 12  # Calls, after which the native call path takes over.


@contextmanager
def outside(index, extent, rest=""):
    """On a GPU, a check that runs on the device raises at the next wait."""
    with pytest.raises(IndexError, match=re.escape(f"{index} is outside [0, {extent}){rest}")) as e:
        yield e
        tack.get_default_device().synchronize()


def is_checked_on_the_device(kernel, *arguments):
    return "is checked on the device" in tack.inspect(kernel, *arguments, mode="ir")


def ints(values):
    return tack.array(np.asarray(values, np.int32))


@tack.kernel
def copy(x, out):
    for i in range(len(x)):
        out[i] = x[i]


@tack.kernel
def gather(out, x, ids):
    for i in range(len(ids)):
        out[i] = x[ids[i]] + 1


@tack.kernel
def scatter(out, ids):
    for i in range(len(ids)):
        out[ids[i]] = 1


# --- On the host ---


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
        "hint: the call was refused before it changed anything",
    ]
    assert len(caught.traceback) <= 2


def test_a_short_output_is_refused_by_the_call_however_often_it_ran_before():
    for _ in range(OFTEN):
        copy(tack.ones(40), tack.zeros(40))
    out = tack.zeros(39)
    with pytest.raises(IndexError, match=r"index 39 is outside \[0, 39\)"):
        copy(tack.ones(40), out)
    assert not out.numpy().any()


def test_a_later_loop_is_refused_before_an_earlier_one_runs():
    @tack.kernel
    def two_loops(x, y):
        for i in range(len(x)):
            x[i] = 1
        for i in range(len(x)):
            for k in range(3):
                y[3 * i + k] = 1

    x = tack.zeros(5)
    with pytest.raises(IndexError, match=r"index 14 is outside \[0, 14\)"):
        two_loops(x, tack.zeros(14))
    assert not x.numpy().any()


# Each is inside for an array of n elements, and some iteration reaches the last of them.
PROVED = [
    "total += x[n - 1 - i]",
    "total += x[(i + 1) % n] + x[(i - 5) % n]",
    "total += x[min(i + 1, n - 1)] + x[max(i - 1, 0)]",
    "total += x[i - 1 if i > 0 else n - 1]",
    "total += x[i // 2] + x[(i + n) >> 1]",
    "total += x[i + 1] if i < n - 1 else 0",
    "total += x[i - 1] + x[i + 1] if 0 < i < n - 1 else 0",
    "total += 0 if i == 0 or i == n - 1 else x[i - 1] + x[i + 1]",
    "total += i + 2 < n and x[i + 2] > 3",
    "if i + 3 >= n: continue\ntotal += x[i + 3]",
    "total += x[i + 1] if i != len(out) - 1 else 0",
    "if 2 * i + 1 < n: total += x[2 * i + 1]",
    "if 0 <= ids[i] - 0 < n: total += x[i]",
    "k = ids[i]\nif 0 <= k < n: total += x[k]",
    "for j in range(i + 1): total += x[j]",
    "for j in range(i, n): total += x[j]",
    "for j in range(-2, 3):\n    if 0 <= i + j < n: total += x[i + j]",
    "for j in range(n - 1, -1, -2): total += x[j]",
    "for j, k in tack.ndindex(n // 4, 4): total += x[j * 4 + k]",
]


@pytest.mark.scalar_fallback
@pytest.mark.parametrize("statements", PROVED)
def test_a_regular_index_needs_no_check_on_the_device_and_is_still_checked(statements, load):
    body = "".join(f"\n        {line}" for line in f"total = 0\n{statements}".splitlines())
    text = f"def sweep(x, ids, out, n):\n    for i in range(n):{body}\n        out[i] = total\n"
    module = load(f"@tack.kernel\n{text}", prelude="import tack\n")
    exec(text.replace("tack.ndindex", "np.ndindex"), python := {"np": np})
    x, ids, expected = np.arange(20) % 7, np.arange(20) * 3 % 23 - 2, np.zeros(20, int)
    ids[:2] = 19
    python["sweep"](x, ids, expected, 20)

    out = tack.zeros(20, tack.i32)
    module.sweep(ints(x), ints(ids), out, 20)
    assert out.numpy().tolist() == expected.tolist()
    assert not is_checked_on_the_device(module.sweep, ints(x), ints(ids), out, 20)
    with outside(19, 19):
        module.sweep(ints(x[:19]), ints(ids), out, 20)


def test_an_index_that_a_test_excludes_is_never_refused():
    @tack.kernel
    def careful(x, wanted, spare, out, uses_spare):
        for i in range(len(out)):
            if wanted[i]:
                out[i] = x[i - 1]
            if i % 2:
                out[i] += x[i - 1]
            if uses_spare:
                spare[i] = 1

    out = tack.zeros(6, tack.i32)
    careful(ints([1, 2, 3, 4, 5]), ints([0, 1, 1, 0, 0, 0]), tack.zeros(0), out, False)
    assert out.numpy().tolist() == [0, 2, 2, 3, 0, 5]
    with outside(-1, 5):
        careful(ints([1, 2, 3, 4, 5]), ints([1] * 6), tack.zeros(0), out, False)


def test_a_loop_that_does_not_run_or_leaves_in_time_fails_no_check():
    @tack.kernel
    def first_negative(x, out, rounds):
        for i in range(len(out)):
            for k in range(rounds):
                if x[k] < 0:
                    out[i] = k
                    break

    out = tack.zeros(3, tack.i32)
    first_negative(ints([]), out, 0)
    first_negative(ints([1, 1, -1]), out, 2**62)
    assert out.numpy().tolist() == [2, 2, 2]
    with outside(3, 3):
        first_negative(ints([1, 1, 1]), out, 2**62)


def test_calls_that_break_many_different_assumptions_share_their_code():
    @tack.kernel
    def maybe(wanted, a, b, c, d):
        for i in range(len(wanted)):
            if wanted[i]:
                a[i], b[i], c[i], d[i] = 1, 2, 3, 4

    for lengths in np.ndindex(2, 2, 2, 2):
        arrays = [tack.zeros(1 + 3 * each, tack.i32) for each in lengths]
        maybe(ints([1, 0, 0, 0]), *arrays)
        assert [each[0] for each in arrays] == [1, 2, 3, 4]
    assert maybe._variants.compilations <= 4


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


def test_an_access_before_an_empty_loop_is_still_checked():
    @tack.kernel
    def spread_first(x):
        first = x[0]
        for i in range(1, len(x)):
            x[i] = first

    with outside(0, 0):
        spread_first(tack.zeros(0))


# --- On the device ---


def test_a_gather_raises_for_a_bad_index_in_any_lane_and_then_works_again():
    x = ints(range(10, 15))
    for n in LENGTHS[1:]:
        ids, out = np.arange(n) % 5, tack.zeros(n, tack.i32)
        with outside(5, 5):
            gather(out, x, ints([*ids[:-1], 5]))
        gather(out, x, ints(ids))
        assert out.numpy().tolist() == (ids + 11).tolist()


@pytest.mark.parametrize("index", [-1, 4, 2**31, 2**32, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)])
def test_a_failing_store_touches_no_memory(index):
    out = tack.zeros(4, tack.i32)
    with outside(index, 4):
        scatter(out, tack.array([index], tack.i64))
    assert not out.numpy().any()


def test_nothing_is_inside_an_empty_array():
    with outside(0, 0):
        scatter(tack.zeros(0, tack.i32), tack.array([0], tack.i64))


@pytest.mark.parametrize(
    ("statement", "access"),
    [
        ("v[n] = [1.0, 2.0]", "v[n]"),
        ("v[n].y = 1.0", "v[n]"),
        ("v[n][i] += 1.0", "v[n]"),
        ("x[n] += 1.0", "x[n]"),
        ("x[n], s = 1.0, 2.0", "x[n]"),
        ("x[i] = v[n].norm()", "v[n]"),
        ("s = x[n]", "x[n]"),
        ("x[i] = x[n] * 0.0", "x[n]"),
        ("x.flat[n] = 1.0", "x.flat[n]"),
        ("tack.atomic_max(v, n, [1.0, 2.0])", "tack.atomic_max(v, n, [1.0, 2.0])"),
        ("t = tack.local_array(tack.f32, 3); t[n] = 1.0", "t[n]"),
    ],
)
@pytest.mark.parametrize("source", ["3", "ids[0]"])
def test_every_form_of_access_is_checked_and_quoted(statement, access, source, load):
    head = "@tack.kernel\ndef form(x, v, ids):\n    for i in range(len(ids)):\n"
    module = load(f"{head}        n = {source}\n        {statement}")
    x, v = tack.zeros(3), tack.zeros(3, tack.vec2())
    with outside(f"{access}: index 3", 3):
        module.form(x, v, ints([3]))
    assert not x.numpy().any() and not v.numpy().any()


@pytest.mark.scalar_fallback
def test_the_rows_of_a_sparse_matrix_are_checked_at_their_ends():
    @tack.kernel
    def row_sums(offsets, values, out):
        for row in range(len(out)):
            total = 0
            for k in range(offsets[row], offsets[row + 1]):
                total += values[k]
            out[row] = total

    values, out = ints(range(6)), tack.zeros(3, tack.i32)
    row_sums(tack.array([9, 2, 2, 6], tack.i64), values, out)  # The first two rows are empty.
    assert out.numpy().tolist() == [0, 0, 14]
    for offsets, index in [([0, 2, 4, 7], 6), ([-1, 2, 4, 6], -1), ([0, 2, 4, 2**62], 2**62 - 1)]:
        with pytest.raises(IndexError, match=rf"index ({index}|6) is outside \[0, 6\)"):
            row_sums(tack.array(offsets, tack.i64), values, out)
            tack.get_default_device().synchronize()


def test_a_search_that_runs_off_its_array_ends():
    @tack.kernel
    def collatz_of_the_next_one(x, out):
        for i in range(len(out)):
            k = i
            while x[k] != 1:
                k += 1
            n = x[k + 1]
            while n != 1:
                n = 3 * n + 1 if n % 2 else n // 2
            out[i] = k

    for values in ([2, 2, 2], [2, 2, 1]):
        with outside(3, 3):
            collatz_of_the_next_one(ints(values), tack.zeros(2, tack.i32))


def test_shared_arrays_are_checked_and_barriers_still_meet():
    @tack.kernel
    def shift(out):
        for i in range(len(out)):
            tile = tack.shared(tack.f32, 256)
            tile[tack.thread_id()] = 1.0
            tack.barrier()
            out[i] = tack.block_sum(tile[tack.thread_id() + 1])

    with outside(256, 256):
        shift(tack.zeros(512))


def test_statements_outside_the_loops_and_the_result_are_checked():
    @tack.kernel
    def around(x, ids) -> int:
        total = x[ids[0]]
        for i in range(len(x)):
            total += x[ids[1]] + i
        x[ids[2]] = 9
        return total + x[ids[3]]

    assert around(tack.zeros(40, tack.i32), ints([0, 0, 1, 1])) == sum(range(40)) + 9
    for ids in 40 * np.eye(4):
        with pytest.raises(IndexError, match=r"index 40 is outside \[0, 40\)"):
            around(tack.zeros(40, tack.i32), ints(ids))


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU has one queue, and so one report, for all")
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
                    with outside(index, 4):
                        scatter(out, ids)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 7, 9]))


def test_a_kernel_can_opt_out_except_in_debug_mode(debugging):
    @tack.kernel(check_bounds=False)
    def trusting(grid, ids, out):
        for i in range(len(out)):
            out[i] = grid[0, ids[i]]

    arguments = ints([[1, 2], [3, 4]]), ints([3]), tack.zeros(1, tack.i32)
    with outside(3, 2):
        trusting(*arguments)
    tack.set_debug(False)
    assert not is_checked_on_the_device(trusting, *arguments)


# --- Components and tables ---

TABLE = tack.constant([10, 20, 30, 40, 50, 60])


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_a_computed_component_counts_from_the_end_if_it_is_negative(layout):
    @tack.kernel
    def pick(ks, vectors, out):
        for i in range(len(ks)):
            k, v = ks[i], [1, 2, 3]
            v[k] += 100
            vectors[i][k] += 7
            out[i] = v[k] + v[0] * 1000 + TABLE[2 * k] + vectors[i][k]

    ks, out = [-3, -2, -1, 0, 1, 2], tack.zeros(6, tack.i32)
    vectors = tack.zeros(6, tack.vec3(tack.i32), layout=layout)
    pick(ints(ks), vectors, out)
    assert vectors.numpy().tolist() == (7 * np.eye(3, dtype=int)[ks]).tolist()
    first = [101 if k % 3 == 0 else 1 for k in ks]
    assert out.numpy().tolist() == [
        [1, 2, 3][k] + 100 + 1000 * x + TABLE[2 * k] + 7 for k, x in zip(ks, first, strict=True)
    ]


@pytest.mark.parametrize(
    ("statement", "extent"),
    [("out[i] = v[k]", 3), ("v[k] = 0", 3), ("out[i] = TABLE[k]", 6), ("out[i] = m[0, k]", 2)],
)
def test_a_computed_component_out_of_range_raises(statement, extent, load):
    module = load(f"""
        TABLE = tack.constant([10, 20, 30, 40, 50, 60])

        @tack.kernel
        def pick(ks, out):
            for i in range(len(ks)):
                k, v, m = ks[i], [1, 2, 3], tack.mat2(1, 2, 3, 4)
                {statement}
    """)
    for k in (extent, -extent - 1, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError, match=rf"index {k} is outside \[-{extent}, {extent}\)"):
            module.pick(tack.array([k], tack.i64), tack.zeros(1))
            tack.get_default_device().synchronize()
