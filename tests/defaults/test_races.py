"""Updates that may collide are atomic, certain races are refused, and debug mode finds the rest."""

import importlib

import numpy as np
import pytest
from support.engines import DEVICE

import tack
from tack.runtime.dispatch import backend_of

N = 600
OFTEN = 12  # Calls, after which the native call path takes over.


def both(load, header, statements):
    """The kernel, and the same text as plain Python, which runs the iterations in order."""
    body = "".join(f"\n        {line}" for line in statements.splitlines())
    text = f"def step(a, grid, x, ids, n, m):\n    {header}:{body}\n"
    exec(text.replace("tack.ndindex", "np.ndindex"), python := {"np": np})
    return load(f"@tack.kernel\n{text}").step, python["step"]


def arrays():
    values = np.arange(N, dtype=np.int32)
    return values % 11, (values % 13).reshape(20, 30), values % 5 + 1, values * 7 % N


def run_both(kernel, python, *scalars):
    expected, actual = arrays(), [tack.array(each) for each in arrays()]
    python(*expected, *scalars)
    kernel(*actual, *scalars)
    assert [each.numpy().tolist() for each in actual] == [each.tolist() for each in expected]
    return tack.inspect(kernel, *actual, *scalars, mode="ir")


ROWS, GRID = "for i in range(n)", "for i, j in tack.ndindex(n, m)"
UPDATES = [
    (ROWS, "a[0] += x[i]", (N, 0), "atomic"),
    (ROWS, "a[x[i]] -= i", (N, 0), "atomic"),
    (ROWS, "a[ids[i]] += 1", (N, 0), "atomic"),
    (ROWS, "a[i // 2] += x[i]", (N, 0), "atomic"),
    (ROWS, "a[i] += 1\na[i + 1] -= x[i]", (N - 1, 0), "atomic"),
    (ROWS, "a[i] += 1\na[i + m] += 2", (300, 299), "atomic"),
    (ROWS, "a[i] += 1\na[i + m] += 2", (300, 300), "plain"),
    (ROWS, "a[i * m] += 1", (N, 0), "atomic"),
    (ROWS, "a[n - 1 - i] += x[i]", (N, 0), "plain"),
    (ROWS, "a[2 * i] += 1\na[2 * i + 3] += 1", (200, 0), "plain"),
    (ROWS, "for j in range(m): a[i * m + j] += j", (20, 30), "plain"),
    (ROWS, "for j in range(m): a[i * 29 + j] += j", (20, 30), "atomic"),
    (ROWS, "for j in range(m): a[i + j] += j", (20, 30), "atomic"),
    (ROWS, "for q in range(m): a[q * n + i] += q", (30, 20), "plain"),
    (ROWS, "for q in range(3): a[q * m + i] += q", (100, 100), "plain"),
    (ROWS, "for q in range(3): a[q * m + i] += q", (100, 99), "atomic"),
    (ROWS, "for k in range(m): grid[i, x[k]] += 1", (20, N), "plain"),
    (ROWS, "grid[i // m, i % m] += i", (N, 30), "plain"),
    (ROWS, "grid[i // m, i % 29] += i", (N, 30), "atomic"),
    (GRID, "a[i * m + j] += x[j]", (20, 30), "plain"),
    (GRID, "grid[j, i] += 1", (30, 20), "plain"),
    (GRID, "a[i] += grid[i, j]", (20, 30), "atomic"),
]


@pytest.mark.parametrize(("header", "statements", "scalars", "how"), UPDATES)
def test_an_update_is_atomic_unless_its_element_is_owned(
    header, statements, scalars, how, load, engine
):
    text = run_both(*both(load, header, statements), *scalars)
    assert ("is atomic" in text, "is a plain store" in text) == (how == "atomic", how == "plain")


def test_ownership_is_decided_anew_for_each_call(load, engine):
    kernel, python = both(load, ROWS, "for j in range(30): a[i * m + j] += 1")
    for m in [30] * OFTEN + [1] * OFTEN + [30, 0]:
        run_both(kernel, python, 20, m)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.float64])
