import itertools
import json
import threading

import numpy as np
import pytest

import tack
from tack.runtime import profiling
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("device")


def new_kernel():
    @tack.kernel
    def bump(x):
        for i in range(len(x)):
            x[i] += 1

    return bump


bump = new_kernel()


def calls_in(profile):
    return {name: each.calls for name, each in profile.kernels.items()}


def test_calls_compilations_the_table_and_the_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(profiling, "perf_counter", itertools.count().__next__)
    x, namesake = tack.zeros(8), new_kernel()
    for _ in range(20):
        bump(x)
    with tack.profile() as profile:
        for kernel in [bump] * 30 + [namesake] * 2:
            kernel(x)
    bump(x)

    first, second = profile.kernels["bump"], profile.kernels["bump#2"]
    assert (first.calls, first.seconds, first.compile_seconds) == (30, 30, 0)
    assert (second.calls, second.seconds) == (2, 2) and second.compile_seconds > 0
    assert x.numpy().tolist() == [53] * 8
    rows = [line.split()[:2] for line in str(profile).splitlines()]
    assert rows == [["kernel", "calls"], ["bump", "30"], ["bump#2", "2"], ["total", "32"]]
    profile.export(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["ph"], e["dur"]) for e in events if e["name"] == "bump"] == [("X", 1e6)] * 30


def test_the_native_path_steps_aside_only_meanwhile():
    x = tack.zeros(8)
    for _ in range(20):
        bump(x)
    countdown, forms = bump._countdown, len(bump._forms)
    with pytest.raises(KeyError), tack.profile() as profile:
        tack.set_debug(False)
        for _ in range(20):
            bump(x)
        raise KeyError
    bump(x)
    assert calls_in(profile) == {"bump": 20}
    assert len(bump._forms) == forms and (bump._countdown == countdown or not forms)


def test_nesting_threads_and_devices(device):
    x, other = tack.zeros(8), tack.zeros(8, device="cpu")
    with tack.profile() as outer:
        with tack.profile() as inner:
            bump(x)
            with pytest.raises(RuntimeError, match="open already"), inner:
                pass
        thread = threading.Thread(target=bump, args=[other])
        thread.start()
        thread.join()
    assert (calls_in(inner), calls_in(outer)) == ({"bump": 1}, {"bump": 2})
    assert set(outer.kernels["bump"].devices) == {str(backend_of(device)), "cpu"}


def test_a_graph_counts_when_it_is_launched():
    x = tack.zeros(8)
    with tack.profile() as recording, tack.Graph() as graph:
        x.fill(5)
        bump(x)
        bump(x)
    with tack.profile() as launching:
        graph.launch(3)
    assert not any(calls_in(recording).values()) and calls_in(launching) == {"bump": 6}
    assert x.numpy().tolist() == [7] * 8


def test_a_failed_call_counts_and_a_refused_one_does_not():
    @tack.kernel
    def gather(x, ids, out):
        for i in range(len(out)):
            out[i] = x[ids[i]]

    x, ids = tack.zeros(4), tack.array(np.array([0, 9], np.int32))
    with tack.profile() as profile:
        for length in (2, 3):
            with pytest.raises(IndexError):
                gather(x, ids, tack.zeros(length))
                tack.sync()
    assert calls_in(profile) == {"gather": 1}


def test_the_libraries_kernels_have_their_module_in_their_names():
    x = tack.ones(100, tack.i32)
    with tack.profile() as profile:
        tack.algorithms.inclusive_scan(x, x, 100)
    assert profile.kernels and all(name.startswith("tack.") for name in profile.kernels)
    assert "total" in str(tack.profile())
