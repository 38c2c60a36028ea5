"""A D3Q19 step as a solver's author writes it, with nothing arranged for the compiler."""

import tack


@tack.device_class
class Lattice:
    Q = 19

    def __init__(self, cx, cy, cz, weights):
        self.cx, self.cy, self.cz, self.weights = cx, cy, cz, weights

    @tack.func
    def direction(self, k):
        return [self.cx[k], self.cy[k], self.cz[k]]

    @tack.func
    def moments(self, f):
        density, momentum = 0.0, tack.vec3(0.0)
        for k in range(self.Q):
            density += f[k]
            momentum += f[k] * self.direction(k)
        return density, momentum / density

    @tack.func
    def equilibrium(self, k, density, velocity):
        along = velocity.dot(self.direction(k))
        shape = 1 + 3 * along + 4.5 * along * along - 1.5 * velocity.norm_sqr()
        return self.weights[k] * density * shape


@tack.device_class
class Box:
    def __init__(self, nz, ny, nx):
        self.nx, self.ny, self.nz, self.cells = nx, ny, nz, nx * ny * nz

    @tack.func
    def coordinates(self, cell):
        return cell % self.nx, cell // self.nx % self.ny, cell // (self.nx * self.ny)

    @tack.func
    def periodic_cell(self, x, y, z):
        return (x % self.nx) + self.nx * ((y % self.ny) + self.ny * (z % self.nz))


@tack.kernel
def step(lattice, box, relaxation, before, after):
    for cell in range(box.cells):
        x, y, z = box.coordinates(cell)
        f = tack.local_array(tack.f32, lattice.Q)
        for k in range(lattice.Q):
            source = box.periodic_cell(x - lattice.cx[k], y - lattice.cy[k], z - lattice.cz[k])
            f[k] = before.flat[k * box.cells + source]
        density, velocity = lattice.moments(f)
        for k in range(lattice.Q):
            change = lattice.equilibrium(k, density, velocity) - f[k]
            after.flat[k * box.cells + cell] = f[k] + relaxation * change