def test_every_type_adds_up(dtype, engine):
    @tack.kernel
    def tally(x, counts):
        for i in range(len(x)):
            counts[x[i]] += 1

    x, counts = np.arange(700, dtype=np.int32) % 3, tack.array(np.zeros(3, dtype))
    tally(tack.array(x), counts)
    assert counts.numpy().tolist() == np.bincount(x).tolist()


def test_vectors_rows_and_the_items_of_objects_add_up(engine):
    @tack.device_class
    class Periodic:
        def __init__(self, values):
            self.values = values

        @tack.func
        def __getitem__(self, k):
            return self.values[k % len(self.values)]

        @tack.func
        def __setitem__(self, k, value):
            self.values[k % len(self.values)] = value

    @tack.kernel
    def spread(vectors, rows, ring):
        for i in range(90):
            vectors[0] += [1, i]
            vectors[1][i % 2] -= 1
            rows[0] += [1, i]
            ring[i] += 2

    vectors, rows = tack.zeros(2, tack.vec2(tack.i32)), tack.zeros((1, 2), tack.i32)
    spread(vectors, rows, ring := Periodic(tack.zeros(3, tack.i32)))
    assert vectors.numpy().tolist() == [[90, sum(range(90))], [-45, -45]]
    assert rows.numpy().tolist() == [[90, sum(range(90))]]
    assert ring.values.numpy().tolist() == [60] * 3


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_iterations_may_each_own_one_component_of_an_element(layout, engine, debugging):
    @tack.kernel
    def double(w, totals):
        for i, c in tack.ndindex(len(w), 3):
            w[i][c] = w[i][c] * 2 + c
            totals[0][c] += 1

    w, totals = (tack.ones(n, tack.vec3(tack.i32), layout=layout) for n in (5, 1))
    double(w, totals)
    assert (w.numpy().tolist(), totals.numpy().tolist()) == ([[2, 3, 4]] * 5, [[6, 6, 6]])


def test_an_atomic_update_wraps_as_a_plain_one_does(load, engine):
    kernel, _ = both(load, ROWS, "a[ids[i]] += int(1e10 * x[i])")
    a, *others = map(tack.array, arrays())
    kernel(a, *others, 1, 0)
    assert a[0] == np.int64(10**10).astype(np.int32)


def test_updates_through_two_names_for_one_array_add_up(engine):
    @tack.kernel
    def push(left, right):
        for i in range(len(left) - 1):
            left[i] += 1
            right[i + 1] += 10

    for _ in range(OFTEN):
        push(tack.zeros(N, tack.i32), tack.zeros(N, tack.i32))
    push(a := tack.zeros(N, tack.i32), a)
    assert a.numpy().tolist() == [1, *[11] * (N - 2), 10]
    assert "is a plain store" not in tack.inspect(push, a, a, mode="ir")


def test_updates_of_a_shared_array_add_up(engine):
    @tack.kernel
    def tally(x, out):
        for i in range(len(x)):
            counts = tack.shared(tack.i32, 256)
            own = tack.thread_id()
            counts[own] = 0
            tack.barrier()
            counts[x[i]] += 1
            tack.barrier()
            out[i] = counts[own]

    x, out = np.arange(256, dtype=np.int32) % 3, tack.zeros(256, tack.i32)
    tally(tack.array(x), out)
    assert out.numpy().tolist() == np.bincount(x, minlength=256).tolist()


def test_floats_cannot_be_added_to_a_contended_integer(load, device):
    kernel, _ = both(load, ROWS, "a[0] += 0.5 * x[i]")
    with pytest.raises(TypeError, match="i32 elements cannot add up f32 values"):
        kernel(*map(tack.array, arrays()), N, 0)


# --- Certain races ---

