"""Elimination, `qr`, `cholesky` and `diag`, against NumPy in f64, and the refusals of shapes."""

import mpmath
import numpy as np
import pytest
from support.language import USE, check_refusal, in_loop
from support.matrices import (
    HUGE,
    error,
    hard_matrices,
    orthogonality_error,
    precisely,
    product_error,
    results,
    rotations,
)

import tack
from tack import linalg

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def eliminate(a, b, x, inverse, determinant):
    for i in range(len(a)):
        x[i] = linalg.solve(a[i], b[i])
        inverse[i] = linalg.inverse(a[i])
        determinant[i] = linalg.determinant(a[i])


def eliminated(a, b):
    return results(eliminate, [a, b], b.shape[1:], a.shape[1:], ())


def well_conditioned(real, n, count=20):
    rng = np.random.default_rng(n)
    a = (
        rotations(rng, count, n)
        * rng.choice([1, -1.5, 2], (count, 1, n))
        @ rotations(rng, count, n)
    )
    a[0] = np.roll(np.eye(n), 1, axis=0)  # Every pivot is in the wrong row.
    return a.astype(real), rng.normal(size=(count, n)).astype(real)


@pytest.mark.parametrize(("real", "n"), [(np.float32, 3), (np.float64, 2)])
def test_elimination_does_not_depend_on_the_units_of_rows_or_columns(real, n):
    a, b = well_conditioned(real, n)
    x, inverse = precisely(mpmath.lu_solve, a, b)[..., 0], precisely(mpmath.inverse, a)
    determinant, ones = precisely(mpmath.det, a), np.ones(n, real)
    huge = 2.0 ** round(np.log2(HUGE[real]))
    graded = np.array([huge, 1 / huge, 1], real)[:n]
    for rows, columns in (ones, ones), (graded, ones), (ones, graded), (graded[::-1], ones):
        found = eliminated(a * rows[:, None] * columns, b * rows)
        assert error(found[0] * columns, x) < 8
        assert error(found[1] * columns[:, None] * rows, inverse) < 8
        assert error(found[2], determinant) < 8
    for scale in real(huge), real(1 / huge):
        found = eliminated(a * scale, b * scale)
        assert max(error(found[0], x), error(found[1] * scale, inverse)) < 8
        np.testing.assert_array_equal(np.abs(found[2]), np.inf if scale > 1 else 0)


def test_singular_and_nan_matrices_give_no_finite_answer():
    a = np.array([np.zeros((3, 3)), np.ones((3, 3)), [[1, 2, 3], [3, 7, 1], [3, 7, 1]], np.eye(3)])
    a[3, 2, 0] = np.nan
    x, inverse, determinant = eliminated(a.astype(np.float32), np.ones((4, 3), np.float32))
    np.testing.assert_array_equal(determinant, [0, 0, 0, np.nan])
    assert not np.isfinite(x).all(axis=1).any()
    assert not np.isfinite(inverse).all(axis=(1, 2)).any()


@pytest.mark.parametrize("n", [1, 4, 12])
def test_the_methods_work_at_any_size(n):
    @tack.kernel
    def run(a, inverse, determinant):
        for i in range(len(a)):
            inverse[i] = a[i].inverse()
            determinant[i] = a[i].determinant() if len(a[i]) < 12 else 0

    a, _ = well_conditioned(np.float32, n)
    inverse, determinant = results(run, [a], (n, n), ())
    assert error(inverse, np.linalg.inv(a.astype(float))) < 4 * n
    assert error(determinant, np.linalg.det(a.astype(float)) * (n < 12)) < 4 * n


