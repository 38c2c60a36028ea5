"""What each rank runs for the exchange suite. Rank 0 prints the times, as a line of JSON.

Contenders are timed on the same arrays, as the same work can take a fifth longer on others.
"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

import tack
from benchmarks import race
from examples.distributed_heat import ACROSS_FACES, Solver, diffuse, divide, layer
from tack.communication import Blocks, Plan, World

COMM = MPI.COMM_WORLD
_ROUND_SECONDS = 0.1


def face(step, depth):
    return tuple({-1: depth, 0: slice(1, -1), 1: -1 - depth}[side] for side in step)


def opposite(step):
    return tuple(-side for side in step)


def by_hand(u, neighbours):
    """mpi4py as one would write it: slices packed into buffers that are kept, and no waiting."""
    wrapped, remote = [], []
    for step, rank in neighbours.items():
        inside, ghosts = u[face(step, 1)], u[face(opposite(step), 0)]
        if rank == COMM.rank:
            wrapped.append((inside, ghosts))
        else:
            buffers = np.empty_like(inside, order="C"), np.empty_like(ghosts, order="C")
            remote.append((inside, ghosts, *buffers, rank, neighbours[opposite(step)]))

    def exchange():
        requests = []
        for tag, (inside, _, leaving, arriving, destination, source) in enumerate(remote):
            requests.append(COMM.Irecv(arriving, source, tag))
            leaving[...] = inside
            requests.append(COMM.Isend(leaving, destination, tag))
        for inside, ghosts in wrapped:
            ghosts[...] = inside
        MPI.Request.Waitall(requests)
        for _, ghosts, _, arriving, _, _ in remote:
            ghosts[...] = arriving

    return exchange


def by_plan(blocks, u, neighbours):
    sends, receives = {}, {}
    for step, rank in neighbours.items():
        sends.setdefault(rank, []).append(layer(u.shape, step, 1).ravel())
        ghosts = layer(u.shape, opposite(step), 0).ravel()
        receives.setdefault(neighbours[opposite(step)], []).append(ghosts)
    plan, values = Plan(blocks, {COMM.rank: sends}, {COMM.rank: receives}), {COMM.rank: u}
    return lambda: plan.run(values)


def seconds_per_call(action, calls):
    """Of the slowest rank."""
    COMM.Barrier()
    start = time.perf_counter()
    for _ in range(calls):
        action()
    tack.sync()
    return COMM.allreduce(time.perf_counter() - start, MPI.MAX) / calls


def compare(actions, rounds):
    calls = max(3, int(_ROUND_SECONDS / max(seconds_per_call(each, 3) for each in actions)))
    subjects = dict(enumerate(actions))
    return [*race.alternate(subjects, lambda each: seconds_per_call(each, calls), rounds).values()]


def time_ghosts(blocks, side, axes, rounds):
    """Around a periodic grid of ranks, which is cut along its first `axes` axes."""
    cuts = (*MPI.Compute_dims(COMM.size, axes), 1, 1)[:3]
    place = np.unravel_index(COMM.rank, cuts)
    neighbours = {
        step: int(np.ravel_multi_index(np.add(place, step), cuts, mode="wrap"))
        for step in ACROSS_FACES
        if not any(step[axes:])
    }
    host = np.random.default_rng(COMM.rank).random((side + 2,) * 3, np.float32)
    u = tack.array(host)
    planned = by_plan(blocks, u, neighbours)
    planned()
    by_hand(host, neighbours)()
    np.testing.assert_array_equal(u.numpy(), host)
    return compare([planned, by_hand(np.from_dlpack(u), neighbours)], rounds)


def whole_shape(side):
    return tuple(side * cuts for cuts in divide(COMM.size, (side,) * 3))


def time_overlap(blocks, side, rounds):
    """An exchange and a stencil that does not wait for its ghosts: at once, and in turn."""
    solver = Solver(blocks, whole_shape(side))
    arrays = solver.u[COMM.rank], solver.spare[COMM.rank]

    def at_once():
        with solver.faces.running(solver.u):
            diffuse(*arrays)

    def in_turn():
        solver.faces.run(solver.u)
        diffuse(*arrays)

    at_once()
    return compare([at_once, in_turn], rounds)


def time_solver(blocks, side, rounds):
    shape = whole_shape(side)
    together, apart = Solver(blocks, shape), Solver(Blocks([blocks.device(COMM.rank)]), (side,) * 3)
    apart.u, apart.spare = {0: together.u[COMM.rank]}, {0: together.spare[COMM.rank]}
    solvers = together, apart
    for solver in solvers:
        solver.step()
        solver.step()
    return compare([solver.step for solver in solvers], rounds)


def main(device, rounds, ghost_cases, solver_sides, overlap_sides):
    blocks = Blocks([tack.set_default_device(device)], World(COMM))
    ghosts = [time_ghosts(blocks, side, axes, rounds) for side, axes in ghost_cases]
    solver = [time_solver(blocks, side, rounds) for side in solver_sides]
    overlap = [time_overlap(blocks, side, rounds) for side in overlap_sides]
    if COMM.rank == 0:
        print(json.dumps([ghosts, solver, overlap]))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
