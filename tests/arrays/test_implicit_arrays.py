import math

import numpy as np
import pytest
from support.engines import LENGTHS

import tack
from tack import arrays
from tack.arrays import (
    CartesianProduct,
    Cast,
    Components,
    Concatenate,
    ConstantArray,
    CountingArray,
    ExtractComponent,
    Function,
    Permutation,
    RandomNormal,
    RandomUniform,
    Strided,
    Transform,
    UniformCoordinates,
    View,
)

pytestmark = pytest.mark.usefixtures("engine")

VEC3 = tack.vec3(tack.f32)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_holds(implicit, expected):
    assert_same(implicit.numpy(), expected)
    assert implicit.size == len(expected)
    assert implicit.dtype.numpy_dtype == expected.dtype
    assert implicit.width == (math.prod(expected.shape[1:]) if expected.ndim > 1 else None)


def noise(*shape, dtype=np.float32):
    return (np.random.default_rng(shape).standard_normal(shape) * 100).astype(dtype)


@tack.kernel
def assign(target, source):
    for k in range(len(target)):
        target[k] = source[k]


@tack.func
def square(x):
    return x * x


@tack.func
def with_double(x):
    return [x, 2 * x]


@tack.func
def first_less_last(v):
    return v[0] - v[-1]


# --- Generated values ---


def test_counting_at_every_length():
    for n in LENGTHS:
        assert_holds(CountingArray(n, 7, -3), 7 - 3 * np.arange(n, dtype=np.int32))


@pytest.mark.parametrize(
    ("start", "step", "dtype", "expected"),
    [
        (0, 1, None, np.int32),
        (2**31 - 9, 1, None, np.int32),
        (2**31 - 8, 1, None, np.int64),
        (-(2**31), 2**29 - 1, None, np.int32),
        (2**62 + 1, -(2**59) - 3, None, np.int64),
        (2**64 - 1, -1, None, np.uint64),
        (np.int64(3), np.uint8(2), tack.i64, np.int64),
        (250.0, -30.0, tack.u8, np.uint8),
        (-120, 30, np.int8, np.int8),
    ],
)
def test_counting_integers_are_exact(start, step, dtype, expected):
    values = [int(start) + int(step) * k for k in range(9)]
    assert_holds(CountingArray(9, start, step, dtype), np.array(values, expected))


@pytest.mark.parametrize("dtype", [None, tack.f64])
def test_counting_floats_round_as_numpy_does(dtype):
    real = np.float64 if dtype else np.float32
    for start, step in [(0.1, 0.3), (1, -1e-3), (1e10 + 0.25, 1)]:
        expected = real(start) + real(step) * np.arange(67, dtype=real)
        assert_holds(CountingArray(67, start, step, dtype), expected)


def test_f64_values_are_exact_in_a_kernel_with_no_f64_array():
    @tack.kernel
    def last(values) -> tack.f64:
        total = tack.f64(0)
        for k in range(len(values) - 1, len(values)):
            total += values[k]
        return total

    assert last(CountingArray(4, 0.1, 1 / 3, tack.f64)) == 0.1 + (1 / 3) * 3
    assert last(CountingArray(2**40, 0.5, 1, tack.f64)) == 2**40 - 0.5
    assert last(Cast(CountingArray(2, 2**52, 1), tack.f64)) == 2**52 + 1


def test_f32_values_do_not_change_in_an_f64_kernel():
    wide = tack.empty(33, tack.f64)
    for values in CountingArray(33, 0.1, 0.3), RandomUniform(33, 1, 0.1, 0.7):
        assign(wide, values)
        assert_same(wide.numpy(), values.numpy().astype(np.float64))


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (7, None, np.int32),
        (True, None, np.int32),
        (2**62 + 1, None, np.int64),
        (0.1, None, np.float32),
        (np.float64(0.1), None, np.float32),
        (0.1, tack.f64, np.float64),
        (200, tack.u8, np.uint8),
        ((1, 2, 3), None, np.int32),
        ([0.1, 2], tack.f64, np.float64),
        ([[1.0, 2.0], [3.0, 4.0]], None, np.float32),
    ],
)
def test_constant(value, dtype, expected):
    assert_holds(ConstantArray(value, 9, dtype), np.array([value] * 9, expected))


def test_function_gets_an_i64_and_gives_the_declared_type():
    k = np.arange(17)
    assert_holds(Function(square, 17), (k * k).astype(np.float32))
    assert_holds(Function(with_double, 17, tack.i32, 2), np.stack([k, 2 * k], 1).astype(np.int32))
    far = View(Function(square, 2**31, tack.i64), 2**30 + 1, 1)
    assert_holds(far, np.array([(2**30 + 1) ** 2], np.int64))


