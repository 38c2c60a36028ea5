"""How well one launch uses all cores, against as many single-threaded processes running at once.

A team is timed over one window of the clock. The sum of each process's own best moment would be a
rate that the machine never had, as a shared core's speed swings by a third.
"""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import race, report
from benchmarks.contenders import TACK
from benchmarks.problems import KERNELS
from tack.backends.cpu.cores import usable_cores

_TARGET = 0.9
_LEAD_SECONDS = 0.1  # For the system to spread a team over the cores.
_WINDOW_SECONDS = 0.25


def run(device, options):
    if device != "cpu":
        return
    cores = usable_cores()
    title = f"Scaling on {cores} cores: time per problem solved, and the threads' share of the rate"
    report.heading(title, "Threads", "Processes", "ratio")
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(cores) as pool:
        threaded = [stack.enter_context(TACK.start(device, TACK_CPU_THREADS=str(cores)))]
        single = [
            stack.enter_context(TACK.start(device, TACK_CPU_THREADS="1")) for _ in range(cores)
        ]

        def seconds_per_problem(workers):
            window = time.monotonic() + _LEAD_SECONDS, _WINDOW_SECONDS
            return 1 / sum(pool.map(lambda each: each.call("calls_per_second", *window), workers))

        for name in options.kernel or KERNELS:
            if KERNELS[name].kind != "compute":
                continue
            race.prepare({"threads": threaded[0], "one thread": single[0]}, KERNELS[name], device)
            list(pool.map(lambda worker, name=name: worker.call("solve", name, device), single[1:]))
            teams = {"threads": threaded, "processes": single}
            race.take_turns(teams, seconds_per_problem, 1)  # A kernel's first few calls are slow.
            ours, theirs = race.take_turns(teams, seconds_per_problem, options.rounds).values()
            share = race.paired_ratio(theirs, ours)
            cells = [report.duration(statistics.median(times)) for times in (ours, theirs)]
            verdict = report.verdict(f">= {_TARGET}", share >= _TARGET)
            report.row(name, *cells, report.ratio(share, 1), note=verdict)