CERTAIN = [
    (ROWS, "a[0] = a[0] + x[i]", (2, 0)),
    (ROWS, "a[0] *= 2", (N, 0)),
    (ROWS, "a[0] = max(a[0], x[i])", (N, 0)),
    (ROWS, "a[0] = x[i]", (N, 0)),
    (ROWS, "a[0] += x[i]\nids[i] = a[0]", (N, 0)),
    (ROWS, "a[i + 1] = a[i] + x[i]", (N - 1, 0)),
    (ROWS, "a[i + 1] += a[i]", (N - 1, 0)),
    (ROWS, "if i > 0: a[i] = a[i - 1]", (N, 0)),
    (ROWS, "a[i + m] = a[i]", (300, 217)),
    (ROWS, "a[i] = a[n - 1 - i]", (N, 0)),
    (ROWS, "a[i] = a[(i + 1) % n]", (N, 0)),
    (ROWS, "a[i] -= a[0]", (N, 0)),
    (ROWS, "a[i] -= a[m]", (N, 10)),
    (ROWS, "grid[m, i] //= grid[m, m]", (30, 7)),
    (ROWS, "if i % 10 == 3: a[0] = a[0] + x[i]", (N, 0)),
    (ROWS, "if i % 250 == m: a[0] = a[0] + x[i]", (N, 117)),
    (ROWS, "if 100 < i < 104: a[i] = a[i - 1] + a[i + 1]", (N, 0)),
    (ROWS, "for k in range(1, m): a[k] = a[k - 1] + 1", (100, N)),
    (ROWS, "for k in range(m): x[k] += 1\nfor k in range(m): a[k] += x[k]", (100, N)),
    (GRID, "grid[i, j] = grid[j, i]", (20, 20)),
    (GRID, "grid[i + 1, j] = grid[i, j]", (19, 30)),
    (GRID, "a[i] = a[i] + grid[i, j]", (20, 30)),
]


@pytest.mark.parametrize(("header", "statements", "scalars"), CERTAIN)
def test_a_certain_race_is_refused_before_it_runs(header, statements, scalars, load, device):
    kernel, _ = both(load, header, statements)
    actual = [tack.array(each) for each in arrays()]
    with pytest.raises(RuntimeError, match=r"(?s)a race on .*line \d.*line \d.*parallel=False"):
        kernel(*actual, *scalars)
    assert [each.numpy().tolist() for each in actual] == [each.tolist() for each in arrays()]


LEGAL = [
    (ROWS, "a[0] = a[0] + x[i]", (1, 0)),
    (ROWS, "a[i + m] = a[i]", (300, 300)),
    (ROWS, "a[2 * i] = a[2 * i + 1] + a[2 * i + 3]", (200, 0)),
    (ROWS, "a[i], a[m - i] = a[m - i], a[i]", (300, N - 1)),
    (ROWS, "if x[i] > 3: a[0] = 1", (N, 0)),
    (ROWS, "a[0] = m", (N, 5)),
    (ROWS, "a[i // 2] = x[i // 2]", (N, 0)),
    (ROWS, "if i == m: a[0] = a[0] + x[i]", (N, 3)),
    (ROWS, "a[ids[i]] = a[ids[i]] * 2 + x[i]", (N, 0)),
    (ROWS, "for k in range(m): a[k] += x[k]", (100, N)),
    (ROWS, "a[i] += 0.5 * x[i]", (N, 0)),
    (ROWS, "if ids[i] == m: a[0] = a[0] + x[i]", (N, 14)),
    (ROWS, "if ids[i] == 14:\n    for k in range(m): a[0] = a[0] + x[k]", (N, 9)),
    (ROWS, "for k in range(m):\n    if ids[i] == k: a[k] = a[k] * 2 + 1", (N, N)),
    (ROWS, "for k in range(m):\n    if x[k] > 2: a[k] = a[k] * 2", (1, N)),
    (GRID, "if (i + j) % 2: grid[i + 1, j + 1] = grid[i, j + 1] + grid[i + 1, j]", (19, 29)),
    (GRID, "if i < j: grid[i, j] = grid[j, i]", (20, 20)),
]


@pytest.mark.parametrize(("header", "statements", "scalars"), LEGAL)
def test_what_has_no_race_runs_also_in_debug_mode(
    header, statements, scalars, load, device, debugging
):
    run_both(*both(load, header, statements), *scalars)


def test_a_race_that_depends_on_an_argument_is_refused_after_many_good_calls(load, device):
    kernel, python = both(load, ROWS, "a[i + m] = a[i]")
    for _ in range(OFTEN):
        run_both(kernel, python, 300, 300)
    with pytest.raises(RuntimeError, match="a race on a"):
        run_both(kernel, python, 300, 1)


