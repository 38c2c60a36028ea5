"""The other mesh filters, files and collections, against VTK with its threads on."""

import importlib
import importlib.util
import pkgutil
import time

import tack
from benchmarks import mesh_jobs, race, report
from tack.backends.cpu.cores import usable_cores

TOPICS = sorted(module.name for module in pkgutil.iter_modules(mesh_jobs.__path__))
SHARE = 1.0  # Of each job's input. The tests make it small.


def run(device, options):
    if importlib.util.find_spec("vtk") is None:
        print("\nMesh jobs: skipped, as VTK is not installed")
        return
    threads = importlib.import_module("vtkmodules.vtkCommonCore").vtkSMPTools
    if not threads.SetBackend("STDThread"):
        raise RuntimeError("this VTK has no STDThread back end")
    threads.Initialize(usable_cores())
    for topic in (each for each in TOPICS if each in (options.topic or TOPICS)):
        module = importlib.import_module(f"{mesh_jobs.__name__}.{topic}")
        report.heading(f"Mesh jobs on {device}, {topic}: time, and speed", "Tack", "VTK", "ratio")
        for job in module.JOBS:
            with tack.device(device):
                _compare(job, options.rounds)


def _compare(job, rounds):
    calls = job.prepare(SHARE)
    calls.check(calls.tack(), calls.vtk())
    seconds = race.alternate({"Tack": calls.tack, "VTK": calls.vtk}, _seconds, rounds)
    ours, theirs = seconds["Tack"], seconds["VTK"]
    note = report.verdict(f">= {job.least_speed:.2f}", theirs >= job.least_speed * ours)
    times = map(report.duration, (ours, theirs))
    report.row(job.label, *times, report.ratio(theirs, ours), note=note)


def _seconds(call):
    started = time.perf_counter()
    result = call()  # Freeing it is not part of the job.
    tack.sync()
    seconds = time.perf_counter() - started
    del result
    return seconds
