"""Drafts, their replacement, and the choice between candidates. The tests supply all the times."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engines import Drafting, engine_device

import tack
import tack.cache
from tack.backends.cpu import building, tuning
from tack.backends.cpu.backend import CpuBackend
from tack.backends.cpu.shared_words import Schedule
from tack.backends.cpu.trials import Contest
from tack.ir.passes.cpu.strategy import strategy_for
from tack.runtime.background import assistants, tasks

NATIVE = 12  # Calls, of which the last few take the native path.


@pytest.fixture
def runs(monkeypatch):
    """Lists each stretch that a tuner runs. The background is a thread, and is awaited."""
    listed, run = [], tuning.Tuner._run

    def note(tuner, linked, launch, begin, end):
        run(tuner, linked, launch, begin, end)
        tasks.wait()
        state = tuner._state
        is_tuned = linked in state.linked and not state.code.is_draft
        listed.append((state.linked.index(linked) if is_tuned else "draft", begin, end))
        return (end - begin) * note.seconds_per_unit(listed[-1][0], launch.units)

    note.seconds_per_unit, note.listed = lambda version, units: 1e-3, listed
    monkeypatch.setattr(tuning.Tuner, "_run", note)
    monkeypatch.setattr(assistants, "_can_start", lambda: False)
    monkeypatch.setattr(assistants, "_processes", {})
    return note


@pytest.fixture
def disk(tmp_path):
    tack.cache.configure(tmp_path / "cache", "write")
    yield
    tack.cache.configure(mode="off")


@pytest.fixture
def loaded(monkeypatch):
    """The executables, in order."""
    found, load = [], CpuBackend.load

    def note(*arguments):
        found.append(load(*arguments))
        return found[-1]

    monkeypatch.setattr(CpuBackend, "load", note)
    return found


def is_draft(executable):
    return executable.choices[0].reason == "a draft"


def bump(grid, counts) -> int:
    total = 0
    for i, j in tack.ndindex(grid.shape[0], grid.shape[1]):
        grid[i, j] += 3 * i + j
        counts[j % 4] += 1
    for i in range(len(grid)):
        total += grid[i, 0]
    return total


@pytest.mark.parametrize("threads", [1, 3])
def test_tuned_code_takes_over_within_a_launch_and_no_iteration_runs_twice(runs, threads):
    kernel, grid, counts = tack.kernel(bump), np.zeros((301, 37), np.int32), np.zeros(4, np.int32)
    rows, columns = np.indices(grid.shape)
    with tack.Device(Drafting(threads)):
        assert kernel(grid, counts) == 3 * sum(range(301))
        version, begin, end = runs.listed[-1]
        assert runs.listed[0][0] == "draft" and version == 0 and 0 < begin < end == grid.size
        before = len(runs.listed)
        for _ in range(NATIVE):
            kernel(grid, counts)
    assert len(runs.listed) == before  # The scheduler now runs it without Python.
    assert_array_equal(grid, (NATIVE + 1) * (3 * rows + columns))
    assert_array_equal(counts, (NATIVE + 1) * np.bincount(columns.ravel() % 4))


def test_a_draft_is_replaced_under_the_native_call_path_and_only_once_it_takes_time(runs):
    kernel, grid, counts = tack.kernel(bump), np.zeros((50, 20), np.int32), np.zeros(4, np.int32)
    with tack.Device(Drafting()):
        runs.seconds_per_unit = lambda *_: 0
        for _ in range(NATIVE):
            kernel(grid, counts)
        assert {version for version, _, _ in runs.listed} == {"draft"}
        runs.seconds_per_unit, countdown = lambda *_: 1.0, kernel._countdown
        kernel(grid, counts)
        runs.listed.clear()
        kernel(grid, counts)
    assert not runs.listed and kernel._countdown == countdown
    assert counts.sum() == (NATIVE + 2) * grid.size


def test_a_draft_is_replaced_while_a_graph_replays_it(runs):
    kernel = tack.kernel(add_one)
    with tack.Device(Drafting()):
        x = tack.zeros(30, tack.i32)
        with tack.Graph() as graph:
            kernel(x)
        graph.launch(100)
    assert 0 < len(runs.listed) < 20  # Each launch that came to the tuner is a few slices.
    assert_array_equal(x.numpy(), 100)


def test_a_draft_reports_a_bad_index_and_passes_on_an_interrupt(runs):
    @tack.kernel
    def pick(values, indices, out):
        for i in range(len(out)):
            out[i] = values[indices[i]]

    def interrupt(*_):
        raise KeyboardInterrupt

    values, indices, out = np.arange(5.0), np.arange(9000) % 5, np.zeros(9000)
    with tack.Device(Drafting()):
        runs.seconds_per_unit = interrupt
        with pytest.raises(KeyboardInterrupt):
            pick(values, indices, out)
        runs.seconds_per_unit, indices[8000] = lambda *_: 0, 5
        with pytest.raises(IndexError):
            pick(values, indices, out)


def test_a_failure_to_tune_is_a_warning_and_the_draft_stays(runs, monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("out of ideas")

    monkeypatch.setattr(building, "tuned", refuse)
    kernel, grid, counts = tack.kernel(bump), np.zeros((90, 20), np.int32), np.zeros(4, np.int32)
    with tack.Device(Drafting()):
        with pytest.warns(RuntimeWarning, match="tune the kernel 'bump'.*out of ideas") as seen:
            for _ in range(3):
                kernel(grid, counts)
    assert [each.category for each in seen] == [RuntimeWarning] and counts.sum() == 3 * grid.size


@pytest.mark.parametrize(
    ("line", "options", "has_draft"),
    [
        ("out[i] = x[i] * 0.1", {}, True),
        ("out[i] = x[i] * 0.1", {"fast_math": True}, False),
        ("total += x[i]", {}, False),
        ("out[i % 3] += x[i]", {}, False),
    ],
)
def test_there_is_no_draft_where_the_code_decides_the_bits(load, loaded, line, options, has_draft):
    module = load(f"""
        def work(x, out) -> float:
            total = 0.0
            for i in range(len(x)):
                {line}
            return total
    """)
    with tack.Device(Drafting()):
        tack.kernel(module.work, **options)(np.ones(40, np.float32), np.zeros(40, np.float32))
    assert is_draft(loaded[0]) == has_draft


def test_a_draft_groups_a_generators_terms_as_the_interpreter_does(runs):
    @tack.kernel
    def row_sums(a, out):
        for i in range(len(a)):
            out[i] = sum(a[i, j] for j in range(a.shape[1]))

    a, found = np.random.default_rng(0).random((3, 700), np.float32), {}
    for name in ("draft", "interpreter"):
        with engine_device(name):
            row_sums(a, found.setdefault(name, np.zeros(3, np.float32)))
    assert runs.listed[0][0] == "draft"
    assert_array_equal(found["draft"], found["interpreter"])


def add_one(x):
    for i in range(len(x)):
        x[i] += 1


def call_as_the_librarys(*sizes):
    kernel = tack.kernel(add_one)
    kernel._definition.is_library = True
    for size in sizes:
        with tack.device("cpu"):
            kernel(x := np.zeros(size, np.int32))
        assert (x == 1).all()


@pytest.mark.usefixtures("disk")
def test_only_a_librarys_small_call_starts_on_a_draft(loaded, monkeypatch):
    call_as_the_librarys(10)
    call_as_the_librarys(10, 20, 10**6, 10)
    call_as_the_librarys(10)  # The cache now has tuned code.
    tack.cache.configure(mode="off")
    with tack.device("cpu"):
        tack.kernel(add_one)(np.zeros(10, np.int32))
    monkeypatch.setenv("TACK_NO_DRAFTS", "1")
    call_as_the_librarys(10)
    # The large call loads the cache's draft, and passes it over.
    assert list(map(is_draft, loaded)) == [True, True, True, False, False, False, False]


@pytest.mark.usefixtures("disk")
@pytest.mark.parametrize("how", ["by taking time", "by packing"])
def test_tuned_code_replaces_the_draft_in_the_cache(runs, loaded, how):
    runs.seconds_per_unit = lambda *_: float(how == "by taking time")
    call_as_the_librarys(10)
    tasks.wait()
    if how == "by packing":
        bundle, _ = tack.cache.pack()
        tack.cache.load_bundle(bundle)
    try:
        call_as_the_librarys(10)
    finally:
        tuning.store.bundled.clear()
    assert list(map(is_draft, loaded)) == [True, False]


# --- Candidates ---


def add_row_sums(a, out):
    for i in range(len(out)):
        for j in range(a.shape[1]):
            out[i] += a[i, j]


@pytest.fixture
def two_candidates(monkeypatch):
    def both(launch, machine, *, is_disjoint):
        machines = [machine._replace(policy=each) for each in ("scalar", "simd")]
        return [strategy_for(launch, each, is_disjoint=is_disjoint) for each in machines]

    monkeypatch.setattr(building, "candidates_for", both)


@pytest.mark.usefixtures("two_candidates", "disk")
def test_each_shape_gets_its_own_winner_and_the_cache_remembers_them(runs, loaded):
    tall, wide = np.ones((2000, 20), np.int32), np.ones((100, 400), np.int32)
    runs.seconds_per_unit = lambda version, units: 1e-4 * (1 + 9 * (version == (units == 100)))

    def versions_of_last_calls(rounds):
        kernel, outs = tack.kernel(add_row_sums), [np.zeros(len(a), np.int32) for a in (tall, wide)]
        for _ in range(rounds):
            runs.listed.clear()
            for a, out in zip((tall, wide), outs, strict=True):
                for executable in loaded:  # Or the real time would decide who runs it.
                    executable._schedules[0][Schedule.RATE] = -1
                kernel(a, out)
        assert (outs[0] == rounds * 20).all() and (outs[1] == rounds * 400).all()
        return runs.listed

    with tack.device("cpu", num_threads=2):
        assert versions_of_last_calls(NATIVE) == [(1, 0, 2000), (0, 0, 100)]
        assert versions_of_last_calls(1) == [(1, 0, 2000), (0, 0, 100)]


@pytest.mark.usefixtures("two_candidates")
def test_a_hopeless_candidate_runs_only_a_small_part_of_a_long_launch(runs, loaded):
    kernel, a, out = tack.kernel(add_row_sums), np.ones((5000, 20), np.int32), np.zeros(5000, int)
    runs.seconds_per_unit = lambda version, units: 1e-4 * (1 + 15 * version)
    with tack.device("cpu", num_threads=1):
        for _ in range(NATIVE):
            kernel(a, out)
            loaded[0]._schedules[0][Schedule.RATE] = -1
    tried = [end - begin for version, begin, end in runs.listed if version == 1]
    assert (out == NATIVE * 20).all() and len(tried) == 2 and max(tried) <= 5000 / 8


@pytest.mark.parametrize(
    ("times", "winner"),
    [
        ([[10], [7]], 1),
        ([[10], [9.8]], 0),  # Too close to overrule the cost model.
        ([[10], [900, 6]], 1),  # One call was disturbed.
        ([[900, 10], [12]], 0),
        ([[10], [30], [4]], 2),
    ],
)
def test_a_contest_finds_the_fastest_within_five_rounds(times, winner):
    contest, calls, found = Contest(len(times)), Counter(), None
    while found is None:
        version = contest.next_version
        found = contest.record(
            version, times[version][min(calls[version], len(times[version]) - 1)]
        )
        calls[version] += 1
    assert found == winner and max(calls.values()) <= 5 and contest.leader[0] < math.inf
