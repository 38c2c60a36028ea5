"""Each problem's answer, from whole-array NumPy in doubles."""

import itertools
import math

import numpy as np

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = np.array([(4 / 9, 1 / 9, 1 / 36)[abs(x) + abs(y)] for x, y in DIRECTIONS])
DIRECTIONS_3D = [c for c in itertools.product((0, 1, -1), repeat=3) if 0 in c]
WEIGHTS_3D = np.array([1 / 3, 1 / 18, 1 / 36])[np.abs(DIRECTIONS_3D).sum(axis=1)]
_LID_SPEED = 0.1


def copy(x, out):
    return x


def saxpy(a, x, y):
    return a * x + y


def particles(dt, velocities, positions):
    """They fall, and a wall of the unit box turns back those that would cross it."""
    velocities = velocities + dt * np.array([0, -9.8, 0])
    moved = positions + dt * velocities
    return positions + dt * np.where((moved < 0) | (moved > 1), -velocities, velocities)


def stencil_2d(u, out):
    neighbours = sum(np.roll(u, shift, axis) for axis in range(2) for shift in (-1, 1))
    out[1:-1, 1:-1] = (0.6 * u + 0.1 * neighbours)[1:-1, 1:-1]
    return out


def stencil(u, out):
    neighbours = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    interior = (slice(1, -1),) * 3
    out[interior] = (0.4 * u + 0.1 * neighbours)[interior]
    return out


def csr(offsets, columns, values, x, out):
    return np.add.reduceat(values * x[columns], offsets[:-1])


def histogram(values, counts):
    bins = np.clip((values * len(counts)).astype(int), 0, len(counts) - 1)
    return np.bincount(bins, minlength=len(counts))


def particle_to_grid(positions, velocities, affine, grid):
    """Momentum and mass go to 27 nodes, weighted by a quadratic B-spline."""
    scaled = positions * len(grid)
    for step in itertools.product(range(3), repeat=3):
        nodes = np.floor(scaled - 0.5) + step
        apart = np.abs(nodes - scaled)
        weights = np.where(apart < 0.5, 0.75 - apart**2, (1.5 - apart) ** 2 / 2).prod(axis=1)
        momenta = velocities + np.einsum("pij,pj->pi", affine, (nodes - scaled) / len(grid))
        shares = weights[:, None] * np.c_[momenta, np.ones(len(momenta))]
        np.add.at(grid, tuple(nodes.astype(int).T), shares)
    return grid


def _mixed(h):
    h = (h ^ (h >> 16)) * np.uint32(0x7FEB352D)
    h = (h ^ (h >> 15)) * np.uint32(0x846CA68B)
    return h ^ (h >> 16)


def monte_carlo(samples, means):
    """Each element estimates the volume under a dome."""
    counters = np.arange(len(means) * samples, dtype=np.uint32).reshape(-1, samples) * np.uint32(2)
    x, y = (_mixed(counters + np.uint32(k)) >> 8 for k in range(2))
    return np.sqrt(np.maximum(1 - (x / 2**24) ** 2 - (y / 2**24) ** 2, 0)).mean(axis=1)


def _trilinear(volume, points):
    positions = np.clip(points, 0, 1) * (len(volume) - 1)
    lower = np.minimum(positions.astype(int), len(volume) - 2)
    total = 0
    for corner in itertools.product(range(2), repeat=3):
        x, y, z = np.moveaxis(lower + corner, -1, 0)
        total += volume[z, y, x] * (1 - np.abs(lower + corner - positions)).prod(axis=-1)
    return total


def ray_march(volume, steps, image):
    across = (np.arange(len(image)) + 0.5) / len(image)
    starts = np.stack(np.broadcast_arrays(across, across[:, None], 0), axis=-1)
    rays = (0.2 - 0.4 * starts + [0.1, 0, 0.8]) / steps
    clear = np.ones_like(image)
    for step in range(steps):
        density = _trilinear(volume, starts + step * rays)
        absorbed = np.where(clear < 0.02, 0, clear * density * (10 / steps))
        image += absorbed * density
        clear -= absorbed
    return image