@pytest.mark.parametrize(("real", "shape"), [(np.float32, (4, 3)), (np.float64, (2, 3))])
def test_qr_has_numpys_shapes_and_signs(real, shape):
    @tack.kernel
    def run(a, q, r):
        for i in range(len(a)):
            q[i], r[i] = linalg.qr(a[i])

    (rows, columns), rank = shape, min(shape)
    a = hard_matrices(real, 4, 30)[:, :rows, :columns].copy()
    q, r = results(run, [a], (rows, rank), (rank, columns))
    assert max(product_error(a, q, r), orthogonality_error(q)) < 8
    np.testing.assert_array_equal(r, np.triu(r))
    plain = np.r_[:30, -11:0]  # Of full rank, or with no rounding that could decide a sign.
    assert error(r[plain], np.linalg.qr(a[plain].astype(float)).R) < 100


def test_cholesky_reads_the_lower_triangle_and_marks_what_is_not_positive():
    @tack.kernel
    def run(a, lower):
        for i in range(len(a)):
            lower[i] = linalg.cholesky(a[i])

    a, _ = well_conditioned(np.float32, 4)
    grades = np.array([1e15, 1, 1e-15, 1], np.float32)
    a = np.tril(a @ a.mT * grades * grades[:, None])
    expected = np.linalg.cholesky(a.astype(float))
    a[0, 1, 1], a[1, 3] = -1, 0
    [lower] = results(run, [a + np.triu(a * np.nan, 1)], (4, 4))
    assert np.isnan(lower[:2, -1, -1]).all()
    assert error(lower[2:] / grades[:, None], expected[2:] / grades[:, None]) < 8


def test_integers_and_literals_work_outside_the_parallel_loop():
    @tack.kernel
    def run(out, n):
        x = linalg.solve([[0, 2], [4, n]], [[2, 4], [5, 2]])
        for i in range(len(out)):
            out[i] = x + linalg.diag(linalg.diag([[i, 7, 7], [7, 0.1, 7]]))

    run(out := tack.zeros(2, tack.mat2(tack.f64)), 1)
    x = np.linalg.solve([[0, 2], [4, 1]], [[2, 4], [5, 2]])
    np.testing.assert_array_equal(out.numpy(), [x + np.diag([i, 0.1]) for i in range(2)])


def test_a_generator_of_determinants_runs_in_parallel():
    @tack.kernel
    def total(a) -> float:
        return sum(linalg.determinant(a[i]) for i in range(len(a)))

    values = np.random.default_rng(0).integers(0, 2, (20_000, 2, 2)).astype(np.float32)
    a = tack.array(values, tack.mat2)
    assert total(a) == np.linalg.det(values).sum()
    assert "parallel for" in tack.inspect(total, a, mode="ir")


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ("svd(tack.identity(4))", "svd() takes a 2x2 matrix or a 3x3 matrix, not a 4x4 matrix"),
        ("polar(v)", "polar() takes a 2x2 matrix or a 3x3 matrix, not a 3-vector"),
        ("eigh([v, v])", "eigh() takes a square matrix, not a 2x3 matrix"),
        ("qr(v)", "qr() takes a matrix, not a 3-vector"),
        ("cholesky(n)", "cholesky() takes a square matrix, not a scalar (i32)"),
        ("inverse(points)", "inverse() takes a square matrix, not the array 'points'"),
        ("determinant((1, 2))", "determinant() takes a square matrix, not a tuple of 2"),
        ("solve(v, v)", "solve() takes a square matrix, not a 3-vector"),
        ("solve([v, v, v], v.xy)", "solve() cannot combine a 3x3 matrix with a 2-vector"),
        ("diag(1)", "diag() takes a vector or a matrix, not a scalar"),
        ("diag(v.xxxxxxxxxxxxx)", "a 13x13 matrix is larger than 12x12"),
        ("quat_rotate(v, v)", "quat_rotate() takes a 4-vector, not a 3-vector"),
        ("slerp(v.xyzz, v.xyzz, v)", "slerp() takes a scalar, not a 3-vector"),
    ],
)
def test_a_wrong_shape_is_refused_at_the_users_line(load, call, problem):
    check_refusal(load, in_loop(f"v = points[i]\nx = «tack.linalg.{call}"), USE, problem)
