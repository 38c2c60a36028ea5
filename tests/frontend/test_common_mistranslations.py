"""Wrong results that kernel compilers are prone to."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack

pytestmark = pytest.mark.usefixtures("device")


def test_tuple_assignment_reads_every_value_before_storing():
    # Wrong result: targets are assigned one by one, so later values see earlier stores.
    @tack.kernel
    def shuffle(rows, fib):
        for i in range(rows.shape[0]):
            a, b = 0, 1
            for _k in range(i):
                a, b = b, a + b
            if i % 2 == 1:
                a, b = b, a
            fib[i, 0], fib[i, 1] = a, b
            rows[i, 0], rows[i, 1], rows[i, 2] = rows[i, 2], rows[i, 0], rows[i, 1]

    host = np.arange(24, dtype=np.int32).reshape(8, 3)
    rows, fib = tack.array(host), tack.zeros((8, 2), tack.i32)
    shuffle(rows, fib)
    assert_array_equal(rows.numpy(), np.roll(host, 1, axis=1))
    assert_array_equal(
        fib.numpy(), [[0, 1], [1, 1], [1, 2], [3, 2], [3, 5], [8, 5], [8, 13], [21, 13]]
    )


def test_division_and_remainder_floor_for_negative_operands():
    # Wrong result: // and % truncate toward zero, or treat the loop index as unsigned.
    @tack.kernel
    def divide(a, b, out, n):
        for i in range(n):
            out[i, 0] = a[i] // b[i]
            out[i, 1] = a[i] % b[i]
            out[i, 2] = a[i] // 4
            out[i, 3] = a[i] % 4
            out[i, 4] = (i - 3) % n
            out[i, 5] = (i - 3) // 2

    @tack.kernel
    def divide_floats(a, b, out):
        for i in range(a.shape[0]):
            out[i, 0] = a[i] // b[i]
            out[i, 1] = a[i] % b[i]

    a = np.array([-7, 7, -7, 7, -1, -8, 0, -9, 5, -13], np.int32)
    b = np.array([2, -2, -2, 2, 5, 4, -3, 3, -7, 6], np.int32)
    i = np.arange(10)
    out = tack.zeros((10, 6), tack.i32)
    divide(tack.array(a), tack.array(b), out, 10)
    assert_array_equal(out.numpy().T, [a // b, a % b, a // 4, a % 4, (i - 3) % 10, (i - 3) // 2])

    x, y = (a + 0.25).astype(np.float32), b.astype(np.float32)
    out = tack.zeros((10, 2))
    divide_floats(tack.array(x), tack.array(y), out)
    assert_array_equal(out.numpy().T, [x // y, x % y])


def test_f64_arithmetic_never_rounds_a_literal_to_f32():
    # Precision loss: a literal, constant, argument or fill value passes through f32.
    TENTH = tack.constant(0.1)

    @tack.kernel
    def scale(x, out, factor):
        for i in range(x.shape[0]):
            out[i, 0] = x[i] * 0.1
            out[i, 1] = x[i] * TENTH
            out[i, 2] = x[i] * factor
            out[i, 3] = x[i] * tack.f64(0.1)
            out[i, 4] = x[i] * (1.0 / 3.0)
            out[i, 5] = x[i] * 1e-60
            out[i, 6] = 0.1

    x = np.array([1.0, 3.0, -7.0, 1e10])
    out = tack.empty((4, 8), tack.f64)
    out.fill(0.3)
    scale(tack.array(x), out, 0.1)
    assert_array_equal(
        out.numpy().T,
        [x * 0.1] * 4 + [x * (1.0 / 3.0), x * 1e-60, np.full(4, 0.1), np.full(4, 0.3)],
    )


def test_non_contiguous_numpy_input_keeps_its_values():
    # Wrong result: host memory is read as if it were C-contiguous.
    @tack.kernel
    def double(src, dst):
        for i, j in tack.ndindex(src.shape[0], src.shape[1]):
            dst[i, j] = 2.0 * src[i, j]

    base = np.arange(96, dtype=np.float32).reshape(8, 12)
    views = [
        base[:6, :4].T,
        np.asfortranarray(base[:4, :6]),
        base[::2, ::2],
        base[:3:-1, :5:-1],
        np.broadcast_to(base[1, :6], (4, 6)),
    ]
    for view in views:
        out = tack.zeros((4, 6))
        double(tack.array(view), out)
        assert_array_equal(out.numpy(), 2.0 * view)
        tack.copyto(out, view)
        assert_array_equal(out.numpy(), view)

    points = base[:3].T
    assert_array_equal(tack.array(points, tack.vec3(tack.f32)).numpy(), points)


def test_guarded_operands_are_not_evaluated():
    # Wrong result or crash: and, or and conditional expressions evaluate both sides.
    @tack.func
    def probe(calls, i, slot):
        calls[i, slot] += 1
        return 1

    @tack.kernel
    def guard(x, calls, out):
        for i in range(x.shape[0]):
            score = 0
            if x[i] > 0 and probe(calls, i, 0) == 1:
                score += 1
            if x[i] > 0 or probe(calls, i, 1) == 0:
                score += 10
            score += 100 * probe(calls, i, 2) if x[i] < 0 else 0
            k = 0
            while k < x[i] and probe(calls, i, 3) == 1:
                k += 1
            out[i] = score

    x = np.array([-2, 0, 1, 3, -1, 5], np.int32)
    calls, out = tack.zeros((6, 4), tack.i32), tack.zeros((6,), tack.i32)
    guard(tack.array(x), calls, out)
    assert_array_equal(calls.numpy().T, [x > 0, x <= 0, x < 0, np.maximum(x, 0)])
    assert_array_equal(out.numpy(), 11 * (x > 0) + 100 * (x < 0))


def test_early_return_leaves_the_function_and_nothing_else():
    # Wrong result: an inlined return keeps looping, or also ends the caller's loop.
    @tack.func
    def find(table, wanted, visits, i):
        if wanted < 0:
            return -2
        for row in range(3):
            column = 0
            while column < 4:
                visits[i] += 1
                if table[row, column] == wanted:
                    return 4 * row + column
                column += 1
        return -1

    @tack.kernel
    def search(table, wanted, found, visits):
        for i in range(wanted.shape[0]):
            for j in range(2):
                found[i, j] = find(table, wanted[i, j], visits, i)

    table = tack.array(np.array([[5, 8, 5, 1], [9, 8, 2, 2], [7, 9, 1, 3]], np.int32))
    wanted = tack.array(np.array([[5, 8], [9, -4], [6, 2], [-1, 3]], np.int32))
    found, visits = tack.zeros((4, 2), tack.i32), tack.zeros((4,), tack.i32)
    search(table, wanted, found, visits)
    assert_array_equal(found.numpy(), [[0, 1], [4, -2], [-1, 6], [-2, 11]])
    assert_array_equal(visits.numpy(), [1 + 2, 5 + 0, 12 + 7, 0 + 12])


def test_loop_variable_reused_or_read_after_its_loop():
    # Wrong result: a loop variable keeps a stale value, or ends one step too far.
    @tack.kernel
    def reuse(counts, out):
        for i in range(counts.shape[0]):
            total = 0
            for k in range(3):
                total += k
            k = 0
            while k < counts[i]:
                total += 10
                k += 1
            left = counts[i]
            for _k in range(left):
                left -= 1
                total += 100
            out[i] = total

    @tack.kernel
    def last_tried(counts, out):
        for i in range(counts.shape[0]):
            k = -1
            for k in range(counts[i]):
                if k == 4:
                    break
            out[i] = k

    host = np.array([0, 1, 2, 5, 9], np.int32)
    counts, out = tack.array(host), tack.zeros((5,), tack.i32)
    reuse(counts, out)
    assert_array_equal(out.numpy(), 3 + 110 * host)

    # Reading it afterwards may be refused with a diagnostic, but never answered wrongly.
    try:
        last_tried(counts, out)
    except (NotImplementedError, NameError) as error:
        assert "last_tried" in str(error)
    else:
        assert_array_equal(out.numpy(), np.minimum(host - 1, 4))


def test_same_storage_passed_as_two_arguments():
    # Wrong result: a load is hoisted past a store that reaches it under another name.
    @tack.kernel
    def add_four_times(dst, src):
        for i in range(dst.shape[0]):
            for _k in range(4):
                dst[i] = dst[i] + src[i]

    host = np.arange(1, 258, dtype=np.float32)
    apart, same, viewed = tack.array(host), tack.array(host), tack.array(host)
    add_four_times(apart, tack.array(host))
    add_four_times(same, same)
    add_four_times(viewed, viewed.reshape(1, -1).reshape(-1))
    assert_array_equal(apart.numpy(), 5 * host)
    assert_array_equal(same.numpy(), 16 * host)
    assert_array_equal(viewed.numpy(), 16 * host)


def test_nan_checks_and_rounding_survive_optimization():
    # Wrong result: fast-math folds away NaN tests and reassociates sums.
    @tack.kernel
    def classify(x, out, big):
        for i in range(x.shape[0]):
            v = x[i]
            out[i, 0] = 1.0 if v != v else 0.0
            out[i, 1] = 1.0 if v - v != 0.0 else 0.0
            out[i, 2] = 1.0 if not v < 1.0 else 0.0
            out[i, 3] = min(v, 1.0)
            out[i, 4] = max(1.0, v)
            out[i, 5] = (v + big) - big

    x = np.array([np.nan, np.inf, -np.inf, 0.25, 2.5, -3.0], np.float32)
    big = np.float32(2.0**24)
    out = tack.zeros((6, 6))
    classify(tack.array(x), out, float(big))
    assert_array_equal(
        out.numpy().T,
        [
            np.isnan(x),
            ~np.isfinite(x),
            ~(x < 1.0),
            np.fmin(x, 1.0),
            np.fmax(1.0, x),
            (x + big) - big,
        ],
    )


def test_object_changes_between_launches_take_effect():
    # Stale specialization: a scalar, buffer or row length from the first launch sticks.
    @tack.device_class
    class Scaler:
        def __init__(self, host, gain):
            self.gain = gain
            self.load(host)

        def load(self, host):
            self.rows, self.columns = host.shape
            self.front, self.back = tack.array(host), tack.zeros(host.shape)

        @tack.kernel
        def step(self):
            for i, j in tack.ndindex(self.rows, self.columns):
                self.back[i, j] = self.gain * self.front[i, j] + float(j)

    expected = np.arange(12, dtype=np.float32).reshape(3, 4)
    scaler = Scaler(expected, 1.0)
    for shape, gain in [(None, 2.0), (None, -0.5), ((2, 6), 4.0), ((4, 3), 0.25)]:
        if shape:
            expected = expected.reshape(shape)
            scaler.load(expected)
        scaler.gain = gain
        scaler.step()
        scaler.front, scaler.back = scaler.back, scaler.front
        expected = gain * expected + np.arange(expected.shape[1], dtype=np.float32)
        assert_array_equal(scaler.front.numpy(), expected)
