"""A cloud in the evening sun, drawn by marching rays through 3D textures.

A small texture of noise roughens some spheres into a density. Rays towards the sun turn that into
a texture of light, and rays from the eye gather the light that the density scatters.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imsave
from tqdm import tqdm

import tack
from tack import random
from tack.math import fract, mix, smoothstep

# The cloud fills the unit cube, where y is up.
EYE = tack.constant([0.5, 0.06, -1.0])
FORWARD = tack.constant([0.0, 0.2419, 0.9703])
ZOOM = tack.constant(1.35)  # The focal length, over the picture's width.
TO_SUN = tack.constant([-0.88, 0.46, -0.12])
SUNLIGHT = tack.constant([3.6, 2.0, 0.95])
SHADE = tack.constant([0.085, 0.08, 0.15])
HORIZON = tack.constant([1.1, 0.42, 0.16])
ZENITH = tack.constant([0.01, 0.05, 0.2])
EXTINCTION = tack.constant(160.0)  # Per unit of length, at density 1.
SEEPAGE = tack.constant(0.32)  # Scattered again and again, sunlight fades this much more slowly.


@tack.kernel
def condense(puffs, noise, density):
    """A puff is a centre and a radius."""
    for voxel in tack.ndindex(density.shape):
        point = voxel.zyx / (len(density) - 1)
        depth = max(puff.w - (point - puff.xyz).norm() for puff in puffs)
        if depth > -0.04:
            frequency, height = 0.8, 0.026
            for _ in range(3):
                mirrored = abs(2 * fract(point * frequency / 2 + 10 * height) - 1)
                depth += height * (noise.sample(*mirrored) - 0.5)
                frequency, height = frequency * 2.1, height * 0.75
        density[voxel] = smoothstep(-0.002, 0.008, depth) * smoothstep(0.17, 0.25, point.y) ** 2


@tack.func
def span(origin, direction):
    """How far along a ray it enters the cube, and leaves it."""
    low, high = -origin / direction, (1 - origin) / direction
    return max(min(low, high).max(), 0.0), max(low, high).min()


@tack.kernel
def illuminate(density, light, step):
    """The share of the sunlight that reaches each voxel."""
    for voxel in tack.ndindex(light.shape):
        point, thickness, distance = voxel.zyx / (len(light) - 1), 0.0, step / 2
        _, far = span(point, TO_SUN)
        while distance < far:
            thickness += density.sample(*point + distance * TO_SUN) * step
            distance += step
        light[voxel] = tack.exp(-SEEPAGE * EXTINCTION * thickness)


@tack.func
def march(density, light, direction, step, jitter):
    """The light that comes to the eye from one direction."""
    near, far = span(EYE, direction)
    color, clearness, distance = tack.vec3(), 1.0, near + jitter * step
    while distance < far and clearness > 0.002:
        point = EYE + distance * direction
        if (amount := density.sample(*point)) > 0:
            stopped = clearness * (1 - tack.exp(-EXTINCTION * amount * step))
            color += stopped * (SUNLIGHT * light.sample(*point) + SHADE * (0.5 + 2 * point.y))
            clearness -= stopped
        distance += step
    return color + clearness * mix(ZENITH, HORIZON, tack.exp(-7 * max(direction.y, 0)))


@tack.kernel
def expose(density, light, step, sample, image):
    """Adds one ray to each pixel, through a random point of it."""
    height, width = image.shape
    for row, column in tack.ndindex(height, width):
        across, state = random.uniform(random.seed(row * width + column, sample))
        down, state = random.uniform(state)
        jitter, _ = random.uniform(state)
        x, y = (column + across - width / 2) / width, (height / 2 - row - down) / width
        direction = ZOOM * FORWARD + [x, y * FORWARD.z, -y * FORWARD.y]
        image[row, column] += march(density, light, direction.normalized(), step, jitter)


def make_cloud(size, seed):
    """The textures of density and of light."""
    rng = np.random.default_rng(seed)
    puffs = [(x, 0.22, 0.5, 0.15 - 0.2 * abs(x - 0.5)) for x in np.linspace(0.2, 0.8, 7)]
    puffs += [(x, y, 0.54, 0.12) for x, y in [(0.35, 0.35), (0.62, 0.37), (0.46, 0.46)]]
    for count in (40, 120, 240):  # Smaller puffs bud from the upper sides of those so far.
        parents, ways = rng.choice(puffs, count), rng.normal((0, 0.4, 0), 1, (count, 3))
        ways *= 0.9 * parents[:, 3:] / np.linalg.norm(ways, axis=1, keepdims=True)
        puffs += list(np.c_[parents[:, :3] + ways, parents[:, 3] * rng.uniform(0.3, 0.55, count)])
    noise = tack.texture3d(tack.array(rng.random((32, 32, 32), np.float32)))
    volume = tack.empty((size,) * 3)
    condense(tack.array(np.array(puffs), tack.vec4), noise, volume)
    density = tack.texture3d(volume)  # A copy, so the array can serve again.
    illuminate(density, volume, 1.5 / size)
    return density, tack.texture3d(volume)


def render(density, light, width, height, samples):
    image = tack.zeros((height, width), tack.vec3)
    for sample in tqdm(range(samples), unit="sample", leave=False):
        expose(density, light, 1 / density.shape[0], sample, image)
        tack.sync()  # Or the bar would count the launches that a GPU has only queued.
    return image.numpy() / samples


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=240, help="voxels per side (default: 240)")
    parser.add_argument("--width", type=int, default=1200, help="in pixels (default: %(default)s)")
    parser.add_argument("--height", type=int, default=675, help="(default: %(default)s)")
    parser.add_argument("--samples", type=int, default=8, help="rays per pixel (default: 8)")
    parser.add_argument("--seed", type=int, default=1, help="another gives another cloud")
    parser.add_argument("--output", type=Path, default="out/cloud.png", help="a .png or .jpg file")
    options = parser.parse_args(arguments)
    for name, least in {"size": 2, "width": 1, "height": 1, "samples": 1, "seed": 0}.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (ValueError, RuntimeError, OSError) as error:
        parser.error(str(error))

    print(f"{options.size}^3 voxels, {options.width} x {options.height} pixels on {device}")
    with device:
        density, light = make_cloud(options.size, options.seed)
        image = render(density, light, options.width, options.height, options.samples)
    imsave(options.output, (1 - np.exp(-image)) ** (1 / 2.2))  # As film responds to light.
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
