"""Two snowballs collide, by the material point method in three dimensions.

Particles carry the snow, and exchange momentum through a grid. Several may add to one node, so
Tack makes that `+=` atomic. The snow is that of A. Stomakhin and others (2013), and the transfers
are those of MLS-MPM (Y. Hu and others, 2018).
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import tack
from tack.linalg import diag, svd
from tack.math import clamp

# The room is 2 by 1 by 1 metres, and y is up. A particle has mass 1.
GRAVITY = tack.constant([0.0, -9.8, 0.0])
WALL = tack.constant(3)  # Nodes.
# Lamé's parameters over the density, for Young's modulus 140 kPa, Poisson's ratio 0.2, 400 kg/m³.
MU, LAMBDA = tack.constant(350 / 2.4), tack.constant(350 * 0.2 / 0.72)
HARDEST = tack.constant(4.0)  # Packed snow gets no stiffer than this, which bounds the time step.
VIEW = np.array([[0.96, 0, -0.28], [-0.1, 0.94, -0.33], [0.26, 0.34, 0.9]])  # Right, up, nearer.


@tack.struct
class Particle:
    position: tack.vec3
    velocity: tack.vec3
    gradient: tack.mat3  # Of the velocity.
    elastic: tack.mat3 = np.eye(3)  # The part of the deformation that would spring back.
    plastic: tack.f32 = 1.0  # The volume that it would then have, over the first.

    @tack.func
    def deform(self, dt):
        """Follows the flow, and yields to too much strain. Gives Kirchhoff's stress."""
        u, tried, v = svd((tack.identity(3) + dt * self.gradient) @ self.elastic)
        s = clamp(tried, 1 - 0.025, 1 + 0.0075)
        volume = s.x * s.y * s.z
        self.elastic = u @ diag(s) @ v.T
        self.plastic = clamp(self.plastic * tried.x * tried.y * tried.z / volume, 0.1, 10.0)
        hardness = min(tack.exp(10 * (1 - self.plastic)), HARDEST)
        principal = 2 * MU * (s - 1) * s + LAMBDA * (volume - 1) * volume
        return u @ diag(hardness * principal) @ u.T


@tack.func
def neighbour(position, side, spacing):
    """One of the 27 nodes around a particle: its index, its weight, and the way to it."""
    node = tack.floor(position / spacing + 0.5) + side
    offset = node - position / spacing
    spline = tack.select(side == 0, 0.75 - offset**2, (1.5 - abs(offset)) ** 2 / 2)
    return tack.i32(node), spline.x * spline.y * spline.z, offset * spacing


@tack.kernel
def to_grid(particles, grid, spacing, dt):
    """Adds to each node its share of the momentum, and as w of the mass."""
    for p in particles:
        affine = p.gradient - dt * 4 / spacing**2 * p.deform(dt)
        for side in tack.ndindex((-1, 2), (-1, 2), (-1, 2)):
            node, weight, way = neighbour(p.position, side, spacing)
            grid[node] += weight * tack.vec4(*p.velocity + affine @ way, 1.0)


@tack.kernel
def move_nodes(grid, flow, dt):
    """Turns momentum into velocity, and clears the grid. Snow that runs into a wall sticks."""
    for node in tack.ndindex(grid.shape):
        v = grid[node].xyz / max(grid[node].w, 1e-20) + GRAVITY * dt
        is_blocked = (node < WALL and v < 0) or (node >= tack.vec3(*grid.shape) - WALL and v > 0)
        flow[node], grid[node] = tack.select(any(is_blocked), 0.0, v), 0.0


@tack.kernel
def from_grid(particles, flow, spacing, dt):
    for p in particles:
        v, moment = tack.vec3(), tack.mat3()
        for side in tack.ndindex((-1, 2), (-1, 2), (-1, 2)):
            node, weight, way = neighbour(p.position, side, spacing)
            v += weight * flow[node]
            moment += (weight * flow[node]).outer_product(way)
        p.velocity, p.gradient = v, moment * (4 / spacing**2)
        # A particle's nodes must all lie in the grid.
        p.position = clamp(p.position + v * dt, spacing, (tack.vec3(*flow.shape) - 2) * spacing)


