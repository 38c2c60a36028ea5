"""What a newcomer waits for: a first pipeline of filters, and the calls after a kernel's first."""

import compileall
import os
import tempfile
import time

import numpy as np

from benchmarks import race, report
from benchmarks.problems import compare
from benchmarks.worker import Worker

_SIDE = 20  # Points.
_SHARES_OF_BASELINE = {"uncached": 0.25, "cached": 0.5}  # The targets, for commit 4edc00d.
_LATER_CALLS, _LONGEST_LATER_CALL = 200, 0.01
_MOST_ROUNDS = 3


class Newcomer:
    """In a new process, with any version of Tack."""

    def __init__(self, device):
        import tack

        tack.set_default_device(device)

    def pipeline(self):
        import tack.dataset as td

        image = td.wavelet((0, _SIDE - 1) * 3)
        (name,) = image.fields
        started = time.perf_counter()
        mesh = td.threshold(image, name, 60, 1000)
        mesh.fields["slope"] = td.gradients(mesh, name, at="points")
        shell = td.surface_normals(td.contour(mesh, name, 150))
        half = td.clip(mesh, td.Plane((9.0, 9.0, 9.0), (1.0, 0.4, 0.2)))
        lines = td.streamlines(mesh, "slope", [(3.0, 4.0, 5.0), (6.0, 2.0, 3.0)], 0.01, 100)
        parts = shell, half, td.extract_surface(half), lines
        sizes = [td.integrate(each).measure for each in parts]
        return time.perf_counter() - started, np.array(sizes)

    def slowest_later_call(self):
        import tack

        @tack.kernel
        def advance(x, step):
            for i in range(len(x)):
                x[i] += step

        x, seconds = tack.zeros(1000), []
        for _ in range(1 + _LATER_CALLS):
            started = time.perf_counter()
            advance(x, 0.5)
            seconds.append(time.perf_counter() - started)
        return max(seconds[1:])


def run(device, options):
    versions = {"now": {}}
    if (folder := options.baseline) is not None:
        compileall.compile_dir(folder / "src", quiet=1)
        path = [str((folder / "src").resolve()), os.path.dirname(os.path.dirname(race.__file__))]
        versions["baseline"] = {"PYTHONPATH": os.pathsep.join(path)}
    sizes = {}

    def measure(version):
        def in_new_process(method, cache):
            settings = {"TACK_CACHE": "write", "TACK_CACHE_DIR": cache, **versions[version]}
            with Worker(f"{__name__}:Newcomer", device, **settings) as worker:
                return worker.call(method)

        seconds = {}
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other:
            for state in _SHARES_OF_BASELINE:
                seconds[state], sizes[version, state] = in_new_process("pipeline", cache)
            return seconds | {"later": in_new_process("slowest_later_call", other)}

    samples = race.take_turns({k: k for k in versions}, measure, min(options.rounds, _MOST_ROUNDS))
    for (version, state), found in sizes.items():
        compare(found, sizes["now", "uncached"], f"the pipeline, {version} and {state}", 1e-4)

    def least(version, figure):
        return min((each[figure] for each in samples.get(version, ())), default=None)

    report.heading(f"Cliffs on {device}, first_call", "Tack", "baseline", "ratio")
    for state, share in _SHARES_OF_BASELINE.items():
        label = f"a pipeline on {_SIDE**3:,} points, {state}"
        report.bounded_ratio(label, least("now", state), least("baseline", state), share)
    ours, theirs = least("now", "later"), least("baseline", "later")
    target = f"<= {report.duration(_LONGEST_LATER_CALL)}"
    report.row(
        "the slowest call after the first, uncached",
        *map(report.duration, (ours, theirs)),
        report.ratio(ours, theirs),
        note=report.verdict(target, ours <= _LONGEST_LATER_CALL),
    )
