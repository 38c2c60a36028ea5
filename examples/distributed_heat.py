"""Heat spreading through a cube that is cut into blocks, and then a surface of equal temperature.

    mpiexec -n 4 python examples/distributed_heat.py

The digest of the temperatures, and the surface, are the same for any number of ranks and blocks.
The picture has each block's part of the surface in a colour of its own.
"""

import argparse
import importlib.util
import itertools
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import trange

import tack
import tack.dataset as td
from tack.communication import Blocks, Plan, World

# Directions to the neighbours, as (z, y, x). A step needs only those across a face.
ALL_AROUND = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]
ACROSS_FACES = [step for step in ALL_AROUND if sum(map(abs, step)) == 1]
# Heat that spread into 0 would pass through denormal numbers, which are slow on many CPUs.
COOL = tack.constant(0.01)
LEVEL = 0.25  # The temperature of the surface.
VIEW = np.array([[0.96, 0.28, 0], [-0.2, 0.69, 0.7], [0.2, -0.67, 0.72]])  # Right, up and nearer.
LAMP = np.array([-0.4, 0.5, 0.76])


@tack.kernel
def heat_a_ring(u, first, shape):
    """Hot inside a tilted torus. `u` is a box of all the points, and starts at index `first`."""
    for index in tack.ndindex(u.shape):
        p = ((first + index + 0.5) / shape - 0.5).zyx
        outward, upward = p.xy.norm() - 0.28, p.z - 0.4 * p.x
        u[index] = 1.0 if outward * outward + upward * upward < 0.012 else COOL


@tack.kernel
def diffuse(u, result):
    for k, j, i in tack.ndindex((1, u.shape[0] - 1), (1, u.shape[1] - 1), (1, u.shape[2] - 1)):
        around = u[k - 1, j, i] + u[k + 1, j, i] + u[k, j - 1, i] + u[k, j + 1, i]
        result[k, j, i] = (2 * u[k, j, i] + around + u[k, j, i - 1] + u[k, j, i + 1]) / 8


def divide(count, shape):
    """How many blocks to have along each axis, for the cheapest faces between them."""
    costs = (1, 1, 8)  # Across x, each point of a face is in a cache line of its own.
    divisors = [n for n in range(1, count + 1) if count % n == 0]
    choices = [
        (a, b, count // (a * b))
        for a, b in itertools.product(reversed(divisors), repeat=2)
        if count % (a * b) == 0
    ]
    return min(choices, key=lambda cuts: np.divide(cuts, shape) @ costs)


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
            heat_a_ring(self.u[gid][1:-1, 1:-1, 1:-1], lower.tolist(), shape)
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
            grid = td.uniform_grid(counts[::-1], origin=lower[::-1], device=u.device)
            values = u[tuple(slice(1, 1 + count) for count in counts)]
            grid.fields["heat"] = td.Field(td.H1(grid), values.copy())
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


def isosurface(solver):
    """It stays in pieces, and the cell field "block" says whose each triangle is."""
    # With a layer of its neighbours' cells, each piece knows which of the new points it owns.
    grids = td.ghost_cells(td.PartitionedDataSet(solver.pieces(), solver.blocks.world))
    pieces = [td.contour(grid, "heat", LEVEL) for grid in grids]
    for gid, piece in zip(solver.blocks.local, pieces, strict=True):
        owners = tack.full(piece.num_cells, gid, tack.i32, device=piece.device)
        piece.fields["block"] = td.Field(td.Constant(piece), owners)
    return td.PartitionedDataSet(pieces, grids.world)


def describe(surface):
    """Summaries of pieces count each triangle and point once, and give every rank the answer."""
    if not (area := td.integrate(surface, []).measure):
        return "no surface"
    triangles, points = (td.statistics(surface, name).n for name in ("block", "heat"))
    return f"{triangles:,} triangles, {points:,} points, area {area:,.1f}"


def draw(surface, path):
    # Only one rank draws, and a thousand others should not read these modules.
    from matplotlib import collections, colormaps, figure  # noqa: PLC0415

    picture = figure.Figure(figsize=(7, 4.6))
    axes = picture.add_axes((0, 0, 1, 1), aspect="equal")
    axes.set_axis_off()
    triangles = (surface.positions() @ VIEW.T)[surface.topology.connectivity.numpy().reshape(-1, 3)]
    normals = np.cross(*(triangles[:, k] - triangles[:, 0] for k in (1, 2)))
    shades = 0.65 + 0.35 * (normals @ LAMP) / np.linalg.norm(normals, axis=1).clip(1e-30)
    hues = colormaps["Set2"](surface.fields["block"].values.numpy() % 8)[:, :3]
    farthest_first = triangles[:, :, 2].mean(axis=1).argsort()
    outlines, colours = triangles[farthest_first, :, :2], (shades[:, None] * hues)[farthest_first]
    axes.add_collection(collections.PolyCollection(outlines, color=colours, lw=0, aa=False))
    axes.autoscale_view()
    picture.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=128, help="points per side (default: 128)")
    parser.add_argument("--steps", type=int, default=200, help="(default: 200)")
    parser.add_argument("--blocks", type=int, help="over all ranks (default: one for each)")
    parser.add_argument("--device", default="cpu", help="such as cpu or cuda (default: cpu)")
    parser.add_argument("--gpu-aware", action="store_true", help="MPI can read device memory")
    parser.add_argument(
        "--output", type=Path, default="out/distributed_heat.png", help="a .png file"
    )
    options = parser.parse_args(arguments)
    if options.size < 2 or options.steps < 0 or (options.blocks is not None and options.blocks < 1):
        parser.error("--size must be at least 2, --steps at least 0 and --blocks at least 1")
    if options.output.suffix != ".png":
        parser.error("--output must end in .png")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        device = tack.device(options.device)  # Before MPI starts, so that it binds to this GPU.
        world = World(find_communicator(), gpu_aware=options.gpu_aware)
        share = len(range(world.rank, options.blocks or world.size, world.size))
        solver = Solver(Blocks([device] * share, world), (options.size,) * 3)
    except (ValueError, RuntimeError, OSError, ImportError) as error:
        parser.error(str(error))

    start = time.perf_counter()
    for _ in trange(options.steps, unit="step", leave=False, disable=world.rank > 0):
        solver.step()
    tack.sync()
    seconds = time.perf_counter() - start

    digest = solver.digest()
    surface = isosurface(solver)
    description, whole = describe(surface), td.merge_pieces(surface, fields="block")
    if whole is not None:  # Only on rank 0.
        cuts = " x ".join(map(str, solver.cuts))
        print(f"{options.size}^3 points in {cuts} blocks, on {world.size} ranks and {device}")
        print(f"{options.steps} steps in {seconds:.2f} s")
        print(f"Digest of the temperatures: {digest}")
        print(f"At {LEVEL}: {description}")
        draw(whole, options.output)
        print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
