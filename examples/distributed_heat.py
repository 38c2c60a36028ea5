"""Heat spreading through a cube that is cut into blocks, and then a surface of equal temperature.

    mpiexec -n 4 python examples/distributed_heat.py

The digest of the temperatures, and the surface, are the same for any number of ranks and blocks.
"""

import argparse
import importlib.util
import itertools
import sys
import time

import numpy as np

import tack
from tack.communication import Blocks, Plan, World
from tack.dataset import H1, Field, contour, integrate, uniform_grid

# Directions to the neighbours, as (z, y, x). A step needs only those across a face.
ALL_AROUND = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]
ACROSS_FACES = [step for step in ALL_AROUND if sum(map(abs, step)) == 1]
SURFACE_TEMPERATURE = 0.25


@tack.kernel
def heat_a_ring(u, z0, y0, x0, nz, ny, nx):
    """1 inside a tilted torus. The block's first point is (z0, y0, x0) of (nz, ny, nx)."""
    for k, j, i in tack.ndindex(u.shape[0] - 2, u.shape[1] - 2, u.shape[2] - 2):
        p = tack.vec3((x0 + i + 0.5) / nx, (y0 + j + 0.5) / ny, (z0 + k + 0.5) / nz) - 0.5
        outward, upward = tack.sqrt(p.x * p.x + p.y * p.y) - 0.28, p.z - 0.4 * p.x
        u[k + 1, j + 1, i + 1] = 1.0 if outward * outward + upward * upward < 0.012 else 0.0


@tack.kernel
def diffuse(u, result):
    for k, j, i in tack.ndindex((1, u.shape[0] - 1), (1, u.shape[1] - 1), (1, u.shape[2] - 1)):
        around = u[k - 1, j, i] + u[k + 1, j, i] + u[k, j - 1, i] + u[k, j + 1, i]
        result[k, j, i] = (2 * u[k, j, i] + around + u[k, j, i - 1] + u[k, j, i + 1]) / 8