def test_a_call_that_was_searched_in_vain_does_not_excuse_other_arguments(load, device):
    kernel, python = both(load, ROWS, "a[i + m] = a[i] + 1")
    for _ in range(5 * OFTEN):
        run_both(kernel, python, 50, 0)
    with pytest.raises(RuntimeError, match="a race on a"):
        run_both(kernel, python, 50, 1)


@pytest.mark.parametrize("is_ours", [False, True])
def test_work_in_place_is_not_searched_again_for_every_size(load, device, monkeypatch, is_ours):
    examiner = importlib.import_module("tack.runtime.calls.examiner").Examiner
    searches, examine = [], examiner.examine
    monkeypatch.setattr(examiner, "examine", lambda *a, **k: searches.append(a) or examine(*a, **k))
    source = """
        @tack.kernel
        def spread(a, b):
            for i in range(len(a) // 2):
                b[2 * i + 1] = a[2 * i]
        """
    scan, spread = tack.algorithms.inclusive_scan, load(source).spread
    call = (lambda a, b: scan(a, b, len(a))) if is_ours else spread
    for size in range(100, 200):
        values = tack.arange(size)
        call(values, values)
    expected = np.cumsum(range(199)) if is_ours else np.arange(199) // 2 * 2
    assert values.numpy().tolist() == expected.tolist()
    assert len(searches) == (0 if is_ours else 32)


def test_the_message_shows_both_lines(load, device):
    kernel, _ = both(load, ROWS, "before = a[i]\na[i + 1] = before")
    with pytest.raises(RuntimeError) as caught:
        kernel(*map(tack.array, arrays()), 2, 0)
    lines = str(caught.value).splitlines()
    assert lines[0].endswith(
        "in kernel 'step', a race on a[1]: counting from 0, iteration 0 of the parallel loop "
        "writes it on line 7, and iteration 1 reads it on line 6"
    )
    assert {"        a[i + 1] = before", "        before = a[i]"} < set(lines)


@tack.kernel
def shifted(x, out, shift):
    for i in range(len(out) - 1):
        out[i] = x[i + shift] + 1


def test_one_array_as_input_and_output_is_refused_only_where_that_races(device):
    a = tack.zeros(N, tack.i32)
    for _ in range(OFTEN):
        shifted(a, a, 0)
    with pytest.raises(RuntimeError, match=r"(?s)a race on out.* as 'x'.*share memory"):
        shifted(a, a, 1)
    assert a.numpy().tolist() == [OFTEN] * (N - 1) + [0]


def test_views_that_overlap_are_refused_after_calls_in_place():
    @tack.kernel
    def double(x, out):
        for i in range(len(out)):
            out[i] = 2 * x[i]

    a = np.ones(N, np.int32)
    for _ in range(OFTEN):
        double(a[1:], a[1:])
    with pytest.raises(RuntimeError, match="a race on out"):
        double(a[:-1], a[1:])
    assert a.tolist() == [1] + [2**OFTEN] * (N - 1)


# --- Races behind a test on data ---

HIDDEN = [
    (ROWS, "if x[i] > 2: a[0] = a[0] + x[i]", (N, 0)),
    (ROWS, "if ids[i] > a[m]: a[m] = ids[i]", (N, 3)),
    (ROWS, "if x[i] > 2:\n    ids[a[0]] = x[i]\n    a[0] += 1", (N, 0)),
    (ROWS, "if x[i] < 3: continue\na[0] *= x[i]", (N, 0)),
    (ROWS, "if ids[i] == 7 or ids[i] == 14: a[0] = a[0] + 1", (N, 0)),
    (ROWS, "a[x[0]] *= ids[i]", (N, 0)),
    (ROWS, "for k in range(m):\n    if x[k] > 2 and ids[k] > 5: a[k] = a[k] + 2", (100, N)),
    (ROWS, "for k in range(m):\n    if a[k] < 50: a[k] += x[k]", (100, N)),
    (ROWS, "for k in range(x[3]): a[k] = 3 - a[k]", (100, 0)),
    (ROWS, "k = 0\nwhile k < m:\n    a[k] = 3 - a[k]\n    k += 1", (50, N)),
    (
        ROWS,
        "for k in range(m - i):\n    if a[k] > a[k + 1]: a[k], a[k + 1] = a[k + 1], a[k]",
        (99, 99),
    ),
    (GRID, "if grid[i, j] > 5: a[0] = a[0] + grid[i, j]", (20, 30)),
]


