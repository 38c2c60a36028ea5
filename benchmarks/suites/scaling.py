"""How well one launch uses all cores, against as many single-threaded processes running at once."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from benchmarks import race, report
from benchmarks.contenders import TACK
from benchmarks.problems import KERNELS
from tack.backends.cpu.cores import usable_cores

_TARGET = 0.9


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
            times = pool.map(race.time_a_call, workers)
            return 1 / sum(1 / each for each in times)

        for name in options.kernel or KERNELS:
            if KERNELS[name].kind != "compute":
                continue
            race.prepare({"threads": threaded[0], "one thread": single[0]}, KERNELS[name], device)
            list(pool.map(lambda worker, name=name: worker.call("solve", name, device), single[1:]))
            teams = {"threads": threaded, "processes": single}
            ours, theirs = race.alternate(teams, seconds_per_problem, options.rounds).values()
            verdict = report.verdict(f">= {_TARGET}", theirs / ours >= _TARGET)
            cells = report.duration(ours), report.duration(theirs), report.ratio(theirs, ours)
            report.row(name, *cells, note=verdict)