def divide(count, shape):
    """How many blocks to have along each axis, for the least area between them."""
    divisors = [n for n in range(1, count + 1) if count % n == 0]
    choices = [
        (a, b, count // (a * b))
        for a, b in itertools.product(reversed(divisors), repeat=2)
        if count % (a * b) == 0
    ]
    return min(choices, key=lambda cuts: sum(np.divide(cuts, shape)))


class Solver:
    """Each block has a box of the points, inside a layer of ghosts. Those outside all stay at 0."""

    def __init__(self, blocks, shape):
        self.blocks, self.shape, self.cuts = blocks, shape, divide(blocks.count, shape)
        if any(np.greater_equal(self.cuts, shape)):
            raise ValueError(f"{shape} points are too few for {self.cuts} blocks")
        self.u, self.spare = {}, {}
        for gid in blocks.local:
            lower, upper = self.box(gid)
            self.u[gid] = tack.zeros(upper - lower + 2, device=blocks.device(gid))
            self.spare[gid] = tack.zeros_like(self.u[gid])
            heat_a_ring(self.u[gid], *lower.tolist(), *shape)
        self.faces = self.plan_ghosts(ACROSS_FACES)

    def box(self, gid):
        place = np.array(np.unravel_index(gid, self.cuts))
        return place * self.shape // self.cuts, (place + 1) * self.shape // self.cuts

    def plan_ghosts(self, directions):
        sends, receives = ({gid: {} for gid in self.u} for _ in range(2))
        for (gid, u), step in itertools.product(self.u.items(), directions):
            place = np.add(np.unravel_index(gid, self.cuts), step)
            if all(0 <= place) and all(place < self.cuts):
                neighbour = int(np.ravel_multi_index(place, self.cuts))
                sends[gid][neighbour] = layer(u.shape, step, depth=1)
                receives[gid][neighbour] = layer(u.shape, step, depth=0)
        return Plan(self.blocks, sends, receives)

    def step(self):
        self.faces.run(self.u)
        for gid, u in self.u.items():
            diffuse(u, self.spare[gid])
        self.u, self.spare = self.spare, self.u

    def digest(self):
        """Each point's bits, mixed with its place in the whole. Integers add up in any order."""
        sums = {}
        for gid, u in self.u.items():
            places = np.ravel_multi_index(np.ix_(*map(range, *self.box(gid))), self.shape)
            words = places.astype(np.uint64) << 32 | u.numpy()[1:-1, 1:-1, 1:-1].view(np.uint32)
            words *= 0x9E3779B97F4A7C15
            sums[gid] = int((words ^ words >> 29).sum())
        return f"{self.blocks.all_reduce(sums) % 2**64:016x}"

    def pieces(self):
        """A grid for each block. It reaches into the ghosts above, for the cells between blocks."""
        self.plan_ghosts(ALL_AROUND).run(self.u)
        for gid, u in self.u.items():
            lower, upper = self.box(gid)
            counts = np.minimum(upper + 1, self.shape) - lower
            grid = uniform_grid(counts[::-1], origin=lower[::-1], device=u.device)
            values = u.numpy()[tuple(slice(1, 1 + count) for count in counts)]
            grid.fields["heat"] = Field(H1(grid), tack.array(values.ravel(), device=u.device))
            yield grid


def layer(shape, step, depth):
    """The indices of a face, edge or corner: the ghosts at depth 0, or the points inside them."""
    ranges = [
        {-1: [depth], 0: range(1, extent - 1), 1: [extent - 1 - depth]}[side]
        for extent, side in zip(shape, step, strict=True)
    ]
    return np.ravel_multi_index(np.ix_(*ranges), shape)


def find_communicator():
    """MPI's, which starts when it is imported. A single process can do without."""
    _, _, rank = tack.cache.settings()
    if rank is None and not importlib.util.find_spec("mpi4py"):
        return None
    return importlib.import_module("mpi4py.MPI").COMM_WORLD


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=128, help="points per side (default: 128)")
    parser.add_argument("--steps", type=int, default=200, help="(default: 200)")
    parser.add_argument("--blocks", type=int, help="over all ranks (default: one for each)")
    parser.add_argument("--device", default="cpu", help="such as cpu or cuda (default: cpu)")
    parser.add_argument("--gpu-aware", action="store_true", help="MPI can read device memory")
    options = parser.parse_args(arguments)
    if options.size < 2 or options.steps < 0 or (options.blocks is not None and options.blocks < 1):
        parser.error("--size must be at least 2, --steps at least 0 and --blocks at least 1")
    try:
        device = tack.device(options.device)  # Before MPI starts, so that it binds to this GPU.
        world = World(find_communicator(), gpu_aware=options.gpu_aware)
        share = len(range(world.rank, options.blocks or world.size, world.size))
        solver = Solver(Blocks([device] * share, world), (options.size,) * 3)
    except (ValueError, RuntimeError, ImportError) as error:
        parser.error(str(error))

    start = time.perf_counter()
    for _ in range(options.steps):
        solver.step()
    tack.sync()
    seconds = time.perf_counter() - start

    digest = solver.digest()
    surfaces = [contour(grid, "heat", SURFACE_TEMPERATURE) for grid in solver.pieces()]
    sizes = [(surface.num_cells, integrate(surface, []).measure) for surface in surfaces]
    triangles, area = solver.blocks.all_reduce(dict(zip(solver.u, sizes, strict=True)))
    if world.rank == 0:
        cuts = " x ".join(map(str, solver.cuts))
        print(f"{options.size}^3 points in {cuts} blocks, on {world.size} ranks and {device}")
        print(f"{options.steps} steps in {seconds:.2f} s")
        print(f"Digest of the temperatures: {digest}")
        print(f"At {SURFACE_TEMPERATURE}: {triangles:,.0f} triangles, of area {area:,.1f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
