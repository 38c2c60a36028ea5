"""The topics of `benchmarks.cliffs`: each row beside the library that is best at it."""

import contextlib
import functools
import importlib
import importlib.util
import pkgutil
import timeit

from benchmarks import cliffs, race, report
from benchmarks.contenders.base import Contender
from benchmarks.problems import compare
from benchmarks.worker import Worker

TOPICS = sorted(module.name for module in pkgutil.iter_modules(cliffs.__path__))
_THREAD_COUNTS = "TACK_CPU_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"


def _topic(name):
    return importlib.import_module(f"{cliffs.__name__}.{name}")


class RowRunner(Contender):
    """In the process of Tack or of one peer."""

    def prepare(self, topic, number, package):
        row = _topic(topic).ROWS[number]
        if package == "tack":
            importlib.import_module(package).set_default_device(self.device)
        call, result, self.synchronize = {"tack": row.tack, **row.peers}[package]()
        self._timer, self._count = timeit.Timer(call), 1
        self._batch()
        return result()


def run(device, options):
    with contextlib.ExitStack() as stack:

        @functools.cache
        def worker(package, has_one_thread):
            variables = dict.fromkeys(_THREAD_COUNTS, "1") if has_one_thread else {}
            return stack.enter_context(Worker(f"{__name__}:RowRunner", device, **variables))

        for topic in (each for each in TOPICS if each in (options.topic or TOPICS)):
            module = _topic(topic)
            rows = {n: r for n, r in enumerate(getattr(module, "ROWS", ())) if r.device == device}
            if rows:
                title = f"Cliffs on {device}, {topic}: time, and Tack's speed over the peer's"
                report.heading(title, "Tack", "peer", "ratio")
            for number, row in rows.items():
                packages = filter(importlib.util.find_spec, ["tack", *row.peers])
                workers = {each: worker(each, row.has_one_thread) for each in packages}
                _compare(topic, number, row, workers, options.rounds)
            if hasattr(module, "run"):
                module.run(device, options)


def _compare(topic, number, row, workers, rounds):
    results = {name: each.call("prepare", topic, number, name) for name, each in workers.items()}
    for name, result in results.items():
        compare(results["tack"], result, f"{row.label}, Tack against {name}", row.tolerance)
    seconds = race.seconds_per_call(workers, rounds)
    for position, peer in enumerate(row.peers):
        ours, theirs, note = seconds["tack"], seconds.get(peer), ""
        if position == 0 and theirs:
            note = report.verdict(f">= {row.least_speed:.2f}", theirs >= row.least_speed * ours)
        times = map(report.duration, (ours, theirs))
        report.row(f"{row.label} / {peer}", *times, report.ratio(theirs, ours), note=note)
