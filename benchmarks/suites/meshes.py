"""Mesh filters, against VTK with its threads on."""

import contextlib
import statistics
import tempfile
from typing import NamedTuple

import numpy as np

from benchmarks import race, report
from benchmarks.contenders import Entry
from benchmarks.problems import compare
from benchmarks.worker import Worker

_MODULE = "benchmarks.contenders.meshes"
TACK = Entry("Tack", "tack", f"{_MODULE}:Tack", ("cpu", "cuda"))
VTK = Entry("VTK", "vtk", f"{_MODULE}:Vtk", ("cpu",))

# Points to a side. A mesh of 127 has 2 million hexahedra.
SIZES = {"image": 257, "mesh": 127, "gpu image": 512}
_GROWTH = 10
# Linear growth, with room for what no longer fits in the caches and for whole pages.
_MOST_TIME_GROWTH, _MOST_MEMORY_GROWTH = 15, 12
_MEAN_SPEED, _LEAST_SPEED, _MOST_MEMORY = 2, 1, 1.5
_GPU_SPEED, _GPU_IMAGE_SECONDS = 5, 5e-3
_FIRST_SECONDS = {"uncached": 3, "cached": 0.3}
_MAX_FIRST_ROUNDS = 3


class Filter(NamedTuple):
    label: str
    input: str = "mesh"


FILTERS = {
    "image_contour": Filter("image contour / vtkFlyingEdges3D", "image"),
    "contour": Filter("contour / vtkContour3DLinearGrid"),
    "threshold": Filter("threshold / vtkThreshold"),
    "clip": Filter("clip / vtkTableBasedClipDataSet"),
    "surface": Filter("surface / vtkGeometryFilter"),
    "gradients": Filter("cell gradients / vtkCellDerivatives"),
}


class Cost(NamedTuple):
    seconds: float
    bytes: int | None


def run(device, options):
    with race.started([TACK, VTK], device) as workers, contextlib.ExitStack() as stack:
        if device != "cpu":
            workers["Tack on cpu"] = stack.enter_context(TACK.start("cpu"))
        costs = {name: _measure(workers, name, options.rounds) for name in FILTERS}
        if device == "cpu":
            _compare_times(costs, "f32")
            doubles = {name: _measure(workers, name, options.rounds, "float64") for name in FILTERS}
            _compare_times(doubles, "f64")
            _compare_memory(costs)
            _compare_sizes(workers[TACK.name], costs, options.rounds)
        else:
            _compare_with_cpu(device, workers[TACK.name], costs, options.rounds)
    _first_contour(device, min(options.rounds, _MAX_FIRST_ROUNDS))


def _measure(workers, name, rounds, dtype="float32"):
    """Each worker's cost, once its result agrees with Tack's."""
    n = SIZES[FILTERS[name].input]
    results = {peer: worker.call("solve", name, n, dtype) for peer, worker in workers.items()}
    ours = results[TACK.name]
    for peer, result in results.items():
        scale = 1 if name == "gradients" else np.abs(ours)
        compare(result / scale, ours / scale, f"{name}, {peer} against Tack", 1e-4)
    seconds = race.seconds_per_call(workers, rounds)
    return {peer: Cost(seconds[peer], each.call("extra_bytes")) for peer, each in workers.items()}


def _pairs(costs, figure):
    for name, each in costs.items():
        yield FILTERS[name].label, *(getattr(each.get(e.name), figure, None) for e in (TACK, VTK))


def _compare_times(costs, precision):
    inputs = f"a {SIZES['image']}^3 image and {(SIZES['mesh'] - 1) ** 3:,} hexahedra, {precision}"
    report.heading(f"Meshes on cpu, {inputs}: time, and Tack's speed", "Tack", "VTK", "ratio")
    speeds = []
    for label, ours, theirs in _pairs(costs, "seconds"):
        note = ""
        if theirs is not None:
            speeds.append(theirs / ours)
            note = report.verdict(f">= {_LEAST_SPEED}", speeds[-1] >= _LEAST_SPEED)
        times = map(report.duration, (ours, theirs))
        report.row(label, *times, report.ratio(theirs, ours), note=note)
    if speeds:
        mean = statistics.geometric_mean(speeds)
        note = report.verdict(f">= {_MEAN_SPEED}", mean >= _MEAN_SPEED)
        report.row("geometric mean", "", "", f"{mean:.2f}", note=note)


