"""Three nested objects that hold 30 arrays and 13 scalars, all of which the kernel uses."""

import tack


@tack.device_class
class Level:
    def __init__(self, scalars, arrays):
        self.p, self.q, self.r, self.s = scalars
        self.a, self.b, self.c, self.d, self.e, self.f, self.g, self.h, self.j, self.k = arrays

    @tack.func
    def own_total(self, i):
        first = self.a[i] + self.b[i] + self.c[i] + self.d[i] + self.e[i]
        second = self.f[i] + self.g[i] + self.h[i] + self.j[i]
        return first + second + self.p + self.q + self.r + self.s


@tack.device_class
class Fluid(Level):
    def __init__(self, scalars, arrays):
        super().__init__(scalars[4:], arrays[10:])
        self.grid = Level(scalars[:4], arrays[:10])

    @tack.func
    def total(self, i):
        return self.own_total(i) + self.k[i] + self.grid.own_total(i) + self.grid.k[i]


@tack.device_class
class Solver(Level):
    """Its array `k` is the output."""

    def __init__(self, scalars, arrays):
        super().__init__(scalars[9:], arrays[20:])
        self.fluid = Fluid(scalars[:8], arrays[:20])
        self.offset = scalars[8]


@tack.kernel
def add_all(solver):
    for i in range(len(solver.k)):
        solver.k[i] = solver.offset + solver.own_total(i) + solver.fluid.total(i)
