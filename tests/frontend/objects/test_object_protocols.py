"""Looping over objects, indexing them, and switching features off with class constants."""

import numpy as np
import pytest
from support.engines import LENGTHS

import tack
from tack.lang.dlpack import dlpack_to_array

pytestmark = pytest.mark.usefixtures("engine")


# --- __tack_iterate__ ---


@tack.device_class
class Row:
    __tack_iterate__ = ("nx",)

    def __init__(self, nx, ny=1, nz=1):
        self.nx, self.ny, self.nz = nx, ny, nz

    @tack.func
    def flat(self, c):
        return c

    @tack.func
    def code(self, c):
        return c


class Sheet(Row):
    __tack_iterate__ = ("nx", "ny")

    @tack.func
    def flat(self, c):
        return c[0] + self.nx * c[1]

    @tack.func
    def code(self, c):
        return c.dot([1, 100])


class Block(Row):
    __tack_iterate__ = ("nx", "ny", "nz")

    @tack.func
    def flat(self, c):
        return c.x + self.nx * (c.y + self.ny * c.z)

    @tack.func
    def code(self, c):
        return c.dot([1, 100, 10_000])


def codes(cells):
    k, j, i = np.indices((cells.nz, cells.ny, cells.nx))
    return (i + 100 * j + 10_000 * k).reshape(-1).tolist()


def test_a_parallel_loop_visits_each_cell_once_in_one_to_three_dimensions():
    @tack.kernel
    def label(cells, out):
        for c in cells:
            out[cells.flat(c)] += cells.code(c)

    for n in LENGTHS:
        for cells in Row(n), Sheet(n, 3), Sheet(2, n), Block(n, 2, 3), Block(3, 2, n):
            out = tack.zeros(cells.nx * cells.ny * cells.nz, tack.i32)
            label(cells, out)
            assert out.numpy().tolist() == codes(cells)
    assert label._variants.compilations == 3


@pytest.mark.parametrize("cells", [Row(9), Sheet(3, 4), Block(2, 3, 2)], ids=["1", "2", "3"])
def test_an_inner_loop_runs_the_first_name_fastest_and_break_leaves_it_all(cells):
    @tack.func
    def record(cells, out, limit):
        count = 0
        for c in cells:
            if count == limit:
                break
            out[limit, count] = cells.code(c)
            count += 1

    @tack.kernel
    def prefixes(cells, out):
        for limit in range(len(out)):
            record(cells, out, limit)

    out = tack.full((9, 9), -1)
    prefixes(cells, out)
    assert out.numpy().tolist() == [codes(cells)[:n] + [-1] * (9 - n) for n in range(9)]


def test_a_loop_over_self_or_a_held_object_with_class_extents_and_unpacking():
    @tack.device_class
    class Stencil:
        __tack_iterate__ = ("width", "height")
        width, height = 3, 2

    @tack.device_class
    class Filter:
        __tack_iterate__ = ("n",)

        def __init__(self, n):
            self.n, self.stencil, self.out = n, Stencil(), tack.zeros(n, tack.i32)

        @tack.kernel
        def apply(self):
            for k in self:
                for i, j in self.stencil:
                    self.out[k] += (k + i) * 10**j

    instance = Filter(17)
    instance.apply()
    assert instance.out.numpy().tolist() == [11 * (3 * k + 3) for k in range(17)]


# --- Indexing ---


@tack.device_class
class Reversed:
    def __init__(self, base, n):
        self.base, self.n = base, n

    @tack.func
    def __getitem__(self, k):
        return self.base[self.n - 1 - k]

    @tack.func
    def __setitem__(self, k, value):
        self.base[self.n - 1 - k] = value

    @tack.func
    def __len__(self):
        return min(self.n, len(self.base))


