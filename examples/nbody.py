"""Two galaxies collide, with the pull of every body on every other summed at each step.

With --tiled, each workgroup reads the bodies through shared memory, which suits a GPU.
Both kernels add the same terms in the same order, so they print the same digest.
"""

import argparse
import hashlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tqdm import tqdm

import tack

GROUP = tack.constant(256)  # The iterations in a workgroup.
SOFTENING = tack.constant(0.2)  # Spreads each mass over this radius, so that no pull is infinite.
DT = tack.constant(0.03)
DISC_MASS = 0.1  # Of a galaxy's mass, which is 1, as the constant of gravity is.

Table = NDArray[Any]  # A row for each body.


@tack.func
def pull(position: Any, body: Any) -> Any:
    """The acceleration towards a body, which is x, y, z and mass."""
    offset = body.xyz - position
    squared = offset.norm_sqr() + SOFTENING**2
    return offset * (body.w / (squared * tack.sqrt(squared)))


@tack.kernel
def kick(bodies: tack.Array, velocities: tack.Array, dt: float) -> None:
    for i in range(len(bodies)):
        position, acceleration = bodies[i].xyz, tack.vec3()
        for body in bodies:
            acceleration += pull(position, body)
        velocities[i] += acceleration * dt


@tack.kernel
def kick_tiled(bodies: tack.Array, velocities: tack.Array, dt: float) -> None:
    count = len(bodies)
    # Every iteration must reach the barriers, so the spare ones repeat the last body's work.
    for i in range((count + GROUP - 1) // GROUP * GROUP):
        tile = tack.shared(tack.f32, 4 * GROUP)
        lane = tack.thread_id()
        position, acceleration = bodies[min(i, count - 1)].xyz, tack.vec3()
        for first in range(0, count, GROUP):
            for k, number in enumerate(bodies[min(first + lane, count - 1)]):
                tile[4 * lane + k] = number
            tack.barrier()
            for k in range(0, 4 * min(GROUP, count - first), 4):
                acceleration += pull(position, [tile[k], tile[k + 1], tile[k + 2], tile[k + 3]])
            tack.barrier()
        if i < count:
            velocities[i] += acceleration * dt


@tack.kernel
def drift(bodies: tack.Array, velocities: tack.Array, dt: float) -> None:
    for i in range(len(bodies)):
        bodies[i] += tack.vec4(*velocities[i] * dt, 0.0)


@tack.kernel
def energy(bodies: tack.Array, velocities: tack.Array) -> float:
    total = 0.0
    for i, body in enumerate(bodies):
        depth = sum(
            other.w / (other.xyz - body.xyz).norm(SOFTENING**2)
            for j, other in enumerate(bodies)
            if j != i
        )
        total += body.w * (velocities[i].norm_sqr() - depth) / 2
    return total


def galaxy(count: int, tilt: float, rng: np.random.Generator) -> tuple[Table, Table]:
    """The bodies and velocities of a heavy core, and of a disc of stars that circle it."""
    inside = (np.arange(1, count) - 0.5) / (count - 1)  # The share of the disc within each orbit.
    radius, angle = 1.2 * inside**0.8, rng.uniform(0, 2 * np.pi, count - 1)
    speed = radius * np.sqrt(1 - DISC_MASS * (1 - inside)) / np.hypot(radius, SOFTENING) ** 1.5
    plane = np.array([[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)]])
    positions = np.c_[radius * np.cos(angle), radius * np.sin(angle)] @ plane
    velocities = np.c_[-speed * np.sin(angle), speed * np.cos(angle)] @ plane
    stars = np.c_[positions, np.full(count - 1, DISC_MASS / (count - 1))]
    return np.vstack([[0, 0, 0, 1 - DISC_MASS], stars]), np.vstack([[0, 0, 0], velocities])


def collision(count: int) -> tuple[tack.Array, tack.Array]:
    rng = np.random.default_rng(0)
    left, left_velocities = galaxy(count // 2, 0.25, rng)
    right, right_velocities = galaxy(count - count // 2, -0.9, rng)
    place, course = np.array([2.2, 1.5, 0, 0]), np.array([-0.37, 0, 0])
    bodies = np.vstack([left - place, right + place])
    velocities = np.vstack([left_velocities - course, right_velocities + course])
    return tack.array(bodies, tack.vec4), tack.array(velocities, tack.vec3)


def simulate(
    bodies: tack.Array, velocities: tack.Array, steps: int, kick: Callable[..., None] = kick
) -> dict[float, Table]:
    """Advances by the leapfrog method. Gives the bodies at the start and at three later times."""
    moments = {0.0: bodies.numpy()}
    for step in tqdm(range(1, steps + 1), unit="step", leave=False):
        drift(bodies, velocities, DT / 2)
        kick(bodies, velocities, DT)
        drift(bodies, velocities, DT / 2)
        if step in (steps * 3 // 5, steps * 4 // 5, steps):
            moments[step * DT] = bodies.numpy()
    return moments


def draw(moments: dict[float, Table], path: Path) -> None:
    """The last moment is large, and the others stand beside it."""
    figure = Figure(figsize=(12, 6.75), facecolor="#05060f")
    for row, (moment, bodies) in enumerate(moments.items()):
        is_last = row == len(moments) - 1
        axes = figure.add_axes((0.25, 0, 0.75, 1) if is_last else (0, (2 - row) / 3, 0.25, 1 / 3))
        x, y, area = bodies[:, 0], bodies[:, 1], 1 if is_last else 0.12
        colors = np.where(np.arange(len(x)) < len(x) // 2, "#5aa9ff", "#ff9f45")
        axes.scatter(x, y, 70 * area, colors, alpha=0.024, linewidths=0)  # The glow.
        axes.scatter(x, y, 1.4 * area, colors, alpha=0.8, linewidths=0)
        axes.scatter(x, y, 3 * area, "white", alpha=0.07, linewidths=0)  # Crowds burn white.
        axes.text(0.04, 0.88, f"t = {moment:.1f}", color="gray", transform=axes.transAxes)
        axes.set(xlim=(-4.4, 4.4), ylim=(-3.3, 3.3))
        axes.set_axis_off()
    figure.savefig(path, dpi=100)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--bodies", type=int, default=12_000, help="(default: %(default)s)")
    parser.add_argument("--steps", type=int, default=280, help="(default: %(default)s)")
    parser.add_argument("--tiled", action="store_true", help="use shared memory")
    parser.add_argument("--output", type=Path, default="out/nbody.png", help="a .png or .jpg file")
    options = parser.parse_args(arguments)
    if options.bodies < 4 or options.steps < 1:
        parser.error("--bodies must be at least 4, and --steps at least 1")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    print(f"{options.bodies:,} bodies, {options.steps:,} steps on {device}")
    with device:
        bodies, velocities = collision(options.bodies)
    before, started = energy(bodies, velocities), time.perf_counter()
    moments = simulate(bodies, velocities, options.steps, kick_tiled if options.tiled else kick)
    pairs = options.bodies**2 * options.steps / (time.perf_counter() - started)
    print(f"{pairs / 1e6:,.0f} million pairs per second, compilation included")
    print(f"Energy: {before:.5f} at the start, {energy(bodies, velocities):.5f} at the end")
    print(f"SHA-256 of the bodies: {hashlib.sha256(bodies.numpy().tobytes()).hexdigest()}")
    draw(moments, options.output)
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
