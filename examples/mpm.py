"""A wall of water breaks over letters of jelly, by the material point method in two dimensions.

Particles carry the material, and exchange momentum through a grid. Several may add to one node, so
Tack makes that `+=` atomic. The transfers are those of MLS-MPM (Y. Hu and others, 2018).
"""

import argparse
import math
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from tqdm import tqdm

import tack

# The tank is 2 wide and 1 high, and both materials have density 1.
GRAVITY = tack.constant([0.0, -9.8])
BULK_MODULUS = tack.constant(400.0)
JELLY_SHEAR_MODULUS = 120.0
WALL = tack.constant(3)  # Nodes.


class Particles(NamedTuple):
    position: tack.Array
    velocity: tack.Array
    gradient: tack.Array  # Of the velocity.
    deformation: tack.Array
    shear_modulus: tack.Array  # 0 for water.


@tack.func
def stress(deformation, shear_modulus):
    """Kirchhoff's stress in a neo-Hookean solid."""
    shear = deformation @ deformation.transpose() - tack.identity(2)
    squeeze = tack.log(deformation.determinant())
    return shear_modulus * shear + BULK_MODULUS * squeeze * tack.identity(2)


@tack.func
def neighbour(position, i, j, spacing):
    """One of the 3 by 3 nodes around a particle: its index, its weight, and the way to it."""
    nearest = tack.floor(position / spacing + 0.5)
    offset = nearest + tack.vec2(i, j) - position / spacing
    is_middle = tack.vec2(i, j) == 0
    spline = tack.select(is_middle, 0.75 - offset**2, (1.5 - abs(offset)) ** 2 / 2)
    return int(nearest) + tack.vec2(i, j), spline.x * spline.y, offset * spacing


@tack.kernel
def to_grid(position, velocity, gradient, deformation, shear_modulus, grid, spacing, dt):
    """Adds to each node its share of the momentum and the mass, as x, y and z."""
    for p in range(len(position)):
        push = dt * 4 / spacing**2 * stress(deformation[p], shear_modulus[p])
        affine = gradient[p] - push
        for i, j in tack.ndindex((-1, 2), (-1, 2)):
            node, weight, way = neighbour(position[p], i, j, spacing)
            momentum = velocity[p] + affine @ way
            grid[node] += weight * tack.vec3(momentum.x, momentum.y, 1.0)


@tack.kernel
def move_nodes(grid, flow, dt):
    """Turns momentum into velocity, which slides along the walls, and clears the grid."""
    for i, j in tack.ndindex(grid.shape[0], grid.shape[1]):
        node, v = tack.vec2(i, j), tack.vec2(0.0)
        if grid[node].z > 0:
            v = grid[node].xy / grid[node].z + GRAVITY * dt
        last = tack.vec2(grid.shape[0], grid.shape[1]) - 1
        is_blocked = (node < WALL and v < 0) or (node > last - WALL and v > 0)
        flow[node] = tack.select(is_blocked, 0.0, v)
        grid[node] = 0.0


@tack.kernel
def from_grid(position, velocity, gradient, deformation, shear_modulus, flow, spacing, dt):
    for p in range(len(position)):
        v, moment = tack.vec2(0.0), 0 * tack.identity(2)
        for i, j in tack.ndindex((-1, 2), (-1, 2)):
            node, weight, way = neighbour(position[p], i, j, spacing)
            v += weight * flow[node]
            moment += weight * flow[node].outer_product(way)
        velocity[p], gradient[p] = v, moment * (4 / spacing**2)
        # A particle's 3 by 3 nodes must all lie in the grid.
        farthest = tack.vec2(flow.shape[0], flow.shape[1]) - 2
        position[p] = tack.math.clamp(position[p] + v * dt, spacing, farthest * spacing)
        deformed = (tack.identity(2) + gradient[p] * dt) @ deformation[p]
        if shear_modulus[p] == 0:  # Water forgets its shape, and tears rather than stretch.
            deformed = tack.identity(2) * tack.sqrt(min(deformed.determinant(), 1.0))
        deformation[p] = deformed


