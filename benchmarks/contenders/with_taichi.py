"""The kernels in Taichi, for the CPU.

The arrays are fields, whose shapes are compiled in. A parallel loop over planes or rows alone is
too short for Taichi to spread over the cores, so each covers two axes.
"""

import taichi as ti
from taichi.math import vec2, vec3, vec4

from benchmarks.contenders.base import Contender
from benchmarks.references import DIRECTIONS, WEIGHTS
from tack.backends.cpu.cores import usable_cores

Field = ti.template()
NumpyArray = ti.types.ndarray(ti.f32, 1)

CX, CY = zip(*DIRECTIONS, strict=True)
OPPOSITE = [DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS]
WEIGHT = WEIGHTS.tolist()


@ti.kernel
def copy(x: Field, out: Field):
    for i in range(out.shape[0]):
        out[i] = x[i]


@ti.kernel
def saxpy(a: ti.f32, x: Field, y: Field):
    for i in range(y.shape[0]):
        y[i] = a * x[i] + y[i]


@ti.kernel
def particles(dt: ti.f32, velocities: Field, positions: Field):
    for i in range(positions.shape[0]):
        velocity = velocities[i] + dt * vec3(0.0, -9.8, 0.0)
        moved = positions[i] + dt * velocity
        velocity = ti.select((moved < 0) | (moved > 1), -velocity, velocity)
        velocities[i] = velocity
        positions[i] = positions[i] + dt * velocity


@ti.kernel
def stencil_2d(u: Field, out: Field):
    for y in range(1, u.shape[0] - 1):
        for x in range(1, u.shape[1] - 1):
            sides = (u[y, x - 1] + u[y, x + 1]) + (u[y - 1, x] + u[y + 1, x])
            out[y, x] = 0.6 * u[y, x] + 0.1 * sides


@ti.kernel
def stencil(u: Field, out: Field):
    for z, y in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        for x in range(1, u.shape[2] - 1):
            out[z, y, x] = 0.4 * u[z, y, x] + 0.1 * (
                (u[z, y, x - 1] + u[z, y, x + 1])
                + (u[z, y - 1, x] + u[z, y + 1, x])
                + (u[z - 1, y, x] + u[z + 1, y, x])
            )


