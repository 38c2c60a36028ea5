"""Slices of arrays in kernels. The oracle is CPython, running the same function with NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.strides import numbered

import tack
from tack.ir.diagnostics import RaceError, UnsupportedSyntaxError


def assert_as_in_numpy(function, *arguments, view=lambda a: a):
    arrays = [tack.array(x) if isinstance(x, np.ndarray) else x for x in arguments]
    tack.kernel(function)(view(arrays[0]), *arrays[1:])
    function(view(arguments[0]), *arguments[1:])
    for found, expected in zip(arrays, arguments, strict=True):
        assert_array_equal(np.asarray(found), expected)


def test_computed_bounds_are_clamped_as_in_python(engine):
    def summarize(a, bounds, out):
        for i in range(len(bounds)):
            start, stop, step = bounds[i, 0], bounds[i, 1], bounds[i, 2]
            both, head, tail = a[start:stop:step], a[:stop:step], a[start::step]
            out[i, 0] = len(both) + 10 * head.size + 100 * tail.shape[0] + 1000 * len(a[start:stop])
            for k in range(len(both)):
                out[i, 1] = out[i, 1] * 7 + both[k]
            out[i, 2] = head[0] if len(head) else -1
            out[i, 3] = tail[len(tail) - 1] if len(tail) else -1

    ends = (-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1)
    bounds = np.array([*itertools.product(ends, ends, (1, 2, -1, -3, 2**63 - 1, -(2**63)))])
    assert_as_in_numpy(summarize, numbered((5,)), bounds, np.zeros((len(bounds), 4), np.int64))


@pytest.mark.parametrize("view", [lambda a: a[:5], lambda a: a[::-2, 1:].T], ids=["dense", "view"])
def test_views_of_views_reach_numpys_elements(engine, view):
    def gather(a, out):
        inner = a[1:-1, ::-1]
        for i in range(3):
            out[i, 0] = a[i, 1:][2] + a[:, i][1] * 100
            out[i, 1] = inner[i, 1] + inner[::-1][i][2] * 100
            out[i, 2] = a.T[i, 1] + a[..., 2][i] * 100
            out[i, 3] = a[None, i, None, ::2][0, 0, 1] + inner.flat[i * 4] * 100
            out[i, 4] = a.flat[i + 5] + a[i][-2:][1] * 100 + a[9:, :].size + a[-99:99].ndim
            out[i, 5] = inner.T[1:].shape[0] + len(a[3:1]) + len(a[4:0:-3]) * 10
            out[:, 6][i] = a[i, ...][1]
            out[i, 7:10] = a[i, 3:0:-1] * 2
            out[i, 10:][::2] += a[1:3, i]

    assert_as_in_numpy(gather, numbered((10, 6)), np.ones((3, 13), np.int32), view=view)


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_functions_take_and_give_slices_of_vectors(engine, layout):
    @tack.func
    def odd(line):
        return line[1::2]

    @tack.func
    def total(line):
        result = tack.vec2(0)
        for each in line:
            result += each
        return result

    @tack.kernel
    def fold(a, out, counts):
        for j in range(a.shape[1]):
            out[::-1][j] = total(odd(a[:, j]))
            odd(a[:, j])[0].y = -1
            tack.atomic_add(counts[1::2], j % 2, 1)

    values, vector = numbered((7, 19, 2)), tack.vec2(tack.i32)
    a, out = tack.array(values, vector, layout=layout), tack.zeros(19, vector)
    fold(a, out, counts := tack.zeros(4, tack.i32))
    assert_array_equal(out.numpy()[::-1], values[1::2].sum(0))
    values[1, :, 1] = -1
    assert_array_equal(a.numpy(), values)
    assert counts.numpy().tolist() == [0, 10, 0, 9]


def test_updates_through_two_slices_may_collide(engine):
    def spread(a):
        left, right = a[:-1], a[1:]
        for i in range(len(left)):
            left[i] += 1
            right[i] += 10

    assert_as_in_numpy(spread, numbered((300,)))


def test_an_index_is_checked_against_the_slice(engine):
    @tack.kernel
    def store(a, ids, steps):
        for i in range(len(ids)):
            a[2 : 5 : steps[i]][ids[i]] = 1

    a = tack.zeros(9, tack.i32)
    for index, step, error, message in [
        (3, 1, IndexError, r"index 3 is outside \[0, 3\)"),
        (-1, 1, IndexError, "index -1 is outside"),
        (7, 0, ValueError, "the step of a slice is 0"),
    ]:
        with pytest.raises(error, match=message):
            store(a, tack.array([index]), tack.array([step]))
            a.numpy()
        assert not a.numpy().any()


def test_a_race_between_two_slices_is_refused(device):
    @tack.kernel
    def shift(a):
        for i in range(len(a) - 1):
            a[1:][i] = a[:-1][i]

    with pytest.raises(RaceError):
        shift(tack.zeros(50))


def test_a_stencil_over_slices_needs_no_checks():
    @tack.kernel
    def differ(a, out):
        left, right = a[1:-1, :-2], a[1:-1, 2:]
        for i, j in tack.ndindex(left.shape):
            out[i, j] = right[i, j] - left[i, j]

    code = tack.inspect(differ, np.zeros((40, 40), "f4"), np.zeros((38, 38), "f4"))
    assert "checked" not in code and "gather" not in code and "SIMD" in code


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("x = a[::0]", ValueError, "step of a slice is 0"),
        ("x = a[:1.5]", TypeError, "takes integers, not f32"),
        ("x = a[:, :, 0]", TypeError, "is given 3 indices"),
        ("x = a[..., ...]", IndexError, "single `...`"),
        ("x = a[:, -1]", IndexError, "do not wrap"),
        ("x = (1, 2, 3)[1:]", UnsupportedSyntaxError, "only arrays, vectors and matrices"),
        ("x = [1, 2, 3][i:]", UnsupportedSyntaxError, "needs constant bounds"),
        ("x = [1, 2, 3][3:]", UnsupportedSyntaxError, "slice is empty"),
        ("x = [1, 2, 3][::0]", ValueError, "step of a slice is 0"),
        ("x = [1, 2, 3][:1.5]", TypeError, "takes integers"),
        ("x = tack.vec3()[:, 0]", UnsupportedSyntaxError, "3-vector is given 2 indices"),
        ("x = tack.mat2()[:, None]", UnsupportedSyntaxError, "only an array takes `None`"),
        ("x = [1, 2, 3]; x[1:] = 0", UnsupportedSyntaxError, "read, but not assigned"),
        ("x = [1, 2, 3]; x[1:][0] += 1", UnsupportedSyntaxError, "read, but not assigned"),
        ("x = a[0, i:] * 2", UnsupportedSyntaxError, "length of a slice of 'a'"),
        ("a[:, :] = 0", UnsupportedSyntaxError, "cannot store a scalar in a slice of 'a'"),
    ],
)
def test_a_wrong_slice_is_refused_at_its_line(load, line, error, message):
    module = load(f"@tack.kernel\ndef main(a):\n    for i in range(2):\n        {line}\n")
    with pytest.raises(error, match=message) as raised:
        module.main(np.zeros((4, 4), np.float32))
    assert line in str(raised.value)


def test_a_slice_of_a_local_array_can_be_named():
    def fill(out, scratch):
        for j in range(2):
            tail = scratch[:0:-1]
            tail[j] += out[0] + j
        for j, x in enumerate(scratch):
            out[j] = x

    on_device = tack.func(fill)

    @tack.kernel
    def fill_rows(out):
        for row in out:
            scratch = tack.local_array(tack.f32, 4)
            whole = scratch[:]
            on_device(row, whole)

    expected = np.arange(1, 81, dtype=np.float32).reshape(20, 4)
    out = tack.array(expected)
    fill_rows(out)
    for row in expected:
        fill(row, np.zeros(4))
    np.testing.assert_array_equal(out.numpy(), expected)
