"""The harness, and Tack's side of each benchmark. Nothing here needs a peer or asserts a time."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.engines import DEVICE, HAS_NVRTC

from benchmarks import __main__ as command, contenders, generated, race, report
from benchmarks.contenders import TACK, Entry, base
from benchmarks.contenders.with_tack import Tack
from benchmarks.problems import KERNELS, PROBLEMS, Mismatch, compare
from benchmarks.suites import kernels
from benchmarks.worker import Worker, WorkerError

if HAS_NVRTC:
    from tack.backends.cuda.nvrtc import compile_source

PEERS = """
from benchmarks.contenders.base import Contender


class Right(Contender):
    def bind(self, problem, arguments):
        return self.saxpy, arguments

    def saxpy(self, a, x, y):
        y += a * x


class AlwaysWrong(Right):
    def saxpy(self, a, x, y):
        y[:-1] += a * x[:-1]


class WrongWhenLarge(Right):
    def saxpy(self, a, x, y):
        y[:2000] += a * x[:2000]
"""


@pytest.fixture
def run_against(tmp_path, monkeypatch):
    """Runs the command on a short saxpy, against one of `PEERS`. Gives the exit status."""
    (tmp_path / "peers.py").write_text(PEERS)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    )

    def run(peer, *more):
        present = Entry("Peer", "numpy", f"peers:{peer}", ("cpu",))
        absent = Entry("Absent", "not_an_installed_package", "nowhere:Nothing", ("cpu",))
        monkeypatch.setattr(kernels, "ENTRIES", (TACK, present, absent))
        return command.main(["--kernel", "saxpy", "--device", "cpu", "--rounds", "1", *more])

    return run


@pytest.mark.parametrize("name", PROBLEMS)
def test_tacks_kernels_match_numpy(device, name):
    result, _ = Tack(device).solve(name, "check")

    PROBLEMS[name].compare(result, PROBLEMS[name].expected("check"), "Tack")


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_kernel_that_does_nothing_is_caught(name):
    problem = PROBLEMS[name]

    with pytest.raises(Mismatch):
        problem.compare(problem.arguments("check")[-1], problem.expected("check"), "nobody")


@pytest.mark.parametrize(
    ("actual", "message"),
    [
        ([1, 2, 3.1, 4.1], r"2 of 4 values differ; at \(2,\), 3.1 against 3.0"),
        ([1, 2, 3, np.nan], "not every value is finite"),
        ([1, 2, 3], "the shapes are"),
    ],
)
def test_only_the_allowed_share_of_values_may_differ(actual, message):
    expected = np.array([1.0, 2, 3, 4])
    compare(np.array([1, 2, 3.001, 9]), expected, "one outlier", 1e-3, outliers=0.25)

    with pytest.raises(Mismatch, match=message):
        compare(np.array(actual), expected, "case", 1e-3, outliers=0.25)


def test_a_run_times_the_peers_present_and_names_those_missing(run_against, capsys, tmp_path):
    assert run_against("Right", "--charts", str(tmp_path)) == 0

    assert (tmp_path / "speed-cpu.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    (line,) = [each for each in printed.splitlines() if "saxpy" in each]
    *_, over_present, over_missing, _, _, _ = line.split()
    assert over_missing == "-" and "Not installed: Absent" in printed
    assert float(over_present) >= 0


@pytest.mark.parametrize(
    ("peer", "message"),
    [("AlwaysWrong", "Peer against NumPy"), ("WrongWhenLarge", "Peer against Tack")],
)
def test_a_wrong_result_fails_the_run_before_any_time_is_shown(run_against, capsys, peer, message):
    assert run_against(peer) == 1

    printed = capsys.readouterr()
    assert f"FAILED: saxpy, {message}" in printed.err
    assert "saxpy" not in printed.out


def test_a_checkout_is_compared_with_a_baseline(capsys):
    checkout = Path(command.__file__).parents[1]
    arguments = "--suite baseline --kernel mandelbrot --device cpu --rounds 1 --baseline".split()
    assert command.main([*arguments, str(checkout)]) == 0

    calls, first_calls = capsys.readouterr().out.split("First calls on cpu")
    for table, limits in ((calls, ["1.05", "1.25"]), (first_calls, ["1.15"])):
        (ratio,) = re.findall(r"mandelbrot .* (\S+)$", table, re.MULTILINE)
        assert re.findall(r"(\S+) +target <= ([\d.]+)", table) == [(ratio, x) for x in limits]


@pytest.mark.parametrize(
    ("more", "message"),
    [([], "needs --baseline FOLDER"), (["--baseline", "absent"], "absent is not a checkout")],
)
def test_a_baseline_that_is_missing_is_explained(more, message, capsys):
    with pytest.raises(SystemExit):
        command.main(["--suite", "baseline", *more])

    assert message in capsys.readouterr().err


def test_an_idle_worker_is_stopped():
    with Worker("importlib:import_module", "os") as worker:
        _, status = os.waitpid(worker.call("getpid"), os.WUNTRACED)

        assert os.WIFSTOPPED(status)
        assert worker.call("getenv", "TACK_CACHE") == "off"


def test_a_workers_exception_and_its_death_are_reported():
    with Worker("importlib:import_module", "os") as worker:
        with pytest.raises(WorkerError, match="TypeError"):
            worker.call("getenv")
        with pytest.raises(WorkerError, match="died with status 3"):
            worker.call("_exit", 3)


def test_rounds_alternate_and_the_best_counts():
    order, figures = [], iter([5, 4, 6, 3, 7, 8])

    best = race.alternate({"a": "A", "b": "B"}, lambda x: order.append(x) or next(figures), 3)

    assert ("".join(order), best) == ("ABBAAB", {"a": 3, "b": 4})


def test_one_lucky_round_does_not_decide_a_ratio():
    assert race.paired_ratio([8, 1, 6, 12], [4, 4, 3, 6]) == 2


def test_verdicts_follow_the_figures(capsys):
    leads = {name: {"Numba": 4, "Taichi": 5, "CUDA C": 1.5} for name in KERNELS}
    leads["nbody"]["Numba"] = leads["nbody"]["Taichi"] = 4 * 2**8  # One of eight.
    leads["csr"].update({"Taichi": 0.5, "CUDA C": 0.7})
    over_rivals, over_ispc, least = kernels.cpu_verdicts(leads)
    assert over_rivals.endswith("8.00   target >= 3.5: met")
    assert over_ispc.endswith("not all of it ran")
    assert least.endswith("(csr): 0.50   target >= 0.95: MISSED")
    verdicts = kernels.gpu_verdicts(leads, dict.fromkeys(KERNELS, 0.85))
    assert [line.split()[-1] for line in verdicts] == ["met", "MISSED", "MISSED", "met"]

    for baseline in (2e-6, 1e-6, None):
        report.bounded_ratio("call", 3e-6, baseline, 2)
    met, missed, missing = (" ".join(x.split()) for x in capsys.readouterr().out.splitlines())
    assert met == "call 3.00 us 2.00 us 1.50 target <= 2: met"
    assert missed == "call 3.00 us 1.00 us 3.00 target <= 2: MISSED"
    assert missing == "call 3.00 us missing -"


@pytest.mark.parametrize("kind", ["statements", "calls", "branches", "nested_calls", "long_sum"])
def test_generated_kernels_match_cpython(kind, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(getattr(generated, kind)(12))

    assert generated.FirstCalls(DEVICE).seconds(path) > 0


def test_a_generated_kernel_that_differs_from_cpython_is_caught(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(generated.statements(2) + "        out[i] += (x[i] + 1e8) - 1e8\n")

    with pytest.raises(Mismatch, match="Tack against CPython"):
        generated.FirstCalls(DEVICE).seconds(path)


@pytest.mark.skipif(not HAS_NVRTC, reason="needs NVRTC")
def test_the_cuda_c_compiles_and_has_every_kernel():
    source = Path(contenders.__file__).with_name("kernels.cu").read_text()

    ptx = compile_source(source, 90, fast_math=False, ptx=True).decode()

    entries = {text.split("(")[0]: text for text in ptx.split(".entry ")[1:]}
    assert all((".f64" in text) == name.endswith("_f64") for name, text in entries.items())
    assert entries.keys() == {*KERNELS, "axpby"}
    assert ".local" not in ptx  # The lattices' tables and distributions stay in registers.


@pytest.mark.parametrize(("opens", "rate"), [(1.25, 11 / 8), (0.5, 7 / 4), (-1, 2), (3, 1)])
def test_a_rate_counts_the_work_inside_its_window(monkeypatch, opens, rate):
    """Calls take 0.5 s until the clock reads 2, and then 1 s. The window is 2 s long."""
    clock = SimpleNamespace(now=0.0)

    def call():
        clock.now += 0.5 if clock.now < 2 else 1

    monkeypatch.setattr(base, "time", SimpleNamespace(monotonic=lambda: clock.now))
    contender = base.Contender("cpu")
    contender._batch, contender._count = call, 1
    assert contender.calls_per_second(opens, 2) == pytest.approx(rate)


def test_the_scaling_suite_judges_only_compute_bound_kernels(capsys):
    arguments = "--suite scaling --kernel saxpy monte_carlo --device cpu --rounds 1"
    assert command.main(arguments.split()) == 0

    printed = capsys.readouterr().out
    assert "saxpy" not in printed
    assert "target >= 0.9" in next(x for x in printed.splitlines() if "monte_carlo" in x)