@pytest.mark.parametrize(("header", "statements", "scalars"), HIDDEN)
def test_an_element_that_two_iterations_read_and_write_is_an_error(
    header, statements, scalars, load, engine
):
    if engine == "interpreter":  # It runs the iterations in order.
        run_both(*both(load, header, statements), *scalars)
        return
    kernel, _ = both(load, header, statements)
    for _ in range(OFTEN):
        with pytest.raises(RuntimeError, match=r"(?s)^\S+ in kernel 'step', a race on a.*=False"):
            kernel(*map(tack.array, arrays()), *scalars)
            tack.get_default_device().synchronize()


@pytest.mark.parametrize(("header", "is_watched"), [(ROWS, True), ("for i in range(1)", False)])
def test_inspect_says_which_stores_are_watched(header, is_watched, load, device):
    text = run_both(*both(load, header, "if x[i] > a[0]: a[0] = x[i]"), 1, 0)
    assert ("line 6: a[0] is watched for a race" in text) == is_watched


def test_a_flag_may_be_tested_before_it_is_set(load, engine):
    run_both(*both(load, ROWS, "if x[i] > 3 and a[0] != m: a[0] = m"), N, 4)


def test_each_call_starts_with_no_iteration_counted(load, engine):
    kernel, python = both(load, ROWS, "if ids[i] == m: a[0] = a[0] + x[i]")
    for m in range(2 * OFTEN):
        run_both(kernel, python, N, m)


# --- Debug mode ---

on_the_cpu = pytest.mark.skipif(backend_of(DEVICE).target.is_gpu, reason="only the CPU looks")


@on_the_cpu
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("header", "statements", "expected"),
    [
        (
            ROWS,
            "a[x[i]] = a[x[i]] + 1",
            r"a\[1\].* 0 .* writes it on line 6.* 5 reads it on line 6",
        ),
        (ROWS, "a[x[i]] = i", r"a\[1\].* 0 .* writes it on line 6.* 5 also writes it on line 6"),
        (ROWS, "k = a[ids[i]]\na[i] = k", r"a\[7\].* 7 .* on line 7.* 1 reads it on line 6"),
        (ROWS, "a[x[i]] += 1\nids[i] = a[x[i]]", r"a\[1\].* 5 .* on line 6.* 0 reads it on line 7"),
        (GRID, "if x[j] == 3: grid[2, 4] *= 2", r"grid\[2, 4\].* \(0, 2\) .* \(0, 7\) reads"),
    ],
)
def test_debug_mode_finds_the_races_that_happen(
    header, statements, expected, threads, load, debugging
):
    kernel, _ = both(load, header, statements)
    actual = arrays()
    with tack.device("cpu", num_threads=threads), pytest.raises(RuntimeError, match=expected):
        kernel(*actual, 20, 30)
    assert [each.tolist() for each in actual] == [each.tolist() for each in arrays()]


@on_the_cpu
def test_debug_mode_sees_through_two_names_and_keeps_loops_apart(debugging, capsys):
    @tack.kernel
    def permute(x, ids, out) -> int:
        total = 0
        for i in range(len(ids)):
            out[i] = x[ids[i]]
            total += out[i]
        print(total)
        for i in range(len(ids)):
            out[ids[i]] *= total
        return total

    x, ids = np.arange(4, dtype=np.int32), np.array([0, 2, 1, 3], np.int32)
    assert permute(x, ids, out := np.zeros(4, np.int32)) == 6
    assert (out.tolist(), capsys.readouterr().out) == ([0, 12, 6, 18], "6\n")
    with pytest.raises(RuntimeError, match=r"a race on out\[.*as 'x'"):
        permute(x, ids, x)
