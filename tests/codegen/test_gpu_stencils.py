"""Stencils on a GPU: bricks of iterations, and the grids that flat loops stand for."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.threads import integers, run, threads_device

import tack
from tack.ir import nodes as ir
from tack.runtime.plan import Step

# --- Bricks ---


def test_bricks_cover_a_plane_once():
    @tack.kernel
    def laplace(u, out):
        for y, x in tack.ndindex((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            out[y, x] += u[y - 1, x] + 2 * u[y + 1, x] + 3 * u[y, x - 1] + 5 * u[y, x + 1]

    for shape in itertools.product((3, 5, 6, 7, 13), (3, 40, 129, 130, 161, 162)):
        u, out = integers(shape), np.ones(shape, np.int32)
        expected = out.copy()
        expected[1:-1, 1:-1] += u[:-2, 1:-1] + 2 * u[2:, 1:-1] + 3 * u[1:-1, :-2] + 5 * u[1:-1, 2:]
        run(laplace, ir.Bricks, u, out)
        assert_array_equal(out, expected)


def test_bricks_cover_a_volume_once_with_its_edges_tested_inside():
    @tack.kernel
    def differences(u, out):
        for z, y, x in tack.ndindex(u.shape[0], u.shape[1], u.shape[2]):
            if 0 < z < u.shape[0] - 1 and 0 < y < u.shape[1] - 1:
                out[z, y, x] += u[z + 1, y, x] - 2 * u[z - 1, y, x] + 3 * u[z, y + 1, x]
                out[z, y, x] -= u[z, y - 1, x]

    for shape in [(1, 1, 1), (3, 3, 131), (4, 4, 5), (5, 3, 130), (9, 7, 19)]:
        u, out = integers(shape), np.ones(shape, np.int32)
        expected = out.copy()
        expected[1:-1, 1:-1] += u[2:, 1:-1] - 2 * u[:-2, 1:-1] + 3 * u[1:-1, 2:] - u[1:-1, :-2]
        run(differences, ir.Bricks, u, out)
        assert_array_equal(out, expected)


def test_a_bricks_iterations_each_take_their_own_branch():
    @tack.kernel
    def relax(u, wet, out, radius):
        for y, x in tack.ndindex(u.shape[0], u.shape[1]):
            if y == 0 or y == u.shape[0] - 1 or x == 0 or x == u.shape[1] - 1:
                out[y, x] = u[y, x]
                continue
            total = u[y, x - 1]
            if wet[y, x]:
                if (x - 20) * (x - 20) + (y - 12) * (y - 12) < radius * radius:
                    total += 2 * u[y - 1, x]
                else:
                    total += 3 * u[y + 1, x]
            if (x + y) % 2:
                total += 5 * u[y, x + 1]
            out[y, x] += total

    for shape, radius in itertools.product([(2, 9), (9, 3), (27, 40)], (0, 11, 99)):
        u, wet, out = integers(shape), integers(shape, 0, 3), np.ones(shape, np.int32)
        y, x = np.indices(shape)
        is_inside = (x - 20) ** 2 + (y - 12) ** 2 < radius**2
        across = np.where(is_inside, 2 * np.roll(u, 1, 0), 3 * np.roll(u, -1, 0))
        total = np.roll(u, 1, 1) + (wet > 0) * across + (x + y) % 2 * 5 * np.roll(u, -1, 1)
        expected = u.copy()
        expected[1:-1, 1:-1] = 1 + total[1:-1, 1:-1]
        run(relax, ir.Bricks, u, wet, out, radius)
        assert_array_equal(out, expected)


@pytest.mark.parametrize("test", ["tack.sqrt(tack.f32(x * x + y * y)) > r", "1.0 / r > 1.0"])
def test_a_shared_test_holds_where_a_bricks_first_iteration_skips_it(load, test):
    kernel = load(f"""
        @tack.kernel
        def add_rows(u, wet, out, r):
            for y, x in tack.ndindex((1, u.shape[0] - 1), u.shape[1]):
                if wet[y, x]:
                    if {test}:
                        out[y, x] = u[y - 1, x] + u[y + 1, x]
        """).add_rows
    u, wet, out = integers((18, 35)), integers((18, 35), 0, 2), np.zeros((18, 35), np.int32)
    run(kernel, ir.Bricks, u, wet, out, 0.5)
    assert_array_equal(out[1:-1], (u[:-2] + u[2:]) * wet[1:-1])


def test_a_periodic_stencil_with_flat_addresses_gets_bricks():
    @tack.kernel
    def wrapped(u, out, nz, ny, nx):
        for z, y, x in tack.ndindex(nz, ny, nx):
            total = u[(z * ny + y) * nx + (x + 1) % nx] + 2 * u[(z * ny + y) * nx + (x - 1) % nx]
            total += 3 * u[(z * ny + (y + 1) % ny) * nx + x]
            total += 5 * u[(z * ny + (y - 1 + ny) % ny) * nx + x]
            total += 7 * u[((z - 2) % nz * ny + y) * nx + x]
            out[(z * ny + y) * nx + x] += total

    for shape in [(1, 1, 1), (2, 2, 2), (3, 4, 131), (5, 7, 9)]:
        u, out = integers(shape), np.ones(shape, np.int32)
        steps = [(1, -1, 2), (2, 1, 2), (3, -1, 1), (5, 1, 1), (7, 2, 0)]
        run(wrapped, ir.Bricks, u.ravel(), out.ravel(), *shape)
        assert_array_equal(out, 1 + sum(w * np.roll(u, by, axis) for w, by, axis in steps))


def test_planes_of_components_are_no_stencil():
    @tack.kernel
    def total(f, out):
        for y, x in tack.ndindex(out.shape[0], out.shape[1]):
            out[y, x] = f[0, y, x] + f[1, y, x] + f[2, y, x] + f[3, y, x] + f[4, y, x]

    f, out = integers((5, 9, 70)), np.zeros((9, 70), np.int32)
    run(total, ir.Interleaved, f, out)
    assert_array_equal(out, f.sum(axis=0))


def test_a_stencil_written_as_three_nested_loops_gets_bricks():
    @tack.kernel
    def blur(u, out, nz, ny, nx):
        for z, y, x in tack.ndindex((1, nz - 1), (1, ny - 1), (1, nx - 1)):
            for a in range(-1, 2):
                for b in range(-1, 2):
                    for c in range(-1, 2):
                        out[z, y, x] += u[z + a, y + b, x + c] * (9 * a + 3 * b + c)

    u, out = integers((7, 5, 9)), np.zeros((7, 5, 9), np.int32)
    run(blur, ir.Bricks, u, out, *u.shape)
    windows = np.lib.stride_tricks.sliding_window_view(u, (3, 3, 3)).reshape(5, 3, 7, 27)
    assert_array_equal(out, np.pad(windows @ np.arange(-13, 14), 1))


# --- Flat loops ---

FLAT = """
    @tack.kernel
    def step(u, out, count, nx, ny):
        for i in range(count):
            {}
            around = u[i] + u[min(max(i + 2 * ({}), 0), count)]
            out[i] += ((z * 100 + y) * 100 + x) * 1000 + around