def _compare_memory(costs):
    report.heading("Meshes on cpu: a call's peak memory, with its result", "Tack", "VTK", "ratio")
    for label, ours, theirs in _pairs(costs, "bytes"):
        _bounded(label, ours, theirs, _size, _MOST_MEMORY)


def _compare_sizes(worker, costs, rounds):
    title = f"Meshes on cpu: Tack's time and memory, and the same for 1/{_GROWTH} of the cells"
    report.heading(title, "all", f"1/{_GROWTH}", "ratio")
    for name, each in FILTERS.items():
        worker.call("solve", name, 1 + round((SIZES[each.input] - 1) / _GROWTH ** (1 / 3)))
        seconds = min(worker.call("seconds_per_call") for _ in range(rounds))
        label, full = each.label.partition(" /")[0], costs[name][TACK.name]
        _bounded(f"{label}, time", full.seconds, seconds, report.duration, _MOST_TIME_GROWTH)
        memory = full.bytes, worker.call("extra_bytes")
        _bounded(f"{label}, memory", *memory, _size, _MOST_MEMORY_GROWTH)


def _compare_with_cpu(device, worker, costs, rounds):
    title = f"Meshes on {device}: time, and Tack's speed over the faster on the CPU"
    report.heading(title, "Tack", "Tack on cpu", "VTK", "ratio")
    for name, each in costs.items():
        peers = TACK.name, "Tack on cpu", VTK.name
        ours, *theirs = (getattr(each.get(peer), "seconds", None) for peer in peers)
        best = min(filter(None, theirs))
        is_judged = FILTERS[name].input == "mesh"
        note = report.verdict(f">= {_GPU_SPEED}", best >= _GPU_SPEED * ours) if is_judged else ""
        times = map(report.duration, (ours, *theirs))
        report.row(FILTERS[name].label, *times, report.ratio(best, ours), note=note)
    worker.call("solve", "image_contour", SIZES["gpu image"])
    seconds = min(worker.call("seconds_per_call") for _ in range(rounds))
    _limited(f"contour of a {SIZES['gpu image']}^3 image", seconds, _GPU_IMAGE_SECONDS)


def _first_contour(device, rounds):
    report.heading(f"Meshes on {device}: a new process's first contour, after imports", "Tack")
    for name in ("image_contour", "contour"):
        with tempfile.TemporaryDirectory() as directory:

            def first_call(variables, name=name):
                with Worker(TACK.factory, device, **variables) as worker:
                    return worker.call("first_seconds", name, SIZES[FILTERS[name].input])

            cached = {"TACK_CACHE": "write", "TACK_CACHE_DIR": directory}
            first_call(cached)
            seconds = race.alternate({"uncached": {}, "cached": cached}, first_call, rounds)
        for state, limit in _FIRST_SECONDS.items():
            _limited(f"{FILTERS[name].input}, {state}", seconds[state], limit)


def _limited(label, seconds, limit):
    note = report.verdict(f"< {report.duration(limit)}", seconds < limit)
    report.row(label, report.duration(seconds), note=note)


def _bounded(label, figure, baseline, spell, at_most):
    """A baseline of 0 is memory that was too little to see."""
    baseline = baseline or None
    is_known = None not in (figure, baseline)
    note = report.verdict(f"<= {at_most}", figure <= at_most * baseline) if is_known else ""
    report.row(label, spell(figure), spell(baseline), report.ratio(figure, baseline), note=note)


def _size(count):
    return "missing" if count is None else f"{count / 2**20:,.1f} MiB"
