"""Each problem's answer, from whole-array NumPy in doubles."""

import math

import numpy as np

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = np.array([(4 / 9, 1 / 9, 1 / 36)[abs(x) + abs(y)] for x, y in DIRECTIONS])
_LID_SPEED = 0.1


def saxpy(a, x, y):
    return a * x + y


def stencil(u, out):
    neighbours = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    interior = (slice(1, -1),) * 3
    out[interior] = (0.4 * u + 0.1 * neighbours)[interior]
    return out


def csr(offsets, columns, values, x, out):
    return np.add.reduceat(values * x[columns], offsets[:-1])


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


def axpby(a, x, b, y, out):
    return a * x + b * y


def clamp(x, low, high, out):
    return np.clip(x, low, high)


def objects(*arguments):
    return sum(arguments[:-1])