@pytest.mark.parametrize("seed", [0, 7, -1, 2**32 - 1, 2**70 + 5])
def test_random_arrays_draw_from_the_seeded_states(seed):
    states = tack.random.np_seed(np.arange(67), seed)
    u, z = tack.random.np_uniform(states)[0], tack.random.np_normal(states)[0]
    assert_holds(RandomUniform(67, seed), u)
    assert_holds(RandomUniform(67, seed, -2, 0.7), np.float32(-2) + np.float32(0.7 + 2) * u)
    assert_holds(RandomUniform(67, seed, 1, 0), 1 - u)
    np.testing.assert_allclose(RandomNormal(67, seed).numpy(), z, atol=2e-6)
    np.testing.assert_allclose(RandomNormal(67, seed, 5, 2).numpy(), 5 + 2 * z, atol=5e-6)


def test_uniform_values_never_round_up_to_high():
    low = 2.0**23  # From here on f32 has only whole numbers.
    assert set(RandomUniform(67, 0, low, low + 2).numpy()) == {low, low + 1}


def test_random_indices_repeat_after_32_bits():
    values = RandomUniform(2**33, 3)
    assert_same(View(values, 2**32, 9).numpy(), RandomUniform(9, 3).numpy())


# --- Grids ---


def grid_points(x, y, z):
    return np.array([(a, b, c) for c in z for b in y for a in x])


@pytest.mark.parametrize("dtype", [tack.f32, tack.f64])
def test_cartesian_product(dtype):
    x, y, z = [0.1, 0.2, 0.7], np.array([-1 / 3, 5.0]), range(4)
    grid = CartesianProduct(x, y, z, dtype)
    assert_holds(grid, grid_points(x, y, z).astype(dtype.numpy_dtype))
    assert (grid.dims, grid.point_dims) == ((3, 2, 4), (3, 2, 4))
    assert_same(grid.y.numpy(), y.astype(dtype.numpy_dtype))

    line = CartesianProduct(x, dtype=dtype)
    assert_holds(line, grid_points(x, [0], [0]).astype(dtype.numpy_dtype))
    assert (line.dims, line.point_dims) == ((3, 1, 1), (3,))
    assert CartesianProduct(x, [], dtype=dtype).numpy().shape == (0, 3)


def test_cartesian_product_shares_stored_axes_and_converts_others():
    x = tack.array([1.0, 2.0])
    grid = CartesianProduct(x, CountingArray(3, 5), tack.array([7, 8]))
    assert grid.x is x
    assert_holds(grid, grid_points([1, 2], [5, 6, 7], [7, 8]).astype(np.float32))


@pytest.mark.parametrize("dtype", [tack.f32, tack.f64])
def test_uniform_coordinates(dtype):
    real = dtype.numpy_dtype
    origin, spacing = np.array([0.1, -2, 1e6 / 3], real), np.array([0.3, 0.7, 1 / 7], real)
    steps = grid_points(range(4), range(3), range(2)).astype(real) * spacing
    assert_holds(UniformCoordinates((4, 3, 2), origin, spacing, dtype=dtype), origin + steps)

    direction = noise(3, 3, dtype=real) / 100
    turned = UniformCoordinates((4, 3, 2), origin, spacing, direction, dtype).numpy()
    np.testing.assert_allclose(turned, origin + steps @ direction.T, rtol=50 * np.finfo(real).eps)


def test_uniform_coordinates_pad_a_flat_image():
    image = UniformCoordinates((3, 2), (10, 20), (0.5, 2), [[0, -1], [1, 0]])
    expected = [(10 - 2 * j, 20 + 0.5 * i, 0) for j in range(2) for i in range(3)]
    assert_holds(image, np.array(expected, np.float32))
    assert_holds(UniformCoordinates([2], (1, 2, 3)), np.array([[1, 2, 3], [2, 2, 3]], np.float32))
    shapes = {(3, 2): (3, 2), (3, 1, 1): (3,), (1, 1, 2): (1, 1, 2), (1,): (1,)}
    for dims, point_dims in shapes.items():
        grid = UniformCoordinates(dims)
        assert (grid.dims, grid.point_dims) == ((*dims, 1, 1)[:3], point_dims)


def test_a_grid_of_more_than_32_bits_of_points():
    grid = UniformCoordinates((3000, 4000, 5000))
    start = 2999 + 3000 * (17 + 4000 * 4999)
    assert_holds(View(grid, start, 2), np.array([[2999, 17, 4999], [0, 18, 4999]], np.float32))


