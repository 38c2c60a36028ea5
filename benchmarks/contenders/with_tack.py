"""The kernels in Tack. One source serves every device."""

import tack
from benchmarks.contenders import tack_lattice, tack_objects
from benchmarks.contenders.base import Contender
from examples.cavity import step as cavity_step


@tack.kernel
def copy(x, out):
    for i in range(len(out)):
        out[i] = x[i]


@tack.kernel
def saxpy(a, x, y):
    for i in range(len(y)):
        y[i] = a * x[i] + y[i]


@tack.kernel
def particles(dt, velocities, positions):
    for i in range(len(positions)):
        velocity = velocities[i] + dt * tack.vec3(0.0, -9.8, 0.0)
        moved = positions[i] + dt * velocity
        velocity = tack.select(moved < 0 or moved > 1, -velocity, velocity)
        velocities[i] = velocity
        positions[i] += dt * velocity


@tack.kernel
def stencil_2d(u, out):
    height, width = u.shape
    for y, x in tack.ndindex((1, height - 1), (1, width - 1)):
        out[y, x] = 0.6 * u[y, x] + 0.1 * (
            (u[y, x - 1] + u[y, x + 1]) + (u[y - 1, x] + u[y + 1, x])
        )


@tack.kernel
def stencil(u, out):
    depth, height, width = u.shape
    for z, y, x in tack.ndindex((1, depth - 1), (1, height - 1), (1, width - 1)):
        out[z, y, x] = 0.4 * u[z, y, x] + 0.1 * (
            (u[z, y, x - 1] + u[z, y, x + 1])
            + (u[z, y - 1, x] + u[z, y + 1, x])
            + (u[z - 1, y, x] + u[z + 1, y, x])
        )


@tack.kernel
def csr(offsets, columns, values, x, out):
    for row in range(len(out)):
        total = 0.0
        for k in range(offsets[row], offsets[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total


@tack.kernel
def histogram(values, counts):
    for i in range(len(values)):
        counts[min(max(int(values[i] * len(counts)), 0), len(counts) - 1)] += 1


@tack.func
def spline(offset):
    return [0.5 * (1.5 - offset) ** 2, 0.75 - (offset - 1) ** 2, 0.5 * (offset - 0.5) ** 2]


@tack.kernel
def particle_to_grid(positions, velocities, affine, grid):
    n = len(grid)
    for p in range(len(positions)):
        base = int(positions[p] * n - 0.5)
        offset = positions[p] * n - base
        wx, wy, wz = spline(offset.x), spline(offset.y), spline(offset.z)
        for i, j, k in tack.ndindex(3, 3, 3):
            x, y, z = velocities[p] + affine[p] @ (([i, j, k] - offset) * (1 / n))
            grid[base + [i, j, k]] += wx[i] * wy[j] * wz[k] * [x, y, z, 1.0]  # noqa: RUF005


@tack.func
def uniform(counter):
    h = tack.u32(counter)
    h = (h ^ (h >> 16)) * tack.u32(0x7FEB352D)
    h = (h ^ (h >> 15)) * tack.u32(0x846CA68B)
    return ((h ^ (h >> 16)) >> 8) * 2.0**-24


@tack.kernel
def monte_carlo(samples, means):
    for i in range(len(means)):
        total = 0.0
        for sample in range(samples):
            counter = 2 * (i * samples + sample)
            x, y = uniform(counter), uniform(counter + 1)
            if x * x + y * y < 1:
                total += tack.sqrt(1 - (x * x + y * y))
        means[i] = total / samples


@tack.kernel
def ray_march(volume, steps, image):
    n = len(image)
    for row, column in tack.ndindex(n, n):
        start = tack.vec3((column + 0.5) / n, (row + 0.5) / n, 0.0)
        ray = (tack.vec3(0.3, 0.2, 1.0) - 0.4 * start) / steps
        clear, light = 1.0, 0.0
        for step in range(steps):
            if clear < 0.02:
                break
            x, y, z = start + step * ray
            density = volume.sample(x, y, z)
            absorbed = clear * density * (10 / steps)
            light += absorbed * density
            clear -= absorbed
        image[row, column] = light


@tack.kernel
def mandelbrot(limit, counts):
    n = len(counts)
    for row, column in tack.ndindex(n, n):
        cx, cy = column * (2.5 / n) - 2, row * (2.5 / n) - 1.25
        x, y, count = 0.0, 0.0, 0
        while count < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            count += 1
        counts[row, column] = count


@tack.func
def normal_cdf(d):
    """Abramowitz and Stegun, formula 26.2.17."""
    k = 1 / (1 + 0.2316419 * abs(d))
    series = 0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302744)))
    tail = 0.39894228 * tack.exp(-0.5 * d * d) * k * series
    return 1 - tail if d > 0 else tail