@ti.kernel
def csr(offsets: Field, columns: Field, values: Field, x: Field, out: Field):
    for row in range(out.shape[0]):
        total = 0.0
        for k in range(offsets[row], offsets[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total


@ti.kernel
def histogram(values: Field, counts: Field):
    bins = ti.static(counts.shape[0])
    for i in range(values.shape[0]):
        counts[ti.min(ti.max(int(values[i] * bins), 0), bins - 1)] += 1


@ti.kernel
def particle_to_grid(positions: Field, velocities: Field, affine: Field, grid: Field):
    n = ti.static(grid.shape[0])
    for p in range(positions.shape[0]):
        base = int(positions[p] * n - 0.5)
        offset = positions[p] * n - base
        w = [0.5 * (1.5 - offset) ** 2, 0.75 - (offset - 1) ** 2, 0.5 * (offset - 0.5) ** 2]
        for step in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
            momentum = velocities[p] + affine[p] @ ((step - offset) * (1 / n))
            grid[base + step] += w[step[0]].x * w[step[1]].y * w[step[2]].z * vec4(momentum, 1.0)


@ti.func
def uniform(counter):
    h = ti.u32(counter)
    h = (h ^ (h >> 16)) * ti.u32(0x7FEB352D)
    h = (h ^ (h >> 15)) * ti.u32(0x846CA68B)
    return ((h ^ (h >> 16)) >> 8) * 2.0**-24


@ti.kernel
def monte_carlo(samples: ti.i32, means: Field):
    for i in range(means.shape[0]):
        total = 0.0
        for sample in range(samples):
            counter = 2 * (i * samples + sample)
            x, y = uniform(counter), uniform(counter + 1)
            if x * x + y * y < 1:
                total += ti.sqrt(1 - (x * x + y * y))
        means[i] = total / samples


@ti.func
def bilinear(volume: Field, z, lower, upper, weight):
    low = ti.math.mix(volume[z, lower.y, lower.x], volume[z, lower.y, upper.x], weight.x)
    high = ti.math.mix(volume[z, upper.y, lower.x], volume[z, upper.y, upper.x], weight.x)
    return ti.math.mix(low, high, weight.y)


@ti.kernel
def ray_march(volume: Field, steps: ti.i32, image: Field):
    n, last = ti.static(image.shape[0], volume.shape[0] - 1)
    for row, column in image:
        start = vec3((column + 0.5) / n, (row + 0.5) / n, 0.0)
        ray = (vec3(0.3, 0.2, 1.0) - 0.4 * start) / steps
        clear, light = 1.0, 0.0
        for step in range(steps):
            if clear < 0.02:
                break
            position = ti.math.clamp(start + step * ray, 0.0, 1.0) * last
            lower = int(position)
            upper, weight = ti.min(lower + 1, last), position - lower
            near = bilinear(volume, lower.z, lower, upper, weight)
            density = ti.math.mix(near, bilinear(volume, upper.z, lower, upper, weight), weight.z)
            absorbed = clear * density * (10 / steps)
            light += absorbed * density
            clear -= absorbed
        image[row, column] = light


@ti.kernel
def mandelbrot(limit: ti.i32, counts: Field):
    n = ti.static(counts.shape[0])
    for row, column in counts:
        cx, cy = column * (2.5 / n) - 2, row * (2.5 / n) - 1.25
        x, y, count = 0.0, 0.0, 0
        while count < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            count += 1
        counts[row, column] = count


@ti.func
def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    series = 0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302744)))
    tail = 0.39894228 * ti.exp(-0.5 * d * d) * k * series
    return ti.select(d > 0, 1 - tail, tail)


@ti.kernel
def black_scholes(
    spot: Field, strike: Field, years: Field, rate: ti.f32, volatility: ti.f32, prices: Field
):
    for i in range(spot.shape[0]):
        spread = volatility * ti.sqrt(years[i])
        drift = (rate + 0.5 * volatility * volatility) * years[i]
        d = (ti.log(spot[i] / strike[i]) + drift) / spread
        discounted = strike[i] * ti.exp(-rate * years[i])
        call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread)
        prices[0, i], prices[1, i] = call, call - spot[i] + discounted


@ti.func
def position(bodies: Field, i):
    return ti.Vector([bodies[i, 0], bodies[i, 1], bodies[i, 2]])


@ti.kernel
def nbody(bodies: Field, softening: ti.f32, accelerations: Field):
    for i in range(bodies.shape[0]):
        here, total = position(bodies, i), ti.Vector.zero(bodies.dtype, 3)
        for j in range(bodies.shape[0]):
            offset = position(bodies, j) - here
            squared = offset.norm_sqr() + softening
            total += offset * (bodies[j, 3] / (squared * ti.sqrt(squared)))
        for axis in ti.static(range(3)):
            accelerations[axis, i] = total[axis]


@ti.func
def scene(p):
    ring = vec2(p.x, p.y - 1.5).norm() - 1
    torus = vec2(ring, p.z - 4).norm() - 0.3
    cell = p - 2 * ti.floor(0.5 * p) - 1
    ball = vec3(cell.x, p.y - 0.4, cell.z).norm() - 0.4
    return ti.min(p.y, torus, ball)


@ti.kernel
def sphere_tracing(limit: ti.i32, image: Field):
    n = ti.static(image.shape[0])
    for row, column in image:
        eye, light = vec3(0.3, 1.8, -1.0), vec3(0.48, 0.8, -0.36)
        ray = vec3((column + 0.5) / n - 0.5, 0.3 - (row + 0.5) / n, 1.0).normalized()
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
            shade = (0.1 + ti.max(slope, 0.0)) * ti.exp(-0.08 * depth)
        image[row, column] = shade