def test_grids_take_three_indices_in_kernels():
    @tack.kernel
    def points(grid, out):
        for k, j, i in tack.ndindex(grid.dims[2], grid.dims[1], grid.dims[0]):
            out[k, j, i] = grid.get_ijk([i, j, k])

    expected = grid_points([1, 3, 5], [0, 1], [4, 4.5]).astype(np.float32).reshape(2, 2, 3, 3)
    for grid in (
        CartesianProduct([1, 3, 5], [0, 1], [4, 4.5]),
        UniformCoordinates((3, 2, 2), (1, 0, 4), (2, 1, 0.5)),
    ):
        out = tack.empty((2, 2, 3), VEC3)
        points(grid, out)
        assert_same(out.numpy(), expected)


# --- Arrays over other arrays ---


def test_views_at_every_length():
    data = noise(220)
    stored = tack.array(data)
    for n in LENGTHS:
        ids = np.random.default_rng(n).integers(0, 220, n)
        assert_holds(View(stored, 5, n), data[5 : 5 + n])
        assert_holds(Strided(stored, 3, 2, n), data[2::3][:n])
        assert_holds(Permutation(ids, stored), data[ids])
        assert_holds(Concatenate(View(stored, 9, n), stored), np.r_[data[9 : 9 + n], data])


def test_strided_sizes_and_directions():
    data = np.arange(10, dtype=np.int16)
    stored = tack.array(data)
    for stride, offset in [(1, 0), (3, 0), (3, 1), (3, 2), (20, 9), (2, 10), (2, 15)]:
        assert_holds(Strided(stored, stride, offset), data[offset::stride])
    assert_holds(Strided(stored, -2, 9, 5), data[::-2])
    assert_holds(Strided(stored, 0, 4, 3), data[[4, 4, 4]])


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_views_of_vectors_and_matrices(layout):
    vectors, matrices = noise(3, 3, 3), noise(9, 2, 3)
    stored = tack.array(vectors, VEC3, layout=layout)  # Two dimensions, read flat.
    assert_holds(View(stored, 2, 6), vectors.reshape(9, 3)[2:8])
    for c in range(3):
        assert_holds(ExtractComponent(stored, c), vectors[..., c].reshape(9))
    stored = tack.array(matrices, tack.mat(2, 3), layout=layout)
    assert_holds(Permutation([8, 0, 0], stored), matrices[[8, 0, 0]])


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_concatenate_finds_each_part(count):
    parts = [noise(size, 2) for size in (3, 0, 9, 1, 0, 17, 4)[:count]]
    assert_holds(Concatenate(*parts), np.concatenate(parts))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_components_read_and_store(count):
    data, new = noise(count, 17), noise(17, count)
    parts = [tack.array(row) for row in data]
    joined = Components(*parts)
    assert_holds(joined, data.T)
    assign(joined, arrays.materialize(new))
    assert_same(np.array([part.numpy() for part in parts]), new.T)
    assign(joined, ConstantArray(2.5, 17))
    assert_holds(joined, np.full((17, count), 2.5, np.float32))


def test_transform():
    data = noise(9, 3)
    assert_holds(Transform(square, data), data * data)
    assert_holds(Transform(first_less_last, data, width=0), data[:, 0] - data[:, 2])
    pairs = Transform(with_double, CountingArray(5), tack.f64, 2)
    assert_holds(pairs, np.arange(5.0)[:, None] * [1, 2])


@pytest.mark.parametrize("dtype", [tack.i32, tack.i64, tack.u32, tack.f32, tack.f64])
def test_cast(dtype):
    data = np.abs(noise(9, 2))
    assert_holds(Cast(data, dtype), data.astype(dtype.numpy_dtype))


def test_indices_of_any_integer_type():
    for dtype in tack.u8, tack.i16, tack.u32, tack.u64:
        base = Concatenate(CountingArray(100), View(CountingArray(400, 0, -1), 200, 200))
        picked = Permutation(tack.array([3, 127], dtype), base)
        assert_holds(picked, np.array([3, -227], np.int32))


def test_arrays_nest_and_answer_both_spellings():
    @tack.kernel
    def both(values, out):
        for k in range(values.shape[0]):
            out[k] = values[k] + 1000 * values.get(len(values) - 1 - k)

    grid = UniformCoordinates((4, 5), spacing=(1, 3))
    heights = Cast(ExtractComponent(grid, 1), tack.i32)
    joined = Concatenate(Strided(heights, 2, 1), Transform(square, [1, 2, 3]), ConstantArray(9, 2))
    nested = Permutation(CountingArray(15, 14, -1), joined)
    out = tack.empty(15, tack.i32)
    both(nested, out)
    expected = np.r_[np.repeat(3 * np.arange(5), 4)[1::2], 1, 4, 9, 9, 9][::-1]
    assert out.numpy().tolist() == (expected + 1000 * expected[::-1]).tolist()


