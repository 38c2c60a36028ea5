"""A kernel as a whole: its calls, its several loops, its reductions and its result."""

import math

import numpy as np
import pytest
from support.engines import LENGTHS
from support.language import DTYPES, assert_same, integers, matches_cpython

import tack

on_every_engine = pytest.mark.usefixtures("engine")


@on_every_engine
def test_keywords_defaults_and_annotations(load):
    module = load("""
        @tack.kernel
        def kernel(out: "anything", /, scale: int = 2, *, shift=0.5) -> None:
            for i in range(len(out)):
                out[i] = i * scale + shift
    """)
    out = tack.zeros(3)
    for options, expected in [({}, [0.5, 2.5, 4.5]), ({"shift": 1.0, "scale": 0.5}, [1, 1.5, 2])]:
        assert module.kernel(out, **options) is None
        assert out.numpy().tolist() == expected
    for arguments, options in [((), {}), ((out, 1, 2), {}), ((out,), {"other": 1})]:
        with pytest.raises(TypeError, match=r"kernel\(out, scale, shift\)"):
            module.kernel(*arguments, **options)


@on_every_engine
def test_each_loop_finishes_before_the_next(load):
    source = """
        @tack.kernel
        def kernel(x, y, z):
            n = len(x)
            for i in range(n):
                t = x[i] * 2
                y[i] = t
            for i in range(n):
                t = y[n - 1 - i]
                z[i] = t + y[(i + 1) % n]
            for i in range(n):
                x[i] = z[n - 1 - i]
    """
    matches_cpython(load, source, lambda n: [integers(n, seed=seed) for seed in range(3)])


@on_every_engine
def test_statements_around_the_loops_run_once_and_in_order(load):
    source = """
        @tack.func
        def prefix_sums(x):
            for k in range(1, len(x)):
                x[k] += x[k - 1]

        @tack.kernel
        def kernel(x, state) -> int:
            state[0] += 1
            before = state[1]
            step = 1
            while step * step < before:
                step += 1
            is_odd = before % 2 == 1
            for i in range(len(x)):
                x[i] += state[0] + step
                tack.atomic_add(state, 1, 1)
            prefix_sums(x)
            if is_odd:
                step = tack.atomic_add(state, 2, state[1])
            for i in range(len(x)):
                x[i] -= before + step if is_odd else 1
            state[0] *= 2
            return before * 1000 + state[1]
    """
    matches_cpython(load, source, lambda n: (integers(n), np.int32([3, n + 10, 4])))


@on_every_engine
def test_array_names_can_be_swapped_between_loops(load):
    source = """
        @tack.kernel
        def kernel(front, back):
            for i in range(1, len(front)):
                back[i] = front[i - 1] + 1
            front, back = back, front
            for i in range(1, len(front)):
                back[i] = front[i - 1] * 2
    """
    matches_cpython(load, source, lambda n: (integers(n), integers(n, seed=1)))


@on_every_engine
def test_reductions(load):
    source = """
        @tack.kernel
        def kernel(x, out, start) -> int:
            total, balance, lowest, highest, count = 100, 0, 5, -5, 0
            for i in range(len(x)):
                total += x[i]
                balance -= x[i] * i
                lowest = min(lowest, x[i])
                if x[i] % 2:
                    highest = max(x[i], highest)
                    continue
                for k in range(x[i]):
                    count = count + 1
                balance = 2 + balance
                balance = balance - i
                start += 1
            out[0], out[1], out[2], out[3] = balance, lowest, highest, start
            for i in range(len(x)):
                x[i] -= total
                count += lowest
            return count
    """

    def arguments(n):
        return integers(n, seed=n), np.zeros(4, np.int64), 7

    matches_cpython(load, source, arguments, [*LENGTHS, 1000])