def at_rest(points, shear_modulus):
    count = len(points)
    return Particles(
        tack.array(points, tack.vec2()),
        tack.zeros(count, tack.vec2()),
        tack.zeros(count, tack.mat2()),
        tack.full(count, np.eye(2), tack.mat2()),
        tack.array(shear_modulus, tack.f32),
    )


def scene(size):
    """Four particles to a cell, and the body that each is in: 0 for water, then the letters."""
    figure = Figure(figsize=(2, 1), dpi=2 * size, facecolor="black")
    for k, letter in enumerate("TACK"):
        figure.text(0.4 + 0.135 * k, 0.035, letter, size=22, weight="bold", color="white")
    pixels, _ = FigureCanvasAgg(figure).print_to_buffer()
    is_jelly = np.frombuffer(pixels, np.uint8)[::4].reshape(2 * size, -1)[::-1].T > 127
    x, y = (np.indices(is_jelly.shape) + 0.5) / (2 * size)
    margin = (WALL - 0.5) / size
    chosen = (is_jelly | (x < 0.55) & (y < 0.8)) & (x > margin) & (y > margin)
    body = np.where(is_jelly, (x / 2 - 0.4) // 0.135 + 1, 0)[chosen].astype(int)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, (len(body), 2)) / size
    points = np.c_[x[chosen], y[chosen]] + np.where(body[:, None], 0, jitter)
    return at_rest(points, np.where(body, JELLY_SHEAR_MODULUS, 0)), body


def simulate(particles, size, seconds):
    """Gives the positions and velocities at four moments, of which the last is the end."""
    spacing, sound = 1 / size, math.sqrt(BULK_MODULUS + 2 * JELLY_SHEAR_MODULUS)
    stride = math.ceil(seconds / 4 / (0.4 * spacing / sound))  # Sound must not cross a cell a step.
    dt, moments = seconds / (4 * stride), {}
    grid = tack.zeros((2 * size + 1, size + 1), tack.vec3())
    flow = tack.empty(grid.shape, tack.vec2())
    for step in tqdm(range(1, 4 * stride + 1), unit="step", leave=False):
        to_grid(*particles, grid, spacing, dt)
        move_nodes(grid, flow, dt)
        from_grid(*particles, flow, spacing, dt)
        if step % stride == 0:
            moments[step * dt] = particles.position.numpy(), particles.velocity.numpy()
    return moments


def draw(moments, body, size, path):
    figure = Figure(figsize=(12, 6), facecolor="#05060f")
    figure.subplots_adjust(0.005, 0.01, 0.995, 0.99, 0.01, 0.02)
    palette = np.array(["#2a7fe0", "#ff5d73", "#ffb238", "#7ddf64", "#c792ff"])
    dots = {"s": (210 / size) ** 2, "linewidths": 0}
    for axes, moment in zip(figure.subplots(2, 2).flat, moments, strict=True):
        position, velocity = moments[moment]
        speed = np.linalg.norm(velocity[body == 0], axis=1)
        axes.scatter(*position[body == 0].T, c=speed, cmap="Blues_r", vmin=-1.2, vmax=5, **dots)
        axes.scatter(*position[body > 0].T, c=palette[body[body > 0]], **dots)
        axes.text(0.05, 0.9, f"{moment:.2f} s", color="gray")
        axes.set(xlim=(0, 2), ylim=(0, 1), xticks=[], yticks=[], facecolor="#10162b")
    figure.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=128, help="cells in height (default: 128)")
    parser.add_argument("--seconds", type=float, default=1.0, help="(default: %(default)s)")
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
        particles, body = scene(options.size)
        print(f"{len(body):,} particles in {2 * options.size} x {options.size} cells on {device}")
        moments = simulate(particles, options.size, options.seconds)
    draw(moments, body, options.size, options.output)
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