# --- Stores ---


def test_stores_reach_the_stored_arrays():
    @tack.kernel
    def bump(target):
        for k in range(len(target)):
            target[k] += k + 1

    ids = np.random.default_rng(0).permutation(40)[:17]
    cases = [
        (lambda a: View(a, 3, 17), np.arange(3, 20)),
        (lambda a: Strided(a, 2, 1), np.arange(1, 40, 2)),
        (lambda a: Permutation(ids, a), ids),
        (lambda a: Concatenate(*[View(a, s, 5) for s in (30, 0, 9)]), np.r_[30:35, 0:5, 9:14]),
        (lambda a: ExtractComponent(Components(Strided(a, 2), Strided(a, 2, 1)), 1), np.r_[1:40:2]),
    ]
    for make, positions in cases:
        expected = 100 * np.arange(40, dtype=np.int32)
        stored = tack.array(expected)
        bump(make(stored))
        expected[positions] += np.arange(1, len(positions) + 1, dtype=np.int32)
        assert_same(stored.numpy(), expected)


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_storing_one_component_leaves_the_others_exact(layout):
    expected = 2**60 + np.arange(27).reshape(9, 3)
    stored = tack.array(expected, tack.vec3(tack.i64), layout=layout)
    assign(ExtractComponent(stored, 0), CountingArray(9, 0.5, 1.0))
    assign(ExtractComponent(View(stored, 0, 9), 2), CountingArray(9, 0.5, 2.0))
    expected[:, 0], expected[:, 2] = np.arange(9), 2 * np.arange(9)
    assert_same(stored.numpy(), expected)


# --- Reductions ---


@pytest.mark.parametrize(
    "data",
    [
        np.array([200, 100, 7], np.uint8),
        np.array([2**31 - 1, 2**31 - 1, -5], np.int32),
        np.array([2**63 + 2**20, 2**40], np.uint64),
        np.arange(-20, 47, dtype=np.float32) / 4,
        np.arange(27.0).reshape(9, 3) + 2.0**-30,
        np.arange(-7, 23, dtype=np.int64).reshape(5, 2, 3),
    ],
    ids=lambda data: f"{data.dtype}{list(data.shape)}",
)
def test_reductions_cover_every_component(data):
    scalar = tack.array(data).dtype
    element = tack.ElementType(scalar, data.shape[1:]) if data.ndim > 1 else scalar
    values = View(tack.array(data, element), 0, len(data))
    results = [values.sum(), values.min(), values.max(), values.mean()]
    total = sum(data.reshape(-1).tolist())
    assert results == [total, data.min(), data.max(), total / data.size]
    assert list(map(type, results)) == [type(total)] * 3 + [float]


def test_reductions_of_nans_zeros_and_nothing():
    with_nan, zeros = View([1.0, math.nan, 3.0], 0, 3), View([0.0, -0.0, 0.0], 0, 3)
    assert all(map(math.isnan, [with_nan.sum(), with_nan.min(), with_nan.max()]))
    assert (math.copysign(1, zeros.min()), math.copysign(1, zeros.max())) == (-1, 1)
    empty = CountingArray(0)
    assert empty.sum() == 0.0
    assert math.isnan(empty.mean())
    for name in "min", "max":
        with pytest.raises(ValueError, match=f"an empty array has no {name}"):
            getattr(empty, name)()


# --- Compilation ---


@pytest.mark.parametrize(
    "make",
    [
        lambda n: CountingArray(n, n, -n),
        lambda n: CountingArray(n, (-50) ** n, 30**n, tack.i64),
        lambda n: CountingArray(n, n, 0.1 * n if n % 2 else n, tack.f64),
        lambda n: ConstantArray(0.5 * n, n),
        lambda n: RandomUniform(n, 1000**n, -n, n if n % 2 else n + 0.5),
        lambda n: RandomNormal(n, -(1000**n), n, 1 / n),
        lambda n: ExtractComponent(CartesianProduct(range(n), range(2 * n)), n % 3),
        lambda n: ExtractComponent(
            UniformCoordinates((n, 2, 2)[: 1 + n % 3], direction=np.eye(3) if n % 2 else None), 0
        ),
        lambda n: Concatenate(View(range(20), n, n), Strided(range(20), n, n), range(n)),
        lambda n: Cast(Permutation(range(n), Function(square, n)), tack.i32),
    ],
)
def test_new_values_sizes_and_seeds_never_recompile(make):
    @tack.kernel
    def read(values, out):
        for k in range(len(values)):
            out[k] = values[k]

    for n in range(1, 10):
        values = make(n)
        read(values, tack.empty(values.size, values.dtype))
    assert read._variants.compilations == 1
