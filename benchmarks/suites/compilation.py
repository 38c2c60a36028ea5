"""How compile time grows with a kernel's size."""

import tempfile
from pathlib import Path

from benchmarks import generated, race, report
from benchmarks.worker import Worker

# Each count is large enough that the fixed cost, which is printed too, is a small part.
_GROWING = ((generated.statements, 1000), (generated.calls, 300), (generated.branches, 100))
_SINGLE = (
    ("the fixed cost: one statement", generated.statements, 1),
    ("inlining 100 deep", generated.nested_calls, 100),
    ("a sum of 1,000 terms", generated.long_sum, 1000),
)
_GROWTH_TARGET = 15
_MAX_ROUNDS = 3  # A round takes seconds, and so varies little.


def run(device, options):
    report.heading(f"Compile time on {device}: a first call, uncached", "10 N", "N", "ratio")
    with (
        tempfile.TemporaryDirectory() as directory,
        Worker("benchmarks.generated:FirstCalls", device) as worker,
    ):

        def seconds(generate, *counts):
            paths = {count: Path(directory, f"{generate.__name__}_{count}.py") for count in counts}
            for count, path in paths.items():
                path.write_text(generate(count))
            rounds = min(options.rounds, _MAX_ROUNDS)
            return race.alternate(paths, lambda path: worker.call("seconds", path), rounds).values()

        seconds(generated.statements, 2)  # A process's first kernel also starts the compiler.
        for generate, count in _GROWING:
            label = f"{generate.__name__}, N = {count:,}"
            report.bounded_ratio(label, *seconds(generate, 10 * count, count), _GROWTH_TARGET)
        for label, generate, count in _SINGLE:
            report.row(label, "", *map(report.duration, seconds(generate, count)))
