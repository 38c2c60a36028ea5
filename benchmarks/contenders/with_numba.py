"""The kernels in Numba.

A bare literal would make the arithmetic f64, so each is cast. Numba wraps negative indices, which
stops LLVM from vectorizing, so hot loops count from 0 over views or use unsigned indices.
"""

import math

import numba
import numpy as np
from numba import float32 as f32, int32 as i32, prange, uint32 as u32, uint64 as u64

from benchmarks.contenders.base import Contender

# NumPy's error model drops the test for a zero divisor. Of fast math there is only the fusing of
# `a * b + c`, which Tack and ISPC do by default.
kernel = numba.njit(parallel=True, error_model="numpy", fastmath={"contract"})
function = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)

ZERO, HALF, ONE, TWO = np.float32([0, 0.5, 1, 2])


@kernel
def copy(x, out):
    for i in prange(len(out)):
        out[i] = x[i]


@kernel
def saxpy(a, x, y):
    for i in prange(len(y)):
        y[i] = a * x[i] + y[i]


@function
def move(velocities, positions, at, gravity, dt):
    velocity = velocities[at] + dt * gravity
    moved = positions[at] + dt * velocity
    velocity = -velocity if (moved < ZERO) | (moved > ONE) else velocity
    velocities[at] = velocity
    positions[at] += dt * velocity


@kernel
def particles(dt, velocities, positions):
    for i in prange(len(positions)):
        move(velocities, positions, (i, 0), ZERO, dt)
        move(velocities, positions, (i, 1), f32(-9.8), dt)
        move(velocities, positions, (i, 2), ZERO, dt)


@kernel
def stencil_2d(u, out):
    height, width = u.shape
    for y in prange(1, height - 1):
        here, south, north, result = u[y], u[y - 1], u[y + 1], out[y]
        for west in range(width - 2):
            x = west + 1
            sides = (here[west] + here[x + 1]) + (south[x] + north[x])
            result[x] = f32(0.6) * here[x] + f32(0.1) * sides


@kernel
def stencil(u, out):
    depth, height, width = u.shape
    for z in prange(1, depth - 1):
        for y in range(1, height - 1):
            here, result = u[z, y], out[z, y]
            south, north, below, above = u[z, y - 1], u[z, y + 1], u[z - 1, y], u[z + 1, y]
            for west in range(width - 2):
                x = west + 1
                result[x] = f32(0.4) * here[x] + f32(0.1) * (
                    (here[west] + here[x + 1]) + (south[x] + north[x]) + (below[x] + above[x])
                )


@kernel
def csr(offsets, columns, values, x, out):
    for row in prange(len(out)):
        total = ZERO
        for k in range(u64(offsets[row]), u64(offsets[row + 1])):
            total += values[k] * x[u64(columns[k])]
        out[row] = total


@kernel
def histogram(values, counts):
    """Numba has no atomics on the CPU, so each thread counts on its own."""
    threads, bins = numba.get_num_threads(), len(counts)
    own = np.zeros((threads, bins), np.int32)
    for thread in prange(threads):
        for value in values[
            len(values) * thread // threads : len(values) * (thread + 1) // threads
        ]:
            own[thread, u64(min(max(i32(value * f32(bins)), 0), bins - 1))] += 1
    for thread in range(threads):
        for number in range(bins):
            counts[number] += own[thread, number]


@function
def spline(offset):
    before, middle, after = f32(1.5) - offset, offset - ONE, offset - HALF
    return HALF * before * before, f32(0.75) - middle * middle, HALF * after * after


@function
def scatter(positions, velocities, affine, grid):
    n = f32(len(grid))
    cell = ONE / n
    for p in range(len(positions)):
        x, y, z = positions[p, 0] * n, positions[p, 1] * n, positions[p, 2] * n
        bx, by, bz = i32(x - HALF), i32(y - HALF), i32(z - HALF)
        x, y, z = x - f32(bx), y - f32(by), z - f32(bz)
        wx, wy, wz, c = spline(x), spline(y), spline(z), affine[p]
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    dx, dy, dz = (f32(i) - x) * cell, (f32(j) - y) * cell, (f32(k) - z) * cell
                    weight = wx[i] * wy[j] * wz[k]
                    node = grid[u64(bx + i), u64(by + j), u64(bz + k)]
                    for axis in range(3):
                        shift = c[axis, 0] * dx + c[axis, 1] * dy + c[axis, 2] * dz
                        node[axis] += weight * (velocities[p, axis] + shift)
                    node[3] += weight


