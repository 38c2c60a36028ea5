"""The command line: `PYTHONPATH=src:tests python -m fuzz --count 20000 --jobs 16`."""

import argparse
import os
import random
import sys
import time

from fuzz.campaign import Campaign
from fuzz.compare import LANE_COUNTS, present_gpus
from fuzz.faults import FAULTS
from fuzz.seeds import GENERATORS

_PROGRESS_PERIOD = 500
_COUNTS = "calls", "index errors", "races refused", "calls with colliding updates"


def _options():
    parser = argparse.ArgumentParser("python -m fuzz", description="Tack's differential fuzzer.")
    add = parser.add_argument
    add("--count", type=int, default=2000, help="how many kernels to check")
    add("--seed", type=int, help="the first kernel's seed; the others follow it (default: random)")
    add("--jobs", type=int, default=os.cpu_count(), help="worker processes")
    add("--cpu-only", action="store_true", help="leave out the GPU, even if there is one")
    add(
        "--engines",
        nargs="+",
        help="only these: interpreter, draft, scalar, simd8, debug, threads, cuda...",
    )
    add("--generator", choices=GENERATORS, default="all", help="which kind of kernel to write")
    add("--max-findings", type=int, default=5, help="stop after this many failures")
    add("--shrink-seconds", type=float, default=60, help="the time to spend on each failure")
    add("--plant", choices=FAULTS, help="break the compiler, to see the fuzzer catch it")
    add("--show", action="store_true", help="print the kernels, and run none")
    return parser.parse_args()


def main():
    options = _options()
    first = random.randrange(10**9) if options.seed is None else options.seed
    seeds = range(first, first + options.count)
    if options.show:
        for seed in seeds:
            print(f"--- seed {seed}\n{GENERATORS[options.generator](seed)[0]}\n")
        return 0

    gpus, started = () if options.cpu_only else present_gpus(), time.monotonic()
    simd = f"SIMD code (one of {LANE_COUNTS} lanes)"
    engines = ["the interpreter", "drafts", "scalar code", simd, *gpus]
    engines = options.engines or engines
    print(f"Seeds {first} to {seeds.stop - 1}: CPython against {', '.join(engines)}", flush=True)

    def summary():
        seconds = time.monotonic() - started
        counts = {"kernels": campaign.checked, **dict.fromkeys(_COUNTS, 0), **campaign.tally}
        counts["mismatches"] = len(campaign.findings)
        listed = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        return f"{listed}, in {seconds:.0f} s"

    def on_check(finding):
        if finding is not None:
            print(finding, flush=True)
        if campaign.checked % _PROGRESS_PERIOD == 0 and campaign.checked < options.count:
            print(summary(), flush=True)

    campaign = Campaign(
        options.generator,
        gpus=gpus,
        engines=options.engines,
        fault=options.plant,
        max_findings=options.max_findings,
        shrink_seconds=options.shrink_seconds,
        on_check=on_check,
    )
    findings = campaign.run(seeds, options.jobs)
    print(summary())
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
