"""This Tack beside another version of it, which runs its own copy of the same benchmarks."""

import compileall
import contextlib
import os
import statistics

from benchmarks import race, report
from benchmarks.contenders import TACK
from benchmarks.problems import CALLS, KERNELS, compare
from benchmarks.suites import meshes, primitives

_KERNEL_MEAN, _KERNEL_WORST, _FILTER, _FIRST_CALL = 1.05, 1.25, 1.1, 1.15


def run(device, options):
    folder = options.baseline
    if folder is None:
        return
    compileall.compile_dir(folder / "src", quiet=1)
    path = os.pathsep.join(str(each.resolve()) for each in (folder, folder / "src"))
    versions = {"now": {}, "baseline": {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}}

    @contextlib.contextmanager
    def both(entry):
        with contextlib.ExitStack() as stack:
            yield {k: stack.enter_context(entry.start(device, **v)) for k, v in versions.items()}

    def heading(what):
        title = f"{what} on {device}: time now, and over that of {folder}"
        report.heading(title, "now", "baseline", "ratio")

    heading("Kernels")
    names = options.kernel or KERNELS
    with both(TACK) as workers:
        ratios = [_kernel(workers, KERNELS[name], device, options.rounds) for name in names]
        _summary("geometric mean", statistics.geometric_mean(ratios), _KERNEL_MEAN)
        _summary("worst", max(ratios), _KERNEL_WORST)
        _kernel(workers, CALLS["axpby"], device, options.rounds)
    heading("First calls")
    _first_calls(lambda: both(TACK), names, options.rounds)
    if options.kernel:
        return
    heading("Filters")
    with both(meshes.TACK) as workers:
        for name, each in meshes.FILTERS.items():
            _library(workers, name, meshes.SIZES[each.input], options.rounds)
    heading("Primitives")
    with both(primitives.TACK) as workers:
        for name in primitives.PRIMITIVES:
            _library(workers, name, primitives.SIZES[device], options.rounds)


def _row(label, samples, at_most=None):
    ratio = race.paired_ratio(*samples.values())
    note = "" if at_most is None else report.verdict(f"<= {at_most}", ratio <= at_most)
    times = [report.duration(min(each)) for each in samples.values()]
    report.row(label, *times, f"{ratio:.2f}", note=note)
    return ratio


def _summary(label, ratio, at_most):
    note = report.verdict(f"<= {at_most}", ratio <= at_most)
    report.row(label, "", "", f"{ratio:.2f}", note=note)


def _kernel(workers, problem, device, rounds):
    race.prepare(workers, problem, device)
    return _row(problem.name, race.take_turns(workers, race.time_a_call, rounds))


def _library(workers, name, n, rounds):
    compare(*[worker.call("solve", name, n) for worker in workers.values()], name, 5e-4)
    _row(name, race.take_turns(workers, race.time_a_call, rounds), _FILTER)


def _first_calls(start, names, rounds):
    """Each round compiles every kernel once, in a new process for each version."""
    samples = {name: {} for name in names}
    for _ in range(rounds):
        with start() as workers:
            for name in names:
                for version, worker in workers.items():
                    seconds = race.solve_checked(worker, version, KERNELS[name])
                    samples[name].setdefault(version, []).append(seconds)
    ratios = [_row(name, each) for name, each in samples.items()]
    _summary("geometric mean", statistics.geometric_mean(ratios), _FIRST_CALL)
