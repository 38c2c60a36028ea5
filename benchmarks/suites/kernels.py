"""How fast compiled kernels run."""

import statistics

from benchmarks import race, report
from benchmarks.contenders import ENTRIES, TACK
from benchmarks.problems import KERNELS

_COMPUTE_BOUND = ("mandelbrot", "black_scholes", "nbody", "sphere_tracing")
_CPU_TARGET = 2


def run(device, options):
    entries = [entry for entry in ENTRIES if device in entry.devices]
    peers = [entry.name for entry in entries if entry is not TACK]
    title = f"Kernels on {device}: time per call, and Tack's speed over each peer's"
    report.heading(title, TACK.name, *peers, *(f"over {peer}" for peer in peers))
    leads = {}
    with race.started(entries, device) as workers:
        for name in options.kernel or KERNELS:
            race.prepare(workers, KERNELS[name], device)
            seconds = race.seconds_per_call(workers, options.rounds)
            ours, theirs = seconds[TACK.name], [seconds.get(peer) for peer in peers]
            report.row(
                f"{name}, n = {KERNELS[name].sizes[device]:,}",
                *map(report.duration, [ours, *theirs]),
                *(report.ratio(each, ours) for each in theirs),
            )
            if None not in theirs:
                leads[name] = min(theirs) / ours
    if device == "cpu":
        print(f"  {summary(leads)}")


def summary(leads):
    """`leads` holds Tack's speed over the fastest peer's, for kernels that every peer ran."""
    subject = f"Geometric mean over the fastest peer ({', '.join(_COMPUTE_BOUND)})"
    if not leads.keys() >= set(_COMPUTE_BOUND):
        return f"{subject}: needs all of these, and every peer"
    mean = statistics.geometric_mean(leads[name] for name in _COMPUTE_BOUND)
    return f"{subject}: {mean:.2f}   {report.verdict(f'>= {_CPU_TARGET}', mean >= _CPU_TARGET)}"