def test_a_kernel_indexes_arrays_and_objects_alike():
    @tack.kernel
    def triple(source, target):
        for k in range(len(source)):
            target[k] = 3 * source[k]

    for n in LENGTHS:
        data, out = tack.arange(n), tack.empty(n, tack.i32)
        for source, target, direction in [
            (data, out, 1),
            (Reversed(data, n), out, -1),
            (Reversed(Reversed(data, n), n), Reversed(out, n), -1),
        ]:
            out.fill(-1)
            triple(source, target)
            assert out.numpy().tolist() == [3 * k for k in range(n)][::direction]
    assert triple._variants.compilations == 3


def test_a_computed_length_is_the_parallel_bound():
    class Evens(Reversed):
        @tack.func
        def __len__(self):
            half = (self.n + 1) // 2
            return half

    @tack.kernel
    def count(source) -> int:
        total = 0
        for _ in range(len(source)):
            total += 1
        return total

    assert [count(Evens(None, n)) for n in LENGTHS] == [len(range(0, n, 2)) for n in LENGTHS]


def test_stores_and_updates_evaluate_in_pythons_order_and_once_each():
    @tack.device_class
    class Logged:
        def __init__(self):
            self.log = tack.zeros(2, tack.i32)

        @tack.func
        def note(self, row, digit):
            self.log[row] = self.log[row] * 10 + digit
            return row

        @tack.func
        def __getitem__(self, k):
            return self.note(k, 3)

        @tack.func
        def __setitem__(self, k, value):
            self.note(k, 4)

    @tack.kernel
    def touch(a):
        for _ in range(1):
            a[a.note(0, 1)] = a.note(0, 2)
            a[a.note(1, 1)] += a.note(1, 2)

    logged = Logged()
    touch(logged)
    assert logged.log.numpy().tolist() == [214, 1324]


def test_several_indices_arrive_as_one_vector():
    @tack.device_class
    class ColumnMajor:
        def __init__(self, nx, ny):
            self.values, self.shape = tack.ones(nx * ny, tack.i32), (nx, ny)

        @tack.func
        def offset(self, cell):
            row, column = cell
            return row + self.shape[0] * column

        @tack.func
        def __getitem__(self, cell):
            return self.values[self.offset(cell)]

        @tack.func
        def __setitem__(self, cell, value):
            self.values[self.offset(cell)] = value

    @tack.kernel
    def bump(grid):
        for i, j in tack.ndindex(grid.shape[0], grid.shape[1]):
            grid[i, j] += 100 * i + j
            grid[[i, j]] *= 2

    for nx, ny in (3, 9), (17, 2):
        grid = ColumnMajor(nx, ny)
        bump(grid)
        expected = [2 * (1 + 100 * i + j) for j in range(ny) for i in range(nx)]
        assert grid.values.numpy().tolist() == expected
    assert bump._variants.compilations == 1