@kernel
def particle_to_grid(positions, velocities, affine, grid):
    """Each thread has a grid of its own."""
    threads, count = numba.get_num_threads(), len(positions)
    n = len(grid)
    own = np.zeros((threads, n, n, n, 4), np.float32)
    for thread in prange(threads):
        share = slice(count * thread // threads, count * (thread + 1) // threads)
        scatter(positions[share], velocities[share], affine[share], own[thread])
    for thread in range(threads):
        grid += own[thread]


@function
def uniform(counter):
    h = u32(counter)
    h = u32(u32(h ^ (h >> u32(16))) * u32(0x7FEB352D))
    h = u32(u32(h ^ (h >> u32(15))) * u32(0x846CA68B))
    return f32(i32(u32(h ^ (h >> u32(16))) >> u32(8))) * f32(2.0**-24)


@kernel
def monte_carlo(samples, means):
    for i in prange(len(means)):
        total = ZERO
        for sample in range(samples):
            counter = 2 * (np.int64(i) * samples + sample)
            x, y = uniform(counter), uniform(counter + 1)
            if x * x + y * y < ONE:
                total += math.sqrt(ONE - (x * x + y * y))
        means[i] = total / f32(samples)


@function
def neighbours(coordinate, extent):
    position = min(max(coordinate, ZERO), ONE) * f32(extent - 1)
    lower = i32(position)
    return u64(lower), u64(min(lower + 1, extent - 1)), position - f32(lower)


@function
def blend(a, b, weight):
    return a + (b - a) * weight


@function
def bilinear(volume, z, y0, y1, up, x0, x1, across):
    low = blend(volume[z, y0, x0], volume[z, y0, x1], across)
    return blend(low, blend(volume[z, y1, x0], volume[z, y1, x1], across), up)


@function
def march(volume, u, v, steps):
    depth, height, width = volume.shape
    pace = ONE / f32(steps)
    du, dv = (f32(0.3) - f32(0.4) * u) * pace, (f32(0.2) - f32(0.4) * v) * pace
    clear, light = ONE, ZERO
    for step in range(steps):
        if clear < f32(0.02):
            break
        x0, x1, across = neighbours(u + f32(step) * du, width)
        y0, y1, up = neighbours(v + f32(step) * dv, height)
        z0, z1, back = neighbours(f32(step) * pace, depth)
        near = bilinear(volume, z0, y0, y1, up, x0, x1, across)
        density = blend(near, bilinear(volume, z1, y0, y1, up, x0, x1, across), back)
        absorbed = clear * density * (f32(10) * pace)
        light += absorbed * density
        clear -= absorbed
    return light


@kernel
def ray_march(volume, steps, image):
    n = len(image)
    with numba.parallel_chunksize(4):
        for row in prange(n):
            v = (f32(row) + HALF) / f32(n)
            for column in range(n):
                image[row, column] = march(volume, (f32(column) + HALF) / f32(n), v, steps)


@kernel
def mandelbrot(limit, counts):
    n = len(counts)
    spacing = f32(2.5) / f32(n)
    with numba.parallel_chunksize(4):  # Rows differ in cost, so they are handed out on demand.
        for row in prange(n):
            for column in range(n):
                cx, cy = f32(column) * spacing - TWO, f32(row) * spacing - f32(1.25)
                x, y, count = ZERO, ZERO, 0
                while count < limit and x * x + y * y <= f32(4):
                    x, y = x * x - y * y + cx, TWO * x * y + cy
                    count += 1
                counts[row, column] = i32(count)


@function
def normal_cdf(d):
    k = ONE / (ONE + f32(0.2316419) * abs(d))
    series = f32(1.7814779) + k * (f32(-1.821256) + k * f32(1.3302744))
    series = f32(0.31938153) + k * (f32(-0.35656378) + k * series)
    tail = f32(0.39894228) * math.exp(-HALF * d * d) * k * series
    return ONE - tail if d > ZERO else tail


@kernel
def black_scholes(spot, strike, years, rate, volatility, prices):
    for i in prange(len(spot)):
        spread = volatility * math.sqrt(years[i])
        drift = (rate + HALF * volatility * volatility) * years[i]
        d = (math.log(spot[i] / strike[i]) + drift) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread)
        prices[0, i], prices[1, i] = call, call - spot[i] + discounted


@kernel
def nbody(bodies, softening, accelerations):
    for i in prange(len(bodies)):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax, ay, az = ZERO, ZERO, ZERO
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            squared = dx * dx + dy * dy + dz * dz + softening
            pull = bodies[j, 3] / (squared * math.sqrt(squared))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        accelerations[0, i], accelerations[1, i], accelerations[2, i] = ax, ay, az


@function
def scene(x, y, z):
    up, back = y - f32(1.5), z - f32(4)
    ring = math.sqrt(x * x + up * up) - ONE
    torus = math.sqrt(ring * ring + back * back) - f32(0.3)
    bx, by, bz = (
        x - TWO * np.floor(HALF * x) - ONE,
        y - f32(0.4),
        z - TWO * np.floor(HALF * z) - ONE,
    )
    ball = math.sqrt(bx * bx + by * by + bz * bz) - f32(0.4)
    return min(y, torus, ball)