def mandelbrot(limit, counts):
    steps = np.arange(len(counts)) * (2.5 / len(counts))
    c = (steps - 2) + 1j * (steps[:, None] - 1.25)
    z = np.zeros_like(c)
    for _ in range(limit):
        is_inside = np.abs(z) <= 2
        z = np.where(is_inside, z * z + c, z)
        counts += is_inside
    return counts


def black_scholes(spot, strike, years, rate, volatility, prices):
    normal = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal(d) - discounted * normal(d - spread)
    put = discounted * normal(spread - d) - spot * normal(-d)
    return np.stack([call, put])


def nbody(bodies, softening, accelerations):
    offsets = bodies[None, :, :3] - bodies[:, None, :3]
    pull = bodies[:, 3] / ((offsets**2).sum(axis=-1) + softening) ** 1.5
    return np.einsum("ij,ijd->di", pull, offsets)


def _scene(points):
    """The distance to a floor, a torus and an endless grid of balls."""
    x, y, z = np.moveaxis(points, -1, 0)
    torus = np.hypot(np.hypot(x, y - 1.5) - 1, z - 4) - 0.3
    ball = np.linalg.norm([x % 2 - 1, y - 0.4, z % 2 - 1], axis=0) - 0.4
    return np.minimum.reduce([y, torus, ball])


def sphere_tracing(limit, image):
    across = (np.arange(len(image)) + 0.5) / len(image)
    rays = np.stack(np.broadcast_arrays(across - 0.5, 0.3 - across[:, None], 1), axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    eye, depth = np.array([0.3, 1.8, -1]), np.zeros_like(image)
    for _ in range(limit):
        distance = _scene(eye + depth[..., None] * rays)
        depth += np.where((distance < 0.001) | (depth > 30), 0, distance)
    points = eye + depth[..., None] * rays
    light = np.array([0.48, 0.8, -0.36])
    slope = (_scene(points + 0.01 * light) - _scene(points)) * 100
    return np.where(depth > 30, 0, (0.1 + np.maximum(slope, 0)) * np.exp(-0.08 * depth))


def cavity(before, relaxation, after):
    """Shifts whole planes, and then mends the walls."""
    f = np.empty_like(before)
    for k, (x, y) in enumerate(DIRECTIONS):
        f[k] = np.roll(before[k], (y, x), axis=(0, 1))
        bounced = before[DIRECTIONS.index((-x, -y))]
        if x:
            column = 0 if x > 0 else -1
            f[k][:, column] = bounced[:, column]
        if y > 0:
            f[k][0] = bounced[0]
        if y < 0:
            f[k][-1] = bounced[-1] + 6 * WEIGHTS[k] * x * _LID_SPEED
    density = f.sum(axis=0)
    velocity = np.einsum("kd,kyx->dyx", DIRECTIONS, f) / density
    along = np.einsum("kd,dyx->kyx", DIRECTIONS, velocity)
    shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0)
    return f + relaxation * (WEIGHTS[:, None, None] * density * shape - f)


def d3q19(cx, cy, cz, weights, relaxation, before, after):
    """Streaming and collision in a periodic box."""
    directions = np.stack([cz, cy, cx], axis=1)
    f = np.stack([np.roll(each, c, (0, 1, 2)) for each, c in zip(before, directions, strict=True)])
    density = f.sum(axis=0)
    velocity = np.einsum("kd,k...->d...", directions, f) / density
    along = np.einsum("kd,d...->k...", directions, velocity)
    shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0)
    return f + relaxation * (weights[:, None, None, None] * density * shape - f)


def axpby(a, x, b, y, out):
    return a * x + b * y


def clamp(x, low, high, out):
    return np.clip(x, low, high)


def objects(*arguments):
    return sum(arguments[:-1])
