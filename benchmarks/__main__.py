"""Compare Tack with its peers. A wrong result fails the run; a missed target is only reported."""

import argparse
import compileall
import sys
from pathlib import Path

import tack
from benchmarks.problems import KERNELS, Mismatch
from benchmarks.suites import (
    baseline,
    cliffs,
    compilation,
    exchange,
    kernels,
    latency,
    mesh_jobs,
    meshes,
    primitives,
    scaling,
)
from benchmarks.worker import WorkerError

SUITES = {
    "kernels": kernels.run,
    "scaling": scaling.run,
    "compile": compilation.run,
    "latency": latency.run,
    "primitives": primitives.run,
    "cliffs": cliffs.run,
    "meshes": meshes.run,
    "mesh-jobs": mesh_jobs.run,
    "exchange": exchange.run,
    "baseline": baseline.run,
}


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, help="default: all")
    parser.add_argument(
        "--kernel", nargs="+", choices=KERNELS, help="only these, and by default no other suite"
    )
    topics = [*cliffs.TOPICS, *mesh_jobs.TOPICS]
    parser.add_argument("--topic", nargs="+", choices=topics, help="of cliffs or mesh-jobs")
    parser.add_argument("--device", nargs="+", choices=("cpu", "cuda"), help="default: all present")
    parser.add_argument("--rounds", type=int, default=5, help="of each contender (default: 5)")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the kernels there")
    parser.add_argument("--ranks", type=int, help="for exchange (default: the cores, from 2 to 8)")
    parser.add_argument(
        "--baseline", type=Path, metavar="FOLDER", help="a checkout of another version, to compare"
    )
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "baseline" in (options.suite or ()) and options.baseline is None:
        parser.error("the suite baseline needs --baseline FOLDER")
    if options.baseline and not (options.baseline / "src" / "tack").is_dir():
        parser.error(f"{options.baseline} is not a checkout of Tack")
    devices = options.device or [kind for kind in ("cpu", "cuda") if tack.device_count(kind)]
    for device in devices:
        if not tack.device_count(device):
            parser.error(f"there is no {device} device")

    # pip compiles an installed package's bytecode, as it did the peers'. A checkout may lack it.
    compileall.compile_dir(Path(tack.__file__).parent, quiet=1)
    try:
        for suite in options.suite or (["kernels", "baseline"] if options.kernel else SUITES):
            for device in devices:
                SUITES[suite](device, options)
    except (Mismatch, WorkerError) as error:
        print(f"FAILED: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
