"""What a call, a first call and a script's start cost."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import generated, race, report
from benchmarks.contenders import CUDA_C, NUMBA, TACK, TACK_ON_NUMPY, TAICHI_ON_NUMPY
from benchmarks.problems import CALLS
from benchmarks.worker import Worker, WorkerError, environment

_LAUNCH_TARGET_SECONDS = 5e-6
_LARGE_KERNEL_CALLS = 1000
_SCRIPT = Path(__file__).parents[1] / "one_kernel.py"


def run(device, options):
    report.heading(f"Latency on {device}", "Tack", "baseline", "ratio")
    on_cpu = (_calls, _first_calls, _cached_kernel, _script)
    for measure in on_cpu if device == "cpu" else (_launches, _cached_kernel):
        measure(device, options.rounds)


def _calls(device, rounds):
    with (
        race.started([TACK, TACK_ON_NUMPY, NUMBA], device) as flat,
        TACK.start(device) as nested,
    ):
        race.prepare(flat, CALLS["axpby"], device)
        race.prepare({TACK.name: nested}, CALLS["objects"], device)
        seconds = race.seconds_per_call({**flat, "nested": nested}, rounds)
    for key, label, target in (
        (TACK.name, "5 arguments / Numba", 1),
        (TACK_ON_NUMPY.name, "5 arguments, NumPy arrays / Numba", 1),
        ("nested", "3 objects, 30 arrays, 13 scalars / Numba's 5", 5),
    ):
        report.bounded_ratio(label, seconds[key], seconds.get(NUMBA.name), target)


def _launches(device, rounds):
    with race.started([TACK, CUDA_C], device) as workers:
        race.prepare(workers, CALLS["axpby"], device)
        seconds = race.seconds_per_call(workers, rounds)
    ours, theirs = seconds[TACK.name], seconds.get(CUDA_C.name)
    target = f"<= {report.duration(_LAUNCH_TARGET_SECONDS)} on an H100"
    report.row(
        "a queued launch / CuPy's RawKernel",
        *map(report.duration, (ours, theirs)),
        report.ratio(ours, theirs),
        note=report.verdict(target, ours <= _LAUNCH_TARGET_SECONDS),
    )


def _first_calls(device, rounds):
    """In a fresh process each time, after imports, initialization and allocation."""
    problems = {"first": CALLS["axpby"], "second": CALLS["clamp"]}
    entries = [entry for entry in (TACK, TAICHI_ON_NUMPY) if entry.is_installed]
    samples = {}
    for entry in entries * rounds:
        with entry.start(device) as worker:
            for which, problem in problems.items():
                seconds = race.solve_checked(worker, entry.name, problem)
                samples.setdefault((entry, which), []).append(seconds)
    for which in problems:
        ours = min(samples[TACK, which])
        theirs = min(samples.get((TAICHI_ON_NUMPY, which), []), default=None)
        report.bounded_ratio(f"a process's {which} kernel, uncached / Taichi", ours, theirs, 1)


def _cache_in(directory):
    return {"TACK_CACHE": "write", "TACK_CACHE_DIR": str(Path(directory, "cache"))}


def _cached_kernel(device, rounds):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.py")
        path.write_text(generated.calls(_LARGE_KERNEL_CALLS))

        def first_call(variables):
            with Worker("benchmarks.generated:FirstCalls", device, **variables) as worker:
                return worker.call("seconds", path)

        settings = {"cached": _cache_in(directory), "compiled": {}}
        first_call(settings["cached"])
        seconds = race.alternate(settings, first_call, rounds)
    report.bounded_ratio("a large kernel, from the cache / compiled", *seconds.values(), 0.1)


def _script(device, rounds):
    with tempfile.TemporaryDirectory() as directory:
        variables = environment(**_cache_in(directory))

        def wall_time(arguments):
            started = time.perf_counter()
            if status := subprocess.call([sys.executable, *arguments], env=variables):
                raise WorkerError(f"python {' '.join(arguments)} ended with status {status}")
            return time.perf_counter() - started

        commands = {"script": [str(_SCRIPT)], "numpy": ["-c", "import numpy"]}
        wall_time(commands["script"])
        seconds = race.alternate(commands, wall_time, rounds)
    report.bounded_ratio("a script with a cached kernel / import numpy", *seconds.values(), 2)