@on_every_engine
@pytest.mark.parametrize("name", ["i8", "u32", "u64", "f32", "f64"])
def test_reductions_keep_their_type(load, name):
    module = load(f"""
        @tack.kernel
        def kernel(x, out):
            total, lowest, highest = tack.{name}(0), tack.{name}(100), tack.{name}(0)
            for i, j in tack.ndindex(x.shape[0], x.shape[1]):
                total += x[i, j]
                lowest = tack.min(lowest, x[i, j])
                highest = tack.max(highest, x[i, j])
            out[0], out[1], out[2] = total, lowest, highest
    """)
    for n in (0, 1, 9, 67):
        x, out = integers((n, 3), -99, 100).astype(DTYPES[name]), tack.zeros(3, DTYPES[name])
        module.kernel(tack.array(x), out)
        assert_same(out.numpy(), [x.sum(dtype=x.dtype), x.min(initial=100), x.max(initial=0)])


@on_every_engine
def test_vector_reductions_and_nan(load):
    module = load("""
        @tack.kernel
        def kernel(points, out):
            total, lowest = tack.vec2(0.0), tack.vec2(math.inf)
            for i in range(len(points)):
                total += points[i]
                lowest = min(lowest, points[i])
            out[0], out[1] = total, lowest
    """)
    points, out = integers((67, 2), dtype=np.float32), tack.zeros(2, tack.vec2(tack.f32))
    points[40, 1] = np.nan
    module.kernel(tack.array(points, out.dtype), out)
    assert_same(out.numpy(), [points.sum(axis=0), np.nanmin(points, axis=0)])


def test_a_float_reduction_repeats_its_bits_for_any_thread_count(load):
    module = load("""
        @tack.kernel
        def kernel(x) -> float:
            total = 0.0
            for i in range(len(x)):
                total += sqrt(x[i])
            return total
    """)
    x = np.random.default_rng(0).uniform(0, 1e4, 1_000_003).astype(np.float32)
    totals = set()
    for threads in (1, 2, 3, 7):
        with tack.device("cpu", num_threads=threads):
            totals.update(module.kernel(tack.array(x)) for _ in range(5))
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(math.fsum(np.sqrt(x).tolist()), rel=1e-5)


@on_every_engine
@pytest.mark.parametrize(
    ("annotation", "expression", "expected"),
    [
        ("int", "-2.9", -2),
        ("int", "1 << 32 | 5", 2**32 + 5),
        ("tack.i32", "1 << 32 | 5", 5),
        ("float", "0.1", float(np.float32(0.1))),
        ("float", "len(x)", 9.0),
        ("tack.f64", "0.1", 0.1),
        ("tack.u8", "x[8] + 292", 44),
        ("tack.u64", "-1", 2**64 - 1),
        ("'tack.i16'", "-x[3]", -3),
    ],
)
def test_the_result_converts_as_a_store_does(load, annotation, expression, expected):
    module = load(f"""
        @tack.kernel
        def kernel(x) -> {annotation}:
            for i in range(len(x)):
                x[i] = i
            return {expression}
    """)
    result = module.kernel(tack.zeros(9, tack.i32))
    assert (result, type(result)) == (expected, type(expected))


@on_every_engine
def test_the_result_is_evaluated_once_even_with_no_iterations(load):
    source = """
        @tack.kernel
        def kernel(x, tally) -> int:
            for i in range(len(x)):
                if x[i] < 0:
                    tack.atomic_add(tally, 0, 1)
            return tack.atomic_add(tally, 0, 1000)
    """
    matches_cpython(load, source, lambda n: (integers(n), np.int32([5])))


def test_a_hundred_shapes_compile_at_most_three_times(device, load):
    module = load("""
        @tack.kernel
        def kernel(out):
            rows, columns = out.shape
            for i, j in tack.ndindex(rows, columns):
                out[i, j] = i * columns + j
    """)
    for rows in range(10):
        for columns in range(10):
            out = tack.zeros((rows, columns**2), tack.i32)
            module.kernel(out)
            assert out.numpy().ravel().tolist() == list(range(rows * columns**2))
    assert 1 <= module.kernel._variants.compilations <= 3


