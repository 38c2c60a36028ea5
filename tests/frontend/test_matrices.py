"""Large matrices, their rows, and the ways to write one. NumPy is the oracle."""

import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("device")

RNG = np.random.default_rng(0)


def whole_numbers(*shape):
    return RNG.integers(-9, 10, shape).astype(np.float32)


def change_rows(a, picks, out):
    for i in range(len(a)):
        k, m = picks[i], a[i].copy()
        m[0] = m[k] + m[-1]
        m[k] *= 2
        m[1][k] = len(m) + m.shape[1]
        m[k][2] += m[1][k]
        m[2], m[k] = m[k].copy(), m[2].copy()
        out[i] = m
        out[i][k] += a[i][0]
        out[i][1] -= a[i][k]
        out[i][k][3] = a[i][2][k]
        out[i][-k] = 7


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_rows_are_read_and_written_as_in_numpy(layout):
    a, picks = whole_numbers(21, 3, 4), np.arange(21, dtype=np.int32) % 5 - 2
    expected, dtype = np.zeros_like(a), tack.mat(3, 4)
    change_rows(a, picks, expected)
    out = tack.zeros(21, dtype, layout=layout)
    tack.kernel(change_rows)(tack.array(a, dtype, layout=layout), tack.array(picks), out)
    np.testing.assert_array_equal(out.numpy(), expected)


def test_iterations_can_own_one_row_each_or_add_to_one_together():
    @tack.kernel
    def run(a, total):
        for i, r in tack.ndindex(len(a), 3):
            total[0][r] += a[i][r]
            a[i][r].y = a[i][r][0]

    values = whole_numbers(50, 3, 3)
    a, total = tack.array(values, tack.mat3), tack.zeros(1, tack.mat3)
    run(a, total)
    np.testing.assert_array_equal(total.numpy()[0], values.sum(axis=0))
    np.testing.assert_array_equal(a.numpy(), values[:, :, [0, 0, 2]])


def test_a_computed_row_out_of_range_raises():
    @tack.kernel
    def run(out):
        for i in range(len(out)):
            out[i] = tack.identity(3)[i]

    with pytest.raises(IndexError, match="3x3 matrix"):
        run(out := tack.zeros(4, tack.vec3)), out.numpy()


def test_lists_of_vectors_and_one_scalar_make_matrices():
    @tack.kernel
    def run(p, out):
        for i in range(1):
            filled = tack.mat2(0.0)
            filled[1][0] = p[0, 0]
            first, second = [p[0], p[1]]
            out[0] = filled
            out[1] = [second, first]
            out[2] = tack.mat2([[1, 2], [3, 4.5]]) + tack.mat2(p[1, 1])
            out[3] = tack.mat([first, [i, 1]])

    out = tack.zeros(4, tack.mat2)
    run(tack.array([[5.0, 6.0], [7.0, 8.0]]), out)
    expected = [[[0, 0], [5, 0]], [[7, 8], [5, 6]], [[9, 10], [11, 12.5]], [[5, 6], [0, 1]]]
    assert out.numpy().tolist() == expected


def test_the_largest_matrices_multiply():
    @tack.kernel
    def run(a, x):
        for i in range(len(a)):
            x[i] = (a[i] + tack.identity(12)) @ x[i]

    a, x = whole_numbers(3, 12, 12), whole_numbers(3, 12)
    run(tack.array(a, tack.mat(12, 12)), out := tack.array(x, tack.vec(12)))
    np.testing.assert_array_equal(out.numpy(), np.einsum("nij,nj->ni", a + np.eye(12), x))


@pytest.mark.parametrize("name", ["vec2", "vec3", "vec4", "mat2", "mat3", "mat4"])
def test_a_type_needs_no_call_to_be_a_dtype(name):
    bare = getattr(tack, name)
    zeros = tack.zeros(2, bare)
    made = [zeros, tack.array(zeros.numpy(), bare), tack.ones(2, bare(tack.i32)).astype(bare)]
    assert all(each.dtype is bare(tack.f32) for each in made)
    assert zeros.dtype == bare != bare(tack.f64)
