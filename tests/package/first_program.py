"""A kernel and a contour, for an environment that has only Tack and what Tack requires."""

import math
import sys
from pathlib import Path

import numpy as np

import tack
import tack.dataset as td

SIDE, RADIUS = 32, 10.3


@tack.kernel
def distances(out, centre):
    for k, j, i in tack.ndindex(out.shape[0], out.shape[1], out.shape[2]):
        out[k, j, i] = (tack.vec3(i, j, k) - centre).norm()


assert Path(tack.__file__).is_relative_to(sys.prefix), tack.__file__

values, centre = tack.empty((SIDE,) * 3), (SIDE - 1) / 2
for _ in range(20):  # Enough for the native call path, which warns if it cannot start.
    distances(values, centre)
expected = np.linalg.norm(np.indices(values.shape) - centre, axis=0)
np.testing.assert_allclose(values.numpy(), expected, rtol=1e-6)

grid = td.uniform_grid(values.shape)
sphere = td.contour(grid, td.Field(td.H1(grid), values), RADIUS)
assert sphere.num_points - sphere.num_cells // 2 == 2  # Euler's formula, for triangles.
assert math.isclose(td.integrate(sphere, []).measure, 4 * math.pi * RADIUS**2, rel_tol=0.01)
print("done")