def test_only_a_dimension_that_sizes_an_allocation_recompiles(device, load):
    module = load("""
        @tack.kernel
        def kernel(x):
            width = x.shape[1]
            for i in range(len(x)):
                row = tack.local_array_like(x, width)
                for k in range(width):
                    row[k] = x[i, k]
                for k in range(len(row)):
                    x[i, k] = row[width - 1 - k]
    """)
    for shape in [(4, 3), (9, 3), (4, 5), (1, 3), (7, 5)]:
        x = tack.array(integers(shape))
        module.kernel(x)
        assert x.numpy().tolist() == integers(shape)[:, ::-1].tolist()
    assert module.kernel._variants.compilations == 2


def test_fast_math_reaches_the_code_generator(load):
    source = """
        @tack.kernel(fast_math={})
        def kernel(x):
            for i in range(len(x)):
                x[i] = x[i] / 3.0 + 1.0
    """
    x = np.zeros(4, np.float32)
    assert "reassoc" in tack.inspect(load(source.format(True)).kernel, x)
    assert "reassoc" not in tack.inspect(load(source.format(False)).kernel, x)


@pytest.mark.parametrize(
    ("start", "update"),
    [
        ("tack.u32 = 1000", "t = max(t, int(x[i]))"),
        ("tack.i32 = 9", "t = min(t, i)"),
        ("int = 9", "t -= 0.5"),
    ],
)
def test_a_reduction_into_an_annotated_local_does_not_convert_silently(device, load, start, update):
    module = load(f"""
        @tack.kernel
        def fold(x) -> int:
            t: {start}
            for i in range(len(x)):
                {update}
            return t
    """)
    with pytest.raises(TypeError, match=r"cannot reduce \w+ values into it"):
        module.fold(tack.ones(3))


def test_a_constant_parallel_bound_is_exact(engine):
    side = tack.constant(65536)

    @tack.kernel
    def last(out):
        cells = side * side
        for i in range(cells - 2, 2**32 + 1):
            out[i - 4294967294] = i

    out = tack.zeros(3, tack.i64)
    last(out)
    assert out.numpy().tolist() == list(range(2**32 - 2, 2**32 + 1))


@pytest.mark.parametrize(
    ("bounds", "n", "kind", "problem"),
    [
        ("n * n", 2**32, ValueError, r"4294967296 \* 4294967296 overflows i64"),
        ("n * n", np.int32(65536), ValueError, r"65536 \* 65536 overflows i32"),
        ("n - 5, n + 1", np.int32(2**31 - 1), ValueError, r"2147483647 \+ 1 overflows i32"),
        ("2**64", 0, ValueError, "18446744073709551616 is too large"),
        ("0, 4, n / 4", 2, TypeError, "the step of a range must be an integer"),
    ],
)
def test_bounds_that_would_silently_run_nothing(device, load, bounds, n, kind, problem):
    module = load(f"""
        @tack.kernel
        def mark(out, n):
            for i in range({bounds}):
                out[0] = 1
    """)
    with pytest.raises(kind, match=problem):
        module.mark(tack.zeros(1), n)


def test_a_value_made_from_a_literal_that_may_be_unset(engine):
    @tack.kernel
    def carry(out):
        for i in range(len(out)):
            if i < len(out):
                a = 0.5
            for j in range(2):
                if j > 0:
                    out[i] = b  # noqa: F821
                b = a + 1.0  # noqa: F841

    out = tack.zeros(5)
    carry(out)
    assert out.numpy().tolist() == [1.5] * 5


def test_shared_memory_is_counted_per_loop_and_with_its_reduction(engine):
    size = tack.constant(12288)

    @tack.kernel
    def twice(out):
        for i in range(4):
            first = tack.shared(tack.f32, size)
            first[i] = 1
            out[i] = first[i]
        for i in range(4):
            second = tack.shared(tack.f32, size)
            second[i] = 2
            out[i] += second[i]

    @tack.kernel
    def reducing() -> float:
        total = 0.0
        for i in range(4):
            tile = tack.shared(tack.f32, size)
            tile[i] = 1
            total += tile[i]
        return total

    out = tack.zeros(4)
    twice(out)
    assert out.numpy().tolist() == [3] * 4
    with pytest.raises(tack.UnsupportedSyntaxError, match=r"49,152 bytes, over .* 47,104"):
        reducing()
