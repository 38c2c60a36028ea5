"""Sums, scans, sorts and histograms, against the array libraries."""

from typing import NamedTuple

from benchmarks import race, report
from benchmarks.contenders import Entry
from benchmarks.contenders.primitives import NumPy
from benchmarks.problems import compare

_MODULE = "benchmarks.contenders.primitives"
TACK = Entry("Tack", "tack", f"{_MODULE}:Tack", ("cpu", "cuda"))
ENTRIES = (
    TACK,
    Entry("NumPy", "numpy", f"{_MODULE}:NumPy", ("cpu",)),
    Entry("PyTorch", "torch", f"{_MODULE}:PyTorch", ("cuda",)),
    Entry("CuPy", "cupy", f"{_MODULE}:CuPy", ("cuda",)),
)

SIZES = {"check": 100_000, "cpu": 8_000_000, "cuda": 2**27}
_GROWTH = 10
# Linear growth, with room for what no longer fits in the caches and for rounding up.
_MOST_TIME_GROWTH, _MOST_MEMORY_GROWTH = 15, 10.1


class Primitive(NamedTuple):
    label: str
    cpu_speed: float  # Over NumPy's, at least.
    gpu_time: float  # Over the faster peer's, at most.
    tolerance: float = 0


PRIMITIVES = {
    "sum": Primitive("f32 sum", 1, 1.1, tolerance=1e-5),
    # CuPy 14's variance of 2^27 values is off by 5e-5.
    "variance": Primitive("f32 variance", 3, 1.1, tolerance=5e-4),
    "scan": Primitive("i32 scan", 1.5, 1.2),
    "argsort": Primitive("stable i32 argsort", 4, 1.5),
    "histogram": Primitive("256-bin histogram", 5, 1.0),
}


def run(device, options):
    entries = [entry for entry in ENTRIES if device in entry.devices]
    names = [entry.name for entry in entries]
    measure = "speed over NumPy's" if device == "cpu" else "time over the faster peer's"
    title = f"Primitives on {device}, n = {SIZES[device]:,}: time per call, and Tack's {measure}"
    report.heading(title, *names, "ratio")
    with race.started(entries, device) as workers:
        for name, primitive in PRIMITIVES.items():
            _prepare(workers, name, SIZES[device])
            seconds = race.seconds_per_call(workers, options.rounds)
            _compare_times(primitive, device, *[seconds.get(each) for each in names])
        if device == "cpu":
            _compare_sizes(workers[TACK.name], options.rounds)


def _prepare(workers, name, n):
    """Check each worker against NumPy on a small case, and against the first at full size."""
    tolerance = PRIMITIVES[name].tolerance
    expected = NumPy("cpu").solve(name, SIZES["check"])
    for peer, worker in workers.items():
        result = worker.call("solve", name, SIZES["check"])
        compare(result, expected, f"{name}, {peer} against NumPy", tolerance)
    results = {peer: worker.call("solve", name, n) for peer, worker in workers.items()}
    for peer, result in results.items():
        compare(result, results[TACK.name], f"{name}, {peer} against Tack", tolerance)


def _compare_times(primitive, device, ours, *theirs):
    best = min(filter(None, theirs), default=None)
    if device == "cpu":
        ratio, target = report.ratio(best, ours), primitive.cpu_speed
        note = report.verdict(f">= {target}", best >= target * ours)
    else:
        ratio, target = report.ratio(ours, best), primitive.gpu_time
        note = "" if None in theirs else report.verdict(f"<= {target}", ours <= target * best)
    report.row(primitive.label, *map(report.duration, [ours, *theirs]), ratio, note=note)


def _compare_sizes(worker, rounds):
    title = f"Primitives on cpu: Tack's time and extra memory at n, and at {_GROWTH} times n"
    report.heading(title, "n", f"{_GROWTH} n", "ratio")
    for name, primitive in PRIMITIVES.items():
        times, memory = [], []
        for n in (SIZES["cpu"], _GROWTH * SIZES["cpu"]):
            worker.call("solve", name, n)
            times.append(min(worker.call("seconds_per_call") for _ in range(rounds)))
            memory.append(worker.call("extra_bytes"))
        _growth(f"{primitive.label}, time", times, report.duration, _MOST_TIME_GROWTH)
        _growth(f"{primitive.label}, memory", memory, _size, _MOST_MEMORY_GROWTH)


def _growth(label, figures, spell, at_most):
    small, large = figures
    note = report.verdict(f"<= {at_most}", large <= at_most * small)
    report.row(label, spell(small), spell(large), report.ratio(large, small), note=note)


def _size(count):
    return f"{count / 2**20:,.0f} MiB" if count >= 10 * 2**20 else f"{count / 2**10:,.0f} KiB"