@function
def trace(u, v, limit):
    length = math.sqrt(u * u + v * v + ONE)
    dx, dy, dz = u / length, v / length, ONE / length
    depth = ZERO
    for _ in range(limit):
        distance = scene(f32(0.3) + depth * dx, f32(1.8) + depth * dy, depth * dz - ONE)
        if distance < f32(0.001) or depth > f32(30):
            break
        depth += distance
    if depth > f32(30):
        return ZERO
    x, y, z = f32(0.3) + depth * dx, f32(1.8) + depth * dy, depth * dz - ONE
    slope = (scene(x + f32(0.0048), y + f32(0.008), z - f32(0.0036)) - scene(x, y, z)) * f32(100)
    return (f32(0.1) + max(slope, ZERO)) * math.exp(f32(-0.08) * depth)


@kernel
def sphere_tracing(limit, image):
    n = len(image)
    with numba.parallel_chunksize(4):
        for row in prange(n):
            v = f32(0.3) - (f32(row) + HALF) / f32(n)
            for column in range(n):
                image[row, column] = trace((f32(column) + HALF) / f32(n) - HALF, v, limit)


@function
def arriving(f, k, opposite, cx, cy, y, x):
    _, height, width = f.shape
    from_y, from_x = y - cy, x - cx
    if 0 <= from_y < height and 0 <= from_x < width:
        return f[k, u64(from_y), u64(from_x)]
    bounced = f[opposite, u64(y), u64(x)]
    return bounced + f32(cx * 0.1 / 6) if from_y == height else bounced


@function
def relaxed(f, share, along, rest, relaxation):
    return f + relaxation * (share * (rest + f32(3) * along + f32(4.5) * along * along) - f)


@kernel
def cavity(before, relaxation, after):
    """The directions are written out, since an array per cell would not stay in registers."""
    for row in prange(before.shape[1]):
        y = np.int64(row)
        for x in range(before.shape[2]):
            f0 = before[0, row, x]
            f1 = arriving(before, 1, 3, 1, 0, y, x)
            f2 = arriving(before, 2, 4, 0, 1, y, x)
            f3 = arriving(before, 3, 1, -1, 0, y, x)
            f4 = arriving(before, 4, 2, 0, -1, y, x)
            f5 = arriving(before, 5, 7, 1, 1, y, x)
            f6 = arriving(before, 6, 8, -1, 1, y, x)
            f7 = arriving(before, 7, 5, -1, -1, y, x)
            f8 = arriving(before, 8, 6, 1, -1, y, x)
            density = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
            u = (f1 - f3 + f5 - f6 - f7 + f8) / density
            v = (f2 - f4 + f5 + f6 - f7 - f8) / density
            rest = ONE - f32(1.5) * (u * u + v * v)
            axis, diagonal = f32(1 / 9) * density, f32(1 / 36) * density
            after[0, row, x] = relaxed(f0, f32(4 / 9) * density, ZERO, rest, relaxation)
            after[1, row, x] = relaxed(f1, axis, u, rest, relaxation)
            after[2, row, x] = relaxed(f2, axis, v, rest, relaxation)
            after[3, row, x] = relaxed(f3, axis, -u, rest, relaxation)
            after[4, row, x] = relaxed(f4, axis, -v, rest, relaxation)
            after[5, row, x] = relaxed(f5, diagonal, u + v, rest, relaxation)
            after[6, row, x] = relaxed(f6, diagonal, v - u, rest, relaxation)
            after[7, row, x] = relaxed(f7, diagonal, -u - v, rest, relaxation)
            after[8, row, x] = relaxed(f8, diagonal, u - v, rest, relaxation)


@function
def wrapped(index, extent):
    return u64(index + extent if index < 0 else index - extent if index >= extent else index)


@kernel
def d3q19(cx, cy, cz, weights, relaxation, before, after):
    """Nested loops and comparisons spare it every division."""
    _, depth, height, width = before.shape
    for plane in prange(depth):
        z, f = np.int64(plane), np.empty(19, np.float32)
        for y in range(height):
            for x in range(width):
                density, u, v, w = ZERO, ZERO, ZERO, ZERO
                for k in range(19):
                    from_z, from_y = wrapped(z - cz[k], depth), wrapped(y - cy[k], height)
                    f[k] = before[k, from_z, from_y, wrapped(x - cx[k], width)]
                    density += f[k]
                    u, v, w = u + f[k] * f32(cx[k]), v + f[k] * f32(cy[k]), w + f[k] * f32(cz[k])
                u, v, w = u / density, v / density, w / density
                rest = ONE - f32(1.5) * (u * u + v * v + w * w)
                for k in range(19):
                    along = u * f32(cx[k]) + v * f32(cy[k]) + w * f32(cz[k])
                    share = weights[k] * density
                    after[k, plane, y, x] = relaxed(f[k], share, along, rest, relaxation)


@numba.njit
def axpby(a, x, b, y, out):
    for i in range(len(out)):
        out[i] = a * x[i] + b * y[i]


class Numba(Contender):
    def bind(self, problem, arguments):
        # A Python float is the cheapest to pass, but would make a kernel's arithmetic f64.
        if problem.kernel != "axpby":
            arguments = [np.float32(each) if type(each) is float else each for each in arguments]
        return globals()[problem.kernel], arguments