@tack.kernel
def black_scholes(spot, strike, years, rate, volatility, prices):
    for i in range(len(spot)):
        spread = volatility * tack.sqrt(years[i])
        drift = (rate + 0.5 * volatility * volatility) * years[i]
        d = (tack.log(spot[i] / strike[i]) + drift) / spread
        discounted = strike[i] * tack.exp(-rate * years[i])
        call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread)
        prices[0, i], prices[1, i] = call, call - spot[i] + discounted


@tack.kernel
def nbody(bodies, softening, accelerations):
    for i in range(len(bodies)):
        here, total = bodies[i].xyz, tack.vec3(0.0)
        for j in range(len(bodies)):
            offset = bodies[j].xyz - here
            squared = offset.norm_sqr() + softening
            total += offset * (bodies[j, 3] / (squared * tack.sqrt(squared)))
        accelerations[0, i], accelerations[1, i], accelerations[2, i] = total


@tack.func
def scene(p):
    ring = tack.vec2(p.x, p.y - 1.5).norm() - 1
    torus = tack.vec2(ring, p.z - 4).norm() - 0.3
    cell = p - 2 * tack.floor(0.5 * p) - 1
    ball = tack.vec3(cell.x, p.y - 0.4, cell.z).norm() - 0.4
    return min(p.y, torus, ball)


@tack.kernel
def sphere_tracing(limit, image):
    n = len(image)
    for row, column in tack.ndindex(n, n):
        eye, light = [0.3, 1.8, -1.0], [0.48, 0.8, -0.36]
        ray = tack.vec3((column + 0.5) / n - 0.5, 0.3 - (row + 0.5) / n, 1.0).normalized()
        depth = 0.0
        for _ in range(limit):
            distance = scene(eye + depth * ray)
            if distance < 0.001 or depth > 30:
                break
            depth += distance
        shade = 0.0
        if depth <= 30:
            point = eye + depth * ray
            slope = (scene(point + 0.01 * light) - scene(point)) * 100
            shade = (0.1 + max(slope, 0.0)) * tack.exp(-0.08 * depth)
        image[row, column] = shade


@tack.kernel
def axpby(a, x, b, y, out):
    for i in range(len(out)):
        out[i] = a * x[i] + b * y[i]


@tack.kernel
def clamp(x, low, high, out):
    for i in range(len(out)):
        out[i] = min(max(x[i], low), high)


class Tack(Contender):
    def __init__(self, device):
        super().__init__(tack.device(device))

    def bind(self, problem, arguments):
        match problem.kernel, arguments:
            case "ray_march", (volume, *others):
                return ray_march, (tack.texture3d(volume), *others)
            case "d3q19", (*tables, relaxation, before, after):
                lattice, box = tack_lattice.Lattice(*tables), tack_lattice.Box(*before.shape[1:])
                return tack_lattice.step, (lattice, box, relaxation, before, after)
            case "cavity", (before, relaxation, after):
                return cavity_step, (before, after, relaxation)
            case "objects", _:
                return tack_objects.add_all, (tack_objects.Solver(arguments[:13], arguments[13:]),)
        return globals()[problem.kernel], arguments

    def upload(self, array, element_rank=0):
        if not element_rank:
            return tack.array(array, device=self.device)
        element = (tack.vec, tack.mat)[element_rank - 1](*array.shape[-element_rank:])
        layout = "aos" if array.flags.c_contiguous else "soa"
        return tack.array(array, element, layout=layout, device=self.device)

    def download(self, array):
        return array.numpy()

    def synchronize(self):
        self.device.synchronize()


class TackOnNumpy(Tack):
    upload, download = Contender.upload, Contender.download
