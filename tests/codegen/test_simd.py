"""What the SIMD generator and its cost model choose, and the vendor faults that they avoid."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.cuda import ptx_device
from support.devices.simd import calls, chosen_lanes, gives_vector_of, instructions, source, widths
from support.engines import LENGTHS

import tack

F32, I32 = np.zeros(64, np.float32), np.zeros(64, np.int32)


@tack.kernel
def escape_time(c, out):
    for i in range(len(c)):
        z, steps = 0.0, 0
        while abs(z) < 2.0 and steps < 100:
            z = z * z + tack.sin(c[i])
            steps += 1
        out[i] = steps


@tack.kernel
def sparse_product(starts, columns, values, x, y):
    for row in range(len(y)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@tack.kernel
def smooth(u, out):
    for i, j in tack.ndindex((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_branchy_code_is_vectorized_and_a_sparse_product_is_not(bits):
    assert source(escape_time, F32, I32, bits=bits).startswith("; launch 0: SIMD")
    choice = source(sparse_product, I32, I32, F32, F32, F32, bits=bits).splitlines()[0]
    assert choice.startswith("; launch 0: scalar") and "has a gather" in choice


def test_a_stencil_needs_no_gather_and_promises_noalias_only_for_disjoint_arrays():
    grid = np.zeros((8, 40), np.float32)
    text = source(smooth, grid, grid)
    assert widths(text, "load").count(chosen_lanes(text)) >= 4 and chosen_lanes(text) == 8
    assert not calls(text, "gather") and not calls(text, "scatter")
    assert text.count("noalias") == 2
    assert "noalias" not in tack.inspect(smooth, grid, grid)


def test_a_loop_that_waits_on_another_iteration_stays_scalar():
    @tack.kernel
    def take_turns(state, order):
        for i in range(len(order)):
            ticket = tack.atomic_add(state, 0, 1)
            while tack.atomic_add(state, 1, 0) != ticket:
                pass
            order[i] = tack.atomic_add(state, 1, 1)

    state, order = np.zeros(2, np.int32), np.zeros(40, np.int32)
    assert "wait for another iteration" in tack.inspect(take_turns, state, order).splitlines()[0]
    take_turns(state, order)
    assert sorted(order) == list(range(40))


def test_many_calls_of_one_routine_are_not_inlined(load):
    def definition(calls):
        body = "".join(f"        x[i] = tack.exp(x[i] * {k}.5)\n" for k in range(calls))
        module = load(f"@tack.kernel\ndef chain(x):\n    for i in range(len(x)):\n{body}")
        lines = source(module.chain, F32).splitlines()
        return next(line for line in lines if line.startswith("define") and "routine_exp" in line)

    assert "alwaysinline" in definition(2)
    assert "noinline" in definition(200)


@pytest.mark.usefixtures("engine")
def test_a_masked_load_stays_before_a_store():
    @tack.kernel
    def rotate(points, alias):
        for i in range(len(points)):
            points[i] = alias[i].yzx
            points[i].z -= 1

    for length in LENGTHS:
        host = np.arange(3 * length, dtype=np.float32).reshape(-1, 3)
        points = tack.array(host, tack.vec3())
        rotate(points, points)
        assert_array_equal(points.numpy(), np.roll(host, -1, axis=1) - [0, 0, 1])


def test_narrow_negation_avoids_the_16_bit_instructions_that_ptxas_widens_wrongly():
    @tack.kernel
    def negate(x, out):
        for i in range(len(x)):
            out[i, 0], out[i, 1], out[i, 2] = -x[i], abs(x[i]), x[i] * tack.i16(-1)

    with ptx_device():
        ptx = tack.inspect(negate, tack.zeros(4, tack.i16), tack.zeros((4, 3), tack.i64))
    assert ".entry" in ptx and "neg.s16" not in ptx and "abs.s16" not in ptx


@tack.kernel
def magnitudes_in_range(x, limit, out):
    for i in range(len(x)):
        a, b, c, d = x[i, 0], x[i, 1], x[i, 2], x[i, 3]
        out[i, 0] = 0 <= abs(a) < limit[0]
        out[i, 1] = 0 <= max(b, -b) < limit[0]
        out[i, 2] = 0 <= (0 - c if c < 0 else c) < limit[0]
        out[i, 3] = 0 <= (d * -1 if d < 0 else d) < limit[0]


@pytest.mark.parametrize("dtype", [tack.i32, tack.i64])
def test_ptxas_gets_no_abs_of_an_integer(dtype):
    with ptx_device():
        x, limit = tack.zeros((9, 4), dtype), tack.zeros(1, dtype)
        ptx = tack.inspect(magnitudes_in_range, x, limit, tack.zeros((9, 4), tack.i32))
    assert ".entry" in ptx and "abs.s" not in ptx


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_abs_of_the_lowest_integer_is_negative(dtype):
    x = np.repeat(np.array([[np.iinfo(dtype).min], [-3], [0], [4], [-9]], dtype), 4, axis=1)
    out = tack.zeros(x.shape, tack.i32)
    magnitudes_in_range(tack.array(x), tack.array(np.array([5], dtype)), out)
    np.testing.assert_array_equal(out.numpy(), (np.abs(x) >= 0) & (np.abs(x) < 5))


def test_whole_vector_elements_move_in_one_access_each():
    @tack.kernel
    def reverse(points, out):
        for i in range(len(points)):
            out[i] = points[i].zyx

    text = source(reverse, *[tack.zeros(8, tack.vec3(), device="cpu")] * 2, bits=512)
    whole = 3 * chosen_lanes(text)
    assert widths(text, "load").count(whole) == widths(text, "store").count(whole) == 1


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_division_by_a_uniform_value_is_exact_around_every_kind_of_multiple(dtype):
    @tack.kernel
    def divide(x, divisors, out):
        for k, i in tack.ndindex(len(divisors), x.shape[1]):
            out[k, i] = x[k, i] // divisors[k]

    limits, rng = np.iinfo(dtype), np.random.default_rng(1)
    edges = [1, 3, 7, 49, 65537, limits.max, limits.max - 1, limits.min, -1, -49]
    divisors = np.array([*edges, *rng.integers(1, 2**20, 10)]).astype(dtype)
    divisors = divisors[divisors != 0, None]
    near = np.array([limits.min, limits.max, *rng.integers(limits.min, limits.max, 5)])
    multiples = near // divisors.astype(np.int64) * divisors
    x = np.concatenate([multiples + step for step in (-1, 0, 1)], axis=1).astype(dtype)
    out = tack.zeros(x.shape, dtype)
    divide(tack.array(x), tack.array(divisors[:, 0]), out)
    assert_array_equal(out.numpy(), (x.astype(np.int64) // divisors).astype(dtype))


@tack.kernel
def running_sums(x, out):
    for chunk in range(len(x) // 4096):
        total = 0
        for k in range(chunk * 4096, (chunk + 1) * 4096):
            total += x[k]
            out[k] = total


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_a_light_loop_through_a_long_chunk_stays_scalar(bits):
    choice = source(running_sums, I32, I32, bits=bits).splitlines()[0]
    assert choice.startswith("; launch 0: scalar") and "a chunk for each lane" in choice


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_division_is_exact_on_both_sides_of_what_doubles_hold(dtype):
    @tack.kernel
    def divide(x, divisors, spread, out):
        for k, i in tack.ndindex(len(divisors), x.shape[1]):
            out[0, k, i], out[1, k, i] = x[k, i] // divisors[k], x[k, i] // spread[k, i]
            out[2, k, i] = x[k, i] % tack.u32(1_000_003)

    signs = (1, -1) if dtype is np.int64 else (1,)
    divisors = [
        s * d for d in (1, 3, 49, 2**24 + 1, 2**46 - 1, 2**47 + 1, 2**62 + 1) for s in signs
    ]
    # Each size fills whole vectors, so that no larger one sends them down the other path.
    tops = [s * (2**bits - 1) for bits in (20, 46, 47, 48, 53, 62) for s in signs]
    x = [
        [
            abs(top) // abs(d) * abs(d) * (top // abs(top)) - step % 2 * (abs(d) < abs(top))
            for top in tops
            for step in range(16)
        ]
        for d in divisors
    ]
    x, divisors = np.array(x, dtype), np.array(divisors, dtype)
    spread, out = np.broadcast_to(divisors[:, None], x.shape), tack.zeros((3, *x.shape), dtype)
    divide(tack.array(x), tack.array(divisors), tack.array(spread), out)
    assert_array_equal(out.numpy(), [x // spread, x // spread, x % dtype(1_000_003)])


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_division_of_all_64_bits_by_a_uniform_value_is_exact(dtype):
    @tack.kernel
    def divide(x, divisors, out):
        for k, i in tack.ndindex(len(divisors), x.shape[1]):
            if i % 5:
                out[0, k, i], out[1, k, i] = x[k, i] // divisors[k], x[k, i] % divisors[k]

    limits, rng = np.iinfo(dtype), random.Random(2)
    sizes = [1, 2, 3, 2**32, 2**63 - 1, 2**63, 2**64 - 1]
    sizes += [rng.getrandbits(bits) | 1 for bits in range(4, 65, 6)]
    divisors = [d for size in sizes for d in (size, -size) if limits.min <= d <= limits.max]
    near = [limits.min, limits.max] * 2 + [rng.randint(limits.min, limits.max) for _ in range(8)]
    x = [
        [min(max(n // d * d + step, limits.min), limits.max) for n in near for step in (-1, 0, 1)]
        for d in divisors
    ]
    x, divisors = np.array(x, dtype), np.array(divisors, dtype)
    out = tack.zeros((2, *x.shape), dtype)
    divide(tack.array(x), tack.array(divisors), out)
    with np.errstate(over="ignore"):
        expected = np.array([x // divisors[:, None], x % divisors[:, None]])
    expected[..., ::5] = 0
    assert_array_equal(out.numpy(), expected)


@tack.kernel
def smooth_by_rows(u, out):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_a_loop_along_a_row_gets_the_lanes(bits):
    grid = np.zeros((8, 40), np.float32)
    assert "SIMD in the inner loop" in source(smooth_by_rows, grid, grid, bits=bits)
    optimized = tack.inspect(smooth_by_rows, grid, grid.copy(), mode="optimized")
    assert any(gives_vector_of(each, "float") for each in instructions(optimized))
