"""Ghost exchange and weak scaling under MPI, and the collectives over many blocks."""

import json
import math
import time

import numpy as np

import tack
from benchmarks import mpi, report
from benchmarks.problems import Mismatch
from tack.backends.cpu.cores import usable_cores
from tack.communication import Blocks, Plan, Routing, sort_by_key

GHOST_CASES = [(side, axes) for axes in (3, 1) for side in (32, 128, 256)]
SOLVER_SIDES = (128, 256)
GPU_SIDES = (256, 512)
BLOCK_GRIDS = ((10, 10, 10), (25, 20, 20))

_GHOST_TARGET, _SCALING_TARGET = 1.5, 0.85
_ITEMS = 8  # The points and the keys of each of the many blocks.


def run(device, options):
    if not mpi.find_mpiexec():
        print(f"\n{mpi.MISSING}")
    elif device == "cpu":
        _on_cores(options.ranks or min(max(usable_cores(), 2), 8), options.rounds)
    else:  # The hand-written exchange packs with NumPy, and ranks that share a GPU cannot scale.
        ranks = options.ranks or 2
        _, _, overlap = _measure(ranks, device, options.rounds, (), (), GPU_SIDES)
        _report_overlap(f"{ranks} ranks and {device}", GPU_SIDES, overlap)
    if device == "cpu":
        _in_one_process(device)


def _in_one_process(device):
    _many_blocks(device, (2, 2, 2))  # Compiles the kernels.
    columns = [_many_blocks(device, cuts) for cuts in BLOCK_GRIDS]
    report.heading("Many blocks in one process", *(f"{math.prod(x):,}" for x in BLOCK_GRIDS))
    for label in columns[0]:
        report.row(label, *(report.duration(column[label]) for column in columns))


def _measure(ranks, *task):
    output = mpi.run(ranks, "-m", "benchmarks.on_ranks", json.dumps(task), seconds=600)
    return json.loads(next(x for x in output.splitlines() if x.startswith("[[")))


def _on_cores(ranks, rounds):
    cases = GHOST_CASES, SOLVER_SIDES, SOLVER_SIDES
    ghosts, solver, overlap = _measure(ranks, "cpu", rounds, *cases)
    report.heading(f"Ghost exchange on {ranks} ranks", "Plan.run", "by hand", "ratio")
    for (side, axes), seconds in zip(GHOST_CASES, ghosts, strict=True):
        report.bounded_ratio(f"{2 * axes} faces of {side}^3 f32", *seconds, _GHOST_TARGET)
    report.heading(f"A step of the heat solver on {ranks} ranks", "together", "apart", "efficiency")
    for side, (together, apart) in zip(SOLVER_SIDES, solver, strict=True):
        cells = report.duration(together), report.duration(apart), report.ratio(apart, together)
        verdict = report.verdict(f">= {_SCALING_TARGET}", apart >= _SCALING_TARGET * together)
        report.row(f"{side}^3 points on each", *cells, note=verdict)
    _report_overlap(f"{ranks} ranks", SOLVER_SIDES, overlap)


def _report_overlap(where, sides, overlap):
    report.heading(f"An exchange and a stencil on {where}", "at once", "in turn", "ratio")
    for side, seconds in zip(sides, overlap, strict=True):
        cells = *map(report.duration, seconds), report.ratio(*seconds)
        report.row(f"{side}^3 points on each", *cells)


def _many_blocks(device, cuts):
    """Each collective's name and seconds of CPU time, on a grid of small blocks."""
    blocks, rng = Blocks([device] * math.prod(cuts)), np.random.default_rng(0)
    corners = np.array(list(np.ndindex(cuts)))
    boxes = {gid: (corner, corner + 1) for gid, corner in enumerate(corners)}
    points = dict(enumerate(corners[:, None] + rng.uniform(-0.1, 1.1, (blocks.count, _ITEMS, 3))))
    unsorted = rng.integers(0, 2**62, (blocks.count, _ITEMS))
    keys = {gid: tack.array(row, device=device) for gid, row in enumerate(unsorted)}
    values = {gid: tack.zeros((6, 64), device=device) for gid in blocks.local}
    outgoing = {gid: {(gid + 1) % blocks.count: {"u": u}} for gid, u in values.items()}
    faces = dict(zip((-3, -2, -1, 1, 2, 3), np.arange(6 * 64).reshape(6, 64), strict=True))
    links = {gid: {(gid + k) % blocks.count: x for k, x in faces.items()} for gid in blocks.local}
    seconds = {}

    def timed(label, action, *arguments):
        start = time.process_time()
        result = action(*arguments)
        seconds[label] = time.process_time() - start
        return result

    timed("all_reduce", blocks.all_reduce, dict.fromkeys(blocks.local, 1))
    timed("exchange, one array from each", blocks.exchange, outgoing)
    timed("link_by_bounds", blocks.link_by_bounds, boxes)
    plan = timed("Plan, 64 elements to each of 6 neighbours", Plan, blocks, links, links)
    plan.run(values)
    timed("Plan.run", plan.run, values)
    label = f"Routing, {_ITEMS} nearby points each"
    timed(label, Routing, blocks, points, boxes, lambda _, asked: np.ones(len(asked)))
    ordered, _ = timed(f"sort_by_key, {_ITEMS} random keys each", sort_by_key, blocks, keys)
    if not np.array_equal(tack.concat(ordered.values()).numpy(), np.sort(unsorted, axis=None)):
        raise Mismatch("sort_by_key against NumPy")
    return seconds
