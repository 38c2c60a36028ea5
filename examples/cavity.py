"""A lid-driven cavity at Reynolds number 100, by the D2Q9 lattice-Boltzmann method.

The flow is checked against table I of U. Ghia, K. N. Ghia and C. T. Shin (1982). The digest of
the final state is the same on every device.
"""

import argparse
import hashlib
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from tqdm import tqdm

import tack

REYNOLDS = 100
LID_SPEED = tack.constant(0.1)  # In cells per step, well below the lattice's speed of sound.
LID_CROSSINGS = 20  # The flow is steady once the lid has moved this many widths.

# The nine directions: at rest, along the axes, along the diagonals.
CX = tack.constant([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = tack.constant([0, 0, 1, 0, -1, 1, 1, -1, -1])
OPPOSITE = tack.constant([0, 3, 4, 1, 2, 7, 8, 5, 6])
WEIGHT = tack.constant([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)

# Ghia, Ghia and Shin: height, and horizontal velocity over lid speed, on the vertical centre line.
GHIA_Y, GHIA_U = np.transpose(
    [
        (0.9766, 0.84123),
        (0.9688, 0.78871),
        (0.9609, 0.73722),
        (0.9531, 0.68717),
        (0.8516, 0.23151),
        (0.7344, 0.00332),
        (0.6172, -0.13641),
        (0.5000, -0.20581),
        (0.4531, -0.21090),
        (0.2813, -0.15662),
        (0.1719, -0.10150),
        (0.1016, -0.06434),
        (0.0703, -0.04775),
        (0.0625, -0.04192),
        (0.0547, -0.03717),
    ]
)
TOLERANCE = 0.015


@tack.func
def arriving(f, k, y, x):
    """What streams into a cell along direction k: from a neighbour, or back off a wall."""
    _, height, width = f.shape
    from_y, from_x = y - CY[k], x - CX[k]
    if 0 <= from_y < height and 0 <= from_x < width:
        return f[k, from_y, from_x]
    bounced = f[OPPOSITE[k], y, x]
    if from_y == height:
        return bounced + 6 * WEIGHT[k] * CX[k] * LID_SPEED
    return bounced


@tack.kernel
def step(before, after, relaxation):
    """Stream, then relax towards equilibrium. The arrays are indexed by direction, y and x."""
    for y, x in tack.ndindex(before[0].shape):
        f = [arriving(before, k, y, x) for k in range(9)]
        density = sum(f)
        velocity = [f.dot(CX), f.dot(CY)] / density
        along = CX * velocity.x + CY * velocity.y
        calm = WEIGHT * density * (1 + 3 * along + 4.5 * along * along - 1.5 * velocity.norm_sqr())
        after[:9, y, x] = f + relaxation * (calm - f)


def simulate(size, steps):
    """The distributions after an even number of steps, and the seconds that those took."""
    viscosity = LID_SPEED * size / REYNOLDS
    f, spare = tack.empty((9, size, size)), tack.empty((9, size, size))
    f[:] = np.reshape(WEIGHT, (9, 1, 1))
    with tack.Graph() as two_steps:  # Compiles, so that the clock sees only the simulation.
        step(f, spare, 1 / (3 * viscosity + 0.5))
        step(spare, f, 1 / (3 * viscosity + 0.5))

    started = time.perf_counter()
    for done in tqdm(range(0, steps, 100), unit="step", unit_scale=100, leave=False):
        two_steps.launch(count=min(100, steps - done) // 2)
    return f.numpy(), time.perf_counter() - started


def flow(f):
    """The two components of the velocity, over the lid's speed."""
    return np.tensordot([CX, CY], f, axes=1) / (f.sum(axis=0) * LID_SPEED)


def cell_centres(size):
    """The walls lie half a cell beyond the outermost centres."""
    return (np.arange(size) + 0.5) / size


def centre_line(f):
    """Heights from wall to lid, and the horizontal velocity there."""
    size = f.shape[1]
    u, _ = flow(f)
    middle = (u[:, (size - 1) // 2] + u[:, size // 2]) / 2
    return np.r_[0, cell_centres(size), 1], np.r_[0, middle, 1]


def largest_error(f):
    return np.abs(np.interp(GHIA_Y, *centre_line(f)) - GHIA_U).max()


def draw(f, path):
    size = f.shape[1]
    (u, v), centres = flow(f), cell_centres(size)
    figure = Figure(figsize=(10.4, 5.3), layout="constrained")
    figure.suptitle(f"Lid-driven cavity at Re {REYNOLDS}, on {size} by {size} cells", size=14)
    field, profile = figure.subplots(1, 2, width_ratios=(3, 2))

    speed = field.imshow(
        np.hypot(u, v), cmap="magma", norm=PowerNorm(0.5, 0, 1), origin="lower", extent=(0, 1, 0, 1)
    )
    figure.colorbar(speed, label="speed / lid speed")
    # Streamlines are the contours of the stream function, which changes sign in the corner eddies.
    stream = (np.cumsum(u, axis=0) - u / 2) / size
    vortex = stream.min() * np.array([0.98, 0.88, 0.72, 0.54, 0.36, 0.2, 0.09, 0.03, 0.005])
    lines = {"linewidths": 0.8, "linestyles": "solid"}
    field.contour(centres, centres, stream, np.sort(vortex), colors="white", **lines)
    field.contour(centres, centres, stream, [1e-6, 5e-6, 1e-5], colors="skyblue", **lines)
    field.axvline(0.5, color="white", linestyle=":", linewidth=1)
    field.set(title="Streamlines; the lid moves to the right", xlabel="x", ylabel="y")

    heights, velocities = centre_line(f)
    profile.plot(velocities, heights, color="rebeccapurple", label="Tack")
    profile.plot(GHIA_U, GHIA_Y, "o", color="darkorange", label="Ghia, Ghia and Shin (1982)")
    title = f"At x = 0.5: largest error {largest_error(f):.4f}"
    profile.set(title=title, xlabel="horizontal velocity / lid speed", ylabel="y", ylim=(0, 1))
    profile.grid(alpha=0.3)
    profile.legend(loc="lower right")

    figure.savefig(path, dpi=130)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=176, help="cells per side (default: 176)")
    parser.add_argument("--output", type=Path, default="out/cavity.png", help="a .png or .jpg file")
    options = parser.parse_args(arguments)
    if options.size < 16:
        parser.error("--size must be at least 16")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    size = options.size
    steps = round(LID_CROSSINGS * size / LID_SPEED)
    print(f"Cavity at Re {REYNOLDS}: {size} x {size} cells, {steps:,} steps on {device}")
    with device:
        f, seconds = simulate(size, steps)
    miss = largest_error(f)
    print(f"{size * size * steps / seconds / 1e6:,.0f} million lattice updates per second")
    print(f"Largest error against Ghia, Ghia and Shin (1982): {miss:.4f} (limit {TOLERANCE})")
    print(f"SHA-256 of the distributions: {hashlib.sha256(f.tobytes()).hexdigest()}")
    draw(f, options.output)
    print(f"Wrote {options.output}")
    return 0 if miss <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
