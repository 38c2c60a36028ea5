"""The kernels in Tack. One source serves every device."""

import tack
from benchmarks.contenders import tack_objects
from benchmarks.contenders.base import Contender
from examples.cavity import step as cavity_step


@tack.kernel
def saxpy(a, x, y):
    for i in range(len(y)):
        y[i] = a * x[i] + y[i]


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


@tack.func
def position(bodies, i):
    return [bodies[i, 0], bodies[i, 1], bodies[i, 2]]


@tack.kernel
def nbody(bodies, softening, accelerations):
    for i in range(len(bodies)):
        here, total = position(bodies, i), tack.vec3(0.0)
        for j in range(len(bodies)):
            offset = position(bodies, j) - here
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

    def bind(self, name, arguments):
        match name, arguments:
            case "cavity", (before, relaxation, after):
                return cavity_step, (before, after, relaxation)
            case "objects", _:
                return tack_objects.add_all, (tack_objects.Solver(arguments[:13], arguments[13:]),)
        return globals()[name], arguments

    def upload(self, array):
        return tack.array(array, device=self.device)

    def download(self, array):
        return array.numpy()

    def synchronize(self):
        self.device.synchronize()


class TackOnNumpy(Tack):
    upload, download = Contender.upload, Contender.download
