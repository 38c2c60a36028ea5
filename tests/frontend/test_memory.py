"""Array access, local arrays and atomics."""

import numpy as np
import pytest
from support.engines import LENGTHS
from support.language import DTYPES, assert_same, integers, matches_cpython, values_and_rows

import tack
from tack.runtime.dispatch import get_backend

pytestmark = pytest.mark.usefixtures("engine")


def test_every_form_of_index(load):
    module = load("""
        @tack.kernel
        def kernel(cube, single, out):
            for i, j, k in tack.ndindex(cube.shape[0], cube.shape[1], cube.shape[2]):
                flat = (i * cube.shape[1] + j) * cube.shape[2] + k
                where = (i, j, k)
                out[0, flat] = cube[i, j, k]
                out[1, flat] = cube.flat[flat]
                out[2, flat] = cube[[i, j, k]]
                out[3, flat] = cube[[i, j], k]
                out[[4], flat] = cube[i + 0.9, tack.u8(j), tack.u64(k)]
                out.flat[5 * cube.size + flat] = cube[where] + single[()] - single.flat[0]
                out[6][flat] = cube[i][j][k]
    """)
    for n in LENGTHS:
        cube, out = integers((2, 3, n), high=1000), tack.zeros((7, 6 * n), tack.i32)
        module.kernel(tack.array(cube), tack.array(np.array(7, np.int32)), out)
        assert_same(out.numpy(), cube.ravel())


def test_a_branch_on_the_rank_reads_one_side(load):
    module = load("""
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                if x.ndim == 2:
                    out[i] = x[i, x.shape[1] - 1]
                else:
                    out[i] = x[i, 0, 1] if len(x.shape) == 3 else x.size
    """)
    out = tack.zeros(2, tack.i32)
    for shape, expected in [((2,), [2, 2]), ((2, 3), [2, 5]), ((2, 2, 2), [1, 5])]:
        module.kernel(tack.array(np.arange(np.prod(shape)).reshape(shape)), out)
        assert out.numpy().tolist() == expected


def test_a_store_converts_as_a_cast_does(load):
    module = load("""
        @tack.kernel
        def kernel(x, small, real):
            for i in range(len(x)):
                small[i, 0] = x[i]
                small[i, 1] = x[i] * 0.5
                small[i, 2] = 200
                small[i, 2] += 100
                real[i] = x[i]
    """)
    x, small, real = np.int64([-3, 301, 2**24 + 1]), tack.zeros((3, 3), tack.u8), tack.zeros(3)
    module.kernel(tack.array(x), small, real)
    assert small.numpy().tolist() == [[253, 0, 44], [45, 150, 44], [1, 255, 44]]
    assert_same(real.numpy(), x.astype(np.float32))


def test_each_iteration_has_its_own_local_array(load):
    source = """
        SIZE = tack.constant(3)

        @tack.func
        def insert(sorted_values, count, value):
            k = count
            while k > 0 and sorted_values[k - 1] > value:
                sorted_values[k] = sorted_values[k - 1]
                k -= 1
            sorted_values[k] = value

        @tack.func
        def digit_sum(value):
            digits = tack.local_array(tack.i32, 40)
            count = 0
            while value:
                digits[count] = value % 3
                value //= 3
                count += 1
            total = 0
            for k in range(count):
                total += digits[k]
            return total

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                values = tack.local_array(tack.i32, 2 * SIZE - 1)
                for k in range(len(values)):
                    insert(values, k, x[(i + k) % len(x)] * k)
                for k in range(5):
                    out[i, k] = values[k]
                out[i, 5] = digit_sum(i) + 10 * digit_sum(abs(x[i]))
    """
    matches_cpython(load, source, values_and_rows(6))


def test_one_name_can_declare_a_local_array_in_each_loop(load):
    source = """
        @tack.kernel
        def kernel(x, out):
            early = tack.local_array(tack.i32, 2)
            for i in range(len(x)):
                t = tack.local_array(tack.i32, 2)
                t[i % 2] = x[i]
                early[i % 2] = t[i % 2] + 1
                out[i, 0] = early[i % 2]
            for i in range(len(x)):
                if x[i] > 0:
                    t = tack.local_array_like(x, 3)
                    t[2] = x[i]
                    out[i, 1] = t[2] + len(t)
                else:
                    t = tack.local_array_like(x, 7)
                    out[i, 1] = len(t)
    """
    matches_cpython(load, source, values_and_rows(2))