"""
WAYS_TO_TAKE_AN_INDEX_APART = {
    "x = i % nx; y = i // nx % ny; z = i // (nx * ny)": True,
    "row = i // nx; x = i - row * nx; z = row // ny; y = row - ny * z": True,
    "z = i // (ny * nx); rest = i % (nx * ny); y = rest // nx; x = rest % nx": True,
    "z = i // (nx * ny); y = (i - z * nx * ny) // nx; x = i - z * nx * ny - y * nx": True,
    "x = i % nx; y = i // nx % ny; z = i // (nx * ny) % 2": True,
    "x = i % nx; y = i // nx; z = i - y * ny": True,
    "x = i % (nx + 2); y = i // (nx + 2) % ny; z = i // ((nx + 2) * ny)": True,
    "x = i % 33; y = i // 33 % 8; z = i // 264": True,
    "x = i % nx; y = i // nx; z = x % ny": True,
    "x = i % nx; y = i // ny; z = 0": False,
    "x = i % 33; y = i // 34; z = 0": False,
    "x = i % (nx * ny); y = 0; z = i // (nx * ny)": False,
}


class Int(int):
    """The kernel language's, in that a division by zero gives zero."""

    def __floordiv__(self, other):
        return Int(int(self) // other if other else 0)

    def __mod__(self, other):
        return Int(int(self) % other if other else 0)

    def __sub__(self, other):
        return Int(int(self) - other)


@pytest.fixture
def launched(monkeypatch):
    """The number of axes of each launch that had iterations."""
    axes, size_of = [], Step.size

    def size(step, scalars):
        found = size_of(step, scalars)
        axes.extend([len(step.counts)] * bool(found.iterations))
        return found

    monkeypatch.setattr(Step, "size", size)
    return axes


@pytest.mark.parametrize("way, has_grid", WAYS_TO_TAKE_AN_INDEX_APART.items())
def test_a_flat_loop_has_pythons_coordinates_whatever_its_sizes(load, launched, way, has_grid):
    width = "33" if "33" in way else "nx + 2" if "nx + 2" in way else "nx"
    step = load(FLAT.format(way, width)).step
    whole, ragged = [(315, 33, 9), (528, 33, 8), (297, 33, 9)], [(265, 33, 8), (40, 33, 8)]
    for count, nx, ny in [*whole, *ragged, (0, 0, 0), (9, 0, 8), (9, 33, 0), (264, -33, -8)]:
        u, out = integers(count + 7), np.ones(count + 1, np.int64)
        expected = out.copy()
        for i in range(count):
            exec(way, names := {"i": Int(i), "nx": nx, "ny": ny})
            around = u[i] + u[min(max(i + 2 * eval(width, names), 0), count)]
            expected[i] += ((names["z"] * 100 + names["y"]) * 100 + names["x"]) * 1000 + int(around)
        run(step, object, u, out, count, nx, ny)
        assert_array_equal(out, expected)
    assert (max(launched) > 1) == has_grid


@tack.kernel
def wrap_around(u, out, nx, ny, nz):
    for i in range(len(u)):
        x, y, z = i % nx, i // nx % ny, i // (nx * ny)
        total = u[(z * ny + y) * nx + (x + 1) % nx] + 2 * u[(z * ny + y) * nx + (x - 1) % nx]
        total += 3 * u[(z * ny + (y + 1) % ny) * nx + x] + 5 * u[(z * ny + (y - 1) % ny) * nx + x]
        out[i] += (
            total
            + 7 * u[((z + 1) % nz * ny + y) * nx + x]
            + 11 * u[((z - 1) % nz * ny + y) * nx + x]
        )


@pytest.mark.parametrize("shape, axes", [((5, 3, 33), 3), ((1, 3, 33), 1), ((5, 3, 9), 1)])
def test_a_flat_loop_runs_as_a_grid_unless_that_is_thin(launched, shape, axes):
    u, out = integers(shape), np.ones(shape, np.int32)
    run(wrap_around, ir.Bricks, u.ravel(), out.ravel(), *shape[::-1])
    steps = [(1, -1, 2), (2, 1, 2), (3, -1, 1), (5, 1, 1), (7, -1, 0), (11, 1, 0)]
    assert_array_equal(out, 1 + sum(w * np.roll(u, by, axis) for w, by, axis in steps))
    assert launched == [axes]


@pytest.mark.parametrize("integer", [int, np.int64])
def test_periods_whose_product_overflows_are_no_error(load, integer):
    step = load(FLAT.format("x = i % nx; y = i // nx % ny; z = i // nx // ny % nx", "nx")).step
    u, out = np.zeros(50, np.int32), np.zeros(40, np.int64)
    period = integer(2**31 - 1 if integer is int else 2**63 - 1)
    run(step, ir.Bricks, u, out, 40, period, period)
    assert_array_equal(out, 1000 * np.arange(40))


def test_neighbours_on_a_ring_are_right_for_any_period():
    @tack.kernel
    def around(values, period, out):
        for i in range(len(values)):
            x = values[i] % period
            for k in range(7):
                out[i, k, 0] = (x + period - (k - 3)) % period
                out[i, k, 1] = (tack.i64(values[i]) + (k - 3)) % period

    values = np.array([0, 1, -1, 5, -6, 2**31 - 1, -(2**31)], np.int32)
    for period in (0, 1, -1, 2, 7, -7, 2**29, -(2**29)):
        with threads_device():
            out = tack.zeros((len(values), 7, 2), tack.i64)
            around(tack.array(values), period, out)
        for value, rows in zip(values.tolist(), out.numpy().tolist(), strict=True):
            sums = [(value - step, value + step) for step in range(-3, 4)]
            assert rows == [[each % period if period else 0 for each in pair] for pair in sums]