@ti.kernel
def cavity(before: Field, relaxation: ti.f32, after: Field):
    height, width = ti.static(before.shape[1], before.shape[2])
    for y, x in ti.ndrange(height, width):
        f = ti.Vector.zero(ti.f32, 9)
        momentum = vec2(0.0)
        for k in ti.static(range(9)):
            from_y, from_x = y - CY[k], x - CX[k]
            if 0 <= from_y < height and 0 <= from_x < width:
                f[k] = before[k, from_y, from_x]
            else:
                f[k] = before[OPPOSITE[k], y, x]
                if from_y == height:
                    f[k] += 6 * WEIGHT[k] * CX[k] * 0.1
            momentum += f[k] * vec2(CX[k], CY[k])
        density = f.sum()
        velocity = momentum / density
        rest = 1 - 1.5 * velocity.norm_sqr()
        for k in ti.static(range(9)):
            along = CX[k] * velocity.x + CY[k] * velocity.y
            equilibrium = WEIGHT[k] * density * (rest + 3 * along + 4.5 * along * along)
            after[k, y, x] = f[k] + relaxation * (equilibrium - f[k])


@ti.kernel
def d3q19(
    cx: Field, cy: Field, cz: Field, weights: Field, relaxation: ti.f32, before: Field, after: Field
):
    n = ti.static(before.shape[1])
    for z, y, x in ti.ndrange(n, n, n):
        f, momentum = ti.Vector.zero(ti.f32, 19), vec3(0.0)
        for k in ti.static(range(19)):
            f[k] = before[k, (z - cz[k]) % n, (y - cy[k]) % n, (x - cx[k]) % n]
            momentum += f[k] * vec3(cx[k], cy[k], cz[k])
        density = f.sum()
        velocity = momentum / density
        rest = 1 - 1.5 * velocity.norm_sqr()
        for k in ti.static(range(19)):
            along = velocity.dot(vec3(cx[k], cy[k], cz[k]))
            equilibrium = weights[k] * density * (rest + 3 * along + 4.5 * along * along)
            after[k, z, y, x] = f[k] + relaxation * (equilibrium - f[k])


@ti.kernel
def axpby(a: ti.f32, x: NumpyArray, b: ti.f32, y: NumpyArray, out: NumpyArray):
    for i in range(out.shape[0]):
        out[i] = a * x[i] + b * y[i]


@ti.kernel
def clamp(x: NumpyArray, low: ti.f32, high: ti.f32, out: NumpyArray):
    for i in range(out.shape[0]):
        out[i] = ti.min(ti.max(x[i], low), high)


class TaichiOnNumpy(Contender):
    """Filling a field compiles a kernel, so a process's first kernel is timed without fields."""

    def __init__(self, device):
        super().__init__(device)
        ti.init(ti.cpu, fast_math=False, offline_cache=False, cpu_max_num_threads=usable_cores())

    def bind(self, problem, arguments):
        return globals()[problem.kernel], arguments

    def synchronize(self):
        ti.sync()


class Taichi(TaichiOnNumpy):
    def upload(self, array, element_rank=0):
        dtype = {"float32": ti.f32, "float64": ti.f64, "int32": ti.i32}[array.dtype.name]
        if element_rank:
            shape, element = array.shape[:-element_rank], array.shape[-element_rank:]
            layout = ti.Layout.AOS if array.flags.c_contiguous else ti.Layout.SOA
            kind = (ti.Vector, ti.Matrix)[element_rank - 1]
            field = kind.field(*element, dtype, shape, layout=layout)
        else:
            field = ti.field(dtype, array.shape)
        field.from_numpy(array)
        return field

    def download(self, array):
        return array.to_numpy()