def test_items_are_tuple_targets():
    @tack.kernel
    def swap_pairs(a):
        for k in range(len(a) // 2):
            a[2 * k], a[2 * k + 1] = a[2 * k + 1], a[2 * k]

    data = tack.arange(18)
    swap_pairs(Reversed(data, 18))
    assert data.numpy().tolist() == [k ^ 1 for k in range(18)]


@pytest.mark.parametrize("dtype", [tack.i64, tack.u64])
def test_storing_a_component_of_an_item_leaves_the_others_exact(dtype):
    @tack.kernel
    def patch(a, c):
        for k in range(len(a)):
            a[k].x = 2.5
            a[k][c] = 7

    data = tack.full(9, 2**60 + 1, tack.vec3(dtype))
    patch(Reversed(data, 9), 2)
    assert data.numpy().tolist() == [[2, 2**60 + 1, 7]] * 9


# --- Features that a class constant switches off ---


@tack.device_class
class Plain:
    """It lacks what the branches for `has_source` use."""

    has_source, order = False, 1

    def __init__(self, n):
        self.values = tack.arange(n)


class WithNone(Plain):
    source = None


class Forced(Plain):
    has_source, order = True, 2

    def __init__(self, n):
        super().__init__(n)
        self.source = tack.full(n, 100)


@tack.func
def returned_early(model, k):
    if not model.has_source:
        return 0
    return model.source[k]


@pytest.mark.parametrize("cls", [Plain, WithNone, Forced])
def test_a_switched_off_branch_may_name_what_is_none_or_absent(cls):
    @tack.kernel
    def add_source(model):
        for k in range(len(model.values)):
            total = 0
            if model.has_source:
                total += model.source[k]
            if model.order == 1:
                pass
            elif model.order * 2 >= 4:
                total += model.source[k]
            total += model.source[k] if model.has_source else 0
            if model.has_source and model.source[k] > 0:
                total += 100
            if k >= 0 and model.has_source:
                total += model.source[k]
            if not model.has_source or model.source[k] < 0:
                total += 0
            is_on = model.has_source
            if is_on:
                total += model.source[k]
            model.values[k] += total + returned_early(model, k)

    model = cls(9)
    add_source(model)
    assert model.values.numpy().tolist() == [k + 700 * cls.has_source for k in range(9)]


@pytest.mark.parametrize("cls", [Plain, WithNone, Forced])
def test_a_class_constant_switches_whole_parallel_loops(cls):
    @tack.kernel
    def step(model):
        if model.has_source:
            for k in range(len(model.source)):
                model.values[k] += model.source[k]
        else:
            for k in range(len(model.values)):
                model.values[k] -= 1
        for k in range(len(model.values)):
            model.values[k] *= 2

    @tack.kernel
    def maybe_nothing(model):
        if model.order > 1:
            for k in range(len(model.source)):
                model.values[k] += model.source[k]

    model = cls(9)
    step(model)
    maybe_nothing(model)
    expected = [2 * (k + 100) + 100 if cls.has_source else 2 * (k - 1) for k in range(9)]
    assert model.values.numpy().tolist() == expected


def test_a_switched_off_store_leaves_a_read_only_array_acceptable():
    @tack.kernel
    def total_and_maybe_clear(model) -> int:
        total = 0
        for k in range(len(model.values)):
            total += model.values[k]
            if model.has_source:
                model.values[k] = 0
        return total

    model = Plain(9)
    owner = model.values
    model.values = dlpack_to_array(owner, writable=False)
    assert total_and_maybe_clear(model) == 36


# --- Meshes, with the topology and the cell type as objects ---


@tack.device_class
class Quads:
    corners = 4

    def __init__(self, nx):
        self.nx = nx

    @tack.func
    def point(self, cell, corner):
        point = cell + cell // self.nx
        if corner % 2 == 1:
            point += 1
        if corner >= 2:
            point += self.nx + 1
        return point


@tack.device_class
class Triangles:
    corners = 3

    def __init__(self, connectivity):
        self.connectivity = tack.array(connectivity.reshape(-1))

    @tack.func
    def point(self, cell, corner):
        return self.connectivity[cell * self.corners + corner]


@tack.device_class
class Bilinear:
    @tack.func
    def weight(self, corner, r, s):
        return (r if corner % 2 else 1.0 - r) * (s if corner // 2 else 1.0 - s)


@tack.device_class
class Barycentric:
    @tack.func
    def weight(self, corner, r, s):
        return [1.0 - r - s, r, s][corner]


def test_one_kernel_interpolates_over_any_topology_and_cell_type():
    @tack.kernel
    def interpolate(cells, shape, field, out):
        for cell in range(len(out)):
            total = 0.0
            for corner in range(cells.corners):
                total += shape.weight(corner, 0.25, 0.5) * field.flat[cells.point(cell, corner)]
            out[cell] = total

    generator = np.random.default_rng(0)
    field, out = generator.integers(0, 99, (4, 6)).astype(np.float32), tack.empty(15)
    interpolate(Quads(5), Bilinear(), tack.array(field), out)
    along_x = 0.75 * field[:, :-1] + 0.25 * field[:, 1:]
    np.testing.assert_array_equal(out.numpy(), (along_x[:-1] + along_x[1:]).reshape(-1) / 2)

    connectivity = generator.integers(0, 24, (15, 3))
    interpolate(Triangles(connectivity), Barycentric(), tack.array(field), out)
    np.testing.assert_array_equal(out.numpy(), field.flat[connectivity] @ [0.25, 0.25, 0.5])