def test_a_local_array_converts_to_its_type(load):
    module = load("""
        @tack.kernel
        def kernel(model, out):
            for i in range(len(out)):
                narrow = tack.local_array_like(model, model.shape[0] + 1)
                whole = tack.local_array(int, 1)
                narrow[i % 3], whole[0] = 250 + i, i * 1.5
                out[i] = narrow[i % 3] + 1000 * whole[0] + narrow.size
    """)
    out, i = tack.zeros(9, tack.i32), np.arange(9)
    module.kernel(tack.zeros(2, tack.vec3(tack.u8)), out)
    assert_same(out.numpy(), (250 + i) % 256 + 1000 * (i * 3 // 2) + 3)


@pytest.mark.parametrize("name", DTYPES)
def test_atomics_on_every_type(load, name):
    module = load("""
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                tack.atomic_add(out, (0, i % 3), x[i])
                tack.atomic_min(out, [1, i % 3], x[i])
                tack.atomic_max(out.flat, 6 + i % 3, x[i])
    """)
    if getattr(tack, name) not in get_backend().supported_atomic_dtypes:
        with pytest.raises(TypeError, match=f"no (atomics on )?{name}"):
            module.kernel(tack.zeros(1, DTYPES[name]), tack.zeros((3, 3), DTYPES[name]))
        return
    for n in LENGTHS:
        x, expected = integers(n, -100, 100, dtype=DTYPES[name]), np.full((3, 3), 5, DTYPES[name])
        out = tack.array(expected)
        module.kernel(tack.array(x), out)
        for row, combine in zip(expected, (np.add, np.minimum, np.maximum), strict=True):
            combine.at(row, np.arange(n) % 3, x)
        assert_same(out.numpy(), expected)


def test_an_atomic_gives_the_previous_value(load):
    module = load("""
        @tack.func
        def take_ticket(counter):
            return tack.atomic_add(counter, (), 1)

        @tack.kernel
        def kernel(counter, x, tickets):
            for i in range(len(x)):
                if x[i] > 0:
                    tickets[take_ticket(counter)] = i
    """)
    for n in (*LENGTHS, 3000):
        x, counter, tickets = integers(n), tack.zeros((), tack.i32), tack.zeros(n, tack.i32)
        module.kernel(counter, tack.array(x), tickets)
        assert sorted(tickets.numpy()[: counter.numpy()]) == np.flatnonzero(x > 0).tolist()


def test_an_atomics_value_converts_once_to_the_arrays_type(load):
    module = load("""
        @tack.kernel
        def kernel(whole, real, old):
            for i in range(len(old)):
                tack.atomic_add(whole, 0, -1.9)
                tack.atomic_add(real, i, 0.1)
                old[i] = tack.atomic_min(whole, 1 + i, tack.i64(1) << 32 | 3)
    """)
    whole, real = tack.array(np.int32([-(2**31), 8, 2])), tack.zeros(2, tack.f64)
    old = tack.zeros(2, tack.i32)
    module.kernel(whole, real, old)
    assert whole.numpy().tolist() == [2**31 - 2, 3, 2]
    assert (real.numpy().tolist(), old.numpy().tolist()) == ([0.1, 0.1], [8, 2])


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_an_atomic_on_whole_vectors(load, layout):
    module = load("""
        @tack.kernel
        def kernel(points, sums, old):
            for i in range(len(points)):
                tack.atomic_add(sums, i % 2, points[i])
                old[i] = tack.atomic_max(points, i, [0, 1, 2])
    """)
    start, element = integers((33, 3), dtype=np.float32), tack.vec3(tack.f32)
    points, old = tack.array(start, element, layout=layout), tack.zeros(33, element)
    sums = tack.zeros(2, element, layout=layout)
    module.kernel(points, sums, old)
    assert sums.numpy().tolist() == [start[k::2].sum(axis=0).tolist() for k in range(2)]
    assert points.numpy().tolist() == np.maximum(start, [0, 1, 2]).tolist()
    assert_same(old.numpy(), start)


def test_a_scalar_atomic_on_vectors_takes_the_index_of_a_component(load):
    module = load("""
        @tack.kernel
        def kernel(points):
            for i in range(20):
                tack.atomic_add(points.flat, i % 6, i)
    """)
    points = tack.zeros(2, tack.vec3(tack.i32))
    module.kernel(points)
    assert points.numpy().ravel().tolist() == [sum(range(k, 20, 6)) for k in range(6)]
    with pytest.raises(tack.UnsupportedSyntaxError, match="keeps each component apart"):
        module.kernel(tack.zeros(2, tack.vec3(tack.i32), layout="soa"))


def test_an_unchecked_view_and_its_rows_have_no_checks(load):
    module = load("""
        from tack.frontend.primitives import unchecked

        @tack.kernel
        def checked(a, ids, out):
            for i in range(len(out)):
                out[i] = a[ids[i]][1] + a.flat[ids[i]]

        @tack.kernel
        def trusting(a, ids, out):
            for i in range(len(out)):
                out[i] = unchecked(a)[ids[i]][1] + unchecked(a).flat[ids[i]]
    """)
    a, ids, out = integers((4, 2)), np.array([3, 0], np.int32), tack.zeros(2, tack.i32)
    arguments = tack.array(a), tack.array(ids), out
    module.trusting(*arguments)
    assert_same(out.numpy(), a[ids, 1] + a.flat[ids])
    assert "is checked" in tack.inspect(module.checked, *arguments, mode="ir")
    assert "is checked" not in tack.inspect(module.trusting, *arguments, mode="ir")