def snowballs(size):
    """Four particles to a cell. The snow is packed unevenly, so that it breaks into lumps."""
    rng = np.random.default_rng(0)
    ball = rng.uniform(-0.17, 0.17, (round(4 * (0.34 * size) ** 3), 3))
    ball = ball[np.linalg.norm(ball, axis=1) < 0.17]
    points = np.r_[ball + np.array([0.7, 0.4, 0.47]), ball + np.array([1.3, 0.54, 0.53])]
    particles = tack.full(len(points), Particle(), layout="soa")
    particles.position[:] = points
    particles.velocity[: len(ball)], particles.velocity[len(ball) :] = (5, 0, 0), (-5, 0, 0)
    particles.plastic[:] = 1 + 0.04 * np.sin(points @ rng.normal(0, 25, (3, 8))).sum(axis=1)
    return particles


def simulate(particles, size, seconds):
    """Gives a copy of the particles at four moments, of which the last is the end."""
    spacing, sound = 1 / size, math.sqrt(HARDEST * (LAMBDA + 2 * MU))
    stride = math.ceil(seconds / 100 / (0.6 * spacing / sound))  # Sound must not cross a cell.
    dt, moments = seconds / (100 * stride), {}
    grid = tack.zeros((2 * size + 1, size + 1, size + 1), tack.vec4)
    flow = tack.empty(grid.shape, tack.vec3)
    with tack.Graph() as step:
        to_grid(particles, grid, spacing, dt)
        move_nodes(grid, flow, dt)
        from_grid(particles, flow, spacing, dt)
    for percent in trange(1, 101, unit="step", unit_scale=stride, leave=False):
        step.launch(count=stride)
        if percent in (25, 50, 75, 100):
            moments[seconds * percent / 100] = particles.numpy()
    return moments


def draw(moments, size, path):
    figure = Figure(figsize=(12, 6.75), facecolor="#05060f")
    figure.subplots_adjust(0.005, 0.01, 0.995, 0.99, 0.01, 0.02)
    for axes, moment in zip(figure.subplots(2, 2).flat, moments, strict=True):
        points = moments[moment]["position"]
        # Light comes down from the front, and fades with the snow that it has passed.
        cells = (2 * size * points @ [[1, 0, 0], [0.4, -1, -1], [0, 0, 1]]).astype(int)
        cells -= cells.min(axis=0)
        counts = np.zeros(cells.max(axis=0) + 1)
        np.add.at(counts, tuple(cells.T), 1)
        light = np.exp(-0.3 * counts.cumsum(axis=1)[*cells.T, None])
        is_left = np.arange(len(points))[:, None] < len(points) / 2
        colors = light + (1 - light) * np.where(is_left, [0.2, 0.36, 0.66], [0.66, 0.36, 0.3])
        seen, shadows = points @ VIEW.T, (points * [1, 0, 1] + [0, 2 / size, 0]) @ VIEW.T
        order, dots = seen[:, 2].argsort(), {"s": (100 / size) ** 2, "linewidths": 0}
        axes.scatter(*shadows[:, :2].T, c="black", alpha=0.06, **dots)
        axes.scatter(*seen[order, :2].T, c=colors[order], **dots)
        axes.text(0.03, 0.92, f"{moment:.2f} s", color="gray", transform=axes.transAxes)
        axes.set(xlim=(-0.15, 1.8), ylim=(-0.45, 0.65), xticks=[], yticks=[], facecolor="#1b2440")
    figure.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=64, help="cells in height (default: 64)")
    parser.add_argument("--seconds", type=float, default=0.24, help="(default: %(default)s)")
    parser.add_argument("--output", type=Path, default="out/mpm.png", help="a .png or .jpg file")
    options = parser.parse_args(arguments)
    if options.size < 16 or not 0 < options.seconds < math.inf:
        parser.error("--size must be at least 16, and --seconds positive and finite")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    with device:
        particles = snowballs(options.size)
        print(f"{len(particles):,} particles and {2 * options.size**3:,} cells on {device}")
        moments = simulate(particles, options.size, options.seconds)
    draw(moments, options.size, options.output)
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
